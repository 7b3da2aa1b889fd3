"""Successes out of trials, and yes or no."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.families.base import Fault
from bayesgp.model.families.discrete import LARGEST_COUNT, Discrete
from bayesgp.model.families.given import Given
from bayesgp.model.families.logistic import (
    log_beta,
    logistic_curvature,
    logistic_kernel,
    logistic_slope,
    logistic_tail,
)
from bayesgp.model.families.transforms import TRANSFORMS, Transform


@dataclass(frozen=True, repr=False)
class _Trials(Discrete):
    """Each trial succeeds with probability logistic(f)."""

    @property
    def link(self) -> Transform:
        return TRANSFORMS["logit"]

    def value_name(self, response: Column) -> str:
        outcome = f" = {response.levels[1]}" if response.levels else ""
        return f"P({response.name}{outcome})"

    def most(self, given: Given) -> Any:
        return self.size(given)

    def guess(self, y: Array, given: Given) -> tuple[Array, Array]:
        successes, failures = y + 0.5, self.size(given) - y + 0.5
        return np.log(successes / failures), 1 / successes + 1 / failures

    def log_kernel(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_kernel(y, self.size(given) - y, f)

    def slope(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_slope(y, self.size(given) - y, f)

    def curvature(self, y: Array, f: Array, given: Given) -> Array:
        return logistic_curvature(self.size(given), f)

    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        (p, spread), n = self.link.moments(mean, variance, given), self.size(given)
        return n * p, n * p * (1 - p) + n * (n - 1) * spread

    def draw(self, f: Array, given: Given, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(self.size(given), np.int64), expit(f)).astype(float)


@dataclass(frozen=True, repr=False)
class Binomial(_Trials):
    """Y ~ Binomial(trials, logistic f). `predict` gives the probability of success.

    Parameters
    ----------
    trials
        The column that holds each row's number of trials.
    """

    trials: str

    column_field = "trials"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column is None:
            raise InputError("Binomial needs the column of trials. For one each, use bg.Bernoulli.")

    @property
    def equation(self) -> str:
        return f"Y | F ~ Binomial({self.trials}, logistic F)"

    @property
    def meaning(self) -> str:
        return (
            f"Each observation is a number of successes out of “{self.trials}”. The function is "
            "the log odds of a success."
        )

    def faults(self, y: Array, given: Given) -> Iterator[Fault]:
        yield from super().faults(y, given)
        remedy = f"Correct it, or check that {self.trials!r} counts the failures too."
        yield y > given.column, "is more than the number of trials", remedy

    def column_faults(self, column: Array) -> Iterator[Fault]:
        unusable = (column < 1) | (column != np.floor(column)) | (column > LARGEST_COUNT)
        yield unusable, "is not a whole number of trials, from 1 up", "Correct it or drop the row."

    def log_constant(self, y: Array, given: Given) -> Array:
        return np.asarray(-log_beta(y + 1, given.column - y + 1) - np.log(given.column + 1))

    def tail_given(self, y: Array, f: Array, given: Given, sign: float) -> Array:
        return logistic_tail(y, given.column - y, f, sign)

    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        import pymc as pm

        return pm.Binomial("Y", n=given.column.astype(np.int64), logit_p=F, **keywords)


@dataclass(frozen=True, repr=False)
class Bernoulli(_Trials):
    """Y is 1 with probability logistic(f), which is what `predict` gives.

    The response is 0 or 1, a boolean, or two labels, of which the later is 1: in sorted order,
    or in a categorical's own.
    """

    @property
    def equation(self) -> str:
        return "Y | F ~ Bernoulli(logistic F)"

    @property
    def meaning(self) -> str:
        return "Each observation is 0 or 1. The function is the log odds of a 1."

    def faults(self, y: Array, given: Given) -> Iterator[Fault]:
        remedy = (
            "Code the response as 0 and 1, or as two labels. For successes out of several trials, "
            "use bg.Binomial."
        )
        yield (y != 0) & (y != 1), "is not 0 or 1", remedy

    def log_constant(self, y: Array, given: Given) -> Array:
        return np.zeros(np.shape(y))

    def tail_given(self, y: Array, f: Array, given: Given, sign: float) -> Array:
        return np.asarray(expit(-sign * f))

    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        import pymc as pm

        return pm.Bernoulli("Y", logit_p=F, **keywords)
