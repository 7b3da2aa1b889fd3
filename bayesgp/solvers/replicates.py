"""Rows at the same inputs, collapsed exactly to their precision-weighted mean.

A *site* is a distinct value of the columns that f depends on. A *cell* is a set of rows at one
site that also share their noise, so its count, mean and sum of squares say all there is to know.
"""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices, starts_run


def distinct_rows(X: Array | Indices) -> tuple[Indices, Indices]:
    """Return one example of each distinct row, in sorted order, and each row's number."""
    order = np.lexsort(X.T[::-1])
    is_new = starts_run(X[order])
    numbers = np.empty(len(X), np.intp)
    numbers[order] = np.cumsum(is_new) - 1
    return order[is_new], numbers


class Replicates:
    """Which rows of X share a cell and a site. Both are sorted by the columns at `places`.

    Rows whose values in `apart` differ are in different cells. `examples` has a row of each cell.
    """

    def __init__(self, X: Array, places: list[int], apart: Array | None = None) -> None:
        others = [place for place in range(X.shape[1]) if place not in places]
        keys = X[:, places + others]
        self.examples, self.cell_of_row = distinct_rows(
            keys if apart is None else np.column_stack([keys, apart])
        )
        self.cells = X[self.examples]
        self.first_cells, self.site_of_cell = distinct_rows(self.cells[:, places])
        self.sites = self.cells[self.first_cells]
        self.row_of_site = self.examples[self.first_cells]
        self.site_of_row = self.site_of_cell[self.cell_of_row]
        self.counts = np.bincount(self.cell_of_row).astype(float)
        self.any = len(self.sites) < len(X)

    def summarise(self, z: Array) -> tuple[Array, Array]:
        """Return each cell's mean of `z`, and its sum of squares about that."""
        means = np.bincount(self.cell_of_row, z) / self.counts
        return means, np.asarray(np.bincount(self.cell_of_row, (z - means[self.cell_of_row]) ** 2))

    def collapse(self, means: Array, squares: Array, noise: Array) -> "Collapsed":
        """Reduce cells with variances `noise` (..., cells or 1) to one observation a site."""
        if not self.any:
            return Collapsed(means, noise, 0.0)
        precision = self.counts / noise
        scatter = squares / noise + self.counts * np.log(2 * np.pi * noise)
        if len(self.cells) > len(self.sites):
            weights, precision = precision, np.add.reduceat(precision, self.first_cells, axis=-1)
            pooled = np.add.reduceat(weights * means, self.first_cells, axis=-1) / precision
            scatter += weights * (means - pooled[..., self.site_of_cell]) ** 2
            means = pooled
        constant = np.log(2 * np.pi / precision).sum(axis=-1) - scatter.sum(axis=-1)
        return Collapsed(means, 1 / precision, constant / 2)


@dataclass(frozen=True)
class Collapsed:
    """Each site's observation and noise variance, and log p(rows) − log p(those observations)."""

    z: Array
    noise: Array
    log_ratio: Array | float
