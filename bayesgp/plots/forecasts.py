"""Forecasts as they are drawn: the next steps, and those that were made from earlier origins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgp.arrays import Array
from bayesgp.checks.backtest import Backtest
from bayesgp.data.columns import Column
from bayesgp.data.spacing import Spacing
from bayesgp.model.function import FunctionError
from bayesgp.plots import grids
from bayesgp.plots.canvas import INK, ORANGE, PALETTE, name_axis, percent, shown_rows, text
from bayesgp.plots.cases import Case, Cases
from bayesgp.plots.curves import has_observation_band
from bayesgp.plots.design import is_time
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.observations import codes
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import series_spacing, usual_horizon
from bayesgp.prediction.quantity import Quantity


@dataclass(frozen=True)
class Forecast:
    """An estimate for each of some series at the codes `x`: of observations, if `is_noisy`."""

    spacing: Spacing
    x: Array
    estimates: list[Estimate]
    is_noisy: bool

    def draw(self, axes: Axes, number: int, remark: str = "", colour: str = ORANGE) -> None:
        """Draw one series' forecast."""
        estimate = self.estimates[number]
        what = "with noise" if self.is_noisy else "without noise"
        label = f"forecast, and {percent(estimate.prob)} interval {what}{remark}"
        if len(self.x) == 1:
            estimate.draw_points(axes, self.x, colour, label=label)
        else:
            estimate.draw_line(axes, self.x, colour, label)


def forecast_of(
    quantity: Quantity, along: Column, cases: Cases, helds: Sequence[Case], prob: float
) -> Forecast | None:
    """Forecast with the other inputs at each of `helds`, if this is the whole of a series."""
    if not quantity.is_whole or quantity.posterior.surroundings or not is_time(quantity, along):
        return None
    if (spacing := series_spacing(quantity.posterior)) is None or spacing.column != along:
        return None
    x = along.encode(spacing.following(usual_horizon(spacing)))
    frame = pd.concat([cases.inputs({along.name: x}, held) for held in helds], ignore_index=True)
    is_noisy = has_observation_band(quantity)
    try:
        estimate = Estimate.of(quantity, quantity.predict(frame, grids.DRAWS, noisy=is_noisy), prob)
    except FunctionError:  # A mean function may end where the data do.
        return None
    if is_noisy and quantity.posterior.model.family.is_discrete:
        # A small count's median is zero, and says less than its rate does.
        estimate = replace(estimate, centre=quantity.predict(frame, grids.DRAWS).quantile(0.5))
    return Forecast(spacing, x, estimate.split(len(helds)), is_noisy)


def draw_past(axes: Axes, posterior: Posterior, past: Backtest) -> None:
    """Draw each past forecast among the observations that came after it, and ring the misses."""
    along, forecasts = past.spacing.column, past.forecasts
    x, y, colour = codes(posterior, along.name), posterior.data.y, PALETTE[2]
    start = x[forecasts["row"]].min() - past.horizon * past.spacing.step
    rows = np.flatnonzero(x >= start)
    rows = rows[shown_rows(len(rows))]
    axes.plot(x[rows], y[rows], ".", color=INK, markersize=np.clip(50 / len(rows) ** 0.5, 1.5, 5))
    centre = "mean" if posterior.model.family.is_discrete else "median"
    label = "past forecasts, and 95% intervals"
    for _, own in forecasts.groupby("origin"):
        ordered = own.sort_values("time")
        middle, lower, upper = ordered[[centre, "lower", "upper"]].to_numpy().T
        estimate = Estimate(middle, lower, upper, np.zeros(len(own), bool), centre, 0.95)
        times = x[ordered["row"]]
        if len(own) == 1:
            estimate.draw_points(axes, times, colour, label=label)
        else:
            estimate.draw_line(axes, times, colour, label, alpha=0.2)
    if len(missed := forecasts["row"][~forecasts["covered"]].to_numpy()):
        style = {"markersize": 6, "markerfacecolor": "none", "markeredgewidth": 0.7}
        axes.plot(x[missed], y[missed], "o", color=INK, label="missed by a past forecast")[0].set(
            **style
        )
    held = f"95% intervals held {forecasts['covered'].sum():,} of {len(forecasts):,}"
    axes.set_title(f"Past forecasts, each from earlier data alone: {held}", fontsize="medium")
    if posterior.model.family.is_discrete:  # These are counts, and not rates or probabilities.
        axes.set_ylabel(text(posterior.model.schema.response.name))
    name_axis(axes.xaxis, along)
