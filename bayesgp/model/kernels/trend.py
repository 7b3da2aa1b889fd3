"""A level that wanders and a slope that persists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.kernels.base import LARGEST_EXPONENT, Elementary, Pullback
from bayesgp.model.kernels.finite import Linear
from bayesgp.model.kernels.markov import Damped, Markov
from bayesgp.model.parameters import IN_UNIT, Role
from bayesgp.model.priors import Duration, Setting, as_number, check_setting

REACH = 50.0
"""A trend forgets its level over this many spans. No forecast notices, and it makes the kernel
stationary, so that it needs no origin and every solver can take it."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Wander(Elementary):
    """The integral of a slope that forgets itself over `memory`.

    With b = 1/(REACH · span), it is an overdamped oscillator whose rates are b and b + 1/memory.
    It is scaled so that it changes by about its amplitude across `span`, whatever the memory.
    """

    memory: Setting = None
    span: float | Duration | None = None

    one_column = True
    smoothness = 1
    formula = "an integrated Ornstein–Uhlenbeck slope"
    meaning = "a level that wanders along"

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.abs(a - b)

    def constants(self, values: Array) -> tuple[float, float, float]:
        """Return the memory, the slow rate b, and the variance for an amplitude of one."""
        memory = values[0] if self.shape else as_number(self.memory, "The memory")
        span = as_number(self.span, "The span")
        return memory, 1 / (REACH * span), REACH * (0.5 + memory / span)

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        memory, slow, variance = self.constants(values)
        x = np.minimum(separation[0] / memory, LARGEST_EXPONENT)
        forgotten = -np.expm1(-x)
        envelope = variance * np.exp(np.maximum(-slow * separation[0], -LARGEST_EXPONENT))
        k = envelope * (1 + slow * memory * forgotten)

        def pullback(weights: Array) -> Array:
            if not self.shape:
                return np.empty(0)
            by_shape = slow * (weights * envelope) @ (forgotten - x * (1 - forgotten))
            return np.array([by_shape + (weights @ k) * REACH**2 * slow / variance])

        return k, pullback

    def state_levels(self, columns: Sequence[Column]) -> int:
        return Damped.levels

    def state_process(self, values: Array) -> Markov:
        memory, slow, variance = self.constants(values)
        return Damped(slow + 0.5 / memory, slow**0.5 * (slow + 1 / memory) ** 0.5, variance)

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        return np.asarray((a - columns[0].low) / as_number(self.span, "The span"))

    def detail(self, values: Array, column: int) -> Array:
        # Like a Matérn 1/2, it has features of every size, and the fine ones are faint.
        return np.full(len(values), as_number(self.span, "The span") / 10)

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        memory, slow, variance = self.constants(values)
        difference, fast = (a - b)[0], slow + 1 / memory
        kept = np.exp(-np.minimum(np.abs(difference) / memory, LARGEST_EXPONENT))
        scale = variance * memory * slow * fast * np.exp(-slow * np.abs(difference))
        if left and right:
            return np.asarray(scale * (fast * kept - slow))
        return np.asarray(scale * (1 - kept) * np.sign(difference) * (1 if right else -1))


@dataclass(frozen=True, repr=False, kw_only=True)
class Trend(Wander):
    """A level that wanders and a slope that persists, so that a forecast carries on.

    It is the sum of a slope that changes slowly, a random walk and a straight line. The size of
    each is the change that it typically makes across `span`, in the response's unit. Default
    priors in a model with a trend scale with the size of one step of the series.

    Parameters
    ----------
    amplitude
        The size of the changing slope's part.
    memory
        How long that slope lasts, in the column's unit (days for dates).
    level
        The size of the random walk, or 0 for none. It is smooth within a `step`, so it has a slope.
    drift
        The prior sd of the straight line's change over one sd of the column, or 0 for none.
    span, step
        By default the training range, and the usual gap between neighbours.
    """

    level: Setting = None
    drift: Setting = None
    step: float | Duration | None = None

    shape: ClassVar[tuple[str, ...]] = ("memory",)
    in_column_units = ("memory",)
    roles = Elementary.roles | {
        "amplitude": (Role.AMPLITUDE, f"change across the data from a changing slope, {IN_UNIT}"),
        "memory": (Role.SHAPE, "how long a slope lasts"),
        "level": (Role.AMPLITUDE, f"change across the data from a wandering level, {IN_UNIT}"),
        "drift": (Role.AMPLITUDE, f"size of a steady slope, over one sd of the column, {IN_UNIT}"),
    }
    formula = "a random walk + an integrated Ornstein–Uhlenbeck slope + a line"
    meaning = "a level that wanders and a slope that persists, along"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("level", "drift"):
            check_setting(getattr(self, name), f"Trend's {name}", may_be_zero=True)
        for name in ("span", "step"):
            if (value := getattr(self, name)) is not None and as_number(
                value, f"Trend's {name}"
            ) <= 0:
                raise InputError(f"Trend's {name} must be positive, not {value!r}.")

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        column = defaults.varying(columns[0], "trend")
        return replace(
            self,
            memory=self.memory or defaults.memory(column),
            span=as_number(self.span or column.span, "Trend's span"),
            step=as_number(self.step or column.gap, "Trend's step"),
        )

    def companions(self) -> dict[str, Elementary]:
        memory = None if self.step is None else as_number(self.step, "Trend's step") / 4
        parts = {
            "level": Wander(self.columns, memory=memory, span=self.span),
            "drift": Linear(self.columns),
        }
        return {name: part for name, part in parts.items() if getattr(self, name) != 0}
