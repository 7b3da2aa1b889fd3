"""Refining cells that share their pivots: the layout for tables with many columns.

Their likelihood is far too costly to sample. So a cheap guide is sampled, which knots hold to it,
as probes hold it to the exact one.
"""

import math
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.cell_levels import CellLevels
from bayesgp.fitting.discrepancy import Evaluations
from bayesgp.fitting.knots import POOL, Knots, normal_draws
from bayesgp.fitting.stand_in_error import with_enough_sweeps
from bayesgp.inference.density import Density
from bayesgp.inference.interpolated import FrozenGuide
from bayesgp.inference.smooth import Smooth
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.posterior.draws import evenly
from bayesgp.sampling.chains import BLOCK
from bayesgp.sampling.hints import Landmarks
from bayesgp.sampling.modes import NEGLIGIBLE
from bayesgp.sampling.warmup import WarmUp
from bayesgp.solvers.iterative import product_seconds
from bayesgp.solvers.vecchia.cells import Cells
from bayesgp.solvers.vecchia.polished import PROBES

_POOL_ROUNDS, _POOL_CHAINS, _BURN_IN = 2, 12, 4
_MOVED = 0.7
"""The sd of a change in the log likelihood, past which draws no longer show where knots belong."""
_AIM, _CORRECTABLE = 0.7 * TOLERANCE, 2.5 * TOLERANCE
"""For the error after correcting a level, and for that of a level which is worth correcting."""
_MOST_SAMPLED_SECONDS = 0.5
_DISTANT = 8.0
"""In posterior sds."""


class CellRefinement(CellLevels):
    """`correct` makes a likelihood to sample, and the rest checks and mends it."""

    _missed = 0.0
    """The correction's error, as the last check found it."""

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
        self._missed = 0.0
        while True:
            self._knots = knots = self._first_knots(draws)
            if self._is_fine_enough(knots.level_error) or not self._go_finer():
                break
        # A guide that is frozen at one mode may misjudge another.
        if len(rivals := self._peaks[1:]):
            knots.add(rivals, probe=knots.correction is not None)
        self._add_knots()

    @property
    def _peaks(self) -> Array:
        """The thetas of the modes that may matter, best first."""
        least = self._modes[0].value - NEGLIGIBLE
        return self._prior.theta(np.array([m.centre for m in self._modes if m.value > least]))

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
            knots.tested_at(chosen[0], chosen[len(chosen) // 2]),
            self._error_between_modes(knots.correction),
        )
        return math.hypot(given.error(true), self._missed)

    def _error_between_modes(self, correction: Smooth) -> float:
        """Gradients say little of the gap between distant modes. Return what that may cost."""
        density, errors = Density(self._prior, self.likelihood), [0.0]
        for rival in self._peaks:
            both = np.vstack([self.theta, rival])
            if np.linalg.norm(np.diff(correction.frame.z(both), axis=0)) > _DISTANT:
                doubt = 2 * correction.error(both)
                best, other = density.values(self._prior.unconstrained(both))
                share = math.exp(min(other - best + 2 * doubt, 0))
                errors.append(doubt * math.sqrt(share) / (1 + share))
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
