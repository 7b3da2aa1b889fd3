"""A workbook's rows, as a person sees them."""

import io
import re
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayesgp.cli.tables.header import SAMPLE_ROWS, Rows, count_named, header_line, plain, width
from bayesgp.cli.tables.values import DAY_ZERO, is_value
from bayesgp.errors import DataWarning, InputError, warn


def sheet_rows(
    content: bytes, names: Collection[str], given: Rows, chosen: str | None, decimal: str, ods: bool
) -> Rows:
    """Return the rows of the `chosen` sheet, or of the first visible one that has the columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if chosen and not (titles := [t for t in book.sheet_names if plain(t) == plain(chosen)]):
            raise InputError(f"There is no sheet {chosen!r}. The sheets are {book.sheet_names}.")
        found = (book.get_sheet_by_name(title, load_merged_cells=not ods) for title in titles)
        sheets = {s.name: _rows(s, [] if ods else s.merged_cell_ranges, decimal) for s in found}
    except CalamineError as error:
        raise InputError(f"The file is not a readable workbook ({error}). Save it again.") from None
    merits = {title: _merit(given | rows, names) for title, rows in sheets.items() if rows}
    if not merits:
        return {}
    first, *others = (title for title in merits if merits[title] == max(merits.values()))
    if others:
        warn(f"Read the sheet {first!r}, and not {others}. --sheet chooses another.", DataWarning)
    return given | sheets[first]


def _rows(sheet: CalamineSheet, merged: Sequence[Sequence[tuple[int, int]]], decimal: str) -> Rows:
    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell)

    top, left = sheet.start or (0, 0)
    cells = {line: list(map(spell, row)) for line, row in enumerate(sheet.to_python(), top + 1)}
    cells = {line: row for line, row in cells.items() if width(row)}
    # A merged cell is stored in its first row, but belongs to every row beside it.
    for (first, column), (last, _) in merged:
        if first + 1 in cells and 0 <= column - left < sheet.width:
            for line in filter(cells.__contains__, range(first + 2, last + 2)):
                cells[line][column - left] = cells[first + 1][column - left]
    return {line: tuple(row) for line, row in cells.items()}


def _merit(rows: Rows, names: Collection[str]) -> tuple[int, bool]:
    top = header_line(rows, names)
    body = (row for line, row in islice(rows.items(), SAMPLE_ROWS) if line > top)
    # A cover sheet may list the columns, but has no values under them.
    return count_named(rows[top], names), any(any(map(is_value, row)) for row in body)


def day_zero(content: bytes) -> str | None:
    """Return the date from which a workbook counts days, if it says so where that can be read."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        settings = archive.read("xl/workbook.xml")
        return "1904-01-01" if re.search(rb"date1904\s*=\s*.(1|true)", settings) else DAY_ZERO
    return None
