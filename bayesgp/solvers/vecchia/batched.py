"""LAPACK on each of many small matrices, in place and without the GIL.

NumPy has no batched triangular solve, and SciPy's costs more in overhead than in arithmetic.
"""

from typing import Any

import numpy as np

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
    for i in range(len(factors)):
        L, B, alpha = factors[i].ctypes.data, vectors[i].ctypes.data, one.ctypes.data
        trsm(option, option + 1, option + 2, option + 3, size, count, alpha, L, size, B, size)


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
