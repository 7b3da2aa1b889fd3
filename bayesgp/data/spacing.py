"""The regular spacing of a column of times, and the steps that come after its last one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.errors import InputError

_SECOND = 1e6
"""Times are counted in microseconds, which float64 holds exactly."""
_HOUR, _DAY, _WEEK = 3600 * _SECOND, 86_400 * _SECOND, 7 * 86_400 * _SECOND
_UNITS = {"week": _WEEK, "day": _DAY, "hour": _HOUR, "minute": 60 * _SECOND, "second": _SECOND}
_MONTH = 365.2425 / 12
_LAST_DAY = 2_932_896
"""The end of the year 9999."""

_JITTER = 0.15
"""How far from a whole number of steps a gap may be, as with rounded decimal years."""
_STRAYS = 0.05
_LEAST_SINGLE_STEPS = 0.25
_LEAST_FILL = 0.8

type DayRule = Callable[[pd.DatetimeIndex], pd.DatetimeIndex]
"""The first midnight of each month → the day in that month."""


@dataclass(frozen=True)
class _Lattice:
    """Whole steps from `last`. Only the `slots` of each `cycle` of steps occur, as weekdays do."""

    last: float
    step: float
    is_regular: bool
    is_exact: bool = False
    cycle: int = 1
    slots: tuple[int, ...] = (0,)

    def at(self, counts: Indices) -> Array:
        cycles, slot = np.divmod(counts, len(self.slots))
        return np.asarray(
            self.last + self.step * (cycles * self.cycle + np.array(self.slots)[slot])
        )

    def count(self, readings: Array) -> Array:
        steps = (readings - self.last) / self.step
        cycles, within = np.divmod(steps, self.cycle)
        slot = np.interp(within, [*self.slots, self.cycle], np.arange(len(self.slots) + 1))
        return np.asarray(cycles * len(self.slots) + slot)


@dataclass(frozen=True)
class Spacing:
    """How a column advances. Values are coded as `Column.encode` leaves them.

    Attributes
    ----------
    step
        The length of a step in the column's unit, so in days for dates. A month is 30.44.
    months
        The calendar months in a step, or 0 if steps are not counted in months.
    words
        The step, such as "1 month" or "6 hours".
    """

    column: Column
    step: float
    months: int
    words: str
    _lattice: _Lattice
    _read: Callable[[Array], Array]
    _code: Callable[[Array], Array]

    @property
    def is_regular(self) -> bool:
        """Whether the values fall on whole steps, some of which may be missing.

        If they do not, a step is the median gap.
        """
        return self._lattice.is_regular

    def positions(self, values: Array) -> Array:
        """Count the steps from the last value to each of `values`: negative for earlier ones."""
        return self._lattice.count(self._read(values))

    def steps_in(self, length: float) -> int:
        """Count the steps that occur in a stretch of this length: a week has five weekdays."""
        return round(length / self.step * len(self._lattice.slots) / self._lattice.cycle)

    def following(self, count: int) -> Any:
        """Return the next `count` steps: numbers, durations, or dates in the column's own zone."""
        column = self.column
        if column.kind == "date" and column.high + count * self.step > _LAST_DAY:
            raise InputError(f"{count:,} steps of {self.words} pass the year 9999. Ask for fewer.")
        values = self._code(self._lattice.at(np.arange(1, count + 1)))
        if column.kind == "date":
            dates = pd.DatetimeIndex(column.decode(values))
            return dates.tz_convert(column.zone) if column.zone else dates
        if column.in_days:
            return pd.to_timedelta(_microseconds(values), unit="us")
        is_whole = self.step.is_integer() and column.high.is_integer() and abs(values[-1]) < 2**53
        return values.astype(int) if is_whole else values


def spacing_of(column: Column, values: Array) -> Spacing:
    """Find the spacing of a column's coded values, which may repeat and come in any order."""
    distinct = np.unique(values)
    if len(distinct) < 2 or column.is_constant:
        raise InputError(f"Column {column.name!r} has only one value, so it has no next step.")
    if not column.in_days:
        lattice = _lattice_of(distinct)
        return Spacing(column, lattice.step, 0, f"{lattice.step:.4g}", lattice, _same, _same)
    if column.kind == "date" and (monthly := _in_months(column, distinct)):
        return monthly
    return _by_the_clock(column, distinct)


