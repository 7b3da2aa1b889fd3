import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.model.kernels.warp import bent, bent_by_bend
from bayesgp.solvers import lapack
from bayesgp.solvers.pairs import Pairs
from bayesgp.solvers.runs import Runs, fused_terms
from tests import oracle
from tests.cases import fixed, likelihood_of, table


@pytest.fixture
def doses():
    rng = np.random.default_rng(0)
    dose = np.exp(rng.uniform(-4, 4, 60))
    return pd.DataFrame({"dose": dose, "y": np.sin(np.log(dose)) + rng.normal(0, 0.1, 60)})


@given(st.sampled_from([0, 1e-9, -3e-6, 2e-5, -0.3, 4.0, -12.0]), st.floats(-1, 2))
def test_the_map_and_its_derivative_in_the_bend(bend, u):
    u = np.array([u])
    expected = oracle.warped(u, 0, 1, bend) if abs(bend) > 1e-8 else u
    assert_allclose(bent(u, bend), expected, rtol=1e-9, atol=1e-8)
    if abs(bend) < 1e-4:  # Outside the range, the map has a corner where the stretched end changes.
        u = np.clip(u, 0, 1)
    differences = (bent(u, bend + 1e-4) - bent(u, bend - 1e-4)) / 2e-4
    assert_allclose(bent_by_bend(u, bend), differences, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_a_log_warp_is_the_kernel_on_the_logarithm(doses, solver):
    per_log = np.ptp(doses.dose) / np.ptp(np.log(doses.dose))
    kernel = bg.Matern52(lengthscale=2 * per_log, amplitude=1, warp="log")
    fit = fixed(kernel).fit(doses, "y", solver=solver)
    plain = fixed(bg.Matern52(lengthscale=2, amplitude=1)).fit(np.log(doses.dose), doses.y)
    x = np.array([0.001, 0.3, 7, 400])
    ours, theirs = fit.predict(x), plain.predict(np.log(x))
    assert_allclose([ours.mean, ours.sd], [theirs.mean, theirs.sd], atol=1e-7)
    ours, theirs = fit.derivative("dose").predict(x), plain.derivative("dose").predict(np.log(x))
    assert_allclose([ours.mean * x, ours.sd * x], [theirs.mean, theirs.sd], atol=1e-6)
    assert np.isfinite(fit.predict([0, -1]).sd).all()


@pytest.mark.parametrize("solver", ["dense", "statespace"])
@pytest.mark.parametrize("warp", ["log", 2.5, -1])
def test_second_slopes_and_integrals_are_in_the_columns_unit(doses, solver, warp):
    fit = fixed(bg.Matern52(lengthscale=15, amplitude=1, warp=warp)).fit(doses, "y", solver=solver)
    x, slope = np.array([0.5, 9, 70]), fit.derivative("dose")
    differences = (slope.predict(x + 1e-5).mean - slope.predict(x - 1e-5).mean) / 2e-5
    assert_allclose(slope.derivative("dose").predict(x).mean, differences, rtol=1e-4, atol=1e-7)
    rise = slope.integral("dose", 1, 30)
    assert_allclose(rise.mean, np.diff(fit.predict([1, 30]).mean), atol=0.01 * rise.sd[0])


@given(st.integers(0, 2**31), st.integers(5, 70), st.sampled_from([1e-3, 1, 100]))
def test_compiled_terms_equal_the_plain_ones(seed, rows, scale):
    rng = np.random.default_rng(seed)
    frame = table(rng, rows).assign(y=rng.normal(size=rows), positive=rng.lognormal(size=rows))
    kernel = (
        bg.Matern52(["a", "b", "positive"], warp=[True, False, "log"])
        + bg.Matern52("a", warp=True)
        + bg.Matern12("b", warp=True)
        + bg.RBF(["c", "a"], warp=[0.5, True], ard=False)
        + bg.Matern32("c", warp=True) * bg.Group("g")
        + bg.Group("g")
        + bg.RationalQuadratic("a", warp=True)
    )
    likelihood = likelihood_of(bg.GP(kernel), frame)
    model, X = likelihood.model, likelihood.replicates.sites
    assert len(fused_terms(model.covariance).terms) == 6
    theta = np.where(
        model.signed, rng.normal(size=model.size), scale * rng.uniform(1, 2, model.size)
    )
    ours, theirs, weights = rng.normal(size=(3, rows * (rows + 1) // 2))
    pullback = Runs(model.covariance, X, lapack.runs(rows)).evaluate(theta, ours)
    plain = Pairs(model.covariance, X, *lapack.pairs(rows)).evaluate(theta, theirs)
    assert_allclose(ours, theirs, rtol=0, atol=1e-11 * scale**2)
    assert_allclose(pullback(weights), plain(weights), rtol=1e-7, atol=1e-9 * scale**2)


def test_a_learnt_warp_is_shared_and_survives_copies(doses, tmp_path):
    kernel = bg.Matern52("dose", warp=True) + bg.Matern32("dose", warp=True)
    fit = bg.GP(kernel).fit(doses, "y", seed=0, cores=1)
    assert fit.posterior["warp"].ndim == 2
    assert fit.posterior["warp"].quantile(0.05) > 3
    fit.save(tmp_path / "fit.nc")
    for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict([0.1, 90]).mean, fit.predict([0.1, 90]).mean)
    assert eval(repr(fit.gp), vars(bg) | {n: getattr(bg, n) for n in bg.__all__}) == fit.gp


def test_the_likelihood_does_not_depend_on_the_unit_or_the_origin(doses):
    def value(frame, unit):
        kernel = bg.Matern52(amplitude=1, lengthscale=9 * unit, warp=True)
        return likelihood_of(fixed(kernel), frame).values(np.array([[1, 9 * unit, 3, 0.1]]))

    assert_allclose(value(doses, 1), value(doses.assign(dose=1e3 * doses.dose - 77), 1e3))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bg.RBF(warp="sqrt"), "warp must be"),
        (lambda: bg.RBF(warp=float("nan")), "warp must be"),
        (lambda: bg.RBF(warp=[True, True]), "2 warps for the columns"),
        (lambda: bg.RBF("y0", warp="log"), "needs positive numbers"),
        (
            lambda: (
                bg.RBF("dose", warp=bg.Prior("Normal", mu=1, sigma=1))
                + bg.RBF("dose", warp=bg.Prior("Normal", mu=2, sigma=1))
            ),
            "different priors",
        ),
    ],
)
def test_what_cannot_be_warped_is_refused(doses, build, message):
    with pytest.raises(bg.InputError, match=message):
        bg.GP(build()).resolve(doses.assign(y0=doses.y - 9, z=doses.index), "y")
