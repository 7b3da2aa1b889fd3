"""Meeting a mean function: the columns that it reads, whether it is sound, and a rough fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.data.cells import is_missing
from bayesgp.data.columns import Column
from bayesgp.data.frames import select, split_response
from bayesgp.data.kinds import kind_of
from bayesgp.data.table import Data, Schema
from bayesgp.errors import InputError
from bayesgp.model.function import Columns, Function, FunctionError, decoded
from bayesgp.model.priors import Prior
from bayesgp.model.quantiles import quantiles
from bayesgp.model.signal import Signal, SignalAt
from bayesgp.model.signal_search import SignalSearch

_TRIALS = 32
_PROBES = 100
_MOST_ROWS = 4000
"""Enough for a signal that is strong enough to matter to the default priors."""


def usual_values(settings: Sequence[Prior | float], count: int) -> Array:
    """Return the priors' medians, and then rows drawn from within each one's central 95%."""
    scores = np.random.default_rng(0).standard_normal((len(settings), count)).clip(-1.96, 1.96)
    scores[:, 0] = 0
    rows = [
        quantiles(setting).value(own) if isinstance(setting, Prior) else np.full(count, setting)
        for setting, own in zip(settings, scores, strict=True)
    ]
    return np.reshape(rows, (len(settings), count)).T.astype(float)


class _Recorder(Columns):
    """Some rows of a table, each of whose columns is read only if it is asked for."""

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__([], np.empty((min(len(frame), _PROBES), 0)))
        self._frame = frame

    def _missing(self, name: str) -> Any:
        if name not in self._frame:
            raise InputError(
                f"The mean function reads X[{name!r}], but the inputs are "
                f"{list(self._frame.columns[:20])}. The response is not one of them."
            )
        series = select(self._frame, name)
        if (present := series[~is_missing(series)].iloc[:_PROBES]).empty:
            raise InputError(f"The mean function reads column {name!r}, which is empty.")
        column = Column.describe(present, kind_of(series), 0)
        return decoded(column, np.resize(column.encode(present), len(self)))


def columns_read(functions: Sequence[Function], X: Any, y: Any) -> list[str]:
    """Call each function on a few rows, and return the columns that they ask for."""
    if not functions:
        return []
    frame, response, _ = split_response(X, y)
    return _asked_for(functions, frame[~np.asarray(is_missing(response))])


def _asked_for(functions: Sequence[Function], frame: pd.DataFrame) -> list[str]:
    recorder = _Recorder(frame)
    for function in functions if len(recorder) else ():
        for values in usual_values([setting for _, setting in function.parameters], 8):
            # These rows are not the data's own, so a failure means something only later.
            with suppress(FunctionError), np.errstate(all="ignore"):
                function.evaluate(recorder, values)
    return recorder.names


def checked_signal(functions: Sequence[Function], schema: Schema, data: Data) -> Signal:
    """Return the functions as a signal at their priors' medians, unless they are unsound."""
    assert data.table is not None
    names, X = _asked_for(functions, data.table.iloc[data.rows]), data.X
    places = tuple(sorted(map(schema.index, names)))
    settings = [setting for function in functions for _, setting in function.parameters]
    trials = usual_values(settings, _TRIALS)
    points = X[:, list(places)]
    probes = points[_spread_over(points, _PROBES)]
    signal = Signal(
        tuple(functions),
        tuple(schema.columns[place] for place in places),
        places,
        typical=tuple(trials[0].tolist()),
        probes=tuple(map(tuple, probes.tolist())),
    )
    signal.at(X)(trials[0])
    at = SignalAt(signal, points[_spread_over(points, _MOST_ROWS)])
    sound = [theta for theta in trials if at.is_finite(theta)]
    for theta in sound[:3]:
        _require_rowwise(at, theta)
    return signal


def _spread_over(points: Array, count: int) -> Indices:
    """Return at most `count` rows, sorted, and the same whatever their order was."""
    order = np.lexsort([np.zeros(len(points)), *points.T[::-1]])
    if len(order) <= count:
        return order
    # Evenly spaced rows would make a quick cycle look like a slow one.
    return order[np.sort(np.random.default_rng(0).choice(len(order), count, replace=False))]


def _require_rowwise(at: SignalAt, theta: Array) -> None:
    """Refuse a function that would give a new point a value that depends on the other points."""
    whole, count = at(theta), len(at.points)
    rows = np.arange(count // 4, max(count // 2, 1))[::-1]
    try:
        gaps = np.abs(SignalAt(at.signal, at.points[rows])(theta) - whole[rows])
    except FunctionError:
        gaps = np.array([np.inf])
    if gaps.max() > 1e-5 * np.ptp(whole) + 1e-11 * np.abs(whole).max():
        raise InputError(
            f"The mean function {at.signal.name} gives a row another value when it is called with "
            "other rows, so its predictions would be wrong. It must use no random numbers and no "
            "summary such as X['t'].mean(): work that out beforehand, as a fixed number."
        )


def roughly_fitted(signal: Signal, X: Array, z: Array, H: Array) -> Signal:
    """Move a signal's typical values to where it fits z best, beside the columns of H."""
    if not len(signal.free):
        return signal
    points = X[:, list(signal.places)]
    rows = _spread_over(np.column_stack([points, z]), _MOST_ROWS)
    basis = column_basis(H[rows])

    def without_linear(R: Array) -> Array:
        return np.asarray(R - R @ basis @ basis.T)

    search = SignalSearch(SignalAt(signal, points[rows]), without_linear(z[rows]), without_linear)
    if not (optima := search.optima()):
        return signal
    typical, sds = search.theta(optima[0].values), optima[0].sds
    return replace(signal, typical=tuple(typical.tolist()), sds=tuple(sds.tolist()))


def column_basis(H: Array) -> Array:
    """Return orthonormal columns that span those of H."""
    U, sizes, _ = np.linalg.svd(H / (np.linalg.norm(H, axis=0) + 1e-300), full_matrices=False)
    return np.asarray(U[:, sizes > 1e-10])


def level_of(signal: Signal, X: Array) -> tuple[float, float]:
    """Return a signal's usual average over the data under its priors, and its reach from that."""
    points = X[:, list(signal.places)]
    at = SignalAt(signal, points[_spread_over(points, _MOST_ROWS)])
    draws = [at(theta) for theta in usual_values(signal.settings, _TRIALS) if at.is_finite(theta)]
    level = float(np.median(np.mean(draws, axis=1)))
    return level, float(np.median(np.abs(np.array(draws) - level).mean(axis=1)))
