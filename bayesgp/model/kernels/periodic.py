"""The periodic kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import ive

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import require_count
from bayesgp.model import defaults
from bayesgp.model.kernels.base import LARGEST_EXPONENT, Elementary, Pullback
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Setting

MOST_HARMONICS = 400
"""Enough for a lengthscale down to 0.016: a day in a year."""

_LEAST_DROPPED, _MOST_DROPPED = 1e-19, 1e-11
"""Taken off each harmonic's variance. The series then ends, with an error below 1e-8 in all,
and changes continuously with the lengthscale. Only very precise data need less than the most."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Periodic(Elementary):
    """A repeating pattern on one column, k = amplitude² exp(−2 sin²(πd/period) / lengthscale²).

    Parameters
    ----------
    lengthscale
        Has no unit. Above about 2 the pattern is a sine wave; smaller values allow more detail.
    period
        In the column's unit (days for dates).
    harmonics
        Keep only this many of the pattern's sine waves, and no constant. Monthly data can show six
        in a year. Few harmonics keep a drifting season cheap on the state-space solver.
    """

    lengthscale: Setting = None
    period: Setting = None
    harmonics: int | None = None

    shape = ("lengthscale", "period")
    in_column_units = ("period",)
    roles = Elementary.roles | {
        "lengthscale": (Role.LENGTHSCALE, "smoothness of the cycle: small values allow more detail")
    }
    one_column = True
    formula = "exp(−2 sin²(πd/period) / lengthscale²)"
    meaning = "a repeating pattern in"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.harmonics is not None:
            require_count(self.harmonics, "Periodic's harmonics", most=MOST_HARMONICS)
            object.__setattr__(self, "harmonics", int(self.harmonics))

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        return replace(
            self,
            lengthscale=self.lengthscale or defaults.PERIODIC_LENGTHSCALE,
            period=self.period or defaults.period(columns[0]),
        )

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.abs(a - b)

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        if self.harmonics:
            return _series(separation[0], values, self.harmonics)
        lengthscale, period = values
        phase = separation[0] * (np.pi / period)
        # NumPy vectorises tan but not sin, and one tangent gives both sin²x and sin 2x.
        tangent = np.tan(phase)
        sine_cosine = tangent / (1 + tangent * tangent)
        exponent = np.maximum(sine_cosine * tangent * (-2 / lengthscale**2), -LARGEST_EXPONENT)
        k = np.exp(exponent)

        def pullback(weights: Array) -> Array:
            weighted = weights * k
            by_lengthscale = -2 / lengthscale * (weighted @ exponent)
            by_period = 4 / (lengthscale**2 * period) * (weighted @ (sine_cosine * phase))
            return np.array([by_lengthscale, by_period])

        return k, pullback

    def has_basis(self, columns: Sequence[Column]) -> bool:
        return True

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        if self.harmonics:
            return np.sqrt(_shares(values[0], self.harmonics)[0]).repeat(2)
        return _harmonic_sds(values[0], min(_MOST_DROPPED, max(_LEAST_DROPPED, visible))).repeat(2)

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        rate = 2j * np.pi / values[1]
        numbers = np.arange(count // 2) + bool(self.harmonics)
        waves = np.where(numbers, np.exp(rate * (a[0] - columns[0].low))[..., None], 1)
        np.cumprod(waves, axis=-1, out=waves)
        if along:
            waves *= (rate * numbers) ** len(along)
        return waves.view(float)  # A cosine and a sine for each harmonic.

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        phase = (a[0] - columns[0].low) * (2 * np.pi / values[1])
        return np.asarray(np.array([np.cos(phase), np.sin(phase)]) / values[0])

    def detail(self, values: Array, column: int) -> Array:
        return np.asarray(np.minimum(values[:, 0], 1) * values[:, 1] / (2 * np.pi))

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        if self.harmonics:
            count, shares = 2 * self.harmonics, self.basis_sds(columns, values, 0) ** 2
            at_a = self.basis(a, columns, values, left, count)
            return np.asarray(
                np.vecdot(at_a * shares, self.basis(b, columns, values, right, count))
            )
        # k = exp(h) with h = (cos ωd − 1) / lengthscale², so k′ = h′k and Leibniz gives the rest.
        lengthscale, period = values
        frequency, difference = 2 * np.pi / period, (a - b)[0]
        orders = range(len(left) + len(right))
        h = [
            frequency ** (j + 1) * np.cos(frequency * difference + (j + 1) * np.pi / 2)
            for j in orders
        ]
        k = [self.correlation(difference.reshape(1, -1), values)[0].reshape(difference.shape)]
        for order in orders:
            terms = (math.comb(order, j) * h[j] * k[order - j] for j in range(order + 1))
            k.append(sum(terms) / lengthscale**2)
        return k[-1] * (-1.0) ** len(right)


def _series(distance: Array, values: Array, harmonics: int) -> tuple[Array, Pullback]:
    """Return Σ share · cos(jωd) over the first harmonics, and its pullback."""
    lengthscale, period = values
    (shares, by_lengthscale), (cosines, sines) = (
        _shares(lengthscale, harmonics),
        _waves(distance * (2 * np.pi / period), harmonics),
    )

    def pullback(weights: Array) -> Array:
        rates = 2 * np.pi / period**2 * np.arange(1, harmonics + 1)
        by_period = (shares * rates) @ (sines() @ (weights * distance))
        return np.array([by_lengthscale @ (cosines @ weights), by_period])

    return shares @ cosines, pullback


def _waves(phase: Array, harmonics: int) -> tuple[Array, Callable[[], Array]]:
    """Return cos(j · phase) for j from 1, and what gives the sines, by Chebyshev's recurrence."""
    tangent = np.tan(phase / 2)
    ratio = 2 / (1 + tangent * tangent)
    twice_cosine = 2 * ratio - 2

    def recur(zeroth: float, first: Array) -> Array:
        rows = np.empty((harmonics + 1, len(phase)))
        rows[0], rows[1] = zeroth, first
        for j in range(2, harmonics + 1):
            np.multiply(twice_cosine, rows[j - 1], out=rows[j])
            rows[j] -= rows[j - 2]
        return rows[1:]

    return recur(1, ratio - 1), lambda: recur(0, ratio * tangent)


def _shares(lengthscale: float, harmonics: int) -> tuple[Array, Array]:
    """Return each of the first harmonics' share of their variance, and its derivative."""
    z = min(lengthscale**-2, 1e8)
    bessel = ive(np.arange(harmonics + 2), z)
    total, slopes = bessel[1:-1].sum(), (bessel[:-2] + bessel[2:]) / 2
    shares = bessel[1:-1] / total
    return np.asarray(shares), (slopes - shares * slopes.sum()) / total * (-2 * z / lengthscale)


@lru_cache(maxsize=64)
def _harmonic_sds(lengthscale: float, dropped: float) -> Array:
    """Return the sd of each harmonic, from the constant up, by the Jacobi–Anger expansion."""
    variances = 2 * ive(np.arange(MOST_HARMONICS + 2), lengthscale**-2)
    variances[0] /= 2
    if not variances[-1] < dropped or not variances[0] > dropped:
        raise np.linalg.LinAlgError(
            f"A Periodic lengthscale of {lengthscale:.3g} needs more than "
            f"{MOST_HARMONICS} harmonics."
        )
    return np.asarray(np.sqrt(variances[variances > dropped] - dropped))
