"""The hyperpriors on PyMC's unconstrained scale, where the samplers work."""

from typing import TYPE_CHECKING

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.closed_priors import HalfNormal, Uniform, closed_prior
from bayesgp.model.model import Model
from bayesgp.model.priors import Prior

if TYPE_CHECKING:
    from bayesgp.inference.any_prior import AnyPrior

_LOG_RANGE = 250.0
"""A parameter is held within exp(±250), so that a wild proposal cannot overflow its square."""


def _by_pymc(prior: Prior, signed: bool) -> "AnyPrior":
    from bayesgp.inference.any_prior import any_prior

    return any_prior(prior, signed)


class Hyperprior:
    """The free parameters as a vector u. All methods take a (batch, size) array.

    Every default prior is normal on this scale, so a default fit neither imports nor compiles
    anything of PyMC's. Most others are PyMC's own. `centre` and `spread` summarise each.
    """

    is_as_in_pymc = True
    """Whether u holds the values that the PyMC model's samplers move."""

    def __init__(self, model: Model) -> None:
        self.model, self.size = model, len(model.free)
        self.centre, self.spread = np.zeros(self.size), np.ones(self.size)
        self._signed, self._linear = model.signed[model.free], np.zeros(self.size, bool)
        self._shift = np.zeros(self.size)
        self._others: dict[int, AnyPrior | Uniform | HalfNormal] = {}
        for place, prior in enumerate(s for s in model.settings if isinstance(s, Prior)):
            keywords = dict(prior.keywords)
            if prior.distribution == "LogNormal":
                self._shift[place] = keywords.pop("shift", 0.0)
            signed = bool(self._signed[place])
            self._linear[place] = signed and prior.distribution == "Normal"
            is_normal = self._linear[place] or prior.distribution == "LogNormal"
            is_plain = is_normal and list(keywords) == ["mu", "sigma"]
            if is_plain and keywords["sigma"] > 0 and np.isfinite(sum(keywords.values())):
                self.centre[place], self.spread[place] = keywords["mu"], keywords["sigma"]
            else:
                other = self._others[place] = closed_prior(prior, signed) or _by_pymc(prior, signed)
                self.centre[place], self.spread[place] = other.centre, other.spread
        self._normal = np.array([float(place not in self._others) for place in range(self.size)])
        self._constant = -self._normal @ np.log(self.spread * np.sqrt(2 * np.pi))

    def theta(self, u: Array) -> Array:
        """Return theta in the data's units, fixed values included."""
        values = self._shift + np.where(
            self._linear, u, np.exp(np.maximum(np.minimum(u, _LOG_RANGE), -_LOG_RANGE))
        )
        for place, other in self._others.items():
            least = -np.inf if self._signed[place] else np.exp(-_LOG_RANGE)
            values[:, place] = np.maximum(other.value(u[:, place]), least)
        theta = np.empty((len(u), self.model.size))
        theta[:] = self.model.fixed
        theta[:, self.model.free] = values
        return theta

    def unconstrained(self, theta: Array) -> Array:
        """Invert `theta`. A value outside its prior's support gives NaN."""
        values = theta[:, self.model.free]
        with np.errstate(all="ignore"):
            u = np.where(self._linear, values, np.log(values - self._shift))
            for place, other in self._others.items():
                u[:, place] = other.unconstrained(values[:, place])
        return u

    def log_density(self, u: Array) -> Array:
        """Return the prior's log density in u, so with the transforms' Jacobians."""
        density = self._constant - ((u - self.centre) / self.spread) ** 2 @ self._normal / 2
        for place, other in self._others.items():
            density += other.log_density(u[:, place])
        return np.asarray(density)

    def slopes(self, u: Array) -> tuple[Array, Array]:
        """Return each parameter's derivative in its own u, and the gradient of `log_density`."""
        stretch = np.where(self._linear, 1.0, self.theta(u)[:, self.model.free] - self._shift)
        gradient = (self.centre - u) / self.spread**2
        for place, other in self._others.items():
            stretch[:, place], gradient[:, place] = other.slopes(u[:, place])
        return stretch, gradient

    def gradient(self, u: Array, by_theta: Array) -> Array:
        """Return the gradient in u of `log_density` plus a function of theta, given that one's."""
        stretch, gradient = self.slopes(u)
        return np.asarray(gradient + stretch * by_theta[:, self.model.free])

    def interval(self) -> Array:
        """Return theta at the two ends of each prior's central 95% interval."""
        u = self.centre + np.array([[-1.96], [1.96]]) * self.spread
        for place, other in self._others.items():
            u[:, place] = np.quantile(other.draw(20_000, np.random.default_rng(0)), [0.025, 0.975])
        return self.theta(u)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return independent draws of u."""
        u = rng.normal(self.centre, self.spread, (count, self.size))
        for place, other in self._others.items():
            u[:, place] = other.draw(count, rng)
        return u
