"""Damped processes and groups on the state-space solver."""

from decimal import Decimal, localcontext

import celerite2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.model.kernels.markov import Damped
from bayesgp.solvers.statespace import damped
from tests.cases import fixed, likelihood_of
from tests.solvers.test_statespace import assert_same


def exact_step(damping, frequency, t):
    """A by Taylor's series and squaring, and Q = I − AAᵀ, with 120 digits."""
    with localcontext(prec=120):
        g, w, step = Decimal(damping), Decimal(frequency), Decimal(t) / 2**80
        generator = np.array([[-2 * g, -w], [w, Decimal(0)]]) * step
        A = term = identity = np.array([[Decimal(1), Decimal(0)], [Decimal(0), Decimal(1)]])
        for order in range(1, 12):
            term = term @ generator / order
            A = A + term
        for _ in range(80):
            A = A @ A
        return A.astype(float), (identity - A @ A.T).astype(float)


@given(
    st.one_of(st.floats(-5, 4.5), st.sampled_from([0, 1e-15, -1e-15, 1e-9, -1e-9, 0.0969])),
    st.floats(-12, 4),
)
def test_a_step_keeps_its_digits_however_short_and_however_damped(log_damping, log_gap):
    damping, gap, table = 10.0**log_damping, 10.0**log_gap, np.empty((damped.ROWS, 1))
    damped.fill_table(Damped(damping, 1.0), np.array([gap]), table)
    A, Q = exact_step(damping, 1, gap)
    assert_allclose(table[:3, 0], [A[1, 0], A[1, 1], A[0, 0]], rtol=0, atol=1e-15 * (2 + gap))
    assert_allclose(table[[3, 5], 0], Q.diagonal(), rtol=1e-12)
    assert_allclose(table[4, 0], Q[0, 1], atol=1e-12 * np.sqrt(Q[0, 0] * Q[1, 1]))


