"""One input column: its kind, its extent in the training data, and its coding as numbers."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.arrays import Array, Mask
from bayesgp.data.extent import filled_width
from bayesgp.errors import InputError

type Kind = Literal["number", "date", "label"]

LARGEST = 1e40
"""Values are squared, inverted and multiplied together, which must not overflow."""

_EPOCH = np.datetime64("1970-01-01")
_DAY = np.timedelta64(1, "D")
_ISO_DATE = r"\d{4}-\d{2}(?:-\d{2}(?:[T ]\d{2}:\d{2}.*)?)?"
_OTHER_DATE = r"\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}(?: .*)?"
_OFFSET = r":\d\d.*(?:Z|[+-]\d\d(?::?\d\d)?)\s*$"
_TRUTH = {"1": "True", "0": "False", "True": "1", "False": "0"}


@dataclass(frozen=True)
class Column:
    """What the training data said about a column.

    Dates are coded as days since 1970 (UTC) and labels as their place in `levels`.
    `gap` is the median distance between neighbouring distinct values. Dates and durations are
    `in_days`. If the training dates had a time `zone`, later ones without any are read in it.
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

    @classmethod
    def describe(cls, series: pd.Series, kind: Kind, position: int) -> Self:
        """Summarise a training column that has no missing values."""
        levels = tuple(sorted(label_text(series).unique())) if kind == "label" else ()
        values = _encode(series, kind, levels, "")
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
            in_days=kind == "date" or types.is_timedelta64_dtype(series),
            zone=str(getattr(series.dtype, "tz", "")),
            filled=filled_width(distinct),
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
        return self.span <= 4 * math.ulp(max(abs(self.low), abs(self.high)))

    def encode(self, values: Any) -> Array:
        """Code values of this column as float64. Each unseen label gets a code of its own."""
        return _encode(pd.Series(values, name=self.name), self.kind, self.levels, self.zone)

    def decode(self, values: Array) -> Any:
        """Turn codes back into numbers, dates or training labels."""
        if self.kind == "date":
            dates = _EPOCH + np.round(values * 86_400e6).astype("timedelta64[us]")
            return pd.DatetimeIndex(dates, tz="UTC") if self.zone else dates
        if self.kind == "label":
            return np.array(self.levels, dtype=object)[values.astype(int)]
        return values


def kind_of(series: pd.Series) -> Kind:
    """Decide what a column holds. Text counts as numbers or ISO dates if most of it is such."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "label"
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "date"
    if inferred not in ("string", "mixed", "mixed-integer", "bytes"):
        return "number"
    text = series[~is_missing(series)].astype(str).str.strip()
    # A date in another spelling is then an error that names its cell.
    if text.str.fullmatch(f"{_ISO_DATE}|{_OTHER_DATE}").mean() > 0.5:
        return "date"
    if text.str.fullmatch(r"0\d+").any():  # Codes such as 007.
        return "label"
    # A stray word among numbers is then an error that names its cell, not a new label.
    return "number" if pd.to_numeric(text, errors="coerce").notna().mean() > 0.5 else "label"


def is_missing(series: pd.Series) -> Mask:
    """Mark the cells that hold nothing."""
    if series.dtype == object and not series.map(types.is_scalar).all():
        raise InputError(f"Column {series.name!r} has cells that hold several values. Split it.")
    missing = series.isna().to_numpy()
    if series.dtype == object or isinstance(series.dtype, pd.StringDtype):
        return missing | series.astype(str).str.strip().eq("").to_numpy(bool, na_value=True)
    return missing


def label_text(series: pd.Series) -> pd.Series:
    """Spell labels so that 1, 1.0 and "1" are the same group."""
    codes, labels = pd.factorize(series, use_na_sentinel=False)
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in labels]
    return pd.Series(
        np.array([str(v).strip().removesuffix(" 00:00:00") for v in whole], dtype=object)[codes]
    )


def _encode(series: pd.Series, kind: Kind, levels: tuple[str, ...], zone: str) -> Array:
    _refuse(series, is_missing(series), "is missing", "Fill it in or drop the row.")
    if kind == "label":
        text = label_text(series)
        text = text.replace({k: v for k, v in _TRUTH.items() if v in levels and k not in levels})
        known = pd.Index([*levels, *sorted(set(text) - set(levels))])
        return known.get_indexer(pd.Index(text)).astype(float)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(series.cat.categories.dtype)
    values = _days(series, zone) if kind == "date" else _numbers(series)
    _refuse(series, np.isinf(values), "is infinite", "Correct it or drop the row.")
    _refuse(series, np.abs(values) > LARGEST, "is too large", "Use a larger unit.")
    return values


def _numbers(series: pd.Series) -> Array:
    if types.is_timedelta64_dtype(series):
        return np.asarray(series.to_numpy() / _DAY)
    if types.is_complex_dtype(series) or types.is_datetime64_any_dtype(series):
        raise InputError(
            f"Column {series.name!r} holds {series.dtype} values where real numbers are needed. "
            "Convert it first."
        )
    values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
    remedy = "Correct it or mark it as missing. If the column holds labels, make it categorical."
    _refuse(series, np.isnan(values), "is not a number", remedy)
    return values


def _days(series: pd.Series, zone: str) -> Array:
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    remedy = "Convert the column with pandas.to_datetime, or write dates like 2020-12-31."
    _refuse(series, np.full(len(series), types.is_numeric_dtype(series)), "is not a date", remedy)
    if types.is_string_dtype(series):
        series = series.str.strip()
    dates = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
    _refuse(series, dates.isna().to_numpy(), "is not an ISO date", remedy)
    if zone and (naive := ~series.astype(str).str.contains(_OFFSET).to_numpy(bool)).any():
        local = dates.dt.tz_localize(None).dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        _refuse(
            series,
            naive & local.isna().to_numpy(),
            f"is not one moment in {zone}",
            "Give its offset.",
        )
        dates = dates.mask(naive, local.dt.tz_convert("UTC"))
    return np.asarray((dates.dt.tz_localize(None).to_numpy() - _EPOCH) / _DAY)


def _refuse(series: pd.Series, bad: Mask, fault: str, remedy: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        others = f" (and {bad.sum() - 1} more)" if bad.sum() > 1 else ""
        raise InputError(
            f"Column {series.name!r}, row {series.index[first]}: "
            f"{str(series.iloc[first])!r} {fault}{others}. {remedy}"
        )
