import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.solvers.statespace import smoother
from tests import oracle
from tests.cases import density_of, fixed, series_cases

CLOSE = {"rtol": 0, "atol": 1e-6}


def both(case):
    return [case.gp.fit(case.train, "y", solver=solver) for solver in ("statespace", "dense")]


def assert_same(ours, dense):
    assert_allclose(ours.mean, dense.mean, **CLOSE)
    assert_allclose(ours.sd**2, dense.sd**2, **CLOSE)
    assert_allclose(ours.cov(), dense.cov(), **CLOSE)


@given(series_cases())
def test_equals_the_dense_solver(case):
    ours, dense = both(case)
    assert (ours.solver, dense.solver) == ("statespace", "dense")
    assert_allclose(ours._draws.log_likelihood, dense._draws.log_likelihood, **CLOSE)
    assert_allclose(ours._draws.coefficients, dense._draws.coefficients, **CLOSE)
    assert_same(ours.predict_y(case.new), dense.predict_y(case.new))
    assert_same(ours.predict(case.new.head(1)), dense.predict(case.new.head(1)))
    for name in dense.components:
        assert_same(ours.component(name).predict(case.new), dense.component(name).predict(case.new))
    for other in (case.new.head(1), case.new[::-1]):
        assert_same(ours.contrast(case.new, other), dense.contrast(case.new, other))
    a, b = (fit._draws.given_y(0) for fit in (ours, dense))
    assert_allclose(a.leave_one_out(), b.leave_one_out(), **CLOSE)
    groups = [np.array([0, 3, len(case.train) - 1]), np.array([5])]
    assert_allclose(a.leave_out(groups), b.leave_out(groups), **CLOSE)


@settings(max_examples=20)
@given(series_cases(materns=(bg.Matern52,)))
def test_slopes_and_integrals_equal_the_dense_solvers(case):
    ours, dense = both(case)
    if "a" in dense.columns:
        assert_same(*(fit.integral("a", -1, 2, at=case.new.head(2)) for fit in (ours, dense)))
        for _ in range(2):
            ours, dense = ours.derivative("a"), dense.derivative("a")
            a, b = ours.predict(case.new), dense.predict(case.new)
            scale = 1 + b.sd.max()
            assert_allclose(a.mean / scale, b.mean / scale, **CLOSE)
            assert_allclose(a.cov() / scale**2, b.cov() / scale**2, **CLOSE)


@settings(max_examples=20)
@given(series_cases())
def test_density_and_gradient_with_changing_noise(case):
    gp = case.freed(varies_with="a")
    ours, dense = (density_of(gp, case.train, solver=solver) for solver in ("statespace", "dense"))
    (theta,) = dense.prior.theta(dense.prior.draw(1, np.random.default_rng(0)) * 0.5)
    (value, gradient), (dense_value, dense_gradient) = (
        each.likelihood.value_and_gradient(theta) for each in (ours, dense)
    )
    assert_allclose(value, dense_value, **CLOSE)
    assert_allclose(gradient, dense_gradient, rtol=1e-4, atol=1e-4)


@settings(max_examples=8)
@given(series_cases())
def test_joint_draws_have_the_conditional_distribution(case):
    prediction = case.gp.fit(case.train, "y", solver="statespace").predict(case.new)
    mean, covariance = case.conditional(case.train, case.new)
    draws, sd = prediction.draws(20_000, seed=0), np.sqrt(covariance.diagonal())
    assert_allclose(draws.mean(axis=0) / sd, mean / sd, atol=5 / 20_000**0.5)
    assert_allclose(
        np.cov(draws.T) / np.outer(sd, sd), covariance / np.outer(sd, sd), atol=5 / 10_000**0.5
    )


@pytest.mark.parametrize("seasonal", [False, True])
def test_state_is_carried_between_chunks(seasonal, monkeypatch):
    monkeypatch.setattr(smoother, "_CHUNK_ENTRIES", 1)
    rng = np.random.default_rng(0)
    x, new = 1.7e9 + rng.uniform(0, 300, 900), 1.7e9 + np.linspace(-5, 305, 50)
    kernel = bg.Matern52(lengthscale=40, amplitude=3)
    kernel = kernel * bg.Periodic(lengthscale=0.5, period=7) if seasonal else kernel
    y = np.sin(x / 9) + rng.normal(0, 0.1, 900)
    ours, dense = (
        fixed(kernel, mean="constant").fit(x, y, solver=s) for s in ("statespace", "dense")
    )
    assert_allclose(ours._draws.log_likelihood, dense._draws.log_likelihood, rtol=1e-7)
    assert_same(ours.predict(new), dense.predict(new))
    assert_allclose(ours.loo_pit(), dense.loo_pit(), **CLOSE)


