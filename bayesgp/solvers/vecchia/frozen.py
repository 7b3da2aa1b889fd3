"""A guide to the likelihood by cells, at the cost of factorising the pivots alone.

The weights A that carry f from the m pivots to the sites, and the rest D within cells, change
little across a posterior. Held at one theta, they make C ≈ AKAᵀ + D for the pivots' covariance K.
The data then amount to estimates of f at the pivots, whose errors have the covariance
N = (AᵀD⁻¹A)⁻¹, and to residuals that know only the noise. See `cells` for L, F and U.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from bayesgp.arrays import Array
from bayesgp.solvers import lapack
from bayesgp.solvers.base import Factorisation
from bayesgp.solvers.batched import Root
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.vecchia.approximate import Approximate
from bayesgp.solvers.vecchia.cells import CellsFactorisation

_RIDGE = 1e-10
"""Added to UᵀU, relative to its diagonal."""


class Frozen(Approximate):
    """The weights and the rest of one factorisation, for any theta near its own."""

    def __init__(self, held: Factorisation) -> None:
        assert isinstance(held, CellsFactorisation)
        cells, (n, m) = held.solver, held.U.shape
        super().__init__(cells.covariance, cells.sites, cells.grain, cells.cores)
        self.held, self.pivots = held, Dense(cells.covariance, cells.pivots)
        self.seconds = self.pivots.seconds + 1e-8 * n
        gram = np.sum(cells.by_shard(lambda own: held.U[own.span].T @ held.U[own.span]), axis=0)
        gram.flat[:: m + 1] *= 1 + _RIDGE
        self._gram, self._L = Root(gram), held.L.lower()
        root = self._gram.solve(self._L.copy())
        self.N = (root @ root.T)[lapack.pairs(m)]
        self.log_determinant = held.log_determinant - held.S.log_determinant
        self.log_determinant += self._gram.log_determinant - held.L.log_determinant
        self._last = np.empty((0, n)), np.empty((0, m)), np.empty((0, n))

    def summarised(self, R: Array) -> tuple[Array, Array]:
        """Return each row's estimates at the pivots, and its whitened residuals."""
        last = self._last
        if not np.array_equal(last[0], R):
            whitened = self.held.whiten(R)
            weights = self._gram.solve_both(whitened @ self.held.U)
            last = self._last = R.copy(), weights @ self._L.T, whitened - weights @ self.held.U.T
        return last[1:]

    def spread_out(self, at_pivots: Array, residuals: Array) -> Array:
        """Apply the transpose of `summarised`."""
        weights = self._gram.solve_both(at_pivots @ self._L - residuals @ self.held.U)
        return self.held.whiten(residuals + weights @ self.held.U.T, transposed=True)

    def factorise(self, theta: Array, noise: Array, R: Array) -> "FrozenFactorisation":
        return FrozenFactorisation(self, theta, noise, R)


class FrozenFactorisation:
    """See `bayesgp.solvers.base.Factorised`.

    Each residual's variance follows its own site's noise, and N their geometric mean.
    """

    def __init__(self, solver: Frozen, theta: Array, noise: Array, R: Array) -> None:
        pivots, held = solver.pivots, solver.held
        self._solver, self._factor, self._noise = solver, pivots.borrow(), noise
        self._ratios = (noise / held.noise)[held.solver.order]
        level = float(np.log(self._ratios).mean())
        self._pullback, self._scale = pivots.pairs.evaluate(theta, self._factor), np.exp(level)
        blas.daxpy(solver.N, self._factor, a=self._scale)
        lapack.cholesky(self._factor, pivots.n)
        self.log_determinant = solver.log_determinant + (len(held.noise) - pivots.n) * level
        self.log_determinant += 2 * float(np.log(self._factor[pivots.diagonal]).sum())
        estimates, residuals = solver.summarised(R)
        self._whitened = lapack.solve_factor(self._factor, estimates.copy())
        self._residuals = residuals / np.sqrt(self._ratios)
        self.gram = self._whitened @ self._whitened.T + self._residuals @ self._residuals.T

    def __del__(self) -> None:
        self._solver.pivots.give_back(self._factor)

    def whitened_rows(self) -> Iterator[Array]:
        yield self._residuals.T
        yield self._whitened.T

    @cached_property
    def _at_pivots(self) -> Array:
        return lapack.solve_factor(self._factor, self._whitened.copy(), transposed=True)

    @cached_property
    def solved(self) -> Array:
        return self._solver.spread_out(self._at_pivots, self._residuals / np.sqrt(self._ratios))

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """See `bayesgp.solvers.base.Differentiable`. The `vectors` combine rows of `solved`."""
        solver, pivots = self._solver, self._solver.pivots
        sizes = np.linalg.norm(self.solved, axis=1) + 1e-300
        shares = np.linalg.lstsq(self.solved.T / sizes, vectors.T)[0].T / sizes
        weights = pivots.weights(self._factor, shares @ self._at_pivots)
        by_level = pivots.n / 2 - self._scale * (weights @ solver.N)
        by_log = (((shares @ self._residuals) ** 2).sum(axis=0) - 1) / 2 + by_level / len(
            self._ratios
        )
        gradient = -self._pullback(weights)
        pivots.give_back(weights)
        return gradient, by_log[solver.held.solver.places] / self._noise
