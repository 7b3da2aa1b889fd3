"""Covariates between the places where they are known, so that a map can be drawn of the whole."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Mask
from bayesgp.data.frames import as_frame
from bayesgp.errors import InputError
from bayesgp.plots.canvas import shown_rows
from bayesgp.posterior.draws import Posterior

_NEIGHBOURS = 8
_LEAST_SHARED = 0.25
"""Neighbours must share this much of a covariate's variation for it to belong to the place."""


class Covariates:
    """Some columns' codes at known places: the training rows', or those of the table `known`."""

    def __init__(self, posterior: Posterior, axes: list[str], names: list[str], known: Any) -> None:
        self._schema, self._is_given = posterior.model.schema, known is not None
        X, places = posterior.data.X, list(map(self._schema.index, axes))
        if known is not None:
            offered = as_frame(known)[0].columns
            if not (present := [name for name in names if name in offered]):
                raise InputError(
                    f"covariates has none of the inputs that this map leaves open: {names}. Give a "
                    f"table with the columns {axes} and some of those."
                )
            names = present
            needed = [*places, *map(self._schema.index, names)]
            X = self._schema.encode(self._schema.match(known, needed))
        self._places = X[:, places]
        self._values = {name: X[:, self._schema.index(name)] for name in names}

    def at(self, cells: Array, stretch: Array) -> tuple[dict[str, Array], Mask]:
        """Interpolate to `cells` (2, m). `stretch` brings the two coordinates to one scale.

        A column that neighbours do not share, such as a house's size, is left out. Also mark
        the cells that are too far from the known places for the values to mean much.
        """
        if not self._values:
            return {}, np.zeros(cells.shape[1], bool)
        tree = KDTree(self._places * stretch)
        count = min(_NEIGHBOURS + 1, tree.n)
        distances, nearest = tree.query(cells.T * stretch, range(1, count + 1))
        # Weights that vanish at the farthest neighbour leave no step where that one changes.
        inverse = 1 / np.maximum(distances, 1e-9 * distances.max() + 1e-100)
        weights = (inverse - inverse[:, -1:] * (1 - 1e-9)) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        result = {}
        for name, values in self._values.items():
            column = self._schema.columns[self._schema.index(name)]
            if column.kind != "date" and (self._is_given or _is_local(tree, values, column.kind)):
                smooth = (weights * values[nearest]).sum(axis=1)
                is_class = column.levels or column.distinct <= 2
                result[name] = values[nearest[:, 0]] if is_class else smooth
        spacing = np.quantile(tree.query(tree.data[shown_rows(tree.n)], [min(5, tree.n)])[0], 0.9)
        return result, (distances[:, 0] > spacing) & bool(result) & (spacing > 0)


def _is_local(tree: KDTree, values: Array, kind: str) -> bool:
    """Say whether neighbours are clearly more alike in a column than two rows taken at random."""
    rows = shown_rows(tree.n)
    pairs = tree.query(tree.data[rows], 2)[1]
    # Among rows at one place, a row need not be its own nearest.
    others = np.where(pairs[:, 0] == rows, pairs[:, 1], pairs[:, 0])
    if kind == "label":
        shares = np.bincount(values.astype(int)) / len(values)
        near, apart = np.mean(values[rows] != values[others]), float(1 - shares @ shares)
    else:
        near, apart = np.mean((values[rows] - values[others]) ** 2), float(2 * values.var())
    return bool(near < (1 - _LEAST_SHARED) * apart)
