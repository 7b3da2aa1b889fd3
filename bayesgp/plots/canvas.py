"""What all the figures share: colours, layout, and users' text kept as text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from bayesgp.arrays import Indices
from bayesgp.data.columns import Column

BLUE, ORANGE, INK, GREY = "#2166ac", "#d6604d", "#222222", "#888888"
MOST_POINTS = 4000
"""Observations drawn in one panel. More would only add weight and hide each other."""

_LONGEST_TEXT = 60
_LINE, _SLANTED_LETTER = 0.18, 0.05
"""Their heights, in inches."""


def text(value: object) -> str:
    """Return a name or a label in a form that Matplotlib will not read as mathematics."""
    words = " ".join(str(value).split())
    half = _LONGEST_TEXT // 2
    shortened = words if len(words) <= _LONGEST_TEXT else f"{words[:half]}…{words[-half:]}"
    return shortened.replace("$", r"\$")


def panels(count: int, across: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes, at most `across` to a row, each row `height` inches."""
    across = min(across, count)
    rows = -(-count // across)
    size = (8, 0.5 + height * rows)
    figure, grid = plt.subplots(
        rows, across, figsize=size, layout="constrained", squeeze=False, **options
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axes in grid.flat[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelbottom=True)
    return figure, list(grid.flat[:count])


def name_axis(axis: Any, column: Column) -> None:
    """Label an axis that shows a column's codes with its name, and its dates or labels."""
    axis.set_label_text(text(column.name))
    if column.kind == "date":
        locator = AutoDateLocator(column.zone or None, minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, column.zone or None))
    elif column.kind == "label":
        shown = range(0, len(column.levels), 1 + len(column.levels) // 16)
        axis.set_ticks(shown, [text(column.levels[i]) for i in shown], rotation=45, ha="right")


def legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """Put one legend under the figure, with each entry once."""
    entries = {
        label: handle
        for a in axes
        for handle, label in zip(*a.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize="small",
    )


def with_room(figure: Figure) -> Figure:
    """Make a figure taller by what its titles and slanted labels would take from the panels."""

    def extra(axes: Axes) -> float:
        lines = max(axes.get_title(side).count("\n") for side in ("left", "center", "right"))
        slanted = [len(tick.get_text()) for tick in axes.get_xticklabels() if tick.get_rotation()]
        return _LINE * lines + _SLANTED_LETTER * max(slanted, default=0)

    rows: dict[int, float] = {}
    for axes in figure.axes:
        if place := axes.get_subplotspec():
            rows[place.rowspan.start] = max(rows.get(place.rowspan.start, 0), extra(axes))
    heading = _LINE * figure.get_suptitle().count("\n")
    figure.set_figheight(figure.get_figheight() + heading + sum(rows.values()))
    return figure


def shown_rows(count: int, most: int = MOST_POINTS) -> Indices:
    """Return all the rows, or a fixed random sample if there are too many to draw."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def observed_label(count: int) -> str:
    """Return the legend entry for the observations."""
    return "observed" if count <= MOST_POINTS else f"observed ({MOST_POINTS:,} of {count:,})"
