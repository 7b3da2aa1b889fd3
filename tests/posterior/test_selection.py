import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesgp as bg
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.posterior.balance import balanced
from bayesgp.posterior.selection import ERROR, selected
from tests import oracle

NEW = np.array([-5.0, 0.5, 3, 5.3, 8, 12, 20])


@pytest.fixture(scope="module")
def table_fit():
    rng = np.random.default_rng(0)
    X = rng.random((200, 4))
    y = np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.2, 200)
    return bg.GP(bg.Matern52()).fit(X, y, seed=1)


def test_balanced_points_give_the_means_of_all():
    points, weights = np.random.default_rng(0).normal(size=(2000, 3)), np.full(2000, 1 / 2000)
    sizes = np.exp(points[:, 0])
    picked, shares = balanced(points, weights, sizes, 40)
    values = np.column_stack([points, points**2, np.sin(points), sizes])
    assert len(picked) <= 40
    assert shares.min() > 0
    # Forty independent points would be off by a sixth of an sd.
    assert (np.abs(shares @ values[picked] - values.mean(axis=0)) < 0.05 * values.std(axis=0)).all()


@pytest.mark.parametrize("rows", [7, 20])
def test_sds_from_few_rows_are_those_of_quadrature(rows):
    rng, x = np.random.default_rng(rows), np.linspace(0, 10, rows)
    y = x / 3 + np.sin(x) / 2 + rng.normal(0, 0.2, rows)
    priors = oracle.default_priors(x, y)
    ranges = [(mean - 6 * sd, mean + 6 * sd) for mean, sd in priors]
    grid = oracle.Grid(x, y, oracle.matern52, priors, 10 * y.std(), ranges, size=70)
    mean, sd, noisy_sd = grid.predictive(NEW)
    fit = bg.GP(bg.Matern52()).fit(x, y, seed=1)
    assert_allclose(fit.predict(NEW).sd, sd, rtol=0.03)
    assert_allclose(fit.predict_y(NEW).sd, noisy_sd, rtol=0.03)
    assert (np.abs(fit.predict(NEW).mean - mean) < ERROR * sd).all()


def test_sds_allow_for_a_signal_that_imitates_the_noise():
    rng = np.random.default_rng(137)
    x, y = np.sort(rng.uniform(0, 10, 40)), rng.normal(0, 1, 40)
    fit = bg.GP(bg.RBF()).fit(x, y, seed=137)
    prior, priors = Hyperprior(fit._draws.model), oracle.default_priors(x, y)
    priors[0] = prior.centre[1], prior.spread[1]  # Clustered inputs move the lengthscale's.
    ranges = [(mean - 6 * sd, mean + 6 * sd) for mean, sd in priors]
    _, sd, _ = oracle.Grid(x, y, oracle.rbf, priors, 10 * y.std(), ranges).predictive(NEW)
    assert_allclose(fit.predict(NEW).sd, sd, rtol=0.03)


def test_few_costly_draws_keep_within_the_stated_error(table_fit):
    new = np.random.default_rng(1).uniform(-0.05, 1.05, (30, 4))
    few, every = table_fit.predict(new), table_fit.predict(new, draws=4000)
    assert len(selected(table_fit._draws)) < 100
    assert (np.abs(few.mean - every.mean) < few.monte_carlo_error).all()
    assert np.mean(few.monte_carlo_error / few.sd) < ERROR
    assert_allclose(few.sd, every.sd, rtol=ERROR)
    assert_allclose(np.diag(few.cov()), few.sd**2)


def test_the_choice_depends_on_the_fit_alone(wave_fit, table_fit, tmp_path):
    for fit, new in ((wave_fit, NEW), (table_fit, np.random.default_rng(1).random((7, 4)))):
        fit.save(tmp_path / "fit.nc")
        expected = fit.predict_y(new).interval()
        for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
            assert_array_equal(copy.predict_y(new).interval(), expected)
        assert_allclose(fit.predict_y(new[2:3]).interval(), np.array(expected)[:, 2:3], rtol=1e-7)


def test_a_fit_in_an_old_format_keeps_its_400_draws(wave_fit, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bayesgp.storage.netcdf.VERSION", 2)
        wave_fit.save(tmp_path / "old.nc")
    bg.load(tmp_path / "old.nc").save(tmp_path / "again.nc")
    expected = wave_fit.predict(NEW, draws=400).sd
    assert_array_equal(bg.load(tmp_path / "again.nc").predict(NEW).sd, expected)


def test_the_likelihood_of_a_draw_leaves_out_the_coordinates_of_a_jump():
    rng, x = np.random.default_rng(0), np.arange(20.0)
    gp = bg.GP(bg.Step("x0"))
    posterior = gp.fit(x, (x > 9) + rng.normal(0, 0.5, 20), seed=1)._draws
    expected = posterior.likelihood.values(posterior.thetas[::100])
    assert_allclose(posterior.log_likelihood[::100], expected)


def test_results_beside_a_free_jump_keep_within_the_stated_error():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (150, 2))
    y = np.sin(X[:, 0]) + 0.2 * X[:, 1] + 1.5 * (X[:, 0] > 6) + rng.normal(0, 0.4, 150)
    fit = bg.GP(bg.Matern52() + bg.Step("x0")).fit(X, y, seed=1)
    places = np.quantile(fit.posterior["step_at"], np.linspace(0.1, 0.9, 9))
    new = np.column_stack([places, np.full(9, 5)])
    chosen, every = fit.predict(new), fit.predict(new, draws=10_000)
    assert (np.abs(chosen.mean - every.mean) < 3 * ERROR * every.sd).all()
    assert_allclose(chosen.sd, every.sd, rtol=0.15)
