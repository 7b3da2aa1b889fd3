"""One input column: its kind, its extent in the training data, and its coding as numbers."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.arrays import Array
from bayesgp.data.cells import in_numpy_types, is_missing, refuse
from bayesgp.data.dates import as_dates
from bayesgp.data.extent import filled_width
from bayesgp.data.kinds import TRUTHS, Kind
from bayesgp.data.labels import in_order, label_codes, label_text
from bayesgp.data.rounding import differ_by_rounding
from bayesgp.data.zones import DAY, EPOCH, Accepts, as_days, zone_of
from bayesgp.errors import InputError

LARGEST = 1e40
"""Values are squared, inverted and multiplied together, which must not overflow."""


@dataclass(frozen=True)
class Column:
    """What the training data said about a column.

    Dates are coded as days since 1970 (UTC) and labels as their place in `levels`.
    `gap` is the median distance between neighbouring distinct values. Dates and durations are
    `in_days`. If the training dates had a time `zone`, later ones without any are read in it.
    The column `accepts` only zoned times if they had several, and only unzoned ones if none.
    A longitude is coded within one turn east of `west`.
    """

    name: str
    kind: Kind
    position: int
    low: float
    high: float
    mean: float
    sd: float
    gap: float
    distinct: int
    levels: tuple[str, ...] = ()
    in_days: bool = False
    zone: str = ""
    filled: float = 0.0
    accepts: Accepts = "any"
    varies_by_rounding: bool = False
    west: float | None = None

    @classmethod
    def describe(cls, series: pd.Series, kind: Kind, position: int) -> Self:
        """Summarise a training column that has no missing values."""
        series = _stored(series)
        levels: tuple[str, ...] = ()
        zone, accepts = "", cls.accepts
        if kind == "label":
            levels = in_order((text := label_text(series)).unique())
            values = pd.Index(levels).get_indexer(pd.Index(text)).astype(float)
        elif kind == "date":
            zone, accepts = zone_of(dates := as_dates(series))
            values = as_days(dates, zone, accepts)
        else:
            values = _numbers(series)
        in_days = kind == "date" or types.is_timedelta64_dtype(series)
        distinct = np.unique(values)
        return cls(
            name=str(series.name),
            kind=kind,
            position=position,
            low=float(distinct[0]),
            high=float(distinct[-1]),
            mean=float(values.mean()),
            sd=float(values.std()),
            gap=float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0,
            distinct=len(distinct),
            levels=levels,
            in_days=in_days,
            zone=zone,
            filled=filled_width(distinct),
            accepts=accepts,
            varies_by_rounding=not in_days and differ_by_rounding(distinct, len(values)),
        )

    @property
    def span(self) -> float:
        """The width of the training range."""
        return self.high - self.low

    @property
    def unit(self) -> str:
        """What a distance along this column is counted in."""
        return "day" if self.in_days else self.name

    @property
    def is_constant(self) -> bool:
        """Whether the values differ by no more than rounding."""
        size = max(abs(self.low), abs(self.high))
        return self.varies_by_rounding or self.span <= 4 * math.ulp(size)

    def encode(self, values: Any) -> Array:
        """Code values of this column as float64. Each unseen label gets a code of its own."""
        series = _stored(pd.Series(values, name=self.name))
        if self.kind == "label":
            return label_codes(series, self.levels)
        if self.kind == "date":
            return as_days(as_dates(series), self.zone, self.accepts)
        if types.is_timedelta64_dtype(series) and not self.in_days:
            remedy = "Give a number in the training data's unit."
            refuse(series, series.notna(), "is a duration, but the column held numbers", remedy)
        return _numbers(series) if self.west is None else within_turn(_numbers(series), self.west)

    def decode(self, values: Array) -> Any:
        """Turn codes back into numbers, dates or training labels."""
        if self.kind == "date":
            dates = EPOCH + np.round(values * 86_400e6).astype("timedelta64[us]")
            return pd.DatetimeIndex(dates, tz="UTC") if self.zone else dates
        if self.kind == "label":
            return np.array(self.levels, dtype=object)[values.astype(int)]
        return values


def within_turn(degrees: Array, west: float) -> Array:
    """Add or remove whole turns. Rounding, to 0.01 mm on the Earth, undoes that of their sums."""
    rounded = np.round(degrees, 10)
    return np.asarray(np.round(rounded - 360 * np.floor((rounded - west) / 360), 10))


def _stored(series: pd.Series) -> pd.Series:
    """Return a column's values in their own dtype, and refuse a missing one."""
    series = in_numpy_types(series)
    refuse(series, is_missing(series), "is missing", "Fill it in or drop the row.")
    if isinstance(series.dtype, pd.CategoricalDtype):
        return in_numpy_types(series.astype(series.cat.categories.dtype))
    return series


def _numbers(series: pd.Series) -> Array:
    if types.is_timedelta64_dtype(series):
        return np.asarray(series.to_numpy() / DAY)
    if types.is_complex_dtype(series) or types.is_datetime64_any_dtype(series):
        raise InputError(
            f"Column {series.name!r} holds {series.dtype} values where real numbers are needed. "
            "Convert it first."
        )
    is_text = types.infer_dtype(series) == "string"
    spelled = series.str.strip().str.lower().replace(TRUTHS) if is_text else series
    values = pd.to_numeric(spelled, errors="coerce").to_numpy(float, na_value=np.nan)
    remedy = "Correct it or mark it as missing. If the column holds labels, make it categorical."
    refuse(series, np.isnan(values), "is not a number", remedy)
    refuse(series, np.isinf(values), "is infinite", "Correct it or drop the row.")
    refuse(series, np.abs(values) > LARGEST, "is too large", "Use a larger unit.")
    return values
