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
    width, size = upper - lower, max(abs(lower), abs(upper))
    if np.isfinite(width) and width > 1e-7 and size < min(1e7, 1e9 * width):
        # Two digits of the width, or of the way down to the lower end if that is far shorter.
        fine = min(width, 4 * (centre - lower)) if centre > lower else width
        places = min(1 - int(np.floor(np.log10(fine))), 8)
        # An end that rounds to zero would hide on which side of zero it is.
        nearest = min(abs(lower), abs(upper))
        places += next((more for more in range(3) if round(nearest, places + more)), 0)
        values = [
            f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−")
            for value in (centre, lower, upper)
        ]
    else:
        values = [number(value, 10 * width) for value in (centre, lower, upper)]
    return f"{values[0]} ({'95% interval ' * named}{values[1]} to {values[2]})"


def at(estimate: Estimate, place: int, named: bool = False) -> str:
    """Write one point of an estimate. If `named`, say what the interval is."""
    centre, lower, upper = map(float, estimate[place].values)
    return with_interval(centre, lower, upper, named)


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
