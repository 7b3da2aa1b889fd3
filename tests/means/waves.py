"""A sine beside a slow curve, and the same model worked out with plain NumPy."""

import numpy as np
import pandas as pd

import bayesgp as bg
from tests import oracle

KERNEL = bg.Matern52("t", lengthscale=6, amplitude=0.8)
NOISE = bg.Noise(sd=0.2)
QUIETLY = {"seed": 1, "cores": 1, "progress": False}


def normal(mu, sigma):
    return bg.Prior("Normal", mu=mu, sigma=sigma)


def sine(X, height, period, phase):
    return height * np.sin(2 * np.pi * X["t"] / period + phase)


def wave(**parameters):
    return bg.Function(sine, **{"height": 1.5, "period": 3.7, "phase": 1.0} | parameters)


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 30, rows))
    y = sine({"t": t}, 1.5, 3.7, 1.0) + np.sin(t / 5) + rng.normal(0, 0.2, rows)
    return pd.DataFrame({"t": t, "g": np.resize(list("ABBC"), rows), "y": y})


def covariance(a, b):
    return 0.8**2 * oracle.matern(2.5, oracle.distances(np.asarray(a), np.asarray(b), 6))


def noisy_covariance(frame):
    return covariance(frame.t, frame.t) + 0.2**2 * np.eye(len(frame))


def linear_posterior(frame, H, means, sds):
    """The mean and the covariance of b in y = Hb + f + noise."""
    weighed = np.linalg.solve(noisy_covariance(frame), H).T
    spread = np.linalg.inv(weighed @ H + np.diag(np.array(sds, float) ** -2))
    return means + spread @ weighed @ (frame.y.to_numpy() - H @ means), spread
