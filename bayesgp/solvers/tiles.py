"""K between two sets of points, with nothing stored for each pair."""

from collections.abc import Iterator

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.fused import Fused
from bayesgp.solvers.pairs import BLOCK
from bayesgp.solvers.runs import can_fuse


class Tile:
    """The covariance of each of the points `a` with each of `b`."""

    def __init__(self, covariance: Covariance, a: Array, b: Array) -> None:
        self._a, self._b = a, b
        able = covariance.only(filter(can_fuse, covariance.terms))
        self._fused, self._others = None, covariance
        if not all(factor.kernel.separates for factor in able.factors):
            runs = np.tile([len(b), 0, len(b)], (len(a), 1))
            runs[:, 0] += np.arange(len(a))
            self._fused = Fused(able, np.vstack([b, a]), runs)
            self._others = covariance.only(set(covariance.terms) - set(able.terms))

    def at(self, theta: Array, out: Array | None = None) -> Array:
        """Return K, in a contiguous `out` if that is given."""
        out = np.empty((len(self._a), len(self._b))) if out is None else out
        if self._fused:
            self._fused.evaluate(theta, out.reshape(-1))
        else:
            out.fill(0)
        for rows in self._spans():
            out[rows] += self._others.among(self._a[rows, None], self._b, theta)
        return out

    def pullback(self, theta: Array, weights: Array) -> Array:
        """Return ∇θ Σ w·k."""
        fused = self._fused
        gradient = fused.pullback(theta, weights.ravel()) if fused else np.zeros_like(theta)
        for rows in self._spans():
            own = weights[rows].ravel()
            separations = self._others.separations(self._a[rows, None], self._b[None])
            gradient += self._others.evaluate(separations, theta, np.empty(len(own)))(own)
        return gradient

    def _spans(self) -> Iterator[slice]:
        """Yield the rows a few at a time, if any term is left to NumPy."""
        step = max(1, BLOCK // max(1, len(self._b)))
        for start in range(0, len(self._a) if self._others.terms else 0, step):
            yield slice(start, start + step)
