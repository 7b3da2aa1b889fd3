"""Choosing the picture that suits a quantity's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.kernels.base import column_names
from bayesgp.plots import curves, grids, maps
from bayesgp.plots.cases import Cases
from bayesgp.prediction.quantity import Quantity


def plot(
    quantity: Quantity,
    columns: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    limits: tuple[Any, Any] | None,
    prob: float,
) -> Figure:
    """Draw a curve for one column, maps for two, and slices for more."""
    schema, cases = quantity.posterior.model.schema, Cases(quantity.posterior, at)
    if columns is None:
        chosen = _worth_varying(quantity, cases) or [schema.columns[0]]
    else:
        chosen = [schema.columns[schema.index(name)] for name in column_names(columns, "columns")]
    if len(chosen) == 1:
        return curves.curve(quantity, chosen[0], cases, limits, prob)
    if limits is not None:
        raise InputError("limits apply to a curve along one column. Name that column.")
    if maps.can_map(chosen):
        return maps.maps(quantity, chosen[0], chosen[1], cases)
    return curves.slices(quantity, at, prob, chosen if columns else None)


def _worth_varying(quantity: Quantity, cases: Cases) -> list[Column]:
    """Return the numbers that vary within a group, or failing those, the finest label.

    A subject's dose cannot be varied with the subject held still, so it goes with the subject.
    """
    columns = grids.columns_of(quantity)
    free = [
        column
        for column in columns
        if column.name not in cases.at
        and not any(
            cases.settles(label.name, column.name) and not cases.settles(column.name, label.name)
            for label in columns
            if label.name not in cases.at and label.distinct < len(quantity.posterior.data.y)
        )
    ]
    return [column for column in free if not column.levels] or free[:1]
