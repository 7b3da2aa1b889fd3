"""Where an optimum is sought: a box of numbers for each set of labels, or the rows of a table."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.posterior.draws import evenly
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.surface import feature_sizes
from bayesgp.solvers.replicates import distinct_rows

_KNOTS = 32
_MOST_SITES = 2048
_FEWEST_SCATTERED, _MOST_SCATTERED = 1024, 32_768
_ON_EDGE = 0.03


class Region:
    """The inputs that `at` leaves free. A *position* runs from 0 to 1 along each free number.

    Attributes
    ----------
    numbers, choices
        The places in X of the free columns that vary continuously, and of those that do not:
        labels, numbers that took only two values, and all the columns of a table of candidates.
    features
        A distance along each of `numbers`, as a position, over which the function may change.
    """

    def __init__(self, quantity: Quantity, at: Any) -> None:
        self._quantity, self._schema = quantity, quantity.posterior.model.schema
        is_list = isinstance(at, pd.DataFrame) and len(at) != 1
        self._listed = self._schema.match(at, quantity.places) if is_list else None
        self._held, ranges = self._read(None if is_list else at)
        columns, X = self._schema.columns, quantity.posterior.data.X
        free = [p for p in quantity.places if columns[p].name not in self._held]
        if not free:
            raise InputError("`at` holds every input still, so there is nothing to search over.")
        continuous = [p for p in free if not columns[p].levels and columns[p].distinct > 2]
        self.numbers = [] if is_list else [p for p in free if p in ranges or p in continuous]
        self.choices = [place for place in free if place not in self.numbers]
        self._knots = [
            _knots(X[:, p], *ranges.get(p, (columns[p].low, columns[p].high))) for p in self.numbers
        ]
        sizes = dict(zip(quantity.places, feature_sizes(quantity), strict=True))
        spans = [knots[-1] - knots[0] for knots in self._knots]
        self.features = np.minimum(np.divide([sizes[p] for p in self.numbers], spans), 1)
        self._steps = np.array([sizes[p] if p in continuous else 1e-100 for p in self.choices])
        self._rows = (
            self._agreeing(X) if self._listed is None else self._schema.encode(self._listed)
        )

    def _read(self, at: Any) -> tuple[dict[str, Any], dict[int, tuple[float, float]]]:
        """Split `at` into the values that are held, and coded ranges by their place."""
        if at is not None and not isinstance(at, Mapping | pd.Series | pd.DataFrame):
            raise InputError("`at` must be a dict from column names to values or (low, high).")
        held, ranges = {}, {}
        for name, value in ({} if at is None else dict(at)).items():
            column = self._schema.columns[place := self._schema.index(name)]
            if np.size(value) == 1:
                held[name] = next(iter(value)) if np.ndim(value) else value
                continue
            is_range = not column.levels and np.ndim(value) == 1
            ends = column.encode(list(value)) if is_range else np.empty(0)
            if len(ends) != 2 or not ends[0] < ends[1]:
                raise InputError(
                    f"`at` gives {name!r} the values {value!r}. Give one value, or for a number "
                    "or a date a pair (low, high) with low below high."
                )
            ranges[place] = ends[0], ends[1]
        return held, ranges

    def _agreeing(self, X: Array) -> Array:
        """Return the training rows with the held values put in, less those of other groups.

        With a treatment held, the subjects that had another are not candidates.
        """
        places = list(map(self._schema.index, self._held))
        codes = self._schema.encode(pd.DataFrame(self._held, index=[0]))[0]
        for place in places:
            if self._schema.columns[place].levels and (same := X[:, place] == codes[place]).any():
                X = X[same] if self.choices else X
        rows = np.tile(X[0], (len(X), 1))
        free = self.numbers + self.choices
        rows[:, free], rows[:, places] = X[:, free], codes[places]
        return rows

    def positions(self, points: Array) -> Array:
        """Return the positions of (..., d) points, as (..., numbers)."""
        result = np.empty((*points.shape[:-1], len(self.numbers)))
        for number, (place, knots) in enumerate(zip(self.numbers, self._knots, strict=True)):
            result[..., number] = np.interp(points[..., place], knots, np.linspace(0, 1, _KNOTS))
        return result

    def distances(self, points: Array) -> Callable[[int], Array]:
        """Return the map from a point's number to its squared distances, counted in features."""
        places = (self.positions(points) / self.features).T.copy()
        choices, steps = points[:, self.choices].T.copy(), self._steps[:, None]

        def squares(point: int) -> Array:
            apart = np.minimum(np.abs(choices - choices[:, point, None]) / steps, 1)
            return np.asarray(((places - places[:, point, None]) ** 2).sum(0) + (apart**2).sum(0))

        return squares

    def moved(self, points: Array, positions: Array) -> Array:
        """Return points with the same labels at other positions, kept within the region."""
        result = np.array(np.broadcast_to(points, (*positions.shape[:-1], points.shape[-1])))
        for number, (place, knots) in enumerate(zip(self.numbers, self._knots, strict=True)):
            result[..., place] = np.interp(positions[..., number], np.linspace(0, 1, _KNOTS), knots)
        return result

    def candidates(self) -> Array:
        """Return distinct points that cover the region: the data's own, and an even scatter."""
        rows = self._rows[distinct_rows(self._rows)[0]]
        if not self.numbers:
            return rows
        cases = rows[distinct_rows(rows[:, self.choices])[0]] if self.choices else rows[:1]
        wanted = 8 * len(cases) * np.exp(min(-np.log(self.features).sum(), 20))
        count = 2 ** int(np.ceil(np.log2(np.clip(wanted, _FEWEST_SCATTERED, _MOST_SCATTERED))))
        choice, *shares = qmc.Sobol(1 + len(self.numbers), seed=0).random(count).T
        scattered = self.moved(
            cases[(choice * len(cases)).astype(int)],
            np.transpose(shares) * (1 + 2 * _ON_EDGE) - _ON_EDGE,
        )
        rows = evenly(rows, _MOST_SITES)
        points = np.vstack([self.moved(rows, self.positions(rows)), scattered])
        return points[distinct_rows(points)[0]]

    def table(self, points: Array) -> pd.DataFrame:
        """Return points as the user would write them."""
        if self._listed is not None:
            numbers = {row.tobytes(): number for number, row in enumerate(self._rows)}
            return self._listed.iloc[[numbers[point.tobytes()] for point in points]].copy()
        table = pd.DataFrame(index=range(len(points)))
        for place in self._quantity.places:
            column = self._schema.columns[place]
            if column.name in self._held:
                table[column.name] = self._held[column.name]
            else:
                values = column.decode(points[:, place])
                table[column.name] = values.tz_convert(column.zone) if column.zone else values
        return table


def _knots(values: Array, low: float, high: float) -> Array:
    """Return the values at evenly spaced positions, which lie closer together where data do."""
    distinct = np.unique(np.concatenate([[low, high], values.clip(low, high)]))
    positions = (np.linspace(0, 1, len(distinct)) + (distinct - low) / (high - low)) / 2
    return np.asarray(np.interp(np.linspace(0, 1, _KNOTS), positions, distinct))
