import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.solvers.functional import Functional, values_at
from bayesgp.solvers.vecchia.geometry import coarse_to_fine
from bayesgp.solvers.vecchia.grain import Grain, Tilt
from tests import oracle
from tests.cases import cases, density_of, fixed, likelihood_of

CLOSE = {"rtol": 0, "atol": 1e-6}


def at_grain(gp, frame, *settings):
    exact = likelihood_of(gp, frame)
    return exact.solved_by(Grain(exact.model.fixed.tolist(), *settings)), exact


def scatter(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 2)), columns=["a", "b"])
    return frame.assign(y=np.sin(5 * frame.a) * np.cos(4 * frame.b) + rng.normal(0, 0.3, rows))


def conditional(likelihood, points):
    model = likelihood.model
    functional = Functional((values_at(points, model.covariance, model.mean),), len(points))
    return likelihood.condition(model.fixed).conditional(functional)


@given(cases())
def test_with_every_point_as_a_neighbour_it_equals_the_dense_solver(case):
    ours, dense = (case.gp.fit(case.train, "y", solver=name) for name in ("vecchia", "dense"))
    assert ours.solver == "vecchia"
    assert ours._draws.likelihood.grain.neighbours >= len(case.train)
    assert_allclose(ours._draws.log_likelihood, case.log_likelihood(case.train), **CLOSE)
    assert_allclose(ours._draws.coefficients, dense._draws.coefficients, **CLOSE)
    mean, covariance = case.conditional(case.train, case.new)
    prediction = ours.predict(case.new)
    assert_allclose(prediction.mean, mean, **CLOSE)
    assert_allclose(prediction.sd**2, covariance.diagonal(), **CLOSE)
    assert_allclose(prediction.cov(), covariance, **CLOSE)
    for name in dense.components:
        a, b = (fit.component(name).predict(case.new) for fit in (ours, dense))
        assert_allclose([a.mean, a.sd**2], [b.mean, b.sd**2], **CLOSE)
    a, b = (fit._draws.given_y(0) for fit in (ours, dense))
    assert_allclose(a.leave_one_out(), b.leave_one_out(), **CLOSE)
    groups = [np.array([0, 3, len(case.train) - 1]), np.array([5])]
    assert_allclose(a.leave_out(groups), b.leave_out(groups), **CLOSE)
    assert max(ours.approximation_error.values()) < 1e-4


@settings(max_examples=10)
@given(cases())
def test_density_and_gradient_with_changing_noise(case):
    gp = case.freed(varies_with="a")
    ours, dense = (density_of(gp, case.train, solver=name) for name in ("vecchia", "dense"))
    (theta,) = dense.prior.theta(dense.prior.draw(1, np.random.default_rng(0)))
    (value, gradient), (expected, slopes) = (
        each.likelihood.value_and_gradient(theta) for each in (ours, dense)
    )
    assert_allclose(value, expected, **CLOSE)
    assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


@settings(max_examples=15)
@given(st.integers(0, 2**31), st.integers(5, 60), st.integers(1, 6))
def test_single_sites_give_the_textbook_approximation(seed, rows, neighbours):
    frame = scatter(rows, seed)
    gp = fixed(bg.Matern32(amplitude=1.5, lengthscale=0.4), sd=0.3)
    ours, _ = at_grain(gp, frame, 1, neighbours, 0.0, 16)
    layout = ours.solver.layout
    X, y = layout.points[:, 0], frame.set_index("a").y[layout.points[:, 0, 0]].to_numpy()
    distances = oracle.distances(X, X, 0.4)
    C, total = 2.25 * oracle.matern(1.5, distances) + 0.09 * np.eye(rows), 0.0
    for i in range(rows):
        near = ours.solver.neighbours.parents(np.array([i]))[0] if i > neighbours else np.arange(i)
        assert len(near) == min(i, neighbours)
        assert (near < i).all()
        weights = np.linalg.solve(C[np.ix_(near, near)], C[near, i])
        total += stats.norm(weights @ y[near], (C[i, i] - weights @ C[near, i]) ** 0.5).logpdf(y[i])
    assert_allclose(ours.value(ours.model.fixed), total, **CLOSE)


@settings(max_examples=15)
@given(st.integers(0, 2**31), st.integers(40, 120), st.sampled_from([0.0, 0.5, 50.0]))
def test_every_output_comes_from_one_covariance_matrix(seed, rows, leftover):
    """However coarse the grain, the likelihood is a density, and C⁻¹'s pieces are its own."""
    frame = scatter(rows, seed).assign(error=np.linspace(0.1, 0.5, rows))
    kernel = bg.Matern52(["a", "b"], amplitude=1, lengthscale=0.8)
    gp = bg.GP(kernel, noise=bg.Noise(sd=0.2, known_sd="error"))
    solver = at_grain(gp, frame, 4, 2, leftover, 16)[0].solver
    theta, noise = np.array(solver.grain.theta), np.linspace(0.05, 0.3, rows)
    factorisation = solver.factorise(theta, noise, np.eye(rows))
    inverse, some = factorisation.gram, np.array([7, 0, rows - 1, 8])
    assert_allclose(factorisation.log_determinant, -np.linalg.slogdet(inverse)[1], **CLOSE)
    assert_allclose(factorisation.solved, inverse, **CLOSE)
    assert_allclose(factorisation.inverse_diagonal(), inverse.diagonal(), **CLOSE)
    assert_allclose(factorisation.inverse_block(some), inverse[np.ix_(some, some)], **CLOSE)


