"""Counts of independent events."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.families.base import Fault
from bayesgp.model.families.discrete import Discrete
from bayesgp.model.families.given import Given
from bayesgp.model.families.logistic import stirling_error
from bayesgp.model.families.transforms import TRANSFORMS, Transform


@dataclass(frozen=True, repr=False)
class Counts(Discrete):
    """Counts whose mean is the exposure times exp f."""

    column_field = "exposure"

    @property
    def link(self) -> Transform:
        return TRANSFORMS["log"]

    @property
    def _mean_words(self) -> str:
        return f"{self.column} · exp F" if self.column else "exp F"

    @property
    def _rate_words(self) -> str:
        unit = f" for each unit of “{self.column}”" if self.column else ""
        return f"The function is the logarithm of its expected value{unit}."

    def value_name(self, response: Column) -> str:
        return f"{response.name} per {self.column}" if self.column else response.name

    def column_faults(self, column: Array) -> Iterator[Fault]:
        yield column <= 0, "is not a positive exposure", "Correct it or drop the row."

    def expected(self, f: Array, given: Given) -> Array:
        """Return the mean count."""
        return np.asarray(self.size(given) * self.link.inverse(f, given))

    def guess(self, y: Array, given: Given) -> tuple[Array, Array]:
        return np.log((y + 0.5) / self.size(given)), 1 / (y + 0.5)

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        rate, spread = self.link.moments(mean, variance, given)
        return self.size(given) * rate, self.size(given) * (rate + self.size(given) * spread)

    @staticmethod
    def draw_events(expected: Array, rng: np.random.Generator) -> Array:
        """Draw Poisson counts. Past 1e18, where NumPy stops, their scatter is negligible."""
        counts = rng.poisson(np.minimum(expected, 1e18))
        return np.where(expected < 1e18, counts, np.floor(expected))


@dataclass(frozen=True, repr=False)
class Poisson(Counts):
    """Y ~ Poisson(exposure × exp f). `predict` gives the rate for one unit of exposure.

    Parameters
    ----------
    exposure
        A column of positive numbers: the time, area or population that each count covers.
    """

    exposure: str | None = None

    @property
    def equation(self) -> str:
        return f"Y | F ~ Poisson({self._mean_words})"

    @property
    def meaning(self) -> str:
        return f"Each observation is a Poisson count. {self._rate_words}"

    def log_kernel(self, y: Array, f: Array, given: Given) -> Array:
        # Measured from the peak, or a count of a billion would leave few digits.
        peak = np.maximum(y, 1)
        excess = f - np.log(peak / self.size(given))
        return np.asarray(y * excess - peak * np.expm1(np.minimum(excess, 300)))

    def log_constant(self, y: Array, given: Given) -> Array:
        peak = np.maximum(y, 1)
        return np.where(y == 0, -1.0, -np.log(2 * np.pi * peak) / 2 - stirling_error(peak))

    def slope(self, y: Array, f: Array, given: Given) -> Array:
        return y - self.expected(f, given)

    def curvature(self, y: Array, f: Array, given: Given) -> Array:
        return self.expected(f, given)

    def tail_given(self, y: Array, f: Array, given: Given, sign: float) -> Array:
        return np.asarray((gammaincc if sign > 0 else gammainc)(y + 1, self.expected(f, given)))

    def draw(self, f: Array, given: Given, rng: np.random.Generator) -> Array:
        return self.draw_events(self.expected(f, given), rng)

    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        import pymc as pm

        return pm.Poisson("Y", mu=self.size(given) * pm.math.exp(F), **keywords)
