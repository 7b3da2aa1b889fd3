"""Choosing the picture that suits a quantity's design."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from bayesgp.errors import InputError
from bayesgp.model.kernels.base import column_names
from bayesgp.plots import curves, maps
from bayesgp.plots.cases import Cases
from bayesgp.plots.comparison import Comparison
from bayesgp.plots.design import (
    Curve,
    Design,
    Inputs,
    Map,
    Series,
    Treatments,
    find_design,
    places_among,
)
from bayesgp.plots.series import Record, series
from bayesgp.plots.treatments import treatments
from bayesgp.prediction.quantity import Quantity


def plot(
    quantity: Quantity,
    columns: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    limits: tuple[Any, Any] | None,
    prob: float,
    above: float | None = None,
    covariates: Any = None,
) -> Figure:
    """Draw a curve, a series, treatments, maps or slices. See `View.plot`."""
    cases = Cases(quantity.posterior, at)
    design = find_design(quantity, cases)
    if columns is not None:
        design = _along(quantity, column_names(columns, "columns"), design)
    if not isinstance(design, Map) and (above is not None or covariates is not None):
        raise InputError("above and covariates apply to a map. Name its two columns.")
    if limits is not None and getattr(design, "along", None) is None:
        raise InputError("limits apply to a curve along one column. Name that column.")

    match design:
        case Curve(along):
            return curves.curve(quantity, along, cases, limits, prob)
        case Series():
            return series(Record(quantity, design, cases, limits, prob))
        case Treatments():
            return treatments(Comparison(quantity, design, cases, limits, prob))
        case Map():
            return maps.maps(maps.Surface(quantity, design, cases, covariates), above)
        case Inputs(only):
            return curves.slices(quantity, at, prob, list(only))


def _along(quantity: Quantity, names: Sequence[str], found: Design) -> Design:
    """Return the design for the columns that the user named: the one found, if it is on them."""
    schema = quantity.posterior.model.schema
    chosen = [schema.columns[schema.index(name)] for name in names]
    if maps.can_map(chosen):
        return places_among(quantity, chosen) or Map(chosen[0], chosen[1])
    if isinstance(found, Treatments):
        axis = [found.along.name] if found.along else found.factors
        if set(axis) <= set(names) <= {*axis, *found.factors}:
            return found
    if len(chosen) > 1:
        return Inputs(tuple(chosen))
    return found if isinstance(found, Series) and found.along == chosen[0] else Curve(chosen[0])
