"""Refining cells that share their pivots: the layout for tables with many columns.

The pivots must outnumber the fit's degrees of freedom, which makes a likelihood far too costly to
sample. So it is interpolated, and held to the exact one by a few estimates of that one's gradient.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import Evaluations
from bayesgp.fitting.knots import Knots
from bayesgp.fitting.refinement import Refinement, evenly
from bayesgp.fitting.stand_in_error import with_enough_sweeps
from bayesgp.inference.density import Density
from bayesgp.inference.interpolated import Knot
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
from bayesgp.solvers.vecchia.polished import Polished

_FIRST_LEVEL = 2
_PIVOTS_A_FREEDOM = 1.5
_MOST_ENTRIES = 1.6e8
"""Sites times pivots. The reference for results holds four times as many numbers."""
_SEARCHED_SITES, _DOUBTED_SITES = 1000, 8000
_RIVALS = 3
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
            if self._plain.cavities:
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
        return self._level <= min(self._last_level, _FIRST_LEVEL + 2)

    @property
    def obstacle(self) -> str:
        """Why it is hopeless."""
        if np.isfinite(self._expected_error):
            return super().obstacle
        return (
            f"the function has about {self.freedom:,.0f} degrees of freedom, in too many columns "
            f"for neighbourhoods, and too many for the {RANKS[self._last_level]:,} pivots that "
            "the approximation can afford"
        )

    def correct(self) -> None:
        """Make the likelihood to sample."""
        if not self._prior.size:
            return
        costly = self._at(self._level)
        self._knots = Knots(costly, self._at(0), self._modes, self._rng, self.tick)
        self._centre_on(self._knots.modes[0])
        if self._plain.cavities:
            self._plain = with_enough_sweeps(costly, self._knots.draws(self._prior.size + 2))
            self._renew_knots()
        self._hold_to_exact()
        self._add_knots()

    def _renew_knots(self) -> None:
        costly, cheap = self._at(self._level), self._at(0)
        self._knots = Knots(costly, cheap, self._knots.modes, self._rng, self.tick)

    def _hold_to_exact(self) -> None:
        """Go finer until the exact gradient differs by the same amount at the mode and near it."""
        self._remainders, exact = [], None
        thetas = np.vstack(
            [self._prior.theta(self._knots.modes[0].centre[None]), self._knots.draws(2)]
        )
        while not (knots := self._knots).costly.solver.is_exact:
            exact = self._exact_gradients(thetas) if exact is None else exact
            own = np.array([knot.gradient for knot in knots.add(thetas)])
            knots.slope, *others = knots.frame.by_z(thetas, exact - own)
            self._remainders = [self._remainder(gap) for gap in others]
            if self._level_error < _LEVEL_AIM or not self._can_go_finer():
                return
            self._level, self._remainders = self._level + 1, []
            self._renew_knots()

    def _exact_gradients(self, thetas: Array) -> Array:
        exact = self._knots.costly.standing_in(self._plain.cavities)
        assert isinstance(exact.solver, Cells)
        exact.solver = Polished(exact.solver)
        self.tick()
        return np.array([k.gradient for k in exact.map(partial(Knot.of, exact), list(thetas), 6)])

    def _remainder(self, gap: Array) -> float:
        """Estimate the variance of what the plane leaves, from one draw's `gap` in the gradient.

        Under a standard normal, a quadratic's variance is half the mean square of its gradient.
        """
        return float(np.sum((gap - self._knots.slope) ** 2) / 2)

    @property
    def _level_error(self) -> float:
        return math.sqrt(sum(self._remainders) / max(1, len(self._remainders)))

    def _can_go_finer(self) -> bool:
        return self._level < self._last_level + self._may_be_exact

    def _add_knots(self) -> None:
        """Add knots until they predict each other. Past a limit, take the shape from a level."""
        knots, size = self._knots, self._prior.size
        knots.refit()
        if len(knots) <= size + 2:
            knots.extend(size + 4 - len(knots))
            knots.reshape(None)
        for grain in map(self._grain, range(1, self._level + 1, 2)):
            too_slow = Cells.cost(self._sites, grain) > _MOST_SAMPLED_SECONDS
            if knots.extend_until(_KNOTS_AIM) or too_slow or knots.error < _LEVEL_AIM:
                break
            knots.reshape(self._plain.solved_by(grain))
        self.likelihood = knots.likelihood
        self._expected_error = math.hypot(knots.error, self._level_error)
        self._start_from(knots.modes)
        self._centre_on(knots.modes[0])

    def _error_of_sampling(self, thetas: Array, chosen: Array) -> float:
        knots = self._knots
        given = Evaluations.of(self.likelihood, chosen)
        if knots.costly.solver.is_exact:
            self.exact_reference, self._exact = True, knots.costly
        if self.exact_reference:
            error = given.error(Evaluations.of(self._reference(knots.costly), chosen))
        else:
            true = Evaluations.of(knots.costly, chosen)
            fresh = chosen[:1]
            gap = self._exact_gradients(fresh)[0] - Knot.of(knots.costly, fresh[0]).gradient
            self._remainders.append(self._remainder(knots.frame.by_z(fresh[0], gap)))
            true = replace(true, values=true.values + knots.plane(chosen))
            error = math.hypot(given.error(true), self._level_error)
        # Draws that press on the interpolant's limit show that it cuts the posterior short.
        interpolant = knots.likelihood.interpolant
        outside = interpolant.beyond(interpolant.frame.z(evenly(thetas, 1000))).any(axis=1)
        return math.hypot(error, _WALL_SDS * outside.mean())

    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Add knots among the draws of a failed check, and go finer if that may be the cause."""
        self._knots.tick = self.tick
        if (finer or self._level_error > 0.75 * TOLERANCE) and self._can_go_finer():
            self._level += 1
            self._renew_knots()
            self._hold_to_exact()
        self._knots.extend(self._prior.size + 2, evenly(thetas, 400))
        self._add_knots()
        return True
