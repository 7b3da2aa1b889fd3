"""Linear terms, integrated out by the Woodbury identity over any solver.

With z = Hb + f + noise and b ~ N(b₀, I), only the small matrix [H z]ᵀ C⁻¹ [H z] is needed.
Keeping H out of C also keeps the mean's wide prior from spoiling C's condition.
"""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.functional import Functional


@dataclass(frozen=True)
class Coefficients:
    """The posterior of b, and what integrating it out adds to the likelihood.

    Every array may have leading batch dimensions.
    """

    mean: Array
    precision: Array
    log_determinant: Array
    """log |C + HHᵀ| − log |C|."""
    misfit: Array
    """(z − Hb₀)ᵀ (C + HHᵀ)⁻¹ (z − Hb₀)."""

    def root(self) -> Array:
        """Return S with SᵀS the posterior covariance."""
        return np.linalg.inv(np.linalg.cholesky(self.precision))


def integrate_out(gram: Array, prior_mean: Array) -> Coefficients:
    """Condition b on the (..., k + 1, k + 1) Gram matrix of H's k columns and z."""
    precision = gram[..., :-1, :-1] + np.eye(len(prior_mean))
    pull = gram[..., :-1, -1] + prior_mean
    mean = np.linalg.solve(precision, pull[..., None])[..., 0]
    misfit = gram[..., -1, -1] + prior_mean @ prior_mean - np.vecdot(pull, mean)
    return Coefficients(mean, precision, np.linalg.slogdet(precision).logabsdet, misfit)


def mean_of(functional: Functional, size: int) -> tuple[Array, Array]:
    """Apply a functional to the mean's centre, (m,), and to its `size` columns, (m, size)."""
    centre, design = np.zeros(functional.size), np.zeros((functional.size, size))
    for part in (part for part in functional.parts if part.mean.size):
        design += np.einsum("rn,rnk->rk", part.weights, part.mean.design(part.points, part.along))
        centre += 0.0 if part.along else part.mean.centre * part.weights.sum(axis=1)
    return centre, design
