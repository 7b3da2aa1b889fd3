"""What a column's cells mean: numbers, dates, labels or nothing."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.errors import InputError

# These patterns also run in Arrow, which has no look-arounds.
_MISSING = r"(?i:|#?n/?a|n\.a\.?|<na>|-?nan|nat|null|none|missing|\*+|[-–—]+|\.+|\?+)"
_SPACER = "[ '’\u00a0\u202f]"
_NUMBER = {
    mark: rf"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:\{group}|{_SPACER})[0-9]{{3}})+)"
    rf"(?:\{mark}[0-9]*)?(?:[eE][-+]?[0-9]+)?|\{mark}[0-9]+(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"
    for mark, group in (".,", ",.")
}
_AMOUNT = "[-+−(<>$€£ ]*[0-9][0-9.,]*[ %$€£)\u00a0-]*"
_MONTH = (
    r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*[yhletr]|[A-Z]*[YHLETR])?\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLOCK = r"(?:(?:T|,? +)\d{1,2}:\d{2}.*)?"
_YEAR_FIRST = (
    rf"\d{{4}}(?:[-/]\d{{1,2}}|[-/.]\d{{1,2}}[-/.]\d{{1,2}}|[-/ ]{_MONTH}(?:[-/ ]\d{{1,2}})?"
    r"|\d{4}T\d{4}(?:\d{2})?Z?)"
)
_YEAR_LAST = r"(\d{1,2})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{4}|\d{2})"
_NAMED = rf"(?:[A-Za-z]+,? )?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}(?:[-/ ]{_DAY})?),?[-/ ]?"
_DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|\d{{1,2}}/\d{{4}}|{_NAMED}(?:\d{{4}}|\d{{2}})){_CLOCK}"
_NUMERIC = "|".join([*_NUMBER.values(), _AMOUNT])
_VALUE = re.compile("|".join([_MISSING, _DATE, _NUMERIC]))

_NINES = [10**digits - 1 for digits in range(2, 8)]
_POSITIVE_CODES = [float(f"{nines}.{tail}") for nines in _NINES for tail in ("0", "9", "99", "999")]
# 99 and 9.99 are too often a percentage and a price.
_CODES = [*_POSITIVE_CODES[1:], *(-code for code in _POSITIVE_CODES), -9.99, -32768]

_MANY_NUMBERS, _FEW_WORDS = 20, 3


def is_value(cell: str) -> bool:
    """Tell whether a cell looks like a number, a date or a mark for a missing one."""
    return bool(cell.strip() and _VALUE.fullmatch(cell.strip()))


def decimal_marks(cells: pd.DataFrame) -> set[str]:
    """Collect the decimal marks that the first rows use beyond doubt."""
    text = pd.Series(cells.head(1000).to_numpy().ravel(), dtype="str").str.strip()
    point, comma = (text.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def interpret(
    cells: pd.Series,
    *,
    na_values: Sequence[str],
    decimal: str | None,
    usual_decimal: str | None,
    date_order: str | None,
    as_text: bool,
    as_dates: bool,
) -> pd.Series:
    """Turn a column into floats, datetimes or text.

    `decimal` is binding, while `usual_decimal` only settles what the column leaves open.
    """
    if types.is_datetime64_any_dtype(cells):
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    if types.is_timedelta64_dtype(cells):
        return pd.to_timedelta(cells).dt.total_seconds() / 86_400
    if types.is_any_real_numeric_dtype(cells):
        if as_text:
            return cells
        numbers = _without_codes(cells.astype(float), na_values)
        return _numbered_dates(numbers) if as_dates else numbers
    text = cells.astype("str").str.strip()
    text = text[text.notna() & ~text.isin([mark.strip() for mark in na_values])]
    present = text[~text.str.fullmatch(_MISSING)]
    if not as_text and 2 * present.str.fullmatch(_DATE).sum() >= len(present) > 0:
        values = _dates(present, date_order)
    elif not as_text and _holds_numbers(present):
        values = _without_codes(_numbers(present, decimal, usual_decimal), na_values)
        values = _numbered_dates(values) if as_dates else values
    elif as_dates:
        values = _dates(present, date_order)
    else:
        # Among labels, "none" is usually a group of its own.
        values = text[text.index.isin(present.index) | text.str.lower().eq("none")]
        values = values.str.normalize("NFC")  # macOS may store an accent apart from its letter.
    return values.reindex(cells.index)


def _holds_numbers(text: pd.Series) -> bool:
    numeric = text.str.fullmatch(_NUMERIC)
    if 2 * numeric.sum() >= len(text):
        return True
    # One word, such as "trace", can fill most of a column of measurements.
    return text[numeric].nunique() >= _MANY_NUMBERS and text[~numeric].nunique() <= _FEW_WORDS


def _numbers(text: pd.Series, decimal: str | None, usual: str | None) -> pd.Series:
    fits = {mark: text.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()}
    _refuse(
        text,
        ~(fits["."] | fits[","]),
        "is not a plain number",
        "Correct it, or name it in --na-values if it means missing. "
        "If the column holds labels, start each with a letter.",
    )
    if decimal is None and (fits["."] & fits[","]).all():
        # A lone comma is never taken for a thousands separator on another column's evidence.
        doubtful = {".": ",", ",": r"\.", None: "[.,]"}[usual]
        remedy = "Give --decimal . or --decimal , to say which is the decimal mark."
        _refuse(text, text.str.contains(doubtful), "may be in thousands or have decimals", remedy)
        decimal = usual
    mark = decimal or max(fits, key=lambda mark: fits[mark].sum())
    remedy = "Use one decimal mark throughout, and name it with --decimal."
    _refuse(text, ~fits[mark], f"is not a number with the decimal mark {mark!r}", remedy)
    digits = text.str.replace(f"{_SPACER}|[{',' if mark == '.' else '.'}]", "", regex=True)
    return digits.str.replace(",", ".").str.replace("−", "-").astype(float)


def _without_codes(values: pd.Series, na_values: Sequence[str]) -> pd.Series:
    """Blank the numbers declared missing, and refuse any other that looks like a code."""

    def among(marks: Sequence[str]) -> pd.Series:
        spelled = pd.Series(marks, dtype="str").str.replace(",", ".")
        numbers = pd.to_numeric(spelled, errors="coerce").dropna().to_numpy(float)
        # A file that stored single precision holds -99.99 as -99.98999786.
        with np.errstate(over="ignore"):
            return values.isin([*numbers, *numbers.astype(np.float32).astype(float)])

    values = values.mask(among(na_values))
    kept = [mark.removeprefix("keep:") for mark in na_values if mark.startswith("keep:")]
    suspect = among([str(code) for code in _CODES]) & ~among(kept)
    others = np.unique(values[~suspect & np.isfinite(values)]) if suspect.any() else np.empty(0)
    for code in values[suspect].unique() if len(others) else ():
        gap, span = np.abs(others - code).min(), np.ptp(others)
        # A wide range, such as rainfall's, can hide a code that its sign gives away.
        lone_negative = code < 0 <= others[0] and gap > 10 * span / len(others)
        if gap > abs(code) / 2 and (gap > span or lone_negative):
            _refuse(
                values,
                values == code,
                f"looks like a code for missing, far from the other values "
                f"({others[0]:g} to {others[-1]:g})",
                f"Give --na-values {code:.7g} if it is, or --na-values keep:{code:.7g} "
                "if the value is real.",
            )
    return values


def _dates(text: pd.Series, order: str | None) -> pd.Series:
    remedy = "Write it like 2020-12-31, or name it in --na-values if it means missing."
    _refuse(text, ~text.str.fullmatch(_DATE), "is not a date", remedy)
    no_year = text.str.fullmatch(rf"{_MONTH}[-/ ]?\d{{2}}")
    _refuse(text, no_year, "may end in a day or a year", "Write it like 2020-12-31.")
    short_year = rf"^(\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?|{_NAMED})(\d{{2}})({_CLOCK})$"
    short = text.str.fullmatch(short_year) & ~text.str.fullmatch(rf"{_NAMED}\d{{4}}{_CLOCK}")
    ask = "Give --date-order dmy or --date-order mdy"
    if order is None:
        _refuse(text, short, "has a two-digit year", f"{ask} to read it as 1950 to 2049.")
    full = text[short].str.replace(
        short_year, lambda m: f"{m[1]}{19 if m[2] >= '50' else 20}{m[2]}{m[3]}", regex=True
    )
    spelled = text.mask(short, full)
    orders = [order] if order else ["dmy", "mdy"] if text.str.match(_YEAR_LAST).any() else ["dmy"]
    readings = [_parse_dates(spelled, order) for order in orders]
    dates = max(readings, key=lambda reading: reading.count())
    _refuse(text, dates.isna(), "is not a date" + (f" in {order} order" if order else ""), remedy)
    if all(reading.notna().all() for reading in readings):
        _refuse(text, readings[0] != readings[-1], "may have the day or the month first", f"{ask}.")
    return dates


def dates_from_numbers(numbers: pd.Series) -> pd.Series:
    """Read 20200314, or a spreadsheet's day count of five digits, as a date. Others are missing."""
    whole = numbers[numbers.between(1e7, 1e8) & numbers.mod(1).eq(0)].astype("int64")
    compact = pd.to_datetime(whole.astype("str"), format="%Y%m%d", errors="coerce")
    days = numbers.where(numbers.between(1e4, 1e5, inclusive="left"))
    counted = pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("ms")
    return counted.dt.as_unit("us").fillna(compact.dt.as_unit("us"))


