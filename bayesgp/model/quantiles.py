"""A prior as a table of quantiles, which is enough to search by and needs no sampler."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.priors import Prior

_SCORES = np.linspace(-6, 6, 241)
_DRAWN_SCORES = np.linspace(-3.25, 3.25, 27)
_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The `values` below which the prior has as much mass as a standard normal below `scores`.

    It `is_positive` if its support is all the numbers above some bound that is not negative.
    """

    scores: Array
    values: Array
    is_positive: bool

    def value(self, score: Array | float) -> Array:
        """Return the values at some scores, held within the table."""
        return np.asarray(np.interp(score, self.scores, self.values))

    def score(self, value: Array | float) -> Array:
        """Invert `value`."""
        return np.asarray(np.interp(value, self.values, self.scores))

    def width(self, value: Array | float) -> Array:
        """Return how far a value moves for one unit of score."""
        return np.asarray(np.interp(value, self.values, self._widths))

    @cached_property
    def _widths(self) -> Array:
        least = np.spacing(np.abs(self.values))
        return np.maximum(np.gradient(self.values, self.scores), least)


@lru_cache(maxsize=256)
def quantiles(prior: Prior) -> Quantiles:
    """Tabulate a prior. The usual ones have a formula, and PyMC draws from any other."""
    given = dict(prior.keywords)
    is_usable = all(map(math.isfinite, given.values())) and given.get("sigma", 1) > 0
    match prior.distribution if is_usable else "", *given:
        case "Normal", "mu", "sigma":
            return Quantiles(_SCORES, given["mu"] + given["sigma"] * _SCORES, False)
        case ("LogNormal", "mu", "sigma") | ("LogNormal", "mu", "shift", "sigma"):
            logs, shift = given["mu"] + given["sigma"] * _SCORES, given.get("shift", 0.0)
            return Quantiles(_SCORES, shift + np.exp(np.clip(logs, -250, 250)), shift >= 0)
        case "HalfNormal", "sigma":
            return Quantiles(_SCORES, -given["sigma"] * ndtri(ndtr(-_SCORES) / 2), True)
        case "Uniform", "lower", "upper" if given["lower"] < given["upper"]:
            span = given["upper"] - given["lower"]
            return Quantiles(_SCORES, given["lower"] + span * ndtr(_SCORES), False)
    return _drawn(prior)


def _drawn(prior: Prior) -> Quantiles:
    import pymc as pm
    from pytensor.compile import Mode

    given, family = dict(prior.keywords), getattr(pm, prior.distribution, None)
    if not (isinstance(family, type) and hasattr(family, "dist")) or issubclass(
        family, pm.Discrete
    ):
        raise InputError(
            f"{prior.distribution!r} is not a continuous PyMC distribution. Try Normal, Uniform, "
            "HalfNormal or LogNormal."
        )
    try:
        variable = family.dist(**{k: np.float64(v) for k, v in given.items()}, size=_DRAWS)
        draws = pm.draw(variable, random_seed=0, mode=Mode("py", "fast_compile"))
    except (TypeError, ValueError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"PyMC cannot use {prior} as a proper prior: {cause}") from error
    if not (np.isfinite(draws).all() and np.ptp(draws) > 0):
        raise InputError(f"{prior} must be a proper prior. Check its keywords.")
    is_truncated = given.get("lower", -1) >= 0 and given.get("upper", math.inf) == math.inf
    is_positive = is_truncated or issubclass(family, pm.distributions.continuous.PositiveContinuous)
    return Quantiles(_DRAWN_SCORES, np.quantile(draws, ndtr(_DRAWN_SCORES)), is_positive)
