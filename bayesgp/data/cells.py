"""A column's cells, whichever library stored them: which are empty, and how to name a bad one."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.arrays import Mask
from bayesgp.errors import InputError

LINE = "line"
"""The name of an index that counts the lines of a file."""


def in_numpy_types(series: pd.Series) -> pd.Series:
    """Store a column as pandas does by default, so that each kind has one dtype to look for."""
    if isinstance(series.dtype, pd.ArrowDtype):
        import pyarrow  # type: ignore[import-untyped]

        stored: pd.Series = pyarrow.array(series).to_pandas(integer_object_nulls=True)
        return pd.Series(stored.set_axis(series.index), name=series.name)
    if series.dtype == object and types.infer_dtype(series) in ("timedelta", "timedelta64"):
        return pd.to_timedelta(series)
    return series


def is_blank(series: pd.Series) -> Mask:
    """Mark the cells that hold a null, a NaN, or nothing but spaces."""
    series = in_numpy_types(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        # A null has the code -1, which picks the last.
        return np.append(is_blank(pd.Series(series.cat.categories)), True)[series.cat.codes]
    if isinstance(series.dtype, pd.StringDtype):
        return series.fillna("").str.strip().eq("").to_numpy(bool)
    if series.dtype == object:
        return np.asarray(series.isna() | series.map(_is_spaces), bool)
    return series.isna().to_numpy()


def _is_spaces(cell: Any) -> bool:
    return isinstance(cell, str | bytes) and not cell.strip()


def is_missing(series: pd.Series) -> Mask:
    """Mark the blank cells of a column that a model uses, which must have one value to a cell."""
    series = in_numpy_types(series)
    if series.dtype == object and not series.map(types.is_scalar).all():
        raise InputError(f"Column {series.name!r} has cells that hold several values. Split it.")
    return is_blank(series)


def first_of(series: pd.Series, marked: Mask | pd.Series, fault: str) -> str:
    """Name the column, the row and the value of the first marked cell, and its fault."""
    first, count = int(np.argmax(marked)), int(np.sum(marked))
    row = f"{LINE if series.index.name == LINE else 'row'} {series.index[first]}"
    others = f" (and {count - 1} more)" if count > 1 else ""
    return f"Column {series.name!r}, {row}: {str(series.iloc[first])[:100]!r} {fault}{others}."


def refuse(series: pd.Series, bad: Mask | pd.Series, fault: str, remedy: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    if bad.any():
        raise InputError(f"{first_of(series, bad, fault)} {remedy}")
