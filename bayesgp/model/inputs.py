"""Which columns and rows of the user's table a model uses, and the default kernel on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Mask
from bayesgp.data.columns import Column
from bayesgp.data.copies import copied_rows
from bayesgp.data.frames import copies_of, split_response
from bayesgp.data.kinds import Kind, holds_codes, kind_of
from bayesgp.data.labels import label_text, warn_of_lookalikes
from bayesgp.data.longitudes import with_longitudes
from bayesgp.data.table import Data, Schema, complete_rows, training_data
from bayesgp.errors import DataWarning, InputError, warn
from bayesgp.model.families import Bernoulli, Family, Given, Normal
from bayesgp.model.kernels import Group, Kernel, Matern52
from bayesgp.model.kernels.coregion import output_columns
from bayesgp.model.mean import MEAN
from bayesgp.model.noise import Noise
from bayesgp.model.parameters import require_few_parameters
from bayesgp.model.priors import Prior
from bayesgp.model.response import coded, is_yes_or_no

MOST_DISTINCT_LABELS = 0.9
"""With more labels than this share of the rows, group levels cannot be told from noise."""


@dataclass(frozen=True)
class Selection:
    """A kernel that names all its columns, the data it uses, and notes on what was left out."""

    kernel: Kernel
    schema: Schema
    data: Data
    notes: list[str]
    family: Family


def select_inputs(
    kernel: Kernel | None,
    trend: Sequence[str],
    noise: Noise | None,
    family: Family | None,
    X: Any,
    y: Any,
) -> Selection:
    """Read the columns that the kernel, the mean's `trend`, the noise and the family need."""
    frame, response, named = split_response(X, y)
    family = family or (Bernoulli() if noise is None and is_yes_or_no(response) else Normal())
    noise = noise or Noise()
    own = [name for name in (noise.known_sd, family.column) if name]
    inputs = _inputs(frame, response, own, implicit=named and takes_all_columns(kernel))
    response, labels = coded(response.rename(str(response.name or "y")), family)
    leaves = list(kernel.leaves()) if kernel else []
    in_kernel = [name for leaf in leaves for name in leaf.columns or ()]
    asked = [*in_kernel, *trend, *noise.columns, *own]
    inputs = inputs if takes_all_columns(kernel) else []
    if kernel is None or any(map(_scales_by_each_column, leaves)):
        require_few_parameters(len(inputs))  # Reading thousands of columns would take a while.
    if isinstance(y, str) and y in asked:
        raise InputError(f"{y!r} is the response, so it cannot be an input as well.")
    rows, left_out = complete_rows(frame, response, [*inputs, *asked])
    kinds = {name: kind_of(frame[name]) for name in [*inputs, *asked]}
    measured = [name for leaf in leaves if not leaf.takes_labels for name in leaf.columns or ()]
    kinds |= {name: "number" for name in measured if holds_codes(frame[name])}

    # Labels that the mean accounts for need no term of the kernel, unless that names them.
    inputs = [name for name in inputs if name not in trend or kinds[name] != "label"] or inputs

    notes: list[str] = []
    if kernel is None or any(map(_scales_by_each_column, leaves)):
        inputs, notes = _varying(frame.iloc[rows], {name: kinds[name] for name in inputs})
        rows, left_out = complete_rows(frame, response, [*inputs, *asked])
    for note in left_out:
        warn(note, DataWarning)

    kernel = kernel or _default_kernel(frame.iloc[rows], {name: kinds[name] for name in inputs})
    kernel = with_columns(kernel, inputs)
    kinds = {name: kinds[name] for name in [*inputs, *asked]}
    kinds |= dict.fromkeys(label_columns(kernel, trend), "label")
    kinds |= {family.column: "number"} if family.column else {}
    schema, data = training_data(frame, response, kinds, rows, named)
    for name in (name for name, kind in kinds.items() if kind == "label"):
        warn_of_lookalikes(frame[name].iloc[rows])

    noise_is_free = noise.setting is None or isinstance(noise.setting, Prior)
    if noise_is_free and (copied := _copies(schema, data, family)).any():
        left_out.append(
            f"Left out {copied.sum()} of {len(frame)} rows that copy an earlier row's inputs and "
            "response, which chance does not explain and which would make the noise seem too small."
        )
        first = data.labels[copied][0]
        warn(f"{left_out[-1]} The first is row {first}. A fixed noise keeps them.", DataWarning)
        schema, data = training_data(frame, response, kinds, rows[~copied], named)
    if longitudes := {name for leaf in kernel.leaves() for name in leaf.longitudes}:
        schema, data = with_longitudes(schema, data, longitudes)
    if labels:
        schema = replace(schema, response=replace(schema.response, levels=labels))
        notes.append(f"In {response.name!r}, {labels[1]!r} counts as 1 and {labels[0]!r} as 0.")
    return Selection(kernel, schema, data, notes + left_out, family)


