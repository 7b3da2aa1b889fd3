"""The two Metropolis–Hastings moves. Each leaves the exact density invariant.

A `Glide` or a `Jump` is immutable, so nothing can adapt once the chains are running.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.surrogate import TRAJECTORY, Surrogate


@dataclass
class Walkers:
    """Positions (count, d), and the exact log density at each."""

    u: Array
    value: Array

    def consider(self, u: Array, value: Array, log_ratio: Array, rng: np.random.Generator) -> Mask:
        """Move each walker with probability min(1, exp(log_ratio)), and say which moved."""
        moved = -log_ratio < rng.standard_exponential(len(u))
        self.u, self.value = np.where(moved[:, None], u, self.u), np.where(moved, value, self.value)
        return np.asarray(moved)


@dataclass(frozen=True)
class Flight:
    """Where trajectories end, and their kinetic energy at either end."""

    u: Array
    before: Array
    after: Array
    steps: int

    def log_ratio(self, start: Array, end: Array) -> Array:
        """Return the log acceptance ratio, given the exact log density at either end."""
        return np.fmax(end - start + self.before - self.after, -np.inf)


@dataclass(frozen=True)
class Momentum:
    """Standard normal, except that a `share` of draws are hot: their variance is `heat`.

    A chain sticks wherever the surrogate is too low. Hot trajectories arrive at such places more
    often, and by detailed balance a chain then leaves them sooner.
    """

    share: float
    heat: float

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Return a momentum for each walker."""
        scale = np.where(rng.random((shape[0], 1)) < self.share, self.heat**0.5, 1.0)
        return np.asarray(scale * rng.standard_normal(shape))

    def energy(self, momentum: Array) -> Array:
        """Return minus the log density of each momentum, up to a constant."""
        kinetic = np.vecdot(momentum, momentum) / 2
        odds = math.log(self.share / (1 - self.share)) - momentum.shape[-1] / 2 * math.log(
            self.heat
        )
        return np.asarray(-np.logaddexp(-kinetic, odds - kinetic / self.heat))


@dataclass(frozen=True)
class Glide:
    """A Hamiltonian trajectory on a surrogate.

    With several hills, `borders` splits the space into one fixed region for each surrogate.
    A trajectory that ends in another region is rejected: its reverse would use another force,
    so accepting it would break detailed balance.
    """

    surrogates: tuple[Surrogate, ...]
    momentum: Momentum
    borders: Mixture | None = None

    def region(self, u: Array) -> Indices:
        """Return the number of the region that holds each point."""
        if self.borders is None:
            return np.zeros(len(u), np.intp)
        return np.asarray(self.borders.weighted_log_densities(u).argmax(axis=0))

    def propose(self, u: Array, rng: np.random.Generator) -> Flight:
        """Run one trajectory from each row of `u`, with fresh momentum."""
        momentum = self.momentum.draw(u.shape, rng)
        length = rng.uniform(*TRAJECTORY)
        steps = self.surrogates[0].steps(length)
        if self.borders is None:
            end, final = self.surrogates[0].glide(u, momentum, steps)
            before, after = self.momentum.energy(np.array([momentum, final]))
            return Flight(end, before, after, steps)
        region, end, final = self.region(u), np.empty_like(u), np.empty_like(u)
        for k in np.unique(region):
            rows, surrogate = region == k, self.surrogates[k]
            end[rows], final[rows] = surrogate.glide(
                u[rows], momentum[rows], surrogate.steps(length)
            )
        before, after = self.momentum.energy(np.array([momentum, final]))
        return Flight(end, before, np.where(self.region(end) == region, after, np.inf), steps)


@dataclass(frozen=True)
class Jump:
    """An independent proposal from a mixture, made `rate` times a draw on average."""

    mixture: Mixture
    rate: float

    def apply(self, walkers: Walkers, u: Array, value: Array, rng: np.random.Generator) -> Mask:
        """Offer each walker its row of `u`, a draw from the mixture with exact density `value`."""
        here, there = self.mixture.log_density(np.concatenate([walkers.u, u])).reshape(2, -1)
        return walkers.consider(u, value, (value - there) - (walkers.value - here), rng)
