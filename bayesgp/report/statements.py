"""Estimates as phrases, and the shape of the answer with which a report opens."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure

from bayesgp.data.columns import Column
from bayesgp.plots.cases import written
from bayesgp.plots.estimates import Estimate
from bayesgp.report.words import number

PROB = 0.95
"""The intervals' probability, which the page's captions state."""

_MINUTES = 24 * 60


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The first column names the rows."""

    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Answer:
    """What the data say: a first sentence that can stand alone, more of them, and a figure.

    `slices` are the inputs whose effects that figure does not show.
    """

    heading: str
    sentences: list[str]
    figure: Figure
    caption: str
    tables: list[Table] = field(default_factory=list)
    slices: list[Column] = field(default_factory=list)


def with_interval(centre: float, lower: float, upper: float, named: bool = False) -> str:
    """Write "3.1 (2.4 to 3.9)", to the digits that the interval's width makes meaningful."""
    return _to_places((centre, lower, upper), _places(centre, lower, upper), named)


def at(estimate: Estimate, place: int, named: bool = False) -> str:
    """Write one point of an estimate. If `named`, say what the interval is."""
    return with_interval(*_point(estimate, place), named)


def table_column(cells: list[tuple[Estimate, int]]) -> list[str]:
    """Write a point of each estimate, with the same decimal places if they are alike in size."""
    points = [_point(*cell) for cell in cells]
    own = [_places(*point) for point in points]
    finest = max((places for places in own if places is not None), default=0)
    return [
        _to_places(point, finest if places == finest - 1 else places)
        for point, places in zip(points, own, strict=True)
    ]


def _point(estimate: Estimate, place: int) -> tuple[float, float, float]:
    centre, lower, upper = map(float, estimate[place].values)
    return centre, lower, upper


def _places(centre: float, lower: float, upper: float) -> int | None:
    """Return the decimal places that an interval needs, or None if it needs an exponent."""
    width, size = upper - lower, max(abs(lower), abs(upper))
    if not (np.isfinite(width) and width > 1e-7 and size < min(1e7, 1e9 * width)):
        return None
    # Two digits of the width, or of the way down to the lower end if that is far shorter.
    fine = min(width, 4 * (centre - lower)) if centre > lower else width
    places = min(1 - int(np.floor(np.log10(fine))), 8)
    places += places < 0  # A number rounded to tens looks exact, so it gets one more digit.
    # An end that rounds to zero would hide on which side of zero it is.
    nearest = min(abs(lower), abs(upper))
    return places + next((more for more in range(3) if round(nearest, places + more)), 0)


def _to_places(point: tuple[float, float, float], places: int | None, named: bool = False) -> str:
    if places is None:
        centre, lower, upper = (number(value, 10 * (point[2] - point[1])) for value in point)
    else:
        centre, lower, upper = (
            f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−") for value in point
        )
    return f"{centre} ({'95% interval ' * named}{lower} to {upper})"


def position(column: Column, code: float) -> str:
    """Write "time = 21", given the code of the value. A date speaks for itself."""
    if column.kind == "date" and column.gap > 0.5 / _MINUTES:
        code = round(code * _MINUTES) / _MINUTES
    value = written(column, column.decode(np.array([code]))[0])
    if column.kind != "date":
        return f"{column.name} = {value}"
    return value.partition(" ")[0] if column.gap > 0.9 else value  # No finer than the data are.


def listed(items: list[str]) -> str:
    """Write "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
