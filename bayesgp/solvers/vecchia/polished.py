"""The exact likelihood's gradient, estimated with a factorisation by cells as the guide.

Call that approximation P. The data's part of the gradient needs only solves. For z ~ N(0, P),
zᵀC⁻¹∂CP⁻¹z − zᵀP⁻¹∂PP⁻¹z has as its mean what P's trace lacks. One such probe errs by about as
much as P's own gradient does, and the mean of many by that much less.
"""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.vecchia.cells import Cells, CellsFactorisation

PROBES = 64
_ROUGHLY = 0.2
"""The solves' bound. It is for the worst direction, and a gradient feels far less of it."""


class Polished(Cells):
    """The same `cells`, for gradients alone: the log determinant is still approximate."""

    def __init__(self, cells: Cells) -> None:
        vars(self).update(vars(cells))

    def factorise(self, theta: Array, noise: Array, R: Array) -> "PolishedFactorisation":
        return PolishedFactorisation(self, theta, noise, R)


class PolishedFactorisation(CellsFactorisation):
    """See `bayesgp.solvers.base.Differentiable`."""

    def __init__(self, solver: Cells, theta: Array, noise: Array, R: Array) -> None:
        super().__init__(solver, theta, noise, R)
        # Each theta has probes of its own, so that their error shows when two are compared.
        rng = np.random.default_rng(theta.view(np.uint64).tolist())
        Z = self.prior_draws(PROBES, rng) / np.sqrt(PROBES)
        self._rough = self.solve(Z)
        self.solved, self._exact = np.split(
            self.system.weights(np.vstack([R, Z]), _ROUGHLY), [len(R)]
        )
        self.gram = (R @ self.solved.T + self.solved @ R.T) / 2

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        A, B = np.vstack([vectors, self._rough]), np.vstack([vectors, -self._exact])
        gradient, by_noise = super().gradient(self._rough)
        return gradient + self.system.pullback(A, B) / 2, by_noise + (A * B).sum(axis=0) / 2
