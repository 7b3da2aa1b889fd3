"""A costly likelihood, interpolated between the few dozen *knots* where its gradient is known.

With many rows the log likelihood is nearly quadratic over the posterior, and a Gaussian process
supplies the rest.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.model import Model
from bayesgp.solvers.linear import covariance_root
from bayesgp.solvers.vecchia.grain import Grain

_LENGTH, _LOG_LENGTH = 15.0, 4.0
"""Over which the difference changes its form: in posterior sds, and in a parameter's log."""
_VARIANCE, _FLAT, _NUGGET = 3e3, 1e4, 1e-4
_COEFFICIENT_NUGGET = 0.1
_REACH = 4.0
"""How far from the nearest knot it is believed: in sds, beyond the root of the dimension."""
_WALL = 2.0
_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates z = (v − centre)·root⁻¹, in which the posterior is about a standard normal.

    v is theta at `slots`, or its log where `positive`.
    """

    slots: Indices
    positive: Mask
    centre: Array
    root: Array

    @classmethod
    def around(cls, model: Model, thetas: Array) -> Self:
        """Return the frame of some draws."""
        positive, p = ~model.signed[model.free], len(model.free)
        v = cls(model.free, positive, np.zeros(p), np.eye(p)).z(thetas)
        root = np.linalg.qr(v - v.mean(axis=0), mode="r") / np.sqrt(len(v))
        return cls(model.free, positive, v.mean(axis=0), root)

    def z(self, thetas: Array) -> Array:
        """Place each row of `thetas`."""
        v = thetas[:, self.slots]
        np.log(v, out=v, where=self.positive)
        return np.asarray((v - self.centre) @ np.linalg.inv(self.root))

    def by_z(self, thetas: Array, by_theta: Array) -> Array:
        """Turn gradients in theta into gradients in z."""
        scale = np.where(self.positive, thetas[..., self.slots], 1)
        return np.asarray((by_theta[..., self.slots] * scale) @ self.root.T)

    def by_theta(self, theta: Array, by_z: Array) -> Array:
        """Undo `by_z`, at one theta."""
        result = np.zeros_like(theta)
        scale = np.where(self.positive, theta[self.slots], 1)
        result[self.slots] = np.linalg.solve(self.root, by_z) / scale
        return result


@dataclass(frozen=True)
class Knot:
    """At one theta: a log likelihood, its gradient, and the posterior of the mean's coefficients.

    That has the covariance rootᵀ·root, for a lower triangular root.
    """

    theta: Array
    value: float
    gradient: Array
    mean: Array
    root: Array

    @classmethod
    def of(cls, likelihood: Likelihood, theta: Array) -> Self:
        """Factorise at `theta`."""
        conditioned = likelihood.condition(theta)
        mean, precision = conditioned.b.leading(likelihood.model.mean.size)
        gradient = likelihood.gradient(conditioned, rough=True)
        root = covariance_root(precision)
        return cls(theta, conditioned.log_likelihood, gradient, mean, root)


@dataclass(frozen=True, eq=False)
class Plane:
    """The function slope·z."""

    frame: Frame
    slope: Array

    def __call__(self, thetas: Array) -> Array:
        return np.asarray(self.frame.z(thetas) @ self.slope)

    def added_to(self, knot: Knot) -> Knot:
        """Add it to a log likelihood."""
        gradient = knot.gradient + self.frame.by_theta(knot.theta, self.slope)
        return replace(knot, value=knot.value + self(knot.theta[None])[0], gradient=gradient)


class Interpolant:
    """The log likelihood through its `knots`: a multiple of −|z|²/2, plus a smooth function."""

    def __init__(self, frame: Frame, knots: list[Knot]) -> None:
        self.frame, thetas = frame, np.array([knot.theta for knot in knots])
        z = self._knots = frame.z(thetas)
        count, p = z.shape
        logs = frame.root[:, frame.positive] / _LOG_LENGTH
        self._metric = np.eye(p) / _LENGTH**2 + logs @ logs.T
        slopes = frame.by_z(thetas, np.array([knot.gradient for knot in knots]))
        true = np.column_stack([[knot.value for knot in knots], slopes])
        self._level, bowl = true[:, 0].mean() + p / 2, np.column_stack([-np.vecdot(z, z) / 2, -z])
        true[:, 0] -= self._level
        inverse = linalg.inv(self._among(z) + np.outer(bowl, bowl))
        self._weights = (inverse @ (true - bowl).ravel()).reshape(count, p + 1)
        self._bowl = 1 + float(bowl.ravel() @ self._weights.ravel())
        # How each knot's value is missed by the others, against how they expect to miss it.
        spreads = np.linalg.inv(np.einsum("iaib->iab", inverse.reshape(count, p + 1, count, -1)))
        misses = np.vecdot(spreads[:, 0], self._weights)
        self._scale = float(np.mean(misses**2 / np.abs(spreads[:, 0, 0])))
        self._regress_coefficients(knots)

    def _covariance(self, a: Array, b: Array, *, slopes: bool = True) -> Array:
        """Return that of the value, and maybe the `slopes`, at each of `a` with both at `b`."""
        gaps, p = a[:, None] - b, a.shape[1]
        pulls = gaps @ self._metric
        near = _VARIANCE * np.exp(-np.vecdot(gaps, pulls) / 2)[..., None]
        K = np.empty((len(a), 1 + p * slopes, len(b), 1 + p))
        # The second terms leave a plane free.
        K[:, 0, :, 0] = near[..., 0] + _FLAT * (1 + a @ b.T)
        K[:, 0, :, 1:] = near * pulls + _FLAT * a[:, None]
        if slopes:
            bends = self._metric - pulls[..., None] * pulls[..., None, :]
            K[:, 1:, :, 0] = (_FLAT * b - near * pulls).mT
            K[:, 1:, :, 1:] = (near[..., None] * bends + _FLAT * np.eye(p)).swapaxes(1, 2)
        return K.reshape(-1, len(b) * (1 + p))

    def _between_values(self, z: Array) -> Array:
        return self._covariance(z, self._knots, slopes=False)[:, :: 1 + z.shape[1]]

    def _among(self, z: Array) -> Array:
        K = self._covariance(z, z)
        return K + _NUGGET * np.eye(len(K))

    def _doubt(self, z: Array, knots: Array) -> Array:
        """Return the covariance of the errors at z, up to a scale, given these knots."""
        root = linalg.cholesky(self._among(knots), lower=True)
        V = linalg.solve_triangular(root, self._covariance(z, knots, slopes=False).T, lower=True)
        return np.asarray(self._covariance(z, z, slopes=False)[:, :: 1 + z.shape[1]] - V.T @ V)

    def error(self, thetas: Array) -> float:
        """Estimate the root mean square error over some posterior draws."""
        variances = self._doubt(self.frame.z(thetas), self._knots).diagonal()
        return float(np.sqrt(self._scale * np.abs(variances).mean()))

    def most_telling(self, thetas: Array, count: int, known: Array | None = None) -> Array:
        """Return the draws that, as knots, would most reduce the error over all of them.

        They are to join its own knots, or else the `known` ones.
        """
        knots = self._knots if known is None else self.frame.z(known)
        z, chosen = self.frame.z(thetas), list[int]()
        for _ in range(min(count, len(z))):
            doubt = self._doubt(z, np.vstack([knots, z[chosen]]))
            gains = np.vecdot(doubt, doubt) / (np.abs(doubt.diagonal()) + _NUGGET)
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
        return thetas[chosen]

    def beyond(self, z: Array) -> Array:
        """Return the step by which each z lies out of the nearest knot's reach."""
        gaps = z[:, None] - self._knots
        gaps = gaps[np.arange(len(z)), np.vecdot(gaps, gaps).argmin(axis=1)]
        reach = _REACH + np.sqrt(z.shape[1])
        return np.asarray(
            gaps * (1 - reach / np.maximum(reach, np.linalg.norm(gaps, axis=1)))[:, None]
        )

    def values(self, thetas: Array) -> Array:
        """Return the log likelihood. Out of reach, it falls steeply."""
        z = self.frame.z(thetas)
        smooth = self._covariance(z, self._knots, slopes=False) @ self._weights.ravel()
        beyond = self.beyond(z)
        bowl = self._bowl * np.vecdot(z, z) / 2 + _WALL * np.vecdot(beyond, beyond)
        return np.asarray(self._level + smooth - bowl)

    def gradient(self, theta: Array) -> Array:
        """Return the gradient of `values`."""
        z = self.frame.z(theta[None])
        smooth = self._covariance(z, self._knots)[1:] @ self._weights.ravel()
        return self.frame.by_theta(theta, smooth - (self._bowl * z + 2 * _WALL * self.beyond(z))[0])

    def _regress_coefficients(self, knots: list[Knot]) -> None:
        """Smooth their mean, the logs of their root's diagonal, and the rest of it."""
        roots = np.array([knot.root for knot in knots])
        sds = np.diagonal(roots, axis1=1, axis2=2)
        shapes = (roots / sds[..., None]).reshape(len(roots), -1)
        table = np.hstack([[knot.mean for knot in knots], np.log(sds), shapes])
        K = self._between_values(self._knots) + _COEFFICIENT_NUGGET * np.eye(len(table))
        self._typical = table.mean(axis=0)
        self._departures = np.linalg.solve(K, table - self._typical)
        self._size = sds.shape[1]

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return a `Knot`'s mean and root at any theta."""
        z, k = self.frame.z(theta[None]), self._size
        row = self._typical + self._between_values(z)[0] @ self._departures
        return row[:k], np.exp(row[k : 2 * k, None]) * row[2 * k :].reshape(k, k)


