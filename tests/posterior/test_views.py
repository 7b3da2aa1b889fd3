import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.integrate import simpson

import bayesgp as bg
from tests.cases import SMOOTH, cases, fixed, table


@given(cases())
def test_components_are_centred_and_add_up(case):
    fit = case.gp.fit(case.train, "y")
    total = sum(fit.component(name).predict(case.new).mean for name in fit.components)
    assert_allclose(total, fit.predict(case.new).mean, atol=1e-8)
    for name in fit.components[1:]:
        at_data = fit.component(name).predict(case.train)
        assert_allclose([at_data.mean.mean(), at_data.cov().mean()], 0, atol=1e-8)


def test_a_components_spread_equals_the_textbooks(wave):
    slow, fast = (
        bg.RBF(name="slow", lengthscale=5, amplitude=2),
        bg.RBF(name="fast", lengthscale=1, amplitude=1),
    )
    x = np.concatenate([wave.x, [3, 12]])
    K_slow, K_fast = (
        a**2 * np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * s**2)) for a, s in ((2, 5), (1, 1))
    )
    C = (K_slow + K_fast)[:40, :40] + 0.01 * np.eye(40)
    posterior = K_fast - K_fast[:, :40] @ np.linalg.solve(C, K_fast[:40])
    centring = np.hstack([np.full((2, 40), -1 / 40), np.eye(2)])
    assert_allclose(
        fixed(slow + fast).fit(wave, "y").component("fast").predict([3, 12]).cov(),
        centring @ posterior @ centring.T,
        atol=1e-9,
    )


@given(cases(kinds=tuple(SMOOTH)))
def test_slopes_equal_finite_differences_of_the_joint_posterior(case):
    view, h = case.gp.fit(case.train, "y"), 1e-4
    m, difference = len(case.new), np.kron([1, -1], np.eye(len(case.new))) / (2 * h)
    for column in (view.columns[0], view.columns[-1]):
        shifted = pd.concat(
            [case.new.assign(**{column: case.new[column] + step}) for step in (h, -h)]
        )
        around, view = view.predict(shifted), view.derivative(column)
        slope = view.predict(case.new)
        scale = 1 + slope.sd.max()
        assert len(slope) == m
        assert_allclose(slope.mean / scale, difference @ around.mean / scale, atol=1e-4)
        assert_allclose(
            slope.cov() / scale**2, difference @ around.cov() @ difference.T / scale**2, atol=2e-3
        )


def test_a_matern32_has_one_derivative(wave):
    slope = fixed(bg.Matern32(lengthscale=2, amplitude=1), sd=1e8).fit(wave, "y").derivative("x")
    assert_allclose(slope.predict([1]).sd ** 2, 3 / 4)
    with pytest.raises(bg.InputError, match="second derivative"):
        slope.derivative("x")


@settings(max_examples=15)
@given(cases())
def test_integrals_equal_quadrature_of_the_joint_posterior(case):
    fit = case.gp.fit(case.train, "y")
    column = next((name for name in fit.columns if name != "g"), None)
    if column is None:
        return
    grid, at = np.linspace(-1, 2.5, 1201), case.new.head(2)
    weights = simpson(np.eye(len(grid)), x=grid)
    for view in (fit, fit.component(fit.components[-1])):
        integral = view.integral(column, -1, 2.5, at=at)
        curve = view.predict(at.iloc[[1] * len(grid)].assign(**{column: grid}))
        assert integral.mean[1] == pytest.approx(weights @ curve.mean, abs=2e-3)
        assert integral.sd[1] == pytest.approx(
            np.sqrt(weights @ curve.cov() @ weights), rel=5e-3, abs=1e-6
        )


@given(cases())
def test_contrasts_equal_differences_of_the_joint_posterior(case):
    mean, covariance = case.conditional(case.train, case.new.head(6))
    difference = np.kron([1, -1], np.eye(3))
    contrast = case.gp.fit(case.train, "y").contrast(case.new[:3], case.new[3:6])
    assert_allclose(contrast.mean, difference @ mean, atol=1e-8)
    assert_allclose(contrast.cov(), difference @ covariance @ difference.T, atol=1e-8)


def test_views_chain_in_days_with_the_hyperparameters_uncertainty(seasons_fit):
    rate, start, end = seasons_fit.component("trend").derivative("date"), "2002-01-01", "2007-01-01"
    assert rate.predict(["2005-01-01"]).mean * 365.25 == pytest.approx(2.8, abs=0.2)
    total, change = (
        rate.integral("date", start, end),
        seasons_fit.component("trend").contrast([end], [start]),
    )
    assert_allclose([total.mean, total.sd], [change.mean, change.sd], rtol=1e-5)
    assert change.variance_parts().hyperparameters[0] > 0
    assert seasons_fit.component("season").predict([start]).sd < 0.2
    assert_allclose(
        seasons_fit.derivative("date").component("trend").predict([end]).mean,
        rate.predict([end]).mean,
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.component("trend"), r"no component 'trend'.*\['mean', 'rbf', 'group'\]"),
        (lambda fit: fit.derivative("g"), "holds labels"),
        (lambda fit: fit.derivative("c"), "no column 'c'"),
        (lambda fit: fit.integral("a", 0, 1), r"also depends on \['b', 'g'\]"),
        (
            lambda fit: fit.component("rbf").integral("a", 0, 1e6, at={"b": 0}),
            "limit of 4,096 nodes",
        ),
        (lambda fit: fit.predict([[1, 2]]), r"shape \(1, 2\)"),
        (lambda fit: fit.predict({"a": [], "b": [], "g": []}), "no rows"),
    ],
)
def test_impossible_questions_are_refused(ask, message):
    kernel = bg.RBF(["a", "b"], lengthscale=1, amplitude=1) + bg.Group("g", amplitude=1)
    with pytest.raises(bg.InputError, match=message):
        ask(fixed(kernel).fit(table(np.random.default_rng(0), 9), np.arange(9)))


def test_an_integral_among_dense_data_has_the_error_of_their_mean():
    x = np.linspace(0, 100, 20_000)
    fit = fixed(bg.Matern32(lengthscale=5, amplitude=1), sd=0.01).fit(x, np.sin(x / 5))
    integral = fit.integral("x0", 0, 100)
    assert integral.sd == pytest.approx(0.01 * 100 / 20_000**0.5, rel=0.01)
    assert integral.mean == pytest.approx(5 * (1 - np.cos(20)), abs=1e-3)
