"""Anything linear in f, as weighted sums of its values and derivatives at points.

Predictions, components, slopes, integrals and contrasts are all `Functional`s, so a solver
conditions them on one path.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.model.mean import NO_MEAN, Mean

BLOCK = 1 << 15
"""Pairs of points evaluated at once, so that intermediate arrays stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Part:
    """For each row, Σ weights · g(points), where g is some of f differentiated `along` columns.

    `points` is (rows, nodes, d) and `weights` (rows, nodes). A part with one row applies to
    every row of its functional. g is made of the terms in `covariance`, and `mean`.
    """

    points: Array
    weights: Array
    covariance: Covariance
    mean: Mean = NO_MEAN
    along: tuple[int, ...] = ()

    def take(self, rows: slice | Indices) -> Self:
        """Keep some rows."""
        if len(self.points) == 1:
            return self
        return replace(self, points=self.points[rows], weights=self.weights[rows])

    def against(self, other: "Part", theta: Array) -> Array:
        """Return the prior covariance of each row with each row of `other`."""
        covariance = self.covariance.only(other.covariance.terms)
        result = np.zeros((len(self.points), len(other.points)))
        b = other.points.reshape(1, 1, other.weights.size, -1)
        for rows, nodes in self._blocks(other.weights.size) if covariance.terms else ():
            a = self.points[rows, nodes, None]
            k = covariance.between(a, b, theta, self.along, other.along)
            k = weighted_sum(self.weights[rows, nodes, None], k, axis=1)
            result[rows] += weighted_sum(other.weights, k.reshape(-1, *other.weights.shape), axis=2)
        return result

    def alongside(self, other: "Part", theta: Array) -> Array:
        """Return the prior covariance of each row with the same row of `other`."""
        if len(self.points) == 1 or len(other.points) == 1:
            return self.against(other, theta).ravel()
        covariance = self.covariance.only(other.covariance.terms)
        result = np.zeros(len(self.points))
        for rows, nodes in self._blocks(other.weights.shape[1]):
            a, b = self.points[rows, nodes, None], other.points[rows, None]
            k = covariance.between(a, b, theta, self.along, other.along)
            k = weighted_sum(self.weights[rows, nodes, None], k, axis=1)
            result[rows] += weighted_sum(other.weights[rows], k, axis=1)
        return result

    def _blocks(self, partners: int) -> Iterator[tuple[slice, slice]]:
        rows, nodes = self.weights.shape
        node_step = max(1, BLOCK // partners)
        row_step = max(1, node_step // nodes)
        for row in range(0, rows, row_step):
            for node in range(0, nodes, node_step):
                block = slice(row, row + row_step), slice(node, node + node_step)
                if self.weights[block].any():  # Short rows are padded with zeros.
                    yield block


def weighted_sum(weights: Array, values: Array, axis: int) -> Array:
    """Sum weights · values over `axis`, at no cost when there is a single node of weight one."""
    if values.shape[axis] == 1 and (weights == 1).all():
        return values.squeeze(axis)
    return np.asarray((weights * values).sum(axis))


def values_at(X: Array, covariance: Covariance, mean: Mean = NO_MEAN) -> Part:
    """Return the part that reads off values at the points X (m, d)."""
    return Part(X[:, None], np.ones((len(X), 1)), covariance, mean)


@dataclass(frozen=True, eq=False)
class Functional:
    """`size` linear functionals of f, each the sum of one row of every part."""

    parts: tuple[Part, ...]
    size: int

    @property
    def key(self) -> Hashable:
        """Equal for functionals that are the same."""
        return self.size, *(
            (p.points.shape, p.points.tobytes(), p.weights.tobytes(), p.covariance, p.mean, p.along)
            for p in self.parts
        )

    def take(self, rows: Indices) -> "Functional":
        """Keep some rows."""
        return Functional(tuple(part.take(rows) for part in self.parts), len(rows))

    def involving(self, covariance: Covariance) -> list[Part]:
        """Return the parts that have any of a covariance's terms."""
        return [part for part in self.parts if covariance.only(part.covariance.terms).terms]

    def is_local(self, covariance: Covariance) -> bool:
        """Say whether each row reads the sum of those terms at one point, or has none of them."""
        parts = self.involving(covariance)
        return len(parts) < 2 and all(
            covariance.only(part.covariance.terms) == covariance
            and not part.along
            and part.weights.shape == (self.size, 1)
            and (part.weights == 1).all()
            for part in parts
        )

    def cross(self, other: Part, theta: Array) -> Array:
        """Return the (size, rows) prior covariance with the rows of `other`."""
        return self.total((part.against(other, theta) for part in self.parts), len(other.points))

    def prior_variance(self, theta: Array) -> Array:
        """Return each row's prior variance under the kernel's terms."""
        pairs = ((a, b) for i, a in enumerate(self.parts) for b in self.parts[i:])
        return self.total(a.alongside(b, theta) * (1 if a is b else 2) for a, b in pairs)

    def prior_covariance(self, theta: Array) -> Array:
        """Return the (size, size) prior covariance under the kernel's terms."""
        return self.total((self.cross(part, theta) for part in self.parts), self.size)

    def total(self, pieces: Iterator[Array], *trailing: int) -> Array:
        """Add up one new array for each part, each with one row or `size`."""
        shape = (self.size, *trailing)
        result = next(pieces)
        if result.shape != shape:
            result = np.broadcast_to(result, shape).copy()
        for piece in pieces:
            result += piece
        return result
