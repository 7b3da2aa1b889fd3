"""A weighted mixture of a family's distributions at each of m points.

Every summary is a sum over the components, so they can be visited a block at a time and need
never be in memory together.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import ndtri

from bayesgp.arrays import Array, Indices
from bayesgp.model.families import Family, Given, Marginals

type Summary = Callable[[Marginals, Array], Array]
"""Maps a block of components, (components, m), and their weights to an array."""

_WIDEST_AXIS = 750.0
"""Beyond this, a logarithm or a logit stands for the end of y's range."""


def _sum(weights: Array, values: Array) -> Array:
    """Add up weighted rows. BLAS would round a point differently for its place among the others."""
    return np.asarray((weights[:, None] * values).sum(axis=0))


@dataclass(frozen=True)
class Mixture:
    """`visit` applies a summary to each block and yields the results. The weights add up to one."""

    family: Family
    visit: Callable[[Summary], Iterable[Array]]

    @cached_property
    def moments(self) -> Array:
        """Three rows: the mean, the mean of the variances, and the variance of the means."""
        with np.errstate(all="ignore"):
            moments = self._pooled(Marginals.moments)
        return np.where(np.isnan(moments), np.inf, moments)

    def _pooled(self, moments: Callable[[Marginals], tuple[Array, Array]]) -> Array:
        def block(marginals: Marginals, weights: Array) -> Array:
            with np.errstate(all="ignore"):  # A heavy tail may have no moments.
                means, variances = moments(marginals)
                size, shares = np.full(means.shape[1], weights.sum()), weights / weights.sum()
                mean = _sum(shares, means)
                between = _sum(shares, (means - mean) ** 2)
                return np.array([mean, _sum(shares, variances), between, size])

        def pool(a: Array, b: Array) -> Array:
            share, gap = b[3] / (a[3] + b[3]), b[0] - a[0]
            pooled = a + share * (b - a)
            pooled[2] += share * (1 - share) * gap**2
            pooled[3] = a[3] + b[3]
            return np.asarray(pooled)

        return reduce(pool, self.visit(block))[:3]

    def _mean_of(self, each: Callable[[Marginals], Array]) -> Array:
        return np.asarray(sum(self.visit(lambda block, weights: _sum(weights, each(block)))))

    def noise(self) -> Array:
        """Return the mean of the variance that would remain if f were known."""
        return self._mean_of(Marginals.noise)

    def above(self, threshold: Array) -> Array:
        """Return the probability of exceeding `threshold`."""
        return np.minimum(self._mean_of(lambda block: block.tail(threshold, -1)), 1)

    def log_density(self, y: Array) -> Array:
        """Return the log density, or the log mass, at `y`."""
        # Not SciPy's logsumexp: it looks at JAX, and PyMC's lazy import of that is not safe to
        # trigger from several threads.
        blocks = self.visit(
            lambda block, weights: np.logaddexp.reduce(
                block.log_density(y) + np.log(weights)[:, None]
            )
        )
        return np.asarray(reduce(np.logaddexp, blocks))

    def quantiles(self, probabilities: Array) -> Array:
        """Solve the distribution function for each probability. Return (probabilities, m)."""
        if self.family.is_discrete:
            return self._whole_quantiles(probabilities[:, None])
        return self._real_quantiles(probabilities[:, None])

    def _whole_quantiles(self, p: Array) -> Array:
        """Find the least count whose distribution function reaches p, by bisection."""
        mean, sd = self.moments[0], np.sqrt(self.moments[1:].sum(axis=0))
        with np.errstate(invalid="ignore"):  # Cantelli's inequality brackets any quantile.
            low = np.fmax(np.floor(mean - 1.01 * sd * np.sqrt((1 - p) / p)) - 1, -1)
            high = np.fmin(np.ceil(mean + 1.01 * sd * np.sqrt(p / (1 - p))), 1e100)
        for row, probability in enumerate(p):
            while (points := np.flatnonzero(high[row] - low[row] > 1 + 1e-12 * high[row])).size:
                a, b = low[row, points], high[row, points]
                middle = np.floor(np.where(b > 9 * (a + 2), np.sqrt((a + 2) * b), (a + b) / 2))
                reached = self._at_most(middle, points) >= probability
                low[row, points] = np.where(reached, a, middle)
                high[row, points] = np.where(reached, middle, b)
        return np.asarray(high)

    def _at_most(self, y: Array, points: Indices) -> Array:
        return self._mean_of(lambda block: block.take(points).tail(y, 1))

    def _real_quantiles(self, probabilities: Array) -> Array:
        """Run Newton's method on the probit scale, where the function is nearly straight.

        It falls back on bisection. An upper quantile is the lower one of the mirrored mixture.
        """
        axis = self.family.link.axis
        rough = self._pooled(lambda block: (block.mean, block.variance + block.given.noise))
        sign = np.where(probabilities > 0.5, -1.0, 1.0)
        target = ndtri(np.minimum(probabilities, 1 - probabilities))
        sd = np.sqrt(rough[1:].sum(axis=0))
        x = sign * rough[0] + sd * target
        limit, unsolved = _WIDEST_AXIS if axis.name else np.inf, np.ones(x.shape, bool)
        low, high = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
        for iteration in range(200):
            if not (points := np.flatnonzero(unsolved.any(axis=0))).size:
                break
            here = np.s_[:, points]
            below, density = self._distribution(sign * x[here], sign[:, 0], points)
            with np.errstate(all="ignore"):
                probit = ndtri(below)
                error = probit - target
                newton = x[here] - error * np.exp(-(probit**2) / 2) / density
                low[here] = np.where(error < 0, x[here], low[here])
                high[here] = np.where(error > 0, x[here], high[here])
                # Until the quantile is bracketed, steps may only double.
                reach = sd[points] * 2.0 ** min(iteration, 100)
                start = np.where(np.isinf(low[here]), x[here] - 2 * reach, low[here])
                end = np.where(np.isinf(high[here]), x[here] + 2 * reach, high[here])
            inside = (start <= newton) & (newton <= end) & (iteration < 20)
            close = np.abs(error) < 1e-8
            step = np.where(inside, newton, np.where(close, x[here], (start + end) / 2))
            step = np.clip(step, -limit, limit)
            moving = unsolved[here] & (step != x[here])
            x[here], unsolved[here] = np.where(moving, step, x[here]), moving & ~close
        return np.asarray(axis.inverse(sign * x, Given()))

    def _distribution(self, x: Array, signs: Array, points: Indices) -> Array:
        """Return each sign's tail at x on the axis, and √(2π) times the density there."""
        axis = self.family.link.axis
        y = axis.inverse(x, Given())

        def both(block: Marginals, weights: Array) -> Array:
            block = block.take(points) if len(points) < block.mean.shape[1] else block
            block = replace(block, given=replace(block.given, column=None))  # Not censored.
            tails = [_sum(weights, block.tail(*row)) for row in zip(y, signs, strict=True)]
            logs = (np.maximum(block.log_density(row), -700) for row in y)
            return np.array([tails, [_sum(weights, np.exp(each)) for each in logs]])

        result = np.asarray(sum(self.visit(both)))
        result[1] *= np.sqrt(2 * np.pi) * axis.derivatives(x, Given())[0]
        return result
