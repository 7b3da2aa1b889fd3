"""Monotone maps of a column, under which a kernel of distance can change faster at one end.

With u running from 0 to 1 over the training range, the map is log(1 + (eᵃ − 1) u) / a, times that
range. The *bend* a is zero for no warp, and a positive one stretches the low end eᵃ times as much
as the high end. The range keeps its width, so a lengthscale keeps the column's unit.

Past the stretched end the logarithm would soon be undefined, so there the map is its own mirror
image. A straight line at either end would let a small step past the data count as an enormous one.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.priors import Prior

type WarpSetting = bool | Literal["log"] | Prior | float

BEND = Prior("Normal", mu=0, sigma=1.5)
"""In 95% of cases, neither end of a column is stretched 20 times as much as the other."""

LARGEST_BEND = 50.0
_SMALL_BEND = 1e-5
"""Below this, a series is more precise than a derivative's closed form."""
_LOG_FLOOR = 1e-6
"""A logarithm goes on straight below this share of the least training value, so zero is finite."""


@dataclass(frozen=True)
class Warp:
    """A column's map, with its bend at `theta[slot]` if that is learnt, and otherwise `bend`."""

    column: Column
    slot: int | None = None
    bend: float = 0.0

    def __call__(self, x: Array, theta: Array) -> Array:
        """Return the warped distance from the column's least training value."""
        return self.column.span * bent(self.share(x), self.bend_at(theta))

    def share(self, x: Array) -> Array:
        """Return u."""
        return (x - self.column.low) / self.column.span

    def bend_at(self, theta: Array) -> Any:
        """Return the bend for one theta, or for each row of several."""
        return self.bend if self.slot is None else theta[..., self.slot]

    def by_bend(self, x: Array, theta: Array) -> Array:
        """Return the map's derivative in the bend."""
        return self.column.span * bent_by_bend(self.share(x), self.bend_at(theta))

    def steepest(self, thetas: Array) -> Array:
        """Return the most by which the map stretches the training range anywhere."""
        return _slope(np.zeros(len(thetas)), _usable(np.abs(self.bend_at(thetas))))

    def chain_rule(self, x: Array, theta: Array, order: int) -> list[Array]:
        """Return the c with dᵖ/dxᵖ = Σ c[j] dʲ/dwʲ, for p = `order` and the warped column w."""
        slope, curving = self._slope_and_curving(x, theta)
        # w″ = −curving · w′², so each further derivative is w′ (d/dw − curving · those so far).
        weights: list[Any] = [1.0]
        for done in range(order):
            pairs = zip([0.0, *weights], [*weights, 0.0], strict=True)
            weights = [raised - done * curving * kept for raised, kept in pairs]
        return [weight * slope**order for weight in weights]

    def _slope_and_curving(self, x: Array, theta: Array) -> tuple[Array, Array]:
        u, bend = self.share(x), _usable(self.bend_at(theta))
        u, side = _folded(u, bend)
        return _slope(u, bend), side * bend / self.column.span


@dataclass(frozen=True)
class LogWarp(Warp):
    """The bend log(high / low) makes a logarithm. This goes on as one beyond the training range."""

    def __call__(self, x: Array, theta: Array) -> Array:
        held = self._held(x)
        logarithm = np.log(held / self.column.low) + (x - held) / held
        return np.asarray(self.column.span / self.bend * logarithm)

    def _held(self, x: Array) -> Array:
        return np.maximum(x, _LOG_FLOOR * self.column.low)

    def _slope_and_curving(self, x: Array, theta: Array) -> tuple[Array, Array]:
        held, curving = self._held(x), self.bend / self.column.span
        return 1 / (curving * held), (x == held) * curving


def fixed_warp(column: Column, setting: WarpSetting) -> Warp | None:
    """Return the map for a setting that is not learnt, or None if it leaves the column alone."""
    if setting == "log":
        return LogWarp(column, bend=math.log(column.high / column.low))
    return Warp(column, bend=float(setting)) if isinstance(setting, Real) and setting else None


def as_warped(column: Column, setting: WarpSetting) -> Column:
    """Describe a column as its kernel sees it. A logarithm is taken to spread it evenly."""
    if setting != "log":
        return column
    return replace(column, gap=column.span / (column.distinct - 1), filled=column.span)


def checked(setting: Any, kind: str) -> WarpSetting:
    """Return one column's setting as a plain value, or refuse it."""
    if isinstance(setting, bool | np.bool_):
        return bool(setting)
    if isinstance(setting, Prior) or (isinstance(setting, str) and setting == "log"):
        return setting  # type: ignore[return-value]
    if isinstance(setting, Real) and abs(float(setting)) <= LARGEST_BEND:
        return float(setting)
    raise InputError(
        f'{kind}\'s warp must be True, False, "log", a prior for the bend or a bend within '
        f"±{LARGEST_BEND:g}, or a list with one of those for each column. Got {setting!r}."
    )


def with_default(setting: WarpSetting, column: Column) -> WarpSetting:
    """Refuse a warp that a column cannot take, and give a learnt one its prior."""
    if setting:
        defaults.varying(column, "warp")
    if setting == "log" and (column.kind == "date" or column.low <= 0):
        found = "holds dates" if column.kind == "date" else f"goes down to {column.low:g}"
        raise InputError(
            f'warp="log" needs positive numbers, but column {column.name!r} {found}. '
            "Use warp=True, which learns a map for any column."
        )
    return BEND if setting is True else setting


def bent(u: Array, bend: Any) -> Array:
    """Return the map of u. The arguments broadcast."""
    bend = _usable(bend)
    (u, side), end = _folded(u, bend), bend < 0
    return np.asarray(end + side * (_inside(u, bend) - end))


def bent_by_bend(u: Array, bend: Any) -> Array:
    """Return the derivative of `bent` in the bend."""
    bend = _usable(bend)
    u, side = _folded(u, bend)
    series = u * (1 - u) * (1 / 2 + bend * (1 - 2 * u) / 3)
    closed = (u * np.exp(bend) / _base(u, bend) - _inside(u, bend)) / bend
    return np.asarray(side * np.where(np.abs(bend) < _SMALL_BEND, series, closed))


def _folded(u: Array, bend: Array) -> tuple[Array, Array]:
    """Reflect what lies past the stretched end. Also return −1 where that was so, and else 1."""
    end = 1.0 * (bend < 0)
    side = np.where((u - end) * bend < 0, -1.0, 1.0)
    return np.where(side < 0, 2 * end - u, u), side


def _usable(bend: Any) -> Array:
    """Keep a wild proposal from overflowing, and zero from dividing."""
    return np.where(np.abs(bend) < 1e-100, 1e-100, np.clip(bend, -LARGEST_BEND, LARGEST_BEND))


def _base(u: Array, bend: Array) -> Array:
    return np.asarray(1 - u + u * np.exp(bend))


def _inside(u: Array, bend: Array) -> Array:
    excess = np.expm1(bend) * u
    logarithm = np.where(excess > -0.5, np.log1p(np.maximum(excess, -0.5)), np.log(_base(u, bend)))
    return np.asarray(logarithm / bend)


def _slope(u: Array, bend: Array) -> Array:
    return np.asarray(np.expm1(bend) / bend / _base(u, bend))
