"""Whatever the user passes as inputs or response, as pandas objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.data import grids
from bayesgp.data.cells import in_numpy_types
from bayesgp.errors import InputError

_UNLABELLED = "bayesgp_unlabelled"
"""A key of a frame's `attrs`, set if its index is not the user's but only counts the rows."""


def as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Return `X` as a frame with text column names, and whether the user chose those names."""
    try:
        frame = _convert(X)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The inputs cannot be read as a table ({error}). Pass a data frame, a Series, "
            "or an array with one row for each observation."
        ) from error
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    names = [str(name) if named else f"x{name}" for name in frame.columns]
    frame = frame.set_axis(names, axis="columns")
    parts = X.values() if isinstance(X, Mapping) else [X]
    frame.attrs.pop(_UNLABELLED, None)
    if not any(isinstance(part, pd.Series | pd.DataFrame) for part in parts):
        frame.attrs[_UNLABELLED] = True
    return frame, named


def _convert(X: Any) -> pd.DataFrame:
    if grids.is_xarray(X):
        return grids.as_rows(X)
    if hasattr(type(X), "collect_schema"):  # A Polars frame, which may be lazy.
        X = X.lazy().collect()
    if hasattr(type(X), "to_pandas"):  # Polars and Arrow.
        # Beside a null, integers would become floats, which cannot tell long identifiers apart.
        by_arrow = type(X).__module__.partition(".")[0] in ("polars", "pyarrow")
        X = X.to_pandas(integer_object_nulls=True) if by_arrow else X.to_pandas()
        if isinstance(X, pd.Series) and X.name == "":
            X.name = None
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series | pd.Index):
        return pd.DataFrame(pd.Series(X))
    if isinstance(X, Mapping):
        scalars = all(np.ndim(value) == 0 for value in X.values())
        columns = {name: _exact(values) for name, values in X.items()}
        return pd.DataFrame(columns, index=[0] if scalars else None)
    if np.ndim(X) > 2:
        raise ValueError(f"they have {np.ndim(X)} dimensions")
    return pd.DataFrame([X] if np.ndim(X) == 0 else _exact(X))


def _exact(values: Any) -> Any:
    """Keep integers that lie beside a missing value as integers."""
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1 and values.dtype.kind in "iu":
        return pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values))
    if isinstance(values, list | tuple) and types.infer_dtype(values, skipna=True) == "integer":
        return np.array(values, object) if pd.isna(list(values)).any() else values
    return values


def split_response(X: Any, y: Any) -> tuple[pd.DataFrame, pd.Series, bool]:
    """Return the inputs, the response with any name it has, and whether the inputs are named."""
    X, y = (grids.around(X, y), y) if isinstance(y, str) else grids.paired(X, y)
    frame, named = as_frame(X)
    if isinstance(y, str):
        return frame.drop(columns=y, errors="ignore"), select(frame, y), named
    responses, has_name = as_frame(y)
    if responses.shape != (len(frame), 1):
        raise InputError(
            f"y has shape {responses.shape} but the inputs have {len(frame)} rows. "
            "Give one response for each row."
        )
    require_same_order(frame, responses, "y")
    response = responses.iloc[:, 0].set_axis(frame.index)
    return frame, response.rename(str(response.name) if has_name else None), named


def copies_of(response: pd.Series, frame: pd.DataFrame) -> list[str]:
    """Return the columns that have the response's name or its values."""
    numeric = frame.select_dtypes("number") if types.is_numeric_dtype(response) else frame[[]]
    same = [
        name
        for name, column in numeric.items()
        if ((column == response) | response.isna()).fillna(False).all()
    ]
    return [name for name in frame.columns if name == response.name or name in same]


def aligned(values: Any, table: pd.DataFrame | None, name: str) -> Any:
    """Return `values`, called `name`, so that position pairs them with the rows of `table`.

    An xarray is spread over the grid that the rows came from. Values that have the rows' labels
    in another order are refused. Their number is for the caller to check.
    """
    values = grids.on_rows(values, table)
    require_same_order(table, values, name)
    return values


def require_same_order(X: Any, other: Any, name: str) -> None:
    """Refuse rows that pandas would pair with X's in one way, and position in another."""
    for part in (X, other):
        if not isinstance(part, pd.Series | pd.DataFrame) or _UNLABELLED in part.attrs:
            return
    ours, theirs = X.index, other.index
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels:
        return
    if ours.names != theirs.names and set(ours.names) == set(theirs.names) - {None}:
        theirs = theirs.reorder_levels(ours.names)
    if not theirs.equals(ours) and (theirs.isin(ours).all() or _are_out_of_step(ours, theirs)):
        raise InputError(
            f"X and {name} have the same row labels in a different order. Use .loc[X.index] to "
            "pair them by label, or .to_numpy() to pair them by position."
        )


def _are_out_of_step(ours: pd.Index, theirs: pd.Index) -> bool:
    """Say whether most labels are shared but misplaced, as after dropping different rows.

    One shift of them all is a lag, and labels that were just reset say nothing.
    """
    fresh = pd.RangeIndex(len(ours))
    if not ours.is_unique or ours.equals(fresh) or theirs.equals(fresh):
        return False
    places = ours.get_indexer(theirs)
    shifts = (places - np.arange(len(places)))[places >= 0]
    return 2 * len(shifts) > len(ours) and bool(np.ptp(shifts))


def select(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column called `name`."""
    matches = list(frame.columns).count(name)
    if matches == 0:
        available = ", ".join(map(repr, frame.columns[:20]))
        raise InputError(f"There is no column {name!r}. The columns are: {available}.")
    if matches > 1:
        raise InputError(f"{matches} columns are called {name!r}. Rename all but one.")
    return in_numpy_types(frame[name])
