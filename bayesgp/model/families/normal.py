"""Normal noise."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from bayesgp.arrays import Array
from bayesgp.model.families.continuous import LOG_ROOT_2PI, Continuous
from bayesgp.model.families.given import Given
from bayesgp.model.priors import Setting


@dataclass(frozen=True, repr=False)
class Normal(Continuous):
    """g(Y) ~ N(f, β⁻¹). The model's `noise` describes β, on the scale of g.

    Parameters
    ----------
    transform
        g: "log" for positive values, "logit" for proportions, or "boxcox", which learns a power
        between the logarithm and no transform. Results stay in y's units.
    censored
        A column that holds −1 where the value is below y, 1 where it is above, and otherwise 0.
    power
        A prior or a value for the Box–Cox power.
    """

    transform: str | None = None
    censored: str | None = None
    _: KW_ONLY
    power: Setting = None

    noise_words = ("N(F, β⁻¹I)", "normal")

    @property
    def is_conjugate(self) -> bool:
        return self.censored is None

    def mixture(self, r: Array, given: Given, nodes: int) -> tuple[Array, Array]:
        return np.ones((1, 1)), np.zeros((1, 1))

    def noise_density(self, r: Array, given: Given) -> tuple[Array, Array]:
        return -(r**2) / 2 - LOG_ROOT_2PI, -r

    def noise_below(self, r: Array, given: Given) -> Array:
        return np.asarray(log_ndtr(r))

    def draw_noise(self, shape: tuple[int, ...], given: Given, rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def noise_in_pymc(self, given: Given) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {}

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        return self.link.moments(mean, variance + given.noise, given)
