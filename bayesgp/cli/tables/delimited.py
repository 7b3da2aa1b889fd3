"""Text as rows of cells. The `csv` module splits it, at the separator that suits the header."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice

from bayesgp.cli.tables.header import (
    COMMENT,
    SAMPLE_ROWS,
    Rows,
    count_named,
    fits_under,
    header_line,
    width,
)
from bayesgp.cli.tables.values import is_value
from bayesgp.errors import InputError

_SEPARATORS = "\t;,| "


def delimited_rows(text: str, names: Collection[str], given: Rows) -> tuple[Rows, str]:
    """Return the rows of a text whose header has `names` or is `given`, and its separator."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = io.StringIO(text, newline=None).readlines()
    # Comments above the table are not split with it, since they may leave a quotation open.
    starts = (line.strip()[:1] for line in lines)
    top = next((i for i, start in enumerate(starts) if start not in ("", *COMMENT)), len(lines))
    samples = {each: given | _sample(lines, top, each, names) for each in _SEPARATORS}
    separator = max(samples, key=lambda separator: _merit(samples[separator], names))
    rows = dict(_split(lines, top, separator)) | samples[separator]
    return dict(sorted(rows.items())), separator


def _split(lines: list[str], top: int, separator: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    body: Iterator[str] = islice(lines, top, None)
    if separator == " ":
        body = (line.expandtabs(1).strip() for line in body)
        body = ("" if line.partition(" ")[0] in COMMENT else line for line in body)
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


def _sample(lines: list[str], top: int, separator: str, names: Collection[str]) -> Rows:
    """Return the first rows, with the header mended where NumPy or R writes an unusual one."""
    rows: Rows = {}
    with suppress(InputError):  # The fault may be this separator's alone.
        rows.update(islice(_split(lines, top, separator), SAMPLE_ROWS))
    if not rows:
        return rows
    header = header_line(rows, names)
    # NumPy's savetxt, among others, writes the header as a comment.
    for line in range(header - 1, 0, -1):
        if (comment := lines[line - 1].strip()).startswith(COMMENT):
            # The mark may instead begin a name, as in "% cover".
            for text in (comment.lstrip(comment[0]), comment):
                with suppress(InputError):
                    row = dict(_split([text], 0, separator)).get(1, ())
                    if fits_under(rows[max(rows)], row) and _heads(row, rows[header], names):
                        rows[header := line] = row
    # R's write.table numbers the rows, and gives those numbers no cell in the header.
    body = [row for line, row in rows.items() if line > header]
    size = len(rows[header])
    numbered = all(row[0] == str(i) and width(row) == size + 1 for i, row in enumerate(body, 1))
    if separator.isspace() and size > 1 and len(body) > 1 and numbered:
        rows[header] = ("", *rows[header])
    return dict(sorted(rows.items()))


def _heads(comment: tuple[str, ...], row: tuple[str, ...], names: Collection[str]) -> bool:
    """Say whether a comment is a better header than `row`, in which a label may equal a name."""
    above_values = [name for name, cell in zip(comment, row, strict=False) if is_value(cell)]
    gain = count_named(comment, names) - count_named(row, names)
    return gain > 0 or (gain == 0 and count_named(above_values, names) > 0)


def _merit(rows: Rows, names: Collection[str]) -> tuple[float, ...]:
    """Rate a separator by the table that it makes.

    Counting fields, as `csv.Sniffer` and pandas do, cannot tell separators from decimal commas.
    """
    if not rows:
        return ()
    top = header_line(rows, names)
    header, body = rows[top], [row for line, row in rows.items() if line > top]
    named = count_named(header, names)
    fitting = sum(fits_under(row, header) for row in body) / max(len(body), 1)
    regular = fitting >= 0.5
    numeric = all(is_value(cell) for row in body for cell in row if cell.strip())
    parts = 0 if regular else min(map(len, body), default=0)  # For the message that will follow.
    return regular and named > 0, regular and len(header) > 1, named, fitting, numeric, parts
