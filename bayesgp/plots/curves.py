"""The function along one column: the fit, its components, and slices through several inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.arrays import Array, Mask
from bayesgp.data.columns import Column
from bayesgp.model.mean import MEAN
from bayesgp.plots import grids, observations
from bayesgp.plots.canvas import (
    BLUE,
    CLOSE_UP,
    INK,
    ORANGE,
    legend,
    name_axis,
    panels,
    percent,
    text,
    with_room,
)
from bayesgp.plots.cases import Case, Cases
from bayesgp.plots.design import Map, has_outputs, places_among
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.maps import Surface, can_map
from bayesgp.posterior.selection import AtMost
from bayesgp.prediction.quantity import Quantity

MOST_GROUPS = 6
MOST_SLICES = 12
POINTS = 200
_SAMPLE_CURVES = 5
_FORMULA_DRAWS = AtMost(40)


def curve(
    quantity: Quantity, column: Column, cases: Cases, limits: tuple[Any, Any] | None, prob: float
) -> Figure:
    """Plot a quantity along one column, with a panel for each combination of labels that occurs.

    The whole function also gets its observations, unless another number varies among them.
    """
    ends = grids.extent(column, limits)
    x = cases.possible(column, grids.along(quantity, column, POINTS, ends))
    following = cases.followers(column.name, quantity.columns)
    others = [c for c in grids.columns_of(quantity) if c.name not in (column.name, *following)]
    names = [other.name for other in others]
    labels = [other.name for other in others if other.levels and other.name not in cases.at]
    groups, count = cases.groups(labels, MOST_GROUPS) if labels else ([{}], 1)
    helds = [cases.typical(group, [column.name]) for group in groups]
    with_data = observations.has_observations(quantity) and all(map(cases.is_trait, names))
    close_up = not column.levels and x[0] > ends[0]
    if labels:
        figure, axes = panels(len(groups), 3, 2.4, sharey=not has_outputs(quantity))
        figure.suptitle(f"{len(axes)} of {count} groups" * (len(axes) < count), fontsize="medium")
    elif close_up and with_data:
        figure, (overview, *axes) = panels(2, 1, 2.6)
        rows = cases.matching({name: helds[0][name] for name in names})
        draw_overview(overview, quantity, column, ends, x, rows)
    else:
        figure, axes = panels(1, 1, 3.8)

    for panel, held in zip(axes, helds, strict=True):
        frame = cases.inputs({column.name: x}, held)
        if with_data:
            rows = cases.matching({name: held[name] for name in names})
            if finer := [name for name in following if not cases.settles(column.name, name)]:
                rows &= _drawn_rows(quantity, frame, [column.name, *finer])
            observations.draw_along(panel, quantity.posterior, column, (x[0], x[-1]), rows)
        noise_case = noise_words(quantity, column, cases, held) if with_data else None
        draw_fit(panel, quantity, column, x, frame, prob, noise_case, samples=not labels)
        title = [
            cases.words(held, names, 80 // min(len(axes), 3)),
            cases.remark(column.name, quantity.columns),
            CLOSE_UP * bool(close_up),
        ]
        panel.set_title("\n".join(filter(None, title)), fontsize="medium")
    figure.supylabel(text(quantity.name), fontsize="medium")
    legend(figure, axes)
    return with_room(figure)


def draw_overview(
    axes: Axes, quantity: Quantity, column: Column, ends: tuple[float, float], x: Array, rows: Mask
) -> None:
    """Draw all the observations, and mark the stretch `x` that a close-up shows."""
    observations.draw_along(axes, quantity.posterior, column, ends, rows)
    axes.axvspan(x[0], x[-1], color=ORANGE, alpha=0.6)
    name_axis(axes.xaxis, column)


def draw_fit(
    axes: Axes,
    quantity: Quantity,
    column: Column,
    x: Array,
    frame: pd.DataFrame,
    prob: float,
    noise_case: str | None = None,
    samples: bool = False,
) -> None:
    """Draw a quantity at the rows of `frame`, whose codes along the axis are `x`.

    With a `noise_case`, which says what the noise is taken at, draw where new observations fall.
    """
    prediction = quantity.predict(frame, grids.DRAWS)
    estimate = Estimate.of(quantity, prediction, prob)
    if noise_case is not None and not column.levels and has_observation_band(quantity):
        lower, upper = quantity.predict(frame, grids.DRAWS, noisy=True).interval(prob)
        label = f"{percent(prob)} interval for a new observation{noise_case}"
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.12, linewidth=0, label=label)
    if samples and not column.levels:
        drawn = prediction.draws(_SAMPLE_CURVES, seed=0).T
        axes.plot(x, drawn, color=BLUE, linewidth=0.4, alpha=0.6)[0].set_label("sample curves")
    estimate.draw(axes, x, column)
    if (signal := quantity.mean.signal) and quantity.is_whole and not column.levels:
        formula = quantity.without(*quantity.components[1:])
        alone = Estimate.of(formula, formula.predict(frame, _FORMULA_DRAWS), prob).centre
        axes.plot(x, alone, "--", color=INK, linewidth=1, label=f"from {text(signal.name)} alone")
    grids.scale_axis(axes, quantity, column, x)


def has_observation_band(quantity: Quantity) -> bool:
    """Say whether a new observation's interval is on the curve's scale, and worth seeing."""
    family = quantity.posterior.model.family
    if not quantity.is_whole or quantity.posterior.surroundings:
        return False
    return not family.is_discrete or (family.column is None and family.link.high == np.inf)


def noise_words(quantity: Quantity, column: Column, cases: Cases, held: Case) -> str:
    """Name the held columns on which only the noise depends."""
    noise = quantity.posterior.model.noise
    noisy = noise.columns if noise else []
    names = [name for name in noisy if name not in (column.name, *quantity.columns)]
    return f"\nat {cases.words(held, names, 40)}" if names else ""


def _drawn_rows(quantity: Quantity, frame: pd.DataFrame, names: list[str]) -> Mask:
    """Mark the training rows whose values in these columns occur together in `frame`."""
    schema = quantity.posterior.model.schema
    places = list(map(schema.index, names))
    seen, drawn = (
        pd.MultiIndex.from_arrays(list(X[:, places].T))
        for X in (quantity.posterior.data.X, schema.encode(frame))
    )
    return np.asarray(seen.isin(drawn))


def _slice_at(quantity: Quantity, column: Column, cases: Cases, points: int) -> Array:
    return cases.possible(column, grids.along(quantity, column, points, (column.low, column.high)))


def _draw_slices(
    axes: list[Axes],
    quantity: Quantity,
    columns: list[Column],
    cases: Cases,
    prob: float,
    points: int,
) -> None:
    """Draw a slice along each column, all from one prediction, which factorises only once."""
    held = cases.typical({})
    xs = [_slice_at(quantity, column, cases, points) for column in columns]
    frames = [cases.inputs({c.name: x}, held) for c, x in zip(columns, xs, strict=True)]
    prediction = quantity.predict(pd.concat(frames, ignore_index=True), grids.DRAWS)
    estimate, start = Estimate.of(quantity, prediction, prob), 0
    for panel, column, x in zip(axes, columns, xs, strict=True):
        estimate[start : start + len(x)].draw(panel, x, column)
        start += len(x)
        grids.scale_axis(panel, quantity, column, x)
        close_up = not column.levels and x[0] > column.low
        remark = CLOSE_UP if close_up else cases.remark(column.name, quantity.columns)
        panel.set_title(remark, loc="right", fontsize="small")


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
    cases, ranked = Cases(quantity.posterior, at), by_relevance(quantity)
    columns = only or ranked[:MOST_SLICES]
    figure, axes = panels(len(columns), 3, 2.1, sharey=True)
    _draw_slices(axes, quantity, columns, cases, prob, 40)
    for panel, column in zip(axes, columns, strict=True):
        if column.kind == "number" and panel.get_xscale() == "linear":
            panel.locator_params("x", nbins=4 if max(-column.low, column.high) < 1e4 else 2)
    rest = (
        f" ({len(columns)} of {len(quantity.columns)} inputs)"
        if len(quantity.columns) > len(columns)
        else ""
    )
    names = [column.name for column in ranked if [column] != columns]
    held = f", with the others at\n{cases.words(cases.typical({}), names, 80)}" if names else ""
    figure.suptitle(f"Along each input{rest}{held}", fontsize="medium")
    figure.supylabel(text(quantity.name), fontsize="medium")
    legend(figure, axes)
    return with_room(figure)


def components(whole: Quantity, at: Mapping[str, Any] | None, prob: float) -> Figure:
    """Plot each additive term as a map, or along the column that it depends on most."""
    terms = {name: whole.component(name) for name in whole.components}
    if not terms[MEAN].columns:
        del terms[MEAN]
    cases = Cases(whole.posterior, at)
    mapped = [name for name, term in terms.items() if can_map(grids.columns_of(term))]
    figure, axes = panels(len(terms), 1, 3.2 if mapped else 2.0)
    for panel, (name, quantity) in zip(axes, terms.items(), strict=True):
        if name in mapped:
            pair = grids.columns_of(quantity)
            surface = Surface(
                quantity, places_among(quantity, pair) or Map(pair[0], pair[1]), cases
            )
            surface.draw(panel, surface.prediction.mean, "viridis", "posterior mean", "right")
            panel.set_title(text(name), loc="left", fontsize="medium")
            continue
        ranked = by_relevance(quantity)
        column = next((column for column in ranked if not column.levels), ranked[0])
        _draw_slices([panel], quantity, [column], cases, prob, 150)
        moving = [column.name, *cases.followers(column.name, quantity.columns)]
        held = cases.words(cases.typical({}), [c.name for c in ranked if c.name not in moving], 60)
        panel.set_title(text(name) + f", at {held}" * bool(held), loc="left", fontsize="medium")
    figure.supylabel(f"Contribution to {text(whole.link.name)}", fontsize="medium")
    legend(figure, axes)
    return with_room(figure)
