"""Read a data file as typed columns, and find columns by name."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pandas.api import types

from bayesgp.cli.tables.layout import read_cells
from bayesgp.cli.tables.values import decimal_marks, interpret
from bayesgp.errors import InputError

_UNNAMED = "Unnamed: 0"
"""What pandas calls a nameless first column, and so what files that it has saved twice do."""

_COUNTER = re.compile(r"index|idx|id|obs|no|row(name|number|num|no|id)?s?|unnamed\d+|level0")


def read_table(
    path: Path,
    *,
    na_values: Sequence[str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    columns: Sequence[str] | None = None,
    labels: Sequence[str] = (),
) -> pd.DataFrame:
    """Read delimited text, a workbook or a Parquet file.

    Parameters
    ----------
    path
        The file. Its suffix marks a workbook or Parquet, and anything else is UTF-8 text.
    na_values
        Further spellings of missing. Numbers match by value. `keep:-99` says that -99 is real.
    decimal
        The decimal mark, "." or ",". By default the file must settle it.
    date_order
        "dmy" or "mdy", for dates like 03/04/2020. By default each column must settle it.
    columns
        The only columns to read, whatever their case and padding. They take the spelling
        given here, and those that the file lacks are left out.
    labels
        Columns that are text whatever they look like, so that 007 and 7 stay different.

    Returns
    -------
    pandas.DataFrame
        Columns of floats, datetimes (UTC, with no zone) and text, indexed by line number.

    Raises
    ------
    InputError
        If the file is unreadable, malformed or ambiguous.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    if date_order not in (None, "dmy", "mdy"):
        raise InputError(f"--date-order must be dmy or mdy, not {date_order!r}.")
    try:
        cells, separator = read_cells(path, decimal)
        if cells.empty:
            raise InputError("The file has a header but no rows of data.")
        usual = _usual_decimal(cells, separator)
        typed = {
            name: interpret(
                column.rename(name),
                na_values=na_values,
                decimal=decimal,
                usual_decimal=usual,
                date_order=date_order,
                as_text=str(name).casefold() in map(str.casefold, labels),
            )
            for name, column in _select(cells, columns).items()
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return pd.DataFrame(typed, index=cells.index)


def column_named(frame: pd.DataFrame, name: str) -> str:
    """Find the column spelled `name`, or else the one that differs only in case and padding."""
    place = _place(list(frame.columns), name)
    if place is None:
        listed = ", ".join(map(repr, frame.columns))
        raise InputError(f"There is no column {name!r}. The columns are {listed}.")
    return frame.columns[place]


def row_number_columns(frame: pd.DataFrame) -> list[str]:
    """List the columns that merely count rows, which make misleading inputs.

    These are a nameless first column, unless it holds dates or fractions, and any with a name
    like `index`, `id` or `row` that holds consecutive integers.
    """

    def counts_rows(name: str, column: pd.Series) -> bool:
        whole = types.is_any_real_numeric_dtype(column) and column.dropna().mod(1).eq(0).all()
        if name in ("", _UNNAMED):
            return bool(whole or types.is_string_dtype(column))
        named = _COUNTER.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
        return bool(named and whole and column.sort_values().diff().iloc[1:].eq(1).all())

    return [str(name) for name, column in frame.items() if counts_rows(str(name), column)]


def _usual_decimal(cells: pd.DataFrame, separator: str | None) -> str | None:
    if separator == ",":
        return "."
    marks = decimal_marks(cells)
    if marks:
        return marks.pop() if len(marks) == 1 else None
    # Semicolons come from places where 1.234 is as likely to be a thousand and more.
    return None if separator == ";" else "."


def _select(cells: pd.DataFrame, wanted: Sequence[str] | None) -> dict[str, pd.Series]:
    names = list(cells.columns)
    for place in (place for place, name in enumerate(names) if not name):
        filled = cells.iloc[:, place].astype("str").str.strip().ne("")
        if filled.any() and place == 0:
            names[0] = _UNNAMED
        elif filled.any() and wanted is None:
            raise InputError(
                f"Column {place + 1} has a value on line {filled.idxmax()} but no name. "
                "Name it in the header, or remove it."
            )
    places = {name: _place(names, name) for name in (names if wanted is None else wanted) if name}
    return {name: cells.iloc[:, place] for name, place in places.items() if place is not None}


def _place(names: list[str], name: str) -> int | None:
    def plain(text: str) -> list[str]:
        return str(text).casefold().split()

    exact = [place for place, other in enumerate(names) if other == name]
    places = exact or [place for place, other in enumerate(names) if plain(other) == plain(name)]
    if len(places) > 1:
        listed = " and ".join(f"{place + 1} ({names[place]!r})" for place in places)
        raise InputError(f"The name {name!r} fits columns {listed}. Give each its own name.")
    return places[0] if places else None
