"""Treatments on one axis with their data, their differences, and the subjects under each."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.plots import grids, observations
from bayesgp.plots.canvas import (
    CLOSE_UP,
    GREY,
    INK,
    PALETTE,
    legend,
    legend_above,
    name_axis,
    name_ticks,
    panels,
    percent,
    rows_of_panels,
    text,
    with_room,
)
from bayesgp.plots.cases import written
from bayesgp.plots.comparison import Comparison
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.observations import codes, has_observations
from bayesgp.posterior.draws import evenly

_MOST_SUBJECTS, _SUBJECTS_POINTS, _SUBJECT_DRAWS = 25, 6000, 20


def treatments(comparison: Comparison) -> Figure:
    """Plot the treatments together, then each difference, then each treatment's subjects."""
    design, count = comparison.design, len(comparison.treatments)
    if design.along is None:
        figure, (together, apart) = panels(2, 2, 3.4)
        _draw_levels(together, comparison)
        _draw_steps(apart, comparison)
        keyed = [apart]
    else:
        subjects = count * bool(design.units)
        layout = [(1, 3.2), (count - 1, 2.1), (subjects, 2.0)]
        figure, ((together,), apart_row, subject_row) = rows_of_panels(layout)
        _draw_curves(together, comparison, design.along)
        _draw_differences(apart_row, comparison, design.along)
        if subjects:
            _draw_subjects(subject_row, comparison, design.along)
        keyed = [*apart_row[:1], *subject_row[:1]]
    together.set_ylabel(text(comparison.quantity.name))
    remarks = [
        f"for a typical {text(design.units[-1])}" if design.units else "",
        f"at {held}"
        if (held := comparison.cases.words(comparison.held, comparison.held, 60))
        else "",
        CLOSE_UP * comparison.is_close_up,
        "with forecasts dashed" * bool(comparison.forecast),
    ]
    title = f"{comparison.curves[0].kind.capitalize()} and {percent(comparison.prob)} interval"
    gap = ", " if design.along else ",\n"
    together.set_title(gap.join(filter(None, [title, *remarks])), fontsize="medium")
    legend(figure, keyed, neutral=True)
    return with_room(figure)


def _draw_curves(axes: Axes, comparison: Comparison, along: Column) -> None:
    quantity, x, lines = comparison.quantity, comparison.x, []
    for number, (curve, colour) in enumerate(zip(comparison.curves, PALETTE, strict=False)):
        if has_observations(quantity):
            rows = comparison.rows[number]
            observations.draw_along(axes, quantity.posterior, along, (x[0], x[-1]), rows, colour)
        own = comparison.observed_range(number) | comparison.has_limits
        label = text(comparison.name(number)) or curve.kind
        curve[own].draw_line(axes, x[own], colour, label, alpha=0.2)
        lines.append(axes.lines[-1])
        if forecast := comparison.forecast:
            forecast.estimates[number].draw_line(axes, forecast.x, colour, "_forecast", alpha=0.2)
            axes.lines[-1].set_linestyle("--")
    if len(lines) > 1:
        legend_above(axes, lines)
    name_axis(axes.xaxis, along)
    grids.scale_axis(axes, quantity, along, x)


def _draw_differences(row: list[Axes], comparison: Comparison, along: Column) -> None:
    for i, (axes, difference) in enumerate(zip(row, comparison.differences, strict=True)):
        colour = PALETTE[i + 1]
        axes.axhline(0, color=INK, linewidth=0.6)
        difference.draw(axes, comparison.x, along, colour)
        if comparison.bands is not None:
            _draw_band(axes, comparison, comparison.bands[i], colour)
        _set_title(axes, comparison.name(i + 1), f"minus {comparison.name(0)}")
        grids.scale_axis(axes, comparison.quantity, along, comparison.x)
        if not i:
            axes.set_ylabel("difference")


def _draw_band(axes: Axes, comparison: Comparison, band: Array, colour: str) -> None:
    quotable = comparison.is_quotable
    label = f"{percent(comparison.prob)} band for all the differences at once"
    style: dict[str, Any] = {"color": colour, "linewidth": 1}
    if not quotable.all():
        label, style = f"{label}, at the marks", style | {"marker": "_", "markersize": 5}
    axes.plot(comparison.x[quotable], band.T, ":", **style)[0].set_label(label)


def _set_title(axes: Axes, *lines: str) -> None:
    """Give a panel a title that does not run into its neighbour's."""
    share = axes.get_position().width
    letters = int(min(140 * share, 60))
    wrapped = [part for line in lines for part in textwrap.wrap(line, letters, max_lines=3)]
    axes.set_title("\n".join(map(text, wrapped)), fontsize="small" if share < 0.3 else "medium")


