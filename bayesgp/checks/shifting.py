"""p(some rows | the rest) by moving the posterior's own draws to where it lies without them.

Leaving a few rows out mostly shifts the posterior. Draws that are shifted likewise have far
steadier importance weights than those that stay. This is a form of moment matching.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgp.arrays import Array
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.posterior.balance import resampled
from bayesgp.posterior.draws import Posterior, evenly

_STEPS, _SPARE_DRAWS = 4, 18
_SETTLED, _FARTHEST = 0.6, 6.0
"""In posterior sds: a step that is the last, and a shift beyond which another mode may matter."""
_BATCH, _BATCHES = 64, 8
_LEAST_EFFECTIVE, _HOPELESS = 40, 0.04
_STRETCH = 1.4
_LARGEST_ERROR = 0.12
"""The standard error allowed in the log density."""


def by_shifting(posterior: Posterior, rest: Likelihood) -> tuple[Array, float] | None:
    """Return thetas from the posterior of the `rest`, and the score, if the weights are steady."""
    prior = Hyperprior(posterior.model)
    density, u = Density(prior, rest), prior.unconstrained(posterior.thetas)
    heights = posterior.log_likelihood + prior.log_density(u)
    covariance, shift = np.atleast_2d(np.cov(u.T)), np.zeros(prior.size)
    order = np.random.default_rng(posterior.record.seed).permutation(evenly(np.arange(len(u)), 800))
    trial, others = np.split(order, [3 * prior.size + _SPARE_DRAWS])
    if len(others) < _BATCH:
        return None
    design = np.column_stack([u[trial] - u.mean(axis=0), np.ones(len(trial))])
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            log_weights = density.values(u[trial] + shift) - heights[trial]
            if not np.isfinite(log_weights).all():
                return None
            # Tilting a normal by a straight line moves it by its covariance times the slope.
            slope = np.linalg.lstsq(design, log_weights)[0][:-1]
            shift += covariance @ slope
            if slope @ covariance @ slope < _SETTLED**2:
                break
        pull = np.linalg.solve(covariance, shift)
        if not 0 < shift @ pull < _FARTHEST**2:
            return None
        # The posterior without the rows usually has a longer tail in the direction that it moved.
        along = (u - u.mean(axis=0)) @ pull / (shift @ pull)
        moved = u + np.outer(1 + (_STRETCH - 1) * along, shift)
        heights = heights - np.log(_STRETCH)
        log_weights = np.empty(0)
        for end in range(_BATCH, _BATCH * _BATCHES + 1, _BATCH):
            batch = others[len(log_weights) : end]
            if not len(batch):
                break
            log_weights = np.append(log_weights, density.values(moved[batch]) - heights[batch])
            weights = softmax(log_weights)
            squares = weights @ weights
            if 1 / squares >= _LEAST_EFFECTIVE and squares - 1 / len(weights) < _LARGEST_ERROR**2:
                thetas = prior.theta(moved[others[resampled(weights, _LEAST_EFFECTIVE)]])
                return thetas, float(np.log(len(weights)) - logsumexp(log_weights))
            if 1 / squares < _HOPELESS * len(weights) and end > _BATCH:
                break
    return None
