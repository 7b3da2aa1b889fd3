"""Draws from a normal distribution whose covariance may be singular."""

import numpy as np
from scipy.linalg import lapack

from bayesgp.arrays import Array

ROOT_JITTER = 1e-10
"""Added to K's diagonal, as a share of its variance, where a root must be continuous in theta."""

ROUNDING = 1e-15
"""The share of a prior variance below which what is left of it is rounding."""


def singular_root(covariance: Array, prior: Array | None = None) -> Array:
    """Return S with SSᵀ = covariance, reading only its lower triangle.

    A pivoted Cholesky factorisation stops at the numerical rank, so it needs no jitter. If the
    covariance is what is left of some `prior` variances, they say how much of each row is rounding.
    """
    scale = np.ones(len(covariance)) if prior is None else np.sqrt(np.maximum(prior, 1e-300))
    scaled = covariance / scale
    scaled /= scale[:, None]
    if prior is not None and scaled.diagonal().max() <= ROUNDING:
        return np.zeros_like(covariance)  # LAPACK would take one pivot, however small.
    tolerance = -1 if prior is None else ROUNDING
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=tolerance, lower=True)
    factor[:, rank:] = 0
    return np.asarray(np.tril(factor)[order.argsort()] * scale[:, None])


def correlated_normals(
    covariance: Array, count: int, rng: np.random.Generator, prior: Array | None = None
) -> Array:
    """Return (count, m) draws from N(0, covariance). See `singular_root` for `prior`."""
    return rng.standard_normal((count, len(covariance))) @ singular_root(covariance, prior).T
