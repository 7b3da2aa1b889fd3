"""Walkers that sample a surrogate at no cost in factorisations, and trade places with the chains.

This is parallel tempering, with the surrogate as the other level. A trade leaves the product of
the exact density and the walkers' own invariant, however poor the surrogate is. The walkers'
places are known before the chains move, so a whole block of them is evaluated as one batch.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.sampling.mixture import Component, upper_root
from bayesgp.sampling.moves import Walkers
from bayesgp.sampling.surrogate import TRAJECTORY, Surrogate

_TRIAL_WALKERS, _TRIAL_LENGTH = 192, 24
_STRIDES = (1, 4)
"""Glides between the places that are compared, in a first trial and then a longer one."""
_FORGOTTEN = 0.06
"""A correlation that is no more than the trial can tell from none."""


@dataclass(frozen=True, eq=False)
class Pen:
    """A surrogate's density to the power 1/`heat`, between the corners `low` and `high`.

    Beyond them it may invent a mode. Heat frees a chain sooner from where the surrogate is too low.
    """

    surrogate: Surrogate
    low: Array
    high: Array
    heat: float

    def holds(self, u: Array) -> Mask:
        """Mark the rows of `u` that are inside."""
        return np.asarray(((self.low <= u) & (u <= self.high)).all(axis=1))

    def log_density(self, u: Array) -> Array:
        """Return the log density inside, and −∞ outside."""
        return np.where(self.holds(u), self.surrogate.log_density(u) / self.heat, -np.inf)

    def glide(self, walkers: Walkers, rng: np.random.Generator) -> tuple[Array, int, Array]:
        """Move walkers that sample this. Return their kinetic energies, steps and log ratios."""
        momentum = self.heat**0.5 * rng.standard_normal(walkers.u.shape)
        steps = self.surrogate.steps(rng.uniform(*TRAJECTORY))
        end, final = self.surrogate.glide(walkers.u, momentum, steps)
        value = self.log_density(end)
        before, after = (np.vecdot(p, p) / (2 * self.heat) for p in (momentum, final))
        log_ratio = value - walkers.value + before - after
        return (
            np.where(walkers.consider(end, value, log_ratio, rng), after, before),
            steps,
            log_ratio,
        )

    def explore(self, u: Array, rng: np.random.Generator) -> tuple[Surrogate, Component]:
        """Sample it from the points `u`, at no cost in factorisations.

        Return the surrogate with a step short enough to follow it closely, and its shape.
        """
        pen, visited, u = self, list[Array](), np.resize(u, (max(len(u), 128), u.shape[1]))
        walkers = Walkers(u, self.surrogate.log_density(u))
        for _ in range(4):
            errors, step = np.abs(pen.glide(walkers, rng)[2]), pen.surrogate.step
            inside = np.isfinite(errors)
            if np.fmin(errors, 1) @ inside > 0.04 * inside.sum() and step > 0.08:
                pen = replace(pen, surrogate=replace(pen.surrogate, step=0.7 * step))
            visited.append(walkers.u)
        points, root = np.vstack(visited[1:]), self.surrogate.root
        covariance = 0.7 * np.atleast_2d(np.cov(points.T)) + 0.3 * root.T @ root
        return pen.surrogate, Component(points.mean(axis=0), upper_root(covariance))


class Crowd:
    """Walkers `u` (rows, chains, d) in a `pen`, who forget their places in so many `glides`.

    No two chains share a walker.
    """

    def __init__(self, pen: Pen, glides: int, u: Array) -> None:
        self.pen, self.glides, self.u = pen, glides, u
        self._last_trade = np.empty(0), np.empty(0)

    @classmethod
    def gather(
        cls, pen: Pen, starts: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> Self | None:
        """Return a crowd with that `shape`, or None if a trial shows that it would mix slowly.

        A walker comes round again once a block, too late for an ESS to notice what it remembers.
        """
        u = np.resize(starts[pen.holds(starts)], (_TRIAL_WALKERS, starts.shape[1]))
        walkers = Walkers(u, pen.log_density(u))
        for stride in _STRIDES:
            path = []
            for _ in range(stride * _TRIAL_LENGTH):
                pen.glide(walkers, rng)
                path.append(walkers.u)
            z = np.array(path[stride * _TRIAL_LENGTH // 4 :: stride])
            z = np.concatenate([z, np.abs(z - z.mean(axis=(0, 1)))], axis=-1)
            z = (z - z.mean(axis=(0, 1))) / z.std(axis=(0, 1))
            for lag in range(1, _TRIAL_LENGTH // 3):
                if (z[lag:] * z[:-lag]).mean(axis=(0, 1)).max() < _FORGOTTEN:
                    return cls(pen, stride * lag + 1, np.resize(walkers.u, (*shape, u.shape[1])))
        return None

    def stir(self, rng: np.random.Generator) -> None:
        """Move every walker until it has forgotten its place."""
        shape, u = self.u.shape, np.concatenate(self.u)
        walkers = Walkers(u, self.pen.log_density(u))
        kinetic, steps, _ = zip(
            *(self.pen.glide(walkers, rng) for _ in range(self.glides)), strict=True
        )
        self.u, self._own = walkers.u.reshape(shape), walkers.value.reshape(shape[:2])
        self.kinetic, self.steps = kinetic[-1].reshape(shape[:2]), sum(steps)

    def trade(self, row: int, chains: Walkers, value: Array, rng: np.random.Generator) -> Array:
        """Offer the chains a row whose exact density is `value`. Return the log acceptance ratios.

        Each row can be offered once after each stirring.
        """
        before, offered, own = chains.u, self.u[row], self._own[row]
        last, here = self._last_trade
        if last is not before:  # Another kind of move has come between.
            here = self.pen.log_density(before)
        log_ratio = np.fmax(value - chains.value + here - own, -np.inf)
        moved = chains.consider(offered, value, log_ratio, rng)
        np.copyto(offered, before, where=moved[:, None])
        self._last_trade = chains.u, np.where(moved, own, here)
        return np.asarray(log_ratio)
