"""Forecasts as they are drawn: the next steps, and those that were made from earlier origins."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.axes import Axes

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.data.spacing import Spacing
from bayesgp.plots import grids
from bayesgp.plots.canvas import ORANGE, percent
from bayesgp.plots.cases import Case, Cases
from bayesgp.plots.curves import has_observation_band
from bayesgp.plots.design import is_time
from bayesgp.plots.estimates import Estimate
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
        what = "for an observation" if self.is_noisy else "without noise"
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
    prediction = quantity.predict(frame, grids.DRAWS, noisy=is_noisy)
    return Forecast(spacing, x, Estimate.of(quantity, prediction, prob).split(len(helds)), is_noisy)
