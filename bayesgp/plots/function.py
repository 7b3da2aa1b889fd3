"""Choosing the picture that suits a quantity's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from bayesgp.errors import InputError
from bayesgp.model.kernels.base import column_names
from bayesgp.plots import curves, grids, maps
from bayesgp.prediction.quantity import Quantity


def plot(
    quantity: Quantity,
    columns: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    limits: tuple[Any, Any] | None,
    prob: float,
) -> Figure:
    """Draw a curve for one column, maps for two, and slices for more."""
    schema = quantity.posterior.model.schema
    if columns is None:
        free = [column for column in grids.columns_of(quantity) if column.name not in (at or {})]
        chosen = [column for column in free if not column.levels] or free[:1] or [schema.columns[0]]
    else:
        chosen = [schema.columns[schema.index(name)] for name in column_names(columns, "columns")]
    if len(chosen) == 1:
        return curves.curve(quantity, chosen[0], at, limits, prob)
    if limits is not None:
        raise InputError("limits apply to a curve along one column. Name that column.")
    if maps.can_map(chosen):
        return maps.maps(quantity, chosen[0], chosen[1], at)
    return curves.slices(quantity, at, prob, chosen if columns else None)
