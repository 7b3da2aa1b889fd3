"""LAPACK on each of many small matrices, in place and without the GIL.

NumPy has no batched triangular solve, and SciPy's costs more in overhead than in arithmetic.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayesgp.arrays import Array
from bayesgp.solvers.compiled import compiled
from bayesgp.solvers.lapack import pointer

_POTRF, _TRSM = pointer("dpotrf", 5), pointer("dtrsm", 11)


@compiled()
def _factor_each(potrf: Any, letter: Any, matrices: Any) -> bool:
    numbers = np.array([matrices.shape[1], 0], np.intc)
    size, status = numbers.ctypes.data, numbers[1:].ctypes.data
    for matrix in matrices:
        potrf(letter.ctypes.data, size, matrix.ctypes.data, size, status)
        if numbers[1]:
            return False
    return True


@compiled()
def _solve_each(trsm: Any, letters: Any, sizes: Any, one: Any, factors: Any, vectors: Any) -> None:
    option, size, count = letters.ctypes.data, sizes.ctypes.data, sizes[1:].ctypes.data
    order = count if letters[0] == ord("R") else size
    for i in range(len(factors)):
        L, B, alpha = factors[i].ctypes.data, vectors[i].ctypes.data, one.ctypes.data
        trsm(option, option + 1, option + 2, option + 3, size, count, alpha, L, order, B, size)


def cholesky(matrices: Array) -> Array:
    """Overwrite each symmetric (s, s) matrix with Lᵀ. Only its upper triangle is read or set."""
    assert matrices.flags.c_contiguous
    if not _factor_each(_POTRF, np.frombuffer(b"L", np.uint8), matrices):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return matrices


def solve(factors: Array, vectors: Array, *, transposed: bool = False) -> Array:
    """Return L⁻¹v, or L⁻ᵀv, for each row v of each (k, s) matrix. `vectors` may be overwritten."""
    assert factors.flags.c_contiguous
    vectors = np.require(vectors, float, ["C", "W"])
    letters = np.frombuffer(b"LLTN" if transposed else b"LLNN", np.uint8)
    _solve_each(
        _TRSM, letters, np.array(vectors.shape[:0:-1], np.intc), np.ones(1), factors, vectors
    )
    return vectors


def log_determinant(factors: Array, first: int = 0) -> float:
    """Return Σ log |LLᵀ|, counting only the rows from `first` on."""
    return 2 * float(np.log(np.diagonal(factors, axis1=1, axis2=2)[:, first:]).sum())


class Root:
    """The Cholesky factor L of a symmetric matrix, which it overwrites."""

    def __init__(self, matrix: Array) -> None:
        self._factor = cholesky(matrix[None])
        self.log_determinant = log_determinant(self._factor)

    def solve(self, rows: Array, *, transposed: bool = False) -> Array:
        """Return L⁻¹v, or L⁻ᵀv, for each row v. Contiguous rows are overwritten."""
        return np.asarray(solve(self._factor, rows[None], transposed=transposed)[0])

    def solve_both(self, rows: Array) -> Array:
        """Return (LLᵀ)⁻¹v for each row v. Contiguous rows are overwritten."""
        return self.solve(self.solve(rows), transposed=True)

    def solve_columns(self, matrix: Array, *, transposed: bool = False) -> None:
        """Overwrite each column v of a contiguous matrix with L⁻¹v, or L⁻ᵀv."""
        assert matrix.flags.c_contiguous
        letters = np.frombuffer(b"RLNN" if transposed else b"RLTN", np.uint8)
        sizes = np.array(matrix.shape[::-1], np.intc)
        _solve_each(_TRSM, letters, sizes, np.ones(1), self._factor, matrix[None])

    def lower(self) -> Array:
        """Return L."""
        return np.asarray(np.triu(self._factor[0]).T)

    def inverse(self) -> Array:
        """Return L⁻¹."""
        return self.solve(np.eye(self._factor.shape[1]), transposed=True)

    def square_inverse(self) -> Array:
        """Return (LLᵀ)⁻¹."""
        lower = np.tril(lapack.dpotri(self._factor[0].T, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T)
