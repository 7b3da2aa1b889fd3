"""The evidence for a model, by Laplace's approximation at a mode. No random numbers are used."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.density import Density
from bayesgp.inference.guide import Guide
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import ladder
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.propagation import ROUGHLY, settled
from bayesgp.inference.signal_hints import SignalHints
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import Mode, find_modes


@dataclass(frozen=True, eq=False)
class Summit:
    """A model's highest known mode. A family's cavities are settled there."""

    density: Density
    mode: Mode

    @property
    def log_evidence(self) -> float:
        """log p(y), with the parameters integrated out."""
        return self.mode.log_mass + len(self.mode.centre) * math.log(2 * math.pi) / 2

    @cached_property
    def theta(self) -> Array:
        """The parameters at the mode."""
        return np.asarray(self.density.prior.theta(self.mode.centre[None])[0])

    @cached_property
    def left_out(self) -> tuple[Array, Array]:
        """Each row's leave-one-out residual and its sd, on the scale of f."""
        errors, variances = self.density.likelihood.condition(self.theta).leave_one_out()
        return errors, np.sqrt(variances)

    def carried_to(self, prior: Hyperprior) -> Array:
        """Return two guesses at another model's mode, from the parameters that share a name.

        One keeps their values. The other keeps their places in their priors, in case the scale of
        f has changed.
        """
        own = self.density.prior
        known = {own.model.labels[slot]: place for place, slot in enumerate(own.model.free)}
        guesses = np.tile(prior.centre, (2, 1))
        for new, slot in enumerate(prior.model.free):
            if (old := known.get(prior.model.labels[slot])) is not None:
                sds = (self.mode.centre[old] - own.centre[old]) / own.spread[old]
                guesses[:, new] = self.mode.centre[old], prior.centre[new] + sds * prior.spread[new]
        return guesses

    def loss_to(self, other: Likelihood) -> float:
        """Return how much log likelihood a smaller model loses before its parameters adjust."""
        prior, own = Hyperprior(other.model), self.density.likelihood
        theta = prior.theta(self.carried_to(prior)[:1])[0]
        return own.value(self.theta) - other.standing_in(own.cavities).value(theta)


def climb(likelihood: Likelihood, near: Summit | None = None, fresh: int = 0) -> Summit:
    """Climb from a like model's mode, and from the best `fresh` rungs of the search's ladder."""
    prior = Hyperprior(likelihood.model)
    with np.errstate(all="ignore"):
        density = Density(prior, likelihood)
        starts = _best_rungs(density, fresh) if fresh else []
        if near:
            starts.append(Start(np.vstack([near.carried_to(prior), prior.centre]), prior.spread))
        if likelihood.cavities is None:
            return Summit(density, find_modes(density, starts, [], lambda: None)[0])
        guesses = np.vstack([start.candidates for start in starts])
        best = guesses[density.values(guesses).argmax()]
        # The cavities move little with the parameters, so two rounds of holding them still do.
        for _ in range(2):
            density = _settled_at(density, best)
            mode = find_modes(density, starts, [], lambda: None)[0]
            best, starts = (
                mode.centre,
                [Start(mode.centre[None], np.linalg.norm(mode.root, axis=0))],
            )
        density = _settled_at(density, best)
        return Summit(density, Mode(best, mode.root, density.values(best[None])[0]))


def _best_rungs(density: Density, count: int) -> list[Start]:
    guide = Guide(density)
    rungs = SignalHints(guide).completing(ladder(guide))
    return sorted(rungs, key=lambda start: -density.values(start.candidates).max())[:count]


def _settled_at(density: Density, u: Array) -> Density:
    theta = density.prior.theta(u[None])[0]
    return Density(density.prior, settled(density.likelihood, theta, ROUGHLY))
