"""Settle a model against its training data: columns, names, default priors and centring.

This happens once. Refits, calibration and saved fits reuse the result.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.columns import Kind, kind_of, label_text
from bayesgp.data.frames import copies_of, split_response
from bayesgp.data.table import Data, Schema, complete_rows, training_data
from bayesgp.errors import DataWarning, InputError, warn
from bayesgp.model import defaults
from bayesgp.model.kernels import Elementary, Group, Kernel, Matern52
from bayesgp.model.mean import NO_MEAN, Mean
from bayesgp.model.noise import MOST_NOISE_LEVELS, Noise, step_basis
from bayesgp.model.priors import Prior, as_number, is_duration
from bayesgp.model.resolved import Model, component_name, identifier

MOST_DISTINCT_LABELS = 0.9
"""With more labels than this share of the rows, group levels cannot be told from noise."""

_RESERVED = "mean"


def resolve(
    kernel: Kernel | None, mean: str | Sequence[str], noise: Noise, X: Any, y: Any
) -> tuple[Model, Data, list[str]]:
    """Return the resolved model, its training data, and notes on anything that was left out."""
    frame, response, named = split_response(X, y)
    inputs = _inputs(frame, response, noise, implicit=named and _takes_all(kernel))
    response = response.rename(response.name or "y")
    trend = [] if isinstance(mean, str) else list(mean)
    others = [*trend, *(noise.varies_with or ()), *([noise.known_sd] if noise.known_sd else [])]
    used, notes = inputs if kernel is None else _columns_of(kernel, inputs), []
    if isinstance(y, str) and y in {*used, *others}:
        raise InputError(f"{y!r} is the response, so it cannot be an input as well.")
    if kernel is None:
        used, notes = _varying(
            frame.iloc[complete_rows(frame, response, [*used, *others])[0]], used
        )
    rows, left_out = complete_rows(frame, response, [*used, *others])
    for note in left_out:
        warn(note, DataWarning)
    notes += left_out
    kinds = {name: kind_of(frame[name]) for name in [*used, *others]}
    kernel = kernel or _default_kernel(frame.iloc[rows], {name: kinds[name] for name in used})
    grouped = {name for k in kernel.leaves() if k.takes_labels for name in k.columns or inputs}
    measured = {name for k in kernel.leaves() if not k.takes_labels for name in k.columns or inputs}
    for name in grouped - measured - {*trend, noise.known_sd}:
        kinds[name] = "label"
    schema, data = training_data(frame, response, kinds, rows, named)

    scale = partial(defaults.response_scale, schema.response, centred=mean != "zero")
    leaves = _named([replace(leaf, columns=leaf.columns or inputs) for leaf in kernel.leaves()])
    for owner in (monomial.owner for monomial in kernel.expand()):
        amplitude = leaves[owner].amplitude or defaults.amplitude(scale())
        leaves[owner] = replace(leaves[owner], amplitude=amplitude)
    kernel = kernel.with_leaves(_with_shape(leaf, schema) for leaf in leaves)
    if noise.setting is None:
        noise = replace(noise, beta=defaults.noise_precision(scale()))
    level: dict[str, Any] = {noise.quantity: _plain(noise.setting, "The noise", dated=False)}
    noise = replace(noise, **level)
    check_known_errors(noise, schema, data.X, frame.index[rows])
    resolved_mean = NO_MEAN if mean == "zero" else _mean(trend, schema, scale())
    return (
        Model(schema, kernel, noise, resolved_mean, _step_offsets(noise, schema, data)),
        data,
        notes,
    )


def _columns_of(kernel: Kernel, inputs: list[str]) -> list[str]:
    return [name for leaf in kernel.leaves() for name in leaf.columns or inputs]


def _takes_all(kernel: Kernel | None) -> bool:
    return kernel is None or any(leaf.columns is None for leaf in kernel.leaves())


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
        terms.append(Group(name, name=f"{name}_group" if name == _RESERVED else name))
    return reduce(add, terms)


def _named(leaves: list[Elementary]) -> list[Elementary]:
    """Give distinct names to unnamed kernels, unless there is only one."""
    taken = [identifier(leaf.name) for leaf in leaves if leaf.name]
    if _RESERVED in taken:
        raise InputError(
            f"{_RESERVED!r} is the mean's own component. Give the kernel another name."
        )
    if repeated := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"Two kernels are called {repeated!r}. Give each its own name.")
    unnamed = [place for place, leaf in enumerate(leaves) if not leaf.name]
    result = list(leaves)
    for place in unnamed:
        base = component_name(leaves[place])
        choices = (f"{base}_{count}" if count > 1 else base for count in range(1, len(leaves) + 1))
        taken.append(next(name for name in choices if name not in taken))
        if len(unnamed) > 1 or taken[-1] != base:
            result[place] = replace(leaves[place], name=taken[-1])
    return result


def _with_shape(leaf: Elementary, schema: Schema) -> Elementary:
    """Check a kernel's columns, fill in its priors and count its durations in days."""
    kind = type(leaf).__name__
    columns = [schema.columns[schema.index(name)] for name in leaf.columns or ()]
    if leaf.one_column and len(columns) > 1:
        raise InputError(f"{kind} takes one column, but got {list(leaf.columns or ())}. Name one.")
    for column in columns:
        if column.kind == "label" and not leaf.takes_labels:
            raise InputError(
                f"Column {column.name!r} holds labels, but {kind} needs numbers or dates. Name the "
                f"kernel's columns, and add bg.Group({column.name!r}) for the labels."
            )
    leaf = leaf.with_defaults(columns)
    changes: dict[str, Any] = {}
    for role in ("amplitude", *leaf.shape):
        dated = role in leaf.in_column_units and any(column.in_days for column in columns)
        plain = tuple(_plain(setting, f"{kind}'s {role}", dated) for setting in leaf.settings(role))
        changes[role] = plain if len(plain) > 1 else plain[0]
    return replace(leaf, **changes)


