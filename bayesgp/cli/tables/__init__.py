"""Data files: `layout` finds the cells, `values` interprets them, and `reading` joins the two."""

from bayesgp.cli.tables.reading import column_named, read_table, row_number_columns
from bayesgp.cli.tables.writing import write_table

__all__ = ["column_named", "read_table", "row_number_columns", "write_table"]
