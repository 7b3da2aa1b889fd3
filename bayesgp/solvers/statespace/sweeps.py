"""The Kalman filter and smoother over a run of sorted points, compiled by Numba.

A point is *observed* if its noise is finite. Each of the k columns of R holds, at observed
points, values to condition on; at the others, weights c of a sum Σ c·f. After both sweeps, E holds
C⁻¹R at observed points, and at the others the conditional mean plus the conditional covariance
with that sum.

An observed point reads the state's last entry, and any other the combination in its row of
`readings`. U holds the covariance of that with the state, and `variance` its own, given the past.
An array with a single row stands for the same row at every point.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.compiled import compiled
from bayesgp.solvers.statespace.steps import (
    OPTIONS,
    add_outer,
    advance,
    advance_covariance,
    combine,
    copy,
    dot,
    find_drift,
    repeats_f,
    retreat,
    retreat_information,
    stack,
    states,
)

MOST_FIXED_COLUMNS = 3


class Work(NamedTuple):
    """A flat (s, s) and (s, k) matrix, which go from run to run, and room for vectors."""

    square: Array
    columns: Array
    gain: Array
    drift: Array
    spare: Array
    values: Array

    @classmethod
    def zeros(cls, s: int, k: int) -> "Work":
        """Return the work space for the start of a sweep."""
        return cls(*map(np.zeros, (s * s, s * k, s, s, s, k)))


@cache
def forward_sweep(pattern: int, columns: int, fresh: bool) -> Any:
    """Return the filter, which finds U and `variance` if they are `fresh`, and else reads them.

    A `pattern` (see `steps`), and a small number of `columns`, become constants, so that
    the loops unroll and the matrices stay in registers. Zero means any number.
    """
    size = states(pattern)

    @compiled(pattern, columns, fresh, **OPTIONS)
    def forward(
        steps: Any,
        readings: Any,
        noise: Any,
        U: Any,
        variance: Any,
        R: Any,
        E: Any,
        work: Any,
        colour: bool,
    ) -> None:
        """At an observed point E is L⁻¹R, or with `colour` LR, where C = LLᵀ."""
        s, k = size or U.shape[1], columns or R.shape[1]
        P, F, u, d, spare, e = work
        if pattern:
            P, u, d, spare = stack(), stack(), stack(), stack()
        if columns:
            F, e = stack(), stack()
        copy(work.square, P, s * s)
        copy(work.columns, F, s * k)
        f = s - 1
        for i in range(len(R)):
            p, extra = readings[i * (len(readings) > 1)], noise[i * (len(noise) > 1)]
            if repeats_f(pattern):
                find_drift(steps, pattern, i, s, d)
            advance(F, s, k, steps, pattern, i, d, e)
            if fresh:
                advance_covariance(P, s, steps, pattern, i, d, spare)
                if extra == np.inf:
                    combine(p, P, s, s, u)
                    own = max(dot(p, u, s), 0.0)
                else:
                    for j in range(s):
                        u[j] = P[f * s + j]
                    own = u[f] = max(u[f], 0.0)
                copy(u, U[i * (len(U) > 1)], s)
                variance[i] = own
            else:
                copy(U[i], u, s)
                own = variance[i]
            if extra == np.inf:
                combine(p, F, s, k, e)
                for j in range(k):
                    E[i, j], e[j] = e[j] + own * R[i, j], R[i, j]
            else:
                precision = 1 / (own + extra)
                root = np.sqrt(precision)
                if fresh:
                    add_outer(P, -precision, u, u, f, s)
                    # What is left of f's row is a product, where the difference would cancel.
                    for j in range(s):
                        P[f * s + j] = P[j * s + f] = u[j] * (extra * precision)
                for j in range(k):
                    if not fresh and colour:
                        E[i, j], e[j] = F[f * k + j] + R[i, j] / root, R[i, j] * root
                    else:
                        innovation = R[i, j] - F[f * k + j]
                        E[i, j], e[j] = innovation * root, innovation * precision
            add_outer(F, 1.0, u, e, s, k)
        copy(P, work.square, s * s)
        copy(F, work.columns, s * k)

    return forward


@cache
def backward_sweep(pattern: int, columns: int) -> Any:
    """Return the smoother of the columns. See `forward_sweep` for the constants."""
    size = states(pattern)

    @compiled(pattern, columns, **OPTIONS)
    def backward(
        steps: Any,
        readings: Any,
        noise: Any,
        U: Any,
        variance: Any,
        R: Any,
        E: Any,
        work: Any,
        colour: bool,
    ) -> None:
        """Complete E from the filter's, or with `colour` set it to LᵀR."""
        s, k = size or U.shape[1], columns or R.shape[1]
        _, G, _, d, _, e = work
        if columns:
            G, d, e = stack(), stack(), stack()
        copy(work.columns, G, s * k)
        f = s - 1
        for i in range(len(R) - 1, -1, -1):
            u, own, extra = U[i], variance[i], noise[i * (len(noise) > 1)]
            if extra == np.inf:
                combine(u, G, s, k, e)
                for j in range(k):
                    E[i, j] += e[j]
                add_outer(G, 1.0, readings[i * (len(readings) > 1)], R[i], s, k)
            else:
                precision = 1 / (own + extra)
                root = np.sqrt(precision)
                combine(u, G, f, k, e)
                for j in range(k):
                    later = G[f * k + j]
                    if colour:
                        E[i, j] = R[i, j] / root + (e[j] + own * later) * root
                        G[f * k + j] = later + R[i, j]
                    else:
                        shared = E[i, j] * root - e[j] * precision
                        E[i, j] = shared - own * precision * later
                        G[f * k + j] = shared + extra * precision * later
            if repeats_f(pattern):
                find_drift(steps, pattern, i, s, d)
            retreat(G, s, k, steps, pattern, i, d, e)

    return backward


