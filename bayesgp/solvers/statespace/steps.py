"""One step of the state, its covariance or their adjoints, for the compiled sweeps to inline.

Matrices are flat, with s rows. A `pattern` is a constant whose digits in base 8 are the levels of
up to three plain terms, plus `DAMPED` for such a process, or zero for any form. Unless there is a
lone process, the state ends with a copy of f. That moves by dᵀz + hᵀw, where d = Aᵀh − (the h
before). Over a short gap d is small, and so is the rounding that it brings.
"""

from typing import Any, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from bayesgp.solvers.statespace.form import DAMPED

OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
_index = numba.uintp
"""An unsigned index needs no test for a negative value, which lets a loop be vectorised."""


def _inlined[F](function: F) -> F:
    return cast("F", numba.njit(forceinline=True, **OPTIONS)(function))


def _expanded[F](function: F) -> F:
    """Inline before LLVM vectorises the loop, whose checks for overlap keep arrays in memory."""
    return cast("F", numba.njit(inline="always", **OPTIONS)(function))


@intrinsic
def stack(typing_context: Any) -> Any:
    """Return a pointer to a hundred numbers on the stack, which LLVM can keep in registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), size=100)

    return numba.types.CPointer(numba.float64)(), build


@_expanded
def copy(source: Any, destination: Any, count: int) -> None:
    """Copy `count` numbers."""
    for j in range(count):
        destination[j] = source[j]


@_expanded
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


@_expanded
def _turn(M: Any, first: int, count: int, across: float, second: float, own: float) -> None:
    """Apply [own −across; across second] to the two runs of `count` entries from `first`."""
    for j in range(count):
        a, b = _index(first + j), _index(first + count + j)
        M[a], M[b] = own * M[a] - across * M[b], across * M[a] + second * M[b]


@_expanded
def combine(vector: Any, M: Any, rows: int, width: int, out: Any) -> None:
    """Set out = vectorᵀM."""
    for j in range(width):
        out[j] = 0.0
    for row in range(rows):
        for j in range(width):
            out[j] += vector[row] * M[_index(row * width + j)]


@_expanded
def add_outer(M: Any, scale: float, left: Any, right: Any, rows: int, width: int) -> None:
    """Add scale · left rightᵀ to the first `rows` of M."""
    for row in range(rows):
        factor = scale * left[row]
        for j in range(width):
            M[_index(row * width + j)] += factor * right[j]


@_inlined
def dot(a: Any, b: Any, count: int) -> float:
    """Return the inner product of the first `count` entries."""
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@_inlined
def repeats_f(pattern: int) -> bool:
    """Say whether the state ends with a copy of f."""
    return not 0 < pattern < 8


def states(pattern: int) -> int:
    """Return the size of a pattern's state, or zero for any."""
    return pattern % 4 + pattern // 8 % 4 + pattern // 64 % 4 + (pattern >= 8)


@_inlined
def _count(steps: Any, pattern: int) -> int:
    return 1 + (pattern >= 8) + (pattern >= 64) if pattern else len(steps.layout)


