"""Read a data file as typed columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgp.cli.tables.formats import read_cells
from bayesgp.cli.tables.header import plain
from bayesgp.cli.tables.values import decimal_marks, interpret
from bayesgp.data.cells import LINE, is_blank
from bayesgp.errors import DataWarning, InputError, warn

UNNAMED = "Unnamed: 0"
"""What pandas calls a nameless first column, and so what files that it has saved twice do."""

_TOTAL = re.compile(r"(grand )?totals?\b.*|(sum|mean|average|overall|all):?")
_ROUNDING = 0.005


def read_table(
    path: Path,
    columns: Sequence[str],
    *,
    optional: Sequence[str] | None = None,
    labels: Sequence[str] = (),
    dates: Sequence[str] = (),
    names: Sequence[str] = (),
    na_values: Sequence[str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read delimited text, a workbook or a Parquet file.

    Parameters
    ----------
    columns
        Columns that the file must have, whatever their case and padding. They mark its header,
        and take the spelling given here.
    optional
        The only other columns to read, if the file has them. By default, all.
    labels
        Those of `columns` that are text whatever they look like.
    dates, names, na_values, decimal, date_order, sheet, encoding
        The command line's options of the same names.

    Returns
    -------
    pandas.DataFrame
        Columns of floats, datetimes and text, indexed by line number.
    """
    try:
        cells, separator, day_zero = read_cells(path, columns, names, decimal, sheet, encoding)
        selected = _select(cells, columns, optional)
        if cells.empty:
            raise InputError("The file has a header but no rows of data.")
        usual = _usual_decimal(cells, separator)
        if unread := [name for name in dates if plain(name) not in map(plain, selected)]:
            raise InputError(f"--dates names {unread[0]!r}, which is not a column in use.")
        typed = {
            name: interpret(
                column.rename(name).rename_axis(LINE),
                na_values=na_values,
                decimal=decimal,
                usual_decimal=usual,
                date_order=date_order,
                as_text=name in labels,
                as_dates=plain(name) in map(plain, dates),
                day_zero=day_zero,
            )
            for name, column in selected.items()
        }
        table = pd.DataFrame(typed, index=cells.index).rename_axis(None)
        _check_last_row(table, cells)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return table


def _usual_decimal(cells: pd.DataFrame, separator: str | None) -> str | None:
    if separator == ",":
        return "."
    marks = decimal_marks(cells)
    if marks:
        return marks.pop() if len(marks) == 1 else None
    # Semicolons come from places where 1.234 is as likely to be a thousand and more.
    return None if separator == ";" else "."


def _select(
    cells: pd.DataFrame, required: Sequence[str], optional: Sequence[str] | None
) -> dict[str, pd.Series]:
    names = list(cells.columns)
    filled = {place: ~is_blank(cells.iloc[:, place]) for place, n in enumerate(names) if not n}
    if 0 in filled and filled[0].any():
        names[0] = UNNAMED + ".1" * sum(name.startswith(UNNAMED) for name in names)
    places = {name: _place(names, name) for name in [*required, *(optional or ())]}
    if absent := [name for name in required if places[name] is None]:
        listed = ", ".join(repr(name) for name in names[:30] if name) + ", …" * (len(names) > 30)
        raise InputError(f"There is no column {absent[0]!r}. The columns are {listed}.")
    for place, name in enumerate(names if optional is None else ()):
        if not name and filled[place].any():
            line = cells.index[filled[place]][0]
            raise InputError(
                f"Column {place + 1} has a value on line {line} but no name. "
                "Name it in the header, or name the inputs with --x."
            )
        if name and place not in places.values():
            places[name] = _place(names, name)
    found = {name: place for name, place in places.items() if place is not None}
    # Inputs that were not asked for by name keep the file's order.
    order = sorted(found, key=found.__getitem__) if optional is None else list(found)
    return {name: cells.iloc[:, found[name]] for name in order}


def _check_last_row(table: pd.DataFrame, cells: pd.DataFrame) -> None:
    """Refuse a row of totals and warn of one of means. Its label may be in an unused column."""
    numbers = table.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
    if len(numbers) < 4:
        return
    above, last, line = numbers.iloc[:-1], numbers.iloc[-1], table.index[-1]
    # A group may be called Total, but then it has other rows.
    labelled = any(
        _TOTAL.fullmatch(plain(str(column.iloc[-1]))) and column.eq(column.iloc[-1]).sum() == 1
        for _, column in cells.items()
        if column.dtype.type is str
    )
    sums = np.isclose(last, above.sum(), rtol=_ROUNDING if labelled else 1e-9) & last.ne(0)
    beyond_chance = len(above) > 5 and len(sums) > 1 and sums.all()
    if (labelled and sums.any()) or beyond_chance:
        raise InputError(f"Line {line} holds the totals of the rows above it. Remove it.")
    if labelled and np.isclose(last, above.mean(), rtol=_ROUNDING).any():
        warn(f"Line {line} is used as data, but seems to average the rows above it.", DataWarning)


def _place(names: list[str], name: str) -> int | None:
    exact = [place for place, other in enumerate(names) if other == name]
    places = exact or [place for place, other in enumerate(names) if plain(other) == plain(name)]
    if len(places) > 1:
        listed = " and ".join(f"{place + 1} ({names[place]!r})" for place in places)
        raise InputError(f"The name {name!r} fits columns {listed}. Give each its own name.")
    return places[0] if places else None
