"""The few sites that say most about all the others, by a randomly pivoted Cholesky factorisation.

Taking the worst-explained site each time would spend the pivots on outliers. Drawing sites in
proportion to what is unexplained follows the data, and lets many be taken at once.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.cores import parallel_map
from bayesgp.solvers.tiles import Tile

JITTER = 1e-12
"""Added to the pivots' prior variance, relative to it."""

_CANDIDATES, _TAKEN = 192, 64
"""In each round."""
_SPAN = 4096
"""Sites that one core updates at a time."""


def shared_pivots(
    covariance: Covariance, X: Array, noise: Array, theta: Array, most: int, cores: int
) -> Indices:
    """Return `most` sites, or fewer if they leave nothing but rounding. The best come first."""
    rng, prior = np.random.default_rng(0), covariance.among(X, X, theta)
    left, rows, chosen = prior.copy(), np.empty((most, len(X))), np.empty(0, np.intp)
    spans = [slice(start, start + _SPAN) for start in range(0, len(X), _SPAN)]

    def extend(taken: Array, weights: Array, inverse: Array, span: slice) -> None:
        rank = weights.shape[1]
        new = Tile(covariance, taken, X[span]).at(theta) - weights @ rows[:rank, span]
        new = rows[rank : rank + len(taken), span] = inverse @ new
        left[span] -= np.einsum("ij,ij->j", new, new)

    while (rank := len(chosen)) < most:
        usable = np.flatnonzero(left > 10 * JITTER * prior)
        if not len(usable):
            break
        race = rng.exponential(size=len(X)) * noise / np.maximum(left, 1e-300)
        some = usable[race[usable].argsort()[:_CANDIDATES]]
        known = rows[:rank, some]
        among = Tile(covariance, X[some], X[some]).at(theta) - known.T @ known
        # As correlations, so that the order of the draw counts for more than the size.
        # Without the slope, rounding would break their ties, and a loaded fit get other pivots.
        sd = np.sqrt(left[some]) * (1 + 1e-4 * np.arange(len(some)))
        factor, order, found, _ = lapack.dpstrf(among / np.outer(sd, sd), tol=0.1, lower=True)
        order = order[: min(found, _TAKEN, most - rank)] - 1
        root = np.tril(factor[: len(order), : len(order)]) * sd[order, None]
        taken, weights, inverse = X[some[order]], known[:, order].T, np.linalg.inv(root)
        parallel_map(partial(extend, taken, weights, inverse), spans, cores, 1e-6 * _SPAN)
        chosen = np.append(chosen, some[order])
        left[chosen] = 0
    return chosen
