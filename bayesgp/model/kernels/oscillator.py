"""The damped oscillator that noise keeps in motion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model import defaults
from bayesgp.model.kernels.base import Elementary, Pullback
from bayesgp.model.kernels.markov import Damped
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Setting, between

QUALITY = between(0.3, 300)
"""From no swing at all to one that keeps its phase for a hundred cycles."""

_NEARLY_CRITICAL = 1e-3
"""Below this (δt)², a series is more precise than the derivative's closed form."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Oscillator(Elementary):
    """A cycle whose size and phase wander: f″ + (ω/quality) f′ + ω² f = white noise.

    It is celerite2's `SHOTerm(rho=period, Q=quality, sigma=amplitude)`, exact in linear time.

    Parameters
    ----------
    period
        2π/ω, the period without damping, in the column's unit (days for dates).
    quality
        The cycle keeps its phase for about quality/π periods. At ½ it stops swinging, and is a
        `Matern32`. Below that it wanders ever more like a `Matern12`.
    """

    period: Setting = None
    quality: Setting = None

    shape = ("period", "quality")
    in_column_units = ("period",)
    roles = Elementary.roles | {
        "quality": (Role.COHERENCE, "π times the number of cycles for which the phase holds")
    }
    one_column = True
    smoothness = 1
    formula = "exp(−γd) (cos ηd + (γ/η) sin ηd), γ = π/(period · quality), η = γ √(4 quality² − 1)"
    meaning = "a cycle whose size and phase wander, in"

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        period = self.period or defaults.period(columns[0])
        return replace(self, period=period, quality=self.quality or QUALITY)

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.abs(a - b)

    def state_levels(self, columns: Sequence[Column]) -> int:
        return Damped.levels

    def state_process(self, values: Array) -> Damped:
        period, quality = values
        return Damped(np.pi / period / quality, 2 * np.pi / period)

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        (period, quality), process = values, self.state_process(values)
        t, damping, frequency = (
            process.within_memory(separation[0]),
            process.damping,
            process.frequency,
        )
        _, even, kick = process.motion(t)

        def pullback(weights: Array) -> Array:
            # ∂k/∂γ = ω² (t · even − kick) / δ², which is 0/0 at critical damping.
            square = -(process.split**2) if process.swings else process.split**2
            by_damping = (t * even - kick) / square
            near = process.split * t < _NEARLY_CRITICAL**0.5
            z = square * t[near] ** 2
            series = 1 / 3 - z * (2 / 15 - z * 17 / 315)
            by_damping[near] = t[near] ** 3 * even[near] * series
            by_period = weights @ (t * kick) / period
            by_quality = -damping / quality * (weights @ by_damping)
            return np.array([frequency**2 * by_period, frequency**2 * by_quality])

        return even + damping * kick, pullback

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        process = self.state_process(values)
        return np.asarray((a - columns[0].low) * min(process.slowest, process.frequency / 2))

    def detail(self, values: Array, column: int) -> Array:
        return np.asarray(values[:, 0] / (2 * np.pi))

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        process, difference = self.state_process(values), (a - b)[0]
        _, even, kick = process.motion(process.within_memory(np.abs(difference)))
        if left and right:
            return np.asarray(process.frequency**2 * (even - process.damping * kick))
        return np.asarray(process.frequency**2 * kick * np.sign(difference) * (1 if right else -1))
