"""A smooth function of theta, by Gaussian-process regression on a few values and gradients."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import boxcox

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.model.model import Model
from bayesgp.model.parameters import Role

_PARTS = (10.0, 4.0, 3e3), (4.0, 1.3, 30.0)
"""A slow part and a quicker one. Each has a length in posterior sds where the function bends most,
a length in a parameter's log, and a variance."""
_DOUBTFUL, _POWER = 0.25, -0.5
"""The sd of a lengthscale's log, past which it is taken to that power."""
_LEAST_BEND = 0.06
_FLAT, _NUGGET = 1e4, 1e-4
_UNKNOWN, _NOISY = 1e9, 0.1
"""The nuggets of a value that is not given, and of its estimated gradient."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates z = (v − centre)·root⁻¹, in which the posterior is about a standard normal.

    v is theta at `slots`, or where `positive` the Box–Cox transform of its ratio to `typical`.
    """

    slots: Indices
    positive: Mask
    typical: Array
    powers: Array
    centre: Array
    root: Array

    @classmethod
    def around(cls, model: Model, thetas: Array) -> Self:
        """Return the frame of some draws.

        It takes logs, except of a doubtful lengthscale. As that grows the likelihood levels off,
        and so does its negative power.
        """
        slots, p = model.free, len(model.free)
        positive, typical = ~model.signed[slots], np.median(thetas[:, slots], axis=0)
        logs = cls(slots, positive, typical, np.zeros(p), np.zeros(p), np.eye(p))
        is_doubtful = np.isin(slots, model.free_slots(Role.LENGTHSCALE))
        is_doubtful &= logs.z(thetas).std(axis=0) > _DOUBTFUL
        plain = replace(logs, powers=np.where(is_doubtful, _POWER, 0.0))
        v = plain.z(thetas)
        root = np.linalg.qr(v - v.mean(axis=0), mode="r") / np.sqrt(len(v))
        return replace(plain, centre=v.mean(axis=0), root=root)

    def _ratios(self, thetas: Array) -> Array:
        own = thetas[..., self.slots]
        return np.divide(own, self.typical, out=np.ones_like(own), where=self.positive)

    def z(self, thetas: Array) -> Array:
        """Place each row of `thetas`."""
        v = np.where(
            self.positive, boxcox(self._ratios(thetas), self.powers), thetas[:, self.slots]
        )
        return np.asarray((v - self.centre) @ np.linalg.inv(self.root))

    def _stretch(self, thetas: Array) -> Array:
        """Return the derivative of theta in v."""
        return np.where(self.positive, self.typical * self._ratios(thetas) ** (1 - self.powers), 1)

    def by_z(self, thetas: Array, by_theta: Array) -> Array:
        """Turn gradients in theta into gradients in z."""
        return np.asarray((by_theta[..., self.slots] * self._stretch(thetas)) @ self.root.T)

    def by_theta(self, theta: Array, by_z: Array) -> Array:
        """Undo `by_z`, at one theta."""
        result = np.zeros_like(theta)
        result[self.slots] = np.linalg.solve(self.root, by_z) / self._stretch(theta)
        return result


