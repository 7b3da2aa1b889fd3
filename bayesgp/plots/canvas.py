"""What all the figures share: colours, layout, and users' text kept as text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesgp.arrays import Indices
from bayesgp.data.columns import Column

BLUE, ORANGE, INK, GREY = "#2166ac", "#d6604d", "#222222", "#888888"
PALETTE = (BLUE, "#d55e00", "#009e73", "#a5559b", "#c99700", "#56b4e9", "#7a4a1e", "#555555")
"""For treatments: after Okabe and Ito's colours, which most colour-blind readers tell apart."""
CLOSE_UP = "close-up of the last stretch"
MOST_POINTS = 4000
"""Observations drawn in one panel. More would only add weight and hide each other."""

_MOST_ACROSS = 4
_LONGEST_TEXT, _LETTERS_ACROSS = 60, 90
_KEY_WIDTH, _LEGEND_WIDTH = 9, 128
"""In small letters."""
_LEGEND_ROW = 0.1
"""Its height, as a share of a large panel's."""
_LINE, _SLANTED_LETTER = 0.18, 0.05
"""Their heights, in inches."""


def text(value: object) -> str:
    """Return a name or a label in a form that Matplotlib will not read as mathematics."""
    words = " ".join(str(value).split())
    half = _LONGEST_TEXT // 2
    shortened = words if len(words) <= _LONGEST_TEXT else f"{words[:half]}…{words[-half:]}"
    return shortened.replace("$", r"\$")


def percent(prob: float) -> str:
    """Return 0.95 as "95%"."""
    return f"{100 * prob:g}%"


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


def rows_of_panels(rows: Sequence[tuple[int, float]]) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure with a group of axes for each (count, height). A group shares its scales."""
    lines = [-(-count // _MOST_ACROSS) for count, _ in rows]
    heights = [height * n for (_, height), n in zip(rows, lines, strict=True) if n]
    figure = plt.figure(figsize=(8, 0.5 + sum(heights)), layout="constrained")
    places = iter(figure.add_gridspec(len(heights), height_ratios=heights))
    groups: list[list[Axes]] = []
    for (count, _), down in zip(rows, lines, strict=True):
        group: list[Axes] = []
        if count:
            across = -(-count // down)
            cells = next(places).subgridspec(down, across)
            for i in range(count):
                first = group[0] if group else None
                axes = figure.add_subplot(cells[i], sharex=first, sharey=first)
                axes.spines[["top", "right"]].set_visible(False)
                axes.tick_params(labelleft=i % across == 0)
                group.append(axes)
        groups.append(group)
    return figure, groups


def name_axis(axis: Any, column: Column) -> None:
    """Label an axis that shows a column's codes with its name, and its dates or labels."""
    axis.set_label_text(text(column.name))
    if column.kind == "date":
        is_narrow = axis.axis_name == "x" and axis.axes.get_position().width < 0.4
        least, most = (2, 5) if is_narrow else (3, 8)
        locator = AutoDateLocator(column.zone or None, minticks=least, maxticks=most)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, column.zone or None))
    elif column.kind == "label":
        shown = range(0, len(column.levels), 1 + len(column.levels) // 16)
        name_ticks(axis, shown, [column.levels[i] for i in shown])


def name_ticks(axis: Any, places: Sequence[int], labels: Sequence[str]) -> None:
    """Put labels along an axis, on a slant if they would otherwise run into each other."""
    letters = _LETTERS_ACROSS * axis.axes.get_position().width
    fit = len(labels) * (1 + max(map(len, labels))) <= letters
    slant = {} if fit else {"rotation": 45, "ha": "right"}
    axis.set_ticks(places, list(map(text, labels)), **slant)


def legend(figure: Figure, axes: Sequence[Axes], neutral: bool = False) -> None:
    """Put one legend under the figure, with each entry once: in grey, if it is to be `neutral`."""
    entries = {
        label: handle
        for a in axes
        for handle, label in zip(*a.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    key = figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=_columns_for(list(entries)),
        frameon=False,
        fontsize="small",
    )
    for handle in key.legend_handles if neutral else ():
        if isinstance(handle, Line2D | Patch):
            handle.set_color(GREY)
        if isinstance(handle, Line2D):
            handle.set(markerfacecolor=GREY, markeredgecolor=GREY)


def legend_above(axes: Axes, lines: Sequence[Line2D]) -> None:
    """Name some lines along the top of a panel, in room that is kept clear of what is drawn."""
    names = [f" {line.get_label()}" for line in lines]  # A leading underscore would hide one.
    columns = _columns_for(names)
    axes.legend(lines, names, loc="upper center", ncols=columns, frameon=False, fontsize="small")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + (high - low) * _LEGEND_ROW * -(-len(lines) // columns))


def _columns_for(labels: list[str]) -> int:
    """Return the most columns, up to three, in which a legend fits across the figure."""
    widths = np.array([max(map(len, label.split("\n"))) + _KEY_WIDTH for label in labels])
    for count in (3, 2):
        if sum(column.max(initial=0) for column in np.array_split(widths, count)) <= _LEGEND_WIDTH:
            return count
    return 1


def with_room(figure: Figure) -> Figure:
    """Make a figure taller by what its titles and slanted labels would take from the panels."""

    def extra(axes: Axes) -> float:
        lines = max(axes.get_title(side).count("\n") for side in ("left", "center", "right"))
        slanted = [len(tick.get_text()) for tick in axes.get_xticklabels() if tick.get_rotation()]
        return _LINE * lines + _SLANTED_LETTER * max(slanted, default=0)

    rows: dict[float, float] = {}
    for axes in figure.axes:
        if place := axes.get_subplotspec():
            top = round(place.get_position(figure).y1, 3)
            rows[top] = max(rows.get(top, 0), extra(axes))
    heading = _LINE * figure.get_suptitle().count("\n")
    figure.set_figheight(figure.get_figheight() + heading + sum(rows.values()))
    return figure


def shown_rows(count: int, most: int = MOST_POINTS) -> Indices:
    """Return all the rows, or a fixed random sample if there are too many to draw."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def observed_label(count: int) -> str:
    """Return the legend entry for the observations."""
    return "observed" if count <= MOST_POINTS else f"observed ({MOST_POINTS:,} of {count:,})"
