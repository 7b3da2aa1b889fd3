import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import lapack as scipy_lapack
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import bayesgp as bg
from bayesgp.solvers import lapack, pairs
from tests.cases import cases, density_of, fixed, likelihood_of


@given(cases())
def test_likelihood_and_conditional_equal_the_textbook(case):
    fit = case.gp.fit(case.train, "y", solver="dense")
    assert_allclose(fit._draws.log_likelihood, case.log_likelihood(case.train), rtol=0, atol=1e-8)
    mean, covariance = case.conditional(case.train, case.new)
    f, y = fit.predict(case.new), fit.predict_y(case.new)
    assert_allclose(f.mean, mean, rtol=0, atol=1e-8)
    assert_allclose(f.cov(), covariance, rtol=0, atol=1e-8)
    assert_allclose(y.sd**2, covariance.diagonal() + case.noise(case.new), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (bg.RBF(lengthscale=0.8, amplitude=2), kernels.RBF(0.8)),
        (bg.Matern12(lengthscale=0.8, amplitude=2), kernels.Matern(0.8, nu=0.5)),
        (bg.Matern32(lengthscale=0.8, amplitude=2), kernels.Matern(0.8, nu=1.5)),
        (bg.Matern52(lengthscale=0.8, amplitude=2), kernels.Matern(0.8, nu=2.5)),
        (
            bg.RationalQuadratic(lengthscale=0.8, alpha=3, amplitude=2),
            kernels.RationalQuadratic(0.8, 3),
        ),
        (bg.Periodic(lengthscale=0.8, period=3, amplitude=2), kernels.ExpSineSquared(0.8, 3)),
    ],
)
def test_kernels_equal_scikit_learns(ours, theirs, wave):
    X, new = wave[["x"]].to_numpy(), np.linspace(-1, 11, 9)[:, None]
    peer = GaussianProcessRegressor(4 * theirs, alpha=0.09, optimizer=None).fit(X, wave.y)
    fit = fixed(ours, sd=0.3).fit(X, wave.y)
    assert_allclose(
        fit._draws.log_likelihood, peer.log_marginal_likelihood_value_, rtol=0, atol=1e-8
    )
    prediction = fit.predict(new)
    assert_allclose(
        [prediction.mean, prediction.sd], peer.predict(new, return_std=True), rtol=0, atol=1e-8
    )


def assert_gradient_equals_differences(density):
    u = density.prior.draw(1, np.random.default_rng(0))
    (value,), (gradient,) = density.gradients(u)
    steps = 1e-5 * np.eye(u.shape[1])
    assert_allclose(value, density.values(u), rtol=1e-10)
    differences = (density.values(u + steps) - density.values(u - steps)) / 2e-5
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-5)


@given(cases())
def test_gradient_equals_finite_differences(case):
    assert_gradient_equals_differences(density_of(case.freed(), case.train))


@given(cases())
def test_gradient_with_changing_noise(case):
    assert_gradient_equals_differences(density_of(case.freed(varies_with=["b", "g"]), case.train))


@pytest.mark.parametrize("noise", [{"beta": bg.between(1, 9)}, {"variance": bg.between(0.1, 1)}])
def test_gradient_in_each_way_of_stating_noise(noise, wave):
    assert_gradient_equals_differences(
        density_of(bg.GP(bg.Matern52(), noise=bg.Noise(**noise)), wave)
    )


def test_gradient_at_the_noise_floor():
    frame = pd.DataFrame({"x": [0.0, 0, 1, 2], "y": [1, 1 + 1e-6, 2, 0]})
    assert_gradient_equals_differences(
        density_of(bg.GP(bg.Matern52(), noise=bg.Noise(sd=bg.between(5e-7, 1e-6))), frame)
    )


@pytest.mark.parametrize("grid", [False, True])
def test_blocks_and_lookups_change_nothing(grid, wave, monkeypatch):
    frame = wave.assign(x=np.arange(40) / 4) if grid else wave
    whole = likelihood_of(bg.GP(bg.Matern52()), frame)
    packed = pairs.Pairs(whole.model.covariance, whole.replicates.sites, *lapack.pairs(40))
    assert (packed.distinct == 40) == grid
    monkeypatch.setattr(pairs, "BLOCK", 17)
    monkeypatch.setattr(pairs, "_REPEATS", 1000)
    theta = np.array([1.0, 2.0, 9.0])
    for ours, theirs in zip(
        whole.value_and_gradient(theta),
        likelihood_of(bg.GP(bg.Matern52()), frame).value_and_gradient(theta),
        strict=True,
    ):
        assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("n", range(1, 9))
def test_packed_layout_is_lapacks(n):
    matrix = np.tril(np.arange(1.0, n * n + 1).reshape(n, n))
    assert_allclose(matrix[lapack.pairs(n)], scipy_lapack.dtrttf(matrix, transr="N", uplo="L")[0])


@given(cases())
def test_leaving_out_equals_deleting(case):
    conditioned = case.gp.fit(case.train, "y", solver="dense")._draws.given_y(0)
    residuals, variances = conditioned.leave_one_out()
    for row in (0, 4, len(case.train) - 1):
        out = case.train.iloc[[row]]
        mean, covariance = case.conditional(case.train.drop(row), out)
        assert_allclose(residuals[row], out.y - mean, rtol=0, atol=1e-8)
        assert_allclose(variances[row], covariance[0] + case.noise(out), rtol=1e-8)
    group = np.array([0, 1, len(case.train) - 1])
    difference = case.log_likelihood(case.train) - case.log_likelihood(case.train.drop(group))
    assert_allclose(conditioned.leave_out([group]), difference, rtol=0, atol=1e-8)


def test_a_job_too_large_for_memory_is_refused_with_its_size():
    X = np.random.default_rng(0).random((400_000, 2))
    with pytest.raises(
        bg.InputError, match=r"400,000 distinct inputs would need about [\d,.]+ GB.*vecchia"
    ):
        bg.GP(bg.Matern52()).fit(X, X[:, 0], solver="dense")


@pytest.mark.parametrize("digits", [1, 3])
def test_repeated_pairs_are_found_exactly_when_there_are_enough(digits):
    frame = pd.DataFrame(
        np.random.default_rng(0).random((900, 2)).round(digits), columns=["a", "b"]
    )
    frame = frame.assign(c=np.arange(900) % 5, y=np.arange(900))
    solver = likelihood_of(bg.GP(bg.Matern52()), frame).solver
    packed = pairs.Pairs(solver.covariance, solver.sites.points[:, 0], *lapack.pairs(solver.n))
    assert (packed.distinct < solver.n**2 / 6) == (digits == 1)
