"""Increasing maps g from y's units to the scale of f."""

from typing import Any

import numpy as np
from scipy.special import expit

from bayesgp.arrays import Array
from bayesgp.model.families.given import Given
from bayesgp.model.families.quadrature import normal_nodes, stepped_nodes

_LARGEST_LOG = 300.0
"""Squares of values up to exp(300) are still finite."""


class Transform:
    """The identity. `xp` is NumPy, or PyTensor's tensor module."""

    name: str | None = None
    words = "{}"
    """g of something, as plain text."""
    low, high = -np.inf, np.inf
    """The open range of y."""

    @property
    def axis(self) -> "Transform":
        """A map of the same range that has no parameter, on which quantiles are sought."""
        return self

    def within(self, y: Array) -> Array:
        """Move y to the nearest value that has a finite g(y)."""
        return np.clip(y, 1e-300, min(self.high - 1e-16, 1e300)) if self.name else y

    def forward(self, y: Any, given: Given, xp: Any = np) -> Any:
        """Return g(y)."""
        return y

    def log_jacobian(self, y: Any, given: Given, xp: Any = np) -> Any:
        """Return log g′(y)."""
        return 0.0

    def inverse(self, f: Any, given: Given, xp: Any = np) -> Any:
        """Return the y for which g(y) = f."""
        return f

    def derivatives(self, f: Array, given: Given) -> tuple[Array, Array]:
        """Return the first two derivatives of `inverse`."""
        return np.ones_like(f), np.zeros_like(f)

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        """Return the mean and the variance of `inverse` of a normal."""
        return mean, variance

    def _by_quadrature(self, f: Array, weights: Array, given: Given) -> tuple[Array, Array]:
        y = self.inverse(f, given)
        mean = (weights * y).sum(axis=0)
        return mean, (weights * (y - mean) ** 2).sum(axis=0)


class Log(Transform):
    """For positive values."""

    name, words, low = "log", "log {}", 0.0

    def forward(self, y: Any, given: Given, xp: Any = np) -> Any:
        return xp.log(y)

    def log_jacobian(self, y: Any, given: Given, xp: Any = np) -> Any:
        return -xp.log(y)

    def inverse(self, f: Any, given: Given, xp: Any = np) -> Any:
        return xp.exp(xp.minimum(f, _LARGEST_LOG))

    def derivatives(self, f: Array, given: Given) -> tuple[Array, Array]:
        return (y := self.inverse(f, given)), y

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        expected = self.inverse(mean + variance / 2, given)
        with np.errstate(over="ignore"):
            return expected, expected**2 * np.expm1(np.minimum(variance, _LARGEST_LOG))


class Logit(Transform):
    """For proportions."""

    name, words, low, high = "logit", "logit {}", 0.0, 1.0

    def forward(self, y: Any, given: Given, xp: Any = np) -> Any:
        return xp.log(y) - xp.log1p(-y)

    def log_jacobian(self, y: Any, given: Given, xp: Any = np) -> Any:
        return -xp.log(y) - xp.log1p(-y)

    def inverse(self, f: Any, given: Given, xp: Any = np) -> Any:
        return expit(f) if xp is np else xp.sigmoid(f)

    def derivatives(self, f: Array, given: Given) -> tuple[Array, Array]:
        slope = expit(f) * expit(-f)
        return slope, -slope * np.tanh(f / 2)

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        return self._by_quadrature(*stepped_nodes(mean, variance, 0.0, 1.5, 32), given)


class BoxCox(Transform):
    """g(y) = log m + ((y/m)^power − 1)/power, where m is y's geometric mean.

    Dividing by m keeps f's scale nearly the same for every power, so that one set of priors
    serves them all. An f below g(0) stands for y = 0.
    """

    name, words, low = "boxcox", "BoxCox({}; power)", 0.0

    @property
    def axis(self) -> Transform:
        return TRANSFORMS["log"]

    def forward(self, y: Any, given: Given, xp: Any = np) -> Any:
        power = given.own["power"]
        exponent = xp.minimum(power * (xp.log(y) - given.centre), _LARGEST_LOG)
        return given.centre + xp.expm1(exponent) / power

    def log_jacobian(self, y: Any, given: Given, xp: Any = np) -> Any:
        return given.own["power"] * (xp.log(y) - given.centre) - xp.log(y)

    def inverse(self, f: Any, given: Given, xp: Any = np) -> Any:
        power = given.own["power"]
        change = power * (f - given.centre)
        exponent = given.centre + xp.log1p(xp.maximum(change, -1 + 1e-16)) / power
        return xp.exp(xp.minimum(exponent, _LARGEST_LOG)) * (change > -1)

    def derivatives(self, f: Array, given: Given) -> tuple[Array, Array]:
        power = given.own["power"]
        base = np.maximum(1 + power * (f - given.centre), 1e-100)
        slope = self.inverse(f, given) / base
        return slope, slope * (1 - power) / base

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        return self._by_quadrature(*normal_nodes(mean, variance, 32), given)


TRANSFORMS = {each.name: each for each in (Transform(), Log(), Logit(), BoxCox())}
