"""Values for the inputs that a figure holds still, chosen so that they occur together.

Subjects are nested in treatments if each subject has one treatment. Choosing each column's
commonest value on its own would then show subjects under treatments that they never had.
"""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.plots.canvas import text
from bayesgp.posterior.draws import Posterior

type Case = Mapping[str, Any]
"""A value for each of some columns, as a user would give it."""

_MOST_NAMED = 24
_FEW_VALUES = 12
"""A number with no more values than this may be a code, which has none in between."""


class Cases:
    """The combinations of inputs in a fit's data, given the values that the user fixed in `at`."""

    def __init__(self, posterior: Posterior, at: Case | None) -> None:
        schema = posterior.model.schema
        self.at = dict(at or {})
        if unknown := set(self.at) - set(schema.names):
            raise InputError(
                f"`at` names {sorted(unknown)}, but the model's columns are {schema.names}."
            )
        self._columns = dict(zip(schema.names, schema.columns, strict=True))
        self._codes = dict(zip(schema.names, posterior.data.X.T, strict=True))
        self.count = len(posterior.data.y)
        self._labels = [column.name for column in schema.columns if column.levels]
        self._settles = {
            (label, name)
            for label in self._labels
            for name in schema.names
            if name != label and _is_function_of(self._codes[name], self._codes[label])
        }

    def settles(self, label: str, name: str) -> bool:
        """Say whether each level of the column `label` has a single value of the column `name`."""
        return (label, name) in self._settles

    def distinct(self, names: Iterable[str]) -> int:
        """Count the combinations of values that these columns take."""
        return len(pd.DataFrame({name: self._codes[name] for name in names}).drop_duplicates())

    def is_trait(self, name: str) -> bool:
        """Say whether a column tells groups apart: a label, or a number that a label settles."""
        return name in self._labels or any(self.settles(label, name) for label in self._labels)

    def _are_nested(self, one: str, other: str) -> bool:
        return self.settles(one, other) or self.settles(other, one)

    def followers(self, label: str, names: Iterable[str]) -> list[str]:
        """Return those of `names` that cannot stay as they are when the column `label` changes.

        Another treatment means another subject, and so also another age.
        """
        if label not in self._labels:
            return []
        free = [n for n in names if n not in (label, *self.at) and not self._columns[n].is_constant]
        nested = [name for name in free if self._are_nested(label, name)]
        traits = [name for name in free if any(self.settles(other, name) for other in nested)]
        return list(dict.fromkeys(nested + traits))

    def possible(self, column: Column, codes: Array) -> Array:
        """Keep those of a label's codes that can go with `at`: a treatment's own subjects."""
        nested = {name: v for name, v in self.at.items() if self._are_nested(column.name, name)}
        if not column.levels or not nested:
            return codes
        return np.unique(self._codes[column.name][self._nearest(nested)])[: len(codes)]

    def matching(self, case: Case) -> Mask:
        """Mark the training rows that have all these values."""
        rows = np.ones(self.count, bool)
        for name, value in case.items():
            column = self._columns[name]
            # A date comes back from its code only to the nearest microsecond.
            rounding = 1e-10 if column.kind == "date" else 0
            rows &= np.abs(self._codes[name] - column.encode([value])[0]) <= rounding
        return rows

    def _nearest(self, case: Case) -> Indices:
        """Return the rows that share the case's traits, skipping any that no row would meet."""
        rows = np.ones(self.count, bool)
        for name in filter(self.is_trait, case):
            if (narrower := rows & self.matching({name: case[name]})).any():
                rows = narrower
        return np.flatnonzero(rows)

    def typical(self, given: Case, varied: Iterable[str] = ()) -> dict[str, Any]:
        """Complete `at` and `given` with a value for every column that is not `varied`.

        Labels are the commonest among the rows that agree so far. A number is its median, unless
        it is a trait, which then is that of the chosen group.
        """
        varied = set(varied)
        case = {name: value for name, value in {**given, **self.at}.items() if name not in varied}
        rows = self._nearest(case)
        for name in dict.fromkeys([*self._labels, *self._columns]):
            if name in case or name in varied:
                continue
            codes = self._codes[name]
            if name in self._labels:
                code = float(np.bincount(codes[rows].astype(int)).argmax())
                rows = rows[codes[rows] == code]
            elif self.is_trait(name):
                code = _middle(codes[rows])
            elif self._columns[name].distinct <= _FEW_VALUES:
                code = _middle(codes)
            else:
                code = float(np.median(codes))
            case[name] = self._decoded(name, code)
        return {name: case[name] for name in self._columns if name in case}

    def overall(self, names: Iterable[str]) -> dict[str, Any]:
        """Return values that suit all groups alike: those in `at`, or else the middle ones."""
        names, case = list(names), self.typical({})
        for name in (name for name in names if name not in (*self.at, *self._labels)):
            case[name] = self._decoded(name, _middle(self._codes[name]))
        return {name: case[name] for name in names}

    def recent(self, time: str, names: Iterable[str]) -> dict[str, Any]:
        """Return the middle values of some numbers over the last tenth of the rows in `time`."""
        rows = np.argsort(self._codes[time], kind="stable")[-(1 + self.count // 10) :]
        return {
            name: self._decoded(name, _middle(self._codes[name][rows]))
            for name in names
            if name not in self._labels
        }

    def on_calendar(self, column: Column, code: float) -> float:
        """Round a date to the nearest observed one, unless it lies in a gap of the record."""
        if column.kind != "date":
            return code
        seen = self._codes[column.name]
        nearest = float(seen[np.abs(seen - code).argmin()])
        return nearest if abs(nearest - code) <= column.gap else code

    def _decoded(self, name: str, code: Any) -> Any:
        return self._columns[name].decode(np.array([code], float))[0]

    def groups(self, names: list[str], most: int) -> tuple[list[dict[str, Any]], int]:
        """Return up to `most` combinations of these labels that occur, and how many there are."""
        names, rows = sorted(names, key=lambda n: self._columns[n].distinct), self._nearest(self.at)
        table = pd.DataFrame({name: self._codes[name][rows] for name in names})
        table = table.drop_duplicates().sort_values(names)
        # The coarsest label's levels take turns, so that a few panels show them all.
        turns = table.groupby(names[0]).cumcount().to_numpy()
        shown = table.iloc[np.sort(np.argsort(turns, kind="stable")[:most])].to_numpy()
        cases = [
            {name: self._decoded(name, code) for name, code in zip(names, codes, strict=True)}
            for codes in shown
        ]
        return cases, len(table)

    def inputs(self, varied: Mapping[str, Array], held: Case) -> pd.DataFrame:
        """Return a frame with the `varied` codes. Other columns are `held`, or follow a label."""
        frame = pd.DataFrame({name: self._columns[name].decode(x) for name, x in varied.items()})
        values = {name: [value] * len(frame) for name, value in held.items() if name not in varied}
        for label in varied:
            if followers := self.followers(label, values):
                rest = {name: held[name] for name in values if name not in followers}
                own = [self.typical({label: level, **rest}) for level in frame[label]]
                values |= {name: [case[name] for case in own] for name in followers}
        return frame.join(pd.DataFrame(values, frame.index))

    def remark(self, varied: str, names: list[str]) -> str:
        """Say which of `names` change along an axis, or that the axis itself is hypothetical."""
        if varied not in self._labels:
            owners = [name for name in names if self.settles(name, varied)]
            return (
                f"as if the {text(varied)} of one\n{text(owners[0])} could change" if owners else ""
            )

        def phrase(name: str) -> str:
            if self.settles(varied, name):
                return "each with its own"
            return "each with its commonest" if self.settles(name, varied) else "and that one's"

        return "\n".join(f"{phrase(name)} {text(name)}" for name in self.followers(varied, names))

    def plain_words(self, case: Case, names: Iterable[str]) -> str:
        """Name the values of some columns, as plain text on one line."""
        return ", ".join(f"{name} = {written(self._columns[name], case[name])}" for name in names)

    def words(self, case: Case, names: Iterable[str], width: int) -> str:
        """Name the values of some columns for a figure, in lines of about `width` characters."""
        pairs = [
            f"{text(name)} = {text(written(self._columns[name], case[name]))}" for name in names
        ]
        if len(pairs) > _MOST_NAMED:
            pairs[_MOST_NAMED:] = [f"and {len(pairs) - _MOST_NAMED} more at typical values"]
        unbroken = ", ".join(pair.replace(" ", "\0") for pair in pairs)
        lines = textwrap.fill(unbroken, width, break_long_words=False, break_on_hyphens=False)
        return lines.replace("\0", " ")


def _middle(codes: Array) -> float:
    """Return a median that is one of the values."""
    return float(np.quantile(codes, 0.5, method="lower"))


def _is_function_of(values: Array, labels: Array) -> bool:
    codes = labels.astype(int)
    example = np.empty(codes.max() + 1)
    example[codes] = values
    return bool((example[codes] == values).all())


def written(column: Column, value: Any) -> str:
    """Write one value of a column as a reader would."""
    if column.levels:
        return str(value)
    code = column.encode([value])
    if column.kind == "date":
        moment = pd.Timestamp(column.decode(code)[0])
        moment = moment.tz_convert(column.zone) if column.zone else moment
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00").removesuffix(":00")
    # Enough digits to place the value within its column's range.
    digits = 3 + int(np.log10(max(abs(code[0]) / (column.span or 1), 1)))
    return f"{code[0]:.{max(digits, len(f'{abs(code[0]):.0f}'))}g}" + " days" * column.in_days
