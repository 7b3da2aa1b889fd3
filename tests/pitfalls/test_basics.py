"""Faults that users of Gaussian-process libraries often meet, each with its right result."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import bayesgp as bg
from bayesgp.prediction import conditionals
from bayesgp.solvers import lapack
from tests import oracle
from tests.cases import density_of, fixed, likelihood_of

SOLVERS = pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
UNIT = bg.Matern52(lengthscale=1, amplitude=1)


def prior_covariance(kernel, X):
    """With noise this large, the posterior is the prior."""
    return fixed(kernel, sd=1e8).fit(X, np.arange(len(X))).predict(X).cov()


def test_variances_are_not_negative():
    x = np.linspace(0, 1, 40)
    prediction = fixed(bg.RBF(lengthscale=50, amplitude=100), sd=1e-4).fit(x, 3 * x).predict(x)
    assert np.isfinite(prediction.sd).all()
    assert_allclose(prediction.sd**2, prediction.cov().diagonal(), rtol=1e-12, atol=1e-30)
    assert_allclose(prediction.mean, 3 * x, atol=1e-3)


@pytest.mark.parametrize("kind", [bg.Matern12, bg.Matern32, bg.Matern52])
def test_gradient_at_zero_distance(kind):
    frame = pd.DataFrame({"a": [0, 0, 1], "b": [0, 0, 2], "y": [0.1, 0.4, 2]})
    density, steps = density_of(bg.GP(kind()), frame), 1e-6 * np.eye(4)
    differences = (density.values(steps) - density.values(-steps)) / 2e-6
    assert_allclose(density.gradients(np.zeros((1, 4)))[1][0], differences, atol=1e-6)


@SOLVERS
def test_large_offsets_do_not_cancel(solver):
    x, gp = np.arange(30.0), fixed(bg.Matern52(lengthscale=5, amplitude=1), mean=["x0"])
    near, far = (
        gp.fit(x + shift, np.sin(x), solver=solver).predict(x + shift + 0.5) for shift in (0, 1.7e9)
    )
    assert_allclose([far.mean, far.sd], [near.mean, near.sd], atol=1e-10)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([1, 2, 3, 4], [7, 7, 7, 7], "response 'y' is constant"),
        ([1, 2, 3], [0.1, 0.1, 0.1], "response 'y' is constant"),
        ([1], [2], "only one row"),
        ([5, 5, 5], [1, 2, 3], "'x0'.* constant"),
    ],
)
def test_nothing_to_scale_by(X, y, cause):
    with pytest.raises(bg.InputError, match=cause):
        bg.fit(X, y)


def test_a_constant_column_among_others_is_left_out_aloud(wave):
    with pytest.warns(bg.DataWarning, match="'depth': constant"):
        assert bg.fit(wave.assign(depth=3), "y", seed=1).columns == ["x"]


@pytest.mark.parametrize(
    ("scale", "shift", "stretch"), [(1e6, 1e9, 1), (1e-6, 0, 1), (1, 0, 86400)]
)
def test_units_change_outputs_and_nothing_else(wave, wave_fit, scale, shift, stretch):
    other = bg.fit(pd.DataFrame({"x": wave.x * stretch, "y": wave.y * scale + shift}), "y", seed=1)
    new = np.array([2.0, 7.0, 11.0])
    ours, theirs = other.predict_y(new * stretch), wave_fit.predict_y(new)
    # The same seed gives the same draws, up to rounding.
    assert_allclose((ours.mean - shift) / scale, theirs.mean, rtol=1e-3)
    assert_allclose(ours.sd / scale, theirs.sd, rtol=1e-2)
    assert_allclose(
        ours.log_density(5 * scale + shift) + np.log(scale), theirs.log_density(5), atol=0.05
    )
    slopes = other.derivative("x").predict(new * stretch).mean * stretch / scale
    assert_allclose(slopes, wave_fit.derivative("x").predict(new).mean, atol=0.01)
    assert_allclose(other.loo().elpd + 40 * np.log(scale), wave_fit.loo().elpd, atol=0.1)
    assert other.converged


@SOLVERS
def test_f_is_not_confused_with_y(solver):
    fit = fixed(bg.Matern52(lengthscale=1, amplitude=10), sd=2).fit(
        np.zeros(100), np.ones(100), solver=solver
    )
    assert_allclose(
        [fit.predict([0]).sd ** 2, fit.predict_y([0]).sd ** 2], [[0.039984], [4.039984]], atol=1e-6
    )


def test_noise_is_added_on_the_diagonal_only(wave):
    fit, new = fixed(UNIT, sd=0.5).fit(wave, "y"), [0, 0, 100]
    assert_allclose(fit.predict_y(new).cov() - fit.predict(new).cov(), 0.25 * np.eye(3), atol=1e-12)


def test_sd_variance_and_precision_agree(wave):
    noises = bg.Noise(sd=0.2), bg.Noise(variance=0.04), bg.Noise(beta=25)
    first, *others = (bg.GP(UNIT, noise=noise).fit(wave, "y") for noise in noises)
    for other in others:
        assert_allclose(other.predict_y([1, 12]).interval(), first.predict_y([1, 12]).interval())
        assert_allclose([other.posterior.beta, other.posterior.noise_sd], [[[25]], [[0.2]]])


def test_the_mean_is_kept_far_from_the_data():
    x = np.linspace(0, 1, 25)
    y = 50 + np.sin(9 * x)
    far = fixed(bg.RBF(lengthscale=0.2, amplitude=1.5), mean="constant").fit(x, y).predict([100])
    C = 1.5**2 * oracle.rbf(oracle.distances(x, x, 0.2)) + 0.01 * np.eye(25)
    intercept_variance = 1 / (np.linalg.inv(C).sum() + 1 / (10 * y.std()) ** 2)
    assert far.mean == pytest.approx(50, abs=0.5)
    assert far.sd**2 == pytest.approx(1.5**2 + intercept_variance)


def test_kernel_conventions():
    periodic = bg.Periodic(period=4, lengthscale=2, amplitude=1)
    assert prior_covariance(periodic, [0, 2])[0, 1] == pytest.approx(0.6065, abs=1e-4)
    matern = bg.Matern32(lengthscale=4, amplitude=1)
    assert_allclose(prior_covariance(matern, [[0, 0], [3, 4]]), prior_covariance(matern, [0, 5]))


@pytest.mark.parametrize(
    "x", [np.array([0, 50_000, 100_000], np.int32), np.array([3, 200], np.uint8)]
)
def test_integer_inputs_are_as_floats(x):
    kernel = bg.RBF(lengthscale=float(x.max()), amplitude=1)
    assert_array_equal(prior_covariance(kernel, x), prior_covariance(kernel, x.astype(float)))


def test_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=["temp", "depth", "y"])
    fit = fixed(bg.RBF(lengthscale=[0.3, 2], amplitude=1)).fit(frame, "y")
    fit.save(tmp_path / "fit.nc")
    for candidate in (fit, bg.load(tmp_path / "fit.nc")):
        swapped = candidate.predict(frame[["y", "depth", "temp"]])
        assert_array_equal(swapped.mean, fit.predict(frame[["temp", "depth"]].to_numpy()).mean)
        with pytest.raises(bg.InputError, match="no column 'depth'"):
            candidate.predict(frame[["temp"]])


@pytest.mark.parametrize("points", [7, 20])
def test_a_column_vector_response_does_not_broadcast(points):
    x, new = np.linspace(0, 5, 20), np.linspace(0, 5, points)
    flat, tall = (fixed(UNIT).fit(x, y).predict_y(new) for y in (np.sin(x), np.sin(x)[:, None]))
    assert tall.mean.shape == (points,)
    assert_array_equal(tall.log_density(np.cos(new)[:, None]), flat.log_density(np.cos(new)))


def test_missing_and_infinite_values():
    with pytest.warns(bg.DataWarning, match=r"Left out 1 of 4 rows .*1 in 'y'"):
        fit = fixed(UNIT).fit([0, 1, 2, 3], [1, np.nan, 3, 2])
    assert fit.n_obs == 3
    assert_array_equal(
        fit.predict([1]).mean, fixed(UNIT).fit([0, 2, 3], [1, 3, 2]).predict([1]).mean
    )
    with pytest.raises(bg.InputError, match=r"'x0', row 2: 'inf' is infinite"):
        bg.fit([0, 1, np.inf, 3], [1, 0, 3, 2])
    with pytest.raises(bg.InputError, match=r"'x0', row 1: .* is missing"):
        fit.predict([0, np.nan])


def test_hyperparameters_are_mixed_and_not_plugged_in():
    """One observation of 4 gives conditional means 0 and 2, each of variance 1."""
    free = bg.between(0.1, 10)
    gp = bg.GP(bg.RBF(lengthscale=1, amplitude=free), mean="zero", noise=bg.Noise(sd=free))
    draws = {"amplitude": [[1, 2**0.5]], "noise_sd": [[1e9, 2**0.5]]}
    with pytest.warns(bg.ConvergenceWarning):
        fit = gp.from_posterior(
            [0], [4], xr.Dataset({k: (("chain", "draw"), v) for k, v in draws.items()})
        )
    prediction = fit.predict([0])
    assert_allclose([prediction.mean, prediction.sd**2], [[1], [2]])
    for q in (1e-6, 0.025, 0.5, 0.9):
        assert stats.norm([0, 2]).cdf(prediction.quantile(q)).mean() == pytest.approx(q, rel=1e-8)


@SOLVERS
def test_the_batch_does_not_change_the_answer(wave, solver):
    fit = bg.fit(wave, "y", seed=1, solver=solver)
    alone, together = fit.predict([4]), fit.predict([4, 12])
    assert_allclose(
        [alone.mean, alone.sd, alone.quantile(0.1)],
        np.array([together.mean, together.sd, together.quantile(0.1)])[:, :1],
        rtol=1e-9,
    )


@pytest.mark.parametrize("kernel", [None, bg.RBF()])
def test_noise_free_data_are_interpolated(kernel):
    x = np.linspace(0, 3, 200)
    fit = bg.GP(kernel).fit(x, np.sin(x), seed=1)
    assert_allclose(fit.predict(x[1:] - 0.007).mean, np.sin(x[1:] - 0.007), atol=1e-4)
    assert "numerical floor" in fit.notes[-1]


def test_exact_repeats_without_noise():
    fit = fixed(UNIT, sd=0).fit([0, 0, 1], [1, 1, 2])
    assert_allclose(fit.predict([0, 1]).mean, [1, 2], atol=1e-9)
    assert "numerical floor" in fit.notes[0]


def test_draws_at_close_and_repeated_points():
    x = np.linspace(0, 1, 8)
    new = np.concatenate([np.linspace(0, 1, 391), x, [x[3]]])
    prediction = (
        fixed(bg.RBF(lengthscale=0.3, amplitude=1), sd=1e-3).fit(x, np.sin(4 * x)).predict(new)
    )
    draws = prediction.draws(4000, seed=0)
    assert_array_equal(draws[:, -1], draws[:, -6])
    assert_allclose(draws.std(axis=0), prediction.sd, rtol=0.06)


def test_the_prior_is_no_floor_on_the_noise():
    x = np.linspace(0, 5, 30)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.001, 30)
    assert bg.GP(bg.RBF()).fit(x, y, seed=1).posterior.noise_sd.median() == pytest.approx(
        0.001, rel=0.4
    )


def test_memory_grows_with_neither_points_squared_nor_draws(monkeypatch):
    x = np.linspace(0, 10, 200)
    fit = bg.fit(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200), seed=1)
    # What is held at once is scaled down, with the number of draws, to keep the test quick.
    monkeypatch.setattr(conditionals, "HELD", conditionals.HELD // 40)
    tracemalloc.start()
    lower, upper = fit.predict(np.linspace(0, 10, 100_000), draws=10).interval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (lower < upper).all()
    assert peak < 60e6


def test_replicates_collapse_exactly():
    rng, sites = np.random.default_rng(0), np.linspace(0, 10, 40)
    y = np.sin(sites)[:, None] + rng.normal(0, 2, (40, 1000))
    frame = pd.DataFrame({"x": sites.repeat(1000), "y": y.ravel()})
    kernel = bg.RBF(lengthscale=1, amplitude=1)
    assert likelihood_of(fixed(kernel), frame).solver.n == 40
    fit, K = fixed(kernel, sd=2).fit(frame, "y"), oracle.rbf(oracle.distances(sites, sites, 1))
    assert_allclose(
        fit.predict(sites).mean, oracle.conditional(K, K, K, 4 / 1000, y.mean(axis=1))[0], atol=1e-9
    )
    within = stats.norm(y.mean(axis=1)[:, None], 2).logpdf(y).sum() + 20 * np.log(
        2 * np.pi * 4 / 1000
    )
    assert_allclose(
        fit._draws.log_likelihood,
        within + oracle.log_likelihood(K, 4 / 1000, y.mean(axis=1)),
        rtol=1e-12,
    )


@pytest.mark.parametrize("cores", [1, 2])
def test_threads_do_not_multiply(cores, monkeypatch):
    import threading

    seen, threads, original = set(), set(), lapack.cholesky

    def watched(*arguments):
        if threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            seen.update(
                pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
            )
        original(*arguments)

    monkeypatch.setattr(lapack, "cholesky", watched)
    x, environment = np.linspace(0, 9, 260), dict(os.environ)
    with threadpool_limits(2), pytest.warns(bg.ConvergenceWarning):
        before = threadpool_info()
        bg.GP(bg.RBF()).fit(x, np.sin(x * x), seed=1, cores=cores, draws=10).predict(x).sd  # noqa: B018
        assert threadpool_info() == before
    assert seen == {1}
    assert len(threads) <= cores
    assert dict(os.environ) == environment


def test_a_free_period_finds_the_right_mode():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 42, 70)
    fit = bg.GP(bg.Periodic()).fit(x, np.sin(2 * np.pi * x / 7) + rng.normal(0, 0.3, 70), seed=1)
    assert np.mean(np.abs(fit.posterior.period - 7) < 0.2) > 0.95


@SOLVERS
def test_slopes_at_the_training_points(solver):
    x = [0.0, 1.0]
    slope = fixed(UNIT, sd=1e8).fit(x, x, solver=solver).derivative("x0").predict(x)
    assert_allclose(slope.sd**2, 5 / 3)
    with pytest.raises(bg.InputError, match="Matern12 function is too rough to have a slope"):
        fixed(bg.Matern12(lengthscale=1, amplitude=1)).fit(x, x, solver=solver).derivative("x0")


def test_a_saved_fit_predicts_identically_in_a_new_process(seasons_fit, tmp_path):
    seasons_fit.save(tmp_path / "fit.nc")
    script = (
        "import pickle, numpy as np, bayesgp as bg\n"
        "pickle.load = pickle.loads = None\n"
        "p = bg.load('fit.nc').predict_y({'date': ['2003-05-17', '2010-01-01']})\n"
        "np.save('out.npy', [p.mean, p.sd, *p.interval()])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    p = seasons_fit.predict_y(pd.to_datetime(["2003-05-17", "2010-01-01"]))
    assert_array_equal(np.load(tmp_path / "out.npy"), [p.mean, p.sd, *p.interval()])
