"""Whether a column holds numbers, dates or labels."""

from typing import Literal

import pandas as pd
from pandas.api import types

from bayesgp.data.cells import in_numpy_types, is_missing
from bayesgp.data.dates import DATE

type Kind = Literal["number", "date", "label"]

# These patterns also run in Arrow, which has no look-arounds.
SPACER = "[ '’\u00a0\u202f]"
NUMBER = {
    mark: rf"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:\{group}|{SPACER})[0-9]{{3}})+)"
    rf"(?:\{mark}[0-9]*)?(?:[eE][-+]?[0-9]+)?|\{mark}[0-9]+(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"
    for mark, group in (".,", ",.")
}
"""A number as it is written with each decimal mark."""
_AMOUNT = "[-+−(<>$€£ ]*[0-9][0-9.,]*[ %$€£)\u00a0-]*"
NUMERIC = "|".join([*NUMBER.values(), _AMOUNT])
"""Whatever is meant as a number, even if it cannot be read as one."""
_BAND = "[0-9][0-9.,]* ?(?:-|–|to) ?[0-9][0-9.,]*"
TRUTHS = {"true": "1", "false": "0"}

_MANY_NUMBERS, _FEW_WORDS = 20, 3


def kind_of(series: pd.Series) -> Kind:
    """Decide what a column holds. Text holds dates or numbers if at least half of it does.

    A stray word among them is then an error that names its cell, and not a new label.
    """
    series = in_numpy_types(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "label"
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "date"
    if inferred not in ("string", "mixed", "mixed-integer", "bytes"):
        return "number"
    text = _text(series)
    if 2 * text.str.fullmatch(DATE).sum() >= len(text) > 0:
        return "date"
    numeric = text.str.fullmatch(NUMERIC) | text.str.lower().isin(TRUTHS)
    if _any_padded(text[numeric]) or _are_bands(text):
        return "label"
    if text[numeric].nunique() < text[~numeric].nunique() <= _MANY_NUMBERS:  # As in f, r and 4.
        return "label"
    # One word, such as "trace", can fill most of a column of measurements.
    measured = text[numeric].nunique() >= _MANY_NUMBERS and text[~numeric].nunique() <= _FEW_WORDS
    return "number" if measured or 2 * numeric.sum() >= len(text) else "label"


def holds_codes(series: pd.Series) -> bool:
    """Say whether a column is all digits, as in 007: labels, unless a model asks for numbers."""
    series = in_numpy_types(series)
    return types.infer_dtype(series, skipna=True) == "string" and _any_padded(_text(series))


def _text(series: pd.Series) -> pd.Series:
    present = series[~is_missing(series)]
    if types.infer_dtype(present) == "bytes":
        present = present.str.decode("utf-8", "backslashreplace")
    return present.astype("str").str.strip()


def _are_bands(text: pd.Series) -> bool:
    """Say whether text holds classes such as "<25", "25-29" and "30+"."""
    distinct = text.drop_duplicates()
    return bool(len(distinct) and 3 * distinct.str.fullmatch(_BAND).sum() >= len(distinct))


def _any_padded(text: pd.Series) -> bool:
    return bool(text.str.match("0[0-9]").any() and text.str.fullmatch("[0-9]+").all())
