"""Averages, against brute force on the joint posterior at every point."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.prediction import rules
from tests.cases import cases, fixed

SURFACE = bg.Matern52(["u", "v"], lengthscale=0.4, amplitude=1)


def scatter(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 2)), columns=["u", "v"])
    frame["y"] = np.sin(4 * frame.u) + frame.v + rng.normal(0, 0.2, rows)
    return frame.assign(w=rng.exponential(size=rows), side=np.where(frame.u < 0.3, "west", "east"))


def matrix(frame):
    """The weights of each side's mean, east and then west."""
    rows = np.array([frame.w * (frame.side == side) for side in ("east", "west")])
    return rows / rows.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def field():
    return fixed(SURFACE, 0.2, "constant").fit(scatter(60, 0), "y")


@settings(max_examples=20)
@given(cases())
def test_averages_and_differences_equal_the_textbooks(case):
    new = case.new.assign(w=[1, 2, 0, 3, 1, 1, 5], side=["east"] * 5 + ["west"] * 2)
    new = new.assign(g=case.train.g.iloc[0])
    (mean, covariance), A = case.conditional(case.train, new), matrix(new)
    result = case.gp.fit(case.train, "y").average(new, weights="w", by="side")
    assert_allclose(result.mean, A @ mean, atol=1e-6)
    assert_allclose(result.cov(), A @ covariance @ A.T, atol=1e-6)
    gap, difference = A[1] - A[0], result.difference_from("east")
    assert_allclose(difference.mean, gap @ mean, atol=1e-6)
    assert_allclose(difference.sd**2, gap @ covariance @ gap, atol=1e-6)


@pytest.mark.parametrize("shortened", [False, True])
@pytest.mark.parametrize("family", [bg.Normal(), bg.Normal("log"), bg.Poisson(), bg.Bernoulli()])
def test_every_family_equals_brute_force(family, shortened, monkeypatch):
    train, new = scatter(60, 0), scatter(500, 1)
    rate = np.exp(train.y)
    train["y"] = {bg.Poisson: rate.round(), bg.Bernoulli: rate > 2}.get(type(family), rate)
    noise = None if family.is_discrete else bg.Noise(sd=0.2)
    fit = bg.GP(SURFACE, noise=noise, family=family).fit(train, "y", seed=1, cores=1)
    monkeypatch.setattr(rules, "_MOST_PAIRS", 0 if shortened else np.inf)
    result = fit.average(new, weights=new.w, by="side", draws=20)
    brute = fit.predict(new, draws=20).draws(4000, seed=1) @ matrix(new).T
    for ours, theirs in ((result, brute), (result.difference_from("west"), brute @ [[1], [-1]])):
        sd = theirs.std(axis=0)
        assert_allclose(ours.mean / sd, theirs.mean(axis=0) / sd, atol=0.1)
        assert_allclose(ours.sd, sd, rtol=0.06)
        assert_allclose(ours.quantile(0.9) / sd, np.quantile(theirs, 0.9, axis=0) / sd, atol=0.2)


@pytest.mark.parametrize("solver", ["statespace", "vecchia"])
def test_every_solver_and_view_agrees(solver, monkeypatch):
    monkeypatch.setattr(rules, "_MOST_DENSE_SITES", 0)
    kernel = bg.Matern52("u", lengthscale=0.2, amplitude=1) + bg.Linear("v", amplitude=1)
    gp, train, new = fixed(kernel, 0.2, "constant"), scatter(300, 0), scatter(200, 1)
    exact, other = gp.fit(train, "y", solver="dense"), gp.fit(train, "y", solver=solver)
    for view in (
        lambda fit: fit,
        lambda fit: fit.without("v"),
        lambda fit: fit.component("matern52"),
        lambda fit: fit.derivative("u"),
    ):
        each, result = view(exact).predict(new), view(other).average(new, weights="w", by="side")
        sd = np.diag(matrix(new) @ each.cov() @ matrix(new).T) ** 0.5
        assert_allclose(result.mean / sd, matrix(new) @ each.mean / sd, atol=0.06)
        assert_allclose(result.sd, sd, rtol=0.04)


