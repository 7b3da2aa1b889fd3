"""Where a file's cells are: its format, its separator and its header row."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import fmean, mode

import pandas as pd

from bayesgp.cli.tables.values import is_value
from bayesgp.errors import InputError

type Rows = dict[int, tuple[str, ...]]
"""The cells of each row that is not blank, by line number."""

LARGEST_FILE_MB = 100
LARGEST_WORKBOOK_MB = 20
MOST_PARQUET_CELLS = 20_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;,| "
_SAMPLE_ROWS = 200


def read_cells(path: Path, decimal: str | None) -> tuple[pd.DataFrame, str | None]:
    """Return the cells under the header, indexed by line, and the separator of a text file."""
    suffix = path.suffix.lower()
    content = _content(path, LARGEST_WORKBOOK_MB if suffix in _WORKBOOKS else LARGEST_FILE_MB)
    if suffix in (".parquet", ".pq"):
        return _parquet(content), None
    if suffix in _WORKBOOKS:
        return _frame(_sheet(content, decimal or ".")), None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} is not UTF-8 text. Save the file as CSV UTF-8.") from None
    if "\0" in text:
        raise InputError("The file is not UTF-8 text. Save it as CSV UTF-8.")
    rows, separator = _delimited(io.StringIO(text, newline=None).readlines())
    return _frame(rows), separator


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


def _sheet(content: bytes, decimal: str) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell)

    first: Rows = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = (tuple(map(spell, row)) for row in sheet.to_python())
            top = sheet.start[0] + 1 if sheet.start else 1
            rows = {line: row for line, row in enumerate(cells, top) if _width(row)}
            # A cover sheet holds prose, and perhaps a date.
            if sum(any(map(is_value, row)) for row in islice(rows.values(), _SAMPLE_ROWS)) > 1:
                return rows
            first = first or rows
    except CalamineError as error:
        raise InputError(f"The file is not a readable workbook ({error}). Save it again.") from None
    return first


def _delimited(lines: list[str]) -> tuple[Rows, str]:
    top = next((i for i, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), len(lines))
    separator = max(_SEPARATORS, key=lambda separator: _merit(lines, top, separator))
    rows = dict(_split(lines, top, separator))
    first_data = next((line for line, row in rows.items() if any(map(is_value, row))), 0)
    above = list(takewhile(lambda line: line < first_data, rows))
    if separator == "," and len(above) == 2:
        # A title may split into as many cells as the header, but prose puts a space after commas.
        title, header = (lines[line - 1] for line in above)
        if ", " in title and ", " not in header and _width(rows[above[1]]) > 1:
            del rows[above[0]]
    if top and rows and _header_line(rows) is None:
        # NumPy's savetxt, among others, writes the header as the last comment.
        comment = lines[top - 1].strip().removeprefix("#")
        for _, names in _split([comment], 0, separator):
            if len(names) == len(rows[min(rows)]):
                rows = {top: names} | rows
    return rows, separator


def _split(lines: list[str], top: int, separator: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    body: Iterator[str] = islice(lines, top, None)
    if separator == " ":
        body = (line.expandtabs(1).strip() for line in body)
    # Strict mode would refuse padding after a quote. An extra line shows an open quote instead.
    reader = csv.reader(chain(body, [""]), delimiter=separator, skipinitialspace=True)
    line = top + 1
    try:
        for row in reader:
            if row and top + reader.line_num > len(lines):
                raise csv.Error("a quotation mark is never closed")
            if "".join(row).strip():
                yield line, tuple(row)  # Unlike lists, these do not slow the garbage collector.
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line}: {error}. Check its quotation marks.") from None


def _merit(lines: list[str], top: int, separator: str) -> tuple[float, int]:
    """Rate a separator by the share of cells that it leaves as whole numbers or dates.

    Counting fields, as `csv.Sniffer` does, cannot tell separators from decimal commas.
    """
    rows: Rows = {}
    try:
        rows.update(islice(_split(lines, top, separator), _SAMPLE_ROWS))
    except InputError:
        if not rows:
            return -1, 0
    header = _header_line(rows) or 0
    body = [row for line, row in rows.items() if line > header]
    if not body:
        return 0, 0
    width = min(len(rows.get(header, body[0])), max(map(len, body)))
    if width == 1 and separator != _SEPARATORS[0]:
        return -1, 0
    return fmean(is_value(cell) for row in body for cell in row if cell.strip()), width


def _header_line(rows: Rows) -> int | None:
    """Find the header among the titles and notes that come before the first run of values."""
    lines = list(islice(rows, _SAMPLE_ROWS))
    if not lines:
        return None
    widths = [_width(rows[line]) for line in lines]
    counts = [sum(map(is_value, rows[line])) for line in lines]
    usual = mode(reversed(widths))
    data = (i for i in range(len(lines)) if all(counts[i : i + 2]) and widths[i] >= usual)
    start = next(data, None)
    if start is None:
        return lines[widths.index(usual)]
    above = [i for i in range(start) if not counts[i]]
    if not above:
        # A name may be a number, such as a year, if other names stand over values.
        pairs = zip(rows[lines[0]], rows[lines[min(1, len(lines) - 1)]], strict=False)
        named = any(name.strip() and not is_value(name) and is_value(cell) for name, cell in pairs)
        return lines[0] if named else None
    # Of equally wide rows, a blank line sets off a title, and otherwise the first is the header.
    return lines[max(above, key=lambda i: (min(widths[i], usual), lines[i] - i, -i))]


def _frame(rows: Rows) -> pd.DataFrame:
    if not rows:
        raise InputError("The file is empty. It needs a row of column names and rows of data.")
    header = _header_line(rows)
    if header is None:
        raise InputError(f"Line {min(rows)} holds data, not a header. Add a row of column names.")
    names = [re.sub(r"\s+", " ", name).strip() for name in rows[header]]
    least, most = _width(names), len(names)
    body = {}
    for line, row in rows.items():
        if line <= header or (row[0].startswith("# ") and not any(map(is_value, row[1:]))):
            continue
        if len(row) != most:
            if len(row) < least or _width(row) > most:
                raise InputError(
                    f"Line {line} has {len(row)} cell(s), but the header on line {header} has "
                    f"{least}. Give every row one cell for each column, and put quotation marks "
                    "round a cell that contains the separator."
                )
            row = (row + ("",) * most)[:most]
        body[line] = row
    return pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype="str")


def _width(row: Sequence[str]) -> int:
    return max((i for i, cell in enumerate(row, 1) if cell.strip()), default=0)
