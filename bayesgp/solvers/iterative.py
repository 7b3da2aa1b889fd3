"""Exact answers from an approximate factorisation, by conjugate gradients.

C is never stored: each product with it evaluates the kernel again, in O(n²) time and O(n) memory.
The approximation P serves as the preconditioner, so a few products are enough.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.cores import parallel_map
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.functional import Functional, Part, values_at
from bayesgp.solvers.normal import ROUNDING, correlated_normals
from bayesgp.solvers.tiles import Tile

_SIDE = 512
"""Of a tile, which then stays in the processor's cache."""
_MOST_STEPS = 200
_MEAN_ERROR = 0.05
"""The most by which any mean may be off, in its posterior sds."""
_VARIANCE_ERROR = 0.001
"""About the share by which a variance may be too large."""
_ROWS = 256
"""That are solved together."""


def product_seconds(sites: int, rows: int) -> float:
    """Return a rough time for one product of C with `rows` vectors."""
    return sites**2 * (8e-10 + 4e-11 * rows)


class System:
    """C at the sites X for one theta. `roughly` maps rows R to RP⁻¹."""

    def __init__(
        self,
        covariance: Covariance,
        X: Array,
        theta: Array,
        noise: Array,
        roughly: Callable[[Array], Array],
        cores: int,
    ) -> None:
        self.covariance, self.X, self.theta = covariance, X, theta
        self.noise, self.roughly, self._cores = noise, roughly, cores

    def _total(self, add: Callable[[Array, slice, slice, Tile], None], shape: Any) -> Array:
        """Let `add` add to a total for each tile of K on and below its diagonal, on all cores."""
        spans = [slice(start, start + _SIDE) for start in range(0, len(self.X), _SIDE)]
        pairs = [(a, b) for place, a in enumerate(spans) for b in spans[: place + 1]]

        def share(core: int) -> Array:
            total = np.zeros(shape)
            for a, b in pairs[core :: self._cores]:
                add(total, a, b, Tile(self.covariance, self.X[a], self.X[b]))
            return total

        seconds = product_seconds(len(self.X), 1)
        return np.asarray(sum(parallel_map(share, range(self._cores), self._cores, seconds)))

    def times(self, R: Array) -> Array:
        """Return RC."""

        def add(total: Array, a: slice, b: slice, tile: Tile) -> None:
            K = tile.at(self.theta)
            total[:, b] += R[:, a] @ K
            if a != b:
                total[:, a] += R[:, b] @ K.T

        return self._total(add, R.shape) + R * self.noise

    def pullback(self, A: Array, B: Array) -> Array:
        """Return ∇θ Σ aᵀKb, over the rows a of A and b of B."""
        left, right = np.vstack([A, B]), np.vstack([B, A])

        def add(total: Array, a: slice, b: slice, tile: Tile) -> None:
            total += tile.pullback(self.theta, left[:, a].T @ right[:, b]) / (1 + (a == b))

        return self._total(add, self.theta.shape)

    def solve(
        self, R: Array, is_done: Callable[[Array, Array, Array], Mask]
    ) -> tuple[Array, Array]:
        """Return W ≈ RC⁻¹ and the residuals E = R − WC.

        Each row stops by itself once `is_done(W, E, EP⁻¹)`, so it does not depend on the others.
        """
        W, E, direction = np.zeros(R.shape), np.array(R, float), np.zeros(R.shape)
        steps, before, active = np.zeros(R.shape), np.full(len(R), np.inf), R.any(axis=1)
        for _ in range(_MOST_STEPS):
            if active.any():
                steps[active] = self.roughly(E[active])
            active &= ~is_done(W, E, steps)
            if not len(rows := np.flatnonzero(active)):
                return W, E
            size = np.vecdot(E[rows], steps[rows])
            d = direction[rows] = steps[rows] + (size / before[rows])[:, None] * direction[rows]
            change = self.times(d)
            length = (size / np.vecdot(d, change))[:, None]
            W[rows] += length * d
            E[rows] -= length * change
            before[rows] = size
        raise InputError(
            "The iterative solver does not converge on these data. Fit fewer rows, or allow more "
            "noise."
        )

    def weights(self, R: Array, error: float = _MEAN_ERROR) -> Array:
        """Return RC⁻¹, so closely that no functional's mean is off by `error` sds.

        A residual e moves that mean by wᵀe, and wᵀNw is at most its variance, for the noise N.
        """

        def is_done(_: Array, E: Array, __: Array) -> Mask:
            return np.asarray(np.vecdot(E / self.noise, E) < error**2)

        return self.solve(R, is_done)[0]

    def cross(self, functional: Functional) -> Array:
        """Return a functional's prior covariance with the sites."""
        return functional.total(map(self._cross, functional.parts), len(self.X))

    def _cross(self, part: Part) -> Array:
        if part.along:
            return part.against(values_at(self.X, self.covariance), self.theta)
        result = np.zeros((len(part.points), len(self.X)))
        rows, nodes = np.nonzero(part.weights)
        for start in range(0, len(rows), _ROWS):
            some = rows[start : start + _ROWS], nodes[start : start + _ROWS]
            K = Tile(part.covariance, part.points[some], self.X).at(self.theta)
            used = np.unique(some[0])
            result[used] += (np.equal.outer(used, some[0]) * part.weights[some]) @ K
        return result


