"""Longitudes, which are the same every 360 degrees, brought into one turn that suits the data."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.columns import Column, within_turn
from bayesgp.data.table import Data, Schema

_ALL_AROUND = 30.0
"""Data that leave no wider arc empty go all around the globe."""


def with_longitudes(schema: Schema, data: Data, names: Collection[str]) -> tuple[Schema, Data]:
    """Recode the columns `names`, so that nothing depends on how a longitude was written."""
    columns, X = list(schema.columns), data.X.copy()
    for place, column in enumerate(columns):
        if column.name in names and column.kind == "number":
            west = _western_edge(X[:, place])
            X[:, place] = within_turn(X[:, place], west)
            series = pd.Series(X[:, place], name=column.name)
            columns[place] = replace(Column.describe(series, "number", column.position), west=west)
    return replace(schema, columns=tuple(columns)), replace(data, X=X)


def _western_edge(longitudes: Array) -> float:
    """Return where to cut the circle: opposite the data, unless they are everywhere."""
    distinct = np.unique(within_turn(longitudes, -180.0))
    gaps = np.diff(distinct, prepend=distinct[-1] - 360)
    widest = int(gaps.argmax())
    if gaps[widest] < _ALL_AROUND:
        return -180.0
    return float(np.round(distinct[widest] - gaps[widest] / 2))
