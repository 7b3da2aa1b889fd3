"""The mixture of several models that predicts left-out data best."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from bayesgp.arrays import Array

_LEAST_WEIGHT = 1e-12
"""Keeps the mixture's density positive where only one model gives a unit any."""

_ROUGH_STEPS = 20


def stacking_weights(scores: Array) -> Array:
    """Return the weights that maximise the mixture's log score, given (units, models) of them.

    ArviZ exponentiates the scores as they are, and a group's is easily beyond ±700. Only their
    differences within a unit matter, and those do not depend on the response's unit.
    """
    shares = softmax(scores, axis=1)

    def gain(weights: Array) -> Array:
        return np.asarray((1 / (shares @ weights)) @ shares / len(shares))

    def loss(weights: Array) -> tuple[float, Array]:
        # With this Lagrange multiplier of one, the best weights add up to one unconstrained.
        return weights.sum() - np.log(shares @ weights).mean(), 1 - gain(weights)

    # Expectation–maximisation finds the size of a small weight at once, but is slow to finish.
    start = shares.mean(axis=0)
    for _ in range(_ROUGH_STEPS):
        start = start * gain(start)
    bounds = [(_LEAST_WEIGHT, 1.0)] * len(start)
    best = minimize(loss, start, jac=True, method="SLSQP", bounds=bounds, tol=1e-14).x
    weights = np.where(best > 2 * _LEAST_WEIGHT, best, 0)
    return np.asarray(weights / weights.sum())
