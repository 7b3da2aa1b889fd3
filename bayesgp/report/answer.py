"""The answer with which a report opens: whichever the design asks for."""

from dataclasses import replace

import numpy as np

from bayesgp.checks.backtest import usual_backtest
from bayesgp.plots import curves, grids, maps
from bayesgp.plots.cases import Cases
from bayesgp.plots.design import Curve, Design, Inputs, Map, Series, Treatments, are_crossed
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.series import Record
from bayesgp.plots.treatments import Comparison
from bayesgp.prediction.quantity import Quantity
from bayesgp.report import along, comparison, inputs
from bayesgp.report.stated import with_parameters
from bayesgp.report.statements import PROB, Answer, at, listed, position


def answer(whole: Quantity, design: Design, cases: Cases) -> Answer:
    """Return the comparison, the map, the forecast, the curve, or the inputs that matter."""
    return with_parameters(_of_design(whole, design, cases), whole.posterior)


def _of_design(whole: Quantity, design: Design, cases: Cases) -> Answer:
    match design:
        case Treatments():
            return _of_treatments(Comparison(whole, design, cases, None, PROB))
        case Series():
            return along.answer(Record(whole, design, cases, None, PROB))
        case Curve(column) if whole.columns == [column.name] and not column.levels:
            return along.answer(Record(whole, Series(column), cases, None, PROB))
        case Curve() if are_crossed([c for c in grids.columns_of(whole) if c.levels], cases):
            return inputs.answer(whole)
        case Curve():
            return _of_groups(whole, design, cases)
        case Map():
            return _of_map(maps.Surface(whole, design, cases))
        case Inputs():
            return inputs.answer(whole)


def _of_treatments(compared: Comparison) -> Answer:
    """Compare the groups, and if each is a series, forecast them too."""
    found = comparison.answer(compared)
    if (forecast := compared.forecast) is None:
        return found
    past = usual_backtest(compared.quantity.posterior)
    names = [f"Forecast for {compared.name(i)}" for i in range(len(compared.treatments))]
    return replace(
        found,
        sentences=[*found.sentences, *([along.track_record(past)] if past else [])],
        tables=[*found.tables, along.forecast_table(forecast, names)],
    )


def _of_groups(whole: Quantity, design: Curve, cases: Cases) -> Answer:
    """Describe one typical group's curve, or the groups' levels if there is no curve."""
    column, held = design.along, cases.typical({}, [design.along.name])
    x = grids.along(whole, column, 40, (column.low, column.high))
    prediction = whole.predict(cases.inputs({column.name: x}, held), grids.DRAWS)
    sentences = [along.course(whole.name, column, x, Estimate.of(whole, prediction, PROB))]
    moving = [column.name, *cases.followers(column.name, whole.columns)]
    if words := cases.plain_words(held, [name for name in whole.columns if name not in moving]):
        sentences.append(f"That is with {words}.")
    if len(x) < len(column.levels):
        sentences.append(f"Only the first {len(x)} of {len(column.levels):,} groups are described.")
    figure = curves.curve(whole, column, cases, None, PROB)
    return Answer("The groups", sentences, figure, along.CAPTION.format(whole.name))


def _of_map(surface: maps.Surface) -> Answer:
    """Say where the surface is highest and lowest, among the data."""
    whole, design = surface.quantity, surface.design
    estimate = Estimate.of(whole, surface.prediction, PROB)
    cells = np.flatnonzero(~surface.far | surface.far.all())
    low, high = cells[np.argsort(estimate.centre[cells])[[0, -1]]]

    def place(cell: int) -> str:
        row = surface.prediction.inputs.iloc[[cell]]
        pair = design.across, design.up
        return ", ".join(position(c, c.encode(row[c.name])[0]) for c in pair)

    sentences = [
        f"The highest {whole.name} on the map is {at(estimate, high, named=True)}, near "
        f"{place(high)}. The lowest is {at(estimate, low)}, near {place(low)}."
    ]
    if estimate.lower[cells].max() <= estimate.upper[cells].min():
        sentences.append("The intervals overlap everywhere.")
    if surface.held:
        sentences.append(f"That is with {surface.held}.")
    caption = f"The estimate of {whole.name} without noise, and its uncertainty."
    if surface.interpolated:
        caption += (
            f" The map interpolates {listed(surface.interpolated)} between the observations, and "
            "its uncertainty leaves out the error in that. If you have them on a grid, use "
            "fit.plot(covariates=grid)."
        )
    heading = "The map" if design.unit else "The surface"
    others = [c for c in curves.by_relevance(whole) if c not in (design.across, design.up)]
    return Answer(heading, sentences, maps.maps(surface), caption, slices=others)
