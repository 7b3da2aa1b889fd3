"""Leave-future-out: forecasts from past origins, each made from the rows up to it alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.card import counted
from bayesgp.checks.afresh import afresh, carried_on, inputs_at, without_data_warnings
from bayesgp.data.spacing import Spacing
from bayesgp.errors import InputError, require_count
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import (
    season_of,
    series_keys,
    series_spacing,
    time_column,
    time_spacing,
    usual_horizon,
)
from bayesgp.prediction.quantity import Quantity
from bayesgp.runtime.cores import parallel_map
from bayesgp.runtime.progress import progress_bar
from bayesgp.solvers.choice import EXACT

FEWEST_TIMES = 8
"""An origin has at least this many times up to it, and half of all."""
FEWEST_ORIGINS, FEWEST_FORECASTS, MOST_ORIGINS = 4, 12, 1000
MOST_UNASKED_ROWS = 20_000
_FEWEST_ROWS_TO_CARRY, _MOST_GROWTH = 1000, 1.05
"""So few more rows hardly move theta, so an origin keeps the model and the draws of one before."""


@dataclass(frozen=True, eq=False)
class Backtest:
    """Past forecasts along the column of `spacing`.

    `forecasts` has a row for each origin and each observation within `horizon` steps of it:
    `origin`, `step`, `row` (its place in the data), `time`, `observed`, the forecast's `mean`,
    `median`, `lower` and `upper` (95%), `naive`, `log_density` and `covered`.
    """

    spacing: Spacing
    horizon: int
    forecasts: pd.DataFrame

    @property
    def words(self) -> str:
        """How far ahead the forecasts went, and from how many origins."""
        spacing, origins = self.spacing, self.forecasts["origin"].nunique()
        unit = "" if spacing.column.in_days else f" in {spacing.column.name!r}"
        steps = f"{counted(self.horizon, 'step')} of {spacing.words}{unit}"
        return f"{steps} from {counted(origins, 'past origin')}"

    @cached_property
    def table(self) -> pd.DataFrame:
        """The scores at each step. A step at which nothing was observed has none."""
        steps = self.forecasts.groupby("step")
        table = pd.DataFrame([summarised(rows) for _, rows in steps], list(steps.groups))
        table = table.reindex(pd.RangeIndex(1, self.horizon + 1, name="step"))
        return table.fillna({"count": 0}).astype({"count": int})


def summarised(forecasts: pd.DataFrame) -> dict[str, float]:
    """Summarise some of a backtest's forecasts."""
    # Heavy tails past a transform have no mean.
    point = forecasts["mean"].where(np.isfinite(forecasts["mean"]), forecasts["median"])
    return {
        "rmse": ((forecasts["observed"] - point) ** 2).mean() ** 0.5,
        "naive_rmse": ((forecasts["observed"] - forecasts["naive"]) ** 2).mean() ** 0.5,
        "coverage": forecasts["covered"].mean(),
        "log_density": forecasts["log_density"].mean(),
        "count": len(forecasts),
    }


