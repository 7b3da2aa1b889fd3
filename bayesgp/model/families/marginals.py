"""A family's distribution of y at many points, where f at each is normal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.families.base import Family, Tilted
from bayesgp.model.families.given import Given
from bayesgp.model.families.quadrature import normal_nodes

_BLOCK = 1024
"""Values integrated at once, so that their nodes stay in the processor's cache."""


@dataclass(frozen=True)
class Marginals:
    """`mean` and `variance` are f's, with the points along the last axis. See `Family`."""

    family: Family
    mean: Array
    variance: Array
    given: Given

    def take(self, points: Indices | slice) -> "Marginals":
        """Keep some points."""

        def kept(values: Array) -> Array:
            return values if values.shape[-1] == 1 else values[..., points]

        return Marginals(self.family, kept(self.mean), kept(self.variance), self.given.apply(kept))

    def tilted(self, y: Array, nodes: int) -> Tilted:
        """Multiply each normal by the likelihood of y."""
        return Tilted(*self._each(partial(self.family.tilted, nodes=nodes), y))

    def log_density(self, y: Array) -> Array:
        """Return log p(y)."""
        return np.asarray(self._each(self.family.log_density, y))

    def tail(self, y: Array, sign: float) -> Array:
        """Return P(Y ≤ y) if `sign` is 1, and P(Y > y) if it is −1."""
        return np.asarray(self._each(partial(self.family.tail, sign=sign), y))

    def outside(self, y: Array) -> Array:
        """Return the probabilities of falling below, and above, what was observed."""
        return np.asarray(self._each(self.family.outside, y))

    def moments(self) -> Any:
        """Return the mean and the variance of y."""
        return self._each(self.family.moments)

    def noise(self) -> Array:
        """Return the part of y's variance that would remain if f were known."""

        def remaining(mean: Array, variance: Array, given: Given) -> Array:
            nodes = zip(*normal_nodes(mean, variance, 24), strict=True)
            return np.asarray(sum(w * self.family.moments(f, 0 * f, given)[1] for f, w in nodes))

        if self._is_normal:
            return np.broadcast_to(self.given.noise, self.mean.shape)
        return np.asarray(self._each(remaining))

    def typical(self) -> Array:
        """Return y's value without noise, at the mean of f."""
        value = self.family.link.inverse(self.mean, self.given)
        return np.asarray(value * self.family.size(self.given))

    def draw(self, rng: np.random.Generator) -> Array:
        """Draw each y on its own."""
        f = rng.normal(self.mean, np.sqrt(np.maximum(self.variance, 0)))
        return self.family.draw(f, self.given, rng)

    @property
    def _is_normal(self) -> bool:
        return self.family.is_conjugate and self.family.link.name is None

    def _each(self, method: Callable[..., Any], *y: Array) -> Any:
        """Call one of the family's methods on flat blocks, and put its results back in shape."""
        arrays, shape = (*y, self.mean, self.variance), self.mean.shape
        if self._is_normal or (len(shape) == 1 and shape[0] <= _BLOCK):
            return method(*arrays, self.given)

        def flat(values: Array) -> Array:
            return np.broadcast_to(values, shape).ravel()

        arrays, given, results = tuple(map(flat, arrays)), self.given.apply(flat), []
        for start in range(0, self.mean.size, _BLOCK):
            block = partial(_block, start)
            results.append(method(*map(block, arrays), given.apply(block)))
        joined = np.concatenate(results, axis=-1)
        return joined.reshape(*joined.shape[:-1], *shape)


def _block(start: int, values: Array) -> Array:
    return values[start : start + _BLOCK]
