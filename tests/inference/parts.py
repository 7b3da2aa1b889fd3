"""A sine of unknown amplitude plus a GP, which the tests of a GP in a larger model share."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.inference.any_prior import INTERPRETED
from tests import oracle

_rng = np.random.default_rng(0)
_x = _rng.uniform(0, 10, 20)
_x[5] = _x[2]
# The offset depends on more than the GP's input, so it differs between the rows that share one.
WAVE = np.sin(4 * _x + np.arange(20) % 2)
DATA = pd.DataFrame({"x": _x, "y": 1.5 * WAVE + np.cos(_x / 2) + _rng.normal(0, 0.2, 20)})
GP = bg.GP(
    bg.Matern52("x", amplitude=bg.between(0.6, 1.2), lengthscale=bg.between(2, 4)),
    mean="zero",
    noise=bg.Noise(sd=bg.between(0.18, 0.28)),
)
QUICK = {"compile_kwargs": {"mode": INTERPRETED}, "progressbar": False}


def K(p, q, amplitude, lengthscale):
    return amplitude**2 * oracle.matern52(oracle.distances(p, q, lengthscale))


def with_sine(gp=GP, frame=DATA, wave=WAVE, name="a", **options):
    with pm.Model() as model:
        gp.marginal_likelihood("Y", frame, "y", offset=pm.Normal(name, 1.5, 0.1) * wave, **options)
    return model


def some_draws(model, count=60):
    """Return draws from the prior. A fit treats each draw alike, whatever its source."""
    options = {"random_seed": 1, "compile_kwargs": {"mode": INTERPRETED}}
    return pm.sample_prior_predictive(count, model, **options).prior.to_dataset()


def assert_covariance(draws, expected):
    """Compare the variance along each principal axis, where the smallest is all noise."""
    variances, axes = np.linalg.eigh(expected)
    standard_error = np.sqrt(2 / len(draws))
    assert_allclose((draws @ axes).var(axis=0), variances, rtol=4 * standard_error, atol=1e-6)
