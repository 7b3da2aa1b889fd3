"""The answer for one input: the course of a curve, or a forecast and how far to trust it."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.checks.backtest import Backtest, summarised
from bayesgp.data.columns import Column
from bayesgp.plots.curves import by_relevance
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.forecasts import Forecast
from bayesgp.plots.series import Record, series
from bayesgp.report.statements import Answer, Table, at, position
from bayesgp.report.words import number

CAPTION = (
    "The estimate of {} without noise, and its uncertainty. Given the model, a 95% interval holds "
    "the true value at that point with probability 95%."
)
_MOST_STEPS = 6


def course(name: str, column: Column, x: Array, estimate: Estimate) -> str:
    """Say how an estimate runs along a column, from its lowest point to its highest."""
    low, high = int(estimate.centre.argmin()), int(estimate.centre.argmax())
    if estimate.lower.max() <= estimate.upper.min():
        return (
            f"No clear change in {name} shows along {column.name}: it is "
            f"{at(estimate, len(x) // 2, named=True)} at {position(column, x[len(x) // 2])}."
        )
    first, second = sorted([low, high])
    start, end = (position(column, x[place]) for place in (first, second))
    if column.levels or max(first, len(x) - 1 - second) > 0.1 * len(x):
        near = "at" if column.levels else "near"
        return (
            f"The highest {name} is {at(estimate, high, named=True)}, {near} "
            f"{position(column, x[high])}, and the lowest is {at(estimate, low)}, {near} "
            f"{position(column, x[low])}."
        )
    return (
        f"The estimate of {name} {'rises' if first == low else 'falls'} from "
        f"{at(estimate, first, named=True)} at {start} to {at(estimate, second)} at {end}."
    )


def answer(record: Record) -> Answer:
    """Give a series' forecast, or failing that, its course."""
    name, along = record.quantity.name, record.design.along
    held = record.cases.plain_words(record.held, record.others)
    remarks = [f"That is with {held}."] if held else []
    caption = CAPTION.format(name)
    covariates = [c for c in by_relevance(record.quantity) if c.name in record.design.covariates]
    if (forecast := record.forecast) is None:
        sentence = course(name, along, record.x, record.estimate)
        if record.is_close_up:
            remarks.append("Only the last stretch is described, as in the close-up.")
        return Answer("The curve", [sentence, *remarks], series(record), caption, [], covariates)
    estimate, last = forecast.estimates[0], len(forecast.x) - 1
    sentence = (
        f"The forecast of {name} is {at(estimate, 0, named=True)} at "
        f"{position(along, forecast.x[0])}"
    )
    if last:
        sentence += f", and {at(estimate, last)} at {position(along, forecast.x[last])}"
    if record.past:
        remarks.append(track_record(record.past))
        caption += " Each past forecast comes from a fit to the data before it alone."
    table = forecast_table(forecast, [f"Forecast of {name}"])
    return Answer(
        "The forecast", [f"{sentence}.", *remarks], series(record), caption, [table], covariates
    )


def track_record(past: Backtest) -> str:
    """Say how past forecasts fared."""
    scores, origins = summarised(past.forecasts), past.forecasts["origin"].nunique()
    return (
        f"Forecasts from {origins} earlier {'points' if origins > 1 else 'point'}, up to "
        f"{past.horizon} {'steps' if past.horizon > 1 else 'step'} ahead, typically missed by "
        f"{number(scores['rmse'])}, against {number(scores['naive_rmse'])} for repeating the last "
        f"value or season. Their 95% intervals held {scores['coverage']:.0%} of the "
        f"{scores['count']:,} observations."
    )


def forecast_table(forecast: Forecast, names: list[str]) -> Table:
    """List a few of the steps ahead, for each of the series called `names`."""
    count, along = len(forecast.x), forecast.spacing.column
    steps = np.unique([0, *(np.arange(1, _MOST_STEPS) * count // (_MOST_STEPS - 1) - 1).clip(0)])
    rows = [
        [position(along, forecast.x[step]), *(at(each, step) for each in forecast.estimates)]
        for step in steps
    ]
    return Table(["", *(f"{name} (95% interval)" for name in names)], rows)
