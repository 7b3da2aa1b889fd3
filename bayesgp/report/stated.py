"""Parameters that are answers in themselves: a formula's, a slope, a period or a jump."""

import re
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.parameters import Role
from bayesgp.plots.cases import written
from bayesgp.posterior.draws import Posterior, sampled_scalars
from bayesgp.report import words
from bayesgp.report.statements import Answer, listed, with_interval

_MOST_NAMED = 6


def with_parameters(answer: Answer, posterior: Posterior) -> Answer:
    """Add them to an answer. A formula's parameters are what it was written for, so come first."""
    model = posterior.model
    sentences = [
        *answer.sentences,
        *_slopes(posterior),
        *_periods(posterior),
        *_correlations(posterior),
    ]
    sentences = [*_jumps(posterior), *sentences]
    if others := posterior.surroundings:
        own = others.labelled({}, others.reported)
        sentences += [f"In the rest of the model, {_values(own)}."] if own else []
    formula = {
        model.labels[s]: posterior.theta[..., s] for s in model.signal_slots if s in model.free
    }
    if model.mean.signal is None or not formula:
        return replace(answer, sentences=sentences)
    sentence = f"In the formula {model.mean.signal.name}, {_values(formula)}."
    return replace(answer, heading="The formula", sentences=[sentence, *sentences])


def _estimate(draws: Array, named: bool = False) -> str:
    lower, centre, upper = np.quantile(draws, [0.025, 0.5, 0.975])
    return with_interval(centre, lower, upper, named)


def _values(draws: dict[str, Array]) -> str:
    phrases = [
        f"{name} is {_estimate(values, named=not number)}"
        for number, (name, values) in enumerate(list(draws.items())[:_MOST_NAMED])
    ]
    more = len(draws) - _MOST_NAMED
    return listed(phrases) + f"; the table of parameters has {more} more" * (more > 0)


def _slopes(posterior: Posterior) -> list[str]:
    model = posterior.model
    draws = sampled_scalars(model, posterior.theta, posterior.coefficients)
    terms = [term for term in model.mean.terms if term.size]
    phrases = [
        f"{_estimate(draws[variable.name])} for each "
        + ("day of " if term.column.in_days else "unit of ")
        + term.column.name
        for term, variable in zip(terms, model.coefficient_variables[1:], strict=True)
        # Where a kernel has the column too, the slope is only a part of its effect.
        if variable.name in draws and term.place not in model.covariance.places
    ]
    if not 0 < len(phrases) <= _MOST_NAMED:
        return []
    return [f"With all else the same, {words.link_name(model)} changes by {listed(phrases)}."]


def _periods(posterior: Posterior) -> list[str]:
    periods = [p for p in posterior.model.parameters if p.role is Role.PERIOD and p.is_free]
    return [
        f"The {period.name.replace('_', ' ')} is {_estimate(posterior.theta[..., period.start])} "
        + ("days." if period.columns[0].in_days else f"in units of {period.columns[0].name}.")
        for period in periods
    ]


def _jumps(posterior: Posterior) -> list[str]:
    """Say where each jump is, in its column's own terms."""
    sentences = []
    for place in (p for p in posterior.model.parameters if p.role is Role.PLACE and p.is_free):
        (column,), draws = place.columns, posterior.theta[..., place.start]
        if column.kind == "date":
            ends = np.quantile(draws, [0.5, 0.025, 0.975])
            # A jump between whole days is first seen on the next one.
            ends = np.ceil(ends) if column.gap >= 1 else np.round(ends * 1440) / 1440
            middle, first, last = (written(column, date) for date in column.decode(ends))
            where = f"{middle} (95% interval {first} to {last})"
        else:
            where = f"{column.name} = {_estimate(draws, named=True)}"
        sentences.append(f"If there is a jump, it comes at {where}.")
    return sentences


def _correlations(posterior: Posterior) -> list[str]:
    """Say how each pair of outputs moves together."""
    model = posterior.model
    if not any(parameter.role is Role.CORRELATION for parameter in model.parameters):
        return []
    draws = sampled_scalars(model, posterior.theta, posterior.coefficients)
    # With over two outputs the parameters are partial correlations, which are hard to read.
    pairs = {k: v for k, v in draws.items() if re.match(r"\w*(?<!partial_)correlation\b", k)}
    return [f"Between the outputs, {_values(pairs)}."] if pairs else []
