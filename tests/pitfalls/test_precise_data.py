"""Posteriors far narrower than the prior, against 70-digit arithmetic."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests import precise

X = np.sort(np.random.default_rng(0).uniform([0, 7], [4, 10], (40, 2)), axis=None)
NEW = np.array([-3, -0.01, X[0], X[1] - 1e-5, 2, 2.001, 4.01, 5.5, 6.99, 8, 10, 12])
"""Before, at, among and after the data, and at both ends of a gap."""

KERNELS = {
    "nearly a line": (bg.Matern52(lengthscale=300, amplitude=1), precise.matern(3, 300, 1)),
    "a curve": (bg.Matern52(lengthscale=10, amplitude=1), precise.matern(3, 10, 1)),
    "sparse": (bg.Matern52(lengthscale=0.2, amplitude=1), precise.matern(3, 0.2, 1)),
    "rougher": (bg.Matern32(lengthscale=3000, amplitude=1), precise.matern(2, 3000, 1)),
    "a sum": (
        bg.Matern52(lengthscale=100, amplitude=0.8) + bg.Matern32(lengthscale=5000, amplitude=0.6),
        precise.plus(precise.matern(3, 100, 0.8), precise.matern(2, 5000, 0.6)),
    ),
    "a product": (
        bg.Linear(amplitude=1) * bg.Matern52(lengthscale=300),
        precise.times(precise.linear(X.mean(), X.std(), 1), precise.matern(3, 300, 1)),
    ),
    "a season": (
        bg.Periodic(amplitude=1, period=3, lengthscale=1)
        + bg.Matern52(lengthscale=3, amplitude=1e-6),
        precise.plus(precise.periodic(1, 3, 1), precise.matern(3, 3, 1e-6)),
    ),
    "a drifting season": (
        bg.Periodic(amplitude=1, period=3, lengthscale=1) * bg.Matern52(lengthscale=3000),
        precise.times(precise.periodic(1, 3, 1), precise.matern(3, 3000, 1)),
    ),
    "a linear term": (
        bg.Linear(amplitude=1) + bg.Matern52(lengthscale=3, amplitude=1e-6),
        precise.plus(precise.linear(X.mean(), X.std(), 1), precise.matern(3, 3, 1e-6)),
    ),
}
ERROR = {"statespace": 1e-3, "dense": 0.1, "vecchia": 0.1}
"""In posterior sds. Rounding K itself moves the last two by some hundredths at the noise floor."""


@cache
def problem(name, sd):
    """Data drawn from the model, and their exact posterior with the default constant mean."""
    k, noise = KERNELS[name][1], np.hypot(sd**2, 1e-12)
    y = precise.Regression(k, X, X, noise).simulate(np.random.default_rng(1))
    return y, precise.Regression(
        precise.plus(k, precise.constant(10 * y.std())), X, y, noise, y.mean()
    )


def assert_matches(prediction, true, error):
    mean, covariance = true
    sd = covariance.diagonal() ** 0.5
    assert_allclose((prediction.mean - mean) / sd, 0, atol=error)
    assert_allclose(prediction.sd, sd, rtol=error / 5)
    assert_allclose((prediction.cov() - covariance) / np.outer(sd, sd), 0, atol=error)
    # 4,000 draws estimate an sd to 1.1%.
    assert_allclose(prediction.draws(4000, seed=0).std(axis=0), sd, rtol=0.05)


@pytest.mark.parametrize("solver", ERROR)
@pytest.mark.parametrize("sd", [1e-4, 1e-6])
@pytest.mark.parametrize("name", KERNELS)
def test_every_result_matches_precise_arithmetic(name, sd, solver):
    (y, true), error = problem(name, sd), ERROR[solver] * 1e-6 / sd
    if "season" in name:  # The series of harmonics ends at a hundredth of what the data can show.
        error = max(error, 0.01)
    fit = bg.GP(KERNELS[name][0], noise=bg.Noise(sd=sd)).fit(X, y, solver=solver)
    assert_allclose(fit._draws.log_likelihood, true.log_likelihood, rtol=0, atol=error)
    together = fit.predict(NEW)
    assert_matches(together, true.conditional(list(map(precise.value, NEW))), error)
    alone = [fit.predict([point]).sd[0] for point in NEW]
    assert_allclose(alone, together.sd, rtol=error / 5)
    slopes = true.conditional(list(map(precise.slope, NEW)))
    assert_matches(fit.derivative("x0").predict(NEW), slopes, error)
    contrasts = true.conditional([precise.weighted([1, -1], [point, -1.5]) for point in NEW])
    assert_matches(fit.contrast(NEW, [-1.5]), contrasts, error)
    (residuals, variances), exact = fit._draws.given_y(0).leave_one_out(), true.leave_one_out
    assert_allclose((residuals - exact[0]) / exact[1] ** 0.5, 0, atol=error)
    assert_allclose(variances, exact[1], rtol=error / 5)


@pytest.mark.parametrize("solver", ["statespace", "dense"])
def test_an_integral_that_starts_before_the_data(solver):
    y, true = problem("nearly a line", 1e-6)
    fit = bg.GP(KERNELS["nearly a line"][0], noise=bg.Noise(sd=1e-6)).fit(X, y, solver=solver)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    exact = true.conditional([precise.weighted(2 * weights, 1.5 + 2 * nodes)])
    assert_matches(fit.integral("x0", -0.5, 3.5), exact, ERROR[solver])


@pytest.mark.parametrize("solver", ["statespace", "dense"])
def test_many_points_fix_a_line_far_better_than_their_noise(solver):
    """Each sd is then least squares', whose square is 1e-15 of the prior's variance."""
    x = np.random.default_rng(0).uniform(-1, 1, 1500)
    kernel = bg.Matern52(lengthscale=1e5, amplitude=1)
    fit = bg.GP(kernel, mean="zero", noise=bg.Noise(sd=1e-6)).fit(x, 1e-5 * x, solver=solver)
    new, noise = np.linspace(-1.2, 1.2, 9), np.hypot(1e-12, 1e-12)
    H, at = np.vander(x, 2), np.vander(new, 2)
    covariance = np.linalg.inv(H.T @ H / noise + np.diag([1e10 * 3 / 5, 1]))
    sd = np.vecdot(at @ covariance, at) ** 0.5
    assert_allclose(fit.predict(new).sd, sd, rtol=0.01)
    assert_allclose(fit.predict(new).draws(4000, seed=0).std(axis=0), sd, rtol=0.05)


def roughness(fit):
    """The scatter of the log likelihood about a cubic, as all but the periods change."""
    likelihood, steps = fit._draws.likelihood, np.linspace(-1e-4, 1e-4, 15)
    theta = likelihood.model.fixed
    change = theta * ["period" not in label for label in likelihood.model.labels]
    values = np.array([likelihood.value(theta + step * change) for step in steps])
    return np.std(values - np.polynomial.Polynomial.fit(steps, values, 3)(steps))


@pytest.mark.parametrize("name", ["nearly a line", "rougher", "a sum", "a linear term", "a season"])
def test_the_likelihood_of_a_long_series_is_smooth(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 20_000)
    y = np.sin(2 * np.pi * x / 3) if name == "a season" else x / 300
    gp = bg.GP(KERNELS[name][0], noise=bg.Noise(sd=1e-6))
    assert roughness(gp.fit(x, y + rng.normal(0, 1e-6, len(x)))) < 1e-5


def test_a_sampled_line_has_one_answer_at_each_point():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 50, 600)
    fit = bg.GP(bg.Matern52()).fit(
        x, 2 * x + rng.normal(0, 0.01, 600), solver="statespace", seed=1, cores=1
    )
    together = fit.predict([0, 25, 50], draws=100)
    assert_allclose(together.sd[0], fit.predict([0], draws=100).sd, rtol=1e-6)
    assert (together.sd < 0.005).all()
    assert_allclose(together.draws(2000, seed=0).std(axis=0), together.sd, rtol=0.08)
    lower, upper = together.band()
    assert (upper - lower < 6 * together.sd).all()
