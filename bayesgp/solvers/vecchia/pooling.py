"""Each patch's observations, summed up as noisy values of f at its pivots.

Within a patch, f = A·f(pivots) + e, where A interpolates and e, the little that is left over,
counts as more noise. With N that total noise, weighted least squares gives values G·y at the
pivots with covariance Σ = (AᵀN⁻¹A)⁻¹, where G = ΣAᵀN⁻¹. The residuals y − AGy are pure noise.
"""

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.solvers import batched
from bayesgp.solvers.vecchia.layout import JITTER, Layout

_UNOBSERVED = 1e40
"""The filler's noise, relative to the largest variance."""


class Pool:
    """A batch of patches at `points` (patches, size, d), with `noise` and values R (…, size, k).

    `noise` and `values` are Σ and GR. `log_determinant` and `gram` are the residuals' share.
    """

    def __init__(
        self, covariance: Covariance, theta: Array, q: int, points: Array, noise: Array, R: Array
    ) -> None:
        identity = np.broadcast_to(np.eye(q), (len(points), q, q))
        if points.shape[1] == q:
            self._A, self.precision, self.residuals = identity, 1 / noise, np.zeros_like(R[:1, :1])
            self.noise, self.values = identity * noise[:, None], R
            self.log_determinant, self.gram = 0.0, np.zeros((R.shape[2], R.shape[2]))
            return
        K = covariance.among(points[:, :, None], points[:, None, :q], theta)
        prior = covariance.among(points, points, theta)
        root = batched.cholesky(K[:, :q] + identity * (JITTER * prior[:, None, :q] + 1e-300))
        V = batched.solve(root, K)
        leftover = np.maximum(prior - np.vecdot(V, V), 0)
        A = self._A = batched.solve(root, V, transposed=True)
        A[:, :q], leftover[:, :q] = identity, 0
        self.precision = 1 / (noise + leftover)
        weighted = A * self.precision[..., None]
        root = batched.cholesky(weighted.mT @ A)
        inverse = batched.solve(root, identity.copy())
        self.noise = inverse @ inverse.mT
        self.values = self.noise @ (weighted.mT @ R)
        self.residuals = R - A @ self.values
        self.log_determinant = batched.log_determinant(root) - float(np.log(self.precision).sum())
        whitened = self.whitened()
        self.gram = whitened.T @ whitened

    def whitened(self) -> Array:
        """Return the residuals in units of their noise, (sites, k)."""
        scaled = self.residuals * np.sqrt(self.precision)[..., None]
        return scaled.reshape(-1, scaled.shape[2])

    def weights(self) -> tuple[Array, Array]:
        """Return N⁻¹A and Gᵀ, each (patches, size, pivots)."""
        weighted = self._A * self.precision[..., None]
        return weighted, self._A if self._A.shape[1] == self._A.shape[2] else weighted @ self.noise


class Pooled:
    """All the patches, in order: `noise` (patches, q, q) and `values` (patches, q, k)."""

    def __init__(self, layout: Layout, theta: Array, noise: Array, R: Array) -> None:
        self.layout, self.theta, q, k = layout, theta, layout.grain.pivots, len(R)
        scale = sum(theta[term.amplitude] ** 2 for term in layout.covariance.terms) + noise.max()
        self._noise = np.append(np.broadcast_to(noise, layout.n), _UNOBSERVED * scale)
        self._R = np.vstack([R.T, np.zeros(k)])
        self.noise, self.values = np.empty((layout.size, q, q)), np.empty((layout.size, q, k))
        self.gram = np.zeros((k, k))
        fillers = np.count_nonzero(layout.batches[-1].sites == layout.n)
        self.log_determinant = -fillers * float(np.log(self._noise[-1]))
        for batch in layout.batches:
            pool = self.pool(batch.sites)
            self.noise[batch.numbers], self.values[batch.numbers] = pool.noise, pool.values
            self.log_determinant += pool.log_determinant
            self.gram += pool.gram

    @property
    def observed(self) -> tuple[Array, Array]:
        """The sites' noise and R, as they were given."""
        return self._noise[:-1], self._R[:-1].T

    def pool(self, sites: Indices) -> Pool:
        """Pool one batch."""
        layout = self.layout
        given = (values.take(sites, axis=0) for values in (layout.X, self._noise, self._R))
        return Pool(layout.covariance, self.theta, layout.grain.pivots, *given)
