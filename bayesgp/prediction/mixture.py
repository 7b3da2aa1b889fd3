"""An equal-weight mixture of normals at each of m points.

Every summary is a sum over the components, so they can be visited a block at a time and need
never be in memory together.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import ndtr, ndtri

from bayesgp.arrays import Array, Indices

type Summary = Callable[[Array, Array], Array]
"""Maps the means and sds of a block of components, each (components, m), to an array."""

_ROOT_2PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class NormalMixture:
    """`count` components. `visit` applies a summary to each block and yields the results."""

    visit: Callable[[Summary], Iterable[Array]]
    count: int

    @cached_property
    def moments(self) -> Array:
        """Three rows: the mean, the mean of the variances, and the variance of the means."""

        def block(means: Array, sds: Array) -> Array:
            size = np.full(means.shape[1], len(means))
            return np.array([means.mean(axis=0), (sds**2).mean(axis=0), means.var(axis=0), size])

        def pool(a: Array, b: Array) -> Array:
            share, gap = b[3] / (a[3] + b[3]), b[0] - a[0]
            pooled = a + share * (b - a)
            pooled[2] += share * (1 - share) * gap**2
            pooled[3] = a[3] + b[3]
            return np.asarray(pooled)

        return reduce(pool, self.visit(block))[:3]

    def above(self, threshold: Array) -> Array:
        """Return the probability of exceeding `threshold`."""
        blocks = self.visit(lambda means, sds: ndtr((means - threshold) / sds).sum(axis=0))
        return np.asarray(sum(blocks) / self.count)

    def log_density(self, y: Array) -> Array:
        """Return the log density at `y`."""

        def block(means: Array, sds: Array) -> Array:
            # Not SciPy's logsumexp: it looks at JAX, and PyMC's lazy import of that is not
            # safe to trigger from several threads.
            each = -(((y - means) / sds) ** 2) / 2 - np.log(sds)
            return np.asarray(np.logaddexp.reduce(each))

        return np.asarray(reduce(np.logaddexp, self.visit(block)) - np.log(self.count * _ROOT_2PI))

    def quantiles(self, probabilities: Array) -> Array:
        """Solve the distribution function for each probability. Return (probabilities, m).

        Newton's method runs on the probit scale, where the function is nearly straight, and
        falls back on bisection. An upper quantile is the lower one of the mirrored mixture.
        """
        mean, sd = self.moments[0], np.sqrt(self.moments[1:].sum(axis=0))
        sign = np.where(probabilities > 0.5, -1.0, 1.0)[:, None]
        p = np.minimum(probabilities, 1 - probabilities)[:, None]
        # Cantelli's inequality brackets a quantile of any distribution.
        low, high = sign * mean - sd * np.sqrt((1 - p) / p), sign * mean + sd * np.sqrt(p / (1 - p))
        x, unsolved = sign * mean + sd * ndtri(p), np.ones(low.shape, bool)
        for iteration in range(200):
            if not (points := np.flatnonzero(unsolved.any(axis=0))).size:
                break
            here = np.s_[:, points]
            below, density = self._distribution(x[here], sign, points)
            with np.errstate(all="ignore"):
                probit = ndtri(below)
                error = probit - ndtri(p)
                newton = x[here] - error * np.exp(-(probit**2) / 2) / density
            low[here] = np.where(error < 0, x[here], low[here])
            high[here] = np.where(error > 0, x[here], high[here])
            inside = (low[here] <= newton) & (newton <= high[here]) & (iteration < 20)
            close, middle = np.abs(error) < 1e-8, (low[here] + high[here]) / 2
            step = np.where(inside, newton, np.where(close, x[here], middle))
            moving = unsolved[here] & (step != x[here])
            x[here], unsolved[here] = np.where(moving, step, x[here]), moving & ~close
        return np.asarray(sign * x)

    def _distribution(self, x: Array, sign: Array, points: Indices) -> Array:
        """Return the (mirrored) distribution function at x, and √(2π) times the density."""

        def block(means: Array, sds: Array) -> Array:
            if len(points) < means.shape[1]:
                means, sds = means[:, points], sds[:, points]
            z = (x[:, None] - sign[:, None] * means) / sds
            bell = np.exp(-(np.minimum(np.abs(z), 37) ** 2) / 2)
            return np.array([ndtr(z).sum(axis=1), (bell / sds).sum(axis=1)])

        return np.asarray(sum(self.visit(block)) / self.count)
