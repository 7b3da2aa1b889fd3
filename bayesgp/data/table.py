"""The training data as arrays, and the schema that codes new inputs in the same way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data import grids
from bayesgp.data.cells import first_of, is_missing
from bayesgp.data.columns import Column
from bayesgp.data.frames import aligned, as_frame, select
from bayesgp.data.kinds import Kind
from bayesgp.errors import DataWarning, InputError, warn


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses, out of the `width` inputs that it was offered."""

    columns: tuple[Column, ...]
    response: Column
    named: bool
    width: int
    closed: tuple[str, ...] = field(default=(), compare=False)
    """The columns in which the model refuses a new label, so that it is no new group."""

    @property
    def names(self) -> list[str]:
        """The input columns' names, in the order of X's columns."""
        return [column.name for column in self.columns]

    def index(self, name: str) -> int:
        """Return the place in X of the column called `name`."""
        if name not in self.names:
            raise InputError(f"The model has no column {name!r}. It uses {self.names}.")
        return self.names.index(name)

    def match(self, X: Any, needed: Sequence[int], optional: Sequence[int] = ()) -> pd.DataFrame:
        """Pick the `needed` columns, and those `optional` ones that are there, from new inputs.

        They are matched by name where both sides have names, and otherwise by position.
        """
        one_row = (
            isinstance(X, pd.Series)
            and X.index.inferred_type == "string"
            and X.index.isin(self.names).any()
        )
        wanted = [self.names[place] for place in needed]
        # Predictions at a grid that holds the response line up with it, cell for cell.
        others = [self.response.name, *(self.names[place] for place in optional)]
        X = grids.offering(X, wanted, others)
        frame, named = as_frame(X.to_dict() if one_row else X)
        if len(frame) == 0:
            raise InputError("The inputs have no rows. Give at least one point.")
        frame, named = self._by_number(frame, named, isinstance(X, pd.DataFrame | Mapping))
        if not (named and (self.named or set(self.names) & set(frame.columns))):
            frame = self._by_position(frame, wanted)
        present = [self.names[place] for place in optional if self.names[place] in frame]
        inputs = pd.DataFrame({name: select(frame, name) for name in wanted + present}, frame.index)
        inputs.attrs = frame.attrs  # How values and results line up with these rows.
        return inputs

    def _by_number(
        self, frame: pd.DataFrame, named: bool, is_table: bool
    ) -> tuple[pd.DataFrame, bool]:
        """Match columns that are called 0, 1, … by those names, in whichever order they come."""
        if is_table and named and not self.named and all(map(str.isdecimal, frame.columns)):
            return frame.add_prefix("x"), True
        numbers = [str(place) for place in range(frame.shape[1])]
        if is_table and not named and set(self.names) <= set(numbers):
            return frame.set_axis(numbers, axis="columns"), True
        return frame, named

    def _by_position(self, frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
        if frame.shape[1] == self.width:
            frame = frame.iloc[:, [column.position for column in self.columns]]
        for names in (self.names, wanted):
            if frame.shape[1] == len(names):
                return frame.set_axis(names, axis="columns")
        raise InputError(
            f"The new inputs have shape {frame.shape}, but the model needs the columns "
            f"{wanted}. Pass a data frame, or an array with one row for each point."
        )

    def encode(self, frame: pd.DataFrame) -> Array:
        """Code matched inputs as an (m, d) array. A column that was not needed is all zeros."""
        return self.encode_together([frame])[0]

    def encode_together(self, frames: Sequence[pd.DataFrame]) -> list[Array]:
        """Code several frames so that an unseen label means the same group in all of them."""
        ends = np.cumsum(list(map(len, frames)))
        X = np.zeros((ends[-1], len(self.columns)))
        for place, column in enumerate(self.columns):
            if column.name not in frames[0]:
                continue
            parts = [frame[column.name] for frame in frames]
            X[:, place] = np.concatenate([column.encode(part) for part in parts])
            if column.levels and (unseen := X[:, place] >= len(column.levels)).any():
                labels = pd.concat([part.astype(object) for part in parts])
                X[unseen, place] = column.encode(labels[unseen])
                news = "was not in the training data, and is predicted as a new group"
                if column.name not in self.closed:
                    warn(first_of(labels, unseen, news), DataWarning)
        return np.split(X, ends[:-1])

    def decode(self, X: Array) -> pd.DataFrame:
        """Turn coded inputs back into a frame."""
        return pd.DataFrame({c.name: c.decode(x) for c, x in zip(self.columns, X.T, strict=True)})


@dataclass(frozen=True, eq=False)
class Data:
    """Complete training rows: `X` (n, d), `y` (n,), and their places in the user's table.

    That table had `offered` rows. `table` is all of it, unused columns too, and is never saved.
    """

    X: Array
    y: Array
    rows: Indices
    offered: int
    table: pd.DataFrame | None = field(default=None, repr=False)

    @property
    def labels(self) -> pd.Index:
        """What the user's table calls each row."""
        return pd.Index(self.rows) if self.table is None else self.table.index[self.rows]

    def per_row(self, values: Any, name: str) -> pd.Series:
        """Return `values` at these rows, given one for each of them or for each row offered."""
        columns, _ = as_frame(aligned(values, self.table, name))
        if columns.shape[1] != 1:
            raise InputError(f"{name} must be one column. Combine several into one first.")
        if len(columns) == self.offered:
            return columns.iloc[self.rows, 0]
        if len(columns) != len(self.y):
            raise InputError(
                f"{name} has {len(columns)} labels, but the fit has {len(self.y)} rows."
            )
        aligned(columns, None if self.table is None else self.table.iloc[self.rows], name)
        return columns.iloc[:, 0]

    def subset(self, keep: Mask | Indices) -> Self:
        """Return some of the rows."""
        return replace(self, X=self.X[keep], y=self.y[keep], rows=self.rows[keep])


def complete_rows(
    frame: pd.DataFrame, response: pd.Series, names: Collection[str]
) -> tuple[Indices, list[str]]:
    """Find the rows with a response and all of `names`, and a note on those left out."""
    columns = [*(select(frame, name) for name in dict.fromkeys(names)), response]
    missing = [is_missing(column) for column in columns]
    rows = np.flatnonzero(~np.any(missing, axis=0))
    pairs = zip(columns, missing, strict=True)
    counts = ", ".join(f"{gaps.sum()} in {column.name!r}" for column, gaps in pairs if gaps.any())
    if len(rows) == 0:
        detail = f" (missing values: {counts})" if counts else ""
        raise InputError(f"There is no complete row to fit{detail}. Fill in or drop columns.")
    left_out = len(frame) - len(rows)
    note = f"Left out {left_out} of {len(frame)} rows with missing values ({counts})."
    return rows, [note] if left_out else []


def training_data(
    frame: pd.DataFrame, response: pd.Series, kinds: Mapping[str, Kind], rows: Indices, named: bool
) -> tuple[Schema, Data]:
    """Describe and code the columns in `kinds`, at `rows`."""
    kept = frame.iloc[rows]
    columns = tuple(
        Column.describe(kept[name], kinds[name], position)
        for position, name in enumerate(frame.columns)
        if name in kinds
    )
    outcome = Column.describe(response.iloc[rows], "number", frame.shape[1])
    schema = Schema(columns, outcome, named, frame.shape[1])
    return schema, Data(
        schema.encode(kept), outcome.encode(response.iloc[rows]), rows, len(frame), frame
    )
