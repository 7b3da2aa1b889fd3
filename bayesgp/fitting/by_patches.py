"""Refining patches that are conditioned on their neighbours: the layout for maps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import (
    Evaluations,
)
from bayesgp.fitting.knots import Knots, normal_draws, plausible
from bayesgp.fitting.refinement import SPARE_DRAWS, Refinement
from bayesgp.fitting.stand_in_error import with_enough_sweeps
from bayesgp.inference.density import Density
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.posterior.draws import evenly
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import NEGLIGIBLE, Mode
from bayesgp.sampling.search import Search
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.vecchia.geometry import clusters, spaces
from bayesgp.solvers.vecchia.grain import Grain, Tilt

_USUAL_LEVELS = 3
_MOST_LEVELS = 5
"""The finer ones serve only as references."""
_MOST_SECONDS = 0.5
_PILOT_ERROR = 0.02
"""By how much, for each site, the first search may misjudge a mode's log density."""
_RIVALS = 4
_SEARCHED_SITES = 8192
_WORTH_INTERPOLATING = 0.05
"""Seconds for each value."""
_NEGLIGIBLE_ERROR = 0.03


class PatchRefinement(Refinement):
    """Refines the patches around the posterior. `starts` replaces the search."""

    def __init__(
        self,
        pilot: Likelihood,
        seed: int,
        tick: Callable[[], object],
        starts: list[Start] | None = None,
    ) -> None:
        super().__init__(pilot, seed, tick, starts)
        self._last_level = _USUAL_LEVELS
        if self._prior.size:
            self._search()
            self._refine(self._plausible, self._finer)
        elif pilot.cavities:
            self._anchor(1)

    def _grain(self, level: int) -> Grain:
        return Grain.at(level, self.theta, self._sites)

    def _at(self, level: int, tilt: Tilt | None = None) -> Likelihood:
        return self.likelihood.solved_by(replace(self._grain(level), tilt=tilt))

    def _finer(self, likelihood: Likelihood) -> Likelihood:
        """Return a reference for a first correction: a cheap one, where there is such."""
        if self._level >= 2 or likelihood.grain is None:
            return self._reference(likelihood)
        return likelihood.solved_by(likelihood.grain.much_finer())

    def _search(self) -> None:
        """Find the modes, and lay the patches out for the best of them."""
        if self.starts:
            self.theta = self._prior.theta(self.starts[0].candidates)[0]
        else:
            self._search_sample()
        self._centre_on(self._climb(self._at(0))[0])

    def _search_sample(self) -> None:
        sample = self._sample_of_sites()
        margin = NEGLIGIBLE + _PILOT_ERROR * len(sample.replicates.sites)
        density = Density(self._prior, sample)
        modes = Search(density, landmarks(density, self._rng), self.tick, margin).modes

        def mass(mode: Mode) -> float:
            self._centre_on(mode)
            value = Density(self._prior, self._at(1)).values(mode.centre[None])[0]
            return float(mode.log_mass - mode.value + value)

        self._centre_on(max(modes[:_RIVALS], key=mass) if len(modes) > 1 else modes[0])
        self._start_from(modes)

    def _sample_of_sites(self) -> Likelihood:
        """Keep whole clusters, which show fine detail, and a scatter, which shows the rest."""
        whole, rng = self.likelihood, self._rng
        if self._sites <= 2 * _SEARCHED_SITES:
            return whole
        assert whole.grain is not None
        Z, *_ = spaces(whole.solver.covariance, whole.replicates.sites, np.array(whole.grain.theta))
        groups = clusters(Z, _SEARCHED_SITES // 16)
        kept = [groups[i] for i in rng.choice(len(groups), 12, replace=False)]
        kept.append(rng.choice(self._sites, _SEARCHED_SITES // 4))
        rows = np.isin(whole.replicates.site_of_row, np.concatenate(kept))
        return whole.of_rows(rows)

    def _plausible(self, likelihood: Likelihood) -> Array:
        modes, count = self._climb(likelihood), 2 * self._prior.size + SPARE_DRAWS
        return plausible(Density(self._prior, likelihood), modes, count, self._rng, 4)

    def _refine(
        self, draws: Callable[[Likelihood], Array], reference: Callable[[Likelihood], Likelihood]
    ) -> None:
        """Correct each level in turn towards a reference, until the correction leaves little."""
        model = self.likelihood.model
        positive = (~model.signed[model.free]).astype(float)
        while True:
            if self.likelihood.cavities:
                self._anchor(self._level)
            plain = self._at(self._level)
            thetas = self._tried = draws(plain)
            if plain.cavities:
                self.likelihood = plain = with_enough_sweeps(plain, thetas)
            given, true = (Evaluations.of(each, thetas) for each in (plain, reference(plain)))
            tilt, left = Tilt.fit(thetas, true.values - given.values, model.free.tolist(), positive)
            # The correction's own slopes are uncertain too, which adds to what it leaves.
            self._expected_error = max(1.4 * left, given.coefficient_error(true))
            self.tick()
            if self._expected_error < 0.75 * TOLERANCE or not self._can_go_finer():
                self.likelihood = self._at(self._level, tilt)
                return
            self._level += 1

    def _can_go_finer(self) -> bool:
        """Say whether the next level is quick enough to sample, as it is if most sites pool."""
        if self._level + 1 < _USUAL_LEVELS:
            return True
        dense = Dense.cost(self.likelihood.model.covariance, self._sites)
        limit = min(_MOST_SECONDS, dense / 3)
        return self._level + 1 < _MOST_LEVELS and self._at(self._level + 1).solver.seconds < limit

    def interpolate(self) -> None:
        """Sample an interpolant in place of a costly likelihood, if its error is negligible."""
        if len(self._modes) == 1 and self.likelihood.solver.seconds > _WORTH_INTERPOLATING:
            knots = Knots(self.likelihood, normal_draws(self._prior, self._modes[0], self._rng))
            knots.add(self._tried[: self._prior.size + 2])
            while knots.extend_towards(_NEGLIGIBLE_ERROR):
                self.tick()
            if knots.error < _NEGLIGIBLE_ERROR:
                self.likelihood, self._knots = knots.likelihood, knots

    def _error_of_sampling(self, thetas: Array, chosen: Array) -> float:
        true = Evaluations.of(self._reference(self.likelihood), chosen)
        return Evaluations.of(self.likelihood, chosen).error(true)

    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Correct again at the draws of a failed check. Say whether that may help."""
        before = self._level, self.likelihood
        self._level += finer and self._can_go_finer()
        chosen = evenly(thetas, 3 * self._prior.size + SPARE_DRAWS)
        self._refine(lambda _: chosen, self._reference)
        if self._expected_error < 1.25 * TOLERANCE:
            return True
        self._level, self.likelihood = before
        return False