class Interpolated(Likelihood):
    """`costly`, with the `interpolant` in its place for all that a sampler asks."""

    def __init__(self, costly: Likelihood, interpolant: Interpolant) -> None:
        vars(self).update(vars(costly))
        self.costly, self.interpolant = costly, interpolant

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.costly, self.interpolant)

    def solved_by(self, solver: str | Grain) -> Any:
        return self.costly.solved_by(solver)

    def of_rows(self, rows: Indices | Mask) -> Any:
        return self.costly.of_rows(rows)

    def value(self, theta: Array) -> float:
        return float(self.values(theta[None])[0])

    def values(self, thetas: Array) -> Array:
        some = np.array_split(thetas, 1 + len(thetas) // _AT_ONCE)
        values = np.concatenate(list(map(self.interpolant.values, some)))
        return np.where(np.isfinite(values), values, -np.inf)

    def value_and_gradient(self, theta: Array, *, rough: bool = False) -> tuple[float, Array]:
        value = self.value(theta)
        return value, self.interpolant.gradient(theta) if value > -np.inf else np.zeros_like(theta)

    def mean_coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return the posterior means and variances of the mean's coefficients."""
        (b, root), mean = self.interpolant.coefficients(theta), self.model.mean
        spread = mean.root @ root.T
        return mean.coefficients(b + self.shift), np.vecdot(spread, spread)
