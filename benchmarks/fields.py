"""Synthetic fields on the unit square, whose smoothness is known."""

import numpy as np
import pandas as pd


def field(rows, lengthscale, noise, seed=0):
    """Return noisy values, at scattered points, of about a draw from Matérn 5/2 with sd one."""
    rng, waves = np.random.default_rng(seed), 2000
    # That kernel's spectrum is a Student-t with five degrees of freedom.
    frequencies = rng.normal(size=(2, waves)) / np.sqrt(rng.chisquare(5, waves) / 5) / lengthscale
    phases, X = rng.uniform(0, 2 * np.pi, waves), rng.random((rows, 2))
    chunks = np.array_split(X, 1 + rows // 1000)
    f = np.concatenate([np.cos(x @ frequencies + phases).sum(axis=1) for x in chunks])
    z = f * np.sqrt(2 / waves) + rng.normal(0, noise, rows)
    return pd.DataFrame({"east": X[:, 0], "north": X[:, 1], "z": z})