def backtest(
    posterior: Posterior, horizon: int, origins: int | None = None, along: str | None = None
) -> Backtest:
    """Forecast `horizon` steps from each origin. The result is computed once."""
    posterior.require_whole_model("A backtest")
    require_count(horizon, "horizon")
    if origins is None:
        origins = max(FEWEST_ORIGINS, -(-FEWEST_FORECASTS // horizon))
    require_count(origins, "origins", most=MOST_ORIGINS)
    time = time_column(posterior.model, along)
    spacing = time_spacing(posterior, time)
    if (key := ("backtest", time, int(horizon), int(origins))) not in posterior.memo:
        posterior.memo[key] = _forecasts(posterior, spacing, horizon, origins)
    forecasts = pd.DataFrame(posterior.memo[key])
    origin, when = (
        inputs_at(posterior, forecasts[rows].to_numpy())[spacing.column.name].array
        for rows in ("origin", "row")
    )
    return Backtest(spacing, horizon, forecasts.assign(origin=origin, time=when))


def usual_backtest(posterior: Posterior) -> Backtest | None:
    """Return the backtest that the verdict, the plot and the report share, if there can be one."""
    return _usual(posterior)[0]


def obstacle(posterior: Posterior) -> str:
    """Say why there is no usual backtest, or nothing if there is one."""
    return _usual(posterior)[1]


def _usual(posterior: Posterior) -> tuple[Backtest | None, str]:
    if (spacing := series_spacing(posterior)) is None:
        return None, "The data are not a series."
    if len(posterior.data.y) > MOST_UNASKED_ROWS or not posterior.likelihood.solver.is_exact:
        return None, "A large or approximate fit is backtested only by fit.backtest(horizon)."
    if "no backtest" not in posterior.memo:
        try:
            return backtest(posterior, usual_horizon(spacing), along=spacing.column.name), ""
        except InputError as error:
            posterior.memo["no backtest"] = str(error)
    return None, posterior.memo["no backtest"]


def _forecasts(
    posterior: Posterior, spacing: Spacing, horizon: int, count: int
) -> dict[str, Array]:
    """Return the columns of `Backtest.forecasts` as numbers, with a row of the data as origin."""
    times = posterior.data.X[:, posterior.model.schema.index(spacing.column.name)]
    positions, likelihood = spacing.positions(times), posterior.likelihood
    origins = _origins(times, positions, horizon, count)
    reasons = dict.fromkeys(origins, f"Nothing was observed within {horizon} steps of an origin.")
    progress = progress_bar("Backtesting", len(origins), posterior.record.progress)
    runs = _runs(times, origins)
    solver, cores = EXACT if likelihood.solver.is_exact else "auto", likelihood.cores // len(runs)

    def forecasts(run: list[int]) -> list[pd.DataFrame]:
        fits: list[Posterior] = []

        def fitted(past: Indices) -> Posterior:
            if fits and (carried := carried_on(posterior, fits[-1], past)):
                return carried
            fits.append(
                afresh(posterior, posterior.model.asked, past, solver, cores or 1).posterior
            )
            return fits[-1]

        return [forecast(origin, fitted) for origin in run]

    def forecast(origin: int, fitted: Callable[[Indices], Posterior]) -> pd.DataFrame:
        past, offsets = np.flatnonzero(times <= times[origin]), positions - positions[origin]
        steps = np.maximum(offsets.round(), 1).astype(int)
        ahead = np.flatnonzero((times > times[origin]) & (steps <= horizon))
        naive = _naive(posterior, spacing, offsets, past, ahead)
        # A label that has not been seen yet has no forecast.
        ahead, naive = ahead[~np.isnan(naive)], naive[~np.isnan(naive)]
        where = {"origin": origin, "step": steps[ahead], "row": ahead}
        try:
            results = _scored(posterior, fitted(past), ahead) if len(ahead) else {}
        except InputError as error:  # Nobody could have forecast from there: say, all is zero.
            when = inputs_at(posterior, np.array([origin]))[spacing.column.name]
            reasons[origin] = f"The rows up to {when[0]} cannot be fitted. {error}"
            results = {}
        bar.update()
        return pd.DataFrame(where | results | {"naive": naive} if results else {})

    with progress as bar, without_data_warnings():
        made = parallel_map(forecasts, runs, likelihood.cores, likelihood.solver.seconds)
    if not (frames := [frame for run in made for frame in run if len(frame)]):
        raise InputError(reasons[origins[-1]])
    return {str(name): values.to_numpy() for name, values in pd.concat(frames).items()}


def _origins(times: Array, positions: Array, horizon: int, count: int) -> list[int]:
    """Return a row at each origin: the latest ones whose forecasts do not overlap, if they fit."""
    _, rows = np.unique(times, return_index=True)
    first = max(FEWEST_TIMES, (len(rows) + 1) // 2) - 1
    if first >= len(rows) - 1:
        raise InputError(f"A backtest needs over {FEWEST_TIMES} times, but there are {len(rows)}.")
    room = int(np.round(-positions[rows[first]]))
    if horizon > room:
        raise InputError(
            f"A backtest fits to at least {first + 1} of the {len(rows)} times, which leaves "
            f"{room} steps to forecast. Ask for a horizon of at most that, not {horizon}."
        )
    # One step more than the horizon, so that a step does not always fall in the same season.
    stride = horizon + (horizon > 1)
    wanted = np.linspace(-min(room, horizon + stride * (count - 1)), -horizon, count)
    places = positions[rows].searchsorted(wanted + 0.5, side="left") - 1
    return [int(row) for row in rows[np.unique(np.clip(places, first, len(rows) - 2))]]


def _runs(times: Array, origins: list[int]) -> list[list[int]]:
    """Group the origins that can share the fit of the earliest among them."""
    runs: list[list[int]] = []
    first = 0
    for origin in origins:
        rows = int(np.sum(times <= times[origin]))
        if first < _FEWEST_ROWS_TO_CARRY or rows > _MOST_GROWTH * first:
            runs.append([])
            first = rows
        runs[-1].append(origin)
    return runs


def _scored(posterior: Posterior, earlier: Posterior, ahead: Indices) -> dict[str, Array]:
    """Score an `earlier` fit's forecast of the rows `ahead`."""
    y = posterior.data.y[ahead]
    forecast = Quantity(earlier).predict(inputs_at(posterior, ahead), noisy=True)
    lower, median, upper = forecast.quantile([0.025, 0.5, 0.975])
    side = censoring(posterior)[ahead]
    return {
        "observed": np.where(side == 0, y, np.nan),
        "mean": forecast.mean,
        "median": median,
        "lower": lower,
        "upper": upper,
        "log_density": forecast.log_density(y),
        "covered": ((lower <= y) | (side > 0)) & ((y <= upper) | (side < 0)),
    }


def censoring(posterior: Posterior) -> Array:
    """Return for each row −1 if the value is below y, 1 if it is above, and otherwise 0."""
    model, X = posterior.model, posterior.data.X
    if model.family.is_discrete or model.family_place is None:
        return np.zeros(len(X))
    return X[:, model.family_place]


def _naive(
    posterior: Posterior, spacing: Spacing, positions: Array, past: Indices, ahead: Indices
) -> Array:
    """Repeat each series' last value, or its last season if that would have done better so far.

    `positions` count steps from the origin. A series with no past gets NaN.
    """
    model, data, season = posterior.model, posterior.data, season_of(spacing)
    size = np.broadcast_to(
        model.family.size(model.given(posterior.thetas[0], X=data.X)), len(data.y)
    )
    keys = list(map(model.schema.index, series_keys(posterior, spacing.column.name)))
    keys = [place for place in keys if place in model.function_places]
    series = np.unique(data.X[:, keys], axis=0, return_inverse=True)[1] if keys else 0
    table = pd.DataFrame({"series": series, "step": positions.round(), "rate": data.y / size})
    history = table.iloc[past].groupby(["series", "step"])["rate"].mean()

    def earlier(rows: Indices, lags: Array | Indices | int) -> Array:
        keys = [table["series"].to_numpy()[rows], table["step"].to_numpy()[rows] - lags]
        return np.asarray(history.reindex(pd.MultiIndex.from_arrays(keys)))

    def past_error(lags: Array | Indices | int) -> float:
        return float(((table["rate"].iloc[past] - earlier(past, lags)) ** 2).mean())

    naive = history.groupby("series").last().reindex(table["series"].iloc[ahead]).to_numpy()
    # Within one season, the last value is on average half a season old.
    if season > 1 and past_error(season) < past_error(1 + np.arange(len(past)) % season):
        seasonal = earlier(ahead, season * np.ceil(positions[ahead].round() / season))
        naive = np.where(np.isnan(seasonal), naive, seasonal)
    return np.asarray(naive * size[ahead])
