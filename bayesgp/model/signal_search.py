"""The parameters at which a mean function fits some data best, wherever in the prior they lie.

Nothing is known of the function, which may have a narrow optimum for each of thousands of periods.
So each parameter is scanned in turn, over its prior and at the values that would match a peak of
the periodogram. Each value is judged as if all the other parameters acted linearly, which for a
sine's amplitude and phase is exact. The best few are then climbed by Gauss–Newton steps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtri

from bayesgp.arrays import Array, Indices
from bayesgp.data.periodogram import periodogram
from bayesgp.model.function import FunctionError
from bayesgp.model.quantiles import Quantiles
from bayesgp.model.signal import SignalAt

MARGIN = 15.0
"""A fit whose log density is this far below the best one's is dropped."""

_MOST_FITS = 10
_DRAWS = 24
_SCAN = np.concatenate([[-3.5, -3], ndtri((np.arange(60) + 0.5) / 60), [3, 3.5]])
_PEAKS = 4
_HOPEFUL = 4
_RESTARTS = 8
_MOST_PASSES = 4
_MOST_STEPS = 40
_MOST_SHORTENINGS = 5
_LONGEST_STEP = 1.5
"""In prior sds."""
_BLOCK = 1 << 21
_MOST_CYCLES = 1 << 14
_RANKED = 2000
_LAWS: list[Callable[[Array], Array]] = [
    lambda frequency: 1 / frequency,
    lambda frequency: frequency,
    lambda frequency: 2 * np.pi * frequency,
    lambda frequency: -np.log(frequency),
    lambda frequency: -np.log10(frequency),
]
"""The ways in which people write a cycle's length."""


@dataclass(frozen=True)
class Optimum:
    """The free parameters' `values` and their `precision`. `cost` is minus the log density."""

    values: Array
    precision: Array
    cost: float

    def is_near(self, values: Array) -> bool:
        """Say whether other values are within about two sds."""
        gap = values - self.values
        return bool(gap @ self.precision @ gap < 4)

    @property
    def sds(self) -> Array:
        """Each parameter's sd."""
        scale = self.precision.diagonal() ** -0.5
        scaled = self.precision * np.outer(scale, scale) + 1e-13 * np.eye(len(scale))
        return np.asarray(scale * np.sqrt(np.abs(np.linalg.inv(scaled).diagonal())))


