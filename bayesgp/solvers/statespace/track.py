"""Points in order along the input, and a form's steps between them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.functional import Part
from bayesgp.solvers.statespace.form import Form


class Steps(NamedTuple):
    """What moves the state across the gap before each of a run of points.

    `H` has the vectors h that define the state's copy of f: before the run, and then at each
    point. A single row stands for all.
    """

    layout: Indices
    intensities: Array
    tables: Array
    H: Array


class Track:
    """The nodes of some parts, laid end to end and then sorted by `sign` times column `time`.

    The first part holds the sites. Points that differ in the columns `groups` are endlessly apart.
    """

    def __init__(
        self, parts: Sequence[Part], time: int, groups: tuple[int, ...], sign: int = 1
    ) -> None:
        self.parts, self._time, self._groups, self._sign = parts, time, groups, sign
        points = np.concatenate([part.points.reshape(part.weights.size, -1) for part in parts])
        self.size, self.order = len(points), np.lexsort(sign * points.T[[time, *groups]])
        self.is_sorted = bool((np.diff(self.order) > 0).all())
        self._points = points[self.order]
        # The first gap is endless, which starts the state from its prior.
        self._gaps = np.diff(sign * self._points[:, time], prepend=-np.inf)
        self._gaps[1:][np.diff(self._points[:, groups], axis=0).any(axis=1)] = np.inf
        self._times = np.append(self._points[0, time], self._points[:, time])
        self._part = np.repeat(np.arange(len(parts)), [p.weights.size for p in parts])[self.order]
        self.places = np.empty_like(self.order)
        self.places[self.order] = np.arange(self.size)

    @cached_property
    def reversed(self) -> "Track":
        """The same points, taken from the other end."""
        return Track(self.parts, self._time, self._groups, -self._sign)

    def arranged(self, values: Array) -> Array:
        """Put rows given in the parts' order into the track's. A single row stands for all."""
        return values if self.is_sorted or len(values) == 1 else values.take(self.order, axis=0)

    def restored(self, values: Array) -> Array:
        """Undo `arranged`."""
        return values if self.is_sorted else values.take(self.places, axis=0)

    @cached_property
    def _latest_sites(self) -> Array:
        """The latest site before the track and at each point. Other nodes leave h as it was."""
        latest = np.maximum.accumulate(np.where(self._part == 0, np.arange(self.size), 0))
        return np.asarray(self._points[np.append(0, latest)])

    def steps(self, form: Form, start: int = 0, stop: int | None = None) -> Steps:
        """Return the steps to a run of points."""
        stop = self.size if stop is None else stop
        sites = self._points if form.is_uniform else self._latest_sites[start : stop + 1]
        tables = form.transitions(self._gaps[start:stop], self._times[start : stop + 1])
        return Steps(form.layout, form.intensities, tables, form.loadings(sites, form.terms))

    def loadings(self, form: Form) -> Array:
        """Return the vector that reads each point's part off the terms' states."""
        if all(form.alike(part.along) for part in self.parts):
            each = [self._loadings(form, part, self._points) for part in self.parts]
            return np.asarray(np.concatenate(each).take(self._part, axis=0))
        result = np.empty((self.size, form.size))
        for number, part in enumerate(self.parts):
            rows = np.flatnonzero(self._part == number)
            result[rows] = self._loadings(form, part, self._points[rows])
        return result

    def _loadings(self, form: Form, part: Part, points: Array) -> Array:
        return form.loadings(points, part.covariance.terms, part.along, self._sign)

    def readings(self, form: Form, steps: Steps) -> Array:
        """Return `loadings` that read f from its own entry, where it is known most precisely."""
        if len(self.parts) == 1:
            return np.eye(1, form.size, form.size - 1)
        result = self.loadings(form)
        if not form.is_lone:
            is_f = [not p.along and set(form.terms) <= set(p.covariance.terms) for p in self.parts]
            rows = np.array(is_f)[self._part]
            np.subtract(result, steps.H[-self.size :], out=result, where=rows[:, None])
            result[rows, -1] = 1
        return result
