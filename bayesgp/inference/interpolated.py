"""A costly likelihood, interpolated between the few dozen *knots* where its gradient is known.

A cheap *guide* gives its shape, or else a quadratic does. A `Smooth` supplies the rest.
"""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.inference.conditioned import Evaluated
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.smooth import Frame, Smooth
from bayesgp.solvers.base import Solver
from bayesgp.solvers.linear import covariance_root
from bayesgp.solvers.vecchia.grain import Grain

_COEFFICIENT_NUGGET = 0.1
_REACH, _MARGIN = 3.0, 2.0
"""How far it is believed, in sds: from the nearest knot, beyond the root of the dimension, and past
the knots' range in any one parameter."""
_WALL = 4.0
_AT_ONCE = 256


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
    def of(cls, likelihood: Likelihood, at: Evaluated) -> Self:
        """Read a factorisation."""
        mean, precision = at.b.leading(likelihood.model.mean.size)
        gradient = likelihood.gradient(at, rough=True)
        return cls(at.theta, at.log_likelihood, gradient, mean, covariance_root(precision))

    def plus(self, value: float, gradient: Array) -> Self:
        """Add another function to the log likelihood."""
        return replace(self, value=self.value + value, gradient=self.gradient + gradient)


class FrozenGuide(Likelihood):
    """A likelihood by `cells`, frozen at `theta`, with any cavities held still there too."""

    def __init__(self, cells: Likelihood, theta: Array) -> None:
        from bayesgp.solvers.vecchia.frozen import Frozen

        still = cells.frozen_at(theta, *cells.cavities_at(theta)) if cells.cavities else cells
        vars(self).update(vars(still.standing_in(still.cavities)))
        # Only a sampler sees it, which asks for no more than a `Factorised`.
        self.solver = cast(Solver, Frozen(still.condition(theta).factorisation))
        self._made_from = cells, theta

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), self._made_from


class Interpolated(Likelihood):
    """`costly`, for all that a sampler asks. The `knots` hold its difference from any `guide`.

    Out of the knots' reach it falls steeply.
    """

    def __init__(
        self, costly: Likelihood, guide: Likelihood | None, frame: Frame, knots: list[Knot]
    ) -> None:
        vars(self).update(vars(costly))
        self.costly, self.guide, self._knots = costly, guide, knots
        thetas, values, gradients = (
            np.array([getattr(knot, name) for knot in knots])
            for name in ("theta", "value", "gradient")
        )
        self.smooth = Smooth(frame, thetas, values, gradients, depth=0 if guide else 1)
        self._regress_coefficients()

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.costly, self.guide, self.smooth.frame, self._knots)

    def solved_by(self, solver: str | Grain) -> Any:
        return self.costly.solved_by(solver)

    def of_rows(self, rows: Indices | Mask) -> Any:
        return self.costly.of_rows(rows)

    def wall(self, thetas: Array) -> tuple[Array, Array]:
        """Return what each theta loses by lying out of reach, and the gradient of that in z."""
        frame, knots = self.smooth.frame, self.smooth.knots
        z = frame.z(thetas)
        gaps = z[:, None] - knots
        gaps = gaps[np.arange(len(z)), np.vecdot(gaps, gaps).argmin(axis=1)]
        reach = _REACH + np.sqrt(z.shape[1])
        gaps *= (1 - reach / np.maximum(reach, np.linalg.norm(gaps, axis=1)))[:, None]
        axes = frame.root / np.linalg.norm(frame.root, axis=0)
        own, known = z @ axes, knots @ axes
        past = own - own.clip(known.min(axis=0) - _MARGIN, known.max(axis=0) + _MARGIN)
        loss = np.vecdot(gaps, gaps) + np.vecdot(past, past)
        return _WALL * loss, 2 * _WALL * (gaps + past @ axes.T)

    def _added(self, thetas: Array) -> Array:
        return np.asarray(self.smooth.values(thetas) - self.wall(thetas)[0])

    def value(self, theta: Array) -> float:
        return float(self.values(theta[None])[0])

    def values(self, thetas: Array) -> Array:
        some = np.array_split(thetas, 1 + len(thetas) // _AT_ONCE)
        values = np.concatenate(list(map(self._added, some)))
        values += self.guide.values(thetas) if self.guide else 0
        return np.where(np.isfinite(values), values, -np.inf)

    def value_and_gradient(self, theta: Array, *, rough: bool = False) -> tuple[float, Array]:
        value, gradient = self.guide.value_and_gradient(theta) if self.guide else (0.0, 0 * theta)
        if not np.isfinite(value := value + self._added(theta[None])[0]):
            return -np.inf, np.zeros_like(theta)
        wall = self.smooth.frame.by_theta(theta, self.wall(theta[None])[1][0])
        return value, gradient + self.smooth.gradient(theta) - wall

    def value_and_gradients(self, theta: Array) -> tuple[float, Array, Array]:
        return *self.value_and_gradient(theta), np.zeros(len(self.y))  # It takes no `extra`.

    def _regress_coefficients(self) -> None:
        """Smooth their mean, the logs of their root's diagonal, and the rest of it."""
        roots, z = np.array([knot.root for knot in self._knots]), self.smooth.knots
        sds = np.diagonal(roots, axis1=1, axis2=2)
        shapes = (roots / sds[..., None]).reshape(len(roots), -1)
        table = np.hstack([[knot.mean for knot in self._knots], np.log(sds), shapes])
        K = self.smooth.between_values(z, z) + _COEFFICIENT_NUGGET * np.eye(len(table))
        self._typical = table.mean(axis=0)
        self._departures = np.linalg.solve(K, table - self._typical)

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return a `Knot`'s mean and root at any theta, for want of a guide's."""
        smooth, k = self.smooth, self.model.mean.size
        near = smooth.between_values(smooth.frame.z(theta[None]), smooth.knots)[0]
        row = self._typical + near @ self._departures
        return row[:k], np.exp(row[k : 2 * k, None]) * row[2 * k :].reshape(k, k)

    def mean_coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return the posterior means and variances of the mean's coefficients."""
        if self.guide:
            return self.guide.evaluate(theta).mean_coefficients()
        (b, root), mean = self.coefficients(theta), self.model.mean
        spread = mean.root @ root.T
        return mean.coefficients(b + self.shift), np.vecdot(spread, spread)
