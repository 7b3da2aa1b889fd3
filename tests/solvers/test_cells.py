"""Cells that share their pivots, and the iterative solves, against the matrices written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.fitting.knots import probed
from bayesgp.inference.interpolated import FrozenGuide
from bayesgp.solvers.functional import Functional, Part, values_at
from bayesgp.solvers.vecchia.grain import Grain
from tests.cases import fixed, likelihood_of

KERNELS = [
    bg.Matern52(amplitude=2, lengthscale=[0.7, 1, 1.5, 2]),
    bg.Matern32(["x0", "x1"], amplitude=1, lengthscale=[1, 2])
    + bg.RBF("x2", amplitude=1, lengthscale=1) * bg.Periodic("x3", period=0.6, lengthscale=2),
]


@pytest.fixture(params=KERNELS, ids=["compiled", "sum"])
def case(request):
    rng = np.random.default_rng(0)
    X = rng.random((600, 4))
    y = np.sin(3 * X).sum(axis=1) + rng.normal(0, 0.3, 600)
    return likelihood_of(fixed(request.param, 0.3, mean="constant"), X, y, "dense")


def cells(dense, rank):
    return dense.solved_by(Grain(dense.model.fixed.tolist(), 50, 0, 0.0, 64, rank=rank))


def written_out(solver, theta, noise):
    def k(a, b):
        return solver.covariance.among(a[:, None], b, theta)

    X, Z = solver.sites, solver.pivots
    C = k(X, Z) @ np.linalg.solve(k(Z, Z), k(Z, X))
    for cell in (solver.order[span] for span in solver.spans):
        C[np.ix_(cell, cell)] = k(X[cell], X[cell])
    return C + np.diag(noise)


def test_the_factorisation_is_that_of_its_covariance(case):
    solver, theta, rng = cells(case, 30).solver, 1.1 * case.model.fixed, np.random.default_rng(1)
    noise, R, some = rng.uniform(0.1, 1, 600), rng.normal(size=(3, 600)), rng.permutation(600)[:40]
    C, ours = written_out(solver, theta, noise), solver.factorise(theta, noise, R[:2])
    P, whitened = np.linalg.inv(C), np.vstack(list(ours.whitened_rows()))
    assert ours.log_determinant == pytest.approx(np.linalg.slogdet(C).logabsdet)
    assert_allclose([ours.gram, whitened.T @ whitened], [R[:2] @ P @ R[:2].T] * 2, rtol=1e-6)
    assert_allclose(np.vstack([ours.solved, ours.solve(R[2:])]), R @ P, atol=1e-6)
    assert_allclose(ours.inverse_diagonal(), P.diagonal(), rtol=1e-6)
    assert_allclose(ours.inverse_block(some), P[np.ix_(some, some)], atol=1e-6)


@pytest.mark.parametrize("rank", [30, 300])
def test_the_gradient_is_that_of_the_value(case, rank):
    ours, theta = cells(case, rank), 1.1 * case.model.fixed
    changes = [ours.value(theta + h) - ours.value(theta - h) for h in np.diag(1e-4 * theta)]
    assert_allclose(ours.value_and_gradient(theta)[1] * theta, np.divide(changes, 2e-4), atol=2e-3)


def test_the_gradient_includes_the_linear_terms():
    rng = np.random.default_rng(0)
    X, kernel = (
        rng.random((200, 3)),
        bg.Matern52(["x0", "x1"]) + bg.Linear("x1") + bg.Periodic("x2"),
    )
    y = np.sin(9 * X).sum(axis=1) + rng.normal(0, 0.3, 200)
    dense = likelihood_of(bg.GP(kernel), X, y, "dense")
    theta = np.where(np.isnan(dense.model.fixed), 0.7, dense.model.fixed)
    ours = dense.solved_by(Grain.of_cells(256, theta))
    assert len(ours.linear.terms) == 2
    expected = dense.value_and_gradient(theta)[1]
    assert_allclose(ours.value_and_gradient(theta)[1], expected, rtol=1e-3, atol=1e-3)


def test_the_gradient_in_a_jumps_place_is_zero_even_beside_a_row():
    rng = np.random.default_rng(0)
    X = rng.random((80, 2))
    dense = likelihood_of(bg.GP(bg.Matern52() + bg.Step("x1")), X, rng.normal(size=80), "dense")
    theta, place = np.full(dense.model.size, 0.7), dense.model.labels.index("step_at")
    theta[place] = X[0, 1] + 1e-5
    assert dense.solved_by(Grain.of_cells(256, theta)).value_and_gradient(theta)[1][place] == 0


def test_probes_remove_most_of_the_gradients_error(case):
    rough, before, after = cells(case, 20), 0, 0
    for theta in case.model.fixed * np.linspace(1, 1.05, 6)[:, None]:
        knot, gap = probed(rough, theta)
        error = (case.value_and_gradient(theta)[1] - knot.gradient) * theta
        before, after = before + error, after + error - gap * theta
    assert np.linalg.norm(after) < np.linalg.norm(before) / 5


def test_several_cores_give_the_same_answers(case):
    one, theta, R = cells(case, 60), 1.1 * case.model.fixed, np.eye(2, 600)
    case.cores = 3
    results = [
        [*each.value_and_gradient(theta), at.inverse_diagonal(), at.system.times(R)]
        for each in (one, cells(case, 60))
        for at in [each.condition(theta).factorisation]
    ]
    for a, b in zip(*results, strict=True):
        assert_allclose(a, b, rtol=1e-7, atol=1e-9)


def test_a_guide_is_the_likelihood_of_its_frozen_covariance(case):
    rough, home = cells(case, 30), case.model.fixed
    solver, theta, rng = rough.solver, 1.2 * home, np.random.default_rng(1)
    noise, R = np.full(600, 0.3**2), rng.normal(size=(2, 600))

    def k(a, theta):
        return solver.covariance.among(a[:, None], solver.pivots, theta)

    A = np.linalg.solve(k(solver.pivots, home), k(solver.sites, home).T).T
    rest = written_out(solver, home, noise) - A @ k(solver.pivots, home) @ A.T
    C = A @ k(solver.pivots, theta) @ A.T + 0.7 * rest
    ours = FrozenGuide(rough, home).solver.factorise(theta, 0.7 * noise, R)
    assert ours.log_determinant == pytest.approx(np.linalg.slogdet(C).logabsdet)
    assert_allclose(ours.solved, np.linalg.solve(C, R.T).T, atol=1e-5)
    assert_allclose(ours.gram, R @ ours.solved.T, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": bg.Noise(varies_with="x0")},
        {"family": bg.Normal(transform="boxcox")},
        {"mean": ["x2"]},
    ],
    ids=str,
)
def test_a_guides_gradient_is_that_of_its_value(options):
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    y = 5 + np.sin(3 * X).sum(axis=1) + rng.normal(0, 0.3, 300)
    dense = likelihood_of(bg.GP(bg.Matern52() + bg.Linear("x1"), **options), X, y, "dense")
    home = np.where(np.isnan(dense.model.fixed), 0.7, dense.model.fixed)
    guide = FrozenGuide(dense.solved_by(Grain(home.tolist(), 50, 0, 0.0, 64, rank=40)), home)
    assert guide.value(home) == pytest.approx(guide._made_from[0].value(home))
    theta = home * rng.uniform(0.8, 1.2, len(home))
    changes = [guide.value(theta + h) - guide.value(theta - h) for h in np.diag(1e-4 * theta)]
    assert_allclose(guide.value_and_gradient(theta)[1] * theta, np.divide(changes, 2e-4), atol=2e-3)


def test_means_are_exact_with_few_pivots_and_spreads_right_with_more(case):
    theta, rng = case.model.fixed, np.random.default_rng(2)
    new = np.vstack([rng.uniform(-0.2, 1.2, (40, 4)), rng.uniform(0.5, 0.6, (20, 4))])
    values = Functional((values_at(new, case.model.covariance),), len(new))
    exact, few, more = (
        each.condition(theta).factorisation.project(values)
        for each in (case, cells(case, 10), cells(case, 200))
    )
    assert (0.05 * exact.variance**0.5 > abs(few.means - exact.means).T).all()
    assert_allclose(more.variance, exact.variance, rtol=0.05)
    for weights in (np.eye(60), np.diff(np.eye(60), axis=0)):
        spreads = (np.diag(weights @ p.covariance() @ weights.T) for p in (more, exact))
        assert_allclose(*spreads, rtol=0.07)


@pytest.mark.parametrize("layout", ["cells", "patches"])
def test_any_functional_is_solved_iteratively(case, layout):
    theta, covariance, rng = case.model.fixed, case.model.covariance, np.random.default_rng(3)
    rough = cells(case, 20) if layout == "cells" else case.solved_by(Grain.at(0, theta, 600))
    points, both = rng.random((5, 7, 4)), [e.condition(theta).factorisation for e in (rough, case)]
    for parts in [
        [Part(points, rng.normal(size=(5, 7)), covariance)],
        [Part(points[:, :1], np.ones((5, 1)), covariance, along=(1,))],
        [values_at(points[:, i], covariance.only(covariance.terms[:1])) for i in (0, 1)],
    ]:
        functional = Functional(tuple(parts), 5)
        ours, exact = (factorisation.project(functional) for factorisation in both)
        assert (0.05 * exact.variance**0.5 > abs(ours.means - exact.means).T).all()
        assert_allclose(ours.variance, exact.variance, rtol=0.01)
        assert_allclose(ours.covariance(), exact.covariance(), atol=0.01 * exact.variance.max())
        alone = both[0].project(functional.take(np.array([3])))
        assert_allclose(
            [*alone.means[0], *alone.variance], [*ours.means[3], ours.variance[3]], 1e-6
        )
