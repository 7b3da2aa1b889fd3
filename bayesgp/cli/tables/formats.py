"""A file's cells, from text, a workbook or Parquet."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from bayesgp.cli.tables.delimited import delimited_rows
from bayesgp.cli.tables.header import cells_under_header
from bayesgp.cli.tables.values import DAY_ZERO
from bayesgp.cli.tables.workbooks import day_zero, sheet_rows
from bayesgp.errors import InputError

LARGEST_FILE_MB = 100
LARGEST_WORKBOOK_MB = 20
MOST_PARQUET_CELLS = 20_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_cells(
    path: Path,
    names: Collection[str],
    header: Sequence[str],
    decimal: str | None,
    sheet: str | None,
    encoding: str,
) -> tuple[pd.DataFrame, str | None, str | None]:
    """Return the cells under the header, a text's separator, and the date that day counts start."""
    given = {0: tuple(header)} if header else {}
    suffix = path.suffix.lower()
    content = _content(path, LARGEST_WORKBOOK_MB if suffix in _WORKBOOKS else LARGEST_FILE_MB)
    if suffix in _WORKBOOKS:
        rows = sheet_rows(content, names, given, sheet, decimal or ".", suffix == ".ods")
        return cells_under_header(rows, names), None, day_zero(content)
    if sheet is not None:
        raise InputError("Only a workbook has sheets. Leave out --sheet.")
    if suffix in (".parquet", ".pq"):
        if header:
            raise InputError("A Parquet file names its own columns. Leave out --names.")
        return _parquet(content), None, DAY_ZERO
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file cannot be read as text ({error}). Save it as CSV UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    rows, separator = delimited_rows(text, names, given)
    return cells_under_header(rows, names), separator, DAY_ZERO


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
        # Columns stay in Arrow's types, since one that is not used may have no other.
        frame = pd.read_parquet(io.BytesIO(content), dtype_backend="pyarrow") if fits else None
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"The file is not readable Parquet ({error}). Export it again.") from None
    if frame is None:
        raise InputError(f"The file has over {MOST_PARQUET_CELLS:,} cells. Keep fewer of them.")
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(range(1, len(frame) + 1)).rename(columns=lambda name: str(name).strip())