def _draw_subjects(row: list[Axes], comparison: Comparison, along: Column) -> None:
    """Draw each subject's own curve through its observations, under its treatment."""
    quantity, unit = comparison.quantity, comparison.design.units[-1]
    posterior, ends = quantity.posterior, (comparison.x[0], comparison.x[-1])
    x, subject = codes(posterior, along.name), codes(posterior, unit)
    inside = (ends[0] <= x) & (x <= ends[1])
    members = [np.unique(subject[rows & inside]) for rows in comparison.rows]
    most = int(np.clip(_SUBJECTS_POINTS / (len(row) * len(comparison.x)), 2, _MOST_SUBJECTS))
    paths = [
        (number, _path(comparison, along, np.flatnonzero(rows & inside & (subject == code))))
        for number, rows in enumerate(comparison.rows)
        for code in evenly(members[number], most)
    ]
    if paths:
        schema = posterior.model.schema
        inputs = schema.decode(np.vstack([points for _, points in paths]))
        fitted = Estimate.of(quantity, quantity.predict(inputs, _SUBJECT_DRAWS), 0.5).centre
        starts = np.cumsum([len(points) for _, points in paths])[:-1]
        for (number, points), values in zip(paths, np.split(fitted, starts), strict=True):
            style: dict[str, Any] = {"color": PALETTE[number], "linewidth": 0.7, "alpha": 0.8}
            label = f"each {text(unit)}'s own curve"
            row[number].plot(points[:, schema.index(along.name)], values, label=label, **style)
    for number, axes in enumerate(row):
        shown = evenly(members[number], most)
        if has_observations(quantity):
            rows = comparison.rows[number] & np.isin(subject, shown)
            observations.draw_along(axes, posterior, along, ends, rows, GREY)
        some = f"{len(shown)} of " * (len(shown) < len(members[number]))
        _set_title(axes, comparison.name(number), f"by {unit} ({some}{len(members[number])})")
        name_axis(axes.xaxis, along)
        grids.scale_axis(axes, quantity, along, comparison.x)
    row[0].set_ylabel(text(quantity.name))


def _path(comparison: Comparison, along: Column, rows: Indices) -> Array:
    """Return coded inputs across the range of one subject's `rows`, each like the nearest row."""
    posterior = comparison.quantity.posterior
    place, X = posterior.model.schema.index(along.name), posterior.data.X[rows]
    x = np.unique(np.clip(comparison.x, X[:, place].min(), X[:, place].max()))
    points = X[np.abs(x[:, None] - X[:, place]).argmin(axis=1)]
    points[:, place] = x
    return points


def _draw_levels(axes: Axes, comparison: Comparison) -> None:
    """With no axis to go along, draw each treatment's estimate beside its observations."""
    quantity, design = comparison.quantity, comparison.design
    offsets = np.random.default_rng(0).random(len(quantity.posterior.data.y))
    if design.units:  # A subject's observations line up.
        subject = codes(quantity.posterior, design.units[-1]).astype(int)
        offsets = offsets[subject]
    for number, (level, colour) in enumerate(zip(comparison.curves, PALETTE, strict=False)):
        if has_observations(quantity):
            x = number - 0.1 - 0.25 * offsets
            observations.draw(axes, quantity.posterior, x, comparison.rows[number], colour)
        level.draw_points(axes, np.array([number]), colour, 6)
    _name_treatments(axes, comparison, 0)


def _draw_steps(axes: Axes, comparison: Comparison) -> None:
    axes.axhline(0, color=INK, linewidth=0.6)
    for number, difference in enumerate(comparison.differences, start=1):
        difference.draw_points(axes, np.array([number]), PALETTE[number], 6)
    axes.set_title(f"Difference from\n{text(comparison.name(0))}", fontsize="medium")
    _name_treatments(axes, comparison, 1)


def _name_treatments(axes: Axes, comparison: Comparison, first: int) -> None:
    schema, factors = comparison.quantity.posterior.model.schema, comparison.design.factors
    names = [
        ", ".join(written(schema.columns[schema.index(name)], case[name]) for name in factors)
        for case in comparison.treatments[first:]
    ]
    name_ticks(axes.xaxis, range(first, first + len(names)), names)
    axes.set_xlim(first - 0.6, first + len(names) - 0.4)
    axes.set_xlabel(text(", ".join(factors)))
