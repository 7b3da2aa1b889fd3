"""Where a free period may lie: at the periodogram's peaks, their multiples, and their aliases."""

from collections.abc import Sequence

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.data.periodogram import Peaks, periodogram
from bayesgp.inference.guide import Guide
from bayesgp.model.defaults import width
from bayesgp.model.parameters import Role
from bayesgp.sampling.hints import Start

_PEAKS = 8
"""Tried from each of several rankings."""
_CLIMBS = 3
_RANKED = 4000
_MULTIPLES = np.array([2, 3, 4, 5, 1 / 2, 1 / 3, 3 / 2, 2 / 3])
"""A pattern also repeats at multiples of its period, and its strongest peak may be a harmonic."""
_FEW_CYCLES = np.arange(0.5, 4, 0.25)
"""The periodogram takes these for a trend."""


def free_periods(guide: Guide) -> list["FreePeriod"]:
    """Return each period that is sampled."""
    return [
        FreePeriod(guide, int(guide.model.free.searchsorted(p.start)), p.columns[0])
        for p in guide.model.parameters
        if p.role is Role.PERIOD and p.is_free and not p.columns[0].is_constant
    ]


def safe_steps(guide: Guide, u: Array, periods: Sequence["FreePeriod"]) -> Array:
    """Return steps from `u` that keep every period on its tooth."""
    return np.asarray(np.min([guide.spread, *(p.safe_steps(u) for p in periods)], axis=0))


def _highest_shown(x: Array) -> float:
    """Return the frequency above which these times show only aliases. Uneven times have none."""
    gaps = np.diff(np.unique(x))
    steps = gaps / gaps.min()
    return float(2 / gaps.min()) if np.abs(steps - np.round(steps)).max() < 1e-3 else np.inf


