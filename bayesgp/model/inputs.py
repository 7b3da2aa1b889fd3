"""Which columns and rows of the user's table a model uses, and the default kernel on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import pandas as pd

from bayesgp.data.columns import Kind, kind_of, label_text
from bayesgp.data.frames import copies_of, split_response
from bayesgp.data.table import Data, Schema, complete_rows, training_data
from bayesgp.errors import DataWarning, InputError, warn
from bayesgp.model.kernels import Group, Kernel, Matern52
from bayesgp.model.mean import MEAN
from bayesgp.model.noise import Noise

MOST_DISTINCT_LABELS = 0.9
"""With more labels than this share of the rows, group levels cannot be told from noise."""


@dataclass(frozen=True)
class Selection:
    """A kernel that names all its columns, the data it uses, and notes on what was left out."""

    kernel: Kernel
    schema: Schema
    data: Data
    notes: list[str]


def select_inputs(
    kernel: Kernel | None, trend: Sequence[str], noise: Noise, X: Any, y: Any
) -> Selection:
    """Read the columns that the kernel, the mean's `trend` and the noise need."""
    frame, response, named = split_response(X, y)
    inputs = _inputs(frame, response, noise, implicit=named and takes_all_columns(kernel))
    response, others, notes = (
        response.rename(str(response.name or "y")),
        [*trend, *noise.columns],
        list[str](),
    )
    if kernel:
        kernel = with_columns(kernel, inputs)
        inputs = [name for leaf in kernel.leaves() for name in leaf.columns or ()]
    if isinstance(y, str) and y in {*inputs, *others}:
        raise InputError(f"{y!r} is the response, so it cannot be an input as well.")
    rows, left_out = complete_rows(frame, response, [*inputs, *others])
    if kernel is None:
        inputs, notes = _varying(frame.iloc[rows], inputs)
        rows, left_out = complete_rows(frame, response, [*inputs, *others])
    for note in left_out:
        warn(note, DataWarning)

    kinds = {name: kind_of(frame[name]) for name in [*inputs, *others]}
    kernel = kernel or _default_kernel(frame.iloc[rows], {name: kinds[name] for name in inputs})
    for name in label_columns(kernel, trend):
        kinds[name] = "label"
    return Selection(kernel, *training_data(frame, response, kinds, rows, named), notes + left_out)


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
    return sorted(labels - numbers - set(trend))


def _inputs(frame: pd.DataFrame, response: pd.Series, noise: Noise, implicit: bool) -> list[str]:
    """Return what a kernel that names no columns is on: never the response under another guise."""
    inputs = [name for name in frame.columns if name != noise.known_sd]
    if not inputs:
        raise InputError("There is no input column besides the response. Add at least one.")
    copies = copies_of(response, frame) if implicit else []
    return [name for name in inputs if name not in copies] or inputs


def _varying(frame: pd.DataFrame, names: list[str]) -> tuple[list[str], list[str]]:
    """Return the columns that are not constant, and a note if any is."""
    constant = [name for name in names if frame[name].nunique() == 1]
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