@pytest.mark.parametrize("quality", [0.01, 0.3, 0.4999, 0.5, 0.5001, 0.71, 4, 300])
@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_an_oscillator_equals_celerite2(quality, solver):
    rng = np.random.default_rng(0)
    t, new = np.sort(rng.uniform(0, 50, 200)), np.linspace(-3, 55, 20)
    y = np.sin(2 * t) + rng.normal(0, 0.3, 200)
    # By default celerite2 moves a critical quality by a few parts in a million.
    term = celerite2.terms.SHOTerm(rho=3.0, Q=quality, sigma=1.4, eps=1e-11)
    peer = celerite2.GaussianProcess(term, t, yerr=0.3)
    kernel = bg.Oscillator(period=3, quality=quality, amplitude=1.4)
    fit = fixed(kernel, 0.3).fit(t, y, solver=solver)
    assert_allclose(fit._draws.log_likelihood, peer.log_likelihood(y), rtol=0, atol=1e-6)
    prediction = fit.predict(new)
    expected = peer.predict(y, new, return_var=True)
    assert_allclose([prediction.mean, prediction.sd**2], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("memory", [0.01, 7, 1e5])
def test_a_trend_with_a_drifting_season_equals_the_dense_solver(memory):
    rng = np.random.default_rng(0)
    t, new = np.arange(90.0), np.array([-4, 0, 17.3, 17.3001, 89, 120])
    y = 0.2 * t + np.sin(t) + rng.normal(size=90).cumsum()
    season = bg.Periodic(amplitude=1, period=6.2, lengthscale=1, harmonics=3)
    kernel = (
        bg.Trend(amplitude=9, memory=memory, level=5, drift=2)
        + season * bg.Matern32(lengthscale=40)
        + bg.Matern32(amplitude=0.5, lengthscale=3)
    )
    gp = fixed(kernel, 0.4, "constant")
    ours, dense = (gp.fit(t, y, solver=solver) for solver in ("statespace", "dense"))
    assert_allclose(ours._draws.log_likelihood, dense._draws.log_likelihood, atol=1e-5)
    for ask in (
        lambda fit: fit.predict(new),
        lambda fit: fit.derivative("x0").predict(new),
        lambda fit: fit.component("trend").derivative("x0").predict(new),
        lambda fit: fit.integral("x0", 80, 95),
    ):
        a, b = ask(ours), ask(dense)
        assert_allclose([a.mean, a.sd], [b.mean, b.sd], rtol=1e-5, atol=1e-5)


def test_critical_damping_is_a_matern_even_with_hardly_any_noise():
    t = np.sort(np.random.default_rng(0).uniform(0.1, 50, 300))
    kernels = (
        bg.Oscillator(amplitude=100, period=2000 * np.pi, quality=0.5),
        bg.Matern32(amplitude=100, lengthscale=1000 * 3**0.5),
    )
    ours, matern = (fixed(k, 2e-4).fit(t, 2 * t, solver="statespace") for k in kernels)
    new = np.array([0, t[7], 25, 50, 60])
    for a, b in ((ours, matern), (ours.derivative("x0"), matern.derivative("x0"))):
        a, b = a.predict(new), b.predict(new)
        assert_allclose(a.sd, b.sd, rtol=1e-6)
        assert_allclose((a.mean - b.mean) / b.sd, 0, atol=1e-6)


def test_a_faint_cycle_is_found_below_the_gap_between_nights():
    rng = np.random.default_rng(2)
    t = rng.choice(700, 80, replace=False) + rng.uniform(-0.15, 0.15, 80)
    y = np.sin(2 * np.pi * t / 0.567) + rng.normal(0, 0.45, 80)
    fit = bg.GP(bg.Oscillator()).fit(t, y, seed=1, cores=1)
    assert abs(fit.posterior["period"].median() - 0.567) < 1e-3


def panel(groups, rows):
    rng = np.random.default_rng(0)
    g, t = rng.integers(groups, size=rows), rng.uniform(0, 10, rows).round(2)
    return pd.DataFrame({"g": g.astype(str), "t": t, "y": np.sin(t + g) + rng.normal(size=rows)})


CURVES = bg.Matern52("t", amplitude=1, lengthscale=2, name="own") * bg.Group("g", name="each")
LEVELS = bg.Group("g", amplitude=0.7, name="level")
LINES = bg.Linear("t", amplitude=0.4, name="line") * bg.Group("g", name="every")
COMMON = bg.Matern32("t", amplitude=2, lengthscale=3, name="common")


@pytest.mark.parametrize(
    "kernel",
    [CURVES, CURVES + LEVELS + LINES, COMMON + CURVES + LEVELS],
    ids=["alone", "mixed", "common"],
)
def test_curves_for_groups_equal_the_dense_solvers(kernel):
    new = pd.DataFrame({"g": ["0", "3", "new", "new", "other", "3"], "t": [1, 11, 2, 2.5, 2, 4]})
    gp = fixed(kernel, 0.5, "constant")
    ours, dense = (gp.fit(panel(6, 80), "y", solver=s) for s in ("statespace", "dense"))
    assert_allclose(ours._draws.log_likelihood, dense._draws.log_likelihood, atol=1e-8)
    assert_allclose(ours.loo_pit(), dense.loo_pit(), atol=1e-8)
    with pytest.warns(bg.DataWarning, match="new"):
        predictions = [fit.predict(new) for fit in (ours, dense)]
    assert_same(*predictions)
    draws = predictions[0].draws(20_000, seed=0)
    assert_allclose(np.cov(draws.T), predictions[1].cov(), atol=0.06 * draws.var(axis=0).max())
    for ask in (
        lambda fit: fit.derivative("t").predict(new),
        lambda fit: fit.component("own").predict(new),
        lambda fit: fit.contrast(new, new[::-1]),
        lambda fit: fit.integral("t", 0, 5, at=new),
    ):
        assert_same(ask(ours), ask(dense))


@pytest.mark.parametrize(
    ("kernel", "groups", "solver"),
    [
        (bg.Matern52("t") * bg.Group("g") + bg.Group("g"), 900, "statespace"),
        (bg.Matern52("t") + bg.Matern32("t") * bg.Group("g"), 12, "statespace"),
        (bg.Matern52("t") + bg.Matern32("t") * bg.Group("g"), 200, "vecchia"),
    ],
)
def test_the_solver_for_many_rows_in_groups(kernel, groups, solver):
    assert likelihood_of(bg.GP(kernel), panel(groups, 5000), solver="auto").solver.name == solver
