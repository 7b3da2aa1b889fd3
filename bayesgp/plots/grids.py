"""The inputs at which curves and maps are drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.views import View

DRAWS = 100
"""Posterior draws mixed in a picture. More would change it by less than a line's width."""


def columns_of(view: View) -> list[Column]:
    """Return the columns that a view depends on."""
    schema = view._draws.model.schema
    return [schema.columns[schema.index(name)] for name in view.columns]


def numeric_columns(view: View) -> list[Column]:
    """Return those of them that hold numbers or dates."""
    return [column for column in columns_of(view) if column.kind != "label"]


def along(view: View, column: Column, least: int, limits: tuple[Any, Any] | None = None) -> Array:
    """Return codes that span a column finely enough to show the view's features."""
    if column.kind == "label":
        return np.arange(min(len(column.levels), 200), dtype=float)
    low, high = (column.low, column.high) if limits is None else column.encode(list(limits))
    features = (high - low) / view.detail(column.name)
    return np.linspace(low, high, int(np.clip(1.5 * features, least, 4 * least)))


def inputs(
    posterior: Posterior, varied: Mapping[str, Array], at: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Return a frame with the `varied` codes, and every other column at `at` or a typical value.

    That is the training median, or the commonest label.
    """
    schema, frame = posterior.model.schema, {}
    if unknown := set(at or ()) - set(schema.names):
        raise InputError(
            f"`at` names {sorted(unknown)}, but the model's columns are {schema.names}."
        )
    size = len(next(iter(varied.values())))
    for column, x in zip(schema.columns, posterior.data.X.T, strict=True):
        if column.name in varied:
            frame[column.name] = column.decode(varied[column.name])
        elif at and column.name in at:
            frame[column.name] = [at[column.name]] * size
        else:
            typical = np.bincount(x.astype(int)).argmax() if column.levels else np.median(x)
            frame[column.name] = column.decode(np.full(size, typical))
    return pd.DataFrame(frame)
