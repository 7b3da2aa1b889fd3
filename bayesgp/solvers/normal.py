"""Draws from a normal distribution whose covariance may be singular."""

import numpy as np
from scipy.linalg import lapack

from bayesgp.arrays import Array


def correlated_normals(
    covariance: Array, count: int, rng: np.random.Generator, rounding: float = -1
) -> Array:
    """Return (count, m) draws from N(0, covariance), reading only its lower triangle.

    A pivoted Cholesky factorisation stops at the numerical rank, so it needs no jitter.
    Variances below `rounding` count as zero; by default LAPACK decides what is that small.
    """
    factor, order, rank, _ = lapack.dpstrf(covariance, tol=rounding, lower=True)
    draws = np.empty((count, len(covariance)))
    draws[:, order - 1] = rng.standard_normal(draws.shape)[:, :rank] @ np.tril(factor[:, :rank]).T
    return draws
