"""Choosing a Vecchia approximation that is fine enough, and proving that it is.

Sampling and results are refined separately, because sampling takes thousands of evaluations but
needs only differences in the log likelihood, most of which a fitted correction removes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import (
    Evaluations,
    Results,
    has_exact_reference,
    probes,
    reference_for,
)
from bayesgp.fitting.stand_in_error import stand_in_errors, with_enough_sweeps
from bayesgp.inference.anchors import anchored, start_at
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.stand_in import density_of
from bayesgp.posterior.approximation import TOLERANCE, Approximation
from bayesgp.sampling.hints import Start
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.modes import NEGLIGIBLE, Mode, find_modes
from bayesgp.sampling.search import Search
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.vecchia.geometry import clusters, spaces
from bayesgp.solvers.vecchia.grain import Grain, Tilt

_USUAL_LEVELS = 3
_MOST_LEVELS = 5
"""The finer ones serve only as references."""
_MOST_SECONDS = 0.5
_SPARE_DRAWS = 8
_PILOT_ERROR = 0.02
"""By how much, for each site, the first search may misjudge a mode's log density."""
_RIVALS = 4
_SEARCHED_SITES = 8192
_ENORMOUS = 999.0


class Refinement:
    """Starts from the crude likelihood `pilot`, and refines it around the posterior.

    Attributes
    ----------
    likelihood
        The one to sample.
    starts
        Its modes, for the sampler to start from.
    tick
        Called now and then, to keep a progress bar moving.
    """

    def __init__(self, pilot: Likelihood, seed: int, tick: Callable[[], object]) -> None:
        self.likelihood, self.tick, self._rng = pilot, tick, np.random.default_rng([seed, 4])
        self._prior, self._sites = Hyperprior(pilot.model), len(pilot.replicates.sites)
        self._level, self._expected_error, self._theta = 0, 0.0, pilot.model.fixed
        self.starts: list[Start] = []
        self._stand_in = np.zeros(2)
        self._exact: Likelihood | None = None
        self.exact_reference = has_exact_reference(pilot)
        if self._prior.size:
            self._search()
            self._refine(self._plausible, self._finer)
        elif pilot.cavities:
            self._anchor(1)

    def _anchor(self, level: int) -> None:
        """Fit a family's stand-in with the solver of that level."""
        self.likelihood, self.starts = anchored(self._at(level), self._rng, self.tick, self.starts)
        if self.starts:
            self._theta = self._prior.theta(self.starts[0].candidates)[0]

    def _at(self, level: int, tilt: Tilt | None = None) -> Likelihood:
        grain = Grain.at(level, self._theta, self._sites)
        return self.likelihood.solved_by(replace(grain, tilt=tilt))

    def _finer(self, likelihood: Likelihood) -> Likelihood:
        """Return a reference for a first correction: a cheap one, where there is such."""
        if self._level >= 2 or likelihood.grain is None:
            return self._reference(likelihood)
        return likelihood.solved_by(likelihood.grain.much_finer())

    def _reference(self, likelihood: Likelihood) -> Likelihood:
        if not self.exact_reference:
            return reference_for(likelihood)
        self._exact = self._exact or reference_for(likelihood)
        return self._exact

    def _search(self) -> None:
        """Find the modes, and lay the patches out for the best of them."""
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
        self._centre_on(self._climb(self._at(0))[0])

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

    def _centre_on(self, mode: Mode) -> None:
        self._theta = self._prior.theta(mode.centre[None])[0]

    def _start_from(self, modes: list[Mode]) -> None:
        self.starts = [start_at(mode, self._prior) for mode in modes]

    def _climb(self, likelihood: Likelihood) -> list[Mode]:
        modes = find_modes(density_of(self._prior, likelihood), self.starts, [], self.tick)
        self._start_from(modes)
        return modes

    def _plausible(self, likelihood: Likelihood) -> Array:
        """Return rough posterior draws, by importance resampling around the modes."""
        modes, count = self._climb(likelihood), 2 * self._prior.size + _SPARE_DRAWS
        weights = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
        proposal = Mixture(list(modes), weights)
        u = proposal.draw(4 * count, self._rng)
        log_weights = Density(self._prior, likelihood).values(u) - proposal.log_density(u)
        return self._prior.theta(
            u[np.argsort(-log_weights - self._rng.gumbel(size=len(u)))[:count]]
        )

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
            thetas = draws(plain)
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

    @property
    def is_hopeless(self) -> bool:
        """Whether the self-check is all but sure to fail."""
        return not self._expected_error < 2 * TOLERANCE

    def check(self, thetas: Array) -> float:
        """Return the error that the sampled likelihood causes, given the posterior's draws."""
        if self.likelihood.cavities:
            likelihood = self._at(max(self._level, 1))
            draws = _evenly(thetas, self._prior.size + _SPARE_DRAWS // 2)
            self._stand_in = np.fmin(stand_in_errors(likelihood, draws, self._rng), _ENORMOUS)
        if not self._prior.size:
            return 0.0
        chosen = _evenly(thetas, self._prior.size + _SPARE_DRAWS)
        true = Evaluations.of(self._reference(self.likelihood), chosen)
        return math.hypot(Evaluations.of(self.likelihood, chosen).error(true), self._stand_in[0])

    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Refine again after a failed check, against its reference. Say whether that may help."""
        before = self._level, self.likelihood
        self._level += finer and self._can_go_finer()
        chosen = _evenly(thetas, 3 * self._prior.size + _SPARE_DRAWS)
        self._refine(lambda _: chosen, self._reference)
        if self._expected_error < 1.25 * TOLERANCE:
            return True
        self._level, self.likelihood = before
        return False

    def conclude(self, thetas: Array, error: float) -> tuple[Likelihood, Approximation]:
        """Find the coarsest likelihood whose results are right. `error` is that of `check`."""
        chosen, likelihood = _evenly(thetas, 2), self._at(self._level)
        functionals = probes(likelihood, self._theta, self._rng)

        def results(each: Likelihood) -> list[Results]:
            self.tick()
            return each.map(partial(Results.of, each, functionals), list(chosen), 3)

        last = max(self._level, _USUAL_LEVELS)
        for level in range(self._level, last + 1):
            if level > self._level:
                likelihood = self._at(level)
            if level == self._level or (not self.exact_reference and level > 1):
                true = results(self._reference(likelihood))
            worst: Array = np.array(list(map(Results.errors, results(likelihood), true))).max(0)
            worst[0] = math.hypot(worst[0], self._stand_in[1])
            # Without an exact solver to end on, stop once the levels left could not suffice.
            hopeless = not self._exact and worst.max() > TOLERANCE * 4 ** (last - level)
            if worst.max() < TOLERANCE or hopeless:
                break
        if self._exact and not worst.max() < TOLERANCE:
            likelihood, worst = self._exact, np.array([self._stand_in[1], 0.0])
        # With nothing sampled, only the mean's coefficients are left, and `worst` covers those.
        error = error if self._prior.size else worst[0]
        sizes = np.nan_to_num([error, *worst], nan=_ENORMOUS, posinf=_ENORMOUS).tolist()
        errors = dict(zip(("parameters", "predictions", "cross-validation"), sizes, strict=True))
        errors |= {"stand-in": float(self._stand_in.max())} if likelihood.cavities else {}
        sampled = self._level if self._prior.size else level
        neighbours = Grain.at(sampled, self._theta, self._sites).neighbours
        return likelihood, Approximation(likelihood.grain, neighbours, self.exact_reference, errors)


def _evenly(thetas: Array, count: int) -> Array:
    """Return `count` draws spread over the chains, or all of them if there are fewer."""
    chosen = np.unique(((np.arange(count) + 0.5) * len(thetas) / count).astype(int))
    return thetas.take(chosen, axis=0)
