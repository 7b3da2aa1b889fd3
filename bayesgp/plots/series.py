"""A series: its record, its forecast, and how past forecasts fared."""

from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp.checks.backtest import Backtest, usual_backtest
from bayesgp.plots import curves, grids, observations
from bayesgp.plots.canvas import CLOSE_UP, PALETTE, legend, panels, text, with_room
from bayesgp.plots.cases import Cases
from bayesgp.plots.design import Series, is_time
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.forecasts import Forecast, draw_past, forecast_of
from bayesgp.prediction.quantity import Quantity


class Record:
    """What is drawn of a series. `x` are codes along the time, and `held` the other inputs."""

    def __init__(
        self,
        quantity: Quantity,
        design: Series,
        cases: Cases,
        limits: tuple[Any, Any] | None,
        prob: float,
    ) -> None:
        self.quantity, self.design, self.cases, self.prob = quantity, design, cases, prob
        self.ends, self._has_limits = grids.extent(design.along, limits), limits is not None
        self.x = grids.along(quantity, design.along, curves.POINTS, self.ends)
        # A forecast should not undo a lasting change in a covariate, such as a new law.
        lasting = design.covariates if is_time(quantity, design.along) else ()
        self.held = cases.typical(cases.recent(design.along.name, lasting), [design.along.name])
        self.others = [name for name in quantity.columns if name in self.held]
        fixed = [name for name in self.others if name in cases.at and cases.is_trait(name)]
        self.rows = cases.matching({name: self.held[name] for name in fixed})
        """The observations that belong to it."""
        self.is_close_up = bool(self.x[0] > self.ends[0])
        self.frame = cases.inputs({design.along.name: self.x}, self.held)
        # While this lives, any other prediction at the same points shares its work.
        self._prediction = quantity.predict(self.frame, grids.DRAWS)

    @cached_property
    def estimate(self) -> Estimate:
        """The curve at `x`, with the other inputs held."""
        return Estimate.of(self.quantity, self._prediction, self.prob)

    @cached_property
    def past(self) -> Backtest | None:
        """The forecasts from earlier origins, if there is a forecast to judge by them."""
        return usual_backtest(self.quantity.posterior) if self.forecast else None

    @cached_property
    def forecast(self) -> Forecast | None:
        """The next steps, unless the user chose the range."""
        if self._has_limits:
            return None
        return forecast_of(self.quantity, self.design.along, self.cases, [self.held], self.prob)


def series(record: Record) -> Figure:
    """Plot the fit through the data and on into the future, with past forecasts below."""
    quantity, along, cases, x = record.quantity, record.design.along, record.cases, record.x
    moved = [name for name in record.others if name in cases.at and not cases.is_trait(name)]
    with_data = observations.has_observations(quantity) and not moved
    close_up, forecast = record.is_close_up, record.forecast
    count = 1 + (close_up and with_data) + bool(record.past)
    figure, axes = panels(count, 1, 3.8 if count == 1 else 2.7)
    main = axes[int(close_up and with_data)]
    if close_up and with_data:
        curves.draw_overview(axes[0], quantity, along, record.ends, x, record.rows)
    if with_data:
        observations.draw_along(main, quantity.posterior, along, (x[0], x[-1]), record.rows)

    frame, words = record.frame, record.others
    own = _draw_with_covariates(main, record, with_data) if record.design.covariates else ""
    if own:
        label = f"with {cases.words(record.held, record.design.covariates, 40)}"
        main.plot(x, record.estimate.centre, "--", color=PALETTE[3], linewidth=1.4, label=label)
        words = [name for name in words if name not in record.design.covariates]
    else:
        noise = curves.noise_words(quantity, along, cases, record.held) if with_data else None
        curves.draw_fit(main, quantity, along, x, frame, record.prob, noise, samples=True)
    held = cases.words(record.held, record.design.covariates, 40)
    remark = f"\nwith {held}" * bool(held)
    if forecast:
        forecast.draw(main, 0, remark)
    title = [own, cases.words(record.held, words, 80), CLOSE_UP * close_up]
    main.set_title("\n".join(filter(None, title)), fontsize="medium")
    for panel in axes:
        panel.set_ylabel(text(quantity.name))
        if _spans_decades(quantity):
            panel.set_yscale("log")
    if forecast and record.past:
        draw_past(axes[-1], quantity.posterior, record.past)
        if forecast.is_noisy:
            forecast.draw(axes[-1], 0, remark)
    legend(figure, axes[int(close_up and with_data) :])
    return with_room(figure)


def _spans_decades(quantity: Quantity) -> bool:
    """Say whether a transformed response varies so much that a linear axis would hide its lows."""
    model = quantity.posterior.model
    is_transformed = model.family.link.name in ("log", "boxcox") and not model.family.is_discrete
    response = model.schema.response
    return is_transformed and quantity.is_on_data_scale and response.high > 50 * response.low


def _draw_with_covariates(axes: Axes, record: Record, with_data: bool) -> str:
    """Draw the fit at the observations' own inputs, and return a title, if any are in range."""
    posterior, along, cases = record.quantity.posterior, record.design.along, record.cases
    x = observations.codes(posterior, along.name)
    rows = np.flatnonzero(record.rows & (record.x[0] <= x) & (x <= record.x[-1]))
    if (count := len(rows)) < 2:
        return ""
    rows = rows[np.argsort(x[rows], kind="stable")][-grids.MOST_FEATURES :]
    frame = posterior.model.schema.decode(posterior.data.X[rows]).assign(**cases.at)
    noise = "" if with_data else None
    curves.draw_fit(axes, record.quantity, along, x[rows], frame, record.prob, noise)
    some = f", drawn for the last {len(rows):,}" * (len(rows) < count)
    return f"With each observation's own {text(', '.join(record.design.covariates))}{some}"
