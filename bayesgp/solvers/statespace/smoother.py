"""The sweeps run along a track: once through for the likelihood, or kept for repeated use."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.statespace import sweeps
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.sweeps import Work
from bayesgp.solvers.statespace.track import Track

_CHUNK_ENTRIES = 1 << 17
"""Numbers in each working array, so that a chunk stays in the processor's cache."""


def whiten(track: Track, form: Form, noise: Array, R: Array) -> Iterator[tuple[Array, Array]]:
    """Filter R (sites, k) a chunk at a time. Yield the squares of L's diagonal, and L⁻¹R."""
    k = R.shape[1]
    run, work = sweeps.forward_sweep(*_constants(form, k), True), Work.zeros(form.size, k)
    unused = np.empty((1, form.size))
    # With many columns, each chunk's Gram matrix costs as much to store as 300 rows add to it.
    step = max(256, 4 * k, _CHUNK_ENTRIES // (1 + form.size + k))
    for start in range(0, track.size, step):
        rows = np.ascontiguousarray(R[start : start + step])
        own = noise if len(noise) == 1 else noise[start : start + step]
        pivots, E = np.empty(len(rows)), np.empty_like(rows)
        steps = track.steps(form, start, start + len(rows))
        run(steps, unused, own, unused, pivots, rows, E, work, False)
        pivots += own
        yield pivots, E


class Smoother:
    """The filter's gains along a track, after which a vector costs O(states) a point.

    Every array is in the track's order, with a column for each vector. See `sweeps` for what they
    hold at points whose `noise` is infinite.

    Attributes
    ----------
    predicted
        Each point's variance, without noise, given the observations before it.
    """

    def __init__(self, track: Track, form: Form, noise: Array) -> None:
        self._form, self._noise, self.steps = form, noise, track.steps(form)
        self._U, self.predicted = np.empty((track.size, form.size)), np.empty(track.size)
        self._gains = self.steps, track.readings(form, self.steps), noise, self._U, self.predicted
        nothing, work = np.zeros((track.size, 1)), Work.zeros(form.size, 1)
        run = sweeps.forward_sweep(*_constants(form, 1), True)
        run(*self._gains, nothing, nothing, work, False)

    def smooth(self, R: Array) -> Array:
        """Return C⁻¹R."""
        R = np.require(R, float, ["C", "W"])
        return self._backward(R, self._forward(R, colour=False), colour=False)

    def colour(self, R: Array, *, transposed: bool = False) -> Array:
        """Return LR, or LᵀR, where C = LLᵀ."""
        R = np.require(R, float, ["C", "W"])
        if transposed:
            return self._backward(R, np.empty_like(R), colour=True)
        return self._forward(R, colour=True)

    def _forward(self, R: Array, *, colour: bool) -> Array:
        k, E = R.shape[1], np.empty_like(R)
        run = sweeps.forward_sweep(*_constants(self._form, k), False)
        run(*self._gains, R, E, Work.zeros(self._form.size, k), colour)
        return E

    def _backward(self, R: Array, E: Array, *, colour: bool) -> Array:
        k = R.shape[1]
        run = sweeps.backward_sweep(*_constants(self._form, k))
        run(*self._gains, R, E, Work.zeros(self._form.size, k), colour)
        return E

    def variances(self, M: Array | None = None) -> Array:
        """Return the diagonal of C⁻¹. M (points, states) receives what `inverse_block` needs."""
        s, result = self._form.size, np.empty_like(self.predicted)
        M = np.empty((1, s)) if M is None else M
        run = sweeps.variance_sweep(self._form.pattern)
        run(self.steps, self._noise, self._U, self.predicted, result, M, Work.zeros(s, 0))
        return result

    @cached_property
    def _rows_of_inverse(self) -> tuple[Array, Array]:
        M = np.empty_like(self._U)
        self.variances(M)
        return M, self.predicted + self._noise

    def inverse_block(self, places: Indices) -> Array:
        """Return the rows and columns of C⁻¹ at some points."""
        first, k, rank = places.min(), len(places), places.argsort().argsort()
        row = np.full(places.max() + 1 - first, -1)
        row[places - first] = rank
        block, work = np.zeros((k, k)), Work.zeros(self._form.size, k)
        known = self.steps, self._form.pattern, self._U, *self._rows_of_inverse
        sweeps.inverse_rows(*known, first, row, work, block)
        block += block.T
        block[np.diag_indices(k)] /= 2
        return block if (np.diff(rank) > 0).all() else block[np.ix_(rank, rank)]


def _constants(form: Form, columns: int) -> tuple[int, int]:
    """Return the sizes that the sweeps may be compiled for, with zero for any."""
    return form.pattern, columns if form.pattern and columns <= sweeps.MOST_FIXED_COLUMNS else 0
