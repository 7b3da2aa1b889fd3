"""Finding every place along one coordinate at which a mode recurs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.sampling.hints import Comb
from bayesgp.sampling.modes import Mode
from bayesgp.sampling.target import Target

MOST_CELLS = 500
_POINTS = 8
_CLOSE_POINTS = 48
"""Evaluations in each cell, and in each cell beside the mode if teeth are crowded."""
_BATCH = 12
_ROUND = 64
"""Each round takes on a batch of the likely cells, and examines this many in all."""
_MARGIN = 10.0
"""A tooth this far below the highest is dropped, and its neighbours are not examined."""
_LEAST_DEPTH = 0.7
"""Glides cross a shallower ripple unaided."""
_LEAPS = 2 ** np.arange(30)


@dataclass(frozen=True)
class Teeth:
    """Other peaks along u[place]: where, how wide beside the mode, and how much higher.

    `complete` is false if there were too many high ones to list.
    """

    place: int
    positions: Array
    stretches: Array
    gains: Array
    complete: bool


def find_teeth(target: Target, mode: Mode, comb: Comb, tick: Callable[[], object]) -> Teeth:
    """Scan the likeliest cells, and spread from each that holds a high tooth until none does."""
    scan, home = _Scan(target, mode, comb), comb.cells(mode.centre[[comb.place]])
    likely = comb.likely_cells(mode.centre).astype(np.intp)
    seen = np.empty(0, np.intp)
    teeth, best = np.empty((0, 3)), 0.0
    offered, around = _BATCH, _within(1, home) if home < 2**50 else seen
    leaders = home
    if comb.crowded and len(around):
        # One far point can put several teeth in a cell, and only one of them is the highest.
        seen = around[around >= 0]
        teeth = scan.peaks(seen, best, _CLOSE_POINTS)
    while True:
        # Leaps find the top of a long row of teeth in few rounds, and gauge its width.
        reach = _LEAPS[leaders.max(initial=0) / 4 > _LEAPS]
        leaps = (leaders[:, None] + np.append(reach, -reach)).astype(np.intp).ravel()
        wanted = np.concatenate([likely[:offered], leaps, around])
        wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        wanted = wanted[~np.isin(wanted, seen) & (wanted >= 0)]
        if not len(cells := wanted[: min(MOST_CELLS - len(seen), _ROUND)]):
            break
        seen, found = np.append(seen, cells), scan.peaks(cells, best)
        teeth = np.vstack([teeth, found])
        leaders = found[found[:, 2] > best + 1]
        leaders = leaders[np.argsort(-leaders[:, 2])[:1], 0]
        best = teeth[:, 2].max(initial=0)
        teeth = teeth[teeth[:, 2] > best - _MARGIN]
        teeth = teeth[np.argsort(-teeth[:, 2])]
        around = np.append(_within(2, teeth[:, 0]), _within(1, home))
        if np.isin(likely[offered - _BATCH : offered], around).any():
            offered += _BATCH
        tick()

    centres, sds, gains = teeth.T
    beside_high = _within(1, centres[gains > best - _MARGIN / 2])
    complete = bool(np.isin(beside_high[beside_high >= 0], seen).all())
    positions = comb.positions(centres)
    widths = np.abs(comb.positions(centres + 1e-3) - positions) * sds / 1e-3
    own_width = 1 / np.linalg.norm(np.linalg.inv(mode.root)[comb.place])
    others = (np.abs(positions - mode.centre[comb.place]) > np.minimum(own_width, widths)) & (
        widths > 0
    )
    return Teeth(comb.place, positions[others], widths[others] / own_width, gains[others], complete)


def _within(reach: int, points: Array) -> Indices:
    """Return the cells within `reach` of each point."""
    return (points.astype(np.intp)[:, None] + np.arange(-reach, reach + 1)).ravel()


@dataclass(frozen=True)
class _Scan:
    """The density along a comb through a mode."""

    target: Target
    mode: Mode
    comb: Comb

    def drop(self, cells: Array) -> Array:
        """Return how far below the mode the density is, at points counted in cells."""
        u = np.tile(self.mode.centre, (cells.size, 1))
        u[:, self.comb.place] = self.comb.positions(cells.ravel())
        drops, possible = np.full(len(u), 1e100), np.isfinite(u).all(axis=1)
        if possible.any():
            drops[possible] = np.fmin(self.mode.value - self.target.values(u[possible]), 1e100)
        return drops.reshape(cells.shape)

    def peaks(self, cells: Indices, best: float, count: int = _POINTS) -> Array:
        """Return a row for each peak that may rival `best`: its centre, its sd and its gain."""
        from scipy.optimize.elementwise import find_minimum

        grid = cells[:, None] + np.arange(-1, count + 1) / count
        points, shared = np.unique(grid, return_inverse=True)
        drops = self.drop(points)[shared]
        left, middle, right = drops[:, :-2], drops[:, 1:-1], drops[:, 2:]
        # A sharp peak can stand as far above its best point as that does above its neighbours.
        hopeful = 2 * middle - np.maximum(left, right) < _MARGIN - max(best, -drops.min())
        deep = drops.max(axis=1, keepdims=True) - middle > _LEAST_DEPTH
        x = grid[:, 1:-1][(middle < left) & (middle <= right) & hopeful & deep]
        if not len(x):
            return np.empty((0, 3))
        bracket = x - 1 / count, x, x + 1 / count
        found = find_minimum(
            self.drop, bracket, tolerances={"fatol": 1, "xrtol": 1e-14}, maxiter=30
        )
        (a, b, c), (fa, fb, fc) = found.bracket, found.f_bracket
        curvature = 2 * ((fc - fb) / (c - b) - (fb - fa) / (b - a)) / (c - a)
        rows = np.column_stack([found.x, np.abs(curvature) ** -0.5, -found.f_x])
        return np.asarray(rows[np.isfinite(rows).all(axis=1)])
