"""Choosing a Vecchia approximation that is fine enough, and proving that it is.

Sampling and results are refined separately, because sampling takes thousands of evaluations but
needs only differences in the log likelihood, most of which a fitted correction removes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.discrepancy import (
    Results,
    has_exact_reference,
    probes,
    reference_for,
)
from bayesgp.fitting.knots import Knots
from bayesgp.fitting.stand_in_error import stand_in_errors
from bayesgp.inference.anchors import anchored, start_at
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import Interpolated
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.stand_in import density_of
from bayesgp.posterior.approximation import TOLERANCE, Approximation, shortfall
from bayesgp.posterior.draws import evenly
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import Mode, find_modes

SPARE_DRAWS = 8
_ENORMOUS = 999.0
_WALL_SDS = 10.0
"""About how far from the centre the mass beyond an interpolant's reach would lie."""


class Refinement(ABC):
    """Starts from the crude likelihood `pilot`, and refines it around the posterior.

    Attributes
    ----------
    likelihood
        The one to sample.
    starts
        Its modes, for the sampler to start from.
    theta
        The best mode, for which the sites are laid out.
    tick
        Called now and then, to keep a progress bar moving.
    """

    _last_level: int
    """The finest that results may use, unless sampling needed more."""
    _knots: Knots
    """Those of `likelihood`, if it is interpolated."""

    def __init__(
        self, pilot: Likelihood, seed: int, tick: Callable[[], object], starts: list[Start] | None
    ) -> None:
        self.likelihood, self.tick, self._rng = pilot, tick, np.random.default_rng([seed, 4])
        self._prior, self._sites = Hyperprior(pilot.model), len(pilot.replicates.sites)
        self._level, self._expected_error, self.theta = 0, 0.0, pilot.model.fixed
        self.starts, self._modes = starts or [], list[Mode]()
        self._stand_in = np.zeros(2)
        self._exact: Likelihood | None = None
        self.exact_reference = has_exact_reference(pilot)

    @abstractmethod
    def _at(self, level: int) -> Likelihood:
        """Return the likelihood of a level, laid out at `theta`."""

    @abstractmethod
    def _error_of_sampling(self, thetas: Array, chosen: Array) -> float:
        """Compare the sampled likelihood with a reference, at some `chosen` of the draws."""

    @abstractmethod
    def mend(self, thetas: Array, *, finer: bool) -> bool:
        """Refine again after a failed check, against its reference. Say whether that may help."""

    def _anchor(self, level: int) -> None:
        """Fit a family's stand-in with the solver of that level."""
        self.likelihood, self.starts = anchored(self._at(level), self._rng, self.tick, self.starts)
        if self.starts:
            self.theta = self._prior.theta(self.starts[0].candidates)[0]

    def _reference(self, likelihood: Likelihood) -> Likelihood:
        if not self.exact_reference:
            return reference_for(likelihood)
        self._exact = self._exact or reference_for(likelihood)
        return self._exact

    def _centre_on(self, mode: Mode) -> None:
        self.theta = self._prior.theta(mode.centre[None])[0]

    def _start_from(self, modes: list[Mode]) -> None:
        self.starts = [
            replace(start_at(mode, self._prior), covariance=mode.root.T @ mode.root)
            for mode in modes
        ]

    def _climb(self, likelihood: Likelihood) -> list[Mode]:
        self._modes = find_modes(density_of(self._prior, likelihood), self.starts, [], self.tick)
        self._start_from(self._modes)
        return self._modes

    @property
    def is_hopeless(self) -> bool:
        """Whether the self-check is all but sure to fail."""
        return not self._expected_error < 2 * TOLERANCE

    @property
    def obstacle(self) -> str:
        """Why it is hopeless."""
        return shortfall("parameters", self._expected_error)

    def check(self, thetas: Array) -> float:
        """Return the error that the sampled likelihood causes, given the posterior's draws."""
        if self.likelihood.cavities:
            likelihood = self._at(max(self._level, 1))
            draws = evenly(thetas, self._prior.size + SPARE_DRAWS // 2)
            self._stand_in = np.fmin(stand_in_errors(likelihood, draws, self._rng), _ENORMOUS)
        if not self._prior.size:
            return 0.0
        chosen = evenly(thetas, self._prior.size + SPARE_DRAWS)
        error = self._error_of_sampling(thetas, chosen)
        return math.hypot(error, self._cut_short(thetas), self._stand_in[0])

    def _cut_short(self, thetas: Array) -> float:
        """Return the error implied by draws that press on the limit of an interpolant's reach."""
        if not isinstance(self.likelihood, Interpolated):
            return 0.0
        return _WALL_SDS * float(np.mean(self.likelihood.wall(evenly(thetas, 1000))[0] > 0))

    @property
    def is_beyond_mending(self) -> bool:
        """Whether the last check failed on a family's stand-in, which no refinement changes."""
        return not self._stand_in[0] < TOLERANCE

    def conclude(self, thetas: Array, error: float) -> tuple[Likelihood, Approximation]:
        """Find the coarsest likelihood whose results are right. `error` is that of `check`."""
        chosen, likelihood = evenly(thetas, 2), self._at(self._level)
        if likelihood.solver.is_exact:
            self.exact_reference, self._exact = True, likelihood
        functionals = probes(likelihood, self.theta, self._rng)

        def results(each: Likelihood) -> list[Results]:
            self.tick()
            return each.map(partial(Results.of, each, functionals), list(chosen), 3)

        last = max(self._level, self._last_level)
        for level in range(self._level, last + 1):
            if level > self._level:
                likelihood = self._at(level)
            if level == self._level or (not self.exact_reference and level > 1):
                true = results(self._reference(likelihood))
            given = true if likelihood is self._exact else results(likelihood)
            worst: Array = np.array(list(map(Results.errors, given, true))).max(0)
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
        sampled, knots = (self.likelihood if self._prior.size else likelihood).grain, 0
        if isinstance(self.likelihood, Interpolated):
            sampled, knots = self._knots.costly.grain, len(self._knots)
        neighbours = sampled.neighbours if sampled else 0
        outcome = Approximation(likelihood.grain, neighbours, self.exact_reference, errors, knots)
        return likelihood, outcome
