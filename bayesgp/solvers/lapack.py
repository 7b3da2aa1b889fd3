"""LAPACK on one triangle of a symmetric matrix, in rectangular full packed (RFP) form.

RFP holds the n(n+1)/2 entries in one flat array, so a kernel fills it with plain vector
operations and LAPACK factorises it in place at full speed. The routines are SciPy's, called
through their C pointers, because SciPy's Python wrappers hold the GIL.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack, lapack

from bayesgp.arrays import Array, Indices

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_ONE = ctypes.byref(ctypes.c_double(1.0))
_SINGLE_ONE = ctypes.byref(ctypes.c_float(1.0))
_MINUS_ONE = ctypes.byref(ctypes.c_double(-1.0))


@cache
def pointer(name: str, arguments: int = 0) -> Any:
    """Return a BLAS or LAPACK routine. Numba needs to be told how many `arguments` it has."""
    capsule = (vars(cython_blas)["__pyx_capi__"] | vars(cython_lapack)["__pyx_capi__"])[name]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return signature(_capsule_pointer(capsule, _capsule_name(capsule)))


@cache
def _integer(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


def _address(array: Array) -> Any:
    """Point at a writable C-contiguous array; ctypes refuses any other."""
    return ctypes.byref(ctypes.c_char.from_buffer(array))


def call(name: str, *arguments: Any) -> None:
    """Run a LAPACK routine without the GIL."""
    pointer(name)(*arguments)


def _in_place(name: str, packed: Array, n: int, *options: bytes) -> None:
    status, name = ctypes.c_int(), ("d" if packed.dtype == float else "s") + name
    call(name, b"N", b"L", *options, _integer(n), _address(packed), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")


def pairs(n: int) -> tuple[Indices, Indices]:
    """Return the row and the column of each packed entry."""
    half, shift = (n + 1) // 2, 1 - n % 2
    across, down = np.ogrid[:half, : n + shift]
    below = down >= across + shift
    rows = np.where(below, down - shift, across + n - half)
    columns = np.where(below, across, down + half)
    return rows.ravel(), columns.ravel()


def runs(n: int) -> Indices:
    """Return `pairs` as rows of a point, the first of its run of partners, and their number."""
    half, shift = (n + 1) // 2, 1 - n % 2
    across = np.arange(half)
    upper = across + n - half, np.full(half, half), across + shift
    return np.column_stack([*upper, across, across, n - across]).reshape(-1, 3)


class Packing:
    """Packed matrices of order n: where their `diagonal` lies, and room for them."""

    def __init__(self, n: int) -> None:
        self.n, (points, first, lengths) = n, runs(n).T
        own = (first <= points) & (points < first + lengths)
        self.diagonal = (lengths.cumsum() - lengths + points - first)[own][points[own].argsort()]
        self._spare: dict[type, list[Array]] = {np.float64: [], np.float32: []}

    def borrow(self, kind: type = np.float64) -> Array:
        """Return a buffer for one matrix. Fresh memory costs a page fault every 4 kB."""
        try:
            return self._spare[kind].pop()
        except IndexError:
            return np.empty(self.n * (self.n + 1) // 2, kind)

    def give_back(self, buffer: Array) -> None:
        """Make a borrowed buffer available again."""
        self._spare[buffer.dtype.type].append(buffer)


def cholesky(packed: Array, n: int) -> None:
    """Overwrite C with L, where C = LLᵀ."""
    _in_place("pftrf", packed, n)


def invert(packed: Array, n: int) -> None:
    """Overwrite L with C⁻¹."""
    _in_place("pftri", packed, n)


def invert_factor(packed: Array, n: int) -> None:
    """Overwrite L with L⁻¹."""
    _in_place("tftri", packed, n, b"N")


def solve_factor(packed: Array, vectors: Array, *, transposed: bool = False) -> Array:
    """Overwrite each row v of `vectors` with L⁻¹v, or with L⁻ᵀv."""
    count, n = map(_integer, vectors.shape)
    options = b"N", b"L", b"L", b"T" if transposed else b"N", b"N"
    name, one = ("dtfsm", _ONE) if packed.dtype == float else ("stfsm", _SINGLE_ONE)
    call(name, *options, n, count, one, _address(packed), _address(vectors), n)
    return vectors


def subtract_outer(packed: Array, vectors: Array) -> None:
    """Subtract vvᵀ for each row v of `vectors`."""
    count, n = map(_integer, vectors.shape)
    arguments = _MINUS_ONE, _address(np.ascontiguousarray(vectors)), n, _ONE, _address(packed)
    call("dsfrk", b"N", b"L", b"N", n, count, *arguments)


def multiply(packed: Array, columns: Array) -> Array:
    """Return the symmetric matrix times the (n, k) `columns`."""
    n, k = columns.shape
    half, shift = (n + 1) // 2, 1 - n % 2
    X, stride, zero = np.asfortranarray(columns), _integer(n + shift), ctypes.c_double()
    result = np.empty_like(X)
    (x, y), count = (a.T.reshape(-1) for a in (X, result)), _integer(k)
    # The two triangles, and then the rectangle between them.
    for side, at, start, size in (b"L", shift, 0, half), (b"U", (1 - shift) * n, half, n - half):
        A, B, C = map(_address, (packed[at:], x[start:], y[start:]))
        scaled = _ONE, A, stride, B, _integer(n), ctypes.byref(zero), C, _integer(n)
        call("dsymm", b"L", side, _integer(size), count, *scaled)
    below = packed.reshape(half, n + shift)[:, half + shift :]
    result[:half] += below @ columns[half:]
    result[half:] += below.T @ columns[:half]
    return result


def lower_triangle(packed: Array, n: int) -> Array:
    """Unpack to an (n, n) array with zeros above the diagonal."""
    return np.asarray(lapack.dtfttr(n, packed, transr="N", uplo="L")[0])
