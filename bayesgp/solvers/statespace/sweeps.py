"""The Kalman filter and smoother over a chunk of sorted points, compiled by Numba and cached.

A point is *observed* if its noise is finite. Each of the k columns of R holds, at observed
points, values to condition on; at the others, weights c of a sum Σ c·f. After both sweeps, E holds
C⁻¹R at observed points, and at the others the conditional mean plus the conditional covariance
with that sum.

Arrays with a single row stand for the same row at every point. Matrices carried from chunk to
chunk are flat: S (s, s) and F (s, k) forwards, N (s, s) and G (s, k) backwards.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "_nrt": False,
}
_compiled = numba.njit(cache=True, **_OPTIONS)
_inlined = numba.njit(forceinline=True, **_OPTIONS)
_index = numba.uintp
"""An unsigned index needs no test for a negative value, which lets a loop be vectorised."""

MOST_FIXED_COLUMNS = 3


@intrinsic
def _stack(typing_context: Any) -> Any:
    """Return a pointer to nine numbers on the stack, which LLVM can keep in registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), size=9)

    return numba.types.CPointer(numba.float64)(), build


@_inlined
def _copy(source: Any, destination: Any, count: int) -> None:
    for j in range(count):
        destination[j] = source[j]


@_inlined
def _jordan(
    M: Any, first: int, count: int, levels: int, x: float, decay: float, transposed: bool
) -> None:
    """Apply one term's A, or Aᵀ, to the `levels` runs of `count` entries from `first`."""
    step = -count if transposed else count
    first += count * (levels - 1) if transposed else 0
    for j in range(count):
        a, b, c = _index(first + j), _index(first + step + j), _index(first + 2 * step + j)
        if levels == 3:
            M[c] = decay * M[c] + decay * x * M[b] + decay * x * x / 2 * M[a]
        if levels >= 2:
            M[b] = decay * M[b] + decay * x * M[a]
        M[a] *= decay


@_inlined
def _carry(
    M: Any,
    width: int,
    square: bool,
    layout: Any,
    fixed: int,
    x: Any,
    decay: Any,
    i: int,
    transposed: bool,
) -> None:
    """Replace M (s, width) by AM, or if it is `square` by AMAᵀ, across the gap before point i."""
    for term in range(1 if fixed else len(layout)):
        start, copies, levels = (
            (0, 1, fixed) if fixed else (layout[term, 0], layout[term, 1], layout[term, 2])
        )
        _jordan(M, start * width, copies * width, levels, x[term, i], decay[term, i], transposed)
        for row in range(width if square else 0):
            _jordan(M, row * width + start, copies, levels, x[term, i], decay[term, i], transposed)


@_inlined
def _combine(vector: Any, M: Any, rows: int, width: int, out: Any) -> None:
    """Set out = vectorᵀM."""
    for j in range(width):
        out[j] = 0.0
    for row in range(rows):
        for j in range(width):
            out[j] += vector[row] * M[_index(row * width + j)]


@_inlined
def _add_outer(M: Any, scale: float, left: Any, right: Any, rows: int, width: int) -> None:
    for row in range(rows):
        factor = scale * left[row]
        for j in range(width):
            M[_index(row * width + j)] += factor * right[j]


