"""Refining cells that share their pivots: the layout for tables with many columns.

The pivots must outnumber the fit's degrees of freedom, which makes a likelihood far too costly to
sample. So it is interpolated, and held to the exact one by a few estimates of that one's gradient.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import Evaluations
from bayesgp.fitting.knots import Knots, knots_at, plausible
from bayesgp.fitting.refinement import Refinement, evenly
from bayesgp.fitting.stand_in_error import with_enough_sweeps
from bayesgp.inference.density import Density
from bayesgp.inference.interpolated import Frame, Interpolated, Knot, Plane
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.posterior.answering import MOST_EXACT_SITES
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import NEGLIGIBLE
from bayesgp.sampling.search import Search
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.vecchia.cells import Cells
from bayesgp.solvers.vecchia.grain import RANKS, Grain
from bayesgp.solvers.vecchia.polished import PROBES, Polished

_FIRST_LEVEL = 2
_PIVOTS_A_FREEDOM = 2.0
_MOST_ENTRIES = 1.6e8
"""Sites times pivots. The reference for results holds four times as many numbers."""
_SEARCHED_SITES, _DOUBTED_SITES = 1000, 8000
_RIVALS = 3
_MOST_LAYOUTS, _SIMILAR = 3, 0.7
"""A layout serves for a mode whose parameters' logs are within this of its own."""
_NEAR, _GUIDE_AIM, _USELESS = 2.5, 0.4, 1.0
"""In posterior sds: how far off a guide's mode may be, and its interpolant."""
_LEVEL_AIM, _KNOTS_AIM = 0.65 * TOLERANCE, 0.5 * TOLERANCE
"""For the two independent errors: that of the level, and that of its interpolant."""
_MOST_SAMPLED_SECONDS = 0.5
_WALL_SDS = 10.0
"""About how far from the centre a correction's reach ends."""


