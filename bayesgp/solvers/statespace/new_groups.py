"""The curves of labels that the training data lack. They have no state, and keep their prior."""

from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.base import Projection
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.normal import correlated_normals


def in_new_groups(covariance: Covariance, functional: Functional) -> Functional | None:
    """Return what a functional reads from such curves, if anything."""
    parts = []
    for term in covariance.terms:
        labelled = [f for f in term.factors if f.kernel.separates]
        for factor in (f for f in labelled if f.places[0] not in covariance.groups):
            own = covariance.only([term])
            for part in functional.involving(own):
                is_new = part.points[..., factor.places[0]] >= len(factor.columns[0].levels)
                if is_new.any():
                    parts.append(replace(part, weights=part.weights * is_new, covariance=own))
    return Functional(tuple(parts), functional.size) if parts else None


class WithNewGroups:
    """A projection plus the independent functional `new`. See `bayesgp.solvers.base.Projection`."""

    def __init__(self, known: Projection, new: Functional, theta: Array) -> None:
        self._known, self._new, self._theta, self.means = known, new, theta, known.means

    @property
    def variance(self) -> Array:
        return self._known.variance + self._new.prior_variance(self._theta)

    def covariance(self) -> Array:
        return self._known.covariance() + self._new.prior_covariance(self._theta)

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        m = self._new.size
        require_memory(40 * m * m, f"Joint draws at {m:,} points", "Ask for fewer points.")
        new = correlated_normals(self._new.prior_covariance(self._theta), count, rng)
        return self._known.deviations(count, rng) + new
