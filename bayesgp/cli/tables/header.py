"""Which row is the header, and which rows lie under it.

A command knows some of the columns that it needs, so the header is the row that names them.
"""

import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice, pairwise, zip_longest
from statistics import mode

import pandas as pd

from bayesgp.cli.tables.values import is_number_or_date, is_value
from bayesgp.errors import DataWarning, InputError, warn

type Rows = dict[int, tuple[str, ...]]
"""The cells of each row that is not blank, by line number."""

SAMPLE_ROWS = 200
"""How far down the header may be."""

COMMENT = ("#", "%")
_MOST_HEADINGS = 3


def plain(name: str) -> str:
    """Spell a name without regard to its case, its padding, or how its accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def count_named(row: Sequence[str], names: Collection[str]) -> int:
    """Count the `names` that a row has."""
    return len(set(map(plain, row)) & set(map(plain, names)))


def width(row: Sequence[str]) -> int:
    """Count a row's cells, up to the last that is filled."""
    return max((i for i, cell in enumerate(row, 1) if cell.strip()), default=0)


def fits_under(row: Sequence[str], header: Sequence[str]) -> bool:
    """Say whether a row has a cell for each name, and no value beyond the header's end."""
    return width(header) <= len(row) and width(row) <= len(header)


def header_line(rows: Rows, names: Collection[str]) -> int:
    """Find the row with most of `names`. Where a title has them too, find the one above data."""
    sample = dict(islice(rows.items(), SAMPLE_ROWS))
    valued = {line for line, row in sample.items() if any(map(is_value, row))}
    usual = mode(map(width, reversed(sample.values())))
    # A name may be a year and a label may equal a name, but a header does not continue a table.
    continuing = {
        line
        for above, line in pairwise(sample)
        if line in valued
        and line == above + 1
        and len(sample[line]) == len(sample[above])
        and (above in valued or width(sample[above]) >= usual)
    }
    ranks = {
        line: (count_named(row, names), width(row) >= usual, line not in valued)
        for line, row in sample.items()
        if line not in continuing
    }
    best = max(ranks.values())
    candidates = [line for line, rank in ranks.items() if rank == best]
    for line, end in pairwise([*candidates, max(sample) + 1]):
        below = (other for other in valued if line < other <= end)
        if any(fits_under(sample[other], sample[line]) for other in below):
            return line
    return candidates[0]


def cells_under_header(rows: Rows, names: Collection[str]) -> pd.DataFrame:
    """Return the cells under the header as text, indexed by line."""
    if not rows:
        raise InputError("The file is empty. It needs a row of column names and rows of data.")
    top = header_line(rows, names)
    header = rows[top]
    if any(map(is_value, header)) and not count_named(header, names):
        raise InputError(f"Line {top} holds data, not a header. Name the columns with --names.")
    size, body, headings = len(header), {}, _headings(rows, top)
    for line, row in rows.items():
        if line < top and len(row) == size > 1 and all(map(is_value, row)):
            raise InputError(f"Line {line} holds data, above the header on line {top}. Move it.")
        if line <= top or _is_comment(row, header) or _bare(row) in headings:
            continue
        if len(row) != size:
            if not fits_under(row, header):
                raise InputError(
                    f"Line {line} has {len(row)} cell(s), but there are {width(header)} names. "
                    "Give every row one cell for each column, and put quotation marks round a "
                    "cell that contains the separator. Start a note with '# '."
                )
            row = (row + ("",) * size)[:size]
        body[line] = row
    columns = [" ".join(name.split()) for name in header]
    return pd.DataFrame(list(body.values()), index=list(body), columns=columns, dtype="str")


def _headings(rows: Rows, top: int) -> set[tuple[str, ...]]:
    """Return the header and any rows of units under it, all of which may recur down the file."""
    sample = islice(rows.items(), 2 * SAMPLE_ROWS)
    below = {n: row for n, row in sample if n > top and not _is_comment(row, rows[top])}
    # In a lone column of labels, one of them may equal the name.
    lone_labels = len(rows[top]) == 1 and not any(is_value(row[0]) for row in below.values())
    headings = set() if lone_labels else {_bare(rows[top])}
    for line, row in islice(below.items(), _MOST_HEADINGS):
        later = [other for n, other in below.items() if n > line and other not in (row, rows[top])]
        columns = zip(row, zip_longest(*later, fillvalue=""), strict=False)
        words = [(cell, column) for cell, column in columns if cell.strip() and not is_value(cell)]
        heads_values = any(any(map(is_number_or_date, column)) for _, column in words)
        # A word that comes again among the data is a label, or a mark for a missing value.
        recurs = any(word in column for word, column in words)
        dashes = len(row) > 1 and not "".join(row).strip(" -–—")
        if any(map(is_number_or_date, row)) or recurs or not (heads_values or dashes):
            break
        if _bare(row) not in headings:
            warn(f"Line {line} is read as units, not data: {', '.join(row)[:100]}", DataWarning)
        headings.add(_bare(row))
    return headings


def _bare(row: Sequence[str]) -> tuple[str, ...]:
    return tuple([cell.strip('\ufeff" ').casefold() for cell in row])


def _is_comment(row: Sequence[str], header: Sequence[str]) -> bool:
    """Tell a comment from a row whose first label starts with its mark."""
    prose = row[0].startswith(COMMENT) and (row[0][1:2] == " " or not fits_under(row, header))
    return prose and not any(map(is_value, row[1:]))
