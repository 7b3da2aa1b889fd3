"""The inputs at which curves and maps are drawn."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.plots.canvas import shown_rows
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.selection import AtMost
from bayesgp.prediction.quantity import Quantity

DRAWS = AtMost(32, share=1 / 4)
"""Posterior draws mixed in a picture. More would change it by less than a line's width."""

MOST_FEATURES = 1200
_CLOSE_UP_FEATURES = 80
_DECADES = 50


def columns_of(quantity: Quantity) -> list[Column]:
    """Return the columns that a quantity depends on."""
    schema = quantity.posterior.model.schema
    return [schema.columns[schema.index(name)] for name in quantity.columns]


def extent(column: Column, limits: tuple[Any, Any] | None) -> tuple[float, float]:
    """Return the codes of `limits`, in which None stands for that end of the data."""
    if limits is not None and np.shape(np.array(limits, object)) != (2,):
        raise InputError(f"limits must be a pair (low, high), not {limits!r}.")
    ends = zip((None, None) if limits is None else limits, (column.low, column.high), strict=True)
    low, high = sorted(edge if end is None else column.encode([end])[0] for end, edge in ends)
    return low, high


def along(quantity: Quantity, column: Column, least: int, ends: tuple[float, float]) -> Array:
    """Return codes that span `ends` finely enough to show the quantity's features.

    If there are too many to draw, only the last stretch is covered. A coarser grid would show
    patterns that are not there.
    """
    if column.kind == "label":
        return np.arange(min(len(column.levels), 200), dtype=float)
    (low, high), detail = ends, quantity.detail(column.name)
    if _is_logarithmic(quantity, column, low):
        return np.geomspace(low, high, max(least, 60))
    if (features := (high - low) / detail) > MOST_FEATURES:
        return np.linspace(high - _CLOSE_UP_FEATURES * detail, high, 4 * _CLOSE_UP_FEATURES)
    return np.linspace(low, high, int(np.clip(2 * features, least, MOST_FEATURES)))


def scale_axis(axes: Axes, quantity: Quantity, column: Column, x: Array) -> None:
    """Give a logarithmic axis to a column that needs one."""
    if _is_logarithmic(quantity, column, x[0]):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")


def _is_logarithmic(quantity: Quantity, column: Column, low: float) -> bool:
    """Say whether a column spans decades, and the model has stretched it to suit."""
    kernels = [factor.kernel for factor in quantity.covariance.factors if column in factor.columns]
    if column.kind != "number" or not any(getattr(kernel, "warp", False) for kernel in kernels):
        return False
    is_skewed = column.mean < column.low + column.span / 3
    return low > 0 and 0 < _DECADES * column.low <= column.high and is_skewed


def training_inputs(posterior: Posterior, most: int) -> pd.DataFrame:
    """Return the inputs of the training rows, or of a fixed sample if there are over `most`."""
    X = posterior.data.X
    return posterior.model.schema.decode(X[shown_rows(len(X), most)])
