"""Every answer equals brute force, whatever the model is made of."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.prediction import rules
from tests.posterior import test_importance, test_optimum

CURVE = {"lengthscale": 3, "amplitude": 0.5}
LEVELS = bg.Group("g", amplitude=0.5)


def ripple(X, height, period):
    return height * np.sin(2 * np.pi * X["t"] / period)


RIPPLE = bg.Function(ripple, height=bg.between(0.1, 1), period=bg.between(2.5, 3.5))
MODELS = {
    "trend": lambda: bg.GP(bg.Trend("t") + LEVELS),
    "warp": lambda: bg.GP(bg.Matern52("t", warp=True) + LEVELS),
    "oscillator": lambda: bg.GP(bg.Oscillator("t", period=9, quality=2, amplitude=1) + LEVELS),
    "jump": lambda: bg.GP(bg.Step("t", amplitude=0.5) + bg.Matern52("t", **CURVE) + LEVELS),
    "labels in the mean": lambda: bg.GP(bg.Matern52("t", **CURVE), mean=["g", "t"]),
    "mean function": lambda: bg.GP(bg.Matern52("t", **CURVE), mean=["g", RIPPLE]),
}


@pytest.fixture(scope="module")
def frame():
    return test_importance.crossed(4, 15).assign(t=lambda frame: frame.t + 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_answers_equal_brute_force(name, frame, monkeypatch):
    fit = MODELS[name]().fit(frame, "y", seed=1, cores=1)
    test_importance.assert_equals_brute_force(fit, frame, 0.025)
    times = pd.DataFrame({"t": np.linspace(1, 10, 150)})
    test_optimum.assert_equals_brute_force(fit.without("g"), times)

    monkeypatch.setattr(rules, "_MOST_PAIRS", 0)
    average, each = (f(times.assign(g="1"), draws=50) for f in (fit.average, fit.predict))
    assert_allclose(average.mean, each.mean.mean(), atol=0.05 * average.sd[0])
    assert_allclose(average.sd, each.cov().mean() ** 0.5, rtol=0.03)


def test_a_column_of_the_mean_is_held_at_its_training_mean(frame):
    gp = bg.GP(bg.RBF("t", **CURVE), mean=["g", "z"], noise=bg.Noise(sd=0.6))
    frame = frame.assign(z=frame.t**2)[5:]
    fit = gp.fit(frame, "y")
    adjusted, averaged = fit.without("g", "z").predict([4]), fit.average(frame.assign(t=4))
    assert_allclose([adjusted.mean, adjusted.sd], [averaged.mean, averaged.sd], rtol=1e-8)


def test_outputs_are_compared_but_cannot_be_left_out(frame):
    outputs = bg.Coregion("g", scale=[1, 2, 1, 0.5], correlations=0.6)
    fit = bg.GP(bg.Matern52("t", **CURVE) * outputs, noise=bg.Noise(sd=0.6)).fit(frame, "y")
    test_importance.assert_equals_brute_force(fit, frame, 0.02)
    times = pd.DataFrame({"t": np.linspace(1, 10, 150), "g": "1"})
    test_optimum.assert_equals_brute_force(fit, times, at={"g": "1"})
    with pytest.raises(bg.InputError, match="outputs with their own scales"):
        fit.without("g")
