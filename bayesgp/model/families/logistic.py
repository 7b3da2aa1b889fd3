"""Successes and failures at given log odds: what the binomial and the negative binomial share."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit, gammaln

from bayesgp.arrays import Array


def logistic_kernel(successes: Any, failures: Any, odds: Array) -> Array:
    """Return successes · log p + failures · log(1 − p), where p has the log `odds`."""
    shared = np.log1p(np.exp(-np.minimum(np.abs(odds), 700)))
    return np.asarray(
        np.minimum(successes * odds, -failures * odds) - (successes + failures) * shared
    )


def logistic_slope(successes: Any, failures: Any, odds: Array) -> Array:
    """Return the derivative of `logistic_kernel`."""
    against = np.exp(-np.minimum(np.maximum(odds, -300), 300))
    return np.asarray((successes * against - failures) / (1 + against))


def logistic_tail(successes: Array, failures: Any, odds: Array, sign: float) -> Array:
    """Return the chance of at most, or if `sign` is −1 of more, successes before the failures."""
    first, second = (failures, successes + 1) if sign > 0 else (successes + 1, failures)
    return np.asarray(betainc(first, second, expit(-sign * odds)))


def logistic_curvature(trials: Any, odds: Array) -> Array:
    """Return minus the second derivative of `logistic_kernel`."""
    smaller = np.exp(-np.minimum(np.abs(odds), 700))
    return np.asarray(trials * smaller / (1 + smaller) ** 2)


def stirling_error(x: Any) -> Array:
    """Return log Γ(x) less Stirling's approximation to it."""
    small, large = np.minimum(x, 100), np.maximum(x, 100)
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return np.asarray(np.where(x < 100, direct, (1 - 1 / (30 * large * large)) / (12 * large)))


def log_beta(a: Any, b: Any) -> Array:
    """Return log B(a, b). SciPy's subtracts log gammas, which leaves no digits if both are huge."""
    leading = np.log(2 * np.pi * (1 / a + 1 / b)) / 2 - a * np.log1p(b / a) - b * np.log1p(a / b)
    return np.asarray(leading + stirling_error(a) + stirling_error(b) - stirling_error(a + b))
