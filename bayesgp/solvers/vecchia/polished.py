"""The exact likelihood's gradient, estimated with the help of a factorisation by cells.

Call that approximation P. The data's part of the gradient needs only solves. For z ~ N(0, P),
zᵀC⁻¹∂CP⁻¹z − zᵀP⁻¹∂PP⁻¹z has as its mean what P's trace lacks. One such probe errs by about as
much as P's own gradient does, and the mean of many by that much less.
"""

from collections.abc import Iterator

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.vecchia.cells import CellsFactorisation

PROBES = 64
_ROUGHLY = 0.2
"""The solves' bound. It is for the worst direction, and a gradient feels far less of it."""


class Polished:
    """A `bayesgp.solvers.base.Factorised` for the gradient alone: the rest is still approximate."""

    def __init__(self, rough: CellsFactorisation) -> None:
        self._rough, self.log_determinant = rough, rough.log_determinant
        # Each theta has probes of its own, so that their error shows when two are compared.
        rng = np.random.default_rng(rough.theta.view(np.uint64).tolist())
        R, Z = rough.R, rough.prior_draws(PROBES, rng) / np.sqrt(PROBES)
        self._roughly = rough.solve(Z)
        solved = rough.system.weights(np.vstack([R, Z]), _ROUGHLY)
        self.solved, self._exactly = np.split(solved, [len(R)])
        self.gram = (R @ self.solved.T + self.solved @ R.T) / 2

    def whitened_rows(self) -> Iterator[Array]:
        return self._rough.whitened_rows()

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """See `bayesgp.solvers.base.Differentiable`."""
        rough = self._rough
        A, B = np.vstack([vectors, self._roughly]), np.vstack([vectors, -self._exactly])
        gradient, by_noise = rough.gradient(self._roughly)
        return gradient + rough.system.pullback(A, B) / 2, by_noise + (A * B).sum(axis=0) / 2
