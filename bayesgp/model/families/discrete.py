"""Families of whole numbers, whose log likelihood is concave in f."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.families.base import Family, Fault, LinkScale, Tilted
from bayesgp.model.families.given import Given
from bayesgp.model.families.quadrature import (
    REACH,
    graded_nodes,
    normal_nodes,
    normalised,
    stepped_nodes,
)
from bayesgp.model.priors import Prior, between

LARGEST_COUNT = 1e12
"""Above this, rounding spoils the third decimal of a log probability."""

_PLAIN_RULES = ((0.3, 5), (1.0, 14))
"""If f's sd is at most this share of the likelihood's width, this many plain nodes suffice."""


@dataclass(frozen=True, repr=False)
class Discrete(Family):
    """A subclass gives the likelihood, its curvature, and y's distribution for a known f."""

    is_discrete = True

    @abstractmethod
    def curvature(self, y: Array, f: Array, given: Given) -> Array:
        """Return minus the second derivative of log p(y | f)."""

    @abstractmethod
    def tail_given(self, y: Array, f: Array, given: Given, sign: float) -> Array:
        """Return `tail` for a known f, and a whole y from 0 to below `most`."""

    def size(self, given: Given) -> Any:
        return 1.0 if given.column is None else given.column

    def most(self, given: Given) -> Any:
        """Return the largest possible y."""
        return np.inf

    def faults(self, y: Array, given: Given) -> Iterator[Fault]:
        yield y < 0, "is negative, so it is not a count", "Correct it, or mark it as missing."
        remedy = (
            "Give the counts themselves, with any exposure or trials in a column of their own. "
            'For other positive values, use bg.Normal("log").'
        )
        yield y != np.floor(y), "is not a whole number", remedy
        yield y > LARGEST_COUNT, "is too large to count", 'Use bg.Normal("log").'

    def on_link(self, y: Array, given: Given) -> Array:
        return self.guess(y, given)[0]

    def link_scale(self, y: Array, given: Given) -> LinkScale:
        f, variance = self.guess(y, given)
        sizes = np.broadcast_to(self.size(given), y.shape)
        pooled, spread = self.guess(y.sum(keepdims=True), replace(given, column=sizes.sum()))
        # Small counts hardly show how much f varies, so their scale has a floor.
        sd = np.hypot(f.std(), min(0.5, np.sqrt(variance.mean())))
        return LinkScale(float(pooled[0]), float(sd), float(spread[0] * len(y)))

    def amplitude_prior(self, scale: float) -> Prior:
        # Narrower than for a plain response: f is in an exponent.
        return between(scale / 10, 4 * scale)

    def mean_width(self, scale: float) -> float:
        return 4 * scale

    def tilted(self, y: Array, mean: Array, variance: Array, given: Given, nodes: int) -> Tilted:
        variance = np.maximum(variance, 1e-24 * (1 + mean**2))

        def height(f: Array) -> Array:
            return np.asarray(self.log_kernel(y, f, given) - (f - mean) ** 2 / (2 * variance))

        knee, spread = self.guess(y, given)
        peak, sd = self._peak(y, mean, variance, given, knee, spread)
        # The log is concave, so one Newton step gives ends that are sure to hold all the mass.
        f = peak + sd * np.array([[-REACH], [0.0], [REACH]])
        heights, ends = height(f), f[::2]
        slopes = self.slope(y, ends, given) - (ends - mean) / variance
        low, high = ends - (heights[::2] - heights[1] + REACH**2 / 2) / slopes
        f, spacing = graded_nodes(low, high, knee, np.sqrt(np.minimum(spread, 1)), nodes)
        weights, log_mass = normalised(height(f) + np.log(spacing))
        log_mass += self.log_constant(y, given) - np.log(2 * np.pi * variance) / 2
        # Regressing the slope on f gives the precision, with no difference of two variances.
        centre, slopes = (weights * f).sum(axis=0), self.slope(y, f, given)
        slope, f = (weights * slopes).sum(axis=0), f - centre
        weights *= f
        precision = -(weights * (slopes - slope)).sum(axis=0) / (weights * f).sum(axis=0)
        return Tilted(log_mass, centre, slope, precision)

    def _peak(
        self, y: Array, mean: Array, variance: Array, given: Given, knee: Array, spread: Array
    ) -> tuple[Array, Array]:
        """Return roughly where the tilted density peaks, and the sd that its curvature implies."""
        f = mean + (knee - mean) * variance / (variance + spread)
        radius, last = np.full(f.shape, 2.0), 0.0
        for _ in range(200):
            bend = self.curvature(y, f, given) + 1 / variance
            step = (self.slope(y, f, given) - (f - mean) / variance) / bend
            # Down an exponential wall, each step is 1 however far there is to go.
            if not (step * step * bend > 0.25).any():
                return f + step, bend**-0.5
            radius *= np.where(step * last < 0, 0.4, 1.3)
            last = np.minimum(np.maximum(step, -radius), radius)
            f = f + last
        return f, bend**-0.5

    def log_density(self, y: Array, mean: Array, variance: Array, given: Given) -> Array:
        possible = np.where((y >= 0) & (y <= np.minimum(self.most(given), 1e30)), np.floor(y), 0)
        log_mass = self.tilted(possible, mean, variance, given, 48).log_mass
        return np.where(y == possible, np.minimum(log_mass, 0), -np.inf)

    def tail(self, y: Array, mean: Array, variance: Array, given: Given, sign: Any) -> Array:
        y, most = np.broadcast_to(np.floor(y), mean.shape), self.most(given)
        given = given.apply(lambda values: np.broadcast_to(values, mean.shape))
        left, result = (y >= 0) & (y < np.minimum(most, 1e100)), 1.0 * ((y < 0) == (sign < 0))
        knee, spread = self.guess(np.where(left, y + 0.5, 0), given)
        width = np.sqrt(np.minimum(spread, 1))
        for ratio, count in (*_PLAIN_RULES, (np.inf, 0)):
            if len(rows := np.flatnonzero(left & (variance <= (ratio * width) ** 2))):
                normal, left[rows] = (mean[rows], variance[rows]), False
                f, weights = (
                    normal_nodes(*normal, count)
                    if count
                    else stepped_nodes(*normal, knee[rows], width[rows], 48)
                )
                each = self.tail_given(y[rows], f, given.apply(itemgetter(rows)), sign)
                result[rows] = (weights * each).sum(axis=0)
        return np.asarray(result)

    def outside(self, y: Array, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        return self.tail(y - 1, mean, variance, given, 1), self.tail(y, mean, variance, given, -1)
