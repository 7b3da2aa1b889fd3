"""Whatever the user passes as inputs or response, as pandas objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.data import grids
from bayesgp.errors import InputError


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
    return frame.set_axis(names, axis="columns"), named


def _convert(X: Any) -> pd.DataFrame:
    if grids.is_xarray(X):
        return grids.as_rows(X)
    if hasattr(type(X), "collect_schema"):  # A Polars frame, which may be lazy.
        X = X.lazy().collect()
    if hasattr(type(X), "to_pandas"):  # Polars and Arrow.
        X = X.to_pandas()
        if isinstance(X, pd.Series) and X.name == "":
            X.name = None
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series | pd.Index):
        return pd.DataFrame(pd.Series(X))
    if isinstance(X, Mapping):
        scalars = all(np.ndim(value) == 0 for value in X.values())
        return pd.DataFrame(dict(X), index=[0] if scalars else None)
    if np.ndim(X) > 2:
        raise ValueError(f"they have {np.ndim(X)} dimensions")
    return pd.DataFrame([X] if np.ndim(X) == 0 else X)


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
    require_same_order(X, y, "y")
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


def require_same_order(X: Any, other: Any, name: str) -> None:
    """Refuse rows that pandas would pair with X's in one way, and position in another."""
    if not all(isinstance(part, pd.Series | pd.DataFrame) for part in (X, other)):
        return
    if len(X) == len(other) and not other.index.equals(X.index) and other.index.isin(X.index).all():
        raise InputError(
            f"X and {name} have the same row labels in a different order. Use {name}.loc[X.index] "
            f"to pair them by label, or {name}.to_numpy() to pair them by position."
        )


def select(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column called `name`."""
    matches = list(frame.columns).count(name)
    if matches == 0:
        available = ", ".join(map(repr, frame.columns[:20]))
        raise InputError(f"There is no column {name!r}. The columns are: {available}.")
    if matches > 1:
        raise InputError(f"{matches} columns are called {name!r}. Rename all but one.")
    return frame[name]
