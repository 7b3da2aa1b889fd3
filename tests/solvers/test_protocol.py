"""What every solver offers a sampler, against the matrices written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.cases import fixed, likelihood_of, series_cases


def prepared(case, name):
    """A solver, its theta, and its own terms' K."""
    likelihood = likelihood_of(case.gp, case.train, solver=name)
    solver, theta, sites = likelihood.solver, likelihood.model.fixed, likelihood.replicates.sites
    return solver, theta, solver.covariance.among(sites[:, None], sites, theta)


def matrix_of(linear_map, size):
    return np.column_stack([linear_map(unit) for unit in np.eye(size)])


@pytest.mark.parametrize("name", ["dense", "statespace", "vecchia"])
@settings(max_examples=15)
@given(series_cases())
def test_new_vectors_are_solved_without_being_changed(name, case):
    solver, theta, K = prepared(case, name)
    rng = np.random.default_rng(0)
    noise, R = rng.uniform(0.1, 1, len(K)), rng.normal(size=(5, len(K)))
    factorisation, before = solver.factorise(theta, noise, R[:2]), R.copy()
    expected = np.linalg.solve(K + np.diag(noise), R.T).T
    assert_allclose(factorisation.solve(R), expected, atol=1e-6)
    assert_allclose(factorisation.solve(R[4:]), expected[4:], atol=1e-6)
    assert (before == R).all()
    whitened = np.vstack(list(factorisation.whitened_rows()))
    assert_allclose(whitened.T @ whitened, R[:2] @ expected[:2].T, atol=1e-5)


@pytest.mark.parametrize("name", ["dense", "statespace"])
@settings(max_examples=15)
@given(series_cases())
def test_the_prior_root_squares_to_the_covariance(name, case):
    solver, theta, K = prepared(case, name)
    root = solver.prior_root(theta)
    assert root.size == len(K)
    S = matrix_of(root.apply, root.size)
    assert_allclose(S @ S.T, K, atol=1e-6)
    assert_allclose(matrix_of(root.transpose, len(K)), S.T, atol=1e-8)


@pytest.mark.parametrize("name", ["dense", "statespace"])
def test_the_prior_root_is_continuous_where_the_covariance_is_singular(name):
    rng = np.random.default_rng(0)
    x, white = rng.random(300), rng.normal(size=300)
    likelihood = likelihood_of(fixed(bg.Matern52(lengthscale=5, amplitude=1)), x, x, name)
    roots = (likelihood.solver.prior_root(likelihood.model.fixed * c) for c in (1, 1 + 1e-6))
    assert_allclose(*(root.apply(white) for root in roots), atol=1e-5)
