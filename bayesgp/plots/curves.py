"""The function along one column: the fit, its components, and slices through several inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.plots import grids
from bayesgp.plots.canvas import (
    BLUE,
    GREY,
    INK,
    legend,
    name_axis,
    observed_label,
    panels,
    shown_rows,
    text,
)
from bayesgp.posterior.prediction import Prediction
from bayesgp.posterior.views import MEAN, View

MOST_GROUPS = 6
MOST_SLICES = 12
_SAMPLE_CURVES = 5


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
    view: View,
    column: Column,
    at: Mapping[str, Any] | None,
    limits: tuple[Any, Any] | None,
    prob: float,
) -> Figure:
    """Plot a view along one column. The whole function also gets its data and sample curves."""
    posterior, x = view._draws, grids.along(view, column, 200, limits)
    groups = [
        c
        for c in grids.columns_of(view)
        if c.levels and c is not column and c.name not in (at or {})
    ]
    figure, axes = panels(
        min(len(groups[0].levels), MOST_GROUPS) if groups else 1,
        3,
        2.4 if groups else 3.8,
        sharey=True,
    )
    alone = (
        view.is_whole
        and all(c is column for c in grids.numeric_columns(view))
        and len(groups) < 2
        and not at
    )
    for level, panel in enumerate(axes):
        held = {groups[0].name: groups[0].levels[level]} if groups else {}
        frame = grids.inputs(posterior, {column.name: x}, {**held, **(at or {})})
        prediction = view.predict(frame, draws=grids.DRAWS)
        if alone:
            _draw_observations(panel, view, frame, x, column, held, prob)
        if column.kind != "label" and not groups:
            curves = prediction.draws(_SAMPLE_CURVES, seed=0).T
            panel.plot(x, curves, color=BLUE, linewidth=0.4, alpha=0.6)[0].set_label(
                "sample curves"
            )
        draw(panel, x, prediction, prob, column)
        for name, label in held.items():
            panel.set_title(text(f"{name} = {label}"), fontsize="medium")
    figure.supylabel(text(view.name), fontsize="medium")
    if groups and len(groups[0].levels) > len(axes):
        figure.suptitle(f"{len(axes)} of {len(groups[0].levels)} groups", fontsize="medium")
    legend(figure, axes)
    return figure


def _draw_observations(
    axes: Axes, view: View, frame: Any, x: Array, column: Column, held: dict[str, str], prob: float
) -> None:
    data, schema = view._draws.data, view._draws.model.schema
    for name, label in held.items():
        place = schema.index(name)
        data = data.subset(data.X[:, place] == schema.columns[place].levels.index(label))
    if column.kind != "label":
        lower, upper = view._at(frame, grids.DRAWS, noisy=True).interval(prob)
        label = f"{100 * prob:g}% interval for a new observation"
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.12, linewidth=0, label=label)
    along = data.X[:, schema.index(column.name)]
    data = data.subset((x[0] <= along) & (along <= x[-1]))
    shown = data.subset(shown_rows(len(data.y)))
    size = np.clip(60 / max(len(shown.y), 1) ** 0.5, 1.5, 5)
    points = shown.X[:, schema.index(column.name)], shown.y
    axes.plot(*points, ".", color=INK, markersize=size, label=observed_label(len(data.y)))


def _slice(
    axes: Axes, view: View, column: Column, at: Mapping[str, Any] | None, prob: float, points: int
) -> None:
    x = grids.along(view, column, points)
    frame = grids.inputs(view._draws, {column.name: x}, at)
    draw(axes, x, view.predict(frame, draws=grids.DRAWS), prob, column)


def by_relevance(view: View) -> list[Column]:
    """Return a view's columns, those along which it changes fastest first."""
    columns = grids.columns_of(view)
    return sorted(columns, key=lambda c: -(np.inf if c.levels else c.span / view.detail(c.name)))


def slices(
    view: View, at: Mapping[str, Any] | None, prob: float, only: list[Column] | None = None
) -> Figure:
    """Plot the function along each column in turn, with the others held at typical values."""
    columns = only or by_relevance(view)[:MOST_SLICES]
    figure, axes = panels(len(columns), 3, 2.1, sharey=True)
    for panel, column in zip(axes, columns, strict=True):
        _slice(panel, view, column, at, prob, 40)
    rest = (
        f" ({len(columns)} of {len(view.columns)} inputs)"
        if len(view.columns) > len(columns)
        else ""
    )
    held = "as given or typical" if at else "at their medians"
    figure.suptitle(f"Along each input, with the others {held}{rest}", fontsize="medium")
    figure.supylabel(text(view.name), fontsize="medium")
    legend(figure, axes)
    return figure


def components(whole: View, at: Mapping[str, Any] | None, prob: float) -> Figure:
    """Plot each additive term along the numeric column, or the labels, that it depends on most."""
    views = {name: whole.component(name) for name in whole.components}
    if not views[MEAN].columns:
        del views[MEAN]
    figure, axes = panels(len(views), 1, 2.0)
    for panel, (name, view) in zip(axes, views.items(), strict=True):
        ranked = by_relevance(view)
        column = next((column for column in ranked if not column.levels), ranked[0])
        _slice(panel, view, column, at, prob, 150)
        typical = " (other inputs at typical values)" if len(ranked) > 1 else ""
        panel.set_title(text(name) + typical, loc="left", fontsize="medium")
    figure.supylabel(f"Contribution to {text(whole.name)}", fontsize="medium")
    legend(figure, axes)
    return figure
