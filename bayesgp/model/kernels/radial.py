"""Kernels that depend on r, the distance between two points in lengthscales."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.kernels.base import LARGEST_EXPONENT, Elementary, Pullback
from bayesgp.model.kernels.markov import Cascade, Markov
from bayesgp.model.kernels.metrics import (
    EARTH_RADIUS,
    Axes,
    Metric,
    Rotated,
    Sphere,
    smoothest_direction,
)
from bayesgp.model.kernels.warp import WarpSetting, as_warped, checked, with_default
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Prior, Setting, as_number

type Profile = Callable[[int], Array]
"""Maps j to the j-th derivative of the correlation with respect to s = stretch · r²."""

type _Along = tuple[int, str]
"""A derivative: its column, and the point "a" or "b"."""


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
    rotate
        On two columns with one unit, measure the two lengthscales along and across a direction.
    angle
        That direction, in degrees from the first column's axis towards the second's. By default it
        is learnt.
    geographic
        The two columns are longitude and latitude, in degrees. Distance is then the chord through
        the Earth, with one lengthscale in km.
    """

    lengthscale: Setting | Sequence[Setting] = None
    ard: bool = True
    warp: WarpSetting | Sequence[WarpSetting] = False
    rotate: bool = False
    angle: Prior | float | None = None
    geographic: bool = False

    shape: ClassVar[tuple[str, ...]] = ("lengthscale",)
    in_column_units = ("lengthscale",)
    signed = ("angle",)
    roles = Elementary.roles | {
        "angle": (
            Role.ANGLE,
            "direction of the first lengthscale, in degrees from the first column",
        )
    }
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
        self._check_metric(kind)
        if self.rotate:
            object.__setattr__(self, "shape", ("lengthscale", "angle", *self.shape[1:]))
        super().__post_init__()

    def _check_metric(self, kind: str) -> None:
        for name in ("rotate", "geographic"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{kind}'s {name} must be True or False.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        if not isinstance(self.angle, Prior | None):
            as_number(self.angle, f"{kind}'s angle")
        if self.angle is not None and not self.rotate:
            raise InputError(f"{kind}'s angle needs rotate=True.")
        if self.rotate and not self.ard:
            raise InputError("With ard=False every direction is alike, so rotate has no effect.")
        if self.geographic and (self.rotate or any(self.settings("warp"))):
            raise InputError(
                "geographic=True measures distance on the globe, which cannot be rotated or "
                "warped. Project the coordinates first, and leave it out."
            )

    @cached_property
    def metric(self) -> Metric:
        """How it measures distance."""
        if self.geographic:
            return Sphere(self.stretch)
        return Rotated(self.stretch) if self.rotate else Axes(self.stretch, self.ard)

    @property
    def longitudes(self) -> tuple[str, ...]:
        return tuple(self.columns or ())[:1] if self.geographic else ()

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
        return self.ard and not self.geographic and parameter == "lengthscale"

    def elements(self, parameter: str, columns: Sequence[Column]) -> tuple[str, ...]:
        return ("along", "across") if self.rotate else ()

    def as_seen(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        warps = self._for_each_column("warp", [column.name for column in columns])
        return self.metric.as_seen(list(map(as_warped, columns, warps)))

    def with_data(self, columns: Sequence[Column], points: Array, z: Array) -> Self:
        if not self.rotate or self.angle is not None or len(columns) != 2:
            return self
        return replace(self, angle=self._every_direction(smoothest_direction(points, z)))

    def _every_direction(self, likely: float) -> Prior:
        """Return a prior that has each direction once, and whose ends are far from a `likely` one.

        So the data decide how a direction is named, and not how likely it is.
        """
        if len(set(self.settings("lengthscale"))) == 1:  # Swapping them turns a right angle.
            return Prior("Uniform", lower=likely - 45, upper=likely + 45)
        return Prior("Uniform", lower=likely - 45, upper=likely + 135)

    def _check_columns(self, columns: Sequence[Column]) -> None:
        kind, names = type(self).__name__, [column.name for column in columns]
        if self.rotate and (len(columns) != 2 or columns[0].in_days != columns[1].in_days):
            raise InputError(f"{kind}'s rotate needs two columns with one unit, but got {names}.")
        if not self.geographic:
            return
        if len(columns) != 2 or any(column.in_days for column in columns):
            raise InputError(f"A geographic {kind} takes longitude and latitude, but got {names}.")
        first, second = (name.lower() for name in names)
        is_swapped = first.startswith("lat") and second.startswith(("lon", "lng"))
        if is_swapped or max(-columns[1].low, columns[1].high) > 90:
            raise InputError(
                f"A geographic {kind} takes longitude first and then latitude, in degrees, but "
                f"{names[1]!r} is no latitude. Give the columns in that order."
            )

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        self._check_columns(columns)
        names = [column.name for column in columns]
        warps = tuple(map(with_default, self._for_each_column("warp", names), columns))
        columns = self.as_seen(columns)
        if self.per_column("lengthscale"):
            pairs = zip(self._for_each_column("lengthscale", names), columns, strict=True)
            filled = tuple(g or defaults.lengthscale([column], len(columns)) for g, column in pairs)
        else:
            filled = (self.lengthscale or defaults.lengthscale(columns, len(columns)),)
        return replace(
            self,
            lengthscale=filled if len(filled) > 1 else filled[0],
            warp=warps if len(set(warps)) > 1 else warps[0],
            angle=self._every_direction(0) if self.rotate and self.angle is None else self.angle,
        )

    @abstractmethod
    def profile(self, s: Array, values: Array) -> Profile:
        """Return the correlation and its derivatives at `s`, which may be overwritten."""

    def _other_gradients(self, weights: Array, profile: Profile, values: Array) -> list[float]:
        """Return the gradient in the parameters that follow the metric's."""
        return []

    @property
    def separation_key(self) -> Hashable:
        return type(self.metric)

    def separation(self, a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return self.metric.separation(a, b)

    def scale_of(self, column: int) -> tuple[int, float]:
        return column if self.ard else 0, abs(self.stretch) ** 0.5

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        s, by_distance = self.metric.squared(separation, values)
        profile = self.profile(s, values)

        def pullback(weights: Array) -> Array:
            slope = profile(1)
            slope *= weights
            return np.array([*by_distance(slope), *self._other_gradients(weights, profile, values)])

        return profile(0), pullback

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        origin = [[0 if self.geographic else column.low] for column in columns]
        return self.metric.coordinates(a - origin, values)

    def detail(self, values: Array, column: int) -> Array:
        if self.geographic:
            return np.asarray(np.degrees(values[:, 0] / EARTH_RADIUS))
        return values[:, :2].min(axis=1) if self.rotate else values[:, column if self.ard else 0]

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        metric, separation = self.metric, self.metric.separation(a, b)
        s, _ = metric.squared(separation.reshape(len(separation), -1), values)
        profile = self.profile(s.reshape(separation.shape[1:]), values)

        @cache
        def of_s(block: tuple[_Along, ...]) -> Any:
            sides = (tuple(column for column, at in block if at == side) for side in "ab")
            return metric.derivative(a, b, values, *sides)

        @cache
        def expanded(rest: tuple[_Along, ...], order: int) -> Any:
            """Faà di Bruno's formula: each way to group the derivatives gives a term."""
            if not rest:
                return profile(order)
            total, others = 0, range(1, len(rest))
            for size in range(int(min(len(rest), metric.most_derivatives))):
                for joined in combinations(others, size):
                    remaining = tuple(rest[i] for i in others if i not in joined)
                    block = tuple(rest[i] for i in (0, *joined))
                    total = total + of_s(block) * expanded(remaining, order + 1)
            return total

        return np.asarray(expanded((*((c, "a") for c in left), *((c, "b") for c in right)), 0))


@dataclass(frozen=True, repr=False, kw_only=True)
class RBF(Radial):
    """The squared exponential, k = amplitude² exp(−r²/2). See `Radial` for the keywords."""

    formula = "exp(−r²/2)"
    meaning = "a very smooth function of"
    stretch = -0.5

    @property
    def exponential(self) -> tuple[float, float, float] | None:
        return (2, 0, 0) if isinstance(self.metric, Axes) else None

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
        form = 1, float(self.smoothness > 0), (self.smoothness == 2) / 3
        return form if isinstance(self.metric, Axes) else None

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
