"""Priors and fixed values for a single parameter."""

import math
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from bayesgp.errors import InputError

type Duration = timedelta | np.timedelta64
type Setting = Prior | float | Duration | None
"""What a user may give for a parameter: a prior, a fixed value, or None for the default prior."""

_Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A continuous PyMC distribution, by PyMC's name and keywords, in the data's units.

    Examples
    --------
    >>> Prior("Gamma", alpha=25, beta=4)
    Prior('Gamma', alpha=25, beta=4)
    """

    distribution: str
    keywords: tuple[tuple[str, float], ...]
    in_days = False
    """Whether it was given as lengths of time."""

    def __init__(self, distribution: str, **keywords: float) -> None:
        if not isinstance(distribution, str):
            raise InputError(
                'Give the distribution by name, as in Prior("Gamma", alpha=2, beta=1).'
            )
        for key, value in keywords.items():
            if not isinstance(value, Real) or math.isnan(value):
                raise InputError(f"{distribution}'s {key} must be one number, not {value!r}.")
        object.__setattr__(self, "distribution", distribution)
        pairs = tuple(sorted((key, float(value)) for key, value in keywords.items()))
        object.__setattr__(self, "keywords", pairs)

    def __repr__(self) -> str:
        def short(value: float) -> str:
            return repr(value).removesuffix(".0").replace("inf", "float('inf')")

        if ends := self._ends():
            return f"between({', '.join(map(short, ends))})"
        keywords = "".join(f", {key}={short(value)}" for key, value in self.keywords)
        return f"Prior({self.distribution!r}{keywords})"

    def _ends(self) -> tuple[float, float] | None:
        """Return round numbers from which `between` makes exactly this prior, if there are any.

        They are worked out and not remembered, so that a loaded fit shows them too.
        """
        keywords = dict(self.keywords)
        if self.distribution != "LogNormal" or list(keywords) != ["mu", "sigma"]:
            return None
        mu, reach = keywords["mu"], _Z95 * keywords["sigma"]
        try:
            low, high = (float(f"{math.exp(end):.10g}") for end in (mu - reach, mu + reach))
            return (low, high) if between(low, high) == self else None
        except (OverflowError, InputError):
            return None


def between(low: float | Duration, high: float | Duration) -> Prior:
    """Return the log-normal prior with 95% of its mass between `low` and `high`.

    Both are in the data's units; a timedelta counts in days.
    """
    lower, upper = as_number(low, "between's low"), as_number(high, "between's high")
    if not 0 < lower < upper:
        raise InputError(f"between({low}, {high}) needs 0 < low < high.")
    lower, upper = math.log(lower), math.log(upper)
    prior = Prior("LogNormal", mu=(lower + upper) / 2, sigma=(upper - lower) / (2 * _Z95))
    object.__setattr__(prior, "in_days", is_duration(low) or is_duration(high))
    return prior


def is_duration(value: object) -> bool:
    """Say whether `value` is a length of time."""
    return isinstance(value, timedelta | np.timedelta64)


def as_number(value: Any, what: str) -> float:
    """Return a finite float, with a duration counted in days."""
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in "YM":
        raise InputError(f"{what} is in months or years, whose lengths vary. Give it in days.")
    if is_duration(value):
        value = value / (
            timedelta(days=1) if isinstance(value, timedelta) else np.timedelta64(1, "D")
        )
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


def check_setting(setting: Any, what: str, *, may_be_zero: bool = False) -> None:
    """Refuse anything but None, a prior or a positive value."""
    if setting is None or isinstance(setting, Prior):
        return
    if not isinstance(setting, Real) and not is_duration(setting):
        raise InputError(
            f"{what} must be a number, bg.between(low, high) or bg.Prior(...), not {setting!r}."
        )
    value = as_number(setting, what)
    if value < 0 or (value == 0 and not may_be_zero):
        raise InputError(f"{what} must be positive, not {setting!r}.")
