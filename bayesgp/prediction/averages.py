"""A quantity's mean over the rows of a table: weighted, by group, and between groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data import grids
from bayesgp.data.cells import is_missing, refuse
from bayesgp.data.columns import Column
from bayesgp.data.frames import aligned, as_frame, select
from bayesgp.data.labels import in_order, label_text
from bayesgp.errors import InputError, require_count
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.rules import Means, Row, Rule
from bayesgp.solvers.replicates import distinct_rows


class Averages(Prediction):
    """A `Prediction` with a mean for each group. Its `inputs` are the groups' labels."""

    def __init__(self, means: Means, groups: pd.DataFrame) -> None:
        source, points = means.source([(number,) for number in range(len(groups))])
        name = f"average {means.quantity.name}"
        super().__init__(source, name, groups, means.quantity.far_from_data(points))
        self._means = means

    def difference_from(self, reference: Any) -> Prediction:
        """Return each other group's mean less that of the group `reference`.

        What the groups' uncertainties share cancels. With several `by` columns, give a dict such
        as `{"treatment": "placebo"}`: groups are then compared where their other columns agree.
        """
        groups = self.inputs
        if not isinstance(reference, Mapping) and groups.shape[1] == 1:
            reference = {groups.columns[0]: reference}
        if not isinstance(reference, Mapping) or not reference or set(reference) - set(groups):
            raise InputError(
                f"The groups are by {list(groups.columns)}. Name the reference in a dict of some "
                "of those columns."
                if groups.shape[1]
                else "There is only one average. Give `by` to have groups to compare."
            )
        is_reference = np.ones(len(groups), bool)
        for name, label in reference.items():
            is_reference &= _has_label(groups[str(name)], label)
            if not is_reference.any():
                labels = list(label_text(groups[str(name)]).unique()[:20])
                raise InputError(f"No group has {name} = {label!r}. There are {labels}.")
        keys = list(map(tuple, groups.drop(columns=list(reference)).to_numpy(object)))
        partners = {keys[number]: int(number) for number in np.flatnonzero(is_reference)}
        others = [int(n) for n in np.flatnonzero(~is_reference) if keys[n] in partners]
        if not others:
            raise InputError(f"There is no other group to compare with {dict(reference)}.")
        pairs: list[Row] = [(number, partners[keys[number]]) for number in others]
        source, points = self._means.source(pairs)
        words = ", ".join(f"{name} = {label}" for name, label in reference.items())
        name = f"difference in {self.name} from {words}"
        inputs = groups.iloc[others].reset_index(drop=True)
        return self._means.quantity.prediction(source, name, inputs, points)


def _has_label(labels: pd.Series, label: Any) -> Mask:
    if is_datetime64_any_dtype(labels):
        column = Column.describe(labels, "date", 0)
        return np.asarray(column.encode(labels) == column.encode([label]))
    return np.asarray(label_text(labels) == label_text(pd.Series([label]))[0])


def average(
    quantity: Quantity, X: Any, weights: Any = None, by: Any = None, draws: int | None = None
) -> Averages:
    """Return the posterior of the weighted mean over the rows of X, for each group in `by`."""
    if draws is not None:
        require_count(draws, "draws")
    schema, by_names = quantity.posterior.model.schema, _names(by)
    if grids.is_xarray(X):
        named = [*quantity.columns, *by_names, *_names(weights)]
        X, _ = as_frame(grids.offering(X, named, [schema.response.name]))
    inputs = schema.match(X, quantity.places)
    shares = np.ones(len(inputs)) if weights is None else _weights(_column(weights, X, "weights"))
    groups, group_of_row = _groups(by, X, len(inputs))
    totals = np.bincount(group_of_row, shares)
    if not totals.all():
        labels = groups.iloc[totals.argmin()].to_dict()
        raise InputError(
            f"The weights{f' of the group {labels}' if labels else ''} are all zero, so there is "
            "nothing to average. Drop the group, or give some of its rows a weight."
        )
    used = shares > 0
    points, group_of_row = schema.encode(inputs[used]), group_of_row[used]
    examples, point_of_row = distinct_rows(points[:, quantity.places or [0]])
    summed = pd.Series(shares[used] / totals[group_of_row]).groupby([group_of_row, point_of_row])
    weight = summed.sum()
    ends = np.cumsum(np.bincount(weight.index.get_level_values(0)))[:-1]
    nodes = np.split(weight.index.get_level_values(1).to_numpy(), ends)
    rules = list(map(Rule, nodes, np.split(np.asarray(weight, float), ends)))
    return Averages(Means(quantity, points[examples], rules, draws), groups)


def _names(given: Any) -> list[str]:
    """Return the column names that an argument may be."""
    names = [given] if isinstance(given, str) else given
    is_names = isinstance(names, Sequence) and all(isinstance(name, str) for name in names)
    return list(names) if is_names else []


def _column(given: Any, X: Any, what: str) -> pd.Series:
    """Return the column of X that `given` names, or else its own value for each row."""
    frame, _ = as_frame(X)
    if isinstance(given, str):
        return select(frame, given)
    values, is_named = as_frame(aligned(given, frame, what))
    if values.shape != (len(frame), 1):
        raise InputError(
            f"{what} has shape {values.shape}, but X has {len(frame)} rows. Give a column's name, "
            "or one value for each row."
        )
    name = values.columns[0] if is_named else {"by": "group"}.get(what, what)
    return select(values, values.columns[0]).set_axis(frame.index).rename(name)


def _weights(series: pd.Series) -> Array:
    column = Column.describe(series, "number", 0)
    weights = column.encode(series)
    refuse(series, weights < 0, "is a negative weight", "For a difference, use `by`.")
    return np.asarray(weights / (column.high or 1))


def _groups(by: Any, X: Any, rows: int) -> tuple[pd.DataFrame, Indices]:
    """Return the groups that occur, in order, and each row's number among them."""
    if by is None:
        return pd.DataFrame(index=[0]), np.zeros(rows, np.intp)
    names = _names(by)
    # A list may hold the columns to group by, or the rows' own labels.
    are_names = names and (len(names) != rows or set(names) <= set(as_frame(X)[0]))
    has_series = isinstance(by, list) and any(isinstance(each, pd.Series) for each in by)
    keys = by if (are_names or has_series) and not isinstance(by, str) else [by]
    columns = [_column(key, X, "by") for key in keys]
    if len({column.name for column in columns}) < len(columns):
        raise InputError("Two of the columns in `by` have the same name. Drop or rename one.")
    for column in columns:
        refuse(column, is_missing(column), "is missing", "Give the row a group, or drop it.")
    table = pd.DataFrame({column.name: column.reset_index(drop=True) for column in columns})
    sortable = [_sortable(column) for _, column in table.items()]
    numbers = table.groupby(sortable, observed=True).ngroup().to_numpy()
    _, examples = np.unique(numbers, return_index=True)
    return table.iloc[examples].reset_index(drop=True), np.asarray(numbers, np.intp)


def _sortable(labels: pd.Series) -> pd.Series:
    """Give text the order that a model's labels have, in which "plot 2" precedes "plot 10"."""
    if infer_dtype(labels) != "string":
        return labels
    return labels.astype(pd.CategoricalDtype(list(in_order(labels.unique()))))