class SignalSearch:
    """Least squares for z ≈ signal, with an unknown scale and the parameters' priors.

    `weigh` multiplies the rows of a (k, m) array by the inverse covariance of the errors.
    """

    def __init__(self, at: SignalAt, z: Array, weigh: Callable[[Array], Array]) -> None:
        self._at, self._z, self._weigh = at, z, weigh
        self._free, self._priors = at.signal.free, list(at.signal.priors.values())
        self._typical = np.array(at.signal.typical)
        self._rng = np.random.default_rng(0)
        self._least = 1e-26 * abs(float(z @ weigh(z[None])[0])) + 1e-300

    def optima(self, known: Array | None = None) -> list[Optimum]:
        """Return the separate optima, best first. `known` are rows of values worth a climb."""
        with np.errstate(all="ignore"):
            starts = [self._typical[None, self._free], *([] if known is None else [known])]
            found = _merged(self._climbed(np.vstack(starts)))
            rough = [i for i in range(len(self._free)) if not self._is_linear(i)]
            if rough or len(self._free) > 1:
                drawn = self._best(self._draws(_DRAWS * len(self._free)), _HOPEFUL)
                found = _merged(found + self._climbed(drawn))
            for _ in range(_MOST_PASSES if rough and found else 0):
                before, left = found[0].cost, self._z - self._at(self.theta(found[0].values))
                series = np.array([self._z, left])
                cycles = _cycles(self._at, np.vstack([series, self._weigh(series)]))
                for i in rough:
                    found = _merged(found + self._scanned(found[0].values, i, cycles))
                if found[0].cost > before - 2 or len(rough) == 1:
                    break
            if rough and found and len(self._free) > 1:
                # A change of sign or of phase may give the same curve.
                best = found[0]
                held = [int((best.precision.diagonal() * self._widths(best.values) ** 2).argmax())]
                restarts = self._restarts(best.values, held, _RESTARTS)
                found = _merged(found + self._climbed(restarts, held))
            return found

    def theta(self, values: Array) -> Array:
        """Return all the signal's parameters, given the free ones."""
        theta = self._typical.copy()
        theta[self._free] = values
        return theta

    def _draws(self, count: int) -> Array:
        return np.column_stack([p.value(self._rng.standard_normal(count)) for p in self._priors])

    def _scores(self, values: Array) -> Array:
        return np.stack([p.score(x) for p, x in zip(self._priors, values.T, strict=True)], axis=-1)

    def _widths(self, values: Array) -> Array:
        return np.stack([p.width(x) for p, x in zip(self._priors, values.T, strict=True)], axis=-1)

    def _is_linear(self, i: int) -> bool:
        values = np.repeat(self._draws(1), 3, axis=0)
        x = values[:, i] = self._priors[i].value(np.array([-1.3, 0.2, 1.1]))
        try:
            first, middle, last = (self._at(self.theta(row)) for row in values)
        except FunctionError:
            return False
        bend = first + (last - first) * (x[1] - x[0]) / (x[2] - x[0]) - middle
        return bool(np.abs(bend).max() < 1e-7 * np.abs(last - first).max())

    def _grams(self, values: Array, moving: Indices) -> Array:
        """Return the weighted products of the derivatives in `moving`, and then the residual.

        A row of `values` at which the function fails has an infinite residual.
        """
        size, grams = len(moving) + 1, []
        step = max(1, _BLOCK // (size * len(self._z)))
        for start in range(0, len(values), step):
            block = values[start : start + step]
            vectors, failed = np.zeros((len(block), size, len(self._z))), np.zeros(len(block), bool)
            for i, theta in enumerate(map(self.theta, block)):
                try:
                    here = self._at(theta)
                    vectors[i, :-1] = self._at.jacobian(theta, here, self._free[moving])
                    vectors[i, -1] = self._z - here
                except FunctionError:
                    failed[i] = True
            gram = (
                vectors @ self._weigh(vectors.reshape(-1, len(self._z))).reshape(vectors.shape).mT
            )
            failed |= ~np.isfinite(gram).all(axis=(1, 2))
            gram[failed] = np.diag([*np.ones(size - 1), np.inf])
            grams.append(gram)
        return np.concatenate(grams)

    def _cost(self, squares: Array, scores: Array) -> Array:
        misfit = len(self._z) * np.log(np.maximum(squares, self._least))
        return np.asarray(misfit + np.vecdot(scores, scores)) / 2

    def _costs(self, values: Array) -> Array:
        return self._cost(self._grams(values, np.empty(0, np.intp))[:, 0, 0], self._scores(values))

    def _best(self, values: Array, count: int) -> Array:
        return np.asarray(values[np.argsort(self._costs(values))[:count]])

    def _restarts(self, values: Array, held: list[int], count: int) -> Array:
        """Return the best few draws from the prior, in which those `held` keep their values."""
        draws = self._draws(3 * count)
        draws[:, held] = values[held]
        return self._best(draws, count)

    def _scanned(self, values: Array, i: int, cycles: list[tuple[Array, float]]) -> list[Optimum]:
        """Try many values of one parameter, and climb from the few that promise most."""
        prior, others = self._priors[i], np.delete(np.arange(len(values)), i)

        def costs(x: Array) -> Array:
            rows = np.tile(values, (len(x), 1))
            rows[:, i] = x
            return self._cost(_left_over(self._grams(rows, others)), prior.score(x)[:, None])

        x, steps = _candidates(prior, cycles)
        hopeful = np.argsort(first := costs(x))[:_HOPEFUL]
        x, steps, middle = x[hopeful], steps[hopeful], first[hopeful]
        # Far from the origin of time, a phase cannot make up for a period that is slightly wrong.
        for _ in range(3):
            below, above = costs(x - steps), costs(x + steps)
            move = np.nan_to_num((below - above) / (2 * np.abs(below + above - 2 * middle)))
            tried = costs(moved := x + steps * np.clip(move, -2, 2))
            x, middle, steps = np.where(tried < middle, moved, x), np.fmin(tried, middle), steps / 4
        starts = []
        for value in x[middle < middle.min() + MARGIN]:
            here = np.where(np.arange(len(values)) == i, value, values)
            starts += [here[None], self._restarts(here, [i], 2)]
        return self._climbed(np.vstack(starts), [i]) if starts else []

    def _climbed(self, values: Array, held: Sequence[int] = ()) -> list[Optimum]:
        """Climb from each row, at first with some parameters `held`."""
        every = np.arange(len(self._free))
        if held and len(every) > len(held):
            values = self._gauss_newton(values, np.delete(every, held))[0]
        found = zip(*self._gauss_newton(values, every), strict=True)
        return [Optimum(*each) for each in found if np.isfinite(each[2])]

    def _gauss_newton(self, values: Array, moving: Indices) -> tuple[Array, Array, Array]:
        """Return where each row ends, the precision there, and the cost."""
        values, count, size = values.copy(), len(values), len(moving)
        precision, costs = np.zeros((count, size, size)), np.full(count, np.inf)
        active, reach = np.arange(count), np.ones(count)
        low, high = (np.array([p.values[end] for p in self._priors]) for end in (0, -1))
        for _ in range(_MOST_STEPS):
            here = values[active]
            grams, scores = self._grams(here, moving), self._scores(here)
            costs[active], widths = self._cost(grams[:, -1, -1], scores), self._widths(here)
            weights = len(self._z) / np.maximum(grams[:, -1, -1], self._least)
            # In units of the prior's width, the prior adds the identity.
            units = widths[:, moving]
            bend = weights[:, None, None] * grams[:, :-1, :-1] * units[:, None] * units[..., None]
            bend = np.nan_to_num(bend) * (1 + 1e-13 * np.eye(size)) + np.eye(size)
            pull = np.nan_to_num(weights[:, None] * grams[:, :-1, -1] * units) - scores[:, moving]
            step = np.linalg.solve(bend, pull[..., None])[..., 0]
            precision[active] = bend / units[:, None] / units[..., None]

            promise = np.vecdot(step, pull)
            hopeless = costs[active] - 4 * promise > costs.min() + MARGIN
            trying = np.flatnonzero((promise > 0.01) & np.isfinite(costs[active]) & ~hopeless)
            step *= units * np.minimum(1, _LONGEST_STEP / np.abs(step).max(axis=1, keepdims=True))
            improved = np.zeros(len(active), bool)
            for _ in range(_MOST_SHORTENINGS):
                if not len(trying):
                    break
                rows, trial = active[trying], here[trying]
                trial[:, moving] += reach[rows, None] * step[trying]
                new = self._costs(trial := np.clip(trial, low, high))
                better = new < costs[rows]
                improved[trying] = new < costs[rows] - 0.003
                values[rows[better]], costs[rows[better]] = trial[better], new[better]
                reach[rows] = np.where(better, np.minimum(2 * reach[rows], 1), reach[rows] / 4)
                trying = trying[~better]
            if not len(active := active[improved]):
                break
        return values, precision, costs


def _merged(optima: list[Optimum]) -> list[Optimum]:
    kept: list[Optimum] = []
    for optimum in sorted(optima, key=lambda optimum: optimum.cost):
        if not any(other.is_near(optimum.values) for other in kept):
            kept.append(optimum)
    return [optimum for optimum in kept[:_MOST_FITS] if optimum.cost < kept[0].cost + MARGIN]


def _left_over(grams: Array) -> Array:
    """Return the squared residual that regression on the derivatives would leave."""
    scale = np.sqrt(np.abs(grams[:, :-1, :-1].diagonal(axis1=1, axis2=2))) + 1e-150
    products = grams[:, :-1, :-1] / scale[:, None] / scale[..., None]
    pull = grams[:, :-1, -1] / scale
    solved = np.linalg.solve(products + 1e-8 * np.eye(scale.shape[1]), pull[..., None])[..., 0]
    return np.asarray(grams[:, -1, -1] - np.vecdot(pull, solved))


def _cycles(at: SignalAt, series: Array) -> list[tuple[Array, float]]:
    """Return rankings of the frequencies in each series, each with the width of a peak."""
    rankings = []
    for column, x in zip(at.signal.columns, at.points.T, strict=True):
        gaps = np.diff(np.unique(x))
        if column.levels or len(gaps) < 8:
            continue
        gap, span, steps = float(np.median(gaps)), float(np.ptp(x)), gaps / gaps.min()
        is_even = np.abs(steps - np.round(steps)).max() < 1e-3
        highest = 2 / gaps.min() if is_even else np.clip(_MOST_CYCLES / span, 2 / gap, 256 / gap)
        for one in series:
            for peaks in periodogram(x, one, gap, highest):
                ranked = peaks.frequencies[np.argsort(-peaks.gains)[:_RANKED]]
                # At even times, the aliases of one peak would crowd out all the others.
                rankings += [(ranked, 1 / span), (ranked[ranked < 0.5 / gap], 1 / span)]
    return rankings


def _candidates(prior: Quantiles, cycles: list[tuple[Array, float]]) -> tuple[Array, Array]:
    """Return values to try for a parameter, and how far each may be from an optimum."""
    values = [prior.value(_SCAN)]
    steps = [prior.width(values[0]) / 50]
    low, high = prior.value(np.array([-4.5, 4.5]))
    for law, (ranked, width) in product(_LAWS, cycles):
        implied = law(ranked)
        chosen = np.flatnonzero((implied > low) & (implied < high))[:_PEAKS]
        values.append(implied[chosen])
        steps.append(np.abs(law(ranked[chosen] + width / 12) - implied[chosen]))
    distinct, places = np.unique(np.concatenate(values), return_index=True)
    sizes = np.concatenate(steps)[places]
    apart = np.append(True, np.diff(distinct) > 2 * np.minimum(sizes[1:], sizes[:-1]))
    return distinct[apart], sizes[apart]
