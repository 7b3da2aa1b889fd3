"""Heavy-tailed noise, which outliers hardly move."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import betaln, gammaln, stdtr

from bayesgp.arrays import Array
from bayesgp.model.families.base import LinkScale
from bayesgp.model.families.continuous import Continuous
from bayesgp.model.families.given import Given
from bayesgp.model.families.quadrature import unit_grid
from bayesgp.model.priors import Prior, Setting, between

FREEDOM = Prior("LogNormal", **dict(between(0.4, 60).keywords), shift=2)
"""Above 2, so that a new observation has a standard deviation."""

_NEARLY_NORMAL = 1e7
_DROP = 11.0
"""The mixture stops where the log of its weight has fallen by this."""


@dataclass(frozen=True, repr=False)
class StudentT(Continuous):
    """g(Y) is f plus Student-t noise. The model's `noise` describes its scale, β^(−1/2).

    Parameters
    ----------
    nu
        A prior or a value for the degrees of freedom. Few mean heavy tails.
    transform, censored, power
        As for `Normal`.
    """

    nu: Setting = None
    transform: str | None = None
    censored: str | None = None
    _: KW_ONLY
    power: Setting = None

    meanings: ClassVar[dict[str, str]] = {
        "nu": "the noise's degrees of freedom: the fewer, the more outliers",
        **Continuous.meanings,
    }
    noise_words = ("StudentT(nu, F, β^(−1/2))", "heavy-tailed (Student-t)")

    def link_scale(self, y: Array, given: Given) -> LinkScale:
        z = whole = self.on_link(y, given)
        low, high = np.quantile(z, [0.1, 0.9])
        if high > low:  # Outliers must not set the scale of the priors.
            z = np.clip(z, 2 * low - high, 2 * high - low)
        centre = whole.mean() if self.transform == "boxcox" else z.mean()
        return LinkScale(float(centre), float(z.std()))

    def with_defaults(self, y: Array) -> Self:
        return replace(super().with_defaults(y), nu=self.nu or FREEDOM)

    def mixture(self, r: Array, given: Given, nodes: int) -> tuple[Array, Array]:
        # The precision is Gamma(ν/2, ν/2). Its log runs from below where r would put it, to above
        # where the prior does.
        half = np.minimum(given.own["nu"], _NEARLY_NORMAL) / 2
        reach = np.sqrt(2 * _DROP / half)
        high = np.log1p(reach + _DROP / half)
        low = -np.log1p(r**2 / (2 * half)) - reach / 2 - np.maximum(reach / 2, _DROP / half)
        t = low + (high - low) * unit_grid(nodes)
        precision = np.exp(t)
        constant = half * (np.log(half) - 1) - gammaln(half) + np.log((high - low) / (nodes - 1))
        return 1 / precision, half * (t - precision + 1) + constant

    def noise_density(self, r: Array, given: Given) -> tuple[Array, Array]:
        nu, square = given.own["nu"], r * r
        constant = betaln(0.5, nu / 2) + np.log(nu) / 2
        return -(nu + 1) / 2 * np.log1p(square / nu) - constant, -(nu + 1) * r / (nu + square)

    def noise_below(self, r: Array, given: Given) -> Array:
        return np.asarray(np.log(np.maximum(stdtr(given.own["nu"], r), 1e-300)))

    def draw_noise(self, shape: tuple[int, ...], given: Given, rng: np.random.Generator) -> Array:
        return rng.standard_t(given.own["nu"], shape)

    def noise_in_pymc(self, given: Given) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": given.own["nu"]}

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        nu = given.own["nu"]
        if self.transform is None:
            inflation = np.where(nu > 2, nu / np.maximum(nu - 2, 1e-300), np.inf)
            return mean, variance + inflation * given.noise
        if self.link.high == np.inf:  # A heavy tail, stretched by a power or an exponential.
            return np.full_like(mean, np.inf), np.full_like(mean, np.inf)
        factors, log_weights = self.mixture(np.zeros(1), given, 24)
        each = [self.link.moments(mean, variance + k * given.noise, given) for k in factors]
        (means, variances), weights = np.swapaxes(each, 0, 1), np.exp(log_weights)
        expected = (weights * means).sum(axis=0) / weights.sum(axis=0)
        return expected, (weights * (variances + (means - expected) ** 2)).sum(axis=0)
