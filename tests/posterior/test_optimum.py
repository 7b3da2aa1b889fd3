"""The optimum, against the peaks of joint draws on a fine grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import ks_2samp

import bayesgp as bg
from tests.cases import fixed

CURVE = bg.Matern52("x", lengthscale=1.5, amplitude=1)
GRID = pd.DataFrame({"x": np.linspace(0, 10, 400)})


def twin_peaks(rows=40, noise=0.2):
    x = np.linspace(0, 10, rows)
    return pd.DataFrame({"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, noise, rows)})


def assert_same_distribution(a, b):
    # Samples of 1,000 and 2,000 from one distribution are this far apart once in 10,000.
    assert ks_2samp(a, b, method="asymp").statistic < 0.086


def assert_equals_brute_force(view, grid, goal="max", at=None):
    peaks, curves = view.optimum(goal, at=at), view.predict(grid).draws(2000, seed=1)
    best = curves.argmax(axis=1) if goal == "max" else curves.argmin(axis=1)
    brute = grid.iloc[best].assign(value=curves[np.arange(len(best)), best])
    assert_same_distribution(peaks.value, brute.value)
    for name in grid:
        lines = pd.Index(np.unique(grid[name]))
        method = "nearest" if lines.dtype == float else None
        assert_same_distribution(*(lines.get_indexer(t[name], method) for t in (peaks, brute)))
    return peaks


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_rival_peaks_each_keep_their_share(solver):
    fit = fixed(CURVE, 0.2).fit(twin_peaks(), "y", solver=solver)
    assert 0.1 < (assert_equals_brute_force(fit, GRID).x < 5).mean() < 0.9


def test_a_minimum_a_range_and_a_slope():
    fit = fixed(CURVE, 0.2).fit(twin_peaks(), "y")
    assert_equals_brute_force(fit, GRID, "min")
    assert_equals_brute_force(fit, GRID[100:250], at={"x": GRID.x.values[[100, 249]]})
    assert_equals_brute_force(fit.derivative("x"), GRID)


def test_sharp_rivals_are_both_found():
    frame = twin_peaks(101, 0).assign(y=lambda d: -np.cos(0.4 * np.pi * d.x))
    fit = fixed(bg.RBF(lengthscale=1.5, amplitude=1), 1e-4).fit(frame, "y")
    peaks = fit.optimum()
    assert_allclose(abs(peaks.x - 5), 2.5, atol=1e-3)
    assert abs((peaks.x < 5).mean() - 0.5) < 0.06
    assert_frame_equal(peaks, fit.optimum())


@pytest.mark.parametrize("family", [bg.Normal("boxcox"), bg.Poisson()])
def test_the_value_is_in_the_responses_units(family):
    frame = twin_peaks().assign(y=lambda d: np.round(10 * np.exp(d.y)))
    fit = bg.GP(bg.Matern52(), family=family).fit(frame, "y", seed=1)
    assert_equals_brute_force(fit, GRID[::3])
    with pytest.raises(bg.InputError, match="on the scale of f"):
        fit.derivative("x").optimum()


def test_two_numbers_and_a_label():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((80, 2)), columns=["u", "v"]).assign(g=["a", "b"] * 40)
    frame["y"] = np.sin(3 * frame.u) * np.sin(2 * frame.v) + rng.normal(0, 0.3, 80)
    kernel = bg.RBF(["u", "v"], lengthscale=0.5, amplitude=1) + bg.Group("g", amplitude=0.2)
    fit = fixed(kernel, 0.3, "constant").fit(frame, "y")
    u, v = (np.linspace(frame[name].min(), frame[name].max(), 25) for name in "uv")
    grid = pd.MultiIndex.from_product([u, v, ["a", "b"]], names=["u", "v", "g"]).to_frame(False)
    assert_equals_brute_force(fit, grid)
    assert_equals_brute_force(fit, grid[grid.v == v[9]], at={"v": v[9]})
    assert_equals_brute_force(fit, grid[:2], at=grid[["u", "v"]][:1])
    candidates = grid[grid.u > grid.v - 0.2]
    assert_equals_brute_force(fit, candidates, at=candidates.assign(unused=1))


def test_six_inputs_reach_the_peak_between_the_data():
    X = np.random.default_rng(0).random((150, 6))
    top = np.array([0.3, 0.6, 0.5, 0.8, 0.2, 1.2])
    fit = fixed(bg.RBF(lengthscale=4, amplitude=30), 1e-3).fit(X, -((X - top) ** 2).sum(axis=1))
    peaks, top = fit.optimum(), np.minimum(top, X.max(axis=0))
    assert_allclose(peaks.mean()[:6], top, atol=0.01)
    there = fit.predict(peaks.mean().to_frame().T)
    assert_allclose(peaks.value.mean(), there.mean, atol=0.15 * there.sd[0])
    assert_allclose(peaks.value.std(), there.sd, rtol=0.1)


def test_dates_give_the_same_peaks_as_numbers():
    frame, start = twin_peaks(41), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
    dated = frame.assign(x=start + pd.to_timedelta(100 * frame.x, "D"))
    kernel = bg.Matern52("x", lengthscale=150, amplitude=1)
    peaks = fixed(kernel, 0.2).fit(dated, "y").optimum()
    numbers = fixed(CURVE, 0.2).fit(frame, "y").optimum()
    assert peaks.x.dt.tz == start.tz
    days = (peaks.x - start) / pd.Timedelta(days=1)
    assert_same_distribution(days / 100, numbers.x)
    assert_same_distribution(peaks.value, numbers.value)


def test_subjects_stay_under_their_treatment():
    frame = pd.DataFrame({"arm": list("aaaabbbb"), "value": list("ppqqrrss")})
    kernel = bg.Group("arm", amplitude=1) + bg.Group("value", amplitude=1)
    fit = fixed(kernel, 1.0).fit(frame, [0, 1, 1, 0, 1, 2, 0, 1])
    assert set(fit.optimum()[["arm", "value_input"]].sum(axis=1)) == {"ap", "aq", "br", "bs"}
    assert set(fit.optimum(at={"arm": "a"}).value_input) == {"p", "q"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"goal": "best"}, '"max" or "min"'),
        ({"at": {"z": 1}}, "no column 'z'"),
        ({"at": {"x": 1}}, "nothing to search"),
        ({"at": {"x": (3, 1)}}, "low below high"),
        ({"at": {"x": (1, np.nan)}}, "missing"),
        ({"at": [1]}, "must be a dict"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(bg.InputError, match=words):
        fixed(CURVE).fit(twin_peaks(), "y").optimum(**options)
