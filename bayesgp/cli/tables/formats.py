"""A file's cells, from text, a workbook or Parquet."""

import io
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd

from bayesgp.cli.tables.delimited import delimited_rows
from bayesgp.cli.tables.header import (
    SAMPLE_ROWS,
    Rows,
    cells_under_header,
    count_named,
    header_line,
    plain,
    width,
)
from bayesgp.cli.tables.values import is_value
from bayesgp.errors import DataWarning, InputError, warn

LARGEST_FILE_MB = 100
LARGEST_WORKBOOK_MB = 20
MOST_PARQUET_CELLS = 20_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_cells(
    path: Path, names: Collection[str], *, decimal: str | None, sheet: str | None, encoding: str
) -> tuple[pd.DataFrame, str | None]:
    """Return the cells under the header that has `names`, and the separator of a text file."""
    suffix = path.suffix.lower()
    content = _content(path, LARGEST_WORKBOOK_MB if suffix in _WORKBOOKS else LARGEST_FILE_MB)
    if suffix in _WORKBOOKS:
        sheets = _sheets(content, sheet, decimal or ".")
        return cells_under_header(_data_sheet(sheets, names), names), None
    if sheet is not None:
        raise InputError("Only a workbook has sheets. Leave out --sheet.")
    if suffix in (".parquet", ".pq"):
        return _parquet(content), None
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as text ({error}). Save it as CSV UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    rows, separator = delimited_rows(text, names)
    return cells_under_header(rows, names), separator


def _content(path: Path, largest_mb: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the read itself is bounded.
            content = file.read(largest_mb * 10**6 + 1)
    except OSError as error:
        raise InputError(f"The file cannot be read ({error.strerror}). Check the path.") from None
    if len(content) > largest_mb * 10**6:
        raise InputError(f"The file is over {largest_mb} MB. Keep fewer rows or columns.")
    return content


def _parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet  # type: ignore[import-untyped]

    try:
        shape = pyarrow.parquet.read_metadata(io.BytesIO(content))
        fits = shape.num_rows * shape.num_columns <= MOST_PARQUET_CELLS
        frame = pd.read_parquet(io.BytesIO(content)) if fits else None
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"The file is not readable Parquet ({error}). Export it again.") from None
    if frame is None:
        raise InputError(f"The file has over {MOST_PARQUET_CELLS:,} cells. Keep fewer of them.")
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(range(1, len(frame) + 1)).rename(columns=lambda name: str(name).strip())


def _sheets(content: bytes, chosen: str | None, decimal: str) -> dict[str, Rows]:
    """Return the rows of the `chosen` sheet, or of every sheet that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook

    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell)

    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [t for t in book.sheet_names if chosen is None or plain(t) == plain(chosen)]
        if not titles:
            raise InputError(f"There is no sheet {chosen!r}. The sheets are {book.sheet_names}.")
        for title in titles:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            cells = (tuple(map(spell, row)) for row in sheet.to_python())
            top = sheet.start[0] + 1 if sheet.start else 1
            if rows := {line: row for line, row in enumerate(cells, top) if width(row)}:
                sheets[title] = rows
    except CalamineError as error:
        raise InputError(f"The file is not a readable workbook ({error}). Save it again.") from None
    return sheets


def _data_sheet(sheets: dict[str, Rows], names: Collection[str]) -> Rows:
    """Choose the first sheet that has the columns, and say so if others have them too."""

    def merit(rows: Rows) -> tuple[int, bool]:
        top = header_line(rows, names)
        body = (row for line, row in islice(rows.items(), SAMPLE_ROWS) if line > top)
        # A cover sheet may list the columns, but has no values under them.
        return count_named(rows[top], names), any(any(map(is_value, row)) for row in body)

    if not sheets:
        return {}
    merits = {title: merit(rows) for title, rows in sheets.items()}
    first, *others = (title for title in sheets if merits[title] == max(merits.values()))
    if others:
        warn(f"Read the sheet {first!r}, and not {others}. --sheet chooses another.", DataWarning)
    return sheets[first]
