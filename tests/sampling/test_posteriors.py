"""The draws against numerical integration, on the shapes that fool ordinary samplers."""

import numpy as np
import pytest

import bayesgp as bg
from tests import oracle

GAP = 0.06
"""A distribution function from 800 effective draws strays this far less than once in 100 runs."""


def fit_and_grid(x, y, ranges=None, **options):
    grid = oracle.Grid(x, y, oracle.matern52, oracle.default_priors(x, y), 10 * y.std(), ranges)
    return bg.GP(bg.Matern52()).fit(x, y, seed=1, **options), grid


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"sampler": "nuts"}, marks=pytest.mark.slow), {"solver": "statespace"}],
    ids=str,
)
def test_real_data(options):
    record = bg.mauna_loa().tail(48)
    fit, grid = fit_and_grid(np.arange(48.0), record.co2.to_numpy(), **options)
    assert fit.sampler == options.get("sampler", "surrogate_hmc")
    assert grid.largest_gap(fit.posterior) < GAP


def test_six_points():
    fit, grid = fit_and_grid(
        np.array([0.0, 1, 2.5, 3, 6, 7]), np.array([0.2, 1.1, 0.4, 0.7, -1, -0.3])
    )
    assert grid.largest_gap(fit.posterior) < GAP


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_and_the_ridge_where_signal_imitates_it(seed):
    x, y = np.arange(60.0), np.random.default_rng(seed).normal(size=60)
    fit, grid = fit_and_grid(x, y, draws=2000)
    assert grid.largest_gap(fit.posterior) < GAP / 2
    on_ridge = grid.mass[
        (grid.mesh["amplitude"] > grid.mesh["noise_sd"]) & (grid.mesh["lengthscale"] < 0)
    ].sum()
    draws = fit.posterior
    assert on_ridge > 0.002
    found = float(((draws.amplitude > draws.noise_sd) & (draws.lengthscale < 1)).mean())
    assert found == pytest.approx(on_ridge, abs=4 * np.sqrt(on_ridge / 2000))


def test_noise_free_data():
    x = np.linspace(0, 3, 25)
    fit, grid = fit_and_grid(x, np.sin(2 * x), ranges=[(-0.5, 3.5), (-1, 6), (-15, -3)])
    assert grid.largest_gap(fit.posterior) < GAP


def two_explanations():
    """A line with a faint ripple, which is either signal or noise."""
    x = np.linspace(0, 10, 60)
    y = 0.3 * x + 0.158 * np.sin(3.4 * x) + np.random.default_rng(0).normal(0, 0.12, 60)
    return x, y


@pytest.mark.parametrize("seed", range(4))
def test_two_modes_of_unequal_weight(seed):
    x, y = two_explanations()
    grid = oracle.Grid(x, y, oracle.rbf, oracle.default_priors(x, y), 10 * y.std())
    marginal, border = grid.mass.sum(axis=(1, 2)), np.log(1.6)
    wiggly = marginal[grid.axes[0] < border].sum()
    assert 0.1 < min(wiggly, 1 - wiggly) < 0.42
    assert marginal[np.abs(grid.axes[0] - border).argmin()] < marginal.max() / 100
    fit = bg.GP(bg.RBF()).fit(x, y, seed=seed)
    assert float((fit.posterior.lengthscale < 1.6).mean()) == pytest.approx(wiggly, abs=0.05)
    assert grid.largest_gap(fit.posterior) < GAP
    assert "several_modes" in [finding.code for finding in fit.diagnose().findings]


@pytest.mark.slow
def test_thirty_columns_of_which_three_matter():
    rng = np.random.default_rng(0)
    X = rng.random((400, 30))
    f = np.sin(5 * X[:, 0]) + 2 * X[:, 1] ** 2 + np.cos(4 * X[:, 2])
    fit = bg.GP(bg.Matern52()).fit(X[:120], f[:120] + rng.normal(0, 0.1, 120), seed=1)
    lengthscales = fit.posterior.lengthscale.median(("chain", "draw")).values
    assert lengthscales[:3].max() < 6 < lengthscales[3:].min()
    prediction = fit.predict(X[120:])
    assert np.sqrt(np.mean((prediction.mean - f[120:]) ** 2)) < 0.1
    assert np.mean(np.abs(prediction.mean - f[120:]) < 2 * prediction.sd) > 0.9


@pytest.mark.parametrize(
    "gp",
    [
        bg.GP(bg.Matern52(), noise=bg.Noise(beta=bg.Prior("Gamma", alpha=0.001, beta=0.001))),
        bg.GP(bg.Matern52(lengthscale=bg.Prior("Uniform", lower=0, upper=1e5))),
    ],
)
def test_a_vague_prior_does_not_hide_the_mode(gp, wave):
    fit = gp.fit(wave, "y", seed=1)
    assert fit.sampler == "surrogate_hmc"
    assert fit.posterior.noise_sd.median() == pytest.approx(0.2, abs=0.05)
