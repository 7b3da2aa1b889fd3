"""Counts that scatter more than independent events do."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.families.given import Given
from bayesgp.model.families.logistic import (
    log_beta,
    logistic_curvature,
    logistic_kernel,
    logistic_slope,
    logistic_tail,
)
from bayesgp.model.families.poisson import Counts
from bayesgp.model.priors import Setting, between


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Counts):
    """Counts with mean exposure × exp f, and variance mean + mean²/alpha.

    Parameters
    ----------
    alpha
        A prior or a value. The larger it is, the closer the counts are to Poisson.
    exposure
        As for `Poisson`.
    """

    alpha: Setting = None
    exposure: str | None = None

    meanings: ClassVar[dict[str, str]] = {
        "alpha": "the counts' variance is mean + mean²/alpha, so large values are near Poisson"
    }

    @property
    def equation(self) -> str:
        return f"Y | F ~ NegativeBinomial(mean = {self._mean_words}, alpha)"

    @property
    def meaning(self) -> str:
        return f"Each observation is an overdispersed (negative binomial) count. {self._rate_words}"

    def with_defaults(self, y: Array) -> Self:
        # At ten times the mean count, the extra variance is a tenth of Poisson's.
        return replace(self, alpha=self.alpha or between(0.2, max(100, 10 * float(y.mean()))))

    def _odds(self, f: Array, given: Given) -> Array:
        """Return the log odds of the trials in which y successes come before alpha failures."""
        return np.asarray(f + np.log(self.size(given) / given.own["alpha"]))

    def guess(self, y: Array, given: Given) -> tuple[Array, Array]:
        f, variance = super().guess(y, given)
        return f, variance + 1 / given.own.get("alpha", np.inf)

    def log_kernel(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_kernel(y, given.own["alpha"], self._odds(f, given))

    def log_constant(self, y: Array, given: Given) -> Array:
        return np.asarray(-log_beta(y + 1, given.own["alpha"]) - np.log(y + given.own["alpha"]))

    def slope(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_slope(y, given.own["alpha"], self._odds(f, given))

    def curvature(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_curvature(y + given.own["alpha"], self._odds(f, given))

    def tail_given(self, y: Array, f: Array, given: Given, sign: float) -> Array:
        return logistic_tail(y, given.own["alpha"], self._odds(f, given), sign)

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        expected, spread = super().moments(mean, variance, given)
        return expected, spread + (spread - expected + expected**2) / given.own["alpha"]

    def draw(self, f: Array, given: Given, rng: np.random.Generator) -> Array:
        alpha = given.own["alpha"]
        return self.draw_events(rng.gamma(alpha, self.expected(f, given) / alpha), rng)

    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        import pymc as pm

        mean = self.size(given) * pm.math.exp(F)
        return pm.NegativeBinomial("Y", mu=mean, alpha=given.own["alpha"], **keywords)
