"""Pseudo-data that move: with a known offset in each row, or with a transform's power."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood


def prepared(solver, repeats, family=None):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.uniform(0, 9, 24), repeats)
    frame = pd.DataFrame({"x": x, "error": rng.choice([0.05, 0.1], len(x))})
    y = np.exp(np.sin(x) + 0.1 * rng.standard_normal(len(x)))
    gp = bg.GP(bg.Matern32("x"), mean=["x"], noise=bg.Noise(known_sd="error"), family=family)
    model, data, _ = gp.resolve(frame, y)
    prior = Hyperprior(model)
    thetas = prior.theta(prior.centre + 0.5 * rng.standard_normal((5, prior.size)))
    return Likelihood(model, data.X, data.y, solver), thetas


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_an_offset_is_the_same_as_subtracting_it(solver, repeats):
    likelihood, (theta, *_) = prepared(solver, repeats)
    extra, direction = np.random.default_rng(1).normal(0, 0.2, (2, len(likelihood.y)))
    moved = pickle.loads(pickle.dumps(likelihood.offset_by(extra)))
    same = likelihood.observing(likelihood.y - extra)
    value, by_theta, by_offset = moved.value_and_gradients(theta)
    assert_allclose(value, same.value(theta))
    assert_allclose(by_theta, same.value_and_gradient(theta)[1], rtol=1e-5)
    up, down = (likelihood.offset_by(extra + h * direction).value(theta) for h in (1e-3, -1e-3))
    assert_allclose(by_offset @ direction, (up - down) / 2e-3, rtol=1e-6)
    left_out = moved.condition(theta).cavities()[0]
    assert_allclose(left_out, same.condition(theta).cavities()[0] + extra)
    rows = np.arange(10)
    assert_allclose(moved.of_rows(rows).value(theta), same.of_rows(rows).value(theta))


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_batch_of_powers_equals_one_at_a_time(repeats):
    likelihood, thetas = prepared("dense", repeats, bg.Normal("boxcox"))
    assert_allclose(likelihood.values(thetas), list(map(likelihood.value, thetas)), rtol=1e-10)
