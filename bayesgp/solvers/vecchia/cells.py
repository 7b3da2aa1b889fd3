"""The layout for many columns: large cells of sites, each given the same few pivots.

With LLᵀ the pivots' covariance and V = K(sites, pivots)·L⁻ᵀ, C ≈ VVᵀ + D, where D is the rest of C
within each cell and zero between cells. With D = FFᵀ, U = F⁻¹V and S = I + UᵀU,
C⁻¹ = F⁻ᵀ(I − US⁻¹Uᵀ)F⁻¹. Here the sites are in the order of their cells.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.base import Projection
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.iterative import IterativeProjection, System
from bayesgp.solvers.tiles import Tile
from bayesgp.solvers.vecchia.approximate import Approximate
from bayesgp.solvers.vecchia.batched import Root
from bayesgp.solvers.vecchia.cell_projection import CellProjection, Pivoted
from bayesgp.solvers.vecchia.geometry import clusters, nearest, spaces
from bayesgp.solvers.vecchia.grain import Grain
from bayesgp.solvers.vecchia.pivots import JITTER, shared_pivots

_STRIP = 256


class Cells(Approximate):
    """The sites X, with noise variance `noise` at the grain's theta, laid out at that grain."""

    def __init__(self, covariance: Covariance, X: Array, noise: Array, grain: Grain) -> None:
        super().__init__(covariance, X, grain)
        self._theta = np.array(grain.theta)
        self.pivots = X[shared_pivots(covariance, X, noise, self._theta, grain.rank)]
        cells = clusters(self._place(X), grain.pivots)
        self.order, ends = np.concatenate(cells), np.cumsum(list(map(len, cells)))
        self.places = self.order.argsort()
        self.spans = [slice(end - len(cell), end) for cell, end in zip(cells, ends, strict=True)]
        self.among_pivots = Tile(covariance, self.pivots, self.pivots)
        self.to_pivots = Tile(covariance, X[self.order], self.pivots)
        self.within = [Tile(covariance, X[cell], X[cell]) for cell in cells]
        self.seconds = self.cost(len(X), grain)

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
        self.solver, self.theta, self._noise, self._R = solver, theta, np.broadcast_to(noise, n), R
        K, U = np.empty((m, m)), np.empty((n, m))
        self._by_pivots = solver.among_pivots.evaluate(theta, K)
        self._by_cross = solver.to_pivots.evaluate(theta, U)
        K.flat[:: m + 1] *= 1 + JITTER
        self.L = Root(K)
        self._U, self._F, self._by_cells = self.L.solve(U), [], []
        ordered = self._noise[solver.order]
        self.log_determinant = 0.0
        for span, tile in zip(solver.spans, solver.within, strict=True):
            V = self._U[span]
            D = np.empty((len(V), len(V)))
            self._by_cells.append(tile.evaluate(theta, D))
            D -= V @ V.T
            D.flat[:: len(V) + 1] += ordered[span]
            self._F.append(F := Root(D))
            F.solve_columns(V)
            self.log_determinant += F.log_determinant
        S = self._U.T @ self._U
        S.flat[:: m + 1] += 1
        self.S = Root(S)
        self.log_determinant += self.S.log_determinant
        self._residuals, self._at_pivots = self._regress(R)
        self.gram = self._residuals @ self._residuals.T + self._at_pivots @ self._at_pivots.T
        if not np.isfinite(self.log_determinant + self.gram.trace()):
            raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")

    def _by_cell(self, rows: Array, *, transposed: bool = False) -> Array:
        """Return F⁻¹v, or F⁻ᵀv, for each row v."""
        pairs = zip(self._F, self.solver.spans, strict=True)
        return np.hstack([F.solve(rows[:, s].copy(), transposed=transposed) for F, s in pairs])

    def _regress(self, R: Array) -> tuple[Array, Array]:
        """Return each row's whitened residuals, and its posterior mean of L⁻¹f(pivots)."""
        whitened = self._by_cell(R[:, self.solver.order])
        at_pivots = self.S.solve_both(whitened @ self._U)
        return whitened - at_pivots @ self._U.T, at_pivots

    @cached_property
    def solved(self) -> Array:
        return self._by_cell(self._residuals, transposed=True)[:, self.solver.places]

    def solve(self, R: Array) -> Array:
        return self._by_cell(self._regress(R)[0], transposed=True)[:, self.solver.places]

    def whitened_rows(self) -> Iterator[Array]:
        yield self._residuals.T
        yield self._at_pivots.T

    def inverse_diagonal(self) -> Array:
        parts = []
        for F, span in zip(self._F, self.solver.spans, strict=True):
            inverse = F.inverse()
            shared = self.S.solve(inverse.T @ self._U[span])
            parts.append(np.vecdot(inverse.T, inverse.T) - np.vecdot(shared, shared))
        return np.asarray(np.concatenate(parts)[self.solver.places])

    def inverse_block(self, sites: Indices) -> Array:
        places, ends = self.solver.places[sites], [span.stop for span in self.solver.spans]
        cell = np.searchsorted(ends, places, side="right")
        block, shared = np.zeros((len(sites), len(sites))), np.empty((len(sites), self._U.shape[1]))
        for number in np.unique(cell):
            own, span = np.flatnonzero(cell == number), self.solver.spans[number]
            units = np.equal.outer(places[own], range(span.start, span.stop)).astype(float)
            columns = self._F[number].solve(units)
            block[np.ix_(own, own)], shared[own] = columns @ columns.T, columns @ self._U[span]
        shared = self.S.solve(shared)
        return np.asarray(block - shared @ shared.T)

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """Return ½ tr(M ∂C) with M = AᵀA − C⁻¹ for A = `vectors`, in theta and in each noise.

        Within cells ∂C is ∂K. Between them it is ∂(VVᵀ), which meets T: that part of M, times V.
        """
        solver, (n, m), U = self.solver, self._U.shape, self._U
        A, cells = vectors[:, solver.order], list(zip(self._F, solver.spans, strict=True))
        gradient, by_noise, inverse = np.zeros_like(self.theta), np.empty(n), self.S.inverse()
        # First the share of C⁻¹, for which T is kept as FᵀT.
        T = U @ (inverse.T @ inverse)
        for (F, span), pullback in zip(cells, self._by_cells, strict=True):
            inverse, own = F.inverse(), A[:, span]
            kept = np.eye(len(inverse)) - T[span] @ U[span].T
            M = own.T @ own - inverse.T @ kept @ inverse
            gradient += pullback(M) / 2
            by_noise[span], T[span] = M.diagonal() / 2, kept @ U[span] - T[span]
        VT = _symmetric_product(U, T)
        each = np.array([A[:, span] @ F.lower() @ U[span] for F, span in cells])
        AV, stacked = each.sum(axis=0), each.reshape(-1, m)
        VT += AV.T @ AV - stacked.T @ stacked
        for (F, span), own in zip(cells, each, strict=True):
            F.solve_columns(T[span], transposed=True)
            T[span] += A[:, span].T @ (AV - own)
        gradient += self._by_cross(self.L.solve(T, transposed=True))
        weights = self.L.solve(self.L.solve(VT, transposed=True).T, transposed=True)
        weights.flat[:: m + 1] *= 1 + JITTER
        return gradient - self._by_pivots(weights) / 2, by_noise[solver.places]

    def prior_draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, n) draws whose covariance is the approximate C."""
        whitened = rng.standard_normal((count, self._U.shape[1])) @ self._U.T
        whitened += rng.standard_normal(whitened.shape)
        pairs = zip(self._F, self.solver.spans, strict=True)
        return np.hstack([whitened[:, s] @ F.lower().T for F, s in pairs])[:, self.solver.places]

    @property
    def system(self) -> System:
        """The exact C, with this approximation as its preconditioner."""
        solver = self.solver
        return System(solver.covariance, solver.sites, self.theta, self._noise, self.solve)

    @cached_property
    def _exactly_solved(self) -> Array:
        """What `solved` would be under the exact C."""
        return self.system.weights(self._R)

    def project(self, functional: Functional) -> Projection:
        solver = self.solver
        if not functional.is_local(solver.covariance):
            return IterativeProjection(self.system, self._R, functional)
        V = np.empty_like(self._U)
        for F, span in zip(self._F, solver.spans, strict=True):
            V[solver.order[span]] = F.lower() @ self._U[span]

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