def _plain(setting: Any, what: str, dated: bool) -> Prior | float | None:
    if (setting.in_days if isinstance(setting, Prior) else is_duration(setting)) and not dated:
        raise InputError(f"{what} is a timedelta but is not measured along dates. Give a number.")
    if setting is None or isinstance(setting, Prior):
        return setting
    return as_number(setting, what)


def _mean(trend: list[str], schema: Schema, scale: float) -> Mean:
    places = tuple(schema.index(name) for name in trend)
    columns = tuple(defaults.varying(schema.columns[place], "slope") for place in places)
    if labels := [column.name for column in columns if column.kind == "label"]:
        raise InputError(f"The mean needs numbers, but {labels[0]!r} holds labels. Use bg.Group.")
    return Mean(schema.response.mean, defaults.MEAN_WIDTH * scale, columns, places)


def check_known_errors(noise: Noise, schema: Schema, X: Array, rows: pd.Index) -> None:
    """Refuse measurement errors in X that are not standard deviations."""
    if noise.known_sd is None:
        return
    place = schema.index(noise.known_sd)
    if schema.columns[place].kind != "number":
        raise InputError(f"Column {noise.known_sd!r} must hold numbers: each row's error sd.")
    if X[:, place].min() < 0:
        raise InputError(
            f"Column {noise.known_sd!r}, row {rows[int(X[:, place].argmin())]}: an error sd "
            "cannot be negative. Correct it or drop the row."
        )


def _step_offsets(noise: Noise, schema: Schema, data: Data) -> list[float]:
    offsets: list[float] = []
    for place in map(schema.index, noise.varies_with or ()):
        column = defaults.varying(schema.columns[place], "changing noise")
        if len(column.levels) > MOST_NOISE_LEVELS:
            raise InputError(
                f"The noise can differ between at most {MOST_NOISE_LEVELS} labels, but "
                f"{column.name!r} has {len(column.levels)}. Merge some."
            )
        offsets += np.mean(step_basis(column, data.X[:, place]), axis=0).tolist()
    return offsets
