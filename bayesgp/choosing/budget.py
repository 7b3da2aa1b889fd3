"""Which candidates would be practical to sample on the whole data.

Times are estimated from sizes alone, so that the choice is the same on any machine.
"""

import math
from dataclasses import dataclass

from bayesgp.choosing.parts import Gain, Parts, of_kind
from bayesgp.model.model import Model
from bayesgp.solvers.choice import PRACTICAL_DENSE, has_state_form, state_seconds

MOST_PARAMETERS = 60
FEWEST_SUBJECTS = 6
"""A label with this many levels is taken for subjects, and one with fewer for treatments."""
MOST_SECONDS = 45.0
_HARMONIC_ROWS = 200_000
_ALWAYS_AFFORDABLE = 500
_LATENT_COST = 8
_MOST_BESIDE_NOISES = 10
"""With more kernel parameters, a flexible noise trades against them in many modes."""

_OF_SERIES = (Gain.TREND, Gain.CALENDAR, Gain.CYCLE, Gain.DRIFT, Gain.SHORT)
_REFINEMENTS = (Gain.DRIFT, Gain.SHORT, Gain.CURVES, Gain.FAN, Gain.OUTLIERS, Gain.UNEVEN)


@dataclass(frozen=True)
class Budget:
    """For data with at most so many distinct `sites`, on the `solver` that was asked for."""

    plain: Model
    sites: int
    solver: str

    @classmethod
    def of(cls, plain: Model, rows: int, solver: str) -> "Budget":
        """Bound the sites by the combinations of the columns' values."""
        return cls(plain, min(rows, math.prod(c.distinct for c in plain.schema.columns)), solver)

    @property
    def excludes_dense(self) -> bool:
        """Whether a candidate must suit another solver."""
        is_large = self.solver != "dense" and self.sites > PRACTICAL_DENSE
        return is_large or self.solver in ("statespace", "vecchia")

    @property
    def refuses_plain(self) -> bool:
        """Whether the solver that was asked for cannot take the plain model."""
        return self.solver == "statespace" and not has_state_form(self.plain)

    @property
    def harmonics(self) -> int:
        """The most that one cycle may have."""
        return max(3, min(24, _HARMONIC_ROWS // self.sites))

    def allows(self, model: Model, parts: Parts) -> bool:
        """Say whether a candidate is practical. An exact solver is never given up for a part."""
        if len(model.free) > max(MOST_PARAMETERS, len(self.plain.free) + 8):
            return False
        shaping = [p for p in model.parameters if p.is_free and not p.is_observational]
        is_wide = sum(len(p.settings) for p in shaping) > max(
            _MOST_BESIDE_NOISES, len(self.plain.free)
        )
        if is_wide and of_kind(parts, Gain.OUTLIERS, Gain.UNEVEN):
            return False
        # A group's own curve can take an outlier or leave it, which makes many modes.
        if of_kind(parts, Gain.OUTLIERS) and of_kind(parts, Gain.CURVES) and _has_subjects(model):
            return False
        if has_state_form(model) and self.solver != "vecchia":
            is_free = self.sites <= _ALWAYS_AFFORDABLE or not _is_refined(parts)
            if is_free or self._seconds(model) < max(MOST_SECONDS, 4 * self._seconds(self.plain)):
                return True
            if len(model.covariance.places) == 1:  # The dense solver would be slower still.
                return False
        if not self.excludes_dense:
            return True
        stays_approximate = self.solver == "vecchia" or not has_state_form(self.plain)
        # The Vecchia solver finds no good neighbours for a sum of terms on different columns.
        return stays_approximate and not of_kind(parts, Gain.OWN, *_OF_SERIES)

    def _seconds(self, model: Model) -> float:
        """Estimate a fit on the state-space solver, whose gradient takes a pass a parameter."""
        if not has_state_form(model):
            return 0.0
        passes = (3000 + 90 * len(model.free) ** 2) * (
            1 if model.family.is_conjugate else _LATENT_COST
        )
        return passes * state_seconds(model, self.sites)


def _has_subjects(model: Model) -> bool:
    return any(len(column.levels) >= FEWEST_SUBJECTS for column in model.schema.columns)


def _is_refined(parts: Parts) -> bool:
    """Say whether a model has more than a series cannot do without: a trend and its main cycles."""
    has_second_cycle = of_kind(parts, Gain.CALENDAR) and of_kind(parts, Gain.CYCLE)
    return bool(has_second_cycle or of_kind(parts, *_REFINEMENTS))