def test_the_order_always_takes_the_furthest_point_next():
    Z = np.random.default_rng(0).random((60, 2)).round(1)
    order = coarse_to_fine(Z)
    assert sorted(order) == list(range(60))
    distances = oracle.distances(Z[order], Z[order], 1)
    for i in range(1, 60):
        assert distances[i, :i].min() == pytest.approx(distances[i:, :i].min(axis=1).max())


def test_pooling_mends_a_smooth_noisy_field():
    gp = fixed(bg.RBF(amplitude=1, lengthscale=0.4), sd=0.3, mean="constant")
    (plain, exact), (pooled, _) = (at_grain(gp, scatter(1500), 16, 5, t, 256) for t in (0, 0.2))
    theta = exact.model.fixed
    assert pooled.solver.layout.size < plain.solver.layout.size / 5
    assert abs(pooled.value(theta) - exact.value(theta)) < 1
    assert abs(plain.value(theta) - exact.value(theta)) > 3


@pytest.mark.parametrize("kind", [bg.Matern12, bg.Matern52, bg.RBF])
@pytest.mark.slow
def test_joint_draws_on_a_fine_grid_have_the_exact_spread_and_smoothness(kind):
    gp = fixed(kind(amplitude=1, lengthscale=0.1), sd=0.3)
    ours, exact = at_grain(gp, scatter(900), 16, 5, 0.2, 256)
    grid = np.dstack(np.meshgrid(*[np.linspace(0.2, 0.7, 36)] * 2)).reshape(-1, 2)
    given, true = conditional(ours, grid), conditional(exact, grid).covariance()
    covariance, sd = given.covariance(), true.diagonal() ** 0.5
    assert_allclose(covariance.diagonal(), given.variance, rtol=1e-9)
    assert np.abs((covariance - true) / np.outer(sd, sd)).max() < 0.2
    # 4,000 draws estimate an sd to 1.1%, and the worst of 1,296 to about 4%.
    draws = given.draws(4000, np.random.default_rng(0))
    assert_allclose(draws.std(axis=0), sd, rtol=0.1)
    steps = sd[1:] ** 2 + sd[:-1] ** 2 - 2 * true.diagonal(1)
    assert_allclose(np.diff(draws).std(axis=0), steps**0.5, rtol=0.1)


def test_an_isolated_site_is_never_missed_by_its_own_prediction():
    rng = np.random.default_rng(0)
    lonely = rng.uniform(-6, 7, (40, 2))
    frame = pd.DataFrame(np.vstack([rng.random((1500, 2)), lonely]), columns=["a", "b"])
    frame["y"] = np.append(rng.normal(0, 0.1, 1500), np.full(40, 3))
    ours, exact = at_grain(
        fixed(bg.Matern32(amplitude=1, lengthscale=0.05)), frame, 16, 5, 0.2, 256
    )
    assert_allclose(conditional(ours, lonely).mean, conditional(exact, lonely).mean, atol=0.02)


def test_a_shared_term_learns_from_other_labels_even_for_a_new_one():
    frame = scatter(1200).assign(g=lambda f: np.where(f.a < 0.5, "west", "east"))
    shared = bg.Matern32(["a", "b"], amplitude=1, lengthscale=0.08)
    own = bg.Matern32(["a", "b"], amplitude=0.2, lengthscale=0.08) * bg.Group("g")
    ours, exact = at_grain(fixed(shared + own, sd=0.2), frame, 16, 5, 0.2, 256)
    points = ours.model.schema.encode(scatter(90, 1).assign(g=["west", "east", "new"] * 30))
    given, true = conditional(ours, points), conditional(exact, points)
    assert (abs(given.mean - true.mean) < 0.2 * true.variance**0.5).all()
    assert_allclose(given.variance, true.variance, rtol=0.2)


def test_a_tilt_recovers_a_linear_gap_and_stays_bounded():
    rng = np.random.default_rng(0)
    thetas = np.column_stack([np.exp(rng.normal(0, 0.1, 30)), np.ones(30), rng.normal(0, 0.2, 30)])
    gaps = 7 + 5 * np.log(thetas[:, 0]) - 2 * thetas[:, 2]
    tilt, left = Tilt.fit(thetas, gaps, [0, 2], np.array([1.0, 0.0]))
    assert left < 0.01
    assert np.std(gaps - [tilt(theta) for theta in thetas]) < 0.01
    assert abs(tilt(np.array([1e100, 1, -1e9]))) < 20 * gaps.std()


def test_a_pickled_likelihood_keeps_its_grain():
    ours, exact = at_grain(
        fixed(bg.Matern32(amplitude=1, lengthscale=0.2)), scatter(300), 4, 2, 1, 16
    )
    theta = exact.model.fixed
    assert pickle.loads(pickle.dumps(ours)).value(theta) == ours.value(theta) != exact.value(theta)
