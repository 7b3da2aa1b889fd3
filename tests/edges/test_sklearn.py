import importlib
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import bayesgp as bg
from bayesgp.runtime.cores import available_cores
from bayesgp.sklearn import BayesianGPRegressor

FIXED = BayesianGPRegressor(bg.RBF(amplitude=1, lengthscale=3), noise=bg.Noise(sd=0.5))
FOLDS = KFold(3, shuffle=True, random_state=0)
NEW = pd.DataFrame({"x": [1.0, 1.5, 12.0]})

# Each of these samples again and again, to try types of array that `FIXED` reads in the same way.
REPETITIVE = {"check_dtype_object", "check_estimators_dtypes", "check_regressor_data_not_an_array"}
CHECKS = [
    pytest.param(estimator, check, id=f"{name}-{check.func.__name__}")
    for name, candidate in {"default": BayesianGPRegressor(), "fixed": FIXED}.items()
    for estimator, check in estimator_checks.estimator_checks_generator(candidate)
    if name == "fixed"
    or not (check.func.__name__ in REPETITIVE or check.keywords.get("readonly_memmap"))
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_estimator_checks(estimator, check):
    np.random.seed(0)  # noqa: NPY002  Some checks leave `random_state` at None.
    check(estimator)


def test_column_names_are_checked():
    estimator_checks.check_dataframe_column_names_consistency("BayesianGPRegressor", FIXED)


@pytest.fixture(scope="module")
def fitted(wave):
    return BayesianGPRegressor(random_state=1).fit(wave[["x"]], wave.y)


def test_it_is_the_same_fit_as_the_librarys(wave, fitted):
    fit = bg.fit(wave, "y", seed=1, cores=1)
    assert fitted.fit_.posterior.equals(fit.posterior)
    for include_noise, expected in ((True, fit.predict_y(NEW)), (False, fit.predict(NEW))):
        mean, sd = fitted.predict(NEW, return_std=True, include_noise=include_noise)
        assert_array_equal([mean, sd], [expected.mean, expected.sd])
        _, covariance = fitted.predict(NEW, return_cov=True, include_noise=include_noise)
        assert_array_equal(covariance, expected.cov())


@pytest.mark.parametrize("spread", ["return_std", "return_cov"])
def test_the_spread_is_that_of_scikit_learns_gp(wave, spread):
    X, rbf = wave[["x"]], kernels.RBF(3)
    ours = clone(FIXED).set_params(mean="zero").fit(X, wave.y)
    white = GaussianProcessRegressor(rbf + kernels.WhiteKernel(0.25), alpha=0, optimizer=None)
    alpha = GaussianProcessRegressor(rbf, alpha=0.25, optimizer=None)
    for theirs, options in ((white, {}), (alpha, {"include_noise": False})):
        expected = theirs.fit(X, wave.y).predict(NEW, **{spread: True})
        for a, b in zip(ours.predict(NEW, **{spread: True}, **options), expected, strict=True):
            assert_allclose(a, b, rtol=1e-8)


@pytest.mark.parametrize("include_noise", [True, False])
def test_samples_are_joint_with_a_column_each(fitted, include_noise):
    samples = fitted.sample_y(NEW, 20_000, include_noise=include_noise)
    mean, covariance = fitted.predict(NEW, return_cov=True, include_noise=include_noise)
    sd = np.sqrt(covariance.diagonal())
    assert_allclose(samples.mean(axis=1) / sd, mean / sd, atol=0.03)
    assert_allclose(np.cov(samples / sd[:, None]), covariance / np.outer(sd, sd), atol=0.05)


def test_random_state_follows_the_conventions(wave, fitted):
    def seeds(state):
        estimator = clone(FIXED).set_params(random_state=state)
        return [estimator.fit(wave[["x"]], wave.y).fit_.seed for _ in range(2)]

    assert seeds(5) == [5, 5]
    first, second = seeds(np.random.RandomState(0))
    assert first != second
    assert seeds(np.random.RandomState(0)) == [first, second]
    np.random.seed(0)  # noqa: NPY002
    assert seeds(None) == [first, second]
    assert_array_equal(fitted.sample_y(NEW), fitted.sample_y(NEW))
    assert (fitted.sample_y(NEW, random_state=None) != fitted.sample_y(NEW)).all()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_frames_keep_their_names_dates_and_labels(seasons, convert):
    data = seasons.assign(site=["a", "b"] * 48, unused="text").iloc[::-1]
    kernel = bg.Periodic("date", period=365.25, amplitude=3, lengthscale=1)
    options = {"mean": ["date"], "noise": bg.Noise(sd=1)}
    gp = bg.GP(kernel + bg.Group("site", amplitude=1), **options)
    X = convert(data.drop(columns="level"))
    estimator = BayesianGPRegressor(gp.kernel, **options).fit(X, convert(data)["level"])
    assert list(estimator.feature_names_in_) == ["date", "site", "unused"]
    assert estimator.fit_.name == "level"
    assert_array_equal(estimator.predict(X), gp.fit(data, "level").predict(data).mean)


def test_an_input_may_have_the_responses_name(wave):
    X = pd.DataFrame({"x": wave.x, "y": wave.x**0.5})
    estimator = clone(FIXED).fit(X, wave.y)
    assert estimator.fit_.columns == ["x", "y"]
    assert_array_equal(estimator.predict(X), clone(FIXED).fit(X.values, wave.y).predict(X.values))


def test_a_pipeline_passes_on_names_and_spreads(wave):
    X = wave[["x"]].mask(wave.x > 9.5)
    named = clone(FIXED).set_params(kernel=bg.RBF("x", amplitude=1, lengthscale=0.5))
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), named)
    pipeline.set_output(transform="pandas").fit(X, wave.y)
    expected = named.fit_.predict(pipeline[:-1].transform(NEW))
    result = pipeline.predict(NEW, return_std=True, include_noise=False)
    assert_array_equal(result, [expected.mean, expected.sd])


