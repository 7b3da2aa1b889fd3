"""Integrals over one value of f. The nodes run along a new first axis."""

from functools import cache

import numpy as np

from bayesgp.arrays import Array

REACH = 6.0
"""A normal is integrated over this many sds either side."""


@cache
def _hermite(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes[:, None], weights[:, None] / weights.sum()


def normal_nodes(mean: Array, variance: Array, count: int) -> tuple[Array, Array]:
    """Return nodes and weights for the mean of a function that is smooth across a normal."""
    nodes, weights = _hermite(count)
    return mean + np.sqrt(variance) * nodes, weights


@cache
def unit_grid(count: int) -> Array:
    """Return a column of points from 0 to 1."""
    return np.linspace(0, 1, count)[:, None]


def graded_nodes(
    low: Array, high: Array, knee: Array | float, width: Array | float, count: int
) -> tuple[Array, Array]:
    """Return nodes and their spacings, which are finest within `width` of `knee`.

    This is the trapezium rule after a sinh map. It converges geometrically for an integrand that
    dies out at both ends, however much narrower than the range its one sharp feature is.
    """
    centre = np.minimum(np.maximum(knee, low), high)
    scale = np.maximum(2 * width, np.abs(knee - centre))
    start = np.arcsinh((low - centre) / scale)
    length = np.arcsinh((high - centre) / scale) - start
    grow = np.exp(start + length * unit_grid(count))
    shrink = 1 / grow
    return centre + scale / 2 * (grow - shrink), scale * length / (2 * count - 2) * (grow + shrink)


def stepped_nodes(
    mean: Array, variance: Array, knee: Array | float, width: Array | float, count: int = 64
) -> tuple[Array, Array]:
    """Return nodes and weights for the mean over a normal of a function with one step or bend."""
    sd = np.maximum(np.sqrt(variance), 1e-9 * (np.abs(mean) + width))
    f, spacing = graded_nodes(mean - REACH * sd, mean + REACH * sd, knee, width, count)
    weights = spacing * np.exp(-(((f - mean) / sd) ** 2) / 2)
    return f, weights / weights.sum(axis=0)


def normalised(log_weights: Array) -> tuple[Array, Array]:
    """Return weights that sum to one over the nodes, and the log of what they summed to."""
    top = log_weights.max(axis=0)
    weights = np.exp(np.maximum(log_weights - top, -100))
    total = weights.sum(axis=0)
    return weights / total, top + np.log(total)
