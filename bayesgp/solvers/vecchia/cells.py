"""The layout for many columns: large cells of sites, each given the same few pivots.

With LLᵀ the pivots' covariance and V = K(sites, pivots)·L⁻ᵀ, C ≈ VVᵀ + D, where D is the rest of C
within each cell and zero between cells. With D = FFᵀ, U = F⁻¹V and S = I + UᵀU,
C⁻¹ = F⁻ᵀ(I − US⁻¹Uᵀ)F⁻¹. Here the sites are in the order of their cells.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.cores import parallel_map
from bayesgp.solvers.base import Projection
from bayesgp.solvers.batched import Root
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.iterative import IterativeProjection, System
from bayesgp.solvers.tiles import Tile
from bayesgp.solvers.vecchia.approximate import Approximate
from bayesgp.solvers.vecchia.cell_projection import CellProjection, Pivoted
from bayesgp.solvers.vecchia.geometry import clusters, nearest, spaces
from bayesgp.solvers.vecchia.grain import Grain
from bayesgp.solvers.vecchia.pivots import JITTER, shared_pivots

_STRIP = 256
_MOST_SIDE_BY_SIDE = 5e7
"""Entries of U."""


class Shard:
    """Consecutive `cells`, which one core takes together. They are the rows `span` of U."""

    def __init__(
        self, covariance: Covariance, X: Array, pivots: Array, cells: list[Indices], start: int
    ) -> None:
        ends = start + np.cumsum(list(map(len, cells)))
        self.span = slice(start, ends[-1])
        self.spans = [slice(end - len(cell), end) for cell, end in zip(cells, ends, strict=True)]
        self.to_pivots = [Tile(covariance, X[cell], pivots) for cell in cells]
        self.within = [Tile(covariance, X[cell], X[cell]) for cell in cells]


class Cells(Approximate):
    """The sites X, with noise variance `noise` at the grain's theta, laid out at that grain."""

    def __init__(
        self, covariance: Covariance, X: Array, noise: Array, grain: Grain, cores: int
    ) -> None:
        super().__init__(covariance, X, grain, cores)
        self._theta = np.array(grain.theta)
        self.pivots = X[shared_pivots(covariance, X, noise, self._theta, grain.rank, cores)]
        self.among_pivots = Tile(covariance, self.pivots, self.pivots)
        cells = clusters(self._place(X), grain.pivots)
        self.order = np.concatenate(cells)
        self.places, self._shards = self.order.argsort(), list[Shard]()
        for own in np.array_split(range(len(cells)), min(cores, len(cells))):
            start = self._shards[-1].span.stop if self._shards else 0
            self._shards.append(Shard(covariance, X, self.pivots, [cells[i] for i in own], start))
        self.spans = [span for shard in self._shards for span in shard.spans]
        self.seconds = self.cost(len(X), grain)
        self.takes_turns = len(X) * len(self.pivots) > _MOST_SIDE_BY_SIDE

    def by_shard[T](self, function: Callable[[Shard], T]) -> list[T]:
        """Apply a function to each shard, on all cores."""
        return parallel_map(function, self._shards, self.cores, self.seconds / self.cores)

    @staticmethod
    def cost(sites: int, grain: Grain) -> float:
        """Return a rough time for one factorisation, in seconds."""
        rank, cell = min(sites, grain.rank), grain.pivots
        return 1e-3 + sites * (1e-6 + (rank + cell) * (4e-9 + 4e-11 * rank)) + 2e-11 * rank**3

    def _place(self, X: Array) -> Array:
        return spaces(self.covariance, X, self._theta)[0]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._place(self.sites))

    def nearest(self, points: Array) -> Indices:
        """Return the sites that each point's variance is conditioned on, nearest first."""
        return nearest(self._tree, self._place(points), self.grain.reach)[1]

    def factorise(self, theta: Array, noise: Array, R: Array) -> "CellsFactorisation":
        return CellsFactorisation(self, theta, noise, R)


