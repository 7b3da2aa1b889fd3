"""Draws from a normal distribution whose covariance may be singular."""

import numpy as np
from scipy.linalg import lapack

from bayesgp.arrays import Array

ROOT_JITTER = 1e-10
"""Added to K's diagonal, as a share of its variance, where a root must be continuous in theta."""


def singular_root(covariance: Array, rounding: float = -1) -> Array:
    """Return S with SSᵀ = covariance, reading only its lower triangle.

    A pivoted Cholesky factorisation stops at the numerical rank, so it needs no jitter.
    Variances below `rounding` count as zero; by default LAPACK decides what is that small.
    """
    factor, order, rank, _ = lapack.dpstrf(covariance, tol=rounding, lower=True)
    factor[:, rank:] = 0
    return np.asarray(np.tril(factor)[order.argsort()])


def correlated_normals(
    covariance: Array, count: int, rng: np.random.Generator, rounding: float = -1
) -> Array:
    """Return (count, m) draws from N(0, covariance)."""
    return rng.standard_normal((count, len(covariance))) @ singular_root(covariance, rounding).T
