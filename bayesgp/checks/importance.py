"""Reweighting posterior draws so that they stand for the posterior without some observations."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import log_softmax

from bayesgp.arrays import Array
from bayesgp.checks.scores import FEWEST_TO_SMOOTH
from bayesgp.posterior.draws import Posterior


def smoothed_weights(
    posterior: Posterior, log_densities: Array, every: int = 1, rough: bool = False
) -> tuple[Array, Array]:
    """Return ArviZ's Pareto-smoothed log weights (draws, units), and each unit's k.

    `log_densities` holds log p(unit | the rest, theta), at one in `every` draws. If a `rough`
    result will do, weights that are all within a factor of e are left as they are, with k = 0.
    """
    units = log_densities.shape[1]
    if not len(posterior.model.free) and posterior.offsets is None:
        return log_softmax(np.zeros_like(log_densities), axis=0), np.zeros(units)
    if len(log_densities) < FEWEST_TO_SMOOTH:
        return log_softmax(-log_densities, axis=0), np.full(units, np.inf)
    scalars = posterior.scalars() or {"log likelihood": posterior.log_likelihood[None]}
    ess = array_stats.ess(np.array(list(scalars.values())), method="mean", relative=True)
    efficiency = min(1.0, every * float(np.nan_to_num(ess.mean(), nan=1.0)))
    # A unit that no free parameter affects needs no smoothing, and ArviZ refuses to try.
    weights, k = -log_densities, np.zeros(units)
    varies = np.ptp(log_densities, axis=0) > (1.0 if rough else 1e-9)
    if varies.any():
        with np.errstate(all="ignore"):
            smoothed, k[varies] = array_stats.psislw(log_densities.T[varies], r_eff=efficiency)
        weights[:, varies] = smoothed.T
    return log_softmax(weights, axis=0), np.nan_to_num(k, nan=np.inf, posinf=np.inf)
