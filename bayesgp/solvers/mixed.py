"""A dense factorisation that does most of its arithmetic in single precision, at twice the speed.

Single precision alone fails, because K's entries dwarf the noise. But they are large only in a few
directions, which a few *leading* sites remove. With C = [[A, Bᵀ], [B, D]], A = LLᵀ and V = BL⁻ᵀ,
S = D − VVᵀ is left. That is found in double precision, and stays so unless it is near the noise.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance
from bayesgp.solvers import lapack
from bayesgp.solvers.batched import Root
from bayesgp.solvers.runs import Runs

ROUNDING = 5e-3
"""The most, by estimate, that single precision may move a log likelihood."""

_ERROR = 20 * np.finfo(np.float32).eps
"""For each unit of S's diagonal and of the data, in the noise's terms. A tenth of it is usual."""
_LEADING_SHARE, _FEWEST_LEADING = 1 / 32, 32
_NOT_ZERO = 1e-6
"""In noise sds. Its square is taken from all of S, because products that underflow are slow."""


class Mixed:
    """The sites X, with a random few in the lead."""

    def __init__(self, covariance: Covariance, X: Array) -> None:
        n, self.leading = len(X), max(16 * round(_LEADING_SHARE * len(X) / 16), _FEWEST_LEADING)
        self.order = np.random.default_rng(0).permutation(n)
        self.places, X = self.order.argsort(), X[self.order]
        rows = np.column_stack([range(n), np.zeros(n, int), np.full(n, self.leading)])
        self.to_leading = Runs(covariance, X, rows)
        self.rest = lapack.Packing(n - self.leading)
        self.among_rest = Runs(covariance, X[self.leading :], lapack.runs(self.rest.n))

    def factorise(self, theta: Array, noise: Array, R: Array) -> "MixedFactorisation":
        """Factorise C = K + diag(noise)."""
        return MixedFactorisation(self, theta, noise, R)


class MixedFactorisation:
    """See `bayesgp.solvers.base.Factorised` for the methods."""

    def __init__(self, layout: Mixed, theta: Array, noise: Array, R: Array) -> None:
        m, rest, n = layout.leading, layout.rest, len(layout.order)
        self._layout, self._S = layout, rest.borrow()
        noise, R = np.broadcast_to(noise, n)[layout.order], R[:, layout.order]
        A, B = np.split(K := np.empty((n, m)), [m])
        self._by_leading = layout.to_leading.evaluate(theta, K.reshape(-1))
        self._by_rest = layout.among_rest.evaluate(theta, S := self._S)
        A.flat[:: m + 1] += noise[:m]
        S[rest.diagonal] += noise[m:]
        self._L, self._unit = Root(A), float(np.sqrt(noise.min()))
        self._V = V = self._L.solve(B)
        lapack.subtract_outer(S, np.vstack([V.T, np.full(rest.n, _NOT_ZERO * self._unit)]))
        leading = self._L.solve(R[:, :m].copy())
        left = R[:, m:] - leading @ V.T
        error = _ERROR * np.linalg.norm([S[rest.diagonal] / noise[m:], left[-1] / noise[m:] ** 0.5])
        if error < ROUNDING:
            self._S = np.multiply(S, self._unit**-2, rest.borrow(np.float32), casting="same_kind")
            rest.give_back(S)
        else:
            self._unit = 1.0
        lapack.cholesky(self._S, rest.n)
        roots = self._S[rest.diagonal].astype(float) * self._unit
        self.log_determinant = self._L.log_determinant + 2 * float(np.log(roots).sum())
        self._whitened = np.hstack([leading, self._solve(left)])
        self.gram = self._whitened @ self._whitened.T

    def __del__(self) -> None:
        self._layout.rest.give_back(self._S)

    def _solve(self, rows: Array, *, transposed: bool = False) -> Array:
        """Apply the inverse of S's factor, or of its transpose, to each row."""
        rows = np.array(rows / (1 if transposed else self._unit), self._S.dtype, order="C")
        solved = lapack.solve_factor(self._S, rows, transposed=transposed).astype(float)
        return np.asarray(solved / (self._unit if transposed else 1))

    def whitened_rows(self) -> Iterator[Array]:
        yield self._whitened.T

    @cached_property
    def solved(self) -> Array:
        leading, rest = np.split(self._whitened, [self._layout.leading], axis=1)
        rest = self._solve(rest, transposed=True)
        leading = self._L.solve(leading - rest @ self._V, transposed=True)
        return np.hstack([leading, rest])[:, self._layout.places]

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """See `bayesgp.solvers.base.Differentiable`.

        With W = BA⁻¹, C⁻¹ = [[A⁻¹ + WᵀS⁻¹W, −WᵀS⁻¹], [−S⁻¹W, S⁻¹]]. Those products cancel
        against K's large entries, so they are in double precision.
        """
        layout, vectors = self._layout, vectors[:, self._layout.order]
        m, rest = layout.leading, layout.rest
        inverse, weights = rest.borrow(self._S.dtype.type), rest.borrow()
        np.copyto(inverse, self._S)
        lapack.invert(inverse, rest.n)
        np.multiply(inverse, np.float64(self._unit**-2), weights)
        W = self._L.solve(self._V.copy(), transposed=True)
        SW = lapack.multiply(weights, W)
        leading = np.vstack([self._L.solve_both(np.eye(m)) + W.T @ SW, -SW])
        leading -= vectors.T @ vectors[:, :m]
        lapack.subtract_outer(weights, vectors[:, m:])
        # Each other entry stands for two, which cancels the ½.
        leading[:m] *= 0.5
        weights[rest.diagonal] *= 0.5
        gradient = self._by_leading(leading.reshape(-1)) + self._by_rest(weights)
        by_noise = np.append(leading.diagonal(), weights[rest.diagonal])
        rest.give_back(inverse)
        rest.give_back(weights)
        return -gradient, -by_noise[layout.places]
