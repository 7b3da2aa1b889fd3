"""Observation noise: how the user describes it, and its variance at given inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.kernels.base import column_names
from bayesgp.model.priors import Setting, check_setting

VARIANCE_POWER = {"beta": -1.0, "variance": 1.0, "sd": 2.0}
"""The noise variance is each of these quantities raised to this power."""

FLOOR = 1e-12
"""The least noise variance, relative to the sum of the squared amplitudes.

Below it, rounding in K outweighs the noise and C can no longer be factorised.
"""

LATENT_JITTER = 1e-8
"""Added to K's diagonal in the latent model, relative to the sum of the squared amplitudes."""

SPLINE_STEPS = 7
MOST_NOISE_LEVELS = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Noise:
    """Independent normal noise on each observation.

    Parameters
    ----------
    beta, variance, sd
        At most one: a prior or a fixed value for the precision, the variance or the sd.
    known_sd
        A column of measurement errors, added in quadrature. With `sd=0` they are the only noise.
    varies_with
        Columns along which the noise changes: log β is then a smooth function of each
        (or has a level for each label), and `beta` is its typical value.
    """

    beta: Setting = None
    variance: Setting = None
    sd: Setting = None
    known_sd: str | None = None
    varies_with: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        given = [name for name in VARIANCE_POWER if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"Noise got {' and '.join(given)}, which say the same. Give one.")
        check_setting(self.setting, f"Noise's {self.quantity}", may_be_zero=self.quantity != "beta")
        if self.known_sd is not None and not isinstance(self.known_sd, str):
            raise InputError("Noise's known_sd is the name of a column. Add the errors to X.")
        if self.varies_with is not None:
            object.__setattr__(self, "varies_with", column_names(self.varies_with, "varies_with"))
            if self.setting == 0:
                raise InputError("Noise fixed at zero cannot vary. Drop varies_with or the zero.")

    def __repr__(self) -> str:
        given = [f.name for f in fields(self) if getattr(self, f.name) is not None]
        return f"Noise({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"

    @property
    def columns(self) -> list[str]:
        """The columns that the noise depends on."""
        return [*(self.varies_with or ()), *([self.known_sd] if self.known_sd else [])]

    @property
    def quantity(self) -> str:
        """Which of beta, variance and sd carries the prior."""
        return next((name for name in VARIANCE_POWER if getattr(self, name) is not None), "beta")

    @property
    def setting(self) -> Any:
        """That quantity's prior or value."""
        return getattr(self, self.quantity)


@dataclass(frozen=True, eq=False)
class NoiseAt:
    """The noise variance at m points, as a function of theta.

    `slot`, `basis` (m, steps) and `known` (m,) are None where the model has no such part. Without
    the last two, variances have a last axis of length one and broadcast over the points.
    """

    slot: int | None
    power: float
    steps: slice
    amplitudes: Indices
    basis: Array | None
    known: Array | None

    def learnt(self, theta: Any, exp: Any = np.exp) -> Any:
        """Return 1/β(x) for theta of shape (..., parameters): an array or a PyTensor variable."""
        if self.slot is None:
            return 0 * theta[..., :1]
        variance = theta[..., self.slot, None] ** self.power
        if self.basis is None:
            return variance
        return variance * exp(-theta[..., self.steps] @ self.basis.T)

    def stated(self, theta: Any, exp: Any = np.exp) -> Any:
        """Return 1/β(x) plus the known variances."""
        return self.learnt(theta, exp) + (0.0 if self.known is None else self.known)

    def signal_variance(self, theta: Any) -> Any:
        """Return the sum of the squared amplitudes, which the floor and the jitter scale with."""
        return (theta[..., self.amplitudes] ** 2).sum(axis=-1, keepdims=True)

    def floor(self, theta: Array) -> Array:
        """Return the least variance that a solver is given."""
        return np.asarray(FLOOR * self.signal_variance(theta))

    def floored(self, theta: Array) -> Array:
        """Return the variance used in C: a smooth maximum of the stated one and the floor."""
        stated, floor = self.stated(theta), self.floor(theta)
        if (stated > 1e8 * floor).all():  # The same to rounding, and hypot is slow.
            return np.asarray(stated)
        return np.asarray(np.hypot(stated, floor))

    def pullback(self, theta: Array, floored: Array, weights: Array) -> Array:
        """Return ∇θ Σ weights · floored, given `floored` at this theta."""
        scaled, learnt, gradient = weights / floored, self.learnt(theta), np.zeros_like(theta)
        by_log_learnt = scaled * (learnt * (learnt if self.known is None else learnt + self.known))
        if self.slot is not None and theta[self.slot] > 0:
            gradient[self.slot] = self.power * by_log_learnt.sum() / theta[self.slot]
        if self.basis is not None:
            gradient[self.steps] = -by_log_learnt @ self.basis
        amplitudes = theta[self.amplitudes]
        gradient[self.amplitudes] = (
            2 * FLOOR**2 * scaled.sum() * (amplitudes @ amplitudes) * amplitudes
        )
        return gradient


def step_basis(column: Column, x: Array) -> Array:
    """Return the (m, steps) functions of one column whose weighted sum is added to log β.

    Each smooth step is a sum of cubic B-splines, so independent weights make the spline's
    coefficients a random walk. Outside the training range the noise stays as it is at the edge.
    """
    if column.kind == "label":
        return np.equal.outer(x, np.arange(len(column.levels))).astype(float)
    from scipy.interpolate import BSpline

    intervals = SPLINE_STEPS - 2
    position = np.clip((x - column.low) / column.span, 0, 1) * intervals
    rising = np.tri(SPLINE_STEPS + 1, SPLINE_STEPS, -1)
    return np.asarray(BSpline(np.arange(-3.0, intervals + 4), rising, 3)(position))
