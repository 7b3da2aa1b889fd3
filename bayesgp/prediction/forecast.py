"""Which column of a fit is its time, and the rows at which the next steps are predicted."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp.data.columns import Column
from bayesgp.data.frames import as_frame
from bayesgp.data.spacing import Spacing, spacing_of
from bayesgp.errors import MOST_ASKED, InputError, require_count
from bayesgp.model.model import Model
from bayesgp.posterior.draws import Posterior

CALENDAR = (1.0, 7.0, 365.25)
_YEARS_AHEAD, _STEPS_AHEAD = 6, 24
_FEWEST_STEPS = 8
_LEAST_CROSSED = 0.7
"""A number tells series apart if its values occur at this share of the times, on average."""


def time_column(model: Model, along: str | None = None, given: Any = ()) -> str:
    """Name the column to forecast along: the only date, or the only number that is not `given`."""
    columns = [model.schema.columns[place] for place in model.function_places]
    ordered = [column for column in columns if column.kind != "label"]
    names = [column.name for column in ordered]
    if not names:
        raise InputError("A forecast needs a date or a number as its time, but all are labels.")
    if along is not None:
        if along not in names:
            raise InputError(f"There is no time {along!r} to forecast along. Choose from {names}.")
        return along
    dates = [column.name for column in ordered if column.kind == "date"]
    for candidates in (dates, names, [name for name in names if name not in given]):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"Any of {dates or names} could be the time. Name one as `along`.")


def time_spacing(posterior: Posterior, time: str) -> Spacing:
    """Return the spacing of the column called `time`."""
    schema = posterior.model.schema
    place = schema.index(time)
    return spacing_of(schema.columns[place], posterior.data.X[:, place])


def series_spacing(posterior: Posterior) -> Spacing | None:
    """Return the spacing of the time, if the data are a series that one would want to forecast.

    That is so if f depends on one column of dates, or if its only number is evenly spaced and
    has one observation for each combination of labels at each of several steps.
    """
    columns = [posterior.model.schema.columns[place] for place in posterior.model.function_places]
    dates = [column for column in columns if column.kind == "date"]
    times = dates or [column for column in columns if column.kind == "number"]
    if len(times) != 1 or times[0].is_constant:
        return None
    spacing = time_spacing(posterior, times[0].name)
    is_repeated = len(posterior.likelihood.replicates.sites) < len(posterior.data.y)
    is_long_run = spacing.is_regular and not is_repeated and times[0].distinct >= _FEWEST_STEPS
    return spacing if dates or is_long_run else None


def season_of(spacing: Spacing) -> int:
    """Count the steps in the shortest of a day, a week and a year that holds several, or give 1."""
    if spacing.column.kind != "date" or not spacing.is_regular:
        return 1
    return next((spacing.steps_in(days) for days in CALENDAR if days > 1.9 * spacing.step), 1)


def usual_horizon(spacing: Spacing) -> int:
    """Return a horizon to show and to check: two seasons, or at most a fifth of the record."""
    season = season_of(spacing)
    most = 2 * season if season > 1 else _YEARS_AHEAD if spacing.months else _STEPS_AHEAD
    return max(1, min(most, spacing.column.distinct // 5))


def future_rows(posterior: Posterior, horizon: int, at: Any, along: str | None) -> pd.DataFrame:
    """Return the next `horizon` steps of each series, with the other inputs that they need."""
    require_count(horizon, "horizon", most=MOST_ASKED)
    schema = posterior.model.schema
    given = pd.DataFrame() if at is None else _given(at, schema.names)
    time = time_column(posterior.model, along, list(given))
    spacing = time_spacing(posterior, time)
    steps = spacing.following(horizon)
    if time in given:
        asked = spacing.positions(spacing.column.encode(given[time]))
        if not np.array_equal(np.unique(asked.round(1)), np.arange(1, horizon + 1)):
            raise InputError(
                f"The values of {time!r} in `at` are not the next {horizon} steps, {steps[0]} to "
                f"{steps[-1]}. Leave that column out, or use predict_y for times of your own."
            )
        return given
    if at is not None and len(given) not in (1, horizon):
        raise InputError(
            f"`at` has {len(given)} rows. Give one for all steps, or one for each of {horizon}."
        )
    series = _series(posterior, time, given)
    require_count(horizon * len(series), "horizon × series", most=MOST_ASKED)
    step = np.tile(np.arange(horizon), len(series))
    parts = [pd.DataFrame({time: steps[step]}), series.loc[series.index.repeat(horizon)]]
    if at is not None:
        parts.append(given.iloc[step % len(given)])
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _given(at: Any, names: list[str]) -> pd.DataFrame:
    frame, _ = as_frame(at)
    if not (known := [name for name in frame if name in names]):
        raise InputError(f"`at` has the columns {list(frame)}, but the model uses {names}.")
    return frame[known]


def series_keys(posterior: Posterior, time: str) -> list[str]:
    """Name the columns that tell series apart: labels, and numbers with a series at each value."""
    columns, coded = _other_inputs(posterior.model, time), _coded(posterior)
    keys = [column.name for column in columns if column.levels]

    def distinct(*names: str) -> int:
        return len(coded[list(names)].drop_duplicates())

    finest_first = sorted(columns, key=lambda column: (-column.distinct, column.name))
    for name in (column.name for column in finest_first if not column.levels):
        pairs = distinct(time, name)
        is_crossed = pairs >= _LEAST_CROSSED * distinct(time) * distinct(name)
        if is_crossed and distinct(time, name, *keys) > distinct(time, *keys):
            keys.append(name)
    return keys


def _other_inputs(model: Model, time: str) -> list[Column]:
    """Return the columns besides the time that a new observation depends on."""
    sizes = [model.family_place] if model.family.is_discrete and model.family.column else []
    needed = {*model.function_places, *model.noise_places, *sizes}
    return [c for place, c in enumerate(model.schema.columns) if place in needed and c.name != time]


def _coded(posterior: Posterior) -> pd.DataFrame:
    return pd.DataFrame(posterior.data.X, columns=posterior.model.schema.names)


def _series(posterior: Posterior, time: str, given: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each series, with the inputs that never change within it."""
    columns, coded = _other_inputs(posterior.model, time), _coded(posterior)
    keys = series_keys(posterior, time)
    for column in (column for column in columns if column.name in keys and column.name in given):
        # One subject has one treatment: naming the first must not bring in all of the second.
        codes = column.encode(given[column.name])
        if len(set(codes)) == 1 and (own := coded[column.name] == codes[0]).any():
            coded = coded[own]
    columns = [column for column in columns if column.name not in given]
    groups = coded.groupby([name for name in keys if name not in given] or np.zeros(len(coded)))
    if unknown := [column.name for column in columns if groups[column.name].nunique().max() > 1]:
        example = ", ".join(f"{name!r}: …" for name in unknown)
        raise InputError(
            f"The forecast also depends on {unknown}, whose future values are not known. Give "
            f"them as at={{{example}}}: one value for all steps, or one for each."
        )
    firsts = groups.head(1).sort_values([column.name for column in columns])
    return pd.DataFrame(
        {c.name: c.decode(firsts[c.name].to_numpy()) for c in columns}, range(len(firsts))
    )