class CellRefinement(Refinement):
    """Finds the modes and the level that they need. `correct` then makes a likelihood to sample.

    The level after the last is the exact solver, if that is affordable. `starts` replaces the
    search.

    Attributes
    ----------
    freedom
        The effective number of parameters in f, at the mode.
    """

    def __init__(
        self,
        pilot: Likelihood,
        seed: int,
        tick: Callable[[], object],
        starts: list[Start] | None = None,
    ) -> None:
        super().__init__(pilot, seed, tick, starts)
        self._plain, self._remainders = pilot, list[float]()
        self._may_be_exact = dense_is_affordable(
            pilot.model, self._sites, pilot.cores, MOST_EXACT_SITES
        )
        dense = Dense.cost(pilot.model.covariance, self._sites) if self._may_be_exact else np.inf
        usable = [
            rank * self._sites <= _MOST_ENTRIES
            and Cells.cost(self._sites, Grain.of_cells(rank, self.theta)) < dense / 2
            for rank in RANKS
        ]
        self._last_level = max(_FIRST_LEVEL, sum(usable) - 1)
        if self._prior.size:
            self._search()
        self._choose_level()

    def _grain(self, level: int) -> Grain:
        return Grain.of_cells(RANKS[min(level, self._last_level)], self.theta)

    def _at(self, level: int) -> Likelihood:
        is_exact = level > self._last_level and self._may_be_exact
        return self._plain.solved_by("dense" if is_exact else self._grain(level))

    def _search(self) -> None:
        """Find the modes of a few sites, doubt them on more, and climb them on all."""
        if not self.starts:
            density = Density(self._prior, self._sample(_SEARCHED_SITES).solved_by("dense"))
            self._start_from(Search(density, landmarks(density, self._rng), self.tick).modes)
        self.theta = self._prior.theta(self.starts[0].candidates)[0]
        density = Density(self._prior, self._sample(_DOUBTED_SITES).solved_by(self._grain(0)))
        marks = landmarks(density, self._rng)

        def second_look(u: Array) -> list[Start]:
            """Keep the best starts that the residuals suggest. The rest have had their turn."""
            assert marks.second_look is not None
            starts = [start for start in marks.second_look(u) if start.is_subtle or marks.combs]
            return sorted(starts, key=lambda s: -density.values(s.candidates).max())[:_RIVALS]

        fewer = replace(marks, starts=self.starts[:_RIVALS], second_look=second_look)
        rivals = []
        for mode in Search(density, fewer, self.tick, 4 * NEGLIGIBLE).modes[:_RIVALS]:
            self._centre_on(mode)
            self._start_from([mode])
            rivals.append(self._climb(self._at(_FIRST_LEVEL - 1))[0])
        rivals.sort(key=lambda mode: -mode.log_mass)
        self._modes = [m for m in rivals if m.log_mass > rivals[0].log_mass - 4 * NEGLIGIBLE]
        self._centre_on(self._modes[0])
        self._start_from(self._modes)

    def _sample(self, sites: int) -> Likelihood:
        some = self._rng.permutation(self._sites)[:sites]
        return self._plain.of_rows(np.isin(self._plain.replicates.site_of_row, some))

    def _choose_level(self) -> None:
        """Take the first level whose pivots are enough for the degrees of freedom that it finds."""
        self._level = _FIRST_LEVEL
        while self._level <= self._last_level:
            rank = RANKS[self._level]
            if self._plain.cavities and (self._level == _FIRST_LEVEL or not self._prior.size):
                self._anchor(self._level)
                self._plain = self.likelihood
            conditioned = self._at(self._level).condition(self.theta)
            noise, diagonal = conditioned.sites.noise, conditioned.factorisation.inverse_diagonal()
            self.freedom = float(np.sum(1 - noise * diagonal))
            self.tick()
            if rank >= _PIVOTS_A_FREEDOM * self.freedom:
                return
            # With too few pivots, each cell counts again what the cells have in common.
            self.freedom /= 1 + 0.25 * math.sqrt(self.freedom / rank)
            needed = int(np.searchsorted(RANKS, _PIVOTS_A_FREEDOM * self.freedom))
            self._level = max(self._level + 1, min(needed, self._last_level + 1))
        self._expected_error = 0.0 if self._may_be_exact else np.inf

    @property
    def is_quick(self) -> bool:
        """Whether so few pivots serve that patches could not be much quicker."""
        return self._level <= min(self._last_level, _FIRST_LEVEL + 4)

    @property
    def obstacle(self) -> str:
        """Why it is hopeless."""
        if np.isfinite(self._expected_error):
            return super().obstacle
        return (
            f"the function has about {self.freedom:,.0f} degrees of freedom, in too many columns "
            "for neighbourhoods. The approximation would need twice that many pivots, and can "
            f"afford {RANKS[self._last_level]:,} pivots"
        )

    def correct(self) -> None:
        """Make the likelihood to sample."""
        if not self._prior.size:
            return
        if self._plain.cavities and self._level > _FIRST_LEVEL:
            self._anchor(min(self._level, self._last_level))
            self._plain = self.likelihood
        # A much cheaper level shows where the knots belong, if its mode is near enough.
        top, prior = min(self._level, self._last_level + 1), self._prior
        for level in (max(1, top - 3), top - 1, top):
            rough = self._settle(level)
            costly, mode = self._at(self._level), self._modes[0]
            gradient = Density(prior, costly).gradients(mode.centre[None])[1][0]
            if np.linalg.norm(shift := mode.root @ gradient) < _NEAR + np.sqrt(prior.size) / 2:
                break
        thetas = plausible(Density(prior, rough), self._modes, prior.size + 2, self._rng, 3)
        if self._plain.cavities:
            self._plain = costly = with_enough_sweeps(costly, thetas)
        guide = Knots(rough, knots_at(rough, thetas), self._modes, self._rng, self.tick)
        frame, self._costly = guide.plane.frame, costly
        self._few = np.vstack([self.theta, thetas[:2]])
        if guide.extend_until(_GUIDE_AIM) or guide.error < _USELESS:
            step = prior.theta(mode.centre + np.array([[0], [0.01]]) * (shift @ mode.root))
            guide.tilt(Plane(frame, np.diff(frame.z(step), axis=0)[0] / 0.01))
            if self._interpolate(guide) or not self._is_affordable(self._level):
                return
        if self._is_affordable(self._level):
            self._take_directly(frame)
        else:
            self._expected_error = guide.error

    def _is_affordable(self, level: int) -> bool:
        """Say whether a level could be sampled itself."""
        if level > self._last_level:
            return Dense.cost(self._plain.model.covariance, self._sites) < _MOST_SAMPLED_SECONDS
        return Cells.cost(self._sites, self._grain(level)) < _MOST_SAMPLED_SECONDS

    def _interpolate(self, guide: Knots) -> bool:
        """Replace a guide's knots by those of a fine enough level. Say whether they suffice."""
        self._few = np.vstack([guide.centre, guide.draws[:2]])
        own = self._hold_to_exact(guide.plane.frame, lambda: self._level_error)
        telling = guide.likelihood.interpolant.most_telling
        own += knots_at(self._costly, telling(guide.draws, self._prior.size + 2, self._few))
        self._knots = Knots(self._costly, own, guide.modes, self._rng, self.tick, self._plane)
        return self._add_knots()

    def _add_knots(self) -> bool:
        knots = self._knots
        knots.extend_until(_KNOTS_AIM)
        self.likelihood = knots.likelihood
        self._expected_error = math.hypot(knots.error, self._level_error)
        self._start_from(knots.modes)
        self._centre_on(knots.modes[0])
        return knots.error < _LEVEL_AIM

    def _take_directly(self, frame: Frame) -> None:
        """Sample a level itself, as a posterior far from normal needs. Nothing corrects it then."""

        def error() -> float:
            return math.hypot(self._level_error, *self._plane.slope)

        def shortfall() -> float:
            return error() if self._is_affordable(self._level + 1) else 0.0

        self._hold_to_exact(frame, shortfall)
        self.likelihood, self._expected_error = self._costly, error()
        self._start_from(self._modes)
        self._centre_on(self._modes[0])

    def _settle(self, level: int) -> Likelihood:
        """Climb a level, and lay it out again for its mode, until that makes little difference."""
        for _ in range(_MOST_LAYOUTS):
            before = self._modes[0].centre
            self._centre_on(self._climb(likelihood := self._at(level))[0])
            if (
                likelihood.solver.is_exact
                or np.abs(self._modes[0].centre - before).max() < _SIMILAR
            ):
                break
        return likelihood

    def _hold_to_exact(self, frame: Frame, error: Callable[[], float]) -> list[Knot]:
        """Compare gradients with the exact ones, and go finer until the `error` is small.

        The difference at the mode makes a plane, and those at two draws show what that leaves.
        """
        thetas, probe_error = self._few, np.inf
        while True:
            own, self._remainders = knots_at(self._costly, thetas), []
            if self._costly.solver.is_exact:
                self._plane = Plane(frame, np.zeros(self._prior.size))
                return own
            if is_probed := probe_error > _LEVEL_AIM / 2:
                self._probing = _polished(self._costly)
                exact = np.array([knot.gradient for knot in knots_at(self._probing, thetas)])
            slope, *others = gaps = frame.by_z(thetas, exact - [knot.gradient for knot in own])
            self._plane = Plane(frame, slope)
            self._remainders = [_remainder(gap - slope) for gap in others]
            if is_probed:
                probe_error = np.linalg.norm(gaps, axis=1).max() / np.sqrt(PROBES)
            if error() < _LEVEL_AIM or not self._go_finer():
                return own

    @property
    def _level_error(self) -> float:
        return math.sqrt(sum(self._remainders) / max(1, len(self._remainders)))

    def _go_finer(self) -> bool:
        """Move to the next level, if there is one."""
        if has_next := self._level < self._last_level + self._may_be_exact:
            self._level += 1
            self._costly = self._at(self._level)
        return has_next

    def _error_of_sampling(self, thetas: Array, chosen: Array) -> float:
        costly, plane = self._costly, self._plane
        given = Evaluations.of(self.likelihood, chosen)
        if costly.solver.is_exact:
            self.exact_reference, self._exact = True, costly
        if self.exact_reference:
            error = given.error(Evaluations.of(self._reference(costly), chosen))
        else:
            true = Evaluations.of(costly, chosen)
            exact, own = costly.map(
                lambda each: Knot.of(each, chosen[0]), [self._probing, costly], 3
            )
            gap = plane.frame.by_z(own.theta, exact.gradient - own.gradient)
            self._remainders.append(_remainder(gap - plane.slope))
            true = replace(true, values=true.values + plane(chosen))
            error = math.hypot(given.error(true), self._level_error)
        if not isinstance(self.likelihood, Interpolated):
            return error
        # Draws that press on the interpolant's limit show that it cuts the posterior short.
        interpolant = self.likelihood.interpolant
        outside = interpolant.beyond(interpolant.frame.z(evenly(thetas, 1000))).any(axis=1)
        return math.hypot(error, _WALL_SDS * outside.mean())

    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Add knots among the draws of a failed check. If that will not do, go finer or direct."""
        is_interpolated = isinstance(self.likelihood, Interpolated)
        if not is_interpolated or self._level_error > 0.75 * TOLERANCE:
            if not self._go_finer():
                return False
        elif not (finer and self._is_affordable(self._level)):
            self._knots.tick = self.tick
            self._knots.extend(self._prior.size + 2, evenly(thetas, 400))
            self._add_knots()
            return True
        if self._is_affordable(self._level):
            self._take_directly(Frame.around(self._plain.model, thetas))
        elif is_interpolated:
            self._interpolate(self._knots)
        else:
            self._level -= 1
            return False
        return True


def _polished(likelihood: Likelihood) -> Likelihood:
    """Return a copy whose gradient estimates the exact one."""
    assert isinstance(likelihood.solver, Cells)
    copy = likelihood.standing_in(likelihood.cavities)
    copy.solver = Polished(likelihood.solver)
    return copy


def _remainder(change: Array) -> float:
    """Estimate the variance of what a plane leaves, from the `change` in a gradient at one draw.

    Under a standard normal, a quadratic's variance is half the mean square of its gradient.
    """
    return float(change @ change / 2)