class Smooth:
    """About `depth` times −|z|²/2, and through the `values` and `gradients` at `thetas`.

    Without values, the gradients are taken to be estimates, and the function's level is arbitrary.
    """

    def __init__(
        self, frame: Frame, thetas: Array, values: Array | None, gradients: Array, depth: float = 0
    ) -> None:
        self.frame, self.knots = frame, frame.z(thetas)
        z, slopes = self.knots, frame.by_z(thetas, gradients)
        (count, p), logs = z.shape, frame.root[:, frame.positive]
        bends = np.eye(p) / 2 if values is None else _bends(slopes + depth * z)
        self._parts = [(bends / a**2 + logs @ logs.T / b**2, size) for a, b, size in _PARTS]
        self._nuggets = np.r_[_UNKNOWN, [_NOISY] * p] if values is None else np.full(p + 1, _NUGGET)
        self._level = 0.0 if values is None else values.mean()
        true = np.column_stack(
            [np.zeros(count) if values is None else values - self._level, slopes]
        )
        bowl = np.column_stack([-np.vecdot(z, z) / 2, -z])
        inverse = np.linalg.inv(self._among(z) + np.outer(bowl, bowl))
        self._weights = inverse @ (true - depth * bowl).ravel()
        self._depth = depth + float(bowl.ravel() @ self._weights)
        # How each knot is missed by the others, against how they expect to miss it.
        spreads = np.linalg.inv(np.einsum("iaib->iab", inverse.reshape(count, p + 1, count, -1)))
        misses = np.matvec(spreads, self._weights.reshape(count, -1)) ** 2
        judged = slice(1, None) if values is None else slice(1)
        expected = np.abs(np.diagonal(spreads, axis1=1, axis2=2))
        self._scale = float(np.mean(misses[:, judged] / expected[:, judged]))

    def _covariance(self, a: Array, b: Array, *, slopes: bool = True) -> Array:
        """Return that of the value, and maybe the `slopes`, at each of `a` with both at `b`."""
        gaps, p = a[:, None] - b, a.shape[1]
        K = np.zeros((len(a), 1 + p * slopes, len(b), 1 + p))
        # These first terms leave a plane free.
        K[:, 0, :, 0], K[:, 0, :, 1:] = _FLAT * (1 + a @ b.T), _FLAT * a[:, None]
        if slopes:
            K[:, 1:, :, 0], K[:, 1:, :, 1:] = _FLAT * b.T, _FLAT * np.eye(p)[:, None]
        for metric, variance in self._parts:
            pulls = gaps @ metric
            near = variance * np.exp(-np.vecdot(gaps, pulls) / 2)[..., None]
            K[:, 0, :, 0] += near[..., 0]
            K[:, 0, :, 1:] += near * pulls
            if slopes:
                bends = metric - pulls[..., None] * pulls[..., None, :]
                K[:, 1:, :, 0] -= (near * pulls).mT
                K[:, 1:, :, 1:] += (near[..., None] * bends).swapaxes(1, 2)
        return K.reshape(-1, len(b) * (1 + p))

    def between_values(self, a: Array, b: Array) -> Array:
        """Return the prior covariance of the values at two sets of z."""
        return self._covariance(a, b, slopes=False)[:, :: 1 + a.shape[1]]

    def _among(self, z: Array) -> Array:
        return np.asarray(self._covariance(z, z) + np.diag(np.tile(self._nuggets, len(z))))

    def _doubt(self, z: Array, knots: Array, prior: Array) -> Array:
        """Return the covariance of the errors at z about their mean, up to a scale."""
        root = linalg.cholesky(self._among(knots), lower=True)
        V = linalg.solve_triangular(root, self._covariance(z, knots, slopes=False).T, lower=True)
        doubt = prior - V.T @ V
        doubt -= doubt.mean(axis=0)
        return np.asarray(doubt - doubt.mean(axis=1, keepdims=True))

    def error(self, thetas: Array) -> float:
        """Estimate the sd of the error over some posterior draws."""
        z = self.frame.z(thetas)
        variances = self._doubt(z, self.knots, self.between_values(z, z)).diagonal()
        return float(np.sqrt(self._scale * np.abs(variances).mean()))

    def most_telling(self, thetas: Array, count: int) -> Array:
        """Return the draws that, as more knots, would most reduce the error over all of them."""
        z, chosen = self.frame.z(thetas), list[int]()
        prior = self.between_values(z, z)
        for _ in range(min(count, len(z))):
            doubt = self._doubt(z, np.vstack([self.knots, z[chosen]]), prior)
            gains = np.vecdot(doubt, doubt) / (np.abs(doubt.diagonal()) + _NUGGET)
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
        return thetas[chosen]

    def values(self, thetas: Array) -> Array:
        """Evaluate it at each row."""
        z = self.frame.z(thetas)
        smooth = self._covariance(z, self.knots, slopes=False) @ self._weights
        return np.asarray(self._level + smooth - self._depth * np.vecdot(z, z) / 2)

    def gradient(self, theta: Array) -> Array:
        """Return its gradient at one theta."""
        z = self.frame.z(theta[None])
        smooth = self._covariance(z, self.knots)[1:] @ self._weights
        return self.frame.by_theta(theta, smooth - self._depth * z[0])


def _bends(slopes: Array) -> Array:
    """Return a metric that is about one along the direction in which the slopes vary most."""
    _, sizes, axes = np.linalg.svd(slopes - slopes.mean(axis=0), full_matrices=False)
    return np.asarray(
        axes.T * sizes / (sizes[0] + 1e-300) @ axes + _LEAST_BEND * np.eye(len(axes.T))
    )
