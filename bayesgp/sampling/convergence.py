"""Whether draws can be trusted, by ArviZ's rank-normalised R-hat and effective sample sizes."""

from collections.abc import Mapping

import numpy as np

from bayesgp.arrays import Array

LARGEST_R_HAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT = 0.005
"""The share of NUTS trajectories that may diverge."""

REMEDY = (
    "Do not rely on its results. Leave `draws` unset or raise it, give priors that tell similar "
    "terms apart, or simplify the kernel."
)

_TAILS = (0.05, 0.11)
"""The customary tail, and the one in ArviZ's summary."""


def shortfalls(draws: Mapping[str, Array]) -> list[str]:
    """Describe each criterion that some quantity's (chain, draw) array fails."""
    from arviz_stats.base import array_stats

    if not draws:
        return []
    names, values = list(draws), np.array(list(draws.values()))
    if values.shape[2] < 4:
        return [f"{values.shape[2]} draws a chain are too few to judge"]
    # R-hat needs two chains.
    halves = (
        values
        if values.shape[1] > 1
        else values[..., : values.shape[2] // 2 * 2].reshape(len(names), 2, -1)
    )
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(array_stats.rhat(halves), nan=np.inf)
        bulk = array_stats.ess(values, method="bulk")
        tail = np.min([array_stats.ess(values, method="tail", prob=p) for p in _TAILS], axis=0)
    found = []
    if r_hat.max() >= LARGEST_R_HAT:
        found.append(
            f"R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]} (wanted below {LARGEST_R_HAT})"
        )
    for kind, ess in (("bulk", bulk), ("tail", tail)):
        if not ess.min() >= LEAST_ESS:
            found.append(
                f"{kind} ESS is {ess.min():.0f} for {names[ess.argmin()]} (wanted {LEAST_ESS})"
            )
    return found


def divergences(diverging: Array) -> list[str]:
    """Describe NUTS's divergent trajectories, if there are enough to bias the draws."""
    if diverging.mean() <= MOST_DIVERGENT:
        return []
    return [f"{diverging.sum()} of {diverging.size} NUTS trajectories diverged"]
