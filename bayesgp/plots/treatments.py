"""Treatments on one axis with their data, their differences, and the subjects under each."""

import textwrap
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.columns import Column
from bayesgp.plots import grids, observations
from bayesgp.plots.canvas import (
    CLOSE_UP,
    GREY,
    INK,
    PALETTE,
    legend,
    name_axis,
    name_ticks,
    panels,
    percent,
    rows_of_panels,
    text,
    with_room,
)
from bayesgp.plots.cases import Cases, written
from bayesgp.plots.design import Treatments
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.forecasts import Forecast, forecast_of
from bayesgp.plots.observations import codes, has_observations
from bayesgp.posterior.draws import evenly
from bayesgp.prediction.prediction import Prediction, tails
from bayesgp.prediction.quantity import Quantity

_CONTROLS = {"control", "ctrl", "placebo", "untreated", "none", "baseline", "sham", "vehicle"}
_POINTS, _MOST_VISITS = 40, 30
_MOST_IN_A_BAND = 500
"""A band needs joint draws, which cost the cube of their number of points."""
_MOST_SUBJECTS, _SUBJECTS_POINTS, _SUBJECT_DRAWS = 25, 6000, 20


class Comparison:
    """Each treatment's curve without the subjects' own terms, and its difference from the first.

    `treatments` give the factors' values, with any control first. `x` are codes along the axis.
    """

    def __init__(
        self,
        quantity: Quantity,
        design: Treatments,
        cases: Cases,
        limits: tuple[Any, Any] | None,
        prob: float,
    ) -> None:
        self.quantity, self.design, self.cases, self.prob = quantity, design, cases, prob
        self.population = quantity.without(*design.units) if design.units else quantity
        found = cases.groups(list(design.factors), len(PALETTE))[0] if design.factors else [{}]
        self.treatments = sorted(
            found, key=lambda case: -sum(str(v).lower() in _CONTROLS for v in case.values())
        )
        # With no axis left, only the observations at the time or the dose in `at` belong here.
        fixed = {} if design.along else cases.at
        self.rows = [cases.matching(treatment | fixed) for treatment in self.treatments]
        self.has_limits, self.is_close_up, self.x = limits is not None, False, np.zeros(1)
        self.is_quotable = np.ones(1, bool)
        """The points of `x` that a reader would ask about: the visits, if there were only a few."""
        if along := design.along:
            ends = grids.extent(along, limits)
            self.x = grids.along(self.population, along, _POINTS, ends)
            self.is_close_up = bool(self.x[0] > ends[0])
            few = along.distinct <= _MOST_VISITS
            visits = np.unique(codes(quantity.posterior, along.name)) if few else self.x
            self.x = np.union1d(self.x, visits[(self.x[0] < visits) & (visits < self.x[-1])])
            self.is_quotable = np.isin(self.x, visits)
        moving = [*design.factors, *([along.name] if along else [])]
        others = [name for name in self.population.columns if name not in moving]
        self._own = [n for n in others if any(cases.settles(f, n) for f in design.factors)]
        self.held = cases.overall([name for name in others if name not in self._own])

    def name(self, number: int) -> str:
        """Name a treatment, as plain text."""
        return self.cases.plain_words(self.treatments[number], self.design.factors)

    def _inputs(self, numbers: list[int]) -> pd.DataFrame:
        frames = []
        for treatment in (self.treatments[number] for number in numbers):
            own = {name: self.cases.typical(treatment)[name] for name in self._own}
            frame = pd.DataFrame({**self.held, **own, **treatment}, range(len(self.x)))
            if along := self.design.along:
                frame[along.name] = along.decode(self.x)
            frames.append(frame)
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def _values(self) -> Prediction:
        inputs = self._inputs(list(range(len(self.treatments))))
        return self.population.predict(inputs, grids.DRAWS)

    @cached_property
    def curves(self) -> list[Estimate]:
        """The estimate for each treatment."""
        return Estimate.of(self.population, self._values, self.prob).split(len(self.treatments))

    @cached_property
    def _contrast(self) -> Prediction:
        rest = list(range(1, len(self.treatments)))
        return self.population.contrast(
            self._inputs(rest), self._inputs([0] * len(rest)), grids.DRAWS
        )

    @property
    def _is_exact(self) -> bool:
        return self.quantity.posterior.likelihood.solver.is_exact

    @cached_property
    def differences(self) -> list[Estimate]:
        """The estimate for each treatment after the first, less the first."""
        if (count := len(self.treatments) - 1) == 0:
            return []
        if self._is_exact:
            return Estimate.of(self.population, self._contrast, self.prob).split(count)
        # A contrast would go to the exact solver, which is slow or refused at this size.
        drawn = self._values.draws(20 * grids.DRAWS, seed=0).reshape(-1, count + 1, len(self.x))
        gaps, first = drawn[:, 1:] - drawn[:, :1], self.curves[0]
        lower, upper = np.quantile(gaps, tails(self.prob), axis=0)
        centre = np.median(gaps, axis=0) if self.population.is_past_link else gaps.mean(axis=0)
        return [
            Estimate(centre[i], lower[i], upper[i], first.far | curve.far, first.kind, self.prob)
            for i, curve in enumerate(self.curves[1:])
        ]

    @cached_property
    def bands(self) -> Array | None:
        """Lower and upper curves, (differences, 2, points), that hold all of them at once."""
        count = len(self.treatments) - 1
        if not self._is_exact or not 1 < count * len(self.x) <= _MOST_IN_A_BAND:
            return None
        return np.reshape(self._contrast.band(self.prob), (2, count, -1)).swapaxes(0, 1)

    @cached_property
    def forecast(self) -> Forecast | None:
        """Each treatment's next steps, if they are series of dates with no subjects under them."""
        along = self.design.along
        if along is None or along.kind != "date" or self.design.units or self.has_limits:
            return None
        helds = [self.cases.typical(self.held | treatment) for treatment in self.treatments]
        return forecast_of(self.quantity, along, self.cases, helds, self.prob)

    def observed_range(self, number: int) -> Mask:
        """Mark the points of `x` that lie among a treatment's own observations."""
        if self.design.along is None:
            return np.ones(1, bool)
        seen = codes(self.quantity.posterior, self.design.along.name)[self.rows[number]]
        step = np.diff(self.x).max(initial=0)
        return np.asarray((seen.min() - step < self.x) & (self.x < seen.max() + step))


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
        # Matplotlib hides a label that starts with an underscore.
        names = [f" {line.get_label()}" for line in lines]
        axes.legend(lines, names, frameon=False, fontsize="small", ncols=1 + len(lines) // 5)
    name_axis(axes.xaxis, along)
    grids.scale_axis(axes, quantity, along, x)


def _draw_differences(row: list[Axes], comparison: Comparison, along: Column) -> None:
    for i, (axes, difference) in enumerate(zip(row, comparison.differences, strict=True)):
        colour = PALETTE[i + 1]
        axes.axhline(0, color=INK, linewidth=0.6)
        difference.draw(axes, comparison.x, along, colour)
        if comparison.bands is not None:
            edges = axes.plot(comparison.x, comparison.bands[i].T, ":", color=colour, linewidth=1)
            edges[0].set_label(f"{percent(comparison.prob)} band for all the differences at once")
        _set_title(axes, comparison.name(i + 1), f"minus {comparison.name(0)}")
        grids.scale_axis(axes, comparison.quantity, along, comparison.x)
        if not i:
            axes.set_ylabel("difference")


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
