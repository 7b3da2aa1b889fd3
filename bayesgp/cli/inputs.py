"""The table that a command hands to the model, with a warning for each likely slip in it."""

import re
from argparse import Namespace
from collections.abc import Sequence

import pandas as pd
from pandas.api import types

from bayesgp.cli.model_file import named_columns
from bayesgp.cli.tables import UNNAMED, dates_from_numbers, plain, read_table
from bayesgp.data.cells import LINE
from bayesgp.data.kinds import holds_codes, kind_of
from bayesgp.data.labels import warn_of_lookalikes
from bayesgp.errors import DataWarning, InputError, warn
from bayesgp.gp import GP
from bayesgp.model.inputs import label_columns, takes_all_columns
from bayesgp.model.mean_terms import functions_of
from bayesgp.model.model import Model
from bayesgp.model.signal_setup import columns_read

_COUNTER = re.compile(r"index|idx|id|obs|no|nr|row(name|number|num|no|id)?s?|unnamed\d+|level0")
_READING = ("dates", "na_values", "decimal", "date_order", "sheet", "encoding")


def training_table(options: Namespace, gp: GP) -> pd.DataFrame:
    """Read the response, the groups and the inputs."""
    by = [options.by] if options.by else []
    named = [*named_columns(gp), *_read_by_functions(options, gp)]
    wanted = list(dict.fromkeys([*named, *options.x, options.y, *by]))
    labels = label_columns(gp.kernel, gp.trend) if gp.kernel else []
    every_column = takes_all_columns(gp.kernel) and not options.x
    table = _read(options, wanted, None if every_column else (), [*labels, *by])
    for name in (name for name in wanted if plain(name) == plain(options.y)):
        if name != options.y and table[name].equals(table[options.y]):
            raise InputError(f"{name!r} is the response, so it cannot be an input as well.")
    if by and table[options.by].isna().all():
        raise InputError(f"Column {options.by!r} is empty. Give --by a column of labels.")
    table = _without_idle_columns(table, wanted, [options.y, *by])
    leaves = gp.kernel.leaves() if gp.kernel else ()
    numbers_only = any(leaf.columns is None and not leaf.takes_labels for leaf in leaves)
    for name in table.columns.drop(options.y):
        if name in (*labels, *by) or kind_of(table[name]) == "label":
            if numbers_only and name not in wanted:
                raise InputError(
                    f"Column {name!r} holds labels, but the model's kernel needs numbers or dates. "
                    "Name the inputs with --x."
                )
            if by:  # The fits of groups are silent.
                warn_of_lookalikes(table[name].dropna())
        elif types.is_float_dtype(table[name]):
            _warn_of_numbered_dates(table[name])
    return table


def _read_by_functions(options: Namespace, gp: GP) -> list[str]:
    """Find the columns that a mean function needs, which only calling it can show."""
    if not (functions := functions_of(gp.mean)):
        return []
    return columns_read(functions, _read(options, [options.y], None, []), options.y)


def new_table(options: Namespace, model: Model) -> pd.DataFrame:
    """Read the inputs at which to predict."""
    columns = model.schema.columns
    spare = {model.known_place, model.family_place} - {*model.function_places, *model.noise_places}
    optional = [column.name for place, column in enumerate(columns) if place in spare]
    required = [name for name in model.schema.names if name not in optional]
    return _inputs_of(model, options, required, optional)


def future_table(options: Namespace, model: Model) -> pd.DataFrame:
    """Read whichever of the model's inputs the file of future values has."""
    reading = Namespace(**vars(options) | {"data": options.at})
    if options.y:  # Then these are about the table that was fitted.
        reading.names, reading.sheet, reading.dates = [], None, []
    return _inputs_of(model, reading, [], model.schema.names)


def _inputs_of(
    model: Model, options: Namespace, required: list[str], optional: list[str]
) -> pd.DataFrame:
    columns = model.schema.columns
    table = _read(options, required, optional, [c.name for c in columns if c.levels])
    for column in (column for column in columns if column.name in table):
        values = table[column.name].dropna()
        if column.kind == "date" and types.is_float_dtype(values) and len(values):
            raise InputError(
                f"Column {column.name!r} holds numbers, but was fitted as dates. Write them like "
                f"2020-12-31, or give --dates {column.name} to read 20200314 or 43904 as a date."
            )
    return table


def _read(
    options: Namespace, columns: list[str], optional: Sequence[str] | None, labels: list[str]
) -> pd.DataFrame:
    spelling = {name: getattr(options, name) for name in _READING}
    names = options.names[0].split(",") if len(options.names) == 1 else options.names
    table = read_table(
        options.data, columns, optional=optional, labels=labels, names=names, **spelling
    )
    return table.rename_axis(LINE)


def _without_idle_columns(
    table: pd.DataFrame, wanted: list[str], not_inputs: list[str]
) -> pd.DataFrame:
    """Leave out the columns that nobody named, and that cannot be meant as inputs."""
    unasked = [name for name in table.columns if name not in wanted]
    idle = {name: "only numbers the rows" for name in unasked if _numbers_rows(table[name])}
    opaque = (name for name in unasked if types.infer_dtype(table[name]) in ("bytes", "mixed"))
    idle |= dict.fromkeys(opaque, "holds no numbers, dates or text")
    idle |= {name: "is empty" for name in unasked if table[name].isna().all()}
    inputs = table.columns.drop([*idle, *not_inputs])
    for name, fault in idle.items():
        if inputs.empty:
            raise InputError(f"Column {name!r} {fault}. Name the inputs with --x.")
        warn(f"Left out column {name!r}, which {fault}. --x names the inputs.", DataWarning)
    # A step or a day counts the rows too, so under any other name such a column stays.
    for name in (name for name in unasked if name in inputs and len(inputs) > 1):
        column = table[name]
        counts = _is_whole(column) and column.iloc[0] in (0, 1) and column.diff()[1:].eq(1).all()
        if counts or (_is_whole(column) and _has_counter_name(column) and column.is_unique):
            warn(
                f"Column {name!r} is an input, but may only number the rows. --x names the inputs.",
                DataWarning,
            )
    return table.drop(columns=list(idle))


def _numbers_rows(column: pd.Series) -> bool:
    column = column.astype(float) if holds_codes(column) else column
    if str(column.name).startswith(UNNAMED) or column.name == "...1":  # pandas' name, and R's.
        return _is_whole(column) or types.is_string_dtype(column)
    named = _has_counter_name(column) and _is_whole(column)
    return named and bool(column.sort_values().diff().iloc[1:].eq(1).all())


def _has_counter_name(column: pd.Series) -> bool:
    name = plain(str(column.name))
    return name == "#" or bool(_COUNTER.fullmatch(re.sub(r"[\W_]", "", name)))


def _is_whole(column: pd.Series) -> bool:
    return types.is_any_real_numeric_dtype(column) and bool(column.dropna().mod(1).eq(0).all())


def _warn_of_numbered_dates(column: pd.Series) -> None:
    numbers = column.dropna()
    compact = numbers.between(18_000_000, 22_000_000).all()
    named = "date" in re.split(r"[\W_]", plain(str(column.name)))
    if len(numbers) and (compact or named) and dates_from_numbers(numbers).notna().all():
        warn(
            f"Column {column.name!r} is read as numbers, such as {numbers.iloc[0]:.10g}. "
            f"If they are dates, give --dates {column.name}.",
            DataWarning,
        )
