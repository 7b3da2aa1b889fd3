"""A prediction boiled down to what is drawn: a centre, an interval, and where it extrapolates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from bayesgp.arrays import Array, Mask
from bayesgp.data.columns import Column
from bayesgp.plots.canvas import BLUE, GREY, name_axis, percent
from bayesgp.prediction.prediction import Prediction, tails
from bayesgp.prediction.quantity import Quantity


@dataclass(frozen=True)
class Estimate:
    """Arrays of one shape. `kind` says what the centre is, and `prob` what the interval holds."""

    centre: Array
    lower: Array
    upper: Array
    far: Mask
    kind: str
    prob: float

    @classmethod
    def of(cls, quantity: Quantity, prediction: Prediction, prob: float) -> Self:
        """Summarise a prediction. Past a link, rare huge values sway a mean, so use the median."""
        if quantity.is_past_link:
            lower, upper, centre = prediction.quantile([*tails(prob), 0.5])
        else:
            (lower, upper), centre = prediction.interval(prob), prediction.mean
        return cls(centre, lower, upper, prediction.extrapolation, _kind(quantity), prob)

    @classmethod
    def of_draws(cls, quantity: Quantity, draws: Array, far: Mask, prob: float) -> Self:
        """Summarise (k, m) draws in the same way."""
        lower, upper, median = np.quantile(draws, [*tails(prob), 0.5], axis=0)
        centre = median if quantity.is_past_link else draws.mean(axis=0)
        return cls(centre, lower, upper, far, _kind(quantity), prob)

    @property
    def values(self) -> tuple[Array, Array, Array]:
        """The centre, and the interval's ends."""
        return self.centre, self.lower, self.upper

    def __neg__(self) -> "Estimate":
        return Estimate(-self.centre, -self.upper, -self.lower, self.far, self.kind, self.prob)

    def __getitem__(self, index: Any) -> "Estimate":
        centre, lower, upper = (values[index] for values in self.values)
        return Estimate(centre, lower, upper, self.far[index], self.kind, self.prob)

    def split(self, count: int) -> list["Estimate"]:
        """Cut into `count` equal stretches."""
        return [self[rows] for rows in np.arange(len(self.centre)).reshape(count, -1)]

    def draw(self, axes: Axes, x: Array, column: Column, colour: str = BLUE) -> None:
        """Draw the centre and the interval at a column's codes `x`, and hatch extrapolation."""
        if column.levels:
            self.draw_points(axes, x, colour)
            axes.set_xlim(x[0] - 0.5, x[-1] + 0.5)
        else:
            self.draw_line(axes, x, colour)
        if self.far.any():
            style: dict[str, Any] = {"facecolor": "none", "edgecolor": GREY, "hatch": "//"}
            style |= {"linewidth": 0, "alpha": 0.4, "transform": axes.get_xaxis_transform()}
            axes.fill_between(x, 0, 1, where=self.far, label="extrapolation", **style)
        name_axis(axes.xaxis, column)

    def draw_line(
        self, axes: Axes, x: Array, colour: str, label: str = "", alpha: float = 0.3
    ) -> None:
        """Draw a line within a ribbon. With a `label`, the two share that entry in a legend."""
        ribbon = "" if label else self._interval_name
        axes.fill_between(
            x, self.lower, self.upper, color=colour, alpha=alpha, linewidth=0, label=ribbon
        )
        axes.plot(x, self.centre, color=colour, linewidth=1.4, label=label or self.kind)
        axes.margins(x=0.01)

    def draw_points(
        self, axes: Axes, x: Array, colour: str, size: float = 4, label: str = ""
    ) -> None:
        """Draw dots on vertical bars. With a `label`, the two share that entry in a legend."""
        bars = "" if label else self._interval_name
        axes.vlines(x, self.lower, self.upper, color=colour, alpha=0.6, label=bars)
        axes.plot(x, self.centre, "o", color=colour, markersize=size, label=label or self.kind)

    @property
    def _interval_name(self) -> str:
        return f"{percent(self.prob)} interval"


def _kind(quantity: Quantity) -> str:
    return "posterior median" if quantity.is_past_link else "posterior mean"
