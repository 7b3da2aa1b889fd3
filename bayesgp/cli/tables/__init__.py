"""Data files: `formats` finds the cells, `values` interprets them, and `reading` joins the two."""

from bayesgp.cli.tables.header import plain
from bayesgp.cli.tables.reading import UNNAMED, read_table
from bayesgp.cli.tables.values import dates_from_numbers
from bayesgp.cli.tables.writing import write_table

__all__ = ["UNNAMED", "dates_from_numbers", "plain", "read_table", "write_table"]
