"""Draws of the mean's coefficients, which the sampler integrates out, given y and each theta."""

import numpy as np

from bayesgp.arrays import Array, Indices, starts_run
from bayesgp.errors import InputError
from bayesgp.inference.interpolated import Interpolated
from bayesgp.inference.likelihood import Likelihood
from bayesgp.solvers.linear import covariance_root


def draw_coefficients(
    likelihood: Likelihood, thetas: Array, rng: np.random.Generator | None
) -> Array:
    """Return a draw for each theta, in the data's units, or without `rng` the means."""
    if isinstance(likelihood, Interpolated) and likelihood.guide:
        likelihood = likelihood.guide
    mean = likelihood.model.mean
    white = np.zeros((len(thetas), mean.size))
    if rng is not None:
        rng.standard_normal(out=white)
    draw = _from_memory if likelihood.remembers else _afresh
    draw = _interpolated if isinstance(likelihood, Interpolated) else draw
    try:
        return mean.coefficients(draw(likelihood, thetas, white) + likelihood.shift)
    except (KeyError, np.linalg.LinAlgError) as error:
        for theta in thetas:
            likelihood.signal(theta)  # A mean function that fails says so itself.
        raise InputError(
            "The covariance cannot be factorised at these parameter values. Check that they are "
            "positive and in the data's units, or allow more noise."
        ) from error


def _from_memory(likelihood: Likelihood, thetas: Array, white: Array) -> Array:
    """Factorise only for the thetas that the sampler has not."""
    keys = [theta.tobytes() for theta in thetas]
    if unseen := [i for i, key in enumerate(keys) if key not in likelihood.remembered]:
        likelihood.values(np.unique(thetas[unseen], axis=0))
    known = likelihood.remembered = {key: likelihood.remembered[key] for key in keys}
    b, precision = map(np.array, zip(*map(known.__getitem__, keys), strict=True))
    return np.asarray(b + np.vecmat(white, covariance_root(precision)))


def _interpolated(likelihood: Likelihood, thetas: Array, white: Array) -> Array:
    assert isinstance(likelihood, Interpolated)
    b, roots = map(np.array, zip(*map(likelihood.coefficients, thetas), strict=True))
    return np.asarray(b + np.vecmat(white, roots))


def _afresh(likelihood: Likelihood, thetas: Array, white: Array) -> Array:
    def draw(run: Indices) -> Array:
        mean, precision = likelihood.condition(thetas[run[0]]).b.leading(white.shape[1])
        return np.asarray(mean + white[run] @ covariance_root(precision))

    runs = np.split(np.arange(len(thetas)), np.flatnonzero(starts_run(thetas))[1:])
    return np.vstack(likelihood.map(draw, runs))