def _lattice_of(readings: Array, cycle: float = 0.0) -> _Lattice:
    """Find the step of sorted readings, and any steps that are left out of every `cycle`."""
    gaps, last = np.diff(readings), float(readings[-1])
    median = float(np.quantile(gaps, 0.5, method="lower"))
    for guess in (median, float(np.quantile(gaps, _LEAST_SINGLE_STEPS, method="lower"))):
        step = float(gaps[np.abs(gaps / guess - 1) < 2 * _JITTER].mean())
        counts = np.round(gaps / step)
        if np.mean((np.abs(gaps / step - counts) > _JITTER) | (counts == 0)) <= _STRAYS:
            break
    else:
        return _Lattice(last, median, is_regular=False)
    is_whole = np.abs(gaps / guess - counts) < 1e-6
    step = guess if is_whole.mean() > 0.5 and guess.is_integer() else step
    lattice = _Lattice(last, step, is_regular=True, is_exact=bool(is_whole.all()))
    if not (lattice.is_exact and cycle > step and cycle % step == 0):
        return lattice
    steps, length = np.round((readings - last) / step).astype(int), int(cycle // step)
    slots = tuple(np.unique(steps % length).tolist())
    masked = replace(lattice, cycle=length, slots=slots)
    is_filled = len(readings) >= _LEAST_FILL * (1 - masked.count(readings[:1])[0])
    return (
        masked if len(slots) < length and len(readings) >= 2 * len(slots) and is_filled else lattice
    )


def _by_the_clock(column: Column, days: Array) -> Spacing:
    """Count steps of fixed length. Those of over an hour keep their local time in summer."""
    local = np.unique(_wall_clock(column, days))
    cycle = _WEEK if column.kind == "date" else 0.0
    lattice = _lattice_of(local, cycle) if len(local) == len(days) else None
    clock = column
    if not (lattice and lattice.is_exact and (lattice.step > _HOUR or lattice.cycle > 1)):
        lattice, clock = _lattice_of(_microseconds(days), cycle), replace(column, zone="")
    whole = (name for name, size in _UNITS.items() if lattice.step % size == 0)
    near = (name for name, size in _UNITS.items() if lattice.step >= size and name != "week")
    unit = next(whole if lattice.is_exact else near, "second")
    return Spacing(
        column,
        lattice.step / _DAY,
        0,
        _counted(lattice.step / _UNITS[unit], unit),
        lattice,
        lambda values: _wall_clock(clock, values),
        lambda readings: _from_wall_clock(clock, readings),
    )


def _in_months(column: Column, days: Array) -> Spacing | None:
    """Count in calendar months, if there is one date to a month and the months are regular."""
    if np.diff(days).min() < _MONTH / 2:
        return None
    dates = _as_dates(_wall_clock(column, days))

    def read(values: Array) -> Array:
        return _as_dates(_wall_clock(column, values)).to_numpy().astype("M8[M]").astype(float)

    months = read(days)
    if np.diff(months).min() == 0 or not (lattice := _lattice_of(months, 12)).is_regular:
        return None
    if not lattice.step.is_integer() or (rule := _day_rule(dates, _firsts(months))) is None:
        return None
    time_of_day = dates[-1] - dates[-1].normalize()

    def code(readings: Array) -> Array:
        local = (rule(_firsts(readings)) + time_of_day).as_unit("us")
        return _from_wall_clock(column, local.to_numpy().astype(float))

    size = int(lattice.step)
    words = _counted(size / 12, "year") if size % 12 == 0 else _counted(size, "month")
    return Spacing(column, size * _MONTH, size, words, lattice, read, code)


def _day_rule(dates: pd.DatetimeIndex, firsts: pd.DatetimeIndex) -> DayRule | None:
    """Return what places the dates within their months, or nothing if they drift through them."""
    last, offsets = dates[-1], pd.offsets
    weekday: Any = last.weekday()

    def on_day(day: int) -> DayRule:
        return lambda firsts: (
            firsts + pd.to_timedelta(np.minimum(day, firsts.days_in_month) - 1, "D")
        )

    def rolled(offset: pd.offsets.BaseOffset) -> DayRule:
        return lambda firsts: pd.DatetimeIndex([offset.rollforward(first) for first in firsts])

    rules = [
        on_day(31),
        on_day(int(max(dates.day))),
        rolled(offsets.BMonthEnd()),
        rolled(offsets.BMonthBegin()),
        rolled(offsets.WeekOfMonth(week=min((last.day - 1) // 7, 3), weekday=weekday)),
        rolled(offsets.LastWeekOfMonth(weekday=weekday)),
    ]
    for rule in rules:
        # Holidays move a few of the business days.
        if np.mean(rule(firsts) == dates.normalize()) >= 0.9:
            return rule
    is_fixed_length = _lattice_of(dates.normalize().to_numpy().astype(float)).is_exact
    low, middle, high = np.quantile(dates.day, [0.1, 0.5, 0.9], method="nearest")
    return None if is_fixed_length or high - low > 7 else on_day(int(middle))


def _firsts(months: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(months.astype(int).astype("M8[M]").astype("M8[us]"))


def _as_dates(microseconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(microseconds.astype(np.int64).astype("M8[us]"))


def _microseconds(days: Array) -> Array:
    """Undo the coding as days, whose rounding error grows to microseconds far from 1970."""
    exact = days * _DAY
    tidy = np.round(exact, -3)
    return np.where(np.abs(exact - tidy) <= 2 * np.spacing(np.abs(exact)), tidy, np.round(exact))


def _wall_clock(column: Column, days: Array) -> Array:
    """Return what a clock in the column's zone showed."""
    if not column.zone:
        return _microseconds(days)
    local = _as_dates(_microseconds(days)).tz_localize("UTC").tz_convert(column.zone)
    return np.asarray(local.tz_localize(None).to_numpy().astype(float))


def _from_wall_clock(column: Column, readings: Array) -> Array:
    if column.zone:
        summer = np.ones(len(readings), bool)
        moments = _as_dates(readings).tz_localize(column.zone, summer, "shift_forward")
        readings = moments.tz_convert(None).to_numpy().astype(float)
    return readings / _DAY


def _same(values: Array) -> Array:
    return values


def _counted(amount: float, unit: str) -> str:
    return f"{amount:.4g} {unit}{'s' * (amount != 1)}"