@cache
def variance_sweep(pattern: int) -> Any:
    """Return the smoother of the variances. See `forward_sweep` for the constant."""
    size = states(pattern)

    @compiled(pattern, **OPTIONS)
    def variances(
        steps: Any, noise: Any, U: Any, variance: Any, out: Any, M: Any, work: Any
    ) -> None:
        """Write the diagonal of C⁻¹ at observed points, and the conditional variance at others.

        N is what later points say about the state. M gets N times each observed point's gain.
        """
        s = size or U.shape[1]
        N, _, m, d, spare, _ = work
        if pattern:
            N, m, d, spare = stack(), stack(), stack(), stack()
        copy(work.square, N, s * s)
        f = s - 1
        for i in range(len(out) - 1, -1, -1):
            u, own, extra = U[i], variance[i], noise[i * (len(noise) > 1)]
            if extra == np.inf:
                combine(u, N, s, s, m)
                out[i] = own - dot(u, m, s)
            else:
                precision = 1 / (own + extra)
                combine(u, N, f, s, spare)
                for j in range(s):
                    m[j] = (spare[j] + own * N[f * s + j]) * precision
                    spare[j] = (extra * N[f * s + j] - spare[j]) * precision
                copy(m, M[i * (len(M) > 1)], s)
                out[i] = precision * (1 + dot(u, m, s))
                spare[f] = precision * (1 + extra * spare[f] - dot(u, spare, f))
                for j in range(s):
                    N[f * s + j] = N[j * s + f] = spare[j]
            if repeats_f(pattern):
                find_drift(steps, pattern, i, s, d)
            retreat_information(N, s, steps, pattern, i, d, spare)

    return variances


@compiled(**OPTIONS)
def inverse_rows(
    steps: Any,
    pattern: int,
    U: Any,
    M: Any,
    pivots: Any,
    first: int,
    place: Any,
    work: Any,
    block: Any,
) -> None:
    """Fill the lower triangle of C⁻¹'s `block`.

    Its row `place[i]`, if that is not −1, is point `first` + i.
    """
    s, k = U.shape[1], len(block)
    _, F, _, d, _, e = work
    for i in range(first, first + len(place)):
        row = place[i - first]
        if repeats_f(pattern):
            find_drift(steps, pattern, i, s, d)
        advance(F, s, k, steps, pattern, i, d, e)
        for j in range(k):
            e[j] = ((j == row) - F[(s - 1) * k + j]) / pivots[i]
        add_outer(F, 1.0, U[i], e, s, k)
        if row >= 0:
            combine(M[i], F, s, k, block[row])
            for j in range(k):
                block[row, j] += e[j]
