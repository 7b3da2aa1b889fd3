"""What a column's cells mean: numbers, dates, labels or nothing."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.data.cells import in_numpy_types, refuse
from bayesgp.data.dates import DATE, parse_dates
from bayesgp.data.kinds import NUMBER, NUMERIC, SPACER, TRUTHS, holds_codes, kind_of

DAY_ZERO = "1899-12-30"
"""The date from which most spreadsheets count days."""

_MISSING = r"(?i:|#?n/?a|n\.a\.?|<na>|-?nan|nat|null|none|missing|\*+|[-–—]+|\.+|\?+)"
_VALUE = re.compile("|".join([_MISSING, DATE, NUMERIC]))

_NINES = [10**digits - 1 for digits in range(2, 8)]
_POSITIVE_CODES = [float(f"{nines}.{tail}") for nines in _NINES for tail in ("0", "9", "99", "999")]
# 99 and 9.99 are too often a percentage and a price.
_CODES = [*_POSITIVE_CODES[1:], *(-code for code in _POSITIVE_CODES), -9.99, -32768]


def is_value(cell: str) -> bool:
    """Tell whether a cell looks like a number, a date or a mark for a missing one."""
    return bool(cell.strip() and _VALUE.fullmatch(cell.strip()))


def is_number_or_date(cell: str) -> bool:
    """Tell whether a cell is a value that is not missing."""
    return is_value(cell) and not re.fullmatch(_MISSING, cell.strip())


def decimal_marks(cells: pd.DataFrame) -> set[str]:
    """Collect the decimal marks that the first rows use beyond doubt."""
    written = cells.head(1000).loc[:, [dtype.type is str for dtype in cells.dtypes]]
    text = pd.Series(written.to_numpy().ravel(), dtype="str").str.strip()
    point, comma = (text.str.fullmatch(NUMBER[mark]) for mark in ".,")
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
    day_zero: str | None,
) -> pd.Series:
    """Turn text into floats, datetimes or labels. A column that has a type keeps it.

    `decimal` is binding, while `usual_decimal` only settles what the column leaves open.
    """
    cells = in_numpy_types(cells)
    stored = types.infer_dtype(cells)
    if stored in ("integer", "floating", "decimal") and not as_text:
        numbers = _without_codes(cells.astype(float), na_values)
        return _numbered_dates(numbers, day_zero) if as_dates else numbers
    if stored != "string":
        return cells.mask(cells.isin(na_values)) if stored == "categorical" else cells
    text = cells.astype("str").str.strip()
    text = text[text.notna() & ~text.isin([mark.strip() for mark in na_values])]
    present = text[~text.str.fullmatch(_MISSING)]
    kind, padded = ("label", False) if as_text else (kind_of(present), holds_codes(present))
    if kind == "number" or padded:
        spelled = present.mask(present.str.lower().isin(TRUTHS), present.str.lower().map(TRUTHS))
        values = _without_codes(_numbers(spelled, decimal, usual_decimal), na_values)
        if as_dates:
            values = _numbered_dates(values, day_zero)
        elif padded:  # Whether 007 is a label depends on the model.
            values = present[values.notna()]
        elif len(present) and present.str.lower().isin(TRUTHS).all():
            values = values.astype("boolean")
    elif kind == "date" or as_dates:
        values = parse_dates(present, date_order)
    else:
        # Among labels, "none" is usually a group of its own.
        values = text[text.index.isin(present.index) | text.str.lower().eq("none")]
        values = values.str.normalize("NFC")  # macOS may store an accent apart from its letter.
    return values.reindex(cells.index)


def _numbers(text: pd.Series, decimal: str | None, usual: str | None) -> pd.Series:
    fits = {mark: text.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}
    refuse(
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
        refuse(text, text.str.contains(doubtful), "may be in thousands or have decimals", remedy)
        decimal = usual
    mark = decimal or max(fits, key=lambda mark: fits[mark].sum())
    remedy = "Use one decimal mark throughout, and name it with --decimal."
    refuse(text, ~fits[mark], f"is not a number with the decimal mark {mark!r}", remedy)
    digits = text.str.replace(f"{SPACER}|[{',' if mark == '.' else '.'}]", "", regex=True)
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
    usual = among([str(code) for code in _CODES])
    repeats, small = values.map(counts := values.value_counts()), max(0, values.median())
    spike = (repeats >= max(4 * counts.median(), len(values) / 20)) & ~values.between(0, small)
    suspect = (usual | spike | _repeats_outside(values)) & ~among(kept)
    others = np.unique(values[~suspect & ~among(kept) & np.isfinite(values)])
    for code in values[suspect].unique() if len(others) else ():
        gap, span = np.abs(others - code).min(), np.ptp(others)
        # A wide range, such as rainfall's, can hide a code that its sign gives away.
        lone_negative = code < 0 <= others[0] and gap > 10 * span / len(others)
        # The last of the doses 1, 10 and 100 is far from the others too, but in keeping with them.
        odd = usual[values == code].any() or gap > 20 * np.diff(others).max(initial=0) > 0
        # A spike among distinct values is judged by their bulk, which a stray one does not move.
        low, high = np.quantile(others, [0.05, 0.95])
        clear = max(low - code, code - high) > max(abs(code) / 2, 15 * (high - low) / len(others))
        far = gap > abs(code) / 2 and ((gap > span and odd) or lone_negative)
        if far or (clear and spike[values == code].any() and len(others) >= 10):
            refuse(
                values,
                values == code,
                f"looks like a code for missing, far from the other values "
                f"({others[0]:g} to {others[-1]:g})",
                f"Give --na-values {code:.7g} if it is, or --na-values keep:{code:.7g} "
                "if the value is real.",
            )
    return values


def _repeats_outside(values: pd.Series) -> pd.Series:
    """Mark repeated values that lie beyond the bulk of the distinct ones, or alone below zero."""
    distinct = values[np.isfinite(values)].drop_duplicates()
    low, high = distinct.quantile([0.25, 0.75])
    outside: pd.Series = ~values.between(low - 1.5 * (high - low), high + 1.5 * (high - low))
    lone_negative = values.lt(0) & bool(distinct.lt(0).sum() == 1)
    return (outside | lone_negative) & values.isin(distinct) & values.duplicated(keep=False)


def dates_from_numbers(numbers: pd.Series, day_zero: str = DAY_ZERO) -> pd.Series:
    """Read 20200314, or a spreadsheet's day count of five digits, as a date. Others are missing."""
    whole = numbers[numbers.between(1e7, 1e8) & numbers.mod(1).eq(0)].astype("int64")
    compact = pd.to_datetime(whole.astype("str"), format="%Y%m%d", errors="coerce")
    days = numbers.where(numbers.between(1e4, 1e5, inclusive="left"))
    counted = pd.to_datetime(days, unit="D", origin=pd.Timestamp(day_zero)).dt.round("ms")
    return counted.dt.as_unit("us").fillna(compact.dt.as_unit("us"))


def _numbered_dates(numbers: pd.Series, day_zero: str | None) -> pd.Series:
    if day_zero is None:
        remedy = "Format the cells as dates, or save the workbook as .xlsx."
        refuse(numbers, numbers < 1e7, "may count days from 1900 or from 1904", remedy)
    dates = dates_from_numbers(numbers, day_zero or DAY_ZERO)
    fault = "is neither a date like 20200314 nor a spreadsheet's day count"
    refuse(numbers, dates.isna() & numbers.notna(), fault, "Write it like 2020-12-31.")
    return dates
