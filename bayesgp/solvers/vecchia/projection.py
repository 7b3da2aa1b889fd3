"""f at new points, each given the patches around it."""

from collections.abc import Iterator

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.functional import BLOCK, Functional
from bayesgp.solvers.vecchia import batched
from bayesgp.solvers.vecchia.joint import Link, follow, link_of, sequence
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.regions import Regions

MOST_SCALED = 2000
"""Joint draws at more points skip the O(m²) scaling, and their sds may be off by some percent."""


class LocalProjection:
    """The conditional of a functional that is local. See `bayesgp.solvers.base.Projection`."""

    def __init__(self, regions: Regions, pooled: Pooled, functional: Functional) -> None:
        self._pooled, self._covariance = pooled, regions.layout.covariance
        assert functional.is_local(self._covariance)
        self.means = np.zeros((functional.size, len(pooled.gram)))
        self.variance = np.zeros(functional.size)
        self._part = part = next(iter(functional.involving(self._covariance)), None)
        if part is None:
            return
        self._placement, self._points = regions.place(part), part.points[:, 0]
        self.variance = self._covariance.among(self._points, self._points, pooled.theta)
        self._rounding = 1e-14 * float(self.variance.max())
        for rows, pivots, factor, whitened in self._neighbourhoods():
            step = max(64, BLOCK // len(pivots))
            for some in (rows[i : i + step] for i in range(0, len(rows), step)):
                V = self._whitened_cross(some, pivots, factor)
                self.means[some] = V @ whitened.T
                self.variance[some] -= np.vecdot(V, V)
        np.maximum(self.variance, 0, out=self.variance)

    def _neighbourhoods(self) -> Iterator[tuple[Indices, Array, Array, Array]]:
        """Yield each region's rows, its pivots, their factor L, and L⁻¹ times their values."""
        rows, points = iter(self._placement.rows), self._pooled.layout.points
        for blocks in self._placement.blocks:
            factors = blocks.factors(self._pooled)
            pivots = points[blocks.members].reshape(*factors.shape[:2], -1)
            for each in zip(pivots, factors, blocks.whitened(self._pooled, factors), strict=True):
                yield next(rows), *each

    def _whitened_cross(self, rows: Indices, pivots: Array, factor: Array) -> Array:
        cross = self._covariance.among(self._points[rows, None], pivots, self._pooled.theta)
        return np.asarray(batched.solve(factor[None], cross[None])[0])

    def _links(self) -> list[Link]:
        links: list[Link] = []
        for steps, (_, pivots, factor, _) in zip(
            sequence(self._placement), self._neighbourhoods(), strict=True
        ):
            for step in steps:
                rows = np.concatenate([step.parents, step.rows])
                V, points = self._whitened_cross(rows, pivots, factor), self._points[rows]
                prior = self._covariance.among(points[:, None], points, self._pooled.theta)
                links.append(link_of(step, prior - V @ V.T, self._rounding))
        return links

    def _root(self) -> Array:
        """Return S with SSᵀ the covariance, scaled so that its diagonal is `variance`."""
        m = len(self.variance)
        if self._part is None:
            return np.zeros((m, 0))
        root = follow(self._links(), np.eye(m))
        root *= np.sqrt(self.variance / np.maximum(np.vecdot(root, root), 1e-300))[:, None]
        return root

    def covariance(self) -> Array:
        root = self._root()
        return root @ root.T

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        if self._part is None or len(self.variance) <= MOST_SCALED:
            root = self._root()
            return rng.standard_normal((count, root.shape[1])) @ root.T
        return follow(self._links(), rng.standard_normal((len(self.variance), count))).T
