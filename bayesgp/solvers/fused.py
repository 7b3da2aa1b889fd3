"""Sums of Matérn and RBF terms over runs of pairs, in one compiled pass that stores no pair.

A *run* pairs one point with consecutive others. A *feature* is a column of one term: warped, and
divided by that term's lengthscale. Only the features depend on theta, and they have n entries.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.model.kernels.base import LARGEST_EXPONENT
from bayesgp.model.kernels.warp import bent, bent_by_bend
from bayesgp.solvers.compiled import compiled
from bayesgp.solvers.replicates import distinct_rows

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "nnan"},
    "_nrt": False,
}
_LANES = 32
"""Runs are padded to a multiple of this, so that no loop ends with a scalar remainder."""
_SERIES = tuple(1 / math.factorial(order) for order in range(13, -1, -1))
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
"""Their sum is log 2, and the first has few enough digits that its multiples are exact."""


class Terms(NamedTuple):
    """What the loops need to know of each term.

    `first` is its first feature, `forms` its `Elementary.exponential`, and `groups` its row of
    `labels` or −1. For a feature z, `rising` and `falling` hold exp(±z) if `is_separable`.
    """

    first: Indices
    forms: Array
    groups: Indices
    labels: Array
    variances: Array
    is_separable: Any
    features: Array
    rising: Array
    falling: Array


class Fused:
    """K over `runs`, whose rows are a point of X, the first of its partners, and their number."""

    def __init__(self, covariance: Covariance, X: Array, runs: Indices) -> None:
        X = np.pad(X, ((0, _LANES), (0, 0)), mode="edge")
        self.runs = runs
        self._amplitudes = np.array([term.amplitude for term in covariance.terms])
        first, forms, groups, features = [0], [], [], []
        labels: list[Indices] = []
        for term in covariance.terms:
            curves = [factor for factor in term.factors if not factor.kernel.separates]
            places = [factor.places[0] for factor in term.factors if factor.kernel.separates]
            features += [(f, column) for f in curves for column in range(len(f.places))]
            first.append(len(features))
            forms.append(curves[0].kernel.exponential if curves else (2, 0, 0))
            groups.append(len(labels) if places else -1)
            labels += [distinct_rows(X[:, places])[1]] if places else []
        self._first, self._forms = np.array(first), np.array(forms, float)
        self._groups, self._labels = np.array(groups), np.array(labels, float).reshape(-1, len(X))
        self._is_single = (np.diff(first) == 1) & (self._forms[:, 0] == 1)
        self._leading = np.minimum(first[:-1], len(features) - 1)

        scales = [factor.kernel.scale_of(column) for factor, column in features]
        starts = [factor.slots.start for factor, _ in features]
        self._lengthscales = np.add(starts, [element for element, _ in scales])
        self._multiples = np.array([multiple for _, multiple in scales])
        self._lay_out_columns(X, features)

    def _lay_out_columns(self, X: Array, features: list[Any]) -> None:
        """List each column under each of its warps once, with the learnt ones first."""
        sources = [(f.places[column], f.warp_of(f.places[column])) for f, column in features]
        learnt = {(p, warp): warp for p, warp in sources if warp and warp.slot is not None}
        distinct = list(dict.fromkeys([*learnt, *sources]))
        self._sources = np.array([distinct.index(source) for source in sources])
        self._bends = np.array([warp.slot for warp in learnt.values()], np.intp)
        self._spans = np.array([warp.column.span for warp in learnt.values()])[:, None]
        shares = [warp.share(X[:, place]) for (place, _), warp in learnt.items()]
        self._shares = np.reshape(shares, (-1, len(X)))
        self._columns = np.zeros((len(distinct), len(X)))
        for row, (place, warp) in enumerate(distinct[len(learnt) :], len(learnt)):
            x = X[:, place]
            self._columns[row] = warp(x, np.empty(0)) if warp else x - x[0]

    def terms(self, theta: Array) -> Terms:
        """Return what the loops need for one theta, or for each row of several."""
        columns = np.tile(self._columns, (*theta.shape[:-1], 1, 1))
        if learnt := len(self._bends):
            bends = theta[..., self._bends, None]
            columns[..., :learnt, :] = self._spans * bent(self._shares, bends)
        rates = self._multiples / theta[..., self._lengthscales]
        features = columns.take(self._sources, axis=-2) * rates[..., None]
        rising = falling = features
        is_separable = np.tile(self._is_single, (*theta.shape[:-1], 1))
        if self._is_single.any():
            # Along one column, exp(−|z − z′|) is a product of two numbers that belong to points.
            is_near = np.abs(features).max(axis=-1) < LARGEST_EXPONENT
            is_separable &= is_near[..., self._leading]
            rising = np.exp(features * is_near[..., None])
            falling = 1 / rising
        shared = self._first, self._forms, self._groups, self._labels
        variances = theta.take(self._amplitudes, axis=-1) ** 2
        return Terms(*shared, variances, is_separable, features, rising, falling)

    def evaluate(self, theta: Array, out: Array) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        fill(self.terms(theta), self.runs, np.empty((3, self._columns.shape[1])), out)
        return partial(self.pullback, theta)

    def pullback(self, theta: Array, weights: Array) -> Array:
        """Return ∇θ Σ w·k."""
        terms, columns = self.terms(theta), self._columns
        amplitudes, lengthscales = theta[self._amplitudes], theta[self._lengthscales]
        shifts, rates = np.zeros_like(columns), (self._multiples / lengthscales)[:, None]
        if learnt := len(self._bends):
            shifts[:learnt] = self._spans * bent_by_bend(self._shares, theta[self._bends, None])
        sums = np.zeros(len(amplitudes)), np.zeros(len(rates)), np.zeros(len(rates))
        work = np.empty((3, columns.shape[1]))
        _gradients(terms, self.runs, shifts[self._sources] * rates, weights, work, sums)
        by_variance, by_stretch, by_shift = sums
        gradient = np.bincount(self._amplitudes, 2 * amplitudes * by_variance, len(theta))
        gradient += np.bincount(self._lengthscales, by_stretch / lengthscales, len(theta))
        gradient[self._bends] -= np.bincount(self._sources, by_shift, learnt)[:learnt]
        return np.asarray(gradient, float)


@numba.njit(forceinline=True, error_model="numpy", fastmath={"contract", "nnan"})  # type: ignore[untyped-decorator]
def _decay(u: float) -> Any:
    """Return exp(−u) to within an ulp, in a form that LLVM can vectorise, as it cannot `exp`."""
    halvings = np.floor(u * (1 / math.log(2)) + 0.5)
    rest = (halvings * _LOG_2_HIGH - u) + halvings * _LOG_2_LOW
    total = 0.0
    for coefficient in _SERIES:
        total = total * rest + coefficient
    return total * np.int64((1023 - np.int32(halvings)) << 52).view(np.float64)


@numba.njit(forceinline=True, **_OPTIONS)  # type: ignore[untyped-decorator]
def _distances(terms: Any, term: int, point: int, start: int, u: Any, decay: Any) -> None:
    """Set u and exp(−u) for one term along one run, with zero for pairs in different groups."""
    count, first = len(u), terms.first[term]
    if terms.is_separable[term]:
        z, own = terms.features[first, start:], terms.features[first, point]
        rising, falling = terms.rising[first, start:], terms.falling[first, start:]
        up, down = terms.rising[first, point], terms.falling[first, point]
        for j in range(count):
            u[j] = abs(z[j] - own)
            decay[j] = min(rising[j] * down, falling[j] * up) if u[j] else 1.0
    else:
        for j in range(count):
            u[j] = 0.0
        for feature in range(first, terms.first[term + 1]):
            z, own = terms.features[feature, start:], terms.features[feature, point]
            for j in range(count):
                u[j] += (z[j] - own) ** 2
        if terms.forms[term, 0] == 1:
            for j in range(count):
                u[j] = np.sqrt(u[j])
        for j in range(count):
            u[j] = min(u[j], LARGEST_EXPONENT)
            decay[j] = _decay(u[j])
    group = terms.groups[term]
    if group >= 0:
        labels, own = terms.labels[group, start:], terms.labels[group, point]
        for j in range(count):
            decay[j] = decay[j] if labels[j] == own else 0.0


@compiled(**_OPTIONS)
def fill(terms: Any, runs: Any, work: Any, out: Any) -> None:
    """Write the sum of the terms for each pair."""
    done = 0
    for run in range(len(runs)):
        point, start, length = runs[run, 0], runs[run, 1], runs[run, 2]
        count = -(-length // _LANES) * _LANES
        u, decay, total = work[0, :count], work[1, :count], work[2, :count]
        for j in range(count):
            total[j] = 0.0
        for term in range(len(terms.variances)):
            _distances(terms, term, point, start, u, decay)
            variance = terms.variances[term]
            linear, square = variance * terms.forms[term, 1], variance * terms.forms[term, 2]
            for j in range(count):
                total[j] += (variance + u[j] * (linear + square * u[j])) * decay[j]
        own = out[done:]
        for j in range(length):
            own[j] = total[j]
        done += length


@compiled(**_OPTIONS)
def _gradients(terms: Any, runs: Any, shifts: Any, weights: Any, work: Any, sums: Any) -> None:
    """Add up Σ w·k / variance by term, and Σ w·g·Δz² and Σ w·g·Δz·Δshift by feature z.

    Here ∂k/∂Δz = −g·Δz.
    """
    by_variance, by_stretch, by_shift = sums
    done = 0
    for run in range(len(runs)):
        point, start, length = runs[run, 0], runs[run, 1], runs[run, 2]
        count = -(-length // _LANES) * _LANES
        u, pull, w, given = work[0, :count], work[1, :count], work[2, :count], weights[done:]
        for j in range(length):
            w[j] = given[j]
        for j in range(length, count):
            w[j] = 0.0
        done += length
        for term in range(len(by_variance)):
            _distances(terms, term, point, start, u, pull)
            power, linear, square = terms.forms[term, 0], terms.forms[term, 1], terms.forms[term, 2]
            is_jagged = power == 1 and linear == 0
            constant = 2.0 if power == 2 else 1.0 if is_jagged else linear - 2 * square
            total = 0.0
            for j in range(count):
                weighted = w[j] * pull[j]
                total += weighted * (1 + u[j] * (linear + square * u[j]))
                pull[j] = weighted * (constant + square * u[j])
            by_variance[term] += total
            for j in range(count if is_jagged else 0):
                pull[j] /= max(u[j], 1e-30)
            for feature in range(terms.first[term], terms.first[term + 1]):
                z, own = terms.features[feature, start:], terms.features[feature, point]
                shift, own_shift = shifts[feature, start:], shifts[feature, point]
                stretched, shifted = 0.0, 0.0
                for j in range(count):
                    difference = z[j] - own
                    stretched += pull[j] * difference * difference
                    shifted += pull[j] * difference * (shift[j] - own_shift)
                by_stretch[feature] += terms.variances[term] * stretched
                by_shift[feature] += terms.variances[term] * shifted
