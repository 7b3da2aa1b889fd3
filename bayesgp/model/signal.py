"""The sum of a model's mean functions, tied to its columns and to the first elements of theta."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.model.function import Columns, Function, FunctionError
from bayesgp.model.priors import Prior
from bayesgp.model.quantiles import Quantiles, quantiles

_STEP = 1e-5
"""For a derivative in a parameter, as a share of its prior's width."""
_MOST_BEND = 3e-3
_STENCIL = np.array([[-2.0, -1, 1, 2], [1 / 12, -8 / 12, 8 / 12, -1 / 12]])
"""The nodes and the weights of a derivative along a column, to fourth order."""
_DETAIL_POINTS = 8192
_FINEST_DETAIL = 1 / 250


@dataclass(frozen=True)
class Signal:
    """`functions` of the `columns` at `places` in X.

    `typical` holds values of all their parameters that roughly fit the training data, and `sds` how
    well that fixes the free ones. `probes` are some training rows of those columns.
    """

    functions: tuple[Function, ...] = field(hash=False)
    columns: tuple[Column, ...]
    places: tuple[int, ...]
    typical: tuple[float, ...]
    probes: tuple[tuple[float, ...], ...] = field(compare=False)
    sds: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        """What the functions are called."""
        return " + ".join(function.name for function in self.functions)

    @cached_property
    def settings(self) -> list[Prior | float]:
        """The prior or the value of each parameter."""
        return [setting for function in self.functions for _, setting in function.parameters]

    @cached_property
    def free(self) -> Indices:
        """The parameters that are sampled."""
        return np.flatnonzero([isinstance(setting, Prior) for setting in self.settings])

    @property
    def priors(self) -> dict[int, Quantiles]:
        """The prior of each of those."""
        return {i: quantiles(s) for i, s in enumerate(self.settings) if isinstance(s, Prior)}

    def at(self, X: Array) -> "SignalAt":
        """Prepare it for the points X (m, d)."""
        return SignalAt(self, X[:, list(self.places)])

    def values(self, X: Array, theta: Array, along: tuple[int, ...] = ()) -> Array:
        """Return it at points (..., d), differentiated `along` some columns."""
        if not set(along) <= set(self.places):
            return np.zeros(X.shape[:-1])
        flat = X.reshape(-1, X.shape[-1])
        return self._differentiated(flat, theta, along).reshape(X.shape[:-1])

    def _differentiated(self, X: Array, theta: Array, along: tuple[int, ...]) -> Array:
        if not along:
            return self.at(X)(theta)
        place, step = along[0], self._steps(X, along[0])

        def slope(shift: Array | float) -> Array:
            points = np.tile(X, (len(_STENCIL[0]), 1, 1))
            points[..., place] += step * (_STENCIL[0, :, None] + shift)
            return np.asarray(_STENCIL[1] @ self.values(points, theta, along[1:]) / step)

        try:
            return slope(0.0)
        except FunctionError:
            # It may end where the data do, as a dose's power does at zero. So come from inside.
            inward = np.where(X[:, place] < self.columns[self.places.index(place)].mean, 5.0, -5.0)
            return 3 * (slope(inward) - slope(2 * inward)) + slope(3 * inward)

    def _steps(self, X: Array, place: int) -> Array:
        """Return a step for each point, well below the finest detail that the data could show."""
        column, x = self.columns[self.places.index(place)], X[:, place]
        span = column.span or abs(column.mean) or 1.0
        step = np.full(len(x), np.clip(column.gap / 100, 1e-7 * span, 1e-4 * span))
        if column.low > 0:  # It may be a function of the logarithm.
            step = np.clip(np.maximum(x, column.low) / 100, 1e-10 * span, step)
        # A power of two is added to x without rounding.
        return np.asarray(2 ** np.floor(np.log2(np.maximum(step, 64 * np.spacing(np.abs(x))))))

    def detail(self, theta: Array, place: int) -> float:
        """Return the size of its features along a column: its range over its steepest slope."""
        if place not in self.places or self.columns[self.places.index(place)].levels:
            return np.inf
        own = self.places.index(place)
        column, points = self.columns[own], np.tile(self.probes[0], (_DETAIL_POINTS, 1))
        points[:, own] = np.linspace(column.low, column.high, _DETAIL_POINTS)
        try:
            values = SignalAt(self, points)(theta)
        except FunctionError:  # It need not be defined between the data.
            return np.inf
        if not (steepest := np.abs(np.diff(values)).max()):
            return np.inf
        return float(column.span * max(np.ptp(values) / steepest / _DETAIL_POINTS, _FINEST_DETAIL))


class SignalAt:
    """The signal at m points, as a function of theta. `points` has only the signal's columns."""

    def __init__(self, signal: Signal, points: Array) -> None:
        self.signal, self.points = signal, points
        self._X, self._priors = Columns(signal.columns, points), signal.priors
        ends = np.cumsum([len(function.parameters) for function in signal.functions]).tolist()
        self._slots = list(map(slice, [0, *ends], ends))

    def __call__(self, theta: Array) -> Array:
        """Return its (m,) values, or raise `FunctionError`."""
        with np.errstate(all="ignore"):
            return self._total(theta)

    def is_finite(self, theta: Array) -> bool:
        """Say whether it has values. An overflow only means a bad fit: any other failure raises."""
        overflows: list[str] = []
        try:
            with np.errstate(
                all="ignore", over="call", call=lambda kind, _: overflows.append(kind)
            ):
                self._total(theta)
        except FunctionError as error:
            if overflows or isinstance(error.__cause__, OverflowError):
                return False
            raise
        return True

    def _total(self, theta: Array) -> Array:
        parts = [
            function.evaluate(self._X, theta[slots])
            for function, slots in zip(self.signal.functions, self._slots, strict=True)
        ]
        return sum(parts[1:], parts[0])

    def jacobian(self, theta: Array, here: Array, slots: Indices) -> Array:
        """Return the (slots, m) derivatives in some free parameters, given the values `here`."""
        rows = [self._derivative(theta, here, slot) for slot in slots]
        return np.reshape(rows, (len(slots), len(here)))

    def _derivative(self, theta: Array, here: Array, slot: int) -> Array:
        value, prior, moved = theta[slot], self._priors[slot], theta.copy()
        width = min(float(prior.width(value)), value if prior.is_positive else np.inf)
        least, slope = 64 * np.spacing(abs(value)), None
        # The effect of a period adds up over all the cycles, so it may need a far smaller step.
        for step in (max(_STEP * width * share, least) for share in (1, 1e-2, 1e-4, 1e-6)):
            moved[slot] = high = value + step
            up = self(moved)
            moved[slot] = low = value - step
            change = up - (down := self(moved))
            bend, size = up + down - 2 * here, change @ change
            if slope is None or size:
                slope = change / (high - low)
            if bend @ bend <= _MOST_BEND**2 * size + 1e-29 * (here @ here):
                break
        assert slope is not None
        return np.asarray(slope)
