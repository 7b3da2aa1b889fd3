"""The priors that mean functions use most, in NumPy: PyMC takes longer to load than they to fit.

Each does what `AnyPrior` does, on PyMC's own unconstrained scale u.
"""

import math

import numpy as np
from scipy.special import expit, log_expit, logit, ndtr, ndtri

from bayesgp.arrays import Array
from bayesgp.model.priors import Prior

_ONE_SD = ndtr(np.array([-1.0, 1.0]))
_LOG_RANGE = 250.0


class Uniform:
    """u is the logit of the value's place between the bounds."""

    centre, spread = 0.0, float(logit(_ONE_SD[1]))

    def __init__(self, lower: float, upper: float) -> None:
        self._lower, self._span = lower, upper - lower

    def value(self, u: Array) -> Array:
        return np.asarray(self._lower + self._span * expit(u))

    def unconstrained(self, value: Array) -> Array:
        return np.asarray(logit((value - self._lower) / self._span))

    def log_density(self, u: Array) -> Array:
        return np.asarray(log_expit(u) + log_expit(-u))

    def slopes(self, u: Array) -> tuple[Array, Array]:
        return self._span * expit(u) * expit(-u), -np.tanh(u / 2)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.logistic(size=count)


class HalfNormal:
    """u is the value's logarithm."""

    spread = float(np.diff(np.log(ndtri((1 + _ONE_SD) / 2)))[0] / 2)

    def __init__(self, sigma: float) -> None:
        self._log_sigma = math.log(sigma)
        self.centre = self._log_sigma + math.log(ndtri(0.75))

    def value(self, u: Array) -> Array:
        return np.exp(np.clip(u, -_LOG_RANGE, _LOG_RANGE))

    def unconstrained(self, value: Array) -> Array:
        return np.log(value)

    def log_density(self, u: Array) -> Array:
        v = u - self._log_sigma
        return np.asarray(v - self.value(v) ** 2 / 2 + math.log(2 / math.pi) / 2)

    def slopes(self, u: Array) -> tuple[Array, Array]:
        return self.value(u), 1 - self.value(u - self._log_sigma) ** 2

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._log_sigma + np.log(np.abs(rng.standard_normal(count)))


def closed_prior(prior: Prior, signed: bool) -> Uniform | HalfNormal | None:
    """Return a prior's closed form, if it has one and suits a parameter of this sign."""
    given = dict(prior.keywords)
    match prior.distribution if all(map(math.isfinite, given.values())) else "", *given:
        case "Uniform", "lower", "upper" if given["lower"] < given["upper"]:
            return Uniform(**given) if signed or given["lower"] >= 0 else None
        case "HalfNormal", "sigma" if given["sigma"] > 0:
            return HalfNormal(**given)
    return None
