"""f at new points, given the patches around one region."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers import batched
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.regions import Placement


@dataclass(frozen=True)
class Local:
    """A region's `rows`, its `pivots`, their Cholesky `factor` L, and L⁻¹ times their values."""

    pooled: Pooled
    rows: Indices
    pivots: Array
    factor: Array
    whitened: Array

    def prior(self, a: Array, b: Array) -> Array:
        """Return k at the pairs that points `a` and `b` broadcast to."""
        return self.pooled.layout.covariance.among(a, b, self.pooled.theta)

    def whitened_cross(self, points: Array) -> Array:
        """Return L⁻¹ times each point's covariance with the pivots."""
        cross = self.prior(points[:, None], self.pivots)
        return np.asarray(batched.solve(self.factor[None], cross[None])[0])

    def covariance(self, points: Array) -> Array:
        """Return the conditional covariance of some points."""
        V = self.whitened_cross(points)
        return np.asarray(self.prior(points[:, None], points) - V @ V.T)


def each_region(placement: Placement, pooled: Pooled) -> Iterator[Local]:
    """Factorise the regions' neighbourhoods in turn."""
    rows = iter(placement.rows)
    for blocks in placement.blocks:
        factors = blocks.factors(pooled)
        pivots = pooled.layout.points[blocks.members].reshape(*factors.shape[:2], -1)
        for each in zip(pivots, factors, blocks.whitened(pooled, factors), strict=True):
            yield Local(pooled, next(rows), *each)