def test_a_grid_search_chooses_a_kernel(wave):
    choices = [bg.Linear("x"), bg.RBF("x")]
    search = GridSearchCV(BayesianGPRegressor(random_state=0), {"kernel": choices}, cv=FOLDS)
    assert search.fit(wave[["x"]], wave.y).best_params_ == {"kernel": bg.RBF("x")}
    assert search.best_score_ > 0.8


@pytest.mark.slow
def test_parallel_cross_validation_gives_the_same_on_one_thread_each(wave):
    def scores(estimator, X, y):
        own = [thread for thread in threading.enumerate() if thread.name.startswith("bayesgp")]
        cores = estimator.fit_._draws.record.cores
        return {"r2": estimator.score(X, y), "cores": cores, "threads": len(own)}

    estimator = BayesianGPRegressor(random_state=0)
    serial, parallel = (
        cross_validate(estimator, wave[["x"]], wave.y, cv=FOLDS, scoring=scores, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    assert_array_equal(parallel["test_r2"], serial["test_r2"])
    assert_array_equal([parallel["test_cores"], parallel["test_threads"]], [[1] * 3, [0] * 3])


def test_n_jobs_sets_the_cores(wave):
    def cores(n_jobs):
        estimator = clone(FIXED).set_params(n_jobs=n_jobs).fit(wave[["x"]], wave.y)
        return estimator.fit_._draws.record.cores

    assert (cores(None), cores(2)) == (1, 2)
    assert 1 <= cores(-1) <= available_cores()
    with parallel_config(n_jobs=2):
        assert cores(None) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gp, X, y: gp.fit(X.mask(X > 9), y), r"contains NaN, in \['x'\]"),
        (lambda gp, X, y: gp.fit(X, y.mask(y > 5)), "y contains NaN"),
        (lambda gp, X, y: gp.fit(X, y[1:].to_numpy()), "one response for each row"),
        (lambda gp, X, y: gp.fit(X, None), "requires y"),
        (lambda gp, X, y: gp.fit(X, y).predict(X, True, True), "not both"),
        (lambda gp, X, y: gp.set_params(kernel=kernels.RBF()).fit(X, y), "such as bg.Matern52"),
    ],
)
def test_mistakes_are_named(wave, call, message):
    with pytest.raises(ValueError, match=message):
        call(clone(FIXED), wave[["x"]], wave.y)


def test_a_missing_scikit_learn_is_explained(monkeypatch):
    monkeypatch.delitem(sys.modules, "bayesgp.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        importlib.import_module("bayesgp.sklearn")
