"""f at new points, from a factorisation by cells.

The means are exact, by conjugate gradients. For the spread, f is the part that the pivots explain,
whose posterior is known, plus a short-range rest, which is conditioned on the nearest sites.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.batched import Root
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.iterative import System
from bayesgp.solvers.normal import correlated_normals
from bayesgp.solvers.tiles import Tile

_AT_ONCE = 256
_MOST_SHARED = 3072
"""The sites that joint draws are conditioned on, beside the pivots."""


@dataclass(frozen=True)
class Pivoted:
    """What a factorisation knows of u, the whitened values of f at its pivots.

    `loadings` gives points' covariance with u, which at the sites is `V`. `S` is the root of u's
    posterior precision, and `nearest` gives each point's nearest sites.
    """

    loadings: Callable[[Array], Array]
    V: Array
    S: Root
    nearest: Callable[[Array], Indices]


class CellProjection:
    """The conditional of a functional that is local. See `bayesgp.solvers.base.Projection`."""

    def __init__(
        self, system: System, pivoted: Pivoted, solved: Array, functional: Functional
    ) -> None:
        self._system, self._pivoted, m = system, pivoted, functional.size
        self.means, self.variance = np.zeros((m, len(solved))), np.zeros(m)
        parts = functional.involving(system.covariance)
        self._points = parts[0].points[:, 0] if parts else system.X[:0]
        for start in range(0, len(self._points), _AT_ONCE):
            points = self._points[span := slice(start, start + _AT_ONCE)]
            self.means[span] = Tile(system.covariance, points, system.X).at(system.theta) @ solved.T
            each = points[:, None], pivoted.loadings(points)[:, None], pivoted.nearest(points)
            rests, loadings = map(np.vstack, zip(*map(self._given, *each), strict=True))
            shared = pivoted.S.solve(loadings)
            self.variance[span] = np.maximum(rests[:, 0], 0) + np.vecdot(shared, shared)

    def _given(self, points: Array, loadings: Array, sites: Indices) -> tuple[Array, Array]:
        """Return the covariance of f at `points` given u and y at `sites`, and its slope in u."""
        system, V, k = self._system, self._pivoted.V[sites], len(sites)
        both = np.vstack([system.X[sites], points])
        K = Tile(system.covariance, both, both).at(system.theta)
        among = K[:k, :k] - V @ V.T
        among.flat[:: k + 1] += system.noise[sites]
        root = Root(among)
        whitened = root.solve(K[k:, :k] - loadings @ V.T)
        rest = K[k:, k:] - loadings @ loadings.T - whitened @ whitened.T
        return rest, loadings - root.solve(whitened, transposed=True) @ V

    def covariance(self) -> Array:
        points, pivoted, m = self._points, self._pivoted, len(self.variance)
        if not len(points):
            return np.zeros((m, m))
        needed = 40 * (m + _MOST_SHARED) ** 2
        require_memory(needed, f"The covariance of {m:,} points", "Ask for fewer points.")
        # Every point's nearest site comes before any point's second nearest, and so on.
        near = pivoted.nearest(points).T.ravel()
        sites = near[np.sort(np.unique(near, return_index=True)[1])[:_MOST_SHARED]]
        covariance, loadings = self._given(points, pivoted.loadings(points), sites)
        shared = pivoted.S.solve(loadings)
        covariance += shared @ shared.T
        scale = np.sqrt(
            self.variance / np.maximum(covariance.diagonal(), self.variance / 4 + 1e-300)
        )
        covariance *= np.outer(scale, scale)
        np.fill_diagonal(covariance, self.variance)
        return covariance

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        return correlated_normals(self.covariance(), count, rng)
