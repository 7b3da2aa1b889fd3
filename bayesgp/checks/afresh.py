"""Fitting a model from the start to some of a fit's rows, as if they were all that the user had."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgp.arrays import Indices
from bayesgp.choosing.choose import settle
from bayesgp.data.kinds import kind_of
from bayesgp.data.table import Data
from bayesgp.errors import DataWarning, InputError
from bayesgp.fitting.infer import prepare
from bayesgp.fitting.sketch import Sketch, sketch
from bayesgp.model.families import Bernoulli
from bayesgp.model.model import Model
from bayesgp.model.specification import Specification
from bayesgp.posterior.draws import Posterior
from bayesgp.solvers.choice import PRACTICAL_DENSE


def inputs_at(posterior: Posterior, rows: Indices) -> pd.DataFrame:
    """Return training inputs in a form that is read as the user's own table was."""
    schema, given = posterior.model.schema, posterior.data.table
    table = schema.decode(posterior.data.X[rows])
    for column in schema.columns:
        values = table[column.name]
        if column.levels and given is not None and kind_of(given[column.name]) == "number":
            # That whole numbers are labels is a choice too, so it has to be made again.
            table[column.name] = given[column.name].array[posterior.data.rows[rows]]
        elif column.levels:
            table[column.name] = values.astype("category")
        elif column.zone:
            table[column.name] = values.dt.tz_convert(column.zone)
        elif column.in_days and column.kind != "date":
            table[column.name] = pd.to_timedelta(values, unit="D")
    return table


def afresh(
    posterior: Posterior, asked: Specification, rows: Indices, solver: str, cores: int = 1
) -> Sketch:
    """Make every choice and default prior of `asked` from `rows` alone, and fit it to them."""
    return sketch(*_settled(posterior, asked, rows), solver, posterior.record.seed, cores)


def carried_on(posterior: Posterior, earlier: Posterior, rows: Indices) -> Posterior | None:
    """Condition a fit to fewer rows on `rows`, with the same draws, if they can take its model."""
    if earlier.cavities or not earlier.likelihood.solver.is_exact:
        return None
    try:
        model, data = _settled(posterior, earlier.model.written, rows)
        likelihood = prepare(model, data, earlier.record.solver, earlier.record.cores)
    except InputError:
        return None
    if model.labels != earlier.model.labels:
        return None
    theta = np.where(np.isnan(model.fixed), earlier.theta, model.fixed)
    return replace(earlier, model=model, data=data, theta=theta).using(likelihood)


def _settled(posterior: Posterior, asked: Specification, rows: Indices) -> tuple[Model, Data]:
    model = posterior.model
    values = posterior.data.y[rows].astype(bool if isinstance(model.family, Bernoulli) else float)
    y = pd.Series(values, name=model.schema.response.name)
    # A part of large data must not be given a model that only the dense solver can take.
    limit = posterior.record.solver if len(posterior.data.y) > PRACTICAL_DENSE else "auto"
    return settle(asked, inputs_at(posterior, rows), y, limit)[:2]


def without_data_warnings() -> warnings.catch_warnings:
    """Keep quiet about the data, of which the user was warned when they were first fitted."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)
