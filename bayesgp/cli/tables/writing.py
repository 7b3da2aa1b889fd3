"""Write CSV that is safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import TextIO

import pandas as pd
from pandas.api import types

# In much of Europe a spreadsheet splits CSV at semicolons, so a cell can begin after one.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\n]))(?=[\s"]*[-=+@])')
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_table(frame: pd.DataFrame, path: Path | TextIO, *, index: bool = False) -> None:
    """Write UTF-8 CSV, with an apostrophe before any text that would be run as a formula.

    Parameters
    ----------
    frame
        The table. Numbers keep their sign and their full precision.
    path
        A file to write, or an open text stream.
    index
        Whether to write the index as the first columns.
    """
    safe = frame.rename(index=_defuse if index else None, columns=_defuse)
    safe.index = safe.index.set_names([_defuse(name) for name in safe.index.names])
    safe.columns = safe.columns.set_names([_defuse(name) for name in safe.columns.names])
    for place, (_, column) in enumerate(frame.items()):
        if not (types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column)):
            safe.isetitem(place, column.astype(object).map(_defuse).to_numpy())
    safe.to_csv(path, index=index, lineterminator="\n")


def _defuse[Cell](cell: Cell) -> Cell | str:
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell):
        return cell
    # The csv module may leave a bare carriage return unquoted, where it would start a row.
    return _FORMULA_START.sub("'", re.sub(r"\r\n?", "\n", cell))
