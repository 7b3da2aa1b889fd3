"""Walkers that sample a surrogate at no cost in factorisations, and trade places with the chains.

This is parallel tempering, with the surrogate as the hotter level. A trade leaves the product of
the exact density and the walkers' own invariant, however poor the surrogate is. The walkers'
places are known before the chains move, so a whole block of them is evaluated as one batch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.sampling.moves import Walkers
from bayesgp.sampling.surrogate import TRAJECTORY, Surrogate

_HOT_SHARE, _HEAT = 0.1, 2.0
"""A chain sticks where the surrogate is too low. Hot walkers go there, and so let it out sooner."""
_TRIAL_WALKERS, _TRIAL_GLIDES, _MOST_GLIDES = 192, 24, 10
_FORGOTTEN = 0.06
"""A correlation that is no more than the trial can tell from none."""


def _glide(
    surrogate: Surrogate, walkers: Walkers, heat: Array, rng: np.random.Generator
) -> tuple[Array, int]:
    """Move walkers whose density is the surrogate's to the power 1/heat.

    Return their kinetic energies and the number of steps.
    """
    momentum = np.sqrt(heat)[:, None] * rng.standard_normal(walkers.u.shape)
    steps = surrogate.steps(rng.uniform(*TRAJECTORY))
    end, final = surrogate.glide(walkers.u, momentum, steps)
    value = surrogate.log_density(end)
    before, after = np.vecdot(momentum, momentum) / 2, np.vecdot(final, final) / 2
    moved = walkers.consider(end, value, (value - walkers.value + before - after) / heat, rng)
    return np.where(moved, after, before) / heat, steps


@dataclass(frozen=True, eq=False)
class Stirring:
    """How many `glides` make a walker forget where it was, and `places` drawn from `surrogate`."""

    surrogate: Surrogate
    glides: int
    places: Array

    @classmethod
    def of(cls, surrogate: Surrogate, starts: Array, rng: np.random.Generator) -> Self | None:
        """Try the surrogate out. Return None if its walkers mix too slowly to be traded with.

        A walker comes round again once a block, too late for an ESS to notice what it remembers.
        """
        u, path = np.resize(starts, (_TRIAL_WALKERS, starts.shape[1])), []
        walkers = Walkers(u, surrogate.log_density(u))
        for _ in range(_TRIAL_GLIDES):
            _glide(surrogate, walkers, np.ones(len(u)), rng)
            path.append(walkers.u)
        z = np.array(path[_TRIAL_GLIDES // 4 :])
        z = np.concatenate([z, np.abs(z - z.mean(axis=(0, 1)))], axis=-1)
        z = (z - z.mean(axis=(0, 1))) / z.std(axis=(0, 1))
        for lag in range(1, _MOST_GLIDES):
            if (z[lag:] * z[:-lag]).mean(axis=(0, 1)).max() < _FORGOTTEN:
                return cls(surrogate, lag + 1, walkers.u)
        return None


class Crowd:
    """`size` walkers for each chain, in rows of one a chain. No two chains share any."""

    def __init__(self, stirring: Stirring, size: int, chains: int) -> None:
        self.stirring, self.surrogate = stirring, stirring.surrogate
        d = stirring.places.shape[1]
        self.u = np.resize(stirring.places, (size, chains, d))
        is_hot = np.arange(size) < _HOT_SHARE * size
        self.heat = 1 + is_hot * _HEAT / d**0.5

    def stir(self, rng: np.random.Generator) -> None:
        """Move every walker until it has forgotten its place, and shuffle the rows."""
        order, shape = rng.permutation(len(self.u)), self.u.shape
        self.heat, u = self.heat[order], self.u[order].reshape(-1, shape[-1])
        walkers, heat = Walkers(u, self.surrogate.log_density(u)), self.heat.repeat(shape[1])
        glides = [_glide(self.surrogate, walkers, heat, rng) for _ in range(self.stirring.glides)]
        self.u, self._own = walkers.u.reshape(shape), walkers.value.reshape(shape[:2])
        self.kinetic, self.steps = glides[-1][0].reshape(shape[:2]), sum(s for _, s in glides)

    def trade(self, row: int, chains: Walkers, value: Array, rng: np.random.Generator) -> Array:
        """Offer the chains a row whose exact density is `value`. Return the log acceptance ratios.

        Each row can be offered once after each stirring.
        """
        before, offered = chains.u, self.u[row]
        lost = (self._own[row] - self.surrogate.log_density(before)) / self.heat[row]
        log_ratio = np.fmax(value - chains.value - lost, -np.inf)
        moved = chains.consider(offered, value, log_ratio, rng)
        np.copyto(offered, before, where=moved[:, None])
        return np.asarray(log_ratio)
