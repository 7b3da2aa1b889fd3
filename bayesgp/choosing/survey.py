"""What the data could support, judged before any model is fitted."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.data.spacing import Spacing, spacing_of
from bayesgp.data.table import Data, Schema

MOST_TABLE_ROWS = 600
MOST_SERIES_ROWS = 3000
"""The choice is made on at most so many rows."""
_BLOCKS = 6
_FEWEST_FOR_A_GROUP = 6
_FEWEST_TIMES, _FEWEST_IN_A_PANEL = 8, 24
_MOST_SKEW_FREE = 1.3
"""A transform can do nothing for values whose largest is less than this times the least."""
_LARGE_COUNT = 500
_MOST_TIED = 0.3
_STEADY = 0.75
"""A correlation with time."""
_JUMP = 5.0
"""A jump is this many times the size that nine in ten of a series' changes stay within."""
_MOST_NUMBERED = 12
_MOST_IDS, _LEAST_RECURRING = 3, 0.9
_FIRST_YEAR, _LAST_YEAR = 1800, 2100
"""Whole numbers between these are years, whose next value must not be a new group."""
_LEAST_FILLED = 0.7
_DECADES, _CROWDED, _LARGEST_BEND = 20.0, 0.2, 20.0


@dataclass(frozen=True)
class Survey:
    """The training data, with the plain model's `numbers` (dates too) and `labels`."""

    schema: Schema
    data: Data
    numbers: tuple[str, ...]
    labels: tuple[str, ...]

    def column(self, name: str) -> Column:
        """Return a column's description."""
        return self.schema.columns[self.schema.index(name)]

    def values(self, name: str) -> Array:
        """Return a column's coded values."""
        return self.data.X[:, self.schema.index(name)]

    def distinct(self, *names: str) -> int:
        """Count the combinations of some columns' values that occur."""
        return len(np.unique(np.column_stack(list(map(self.values, names))), axis=0))

    @cached_property
    def spacing(self) -> Spacing | None:
        """The spacing of a lone date, or of a lone evenly spaced number. Tables have none."""
        dates = [name for name in self.numbers if self.column(name).kind == "date"]
        if len(times := dates or self.numbers) != 1:
            return None
        column = self.column(times[0])
        if column.distinct < _FEWEST_TIMES:
            return None
        spacing = spacing_of(column, self.values(column.name))
        if dates:
            return spacing
        # A few doses with many rows at each are evenly spaced too, but have no future.
        is_one_run = len(self.data.y) < 1.2 * column.distinct
        is_panel = bool(self.labels) and column.distinct >= _FEWEST_IN_A_PANEL
        is_filled = column.distinct > _LEAST_FILLED * column.span / spacing.step
        return spacing if spacing.is_regular and is_filled and (is_one_run or is_panel) else None

    def sample(self) -> Indices:
        """Pick the rows to choose on, in an order that does not depend on the table's."""
        time = [self.spacing.column.name] if self.spacing else []
        order = np.lexsort([self.data.y, *map(self.values, [*sorted(self.schema.names), *time])])
        is_lone = bool(time) and len(self.numbers) == 1 and not self.labels
        most = MOST_SERIES_ROWS if is_lone else MOST_TABLE_ROWS
        if len(order) <= most:
            return order
        rng = np.random.default_rng(0)
        if subject := self._subject():
            # Whole subjects show how they differ, which a row or two of each would not.
            subjects = np.unique(self.values(subject)[order], return_inverse=True)[1]
            turns = rng.permutation(subjects.max() + 1)[subjects]
            return np.asarray(order[turns <= np.sort(turns)[most]])
        if not time:
            return order[np.sort(rng.choice(len(order), most, replace=False))]
        # Runs of neighbours show what is short, and scattered rows what is long.
        length = most // (2 * _BLOCKS)
        runs = np.linspace(0, len(order) - length, _BLOCKS).astype(int)[:, None] + np.arange(length)
        return order[np.union1d(runs, rng.choice(len(order), most // 2, replace=False))]

    def _subject(self) -> str | None:
        """Return the finest column of labels or ids, if a sample would cut its groups thin."""
        names = sorted([*self.labels, *self.possible_ids(list(self.numbers))])
        finest = max(map(self.column, names), key=lambda column: column.distinct, default=None)
        if finest is None or (self.spacing and finest is self.spacing.column):
            return None
        is_thin = finest.distinct > MOST_TABLE_ROWS / _FEWEST_FOR_A_GROUP
        largest = np.unique(self.values(finest.name), return_counts=True)[1].max()
        return finest.name if is_thin and largest <= MOST_TABLE_ROWS / _FEWEST_FOR_A_GROUP else None

    @property
    def is_yes_or_no(self) -> bool:
        """Whether the response is 0 or 1."""
        return set(np.unique(self.data.y)) == {0, 1}

    @property
    def may_be_counts(self) -> bool:
        """Whether the response is whole numbers that are small enough for that to matter."""
        y = self.data.y
        if y.min() < 0 or np.median(y) > _LARGE_COUNT or y.max() > 2**53 or (y % 1).any():
            return False
        return bool(np.gcd.reduce(y.astype(int)) == 1) and len(np.unique(y)) > 2

    @property
    def may_be_transformed(self) -> bool:
        """Whether the response is positive, and spreads enough for a transform to change it."""
        y = self.data.y
        return bool(0 < y.min() < y.max() / _MOST_SKEW_FREE) and len(np.unique(y)) > 2

    @property
    def is_often_tied(self) -> bool:
        """Whether the response often rests at one value, or in a series at its last one."""
        y = self.data.y
        ties = max(np.unique(y, return_counts=True)[1].max() - 1, np.sum(self._changes == 0))
        return bool(ties > _MOST_TIED * len(y))

    @property
    def shifts_level(self) -> bool:
        """Whether a series jumps and stays there, as an outlier would not."""
        if len(changes := self._changes) < _FEWEST_TIMES:
            return False
        middle = changes[1:-1]
        lasting = np.abs([middle, middle + changes[:-2], middle + changes[2:]]).min(axis=0)
        return bool(lasting.max() > _JUMP * np.quantile(np.abs(changes), 0.9, method="lower"))

    @property
    def grazes_zero(self) -> bool:
        """Whether a series comes within one typical change of zero."""
        changes = np.abs(self._changes)
        return bool(len(changes) and self.data.y.min() < np.median(changes))

    @property
    def keeps_its_way(self) -> bool:
        """Whether a series mostly rises, or mostly falls."""
        assert self.spacing is not None
        t, y = (v - v.mean() for v in (self.values(self.spacing.column.name), self.data.y))
        return bool(abs(t @ y) > _STEADY * np.linalg.norm(t) * np.linalg.norm(y))

    @cached_property
    def _changes(self) -> Array:
        """The response's changes from each row of a series to its next. A table has none."""
        if not self.spacing:
            return np.empty(0)
        labels = list(map(self.values, sorted(self.labels)))
        order = np.lexsort([self.data.y, self.values(self.spacing.column.name), *labels])
        is_within = ~np.any([np.diff(each[order]) for each in labels], axis=0)
        return np.diff(self.data.y[order])[np.broadcast_to(is_within, len(order) - 1)]

    def evening_bend(self, name: str) -> float:
        """Return the bend that would spread a column that spans decades evenly, or else zero."""
        column, x = self.column(name), np.unique(self.values(name))
        middle = (np.median(x) - column.low) / column.span
        if len(x) < 4 or middle > _CROWDED or column.span < _DECADES * (x[1] - x[0]):
            return 0.0
        return round(min(2 * float(np.log(1 / middle - 1)), _LARGEST_BEND), 1)

    def possible_ids(self, names: list[str]) -> list[str]:
        """Return the likeliest few of the columns whose values are whole numbers that recur."""
        found = []
        for column in map(self.column, sorted(names)):
            values, counts = np.unique(self.values(column.name), return_counts=True)
            recur = len(values) > 2 and np.mean(counts > 1) > _LEAST_RECURRING
            is_time = column.in_days or _FIRST_YEAR <= column.low <= column.high <= _LAST_YEAR
            if recur and not is_time and not (values % 1).any():
                found.append(column)
        return [column.name for column in sorted(found, key=lambda c: -c.distinct)[:_MOST_IDS]]

    def numbers_groups(self, name: str, labels: list[str]) -> bool:
        """Say whether a column counts 1, 2, 3… and groups the levels of one of `labels`."""
        column = self.column(name)
        counts_up = column.low == 1 and column.high == column.distinct <= _MOST_NUMBERED
        return counts_up and any(
            self.distinct(name, label) == self.distinct(label) > column.distinct for label in labels
        )

    def crossings(self, labels: list[str]) -> list[tuple[str, str]]:
        """Return the pairs of labels of which neither is nested in the other, and that recur."""
        return [
            (a, b)
            for a, b in combinations(sorted(labels), 2)
            if max(self.distinct(a), self.distinct(b)) < self.distinct(a, b) <= len(self.data.y) / 2
        ]