class IterativeProjection:
    """The conditional of any functional, given the rows of R. See `solvers.base.Projection`.

    Weights w ≈ C⁻¹k* predict with the variance k** − 2wᵀk* + wᵀCw, which is too large only by the
    square of their error. Their residual's part of the mean needs only a rough RC⁻¹.
    """

    def __init__(self, system: System, R: Array, functional: Functional) -> None:
        # Linear terms are not the solver's.
        own = system.covariance.only
        parts = (replace(p, covariance=own(p.covariance.terms)) for p in functional.parts)
        functional = Functional(tuple(parts), functional.size)
        self._system, self._R, self._functional = system, R, functional
        self._prior = functional.prior_variance(system.theta)
        self.means, self.variance = np.empty((functional.size, len(R))), self._prior.copy()
        for start in range(0, functional.size, _ROWS):
            rows = np.arange(start, min(start + _ROWS, functional.size))
            cross, W, E, solved = self._last = self._solve(functional.take(rows), self._prior[rows])
            self.means[rows] = W @ R.T + E @ solved.T
            self.variance[rows] -= np.vecdot(W, cross + E)
        np.maximum(self.variance, 0, out=self.variance)

    def _solve(self, functional: Functional, prior: Array) -> tuple[Array, Array, Array, Array]:
        """Return K*, its weights and their residuals, and RC⁻¹, which shares their products."""
        cross, m = self._system.cross(functional), functional.size

        def is_done(W: Array, E: Array, steps: Array) -> Mask:
            variance = np.maximum(prior - np.vecdot(W[:m], cross + E[:m]), ROUNDING * prior)
            allowed = np.append(_VARIANCE_ERROR * variance, np.ones(len(self._R)))
            return np.asarray(np.vecdot(E, steps) <= allowed)

        W, E = self._system.solve(np.vstack([cross, self._R]), is_done)
        return cross, W[:m], E[:m], W[m:]

    @cached_property
    def _covariance(self) -> Array:
        functional, system, m = self._functional, self._system, self._functional.size
        needed = 8 * m * (8 * len(system.X) + 5 * m)
        require_memory(needed, f"The covariance of {m:,} points", "Ask for fewer points.")
        cross, W, E, _ = self._last if m <= _ROWS else self._solve(functional, self._prior)
        covariance = functional.prior_covariance(system.theta) - W @ cross.T - E @ W.T
        return np.asarray((covariance + covariance.T) / 2)

    def covariance(self) -> Array:
        return self._covariance.copy()

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        return correlated_normals(self._covariance, count, rng, self._prior)
