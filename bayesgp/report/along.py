"""The answer for one input: the course of a curve, or a forecast and how far to trust it."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.card import counted
from bayesgp.checks.backtest import Backtest, summarised
from bayesgp.data.columns import Column
from bayesgp.plots.cases import Cases
from bayesgp.plots.curves import by_relevance
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.forecasts import Forecast
from bayesgp.plots.series import Record, series
from bayesgp.report.statements import Answer, Table, at, listed, position, table_column
from bayesgp.report.words import number

CAPTION = (
    "The estimate of {} without noise, and its uncertainty. Given the model, a 95% interval holds "
    "the true value at that point with probability 95%."
)
_MOST_STEPS = 7


def course(name: str, column: Column, x: Array, estimate: Estimate, cases: Cases) -> str:
    """Say how an estimate runs along a column, from its lowest point to its highest."""
    centre, last = estimate.centre, len(x) - 1
    if not np.ptp(centre):
        return f"The estimate of {name} is {at(estimate, 0, named=True)} throughout."
    overlap = " The intervals overlap throughout." * bool(
        estimate.lower.max() <= estimate.upper.min()
    )
    if not column.levels and abs(centre[last] - centre[0]) >= 0.9 * np.ptp(centre):
        verb = "goes" if overlap else "rises" if centre[last] > centre[0] else "falls"
        return (
            f"The estimate of {name} {verb} from {at(estimate, 0, named=True)} at "
            f"{position(column, x[0])} to {at(estimate, last)} at {position(column, x[last])}."
            f"{overlap}"
        )
    low, high, near = int(centre.argmin()), int(centre.argmax()), "at" if column.levels else "near"
    peak, trough = (position(column, cases.on_calendar(column, x[i])) for i in (high, low))
    return (
        f"The estimate of {name} is highest {near} {peak}, where it is "
        f"{at(estimate, high, named=True)}, and lowest {near} {trough}, where it is "
        f"{at(estimate, low)}.{overlap}"
    )


def answer(record: Record) -> Answer:
    """Give a series' forecast, or failing that, its course."""
    name, along = record.quantity.name, record.design.along
    held = record.cases.plain_words(record.held, record.others)
    remarks = [f"That is with {held}."] if held else []
    caption = CAPTION.format(name)
    covariates = [c for c in by_relevance(record.quantity) if c.name in record.design.covariates]
    if (forecast := record.forecast) is None:
        sentence = course(name, along, record.x, record.estimate, record.cases)
        if record.is_close_up:
            remarks.append("Only the last stretch is described, as in the close-up.")
        return Answer("The curve", [sentence, *remarks], series(record), caption, [], covariates)
    estimate, last = forecast.estimates[0], len(forecast.x) - 1
    sentence = (
        f"The forecast of {name} is {at(estimate, 0, named=True)} for "
        f"{position(along, forecast.x[0])}"
    )
    if last:
        sentence += f", and {at(estimate, last)} for {position(along, forecast.x[last])}"
    if record.past:
        remarks.append(track_record(record.past))
        caption += " Each past forecast comes from a fit to the data before it alone."
        if record.design.covariates:
            known = listed(list(record.design.covariates))
            remarks.append(f"Unlike a real forecast, they were given the later values of {known}.")
    else:
        remarks.append("It was not tested on the past: the verdict says why.")
    if not record.is_close_up and not covariates:
        remarks.append(course(f"{name} so far", along, record.x, record.estimate, record.cases))
    table = forecast_table(forecast, [f"Forecast of {name}"])
    return Answer(
        "The forecast", [f"{sentence}.", *remarks], series(record), caption, [table], covariates
    )


def track_record(past: Backtest) -> str:
    """Say how past forecasts fared."""
    scores, origins = summarised(past.forecasts), past.forecasts["origin"].nunique()
    step = f" of {past.spacing.words}" * past.spacing.column.in_days
    return (
        f"Forecasts from {counted(origins, 'earlier time')}, up to {counted(past.horizon, 'step')}"
        f"{step} ahead, had a root-mean-square error of {number(scores['rmse'])}, against "
        f"{number(scores['naive_rmse'])} for repeating the last value or season. Their 95% "
        f"intervals held {scores['coverage']:.0%} of the {scores['count']:,} observations."
    )


def forecast_table(forecast: Forecast, names: list[str]) -> Table:
    """List a few of the steps ahead, for each of the series called `names`."""
    count, along = len(forecast.x), forecast.spacing.column
    steps = (
        range(count) if count <= _MOST_STEPS else [0, *(count * k // 4 - 1 for k in range(1, 5))]
    )
    columns = [table_column([(each, step) for step in steps]) for each in forecast.estimates]
    times = [position(along, forecast.x[step]) for step in steps]
    some = f"{len(steps)} of the {count:,} steps" if len(steps) < count else ""
    header = [some, *(f"{name} (95% interval)" for name in names)]
    return Table(header, [list(row) for row in zip(times, *columns, strict=True)])
