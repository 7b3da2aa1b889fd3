"""Parameters that are answers in themselves: a formula's, a slope, a period or a jump."""

import re
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.kernels import Step
from bayesgp.model.parameters import Role
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.grids import DRAWS
from bayesgp.posterior.draws import Posterior, sampled_scalars
from bayesgp.prediction.quantity import Quantity
from bayesgp.report import words
from bayesgp.report.statements import PROB, Answer, at, listed, position, with_interval

_MOST_NAMED = 6


def with_parameters(answer: Answer, posterior: Posterior) -> Answer:
    """Add them to an answer. A formula's parameters are what it was written for, so come first."""
    model = posterior.model
    further = _slopes(posterior) + _periods(posterior) + _correlations(posterior)
    sentences = answer.sentences + further
    if jumps := _jumps(posterior):
        answer, sentences = replace(answer, heading="The jump"), jumps + sentences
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
    """Say how large each jump is, and where."""
    whole, terms, sentences = Quantity(posterior), posterior.model.covariance.terms, []
    for term in terms:
        factor, *others = term.factors
        if others or not isinstance(factor.kernel, Step):
            continue
        (column,), size = factor.columns, ""
        is_alone = sum(other.name == term.name for other in terms) == 1
        if is_alone and posterior.likelihood.solver.is_exact:
            last, first = (
                {column.name: column.decode(np.array([x]))} for x in (column.high, column.low)
            )
            step = whole.component(term.name)
            jump = Estimate.of(step, step.contrast(last, first, DRAWS), PROB)
            size = f" by {at(jump, 0, named=True)}"
        where = _place(column, posterior.thetas[:, factor.slots.start])
        sentences.append(f"At {where}, {words.link_name(posterior.model)} jumps{size}.")
    return sentences


def _place(column: Column, draws: Array) -> str:
    if not np.ptp(draws):
        return position(column, draws[0])
    if column.kind != "date":
        return f"{column.name} = {_estimate(draws)}"
    ends = np.quantile(draws, [0.5, 0.025, 0.975])
    # A jump between whole days is first seen on the next one.
    ends = np.ceil(ends) if column.gap >= 1 else ends
    return "{} ({} to {})".format(*(position(column, end) for end in ends))


def _correlations(posterior: Posterior) -> list[str]:
    """Say how each pair of outputs moves together."""
    model = posterior.model
    if not any(parameter.role is Role.CORRELATION for parameter in model.parameters):
        return []
    draws = sampled_scalars(model, posterior.theta, posterior.coefficients)
    # With over two outputs the parameters are partial correlations, which are hard to read.
    pairs = {k: v for k, v in draws.items() if re.match(r"\w*(?<!partial_)correlation\b", k)}
    return [f"Between the outputs, {_values(pairs)}."] if pairs else []
