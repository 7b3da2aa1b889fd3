"""Kernels that depend on r, the distance between two points in lengthscales."""

import itertools
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.kernels.base import LARGEST_EXPONENT, Elementary, Pullback
from bayesgp.model.kernels.markov import Cascade, Markov
from bayesgp.model.kernels.warp import WarpSetting, as_warped, checked, with_default
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Setting

type Profile = Callable[[int], Array]
"""Maps j to the j-th derivative of the correlation with respect to s = stretch · r²."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Radial(Elementary):
    """A kernel that falls with distance. A subclass gives only its `profile`.

    Parameters
    ----------
    lengthscale
        In the column's unit (days for dates). One setting applies to each column, and a list
        gives one each.
    ard
        If false, the columns share a single lengthscale, so they must share a unit.
    warp
        A monotone map of each column, for a function that changes faster at one end: True to learn
        it, "log" for a logarithm, or a prior or a number for its bend. A list gives one for each
        column, with False for none. All the kernels that learn a column's map share it.
    """

    lengthscale: Setting | Sequence[Setting] = None
    ard: bool = True
    warp: WarpSetting | Sequence[WarpSetting] = False

    shape: ClassVar[tuple[str, ...]] = ("lengthscale",)
    in_column_units = ("lengthscale",)
    stretch: ClassVar[float] = 1.0
    """A constant folded into the lengthscales, which saves a pass over all the pairs."""

    def __post_init__(self) -> None:
        if isinstance(self.lengthscale, list | np.ndarray):
            object.__setattr__(self, "lengthscale", tuple(np.array(self.lengthscale, object).flat))
        kind = type(self).__name__
        if isinstance(self.warp, list | tuple | np.ndarray):
            object.__setattr__(self, "warp", tuple(checked(each, kind) for each in self.warp))
        else:
            object.__setattr__(self, "warp", checked(self.warp, kind))
        super().__post_init__()

    @property
    def warps(self) -> tuple[WarpSetting, ...]:
        return self._for_each_column("warp", list(self.columns or ()))

    def _for_each_column(self, field: str, names: list[str]) -> tuple[Any, ...]:
        given = self.settings(field)
        if not isinstance(getattr(self, field), tuple):
            return given * len(names)
        if len(given) != len(names):
            raise InputError(
                f"{type(self).__name__} has {len(given)} {field}s for the columns {names}. "
                "Give one, or one for each."
            )
        return given

    def per_column(self, parameter: str) -> bool:
        return self.ard and parameter == "lengthscale"

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        names = [column.name for column in columns]
        warps = tuple(map(with_default, self._for_each_column("warp", names), columns))
        columns = list(map(as_warped, columns, warps))
        if self.ard:
            pairs = zip(self._for_each_column("lengthscale", names), columns, strict=True)
            filled = tuple(g or defaults.lengthscale([column], len(columns)) for g, column in pairs)
        else:
            filled = (self.lengthscale or defaults.lengthscale(columns, len(columns)),)
        return replace(
            self,
            lengthscale=filled if len(filled) > 1 else filled[0],
            warp=warps if len(set(warps)) > 1 else warps[0],
        )

    @abstractmethod
    def profile(self, s: Array, values: Array) -> Profile:
        """Return the correlation and its derivatives at `s`, which may be overwritten."""

    def _other_gradients(self, weights: Array, profile: Profile, values: Array) -> list[float]:
        """Return the gradient in the parameters that follow the lengthscales."""
        return []

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        # Differences first: expanding the square would cancel at large offsets.
        difference = np.subtract(a, b, order="C")
        return np.square(difference, out=difference)

    def scale_of(self, column: int) -> tuple[int, float]:
        return column if self.ard else 0, abs(self.stretch) ** 0.5

    def _rates(self, values: Array, count: int) -> Array:
        return self.stretch / (values[:count] if self.ard else values[:1].repeat(count)) ** 2

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        rates = self._rates(values, len(separation))
        s = separation[0] * rates[0] if len(rates) == 1 else rates @ separation
        profile = self.profile(s, values)

        def pullback(weights: Array) -> Array:
            slope = profile(1)
            slope *= weights
            each = -2 * rates * (separation @ slope)
            lengthscales = each / values[: len(each)] if self.ard else [each.sum() / values[0]]
            return np.array([*lengthscales, *self._other_gradients(weights, profile, values)])

        return profile(0), pullback

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        scales = np.sqrt(self._rates(values, len(columns)) / self.stretch)
        return np.asarray((a - [[column.low] for column in columns]) * scales[:, None])

    def detail(self, values: Array, column: int) -> Array:
        return values[:, column if self.ard else 0]

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        # Faà di Bruno's formula. s is quadratic in each difference, so p derivatives along a
        # column split into j pairs, each a factor 2·rate, and p − 2j single ones.
        difference = a - b
        rates = self._rates(values, len(columns))
        profile = self.profile(np.tensordot(rates, difference**2, 1), values)
        orders = Counter(left + right)
        total = np.zeros(difference.shape[1:])
        for pairs in itertools.product(*(range(p // 2 + 1) for p in orders.values())):
            term = profile(orders.total() - sum(pairs))
            for (column, p), j in zip(orders.items(), pairs, strict=True):
                ways = math.factorial(p) / (math.factorial(j) * math.factorial(p - 2 * j))
                rate = rates[column]
                term = term * ways * rate**j * (2 * rate * difference[column]) ** (p - 2 * j)
            total += term
        return total * (-1.0) ** len(right)


@dataclass(frozen=True, repr=False, kw_only=True)
class RBF(Radial):
    """The squared exponential, k = amplitude² exp(−r²/2). See `Radial` for the keywords."""

    formula = "exp(−r²/2)"
    meaning = "a very smooth function of"
    stretch = -0.5

    @property
    def exponential(self) -> tuple[float, float, float] | None:
        return 2, 0, 0

    def profile(self, s: Array, values: Array) -> Profile:
        k = np.exp(np.maximum(s, -LARGEST_EXPONENT, out=s), out=s)
        return lambda order: k.copy() if order else k


@dataclass(frozen=True, repr=False, kw_only=True)
class Matern(Radial):
    """The Matérn kernels with ν = smoothness + ½, as functions of u = √s = √(2ν) r.

    Up to a constant, differentiating one with respect to s gives the next rougher one.
    """

    @property
    def exponential(self) -> tuple[float, float, float] | None:
        return 1, float(self.smoothness > 0), (self.smoothness == 2) / 3

    def state_levels(self, columns: Sequence[Column]) -> int:
        return int(self.smoothness) + 1 if len(columns) == 1 else 0

    def state_process(self, values: Array) -> Markov:
        return Cascade(int(self.smoothness) + 1, self.stretch**0.5 / values[0])

    def profile(self, s: Array, values: Array) -> Profile:
        u = np.sqrt(np.minimum(s, LARGEST_EXPONENT**2, out=s), out=s)
        decay = np.negative(u)
        np.exp(decay, out=decay)
        at_zero = 3 if self.smoothness == 2 else 1

        def derivative(order: int) -> Array:
            result = _bessel_polynomial(self.smoothness - order, u, (-0.5) ** order / at_zero)
            result *= decay
            return result

        return derivative


def _bessel_polynomial(degree: float, u: Array, factor: float) -> Array:
    """Return `factor` times the reverse Bessel polynomial, for degrees from −2 to 2."""
    if degree < 0:
        # Infinite at u = 0, where it only ever multiplies a difference of zero.
        u = np.maximum(u, 1e-30)
        return factor / u if degree == -1 else factor * (1 + u) / u**3
    if degree == 0:
        return np.full_like(u, factor)
    result = u * factor
    if degree == 2:
        result += 3 * factor
        result *= u
    result += (3 if degree == 2 else 1) * factor
    return result


@dataclass(frozen=True, repr=False, kw_only=True)
class Matern12(Matern):
    """Matérn 1/2, k = amplitude² exp(−r). See `Radial` for the keywords."""

    formula = "exp(−r)"
    meaning = "a jagged function of"
    smoothness = 0


@dataclass(frozen=True, repr=False, kw_only=True)
class Matern32(Matern):
    """Matérn 3/2, k = amplitude² (1 + √3 r) exp(−√3 r). See `Radial` for the keywords."""

    formula = "(1 + √3 r) exp(−√3 r)"
    meaning = "a somewhat rough function of"
    smoothness = 1
    stretch = 3.0


@dataclass(frozen=True, repr=False, kw_only=True)
class Matern52(Matern):
    """Matérn 5/2, k = amplitude² (1 + √5 r + 5r²/3) exp(−√5 r). See `Radial` for the keywords."""

    formula = "(1 + √5 r + 5r²/3) exp(−√5 r)"
    meaning = "a smooth function of"
    smoothness = 2
    stretch = 5.0


@dataclass(frozen=True, repr=False, kw_only=True)
class RationalQuadratic(Radial):
    """A mixture of lengthscales, k = amplitude² (1 + r²/2α)^−α.

    Parameters
    ----------
    alpha
        Small values mix a wide range of lengthscales; large ones approach `RBF`.
        See `Radial` for the other keywords.
    """

    alpha: Setting = None

    shape = ("lengthscale", "alpha")
    roles = Radial.roles | {"alpha": (Role.SHAPE, "small values mix many lengthscales")}
    formula = "(1 + r²/2α)^−α"
    meaning = "a smooth function, with features of many sizes, of"
    stretch = 0.5

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        alpha = self.alpha or defaults.RATIONAL_QUADRATIC_ALPHA
        return replace(super().with_defaults(columns), alpha=alpha)

    def profile(self, s: Array, values: Array) -> Profile:
        alpha = values[-1]
        log_base = np.log1p(s / alpha)

        def derivative(order: int) -> Array:
            power = np.exp(np.maximum(-(alpha + order) * log_base, -LARGEST_EXPONENT))
            return np.asarray(power * math.prod(-1 - j / alpha for j in range(order)))

        return derivative

    def _other_gradients(self, weights: Array, profile: Profile, values: Array) -> list[float]:
        # With B = 1 + s/α: ∂k/∂α = k (1 − 1/B − log B), where k/B = −k′ and log B = −log(k)/α.
        k = profile(0)
        return [float(weights @ (k + profile(1) + k * np.log(k) / values[-1]))]
