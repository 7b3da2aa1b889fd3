"""The function along one column: the fit, its components, and slices through several inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.mean import MEAN
from bayesgp.plots import grids
from bayesgp.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    legend,
    name_axis,
    observed_label,
    panels,
    shown_rows,
    text,
)
from bayesgp.plots.maps import Surface, can_map
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quantity import Quantity

MOST_GROUPS = 6
MOST_SLICES = 12
_SAMPLE_CURVES = 5
_CLOSE_UP = "close-up of the last stretch"


def draw(axes: Axes, x: Array, prediction: Prediction, prob: float, column: Column) -> None:
    """Draw a prediction's mean and interval at the codes `x`, and hatch any extrapolation."""
    (lower, upper), label = prediction.interval(prob), f"{100 * prob:g}% interval"
    if column.kind == "label":
        axes.vlines(x, lower, upper, color=BLUE, alpha=0.6, label=label)
        axes.plot(x, prediction.mean, "o", color=BLUE, markersize=4, label="posterior mean")
    else:
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.3, linewidth=0, label=label)
        axes.plot(x, prediction.mean, color=BLUE, linewidth=1.4, label="posterior mean")
        axes.margins(x=0.01)
    if (far := prediction.extrapolation).any():
        style: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": GREY,
            "hatch": "//",
            "linewidth": 0,
            "alpha": 0.4,
        }
        full_height = axes.get_xaxis_transform()
        axes.fill_between(x, 0, 1, where=far, transform=full_height, label="extrapolation", **style)
    name_axis(axes.xaxis, column)


def curve(
    quantity: Quantity,
    column: Column,
    at: Mapping[str, Any] | None,
    limits: tuple[Any, Any] | None,
    prob: float,
) -> Figure:
    """Plot a quantity along one column. The whole function also gets its observations."""
    ends = grids.extent(column, limits)
    x, others = (
        grids.along(quantity, column, 200, ends),
        [c for c in grids.columns_of(quantity) if c is not column],
    )
    groups = [c for c in others if c.levels and c.name not in (at or {})]
    with_data = quantity.is_whole and not at and len(others) == len(groups) < 2
    close_up = not column.levels and x[0] > ends[0]
    if groups:
        figure, axes = panels(min(len(groups[0].levels), MOST_GROUPS), 3, 2.4, sharey=True)
        figure.suptitle(f"{len(axes)} of {len(groups[0].levels)} groups", fontsize="medium")
    elif close_up and with_data:
        figure, (overview, *axes) = panels(2, 1, 2.6)
        _draw_observations(overview, quantity, column, ends, {})
        overview.axvspan(x[0], x[-1], color=ORANGE, alpha=0.6)
        name_axis(overview.xaxis, column)
    else:
        figure, axes = panels(1, 1, 3.8)

    for level, panel in enumerate(axes):
        held = {groups[0].name: groups[0].levels[level]} if groups else {}
        frame = grids.inputs(quantity.posterior, {column.name: x}, {**held, **(at or {})})
        prediction = quantity.predict(frame, grids.DRAWS)
        if with_data:
            _draw_observations(panel, quantity, column, (x[0], x[-1]), held)
        if with_data and not column.levels:
            lower, upper = quantity.predict(frame, grids.DRAWS, noisy=True).interval(prob)
            label = f"{100 * prob:g}% interval for a new observation"
            panel.fill_between(x, lower, upper, color=BLUE, alpha=0.12, linewidth=0, label=label)
        if not column.levels and not groups:
            lines = panel.plot(
                x, prediction.draws(_SAMPLE_CURVES, seed=0).T, color=BLUE, linewidth=0.4, alpha=0.6
            )
            lines[0].set_label("sample curves")
        draw(panel, x, prediction, prob, column)
        titles = [text(f"{name} = {label}") for name, label in held.items()] + [_CLOSE_UP] * bool(
            close_up
        )
        panel.set_title(", ".join(titles), fontsize="medium")
    figure.supylabel(text(quantity.name), fontsize="medium")
    legend(figure, axes)
    return figure


