"""The answer with which a report opens: whichever the design asks for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgp.checks.backtest import usual_backtest
from bayesgp.plots import curves, grids, maps
from bayesgp.plots.cases import Cases
from bayesgp.plots.comparison import Comparison
from bayesgp.plots.design import Curve, Design, Inputs, Map, Series, Treatments, are_crossed
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.series import Record
from bayesgp.prediction.quantity import Quantity
from bayesgp.report import along, comparison, inputs
from bayesgp.report.stated import with_parameters
from bayesgp.report.statements import PROB, Answer, at, listed, position

_MOST_DESCRIBED = 3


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
    """Describe the curves of the first few groups, or the groups' levels if there is no curve."""
    column = design.along
    moving = [column.name, *cases.followers(column.name, whole.columns)]
    others = [other for other in grids.columns_of(whole) if other.name not in moving]
    labels = [other.name for other in others if other.levels]
    groups = cases.groups(labels, _MOST_DESCRIBED)[0] if labels else [{}]
    helds = [cases.typical(group, [column.name]) for group in groups]
    x = grids.along(whole, column, 40, (column.low, column.high))
    frame = pd.concat([cases.inputs({column.name: x}, held) for held in helds], ignore_index=True)
    estimates = Estimate.of(whole, whole.predict(frame, grids.DRAWS), PROB).split(len(helds))
    sentences = []
    for held, estimate in zip(helds, estimates, strict=True):
        words = cases.plain_words(held, [other.name for other in others])
        name = f"{whole.name} with {words}" if words else whole.name
        sentences.append(along.course(name, column, x, estimate, cases))
    if len(x) < len(column.levels):
        sentences.append(f"Only the first {len(x)} of {len(column.levels):,} groups are described.")
    figure = curves.curve(whole, column, cases, None, PROB)
    return Answer("The groups", sentences, figure, along.CAPTION.format(whole.name))


def _of_map(surface: maps.Surface) -> Answer:
    """Say where the surface is highest and lowest, among the data."""
    whole, design = surface.quantity, surface.design
    estimate = Estimate.of(whole, surface.prediction, PROB)
    # Between places there may be sea, but a surface's peak may well lie between its design points.
    cells = surface.sampled if design.unit else np.flatnonzero(~surface.far | surface.far.all())
    low, high = cells[np.argsort(estimate.centre[cells])[[0, -1]]]

    def place(cell: int) -> str:
        row = surface.prediction.inputs.iloc[[cell]]
        pair = design.across, design.up
        return ", ".join(position(c, c.encode(row[c.name])[0]) for c in pair)

    sentences = [
        f"Among the data, the estimate of {whole.name} is highest near {place(high)}, where it "
        f"is {at(estimate, high, named=True)}, and lowest near {place(low)}, where it is "
        f"{at(estimate, low)}."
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