@_inlined
def _dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@cache
def sweeps(states: int, columns: int) -> tuple[Any, Any]:
    """Return the forward and backward sweeps.

    A lone Matérn's number of `states`, and a small number of `columns`, become constants, so that
    the loops unroll and the matrices stay in registers. Zero means any number.
    """

    @_compiled
    def forward(
        layout: Any,
        x: Any,
        decay: Any,
        P: Any,
        Q: Any,
        noise: Any,
        R: Any,
        carried: Any,
        U: Any,
        variance: Any,
        E: Any,
        simulate: bool,
    ) -> None:
        """Write each point's gain vector U, its `variance` given the past, and E.

        At an observed point E is the whitened innovation; with `simulate`, R is, and E the value.
        """
        s, k = states or P.shape[1], columns or R.shape[1]
        S, F, u, e = carried
        if states:
            S, u = _stack(), _stack()
        if columns:
            F, e = _stack(), _stack()
        _copy(carried[0], S, s * s)
        _copy(carried[1], F, s * k)
        for i in range(len(R)):
            p, q, extra = P[i * (len(P) > 1)], Q[i * (len(Q) > 1)], noise[i * (len(noise) > 1)]
            _carry(S, s, True, layout, states, x, decay, i, False)
            _carry(F, k, False, layout, states, x, decay, i, False)
            _combine(p, S, s, s, u)
            _combine(p, F, s, k, e)
            for j in range(s):
                u[j] = q[j] - u[j]
            _copy(u, U[i * (len(U) > 1)], s)
            own = variance[i] = max(_dot(p, u, s), 0.0)
            precision = 1 / (own + extra)
            root = np.sqrt(precision)
            _add_outer(S, precision, u, u, s, s)
            if extra == np.inf:
                for j in range(k):
                    E[i, j], e[j] = e[j] + own * R[i, j], R[i, j]
            elif simulate:
                for j in range(k):
                    E[i, j], e[j] = e[j] + R[i, j] / root, R[i, j] * root
            else:
                for j in range(k):
                    E[i, j], e[j] = (R[i, j] - e[j]) * root, (R[i, j] - e[j]) * precision
            _add_outer(F, 1.0, u, e, s, k)
        _copy(S, carried[0], s * s)
        _copy(F, carried[1], s * k)

    @_compiled
    def backward(
        layout: Any,
        x: Any,
        decay: Any,
        P: Any,
        noise: Any,
        R: Any,
        carried: Any,
        U: Any,
        variance: Any,
        E: Any,
        M: Any,
        spread: bool,
    ) -> None:
        """Complete E. With `spread`, also write M = N·u and complete `variance`.

        That becomes the diagonal of C⁻¹ at observed points, and the conditional variance at others.
        """
        s, k = states or P.shape[1], columns or R.shape[1]
        N, G, m, e = carried
        if states:
            N, m = _stack(), _stack()
        if columns:
            G, e = _stack(), _stack()
        _copy(carried[0], N, s * s)
        _copy(carried[1], G, s * k)
        for i in range(len(R) - 1, -1, -1):
            p, u, extra = P[i * (len(P) > 1)], U[i], noise[i * (len(noise) > 1)]
            precision = 1 / (variance[i] + extra)
            root = np.sqrt(precision)
            _combine(u, G, s, k, e)
            if extra == np.inf:
                for j in range(k):
                    E[i, j], e[j] = E[i, j] + e[j], R[i, j]
            else:
                for j in range(k):
                    E[i, j] = e[j] = E[i, j] * root - e[j] * precision
            _add_outer(G, 1.0, p, e, s, k)
            _carry(G, k, False, layout, states, x, decay, i, True)
            if not spread:
                continue
            _combine(u, N, s, s, m)
            _copy(m, M[i * (len(M) > 1)], s)
            later = _dot(u, m, s)
            variance[i] = (
                variance[i] - later if extra == np.inf else precision * (1 + precision * later)
            )
            # N += pmᵀ + mpᵀ, once m has absorbed half of the term in ppᵀ.
            for j in range(s):
                m[j] = precision * ((1 + precision * later) / 2 * p[j] - m[j])
            _add_outer(N, 1.0, p, m, s, s)
            _add_outer(N, 1.0, m, p, s, s)
            _carry(N, s, True, layout, states, x, decay, i, True)
        _copy(N, carried[0], s * s)
        _copy(G, carried[1], s * k)

    return forward, backward


@_compiled
def inverse_rows(
    layout: Any,
    x: Any,
    decay: Any,
    P: Any,
    U: Any,
    M: Any,
    pivots: Any,
    place: Any,
    F: Any,
    e: Any,
    block: Any,
) -> None:
    """Fill the lower triangle of C⁻¹'s `block`, whose row `place[i]` (if not −1) is point i."""
    s, k = P.shape[1], len(block)
    for i in range(len(place)):
        _carry(F, k, False, layout, 0, x, decay, i, False)
        _combine(P[i * (len(P) > 1)], F, s, k, e)
        for j in range(k):
            e[j] = ((j == place[i]) - e[j]) / pivots[i]
        _add_outer(F, 1.0, U[i], e, s, k)
        if place[i] >= 0:
            _combine(M[i], F, s, k, block[place[i]])
            for j in range(k):
                block[place[i], j] = e[j] + block[place[i], j] / pivots[i]
