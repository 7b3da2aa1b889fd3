"""A few weighted points that stand for many: greedy kernel quadrature."""

import numpy as np
from scipy.optimize import nnls

from bayesgp.arrays import Array, Indices

_CANDIDATES = 600
_LEVEL = 30.0
"""The variance of a function's constant part, which makes the weights add up to one."""
_ROUGHNESS = 0.002
"""For each column, the variance of what no smooth function follows. It keeps the weights even."""


def resampled(weights: Array, count: int, start: float = 0.5) -> Indices:
    """Return `count` places in order, each as nearly as often as its weight asks."""
    edges = np.cumsum(weights)
    return np.asarray(edges[:-1].searchsorted((np.arange(count) + start) * edges[-1] / count))


def whitened(values: Array, weights: Array) -> Array:
    """Give (n, d) weighted points a mean of zero and uncorrelated columns of unit variance."""
    values = values[:, np.ptp(values, axis=0) > 0]
    values = values - weights @ values
    values /= np.sqrt(weights @ values**2)
    variances, directions = np.linalg.eigh((values.T * weights) @ values)
    return np.asarray(values @ directions / np.sqrt(np.maximum(variances, 1e-4)))


def balanced(
    points: Array, weights: Array, sizes: Array, count: int, reach: float = 1.0
) -> tuple[Indices, Array]:
    """Pick at most `count` of the (n, d) centred points, and weight them to give the means of all.

    That is for functions a + sizes · b, where a and b are smooth over `reach` times the points'
    usual distance from their centre. So rare points of a great size are picked more often than
    their due, and weigh less.
    """
    sizes = sizes / (weights @ sizes)
    rows = np.unique(resampled(weights * (1 + sizes), max(_CANDIDATES, 4 * count)))
    scaled = points / (reach * np.sqrt(weights @ np.vecdot(points, points)) or 1.0)
    halves = np.vecdot(scaled, scaled) / 2
    products = scaled[rows] @ scaled.T
    smooth = products - halves
    smooth -= halves[rows, None]
    np.exp(smooth, out=smooth)
    smooth += products
    plain, sized = np.array([weights, weights * sizes]) @ smooth.T
    own, smooth = sizes[rows], smooth[:, rows]
    K = _LEVEL + smooth + np.outer(own, own) * (smooth + 1)
    K[np.diag_indices(len(K))] += _ROUGHNESS * max(points.shape[1], 1) * (1 + own**2)
    picked, root, target = _greedy(K, _LEVEL + plain + own * (sized + 1), min(count, len(rows)))
    shares = nnls(root, target, maxiter=30 * count)[0]
    order = np.argsort(picked)
    order = order[shares[order] > 0]
    return rows[picked[order]], shares[order] / shares.sum()


def _greedy(K: Array, wanted: Array, count: int) -> tuple[Indices, Array, Array]:
    """Pick in turn the point that most lowers the error, by a pivoted Cholesky factorisation.

    Also return R and t, such that the error of weights w is |Rw − t|² plus a constant.
    """
    picked, rows, target = np.empty(count, np.intp), np.zeros((count, len(K))), np.empty(count)
    left, unexplained = wanted.copy(), K.diagonal().copy()
    for step in range(count):
        gains = left / np.sqrt(unexplained)  # Not squared: a negative weight is of no use.
        gains[picked[:step]] = -np.inf
        best = picked[step] = gains.argmax()
        rows[step] = (K[best] - rows[:step, best] @ rows[:step]) / np.sqrt(unexplained[best])
        target[step] = gains[best]
        left -= target[step] * rows[step]
        unexplained = np.maximum(unexplained - rows[step] ** 2, 1e-12)
    return picked, rows[:, picked], target