def test_very_many_points_take_little_memory_and_do_not_depend_on_units(field):
    u, v = np.meshgrid(*[(np.arange(320) + 0.5) / 320] * 2)
    grid = pd.DataFrame({"u": u.ravel(), "v": v.ravel()})
    tracemalloc.start()
    result = field.average(grid)
    mean, sd = result.mean, result.sd
    assert tracemalloc.get_traced_memory()[1] < 2e8
    tracemalloc.stop()
    coarse = field.predict(grid.groupby([grid.u // 0.05, grid.v // 0.05]).mean())
    assert_allclose(mean, coarse.mean.mean(), atol=0.05 * sd[0])
    assert_allclose(sd, coarse.cov().mean() ** 0.5, rtol=0.03)

    def rescaled(frame):
        return frame.assign(u=1000 * frame.u + 7)

    kernel = bg.Matern52(["u", "v"], lengthscale=[400, 0.4], amplitude=1)
    other = fixed(kernel, 0.2, "constant").fit(rescaled(scatter(60, 0)), "y")
    again = other.average(rescaled(grid).sample(frac=1, random_state=0))
    assert_allclose([again.mean, again.sd], [mean, sd], rtol=1e-6)


def test_groups_are_compared_where_their_other_columns_agree(field):
    new = scatter(40, 1).assign(year=[10, 9] * 20)
    result = pickle.loads(pickle.dumps(field.average(new, by=[new.year, "side"])))
    assert result.inputs.year.tolist() == [9, 9, 10, 10]
    difference = result.difference_from({"year": "9"})
    assert difference.to_dataframe().side.tolist() == ["east", "west"]
    assert_allclose(difference.mean, result.mean[2:] - result.mean[:2])
    labelled = field.average(new, by=new.side.tolist())
    assert_allclose(labelled.mean, field.average(new, by="side").mean)


def test_a_grid_from_xarray_takes_weights_on_one_dimension(field):
    grid = xr.Dataset(coords={"u": [0.1, 0.5, 0.9], "v": [0.2, 0.6]})
    frame = grid.to_dataframe().reset_index()
    expected = field.average(frame, weights="v", by="u").mean
    assert_allclose(field.average(grid, weights=2 * grid.v, by="u").mean, expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [1, np.nan, 1]}, "missing"),
        ({"weights": [1, np.inf, 1]}, "infinite"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"weights": [1, 1]}, "3 rows"),
        ({"weights": "side"}, "not a number"),
        ({"weights": "area"}, "no column 'area'"),
        ({"weights": pd.Series([1, 2, 3], [2, 1, 0])}, "different order"),
        ({"by": "county"}, "no column 'county'"),
        ({"by": ["side", "county"]}, "no column 'county'"),
        ({"by": ["side", "side"]}, "same name"),
        ({"by": ["a", None, "b"]}, "missing"),
        ({"by": ["a", "a", "b"], "weights": [1, 1, 0]}, "'b'.* all zero"),
    ],
)
def test_bad_weights_and_groups_are_refused(field, options, words):
    with pytest.raises(bg.InputError, match=words):
        field.average(scatter(3, 1), **options)


@pytest.mark.parametrize(
    ("by", "reference", "words"),
    [(None, "a", "only one"), ("side", "north", "No group"), (["side", "u"], "east", "dict")],
)
def test_a_bad_reference_is_refused(field, by, reference, words):
    with pytest.raises(bg.InputError, match=words):
        field.average(scatter(9, 1), by=by).difference_from(reference)


def test_groups_of_text_sort_as_numbers_and_a_zoned_date_can_be_the_reference():
    days = pd.DataFrame({"t": pd.date_range("2020-03-01", periods=12, tz="Europe/Paris")})
    gp = bg.GP(bg.Matern52(lengthscale=5, amplitude=1), noise=bg.Noise(sd=0.1))
    fit = gp.fit(days, np.sin(np.arange(12)))
    each = fit.predict(days).mean
    plots = fit.average(days, by=[f"plot {number}" for number in range(12)])
    assert_allclose(plots.mean, each)
    gaps = fit.average(days, by="t").difference_from("2020-03-01")
    assert_allclose(gaps.mean, each[1:] - each[0])
