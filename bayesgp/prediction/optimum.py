"""The peak of each posterior draw of the function.

The region is screened for places that could hold the peak, the function is drawn jointly at a few
hundred of those, and each draw climbs from its own best one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from bayesgp.arrays import Array, Indices
from bayesgp.errors import InputError
from bayesgp.prediction.paths import Paths, require_paths
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.region import Region
from bayesgp.prediction.surface import CentralSurface, in_units, values_at
from bayesgp.solvers.replicates import distinct_rows

PEAKS = 1000

_SIGNS = {"max": 1.0, "min": -1.0}
_THETAS, _THETAS_WITH_F, _SCREENING_THETAS = 100, 400, 6
_ANCHORS, _PILOT_PEAKS, _SUMMITS, _AROUND_SUMMIT = 256, 96, 32, 24
_SUMMIT_STEPS, _PEAK_STEPS = 20, 3


def optimum(quantity: Quantity, goal: str = "max", at: Any = None) -> pd.DataFrame:
    """Return draws of the inputs at which a quantity is highest or lowest, and of its value."""
    if not isinstance(goal, str) or goal not in _SIGNS:
        raise InputError(f'goal must be "max" or "min", not {goal!r}.')
    require_paths(quantity, "optimum")
    region = Region(quantity, at)
    search = _Search(CentralSurface(quantity), region, _SIGNS[goal])
    anchors = search.anchors()
    if region.numbers:  # A first few peaks show where the draws must be exact.
        pilot, _, _ = search.peaks(anchors, _PILOT_PEAKS, 2 * _SCREENING_THETAS)
        anchors = np.vstack([anchors, pilot])
    # Where F is sampled, draws that share a theta are nearly the same.
    thetas = _THETAS if quantity.posterior.latent is None else _THETAS_WITH_F
    points, f, drawn = search.peaks(anchors[distinct_rows(anchors)[0]], PEAKS, thetas)
    table = region.table(points).rename(columns={"value": "value_input"})
    table["value"] = in_units(quantity, f[:, None], drawn)[:, 0]
    return table.sample(frac=1, random_state=0, ignore_index=True)


class _Search:
    """The search of a region for the highest value of `sign` times f."""

    def __init__(self, surface: CentralSurface, region: Region, sign: float) -> None:
        self._surface, self._region, self._sign = surface, region, sign

    def anchors(self) -> Array:
        """Return points that lie the closer together, the likelier the peak is to be there."""
        region, points = self._region, self._region.candidates()
        mean, sd = self._moments(points)
        if region.numbers:
            # A sharp peak may lie between the candidates, so lower ones are climbed as well.
            starts = points[self._spread(points, mean, np.hypot(sd, mean.std()), _SUMMITS)]
            summits, _ = self._climb(self._central, starts, region.features / 8, _SUMMIT_STEPS)
            rng, shape = np.random.default_rng(0), (_AROUND_SUMMIT, len(summits))
            steps = rng.standard_normal((*shape, len(region.numbers))) * region.features
            steps *= np.geomspace(1e-3, 0.5, _AROUND_SUMMIT)[:, None, None]
            around = region.moved(summits, region.positions(summits) + steps)
            more = np.vstack([summits, *around])
            points, (mean, sd) = (
                np.vstack([points, more]),
                np.hstack([[mean, sd], self._moments(more)]),
            )
        return points[self._spread(points, mean, sd, _ANCHORS * (1 if region.numbers else 4))]

    def peaks(self, anchors: Array, count: int, thetas: int) -> tuple[Array, Array, Array]:
        """Return some functions' peaks, their values of f there, and their thetas."""
        paths = Paths(self._surface, anchors, count, thetas)
        best = (self._sign * paths.at_anchors).argmax(axis=1)
        points, f = anchors[best], paths.at_anchors[np.arange(count), best]
        if self._region.numbers:
            spacing = self._region.features * np.sqrt(self._spacing(anchors)[best, None])
            tops, gain = self._climb(paths.each_at, points, spacing / 2, _PEAK_STEPS)
            trusted = paths.are_faithful()
            points[trusted], f[trusted] = tops[trusted], (f + self._sign * gain)[trusted]
        return points, f, paths.thetas

    def _central(self, points: Array) -> Array:
        return self._surface(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])

    def _moments(self, points: Array) -> Array:
        """Return a rough posterior mean and sd."""
        source = values_at(self._surface.quantity, points, _SCREENING_THETAS)
        chunks = [mixture.moments for _, mixture in source.given_y(source.selection).mixtures()]
        mean, within, between = np.hstack(chunks)
        return np.array([self._sign * mean, np.sqrt(within + between)])

    def _spacing(self, points: Array) -> Array:
        """Return each point's squared distance from its nearest neighbour, or at most one."""
        squares = np.array(list(map(self._region.distances(points), range(len(points)))))
        np.fill_diagonal(squares, 1)
        return np.asarray(squares.min(axis=1))

    def _spread(self, points: Array, mean: Array, sd: Array, count: int) -> Indices:
        """Pick points in turn for their chance of being highest, and distance from those picked."""
        best = mean.argmax()
        chance = log_ndtr((mean - mean[best]) / (np.hypot(sd, sd[best]) + 1e-300))
        squares, gaps = self._region.distances(points), np.ones(len(points))
        picked: list[int] = []
        while len(picked) < count and gaps.any():
            with np.errstate(divide="ignore"):
                picked.append(int((chance + np.log(gaps)).argmax()))
            np.minimum(gaps, squares(picked[-1]), out=gaps)
        return np.array(picked)

    def _climb(
        self, function: Callable[[Array], Array], points: Array, step: Array, turns: int
    ) -> tuple[Array, Array]:
        """Move each of (count, d) points uphill, and return them with the height gained.

        Each turn fits a parabola along every column, and tries their tops together.
        """
        region, rows = self._region, np.arange(len(points))

        def heights(positions: Array) -> Array:
            return self._sign * function(region.moved(points[:, None], positions))

        here, axes = region.positions(points), np.eye(len(region.numbers))
        first = height = heights(here[:, None])[:, 0]
        for _ in range(turns):
            step = np.clip(step, 1e-7, 0.25)
            # At an edge, both probes go to the same side.
            a, b = (
                np.where(here < step, 2 * step, -step),
                np.where(here + step > 1, -2 * step, step),
            )
            probes = here[:, None] + np.hstack([a[..., None] * axes, b[..., None] * axes])
            probed = heights(probes)
            slope_a, slope_b = np.hsplit((probed - height[:, None]) / np.hstack([a, b]), 2)
            bend = (slope_b - slope_a) / (b - a)
            slope = slope_a - bend * a
            move = slope / np.maximum(-2 * bend, np.abs(slope) / (4 * step) + 1e-300)
            leaps = (here[:, None] + np.stack([move, move / 3], axis=1)).clip(0, 1)
            tried = np.hstack([here[:, None], probes, leaps])
            reached = np.hstack([height[:, None], probed, heights(leaps)])
            best = reached.argmax(axis=1)
            step = np.maximum(np.abs(tried[rows, best] - here), step / 3)
            here, height = tried[rows, best], reached[rows, best]
        return region.moved(points, here), height - first