@_inlined
def _term(steps: Any, pattern: int, term: int) -> tuple[int, int, int]:
    """Return where a term's state starts, its copies, and its levels."""
    if not pattern:
        return steps.layout[term, 0], steps.layout[term, 1], steps.layout[term, 2]
    start = (term > 0) * (pattern % 4) + (term > 1) * (pattern // 8 % 4)
    return start, 1, (pattern >> 3 * term) % 4


@_inlined
def _is_damped(steps: Any, pattern: int, term: int) -> Any:
    return (pattern >> 3 * term) & DAMPED if pattern else steps.layout[term, 3]


@_inlined
def carry(M: Any, width: int, square: bool, steps: Any, pattern: int, i: int, back: bool) -> None:
    """Replace M (s, width) by AM, or if it is `square` by AMAᵀ. Going `back`, A is transposed."""
    for term in range(_count(steps, pattern)):
        start, copies, levels = _term(steps, pattern, term)
        x, decay = steps.tables[term, 0, i], steps.tables[term, 1, i]
        if _is_damped(steps, pattern, term):
            across, own = -x if back else x, steps.tables[term, 2, i]
            _turn(M, start * width, copies * width, across, decay, own)
            for row in range(width if square else 0):
                _turn(M, row * width + start, copies, across, decay, own)
        else:
            _jordan(M, start * width, copies * width, levels, x, decay, back)
            for row in range(width if square else 0):
                _jordan(M, row * width + start, copies, levels, x, decay, back)


@_inlined
def disturbance(steps: Any, pattern: int, term: int, i: int) -> Any:
    """Return a term's Q over three levels: entries 00, 10, 11, 20, 21 and 22.

    For a cascade, entry ab is a multiple of the integral of exp(−2t) tᵏ / k! from 0 to x, with
    k = a + b. The last is a series where its closed form would cancel, and the others add positive
    terms to it.
    """
    c, tables = steps.intensities[term], steps.tables
    if _is_damped(steps, pattern, term):
        return c * tables[term, 3, i], c * tables[term, 4, i], c * tables[term, 5, i], 0.0, 0.0, 0.0
    y, fall = 2 * tables[term, 0, i], tables[term, 1, i] ** 2
    t1 = fall * y
    t2 = t1 * y * (1 / 2)
    t3 = t2 * y * (1 / 3)
    t4 = t3 * y * (1 / 4)
    z = y * y
    even = 1 / 5 + z * (1 / 210 + z * (1 / 15120 + z * (1 / 1663200 + z * (1 / 259459200))))
    odd = 1 / 30 + z * (1 / 1680 + z * (1 / 151200 + z * (1 / 19958400 + z * (1 / 3632428800))))
    series, closed = t4 * y * (even + y * odd), 1 - (fall + t1 + t2 + t3 + t4)
    g4 = series if y < 0.5 else closed
    g3 = g4 + t4
    g2 = g3 + t3
    g1 = g2 + t2
    return c / 2 * (g1 + t1), c / 4 * g1, c / 4 * g2, c / 8 * g2, c * 3 / 16 * g3, c * 3 / 16 * g4


@_inlined
def find_drift(steps: Any, pattern: int, i: int, s: int, d: Any) -> None:
    """Set d for the gap before point i."""
    varies = len(steps.H) > 1
    copy(steps.H[(i + 1) * varies], d, s)
    carry(d, 1, False, steps, pattern, i, True)
    for j in range(s):
        d[j] -= steps.H[i * varies, j]


@_inlined
def advance(F: Any, s: int, k: int, steps: Any, pattern: int, i: int, d: Any, spare: Any) -> None:
    """Move k means across the gap before point i."""
    if repeats_f(pattern):
        combine(d, F, s - 1, k, spare)
        for j in range(k):
            F[_index((s - 1) * k + j)] += spare[j]
    carry(F, k, False, steps, pattern, i, False)


@_inlined
def retreat(G: Any, s: int, k: int, steps: Any, pattern: int, i: int, d: Any, spare: Any) -> None:
    """Apply the transpose of `advance`."""
    carry(G, k, False, steps, pattern, i, True)
    if repeats_f(pattern):
        for j in range(k):
            spare[j] = G[_index((s - 1) * k + j)]
        add_outer(G, 1.0, d, spare, s - 1, k)


@_inlined
def _add_symmetric(P: Any, s: int, a: int, b: int, value: float) -> None:
    P[_index(a * s + b)] += value
    P[_index(b * s + a)] += value


@_inlined
def advance_covariance(
    P: Any, s: int, steps: Any, pattern: int, i: int, d: Any, spare: Any
) -> None:
    """Move the state's covariance across the gap before point i, and add Q."""
    f, h = s - 1, steps.H[(i + 1) * (len(steps.H) > 1)]
    if repeats_f(pattern):
        combine(d, P, f, s, spare)
        spare[f] += dot(d, spare, f) / 2
        for j in range(s):
            _add_symmetric(P, s, f, j, spare[j])
    carry(P, s, True, steps, pattern, i, False)
    for term in range(_count(steps, pattern)):
        start, copies, levels = _term(steps, pattern, term)
        q00, q10, q11, q20, q21, q22 = disturbance(steps, pattern, term, i)
        for copy_number in range(copies):
            a = start + copy_number
            b, c = a + copies, a + 2 * copies
            P[_index(a * s + a)] += q00
            if levels >= 2:
                P[_index(b * s + b)] += q11
                _add_symmetric(P, s, a, b, q10)
            if levels == 3:
                P[_index(c * s + c)] += q22
                _add_symmetric(P, s, a, c, q20)
                _add_symmetric(P, s, b, c, q21)
            if repeats_f(pattern):
                row = (q20, q21, q22) if levels == 3 else (q10, q11, 0.0)
                row = (q00, 0.0, 0.0) if levels == 1 else row
                weight = h[a + (levels - 1) * copies]
                for level in range(levels):
                    _add_symmetric(P, s, f, a + level * copies, weight * row[level])
                P[_index(f * s + f)] += weight * weight * row[levels - 1]


@_inlined
def retreat_information(
    N: Any, s: int, steps: Any, pattern: int, i: int, d: Any, spare: Any
) -> None:
    """Apply `retreat` to both sides of N."""
    carry(N, s, True, steps, pattern, i, True)
    if repeats_f(pattern):
        for j in range(s):
            spare[j] = N[_index((s - 1) * s + j)] + N[s * s - 1] / 2 * d[j]
        for row in range(s):
            for j in range(s):
                N[_index(row * s + j)] += d[row] * spare[j] + spare[row] * d[j]