def with_labels(selection: Selection, names: Sequence[str]) -> Selection:
    """Take some columns as labels, although they were read as numbers."""
    schema, data = selection.schema, selection.data
    assert data.table is not None
    columns, X = list(schema.columns), data.X.copy()
    for place, column in enumerate(schema.columns):
        if column.name in names and column.kind != "label":
            values = data.table[column.name].iloc[data.rows]
            columns[place] = Column.describe(values, "label", column.position)
            X[:, place] = columns[place].encode(values)
    schema = replace(schema, columns=tuple(columns))
    return replace(selection, schema=schema, data=replace(data, X=X))


def _copies(schema: Schema, data: Data, family: Family) -> Mask:
    """Mark the copied rows. Counts, and values at a limit, tie without being copies."""
    column = data.X[:, schema.index(family.column)] if family.column else None
    measured, copied = ~family.is_mass(data.y, Given(column=column)), np.zeros(len(data.y), bool)
    if measured.any():
        copied[measured] = copied_rows(data.X[measured], data.y[measured])
    return copied


def takes_all_columns(kernel: Kernel | None) -> bool:
    """Say whether a kernel also uses the columns that it does not name."""
    return kernel is None or any(leaf.columns is None for leaf in kernel.leaves())


def with_columns(kernel: Kernel, inputs: Sequence[str]) -> Kernel:
    """Give `inputs` to each part of a kernel that names no columns."""
    return kernel.with_leaves(replace(k, columns=k.columns or inputs) for k in kernel.leaves())


def label_columns(kernel: Kernel, trend: Sequence[str]) -> list[str]:
    """Return the columns that are used only as labels, whatever they hold."""
    labels, numbers = (
        {name for k in kernel.leaves() if k.takes_labels == kind for name in k.columns or ()}
        for kind in (True, False)
    )
    return sorted(labels - numbers - (set(trend) - set(output_columns(kernel))))


def _inputs(frame: pd.DataFrame, response: pd.Series, own: list[str], implicit: bool) -> list[str]:
    """Return what a kernel that names no columns is on: never the response under another guise."""
    inputs = [name for name in frame.columns if name not in own]
    if not inputs:
        raise InputError("There is no input column besides the response. Add at least one.")
    copies = copies_of(response, frame) if implicit else []
    return [name for name in inputs if name not in copies] or inputs


def _scales_by_each_column(leaf: Kernel) -> bool:
    """Say whether a kernel takes every input, and would find no lengthscale for a constant one."""
    unset = all(getattr(leaf, part, 0) is None for part in ("columns", "lengthscale"))
    return unset and getattr(leaf, "ard", False)


def _varying(frame: pd.DataFrame, kinds: dict[str, Kind]) -> tuple[list[str], list[str]]:
    """Return the columns that are not constant, and a note if any is."""
    names = list(kinds)
    constant = [name for name in names if Column.describe(frame[name], kinds[name], 0).is_constant]
    if len(constant) == len(names):
        cause = (
            "There is only one row" if len(frame) == 1 else f"The inputs {constant} are constant"
        )
        raise InputError(f"{cause}, so there is nothing to learn from. Give inputs that vary.")
    if not constant:
        return names, []
    warn(f"Left out {', '.join(map(repr, constant))}: constant in every complete row.", DataWarning)
    # Notes are saved and reported, where a column that is not used must not appear.
    note = f"Left out {len(constant)} of the input columns for being constant."
    return [name for name in names if name not in constant], [note]


def _default_kernel(frame: pd.DataFrame, kinds: dict[str, Kind]) -> Kernel:
    """Return Matérn 5/2 on the numbers and dates, plus a `Group` for each column of labels."""
    numeric = [name for name, kind in kinds.items() if kind != "label"]
    terms: list[Kernel] = [Matern52(numeric)] if numeric else []
    for name in (name for name in kinds if name not in numeric):
        if (distinct := label_text(frame[name]).nunique()) > MOST_DISTINCT_LABELS * len(frame):
            raise InputError(
                f"Column {name!r} has {distinct} distinct labels in {len(frame)} rows, so "
                "its effect cannot be told from noise. Drop it, or convert it to numbers or dates."
            )
        terms.append(Group(name, name=f"{name}_group" if name == MEAN else name))
    return reduce(add, terms)
