"""Models and requests that once gave a wrong number, a raw error, or no answer."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import bayesgp as bg
from bayesgp.fitted import posterior_of
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.storage.description import describe, rebuild
from tests.cases import cases, fixed, series_cases


@pytest.fixture(scope="module")
def spells():
    rng = np.random.default_rng(0)
    start, length = rng.uniform(0, 3650, 150), rng.uniform(1, 15, 150)
    y = 0.2 * length + rng.normal(0, 0.5, 150)
    return pd.DataFrame({"x": rng.random(150), "start": start, "end": start + length, "y": y})


def test_slopes_of_nearly_equal_columns_are_those_of_least_squares(spells, tmp_path):
    gp = bg.GP(bg.Matern52("x"), mean=["start", "end"])
    fit = gp.fit(spells, "y", seed=1)
    H = np.column_stack([np.ones(150), spells.start, spells.end])
    slopes, squares, *_ = np.linalg.lstsq(H, spells.y)
    sds = np.sqrt(squares / 147 * np.linalg.inv(H.T @ H).diagonal())
    table = fit.summary().loc[["slope_start", "slope_end"]]
    assert (np.abs(table["mean"] - slopes[1:]) < 0.3 * sds[1:]).all()
    assert_allclose(table["sd"], sds[1:], rtol=0.1)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(spells[:3]).sd, fit.predict(spells[:3]).sd)


def test_the_latent_model_has_the_same_correlated_slopes(spells):
    import pymc as pm

    gp = bg.GP(bg.Matern52("x"), mean=["start", "end"])
    model, root = gp.to_pymc(spells, "y", latent=True), gp.resolve(spells, "y")[0].mean.root
    start, end = pm.draw([model["slope_start"], model["slope_end"]], 4000, random_seed=1)
    assert_allclose(np.std(start + end), np.linalg.norm(root[1] + root[2]), rtol=0.05)
    assert np.std(start) > 20 * np.std(start + end)


def test_a_column_that_repeats_another_exactly_shares_its_slope(spells):
    frame = spells.assign(twice=2 * spells.x, y=spells.y + 3 * spells.x)
    gp = fixed(bg.Matern52("start", lengthscale=1, amplitude=0.1), 1.0, ["x", "twice"])
    slopes = gp.fit(frame, "y").summary()["mean"]
    assert_allclose(slopes["slope_x"], 2 * slopes["slope_twice"], rtol=1e-3)


@pytest.mark.parametrize(
    "describe_model",
    [
        lambda columns: bg.GP(bg.Matern52(), mean=columns),
        lambda columns: bg.Matern52(columns),
        lambda columns: bg.Noise(varies_with=columns),
    ],
)
@pytest.mark.parametrize("values", [{"speed": bg.between(1, 2)}, pd.Series({"speed": 2.0})])
def test_values_attached_to_column_names_are_not_dropped(describe_model, values):
    with pytest.raises(bg.InputError, match=r"list of|takes a number or"):
        describe_model(values)


def prior_at_zero(model):
    prior = Hyperprior(model)
    u = np.full((1, prior.size), -0.5)
    return np.append(prior.theta(u), prior.log_density(u))


def mean_at(fit, frame):
    return fit.predict_y(frame).quantile(0.3)


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@settings(max_examples=25)
@given(st.one_of(cases(), series_cases()), st.sampled_from([None, "b", ["g", "c"]]))
def test_every_model_survives_a_copy(process, tmp_path_factory, case, varies_with):
    model, *_ = case.freed(varies_with=varies_with).resolve(case.train, "y")
    for copy in (pickle.loads(pickle.dumps(model)), rebuild(describe(model))):
        assert_array_equal(prior_at_zero(copy), prior_at_zero(model))
    fit, path = case.gp.fit(case.train, "y"), tmp_path_factory.mktemp("copy") / "fit.nc"
    new = case.train.head(4)
    fit.save(path)
    assert_allclose(mean_at(bg.load(path), new), mean_at(fit, new))
    assert_allclose(process.submit(bg.Fit.loo_pit, fit).result(), fit.loo_pit())


def test_changing_noise_is_fitted_in_other_processes(wave):
    gp = bg.GP(bg.Matern52(), noise=bg.Noise(varies_with="x"))
    both = pd.concat([wave.assign(site="a"), wave.assign(site="b")])
    fits = bg.fit_many(both, "y", gp=gp, by="site", seed=1, cores=2)
    assert not fits.failures
    assert posterior_of(fits["a"]).thetas.min() < 0


@pytest.mark.parametrize("options", [{"draws": 10**9}, {"chains": 10**6}])
def test_an_endless_run_is_refused(wave, options):
    with pytest.raises(bg.InputError, match="at most"):
        bg.GP(bg.Matern52()).fit(wave, "y", **options)


def test_thousands_of_columns_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(bg.InputError, match="ard=False"):
        bg.GP(bg.Matern52()).fit(rng.random((20, 5000)), rng.random(20))


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_a_band_at_too_many_points_is_refused(wave, solver):
    fit = fixed(bg.Matern52(lengthscale=1, amplitude=1)).fit(wave, "y", solver=solver)
    with pytest.raises(bg.InputError, match="fewer points"):
        fit.predict(np.linspace(0, 10, 100_000)).band()


def test_too_many_draws_from_the_prior_or_simulations_are_refused(wave):
    with pytest.raises(bg.InputError, match="at most"):
        bg.GP(bg.Matern52()).sample_prior(wave, "y", draws=10**11)
    with pytest.raises(bg.InputError, match="at most"):
        bg.calibrate(bg.GP(bg.Matern52()), wave, "y", simulations=10**11)


@pytest.mark.parametrize(
    "names", [("rate (%)", "rate ($)"), ("कि", "की"), ("a/b", "a_b"), ("%", "$")]
)
def test_columns_whose_names_differ_only_in_signs_stay_apart(wave, names, tmp_path):
    first, second = names
    frame = pd.DataFrame({first: wave.x, second: np.cos(7 * wave.x), "y": wave.y})
    kernel = bg.Matern52(first, name=first, lengthscale=2, amplitude=1)
    gp = fixed(kernel + replace(kernel, columns=second, name=second), 0.2, list(names))
    fit = gp.fit(frame, "y")
    plain = frame.set_axis(["p", "q", "y"], axis="columns")
    kernels = [replace(kernel, columns=name, name=name) for name in "pq"]
    expected = fixed(kernels[0] + kernels[1], 0.2, ["p", "q"]).fit(plain, "y")
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    assert_allclose(loaded.summary()["mean"], expected.summary()["mean"])
    assert len(loaded.idata.constant_data) == len(expected.idata.constant_data)
    changing = replace(gp, noise=bg.Noise(varies_with=list(names)))
    assert len(changing.to_pymc(frame, "y").free_RVs) == 15


def test_a_logit_normal_prior_is_normal_on_the_logit_scale(wave):
    noise = bg.Noise(sd=bg.Prior("LogitNormal", mu=-1, sigma=0.5))
    model, *_ = bg.GP(bg.Matern52(lengthscale=1, amplitude=1), noise=noise).resolve(wave, "y")
    prior, u = Hyperprior(model), np.array([[-3.0], [-1.0], [2.0]])
    assert_allclose(prior.theta(u)[:, -1], special.expit(u[:, 0]))
    assert_allclose(prior.log_density(u), -2 * (u[:, 0] + 1) ** 2 - np.log(np.pi / 2) / 2)


@pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning")
def test_pytensor_set_to_single_precision_changes_nothing(wave):
    import pytensor

    gp = bg.GP(bg.Matern52(amplitude=bg.Prior("Gamma", alpha=2.5, beta=1)))
    options = {"sampler": "nuts", "draws": 5, "chains": 1, "cores": 1, "seed": 1}
    with pytensor.config.change_flags(floatX="float32"):
        single, logps = gp.fit(wave, "y", **options), gp.to_pymc(wave, "y").point_logps()
    assert_allclose(single.posterior["beta"], gp.fit(wave, "y", **options).posterior["beta"])
    assert logps == gp.to_pymc(wave, "y").point_logps()
