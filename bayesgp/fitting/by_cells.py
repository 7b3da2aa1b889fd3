"""Refining cells that share their pivots: the layout for tables with many columns.

The pivots must outnumber the fit's degrees of freedom, which makes a likelihood far too costly to
sample. So a cheap guide is sampled, which knots hold to it, as probes hold it to the exact one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import Evaluations
from bayesgp.fitting.knots import POOL, Knots, normal_draws, probed
from bayesgp.fitting.refinement import Refinement
from bayesgp.fitting.stand_in_error import with_enough_sweeps
from bayesgp.inference.density import Density
from bayesgp.inference.interpolated import FrozenGuide
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.smooth import Smooth
from bayesgp.inference.stand_in import density_of
from bayesgp.posterior.answering import MOST_EXACT_SITES
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.posterior.draws import evenly
from bayesgp.sampling.chains import BLOCK
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.modes import NEGLIGIBLE, climb
from bayesgp.sampling.search import Search
from bayesgp.sampling.warmup import WarmUp
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.iterative import product_seconds
from bayesgp.solvers.vecchia.cells import Cells
from bayesgp.solvers.vecchia.grain import RANKS, Grain
from bayesgp.solvers.vecchia.polished import PROBES

_FIRST_LEVEL = 2
_PIVOTS_A_FREEDOM, _CHEAP_RANK = 2.0, 1024
"""Past that rank, one pivot for each will do, since correcting it costs less than more would."""
_BEYOND_HOPE = 1.3
"""Degrees of freedom for each pivot of the last level, as a coarse one counts them."""
_MOST_ENTRIES = 1.6e8
"""Sites times pivots. The reference for results holds four times as many numbers."""
_SEARCHED_SITES, _DOUBTED_SITES = 1000, 8000
_RIVALS = 3
_NEAR_ENOUGH = 0.3
"""How far below a summit a costly climb may end."""
_MOST_LAYOUTS, _SIMILAR = 3, 0.5
"""A layout serves for a mode whose parameters are within so many prior sds of its own."""
_POOL_ROUNDS, _POOL_CHAINS, _BURN_IN = 2, 12, 4
_MOVED = 0.7
"""The sd of a change in the log likelihood, past which draws no longer show where knots belong."""
_AIM, _CORRECTABLE = 0.7 * TOLERANCE, 2.5 * TOLERANCE
"""For the error after correcting a level, and for that of a level which is worth correcting."""
_MOST_SAMPLED_SECONDS = 0.5
_DISTANT = 8.0
"""In posterior sds."""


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
        self._plain, self._missed = pilot, 0.0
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
        """Find the modes of a few sites, and doubt them on more."""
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
        self._modes = Search(density, fewer, self.tick, 4 * NEGLIGIBLE).modes[:_RIVALS]
        self._centre_on(self._modes[0])
        self._start_from(self._modes)

    def _sample(self, sites: int) -> Likelihood:
        some = self._rng.permutation(self._sites)[:sites]
        return self._plain.of_rows(np.isin(self._plain.replicates.site_of_row, some))

    def _choose_level(self) -> None:
        """Climb ever finer levels, until one has pivots enough for the degrees of freedom."""
        self._level, most = _FIRST_LEVEL, RANKS[self._last_level]
        while True:
            if self._plain.cavities and (self._level == _FIRST_LEVEL or not self._prior.size):
                self._stand_in_anew()
            self._lay_out()
            # With fewer pivots than that, a level is another model, and its modes tell nothing.
            if self._prior.size and self.freedom < RANKS[self._level]:
                self._settle()
            wanted = max(self.freedom, min(_PIVOTS_A_FREEDOM * self.freedom, _CHEAP_RANK))
            needed = int(np.searchsorted(RANKS, wanted))
            if min(needed, self._last_level) <= self._level or self.freedom > _BEYOND_HOPE * most:
                break
            self._level = min(needed, self._level + 3, self._last_level)
        if self.freedom > most and self._may_be_exact:
            self._level = self._last_level + 1
        elif self.freedom > most:
            self._expected_error = np.inf

    def _lay_out(self) -> None:
        """Lay the level out at `theta`, and count the degrees of freedom there."""
        self._costly = self._at(self._level)
        conditioned = self._costly.condition(self.theta)
        noise, diagonal = conditioned.sites.noise, conditioned.factorisation.inverse_diagonal()
        counted = float(np.sum(1 - noise * diagonal))
        # With too few pivots, each cell counts again what the cells have in common.
        self.freedom = counted / (1 + 0.2 * math.log(max(1, counted / RANKS[self._level])))
        self.tick()

    def _settle(self) -> None:
        """Climb the level, and lay it out again for its best mode while that moves far."""
        for _ in range(_MOST_LAYOUTS):
            before, density = self.starts[0].candidates, density_of(self._prior, self._costly)
            modes = climb(density, self.starts, [], self.tick, _NEAR_ENOUGH)
            self._modes = [m for m in modes if m.value > modes[0].value - 2 * NEGLIGIBLE]
            self._centre_on(modes[0])
            self._start_from(self._modes)
            moved = np.abs(modes[0].centre - before) / self._prior.spread
            if moved.max() < _SIMILAR:
                return
            self._lay_out()

    def _stand_in_anew(self) -> None:
        self._anchor(min(self._level, self._last_level))
        self._plain = self.likelihood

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
            "for neighbourhoods. The approximation would need more pivots than that, and can "
            f"afford {RANKS[self._last_level]:,} pivots"
        )

    def correct(self) -> None:
        """Make the likelihood to sample."""
        if not self._prior.size:
            return
        if stands_in := bool(self._plain.cavities):
            self._stand_in_anew()
        if stands_in or self._level > self._last_level:
            self._costly = self._at(self._level)
            self._climb(self._costly)
            self._centre_on(self._modes[0])
        self._interpolate(normal_draws(self._prior, self._modes[0], self._rng))
        if self.is_hopeless:
            self._escalate()

    def _draws_from(self, density: Density) -> Array:
        plan = WarmUp(density, Landmarks(self.starts, []), self._rng, self.tick, _POOL_ROUNDS)
        self._centre_on(plan.modes[0])
        self._start_from(plan.modes)
        u = plan.chains(plan.starts(_POOL_CHAINS)).advance(BLOCK, self.tick).u[:, _BURN_IN:]
        return self._rng.permutation(self._prior.theta(np.vstack(list(u))))

    def _interpolate(self, draws: Array) -> None:
        """Place knots among the draws, at the first level whose correction is worth making."""
        while True:
            self._knots = knots = self._first_knots(draws)
            if self._is_fine_enough(knots.level_error) or not self._go_finer():
                break
        # A guide that is frozen at one mode may misjudge another.
        if len(self._rivals):
            knots.add(self._rivals, probe=knots.correction is not None)
        self._add_knots()

    @property
    def _rivals(self) -> Array:
        """The thetas of the other modes that may matter."""
        least = self._modes[0].value - NEGLIGIBLE
        return self._prior.theta(np.array([m.centre for m in self._modes if m.value > least]))[1:]

    def _first_knots(self, draws: Array) -> Knots:
        costly, is_exact = self._costly, self._level > self._last_level
        if costly.cavities:
            self._plain = costly = with_enough_sweeps(costly, evenly(draws, self._prior.size + 2))
        # A stand-in's pseudo-data move too far with a family's parameters for frozen weights.
        is_guided = not (is_exact or (costly.cavities and len(costly.moving_slots)))
        knots = Knots(costly, draws, FrozenGuide(costly, self.theta) if is_guided else None)
        knots.add(np.vstack([self.theta, draws[:2]]), probe=not is_exact)
        return knots

    def _is_fine_enough(self, error: float) -> bool:
        """Say whether a level's error is slight, or is cheaper to correct than to outgrow."""
        cells = Cells.cost(self._sites, self._grain(self._level))
        are_probes_cheap = product_seconds(self._sites, PROBES) < 3 * cells
        return error < (_CORRECTABLE if are_probes_cheap else _AIM / 2**0.5)

    def _go_finer(self) -> bool:
        """Move to the next level, if there is one."""
        if has_next := self._level < self._last_level + self._may_be_exact:
            self._level, self._missed = self._level + 1, 0.0
            self._costly = self._at(self._level)
        return has_next

    def _add_knots(self) -> None:
        """Add knots, and draw afresh whenever they have moved the posterior."""
        knots, before = self._knots, None
        while knots.extend_towards(_AIM):
            self.tick()
            if len(knots) < self._prior.size + 2:  # Too few to show the curvature.
                continue
            after = knots.likelihood.smooth.values(knots.draws)
            if before is None or np.std(after - before) > _MOVED:
                knots.draws = self._draws_from(Density(self._prior, knots.likelihood))
                before = knots.likelihood.smooth.values(knots.draws)
        self.likelihood = knots.likelihood
        self._expected_error = math.hypot(knots.error, knots.level_error)

    def _escalate(self) -> bool:
        """Sample the level itself if interpolation is at fault, or else go finer. Say if either."""
        knots = self._knots
        is_interpolation = max(self._missed, knots.level_error) < _AIM and not knots.is_direct
        if is_interpolation and knots.costly.solver.seconds < _MOST_SAMPLED_SECONDS:
            knots.go_direct()
            self._add_knots()
            if knots.correction is None:
                self.likelihood, self._expected_error = knots.costly, 0.0
        elif self._go_finer():
            self._interpolate(knots.draws)
        else:
            return False
        return True

    def _error_of_sampling(self, thetas: Array, chosen: Array) -> float:
        knots, costly = self._knots, self._knots.costly
        knots.draws = self._rng.permutation(evenly(thetas, POOL))
        known = math.hypot(knots.error, knots.level_error)
        if self.likelihood is not costly and math.hypot(known, self._cut_short(thetas)) > TOLERANCE:
            return known
        given = Evaluations.of(self.likelihood, chosen)
        if knots.correction is None:
            self.exact_reference, self._exact = True, costly
        if knots.correction is None or self.exact_reference:
            return given.error(Evaluations.of(self._reference(costly), chosen))
        true = Evaluations.of(costly, chosen)
        true = replace(true, values=true.values + knots.correction.values(chosen))
        self._missed = math.hypot(
            self._level_error(knots.correction, evenly(chosen, 2)),
            self._error_between_modes(knots.correction),
        )
        return math.hypot(given.error(true), self._missed)

    def _level_error(self, correction: Smooth, thetas: Array) -> float:
        """Pool the correction's own estimate with its misses in the gradient at two fresh draws.

        Under a standard normal, a quadratic's variance is half the mean square of its gradient, and
        that of a plane, which both misses share, is the whole.
        """
        costly = self._knots.costly

        def miss(theta: Array) -> Array:
            return correction.frame.by_z(
                theta, probed(costly, theta)[1] - correction.gradient(theta)
            )

        first, second = costly.map(miss, list(thetas[[0, -1]]), 3)
        pooled = (first @ first / 2 + second @ second / 2 + self._knots.level_error**2) / 3
        return math.sqrt(pooled + max(first @ second, 0) / 2)

    def _error_between_modes(self, correction: Smooth) -> float:
        """Gradients say little of the gap between distant modes. Return what that may cost."""
        density, errors = Density(self._prior, self.likelihood), [0.0]
        for rival in self._rivals:
            both = np.vstack([self.theta, rival])
            if np.linalg.norm(np.diff(correction.frame.z(both), axis=0)) > _DISTANT:
                doubt = 2 * correction.error(both)
                best, other = density.values(self._prior.unconstrained(both))
                errors.append(doubt * math.exp(min(other - best + 2 * doubt, -1.4) / 2))
        return max(errors)

    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Add knots among the draws of a failed check. If that will not do, go direct or finer."""
        knots = self._knots
        if not knots.has_room or (finer and not knots.error > _AIM):
            return self._escalate()
        # Against the exact solver, the check cannot tell which of the two errors was at fault.
        is_doubted = self.exact_reference or self._missed > _AIM
        knots.extend(self._prior.size // 2 + 2, probe=is_doubted and bool(knots.correction))
        self._add_knots()
        return True