class FreePeriod:
    """The period at u[place]. As a `Comb`, its cells count the cycles in the column's range."""

    def __init__(self, guide: Guide, place: int, column: Column) -> None:
        self.guide, self.place, self.column = guide, place, column
        self.crowded = width(column) < column.span
        terms = [term for term in guide.model.covariance.terms if place in guide.shape_of(term)]
        self._amplitudes = np.isin(guide.model.free, [term.amplitude for term in terms])
        shape = np.concatenate([guide.shape_of(term) for term in terms])
        self._own = self._amplitudes | np.isin(np.arange(len(guide.centre)), shape)
        # A faint cycle shows only to a term that keeps its phase for long.
        self._coherent = 3.0 * (guide.coherences & self._own)
        self._alone = len(terms) == len(guide.model.covariance.terms)
        short = guide.density.centre[[place]] - 3 * guide.density.spread[place]
        self._highest = max(_highest_shown(guide.data(column)), 2 / guide.values(place, short)[0])
        self._in_data = self._ranked_peaks(guide.density.likelihood.unexplained)
        self._in_residuals: dict[bytes, list[Array]] = {}
        if not self._alone:
            self._in_data += self._peaks_left_by(self._backgrounds()[-1])

    def cells(self, positions: Array) -> Array:
        return self.column.span / self.guide.values(self.place, positions)

    def positions(self, cells: Array) -> Array:
        return self.guide.positions(self.place, self.column.span / cells)

    def likely_cells(self, u: Array) -> Array:
        rankings = self._peaks_left_by(u)
        ranks = np.concatenate([np.arange(len(ranking)) for ranking in rankings])
        return np.concatenate(rankings)[ranks.argsort(kind="stable")]

    def safe_steps(self, u: Array) -> Array:
        """Return steps from `u` that stay on one tooth."""
        steps, here = self.guide.spread.copy(), u[[self.place]]
        cells = self.cells(here)
        step = np.abs(self.positions(cells + np.minimum(cells, 1) / 8) - here)[0]
        steps[self.place] = np.fmin(step or np.nan, steps[self.place])
        return steps

    def starts(self) -> list[Start]:
        """Return starts at the periods that suit the data best, best first."""
        cells = self._candidates(self._in_data)
        found = [self._best(u, cells, _CLIMBS) for u in self._backgrounds()]
        points = [u for rank in zip(*found, strict=False) for u in rank]
        if not self._alone:
            # Until the other terms are fitted, a period that imitates them outshines a faint cycle.
            tops = np.concatenate([ranking[:1] for ranking in self._in_data])
            points += list(self._best(self._backgrounds()[-1], tops, len(tops)))
        return [Start(u[None], self.safe_steps(u)) for u in points]

    def rivals(self, u: Array, periods: Sequence["FreePeriod"]) -> list[Start]:
        """Return starts at other periods, given what the other terms explain at the mode `u`."""
        here = self.cells(u[[self.place]])
        cells = np.append(self._candidates(self._peaks_left_by(u)), here / _MULTIPLES)
        cells = cells[np.abs(cells - here) > 0.5]
        # A pattern whose strongest peak is a high harmonic needs a short lengthscale.
        guide = self.guide
        sharper = self._coherent - 1.8 * guide.lengthscales
        owns = guide.centre, guide.centre + guide.spread * sharper
        backgrounds = [np.where(self._own, own, self._noisy(u)) for own in owns]
        if not self._alone:
            held = np.isin(np.arange(len(u)), [period.place for period in periods])
            backgrounds += [np.where(held, u, fresh) for fresh in self._backgrounds()]
        points = [point for base in backgrounds for point in self._best(base, cells, 2)]
        return [Start(point[None], safe_steps(guide, point, periods)) for point in points]

    def _backgrounds(self) -> list[Array]:
        """Return values for everything else, noisy enough to forgive an imprecise period."""
        guide = self.guide
        lengthscales = guide.lengthscales & (self._own if self._alone else ~self._own)
        level = guide.level(0.3, 0)
        shifts = 0.2 * lengthscales, self._coherent - 0.8 * lengthscales
        return [guide.centre + guide.spread * (level + shift) for shift in shifts]

    def _noisy(self, u: Array) -> Array:
        """Raise the noise to the guide's, if it is lower."""
        guide = self.guide
        return np.where(guide.level(1, 0) * (guide.centre - u) > 0, guide.centre, u)

    def _best(self, background: Array, cells: Array, count: int) -> Array:
        """Return the `count` best of these cells' points, no two on the same tooth."""
        u = np.tile(background, (len(cells), 1))
        u[:, self.place] = self.positions(cells)
        possible = np.isfinite(u).all(axis=1)
        if not possible.any():
            return u[possible]
        order = np.argsort(-self.guide.density.values(u[possible]))
        return np.asarray(u[possible][order[_apart(cells[possible][order], 0.5, count)]])

    def _candidates(self, rankings: list[Array]) -> Array:
        """Return the top of each ranking, and the top of each row of teeth in it."""
        row = self.column.span / width(self.column)
        chosen = [_FEW_CYCLES, _FEW_CYCLES * row]
        for cells in rankings:
            chosen += [cells[:_PEAKS], cells[_apart(cells, row, _PEAKS)]]
            chosen.append(np.divide.outer(cells[:2], _MULTIPLES).ravel())
        return np.unique(np.concatenate(chosen))

    def _peaks_left_by(self, u: Array) -> list[Array]:
        """Rank the peaks in what the other terms leave unexplained at `u`."""
        if self._alone:
            return self._in_data
        if u.tobytes() not in self._in_residuals:
            guide = self.guide
            without = np.where(self._amplitudes, guide.centre - 4 * guide.spread, self._noisy(u))
            self._in_residuals[u.tobytes()] = self._ranked_peaks(guide.residuals(without))
        return self._in_residuals[u.tobytes()]

    def _ranked_peaks(self, series: Array) -> list[Array]:
        """Return the cells of a series' peaks, heaviest first, in several rankings."""
        x, rankings = self.guide.data(self.column), []
        for peaks in periodogram(x, series, self.column.gap, self._highest):
            cells = self._by_mass(peaks)
            # At even times, the aliases of one peak would crowd out all the others.
            slow = cells < self.column.span / self.column.gap / 2
            rankings += [cells[:_RANKED], cells[slow][:_RANKED]]
        return rankings

    def _by_mass(self, peaks: Peaks) -> Array:
        cells = peaks.frequencies * self.column.span
        # A peak's mass is its height times its width, which in log period grows with the period.
        masses = peaks.gains - np.log(cells)
        masses += self.guide.log_prior(self.place, self.positions(cells))
        return np.asarray(cells[np.argsort(-masses)[: np.isfinite(masses).sum()]])


def _apart(cells: Array, distance: float, count: int) -> list[int]:
    """Return the places of the first `count` cells that are `distance` from all earlier choices."""
    chosen: list[int] = []
    open_ = np.ones(len(cells), bool)
    while open_.any() and len(chosen) < count:
        chosen.append(int(open_.argmax()))
        open_ &= np.abs(cells - cells[chosen[-1]]) > distance
    return chosen
