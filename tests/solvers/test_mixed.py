"""The factorisation in mixed precision, against the one in double precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.solvers import lapack, mixed
from tests.cases import likelihood_of

ROWS = 701


def problem(gp, unit=1.0, noise=0.1, rows=ROWS):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 3))
    X[:40] = X[40:80]  # Replicates give the sites unequal noise.
    y = unit * (np.sin(4 * X[:, 0] * X[:, 1]) + X[:, 2] + rng.normal(0, noise, rows))
    return likelihood_of(gp, X, y, "dense")


@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_a_packed_matrix_multiplies_as_the_whole_one(n):
    rng = np.random.default_rng(n)
    whole, columns = np.atleast_2d(np.cov(rng.normal(size=(n, 20)))), rng.normal(size=(n, 3))
    packed = whole[lapack.pairs(n)]
    assert_allclose(packed[lapack.Packing(n).diagonal], whole.diagonal())
    if n > 1:
        assert_allclose(lapack.multiply(packed, columns), whole @ columns)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
@pytest.mark.parametrize("rows", [ROWS, ROWS + 1])
def test_the_value_and_the_gradient_are_those_of_double_precision(unit, rows):
    likelihood = problem(bg.GP(bg.Matern52(), mean=["x2"]), unit, rows=rows)
    theta = np.array([2 * unit, 1, 1.5, 4, (0.1 * unit) ** -2])
    assert likelihood.evaluate(theta).factorisation._S.dtype == np.float32
    exact, quick = (likelihood.value_and_gradient(theta, rough=rough) for rough in (False, True))
    assert 0 < abs(quick[0] - exact[0]) < mixed.ROUNDING
    assert 0 < abs(likelihood.values(theta[None])[0] - exact[0]) < mixed.ROUNDING
    assert_allclose(quick[1] * theta, exact[1] * theta, atol=0.01)


@settings(max_examples=40)
@given(
    kernel=st.sampled_from([bg.Matern12, bg.Matern52, bg.RBF]),
    log_ratio=st.floats(-2, 5),
    log_length=st.floats(-2, 2),
)
def test_rounding_stays_within_its_bound_on_data_from_the_model(kernel, log_ratio, log_length):
    template, rng = problem(bg.GP(kernel(), mean="zero")), np.random.default_rng(1)
    theta = np.array([10**log_ratio, *[10**log_length] * 3, 1])
    likelihood = template.observing(template.simulate(theta, rng))
    # At the greatest ratios, double precision has an error of its own.
    allowed = mixed.ROUNDING + 1e-13 * theta[0] ** 2
    assert abs(likelihood.evaluate(theta).log_likelihood - likelihood.value(theta)) < allowed


def test_precise_data_stay_in_double_precision():
    likelihood, theta = problem(bg.GP(bg.Matern52()), noise=1e-4), np.array([1, 1, 1, 1, 1e8])
    assert likelihood.evaluate(theta).factorisation._S.dtype == np.float64
    exact, quick = (likelihood.value_and_gradient(theta, rough=rough) for rough in (False, True))
    assert quick[0] == pytest.approx(exact[0], abs=1e-5)
    assert_allclose(quick[1] * theta, exact[1] * theta, atol=1e-3)


def test_data_far_from_what_the_leading_sites_foretell_stay_in_double_precision():
    solver, theta = problem(bg.GP(bg.Matern52())).solver, np.array([1, 1, 1, 1, 1.0])
    R = 1e5 * np.random.default_rng(0).normal(size=(1, solver.n))
    quick, exact = (f(theta, np.ones(1), R) for f in (solver.factorise_quickly, solver.factorise))
    assert_allclose(quick.gram, exact.gram, rtol=1e-12)
