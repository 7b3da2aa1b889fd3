"""Points in order along the input, and the sweeps run over them a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.functional import Part
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.sweeps import MOST_FIXED_COLUMNS, sweeps

_CHUNK_ENTRIES = 1 << 17
"""Numbers in each working array, so that a chunk stays in the processor's cache."""


@dataclass(frozen=True)
class Sweep:
    """What the sweeps leave at each point of a track, in the track's order. See `sweeps`."""

    E: Array
    variance: Array
    U: Array
    M: Array
    pivots: Array


class Track:
    """The nodes of some parts, laid end to end and then sorted by the column at `time`."""

    def __init__(self, parts: Sequence[Part], time: int) -> None:
        self.parts = parts
        points = np.concatenate([part.points.reshape(part.weights.size, -1) for part in parts])
        self.size, self.order = len(points), np.argsort(points[:, time], kind="stable")
        self.is_sorted = bool((np.diff(self.order) > 0).all())
        self._points = points[self.order]
        self._gaps = np.diff(self._points[:, time], prepend=self._points[0, time])
        self._part = np.repeat(np.arange(len(parts)), [p.weights.size for p in parts])[self.order]
        self.places = np.empty_like(self.order)
        self.places[self.order] = np.arange(self.size)

    def arranged(self, values: Array) -> Array:
        """Put rows given in the parts' order into the track's. A single row stands for all."""
        return values if self.is_sorted or len(values) == 1 else values.take(self.order, axis=0)

    def restored(self, values: Array) -> Array:
        """Undo `arranged`."""
        return values if self.is_sorted else values.take(self.places, axis=0)

    def generators(self, form: Form, span: slice) -> tuple[Array, Array, Array, Array]:
        """Return x, exp(−x), p and q at a run of points."""
        points, owners = self._points[span], self._part[span]
        if form.is_uniform:
            each = [form.uniform_loadings(part.covariance.terms, part.along) for part in self.parts]
            p, q = each[0] if len(each) == 1 else np.concatenate(each, axis=1).take(owners, axis=1)
        elif len(self.parts) == 1:
            p, q = form.loadings(points, self.parts[0].covariance.terms, self.parts[0].along)
        else:
            p, q = np.empty((2, len(points), form.size))
            for number, part in enumerate(self.parts):
                rows = np.flatnonzero(owners == number)
                p[rows], q[rows] = form.loadings(points[rows], part.covariance.terms, part.along)
        return *form.transitions(self._gaps[span]), p, q

    def spans(self, form: Form, columns: int) -> list[slice]:
        """Split the track into chunks."""
        # With many columns, each chunk's Gram matrix costs as much to store as 300 rows add to it.
        step = max(256, 4 * columns, _CHUNK_ENTRIES // (1 + form.size + columns))
        return [slice(start, min(start + step, self.size)) for start in range(0, self.size, step)]

    def forward(
        self, form: Form, noise: Array, R: Array, U: Array | None = None, *, simulate: bool = False
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Run the filter on R (size, k). Yield each chunk's span, variances and E."""
        (run, _), carried = _prepare(form, R.shape[1])
        for span in self.spans(form, R.shape[1]):
            rows = np.ascontiguousarray(R[span])
            gains = np.empty((1, form.size)) if U is None else U[span]
            variance, E = np.empty(len(rows)), np.empty_like(rows)
            generators = self.generators(form, span)
            run(
                form.layout,
                *generators,
                within(noise, span),
                rows,
                carried,
                gains,
                variance,
                E,
                simulate,
            )
            yield span, variance, E

    def smooth(
        self, form: Form, noise: Array, R: Array, *, spread: bool, keep: bool = False
    ) -> Sweep:
        """Run the filter and the smoother. `spread` completes the variances; `keep` keeps M."""
        U, variance, E = np.empty((self.size, form.size)), np.empty(self.size), np.empty(R.shape)
        for span, *filtered in self.forward(form, noise, R, U):
            variance[span], E[span] = filtered
        pivots, M = variance + noise, np.empty((self.size if keep else 1, form.size))
        (_, run), carried = _prepare(form, R.shape[1])
        for span in reversed(self.spans(form, R.shape[1])):
            x, decay, p, _ = self.generators(form, span)
            given = within(noise, span), np.ascontiguousarray(R[span]), carried
            run(
                form.layout,
                x,
                decay,
                p,
                *given,
                U[span],
                variance[span],
                E[span],
                within(M, span),
                spread,
            )
        return Sweep(E, variance, U, M, pivots)


def within(values: Array, span: slice) -> Array:
    """Return a span of rows, or the single row that stands for all."""
    return values if len(values) == 1 else values[span]


def _prepare(form: Form, columns: int) -> tuple[tuple[Any, Any], tuple[Array, ...]]:
    """Return the sweeps that suit these sizes, and zeroed state for them to carry."""
    s = form.size
    lone = form.is_uniform and len(form.layout) == 1
    functions = sweeps(s if lone else 0, columns if lone and columns <= MOST_FIXED_COLUMNS else 0)
    return functions, (np.zeros(s * s), np.zeros(s * columns), np.zeros(s), np.zeros(columns))
