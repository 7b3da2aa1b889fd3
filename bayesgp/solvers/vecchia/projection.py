"""f at new points, each given the patches around it."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.solvers.functional import BLOCK, Functional
from bayesgp.solvers.vecchia import spreads
from bayesgp.solvers.vecchia.joint import Chain, follow
from bayesgp.solvers.vecchia.local import each_region
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.regions import Regions

_SELF_CHECKED = 128
"""A fit's self-check measures the correlations of this many points, however they are found."""


class LocalProjection:
    """The conditional of a functional that is local. See `bayesgp.solvers.base.Projection`."""

    def __init__(self, regions: Regions, pooled: Pooled, functional: Functional) -> None:
        self._pooled, covariance = pooled, regions.layout.covariance
        assert functional.is_local(covariance)
        self.means = np.zeros((functional.size, len(pooled.gram)))
        self.variance = np.zeros(functional.size)
        self._part = part = next(iter(functional.involving(covariance)), None)
        if part is None:
            return
        self._placement, self._points = regions.place(part), part.points[:, 0]
        self.variance = covariance.among(self._points, self._points, pooled.theta)
        for local in each_region(self._placement, pooled):
            step = max(64, BLOCK // len(local.pivots))
            for rows in (local.rows[i : i + step] for i in range(0, len(local.rows), step)):
                V = local.whitened_cross(self._points[rows])
                self.means[rows] = V @ local.whitened.T
                self.variance[rows] -= np.vecdot(V, V)
        np.maximum(self.variance, 0, out=self.variance)

    def _chain(self, most_unchecked: int = 0) -> Chain:
        if chain := spreads.accurate_chain(self._pooled.layout, self._placement, self._points):
            return chain
        if len(self._points) <= most_unchecked:
            return spreads.unchecked_chain(self._placement)
        raise InputError(
            f"The Vecchia approximation cannot say how these {len(self._points):,} points vary "
            "together to within 10%, and they or the data around them are too many to take at once "
            f"(the limit is {spreads.MOST_AT_ONCE:,}, memory permitting). Ask for a coarser grid "
            "or a smaller area. Their means, sds and intervals are not affected."
        )

    def covariance(self) -> Array:
        m = len(self.variance)
        if self._part is None:
            return np.zeros((m, m))
        root = follow(self._chain(_SELF_CHECKED).links(self._pooled, self._points), np.eye(m))
        root *= np.sqrt(self.variance / np.maximum(np.vecdot(root, root), 1e-300))[:, None]
        return root @ root.T

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        m = len(self.variance)
        if self._part is None:
            return np.zeros((count, m))
        links = self._chain().links(self._pooled, self._points)
        return follow(links, rng.standard_normal((m, count))).T
