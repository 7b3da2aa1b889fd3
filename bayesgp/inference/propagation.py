"""Expectation propagation at one theta: cavities and stand-ins that agree with each other."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.pseudo_data import Match

ROUGHLY = 0.1
"""A tolerance that is enough for the evidence, whose error is of its square."""

_MOST_SWEEPS = 60


def settled(likelihood: Likelihood, theta: Array, tolerance: float = 0.02) -> Likelihood:
    """Update every cell's cavity at once until they settle at `theta`, and freeze them there.

    That is when no mean or sd of f would move by more than `tolerance` of an sd.
    """
    mean, variance = likelihood.cavities_at(theta)
    match = likelihood.match(theta, mean, variance)
    share, last = 0.9, np.inf
    for _ in range(_MOST_SWEEPS):
        mean, variance = likelihood.cavities_given(theta, match, variance)
        new = likelihood.match(theta, mean, variance)
        change = _change(likelihood, mean, variance, match, new)
        if change < tolerance:
            break
        # Cells that see the same part of f all correct the same error, which can overshoot.
        share, last = max(0.6 * share, 0.15) if change > last else min(1.1 * share, 0.9), change
        old_weight, new_weight = (1 - share) / match.noise, share / new.noise
        noise = 1 / (old_weight + new_weight)
        match = match._replace(z=noise * (old_weight * match.z + new_weight * new.z), noise=noise)
    return likelihood.frozen_at(theta, mean, variance)


def _change(likelihood: Likelihood, mean: Array, variance: Array, old: Match, new: Match) -> float:
    """Return how far the update moves f, in sds. Many small moves the same way count as one."""
    before, after = (variance * match.noise / (variance + match.noise) for match in (old, new))
    moves = (new.mean - mean - before * (old.z - mean) / old.noise) / np.sqrt(after)
    counts, shares = likelihood.replicates.counts, after / new.noise
    together = np.sqrt(counts @ moves**2 / (counts @ shares))
    widening = counts @ np.abs(after / old.noise - shares) / (counts @ shares)
    return float(
        max(np.abs(moves).max(), np.abs(before / after - 1).max() / 2, together, widening / 2)
    )
