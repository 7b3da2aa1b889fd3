"""`Trend` and `Periodic(harmonics=…)` against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import bayesgp as bg
from tests.cases import fixed, likelihood_of

T = np.arange(40.0)
Y = 0.3 * T + np.sin(T) + np.random.default_rng(0).normal(size=40).cumsum()
FRAME = pd.DataFrame({"t": T, "y": Y})
TREND = bg.Trend("t", amplitude=3, memory=7, level=2, drift=1.5)
SEASON = bg.Periodic("t", amplitude=1.3, period=6.2, lengthscale=0.7, harmonics=3)


def covariance(kernel, t):
    model = fixed(kernel).resolve(FRAME, "y")[0]
    return model.covariance.among(t[:, None, None], t[None, :, None], model.fixed)


@pytest.mark.parametrize("lag", [0.5, 3, 12])
def test_a_trend_changes_as_its_three_parts_do(lag):
    def integrated(amplitude, memory):
        slope_variance = amplitude**2 * (1 + 39 / (2 * memory)) / 39**2
        return 2 * slope_variance * quad(lambda s: (lag - s) * np.exp(-s / memory), 0, lag)[0]

    K = covariance(TREND, np.array([20, 20 + lag]))
    expected = integrated(3, 7) + integrated(2, 0.25) + (1.5 * lag / T.std()) ** 2
    # Forgetting the level over 50 spans moves this by less than a percent.
    assert_allclose(K[0, 0] + K[1, 1] - 2 * K[0, 1], expected, rtol=0.01)


def test_harmonics_are_the_first_of_the_whole_kernel():
    d = np.linspace(0, 6.2, 64, endpoint=False)
    spectrum = np.fft.rfft(np.exp(-2 * np.sin(np.pi * d / 6.2) ** 2 / 0.7**2))
    spectrum[0], spectrum[4:] = 0, 0
    kept = np.fft.irfft(spectrum)
    assert_allclose(covariance(SEASON, d)[0], 1.3**2 * kept / kept[0], atol=1e-12)


@pytest.mark.parametrize("kernel", [TREND, SEASON], ids=["trend", "season"])
@pytest.mark.parametrize("solver", ["dense", "auto"])
def test_slopes_and_integrals_are_those_of_the_curve(kernel, solver):
    fit, t = fixed(kernel, 0.5).fit(FRAME, "y", solver=solver), np.array([-3.0, 11.4, 45])
    differences = fit.contrast(t + 1e-4, t - 1e-4)
    slopes = fit.derivative("t").predict(t)
    assert_allclose(slopes.mean, differences.mean / 2e-4, rtol=1e-4)
    assert_allclose(slopes.sd, differences.sd / 2e-4, rtol=2e-3)
    grid = np.linspace(5, 44, 2001)
    area = np.trapezoid(fit.predict(grid).mean, grid)
    assert_allclose(fit.integral("t", 5, 44).mean, area, rtol=1e-5, atol=1e-4)


def test_gradients_equal_differences():
    free = bg.Trend("t", drift=bg.between(1, 2)) + bg.Periodic("t", harmonics=4)
    likelihood = likelihood_of(bg.GP(free), FRAME)
    theta = np.array([3, 7, 2, 1.5, 1.3, 0.7, 6.2, 4])
    steps = 1e-5 * np.diag(theta)
    differences = [likelihood.value(theta + s) - likelihood.value(theta - s) for s in steps]
    assert_allclose(
        likelihood.value_and_gradient(theta)[1], differences / (2e-5 * theta), rtol=1e-4
    )


def test_harmonics_agree_across_solvers():
    gp = fixed(SEASON * bg.Matern32("t", lengthscale=30))
    dense, states = (gp.fit(FRAME, "y", solver=s).predict(T + 7.5) for s in ("dense", "statespace"))
    assert_allclose([states.mean, states.sd], [dense.mean, dense.sd], rtol=1e-7)


def test_a_forecast_keeps_its_slope():
    y = 2 * T + np.random.default_rng(1).normal(size=40)
    fit = bg.GP(bg.Trend("t")).fit({"t": T}, y, seed=1)
    assert_allclose(fit.predict({"t": [60, 120]}).mean, [120, 240], rtol=0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bg.Trend("t", level=-1),
        lambda: bg.Trend("t", span=0),
        lambda: bg.Periodic("t", harmonics=0),
        lambda: bg.Periodic("t", harmonics=2.5),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(bg.InputError):
        make()


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_a_line_from_the_start_is_a_regression_through_that_point(solver):
    line = bg.Linear("t", amplitude=2, origin="start")
    fit = fixed(line, 0.5).fit(FRAME.assign(t=T + 100), "y", solver=solver)
    slope = T @ Y / (T @ T + (0.5 * T.std() / 2) ** 2)
    assert_allclose(fit.predict([100, 150]).mean, [0, 50 * slope], atol=1e-9)
    assert_allclose(fit.derivative("t").predict([120]).mean, slope)