@pytest.mark.parametrize("lengthscale", [0.017, 0.1, 0.3, 1, 10, 1e4])
def test_harmonics_reproduce_the_periodic_kernel(lengthscale):
    kernel, x = bg.Periodic(lengthscale=lengthscale, period=3, amplitude=1), np.linspace(0, 7, 200)
    model = fixed(kernel).resolve(x, x)[0]
    basis = model.covariance.factors[0].basis(x[:, None], model.fixed)
    exact = np.exp(-2 * np.sin(np.pi * oracle.distances(x, x, 3)) ** 2 / lengthscale**2)
    assert np.abs(basis @ basis.T - exact).max() < 1e-8


def test_too_many_harmonics_are_refused_and_never_truncated():
    x = np.linspace(0, 10, 700)
    spiky = fixed(bg.Periodic(lengthscale=0.01, period=3, amplitude=1))
    drifting = fixed(
        bg.Periodic(lengthscale=0.02, period=3, amplitude=1) * bg.Matern12(lengthscale=9)
    )
    for gp, limit in (
        (spiky, "more than 400 harmonics"),
        (drifting, "states, and the limit is 600"),
    ):
        with pytest.raises(bg.InputError, match=limit):
            gp.fit(x, np.sin(x), solver="statespace")
        assert gp.fit(x, np.sin(x)).solver == "dense"
    free = fixed(bg.Periodic(lengthscale=bg.between(0.016, 0.02), period=3, amplitude=1), sd=0.01)
    with pytest.raises(bg.InputError, match="reaches the limit"):
        free.fit(x[:200:2], np.cos(x[:100] * 999), solver="statespace", seed=0, draws=5)


def test_a_kernel_with_no_state_space_form_is_refused(wave):
    with pytest.raises(bg.InputError, match=r"'rbf' has no state-space form.*takes sums of Matérn"):
        bg.GP(bg.RBF()).fit(wave, "y", solver="statespace")


def test_auto_picks_by_size(wave):
    gp, x = fixed(bg.Matern32(lengthscale=1, amplitude=1)), np.linspace(0, 99, 3000)
    assert gp.fit(wave, "y").solver == "dense"
    assert gp.fit(x, np.sin(x)).solver == "statespace"


def test_a_long_series_end_to_end(tmp_path):
    """The lengthscale is a ten-thousandth of the range, and draws × n is too large to hold."""
    rng, n = np.random.default_rng(0), 30_000
    frame = pd.DataFrame({"t": rng.uniform(0, 1e4, n)})
    truth = fixed(bg.Matern52(lengthscale=1, amplitude=2)).sample_prior(
        frame, frame.t, draws=1, seed=1
    )[0]
    fit = bg.GP(bg.Matern52()).fit(frame, truth + rng.normal(0, 0.3, n), seed=1)
    assert fit.solver == "statespace"
    assert_allclose(
        fit.summary()["mean"][["lengthscale", "amplitude", "noise_sd"]], [1, 2, 0.3], rtol=0.04
    )
    lower, upper = fit.predict(frame.head(3000), draws=20).interval()
    assert np.mean((lower < truth[:3000]) & (truth[:3000] < upper)) == pytest.approx(0.95, abs=0.02)
    assert fit.diagnose().ok
    assert "log_likelihood" not in fit.idata.children
    fit.save(tmp_path / "fit.nc")
    assert bg.load(tmp_path / "fit.nc").solver == "statespace"
    fit.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 2e6


@pytest.mark.parametrize("lengthscale", [1.0, 0.08], ids=["few columns", "many columns"])
def test_a_rough_gradient_is_within_a_tenth_of_a_posterior_sd(lengthscale):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.uniform(0, 10, 600).round(2), "y": rng.normal(size=600)})
    gp = bg.GP(bg.Matern32() + bg.Periodic(period=1.0), noise=bg.Noise(varies_with="t"))
    ours, dense = (density_of(gp, frame, solver=name) for name in ("statespace", "dense"))
    u = np.log([0.5, 0.7, 0.5, lengthscale, 1.3, *[1.1] * 7])
    (gradient,), (exact, *nearby) = (
        ours.gradients(u[None])[1],
        dense.gradients(np.vstack([u, u + 1e-4 * np.eye(len(u))]))[1],
    )
    curvature = np.abs((nearby - exact).diagonal()) / 1e-4
    assert (np.abs(gradient - exact) / np.sqrt(curvature) < 0.1).all()