def _draw_observations(
    axes: Axes, quantity: Quantity, column: Column, ends: tuple[float, float], held: dict[str, str]
) -> None:
    data, schema = quantity.posterior.data, quantity.posterior.model.schema
    x = data.X[:, schema.index(column.name)]
    wanted = (ends[0] <= x) & (x <= ends[1])
    for name, label in held.items():
        place = schema.index(name)
        wanted &= data.X[:, place] == schema.columns[place].levels.index(label)
    rows = np.flatnonzero(wanted)[shown_rows(int(wanted.sum()))]
    size, label = np.clip(60 / max(len(rows), 1) ** 0.5, 1.5, 5), observed_label(int(wanted.sum()))
    axes.plot(x[rows], data.y[rows], ".", color=INK, markersize=size, label=label)


def _slice(
    axes: Axes,
    quantity: Quantity,
    column: Column,
    at: Mapping[str, Any] | None,
    prob: float,
    points: int,
) -> None:
    x = grids.along(quantity, column, points, (column.low, column.high))
    frame = grids.inputs(quantity.posterior, {column.name: x}, at)
    draw(axes, x, quantity.predict(frame, grids.DRAWS), prob, column)
    if x[0] > column.low:
        axes.set_title(_CLOSE_UP, loc="right", fontsize="small")


def by_relevance(quantity: Quantity) -> list[Column]:
    """Return a quantity's columns, those along which it changes fastest first."""
    columns = grids.columns_of(quantity)
    return sorted(
        columns, key=lambda c: -(np.inf if c.levels else c.span / quantity.detail(c.name))
    )


def slices(
    quantity: Quantity, at: Mapping[str, Any] | None, prob: float, only: list[Column] | None = None
) -> Figure:
    """Plot the function along each column in turn, with the others held at typical values."""
    columns = only or by_relevance(quantity)[:MOST_SLICES]
    figure, axes = panels(len(columns), 3, 2.1, sharey=True)
    for panel, column in zip(axes, columns, strict=True):
        _slice(panel, quantity, column, at, prob, 40)
        if column.kind == "number":
            panel.locator_params("x", nbins=4 if max(-column.low, column.high) < 1e4 else 2)
    rest = (
        f" ({len(columns)} of {len(quantity.columns)} inputs)"
        if len(quantity.columns) > len(columns)
        else ""
    )
    held = "as given or typical" if at else "at their medians"
    figure.suptitle(f"Along each input, with the others {held}{rest}", fontsize="medium")
    figure.supylabel(text(quantity.name), fontsize="medium")
    legend(figure, axes)
    return figure


def components(whole: Quantity, at: Mapping[str, Any] | None, prob: float) -> Figure:
    """Plot each additive term as a map, or along the column that it depends on most."""
    terms = {name: whole.component(name) for name in whole.components}
    if not terms[MEAN].columns:
        del terms[MEAN]
    mapped = [name for name, term in terms.items() if can_map(grids.columns_of(term))]
    figure, axes = panels(len(terms), 1, 3.2 if mapped else 2.0)
    for panel, (name, quantity) in zip(axes, terms.items(), strict=True):
        if name in mapped:
            across, up = grids.columns_of(quantity)
            surface = Surface(quantity, across, up, at)
            surface.draw(panel, surface.prediction.mean, "viridis", "posterior mean", "right")
            panel.set_title(text(name), loc="left", fontsize="medium")
            continue
        ranked = by_relevance(quantity)
        column = next((column for column in ranked if not column.levels), ranked[0])
        _slice(panel, quantity, column, at, prob, 150)
        typical = " (other inputs at typical values)" if len(ranked) > 1 else ""
        panel.set_title(text(name) + typical, loc="left", fontsize="medium")
    figure.supylabel(f"Contribution to {text(whole.name)}", fontsize="medium")
    legend(figure, axes)
    return figure