def _numbered_dates(numbers: pd.Series) -> pd.Series:
    dates = dates_from_numbers(numbers)
    fault = "is neither a date like 20200314 nor a spreadsheet's day count"
    _refuse(numbers, dates.isna() & numbers.notna(), fault, "Write it like 2020-12-31.")
    return dates


def _parse_dates(text: pd.Series, order: str) -> pd.Series:
    iso = text.str.replace(
        f"^{_YEAR_LAST}", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", regex=True
    )
    dates = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # The lenient parser reads month names and AM/PM, but would swap an impossible month for the
    # day, and warns of zones that it does not know.
    rest = iso[dates.isna()]
    rest = rest[
        ~rest.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")
        & ~rest.str.replace(r"(?i)[ap]m|utc|gmt|z$", "", regex=True).str.contains(":.*[A-Za-z]")
    ]
    lenient = pd.to_datetime(rest, format="mixed", utc=True, errors="coerce").dt.as_unit("us")
    return dates.fillna(lenient).dt.tz_localize(None)


def _refuse(cells: pd.Series, bad: pd.Series, fault: str, remedy: str) -> None:
    if bad.any():
        line, cell = next(iter(cells[bad].items()))
        others = f" (and {bad.sum() - 1} more)" if bad.sum() > 1 else ""
        raise InputError(
            f"Column {cells.name!r}, line {line}: {str(cell)!r}{others} {fault}. {remedy}"
        )