class CellsFactorisation:
    """See `bayesgp.solvers.base.Factorisation` for the methods."""

    def __init__(self, solver: Cells, theta: Array, noise: Array, R: Array) -> None:
        m, n = len(solver.pivots), len(solver.order)
        self.solver, self.theta, self.noise, self.R = solver, theta, np.broadcast_to(noise, n), R
        K, self.U = solver.among_pivots.at(theta), np.empty((n, m))
        K.flat[:: m + 1] *= 1 + JITTER
        self.L, self._F = Root(K), dict[slice, Root]()
        S = reduce(np.add, solver.by_shard(self._factorise))
        S.flat[:: m + 1] += 1
        self.S = Root(S)
        self.log_determinant = self.S.log_determinant
        self.log_determinant += sum(self._F[span].log_determinant for span in solver.spans)
        self._residuals, self._at_pivots = self._regress(R)
        self.gram = self._residuals @ self._residuals.T + self._at_pivots @ self._at_pivots.T
        if not np.isfinite(self.log_determinant + self.gram.trace()):
            raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")

    def _factorise(self, shard: Shard) -> Array:
        """Fill a shard's rows of U, and return their part of UᵀU."""
        U, noise = self.U[shard.span], self.noise[self.solver.order]
        for span, tile in zip(shard.spans, shard.to_pivots, strict=True):
            tile.at(self.theta, self.U[span])
        self.L.solve(U)
        for span, tile in zip(shard.spans, shard.within, strict=True):
            D, V = tile.at(self.theta), self.U[span]
            D -= V @ V.T
            D.flat[:: len(V) + 1] += noise[span]
            self._F[span] = Root(D)
            self._F[span].solve_columns(V)
        return U.T @ U

    def whiten(self, rows: Array, *, transposed: bool = False) -> Array:
        """Return F⁻¹v for each row v, in the cells' order. The transpose undoes that order."""
        rows = rows if transposed else rows[:, self.solver.order]
        parts = [
            self._F[s].solve(rows[:, s].copy(), transposed=transposed) for s in self.solver.spans
        ]
        rows = np.hstack(parts)
        return rows[:, self.solver.places] if transposed else rows

    def _regress(self, R: Array) -> tuple[Array, Array]:
        """Return each row's whitened residuals, and its posterior mean of L⁻¹f(pivots)."""
        whitened = self.whiten(R)
        at_pivots = self.S.solve_both(whitened @ self.U)
        return whitened - at_pivots @ self.U.T, at_pivots

    @cached_property
    def solved(self) -> Array:
        return self.whiten(self._residuals, transposed=True)

    def solve(self, R: Array) -> Array:
        return self.whiten(self._regress(R)[0], transposed=True)

    def whitened_rows(self) -> Iterator[Array]:
        yield self._residuals.T
        yield self._at_pivots.T

    def inverse_diagonal(self) -> Array:
        diagonal = np.empty(len(self.U))

        def fill(shard: Shard) -> None:
            for span in shard.spans:
                inverse = self._F[span].inverse()
                shared = self.S.solve(inverse.T @ self.U[span])
                diagonal[span] = np.vecdot(inverse.T, inverse.T) - np.vecdot(shared, shared)

        self.solver.by_shard(fill)
        return np.asarray(diagonal[self.solver.places])

    def inverse_block(self, sites: Indices) -> Array:
        places, ends = self.solver.places[sites], [span.stop for span in self.solver.spans]
        cell = np.searchsorted(ends, places, side="right")
        block, shared = np.zeros((len(sites), len(sites))), np.empty((len(sites), self.U.shape[1]))
        for number in np.unique(cell):
            own, span = np.flatnonzero(cell == number), self.solver.spans[number]
            units = np.equal.outer(places[own], range(span.start, span.stop)).astype(float)
            columns = self._F[span].solve(units)
            block[np.ix_(own, own)], shared[own] = columns @ columns.T, columns @ self.U[span]
        shared = self.S.solve(shared)
        return np.asarray(block - shared @ shared.T)

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """Return ½ tr((AᵀA − C⁻¹) ∂C) for A = `vectors`, in theta and in each site's noise.

        For any M, tr(M ∂C) has ∂K within cells. Between them it has ∂(VVᵀ), which meets T: that
        part of M, times V.
        """
        solver, A = self.solver, vectors[:, self.solver.order]
        spans = solver.spans
        each = np.vstack([A[:, span] @ self._F[span].lower() @ self.U[span] for span in spans])
        each = self.L.solve(each, transposed=True)
        by_cell = dict(zip(spans, np.split(each, len(spans)), strict=True))
        total = np.sum(list(by_cell.values()), axis=0)

        def of_shard(shard: Shard) -> Array:
            gradient = np.zeros_like(self.theta)
            for span, near, far in zip(shard.spans, shard.within, shard.to_pivots, strict=True):
                gradient += near.pullback(self.theta, A[:, span].T @ A[:, span] / 2)
                gradient += far.pullback(self.theta, A[:, span].T @ (total - by_cell[span]))
            return gradient

        gradient = sum(solver.by_shard(of_shard)) - self._by_pivots(total.T @ total - each.T @ each)
        return gradient + self._trace[0], (vectors**2).sum(axis=0) / 2 + self._trace[1]

    @cached_property
    def _trace(self) -> tuple[Array, Array]:
        """The gradient without any vectors, which is nearly all of its cost."""
        solver, U = self.solver, self.U
        by_noise, inverse = np.empty(len(U)), self.S.square_inverse()

        def of_shard(shard: Shard) -> tuple[Array, Array]:
            T, gradient = U[shard.span] @ inverse, np.zeros_like(self.theta)
            blocks = np.split(T, [span.start - shard.span.start for span in shard.spans[1:]])
            for span, tile, block in zip(shard.spans, shard.within, blocks, strict=True):
                root, kept = self._F[span].inverse(), np.eye(len(block)) - block @ U[span].T
                gradient += tile.pullback(self.theta, M := root.T @ kept @ root / -2)
                by_noise[span], block[:] = M.diagonal(), kept @ U[span] - block
            VT = _symmetric_product(U[shard.span], T)  # So far T is FᵀT.
            for span, block in zip(shard.spans, blocks, strict=True):
                self._F[span].solve_columns(block, transposed=True)
            self.L.solve(T, transposed=True)
            for tile, block in zip(shard.to_pivots, blocks, strict=True):
                gradient += tile.pullback(self.theta, block)
            return gradient, VT

        parts, products = zip(*solver.by_shard(of_shard), strict=True)
        half = self.L.solve(reduce(np.add, products), transposed=True).T
        gradient = sum(parts) - self._by_pivots(self.L.solve(half, transposed=True))
        return gradient, by_noise[solver.places]

    def _by_pivots(self, weights: Array) -> Array:
        weights.flat[:: len(weights) + 1] *= 1 + JITTER
        return self.solver.among_pivots.pullback(self.theta, weights) / 2

    def prior_draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, n) draws whose covariance is the approximate C."""
        whitened = rng.standard_normal((count, self.U.shape[1])) @ self.U.T
        whitened += rng.standard_normal(whitened.shape)
        draws = np.hstack([whitened[:, s] @ self._F[s].lower().T for s in self.solver.spans])
        return np.asarray(draws[:, self.solver.places])

    @property
    def system(self) -> System:
        """The exact C, with this approximation as its preconditioner."""
        return self.solver.system(self.theta, self.noise, self.solve)

    @cached_property
    def _exactly_solved(self) -> Array:
        """What `solved` would be under the exact C."""
        return self.system.weights(self.R)

    def project(self, functional: Functional) -> Projection:
        solver = self.solver
        if not functional.is_local(solver.covariance):
            return IterativeProjection(self.system, self.R, functional)
        V = np.empty_like(self.U)
        for span in solver.spans:
            V[solver.order[span]] = self._F[span].lower() @ self.U[span]

        def loadings(points: Array) -> Array:
            return self.L.solve(Tile(solver.covariance, points, solver.pivots).at(self.theta))

        pivoted = Pivoted(loadings, V, self.S, solver.nearest)
        return CellProjection(self.system, pivoted, self._exactly_solved, functional)


def _symmetric_product(A: Array, B: Array) -> Array:
    """Return AᵀB, which is known to be symmetric, for little more than half the work."""
    m = A.shape[1]
    result = np.empty((m, m))
    for start in range(0, m, _STRIP):
        strip = A[:, start : start + _STRIP].T @ B[:, start:]
        result[start:, start : start + _STRIP] = strip.T
        result[start : start + _STRIP, start:] = strip
    return result
