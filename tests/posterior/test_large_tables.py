"""Fits by cells, on tables that are small enough for the exact solver to judge them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.fitting.discrepancy import Evaluations
from bayesgp.fitting.knots import POOL, Knots, normal_draws, plausible
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import FrozenGuide
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import find_modes
from bayesgp.solvers.vecchia.grain import Grain
from tests.cases import fixed, likelihood_of

FIXED = fixed(bg.Matern52(amplitude=2, lengthscale=[1, 1.5, 2, 3, 9]), 0.3, mean="constant")


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 5)), columns=list("abcde"))
    truth = np.sin(3 * frame.a * frame.b) + frame.c**2 + frame.d / 2
    return frame.assign(y=truth + rng.normal(0, 0.3, rows))


@pytest.fixture
def large(monkeypatch):
    """Treat every table as too large for the exact solver."""
    monkeypatch.setattr("bayesgp.solvers.choice.PRACTICAL_DENSE", 100)
    monkeypatch.setattr("bayesgp.fitting.discrepancy.EXACT_REFERENCE", 0)
    for module in ("fitting.cell_levels", "fitting.infer", "posterior.answering"):
        monkeypatch.setattr(f"bayesgp.{module}.MOST_EXACT_SITES", 0)


def assert_close(ours, exact):
    assert (abs(ours.mean - exact.mean) < TOLERANCE * exact.sd).all()
    assert_allclose(ours.sd, exact.sd, rtol=TOLERANCE / 2)


def test_an_interpolant_is_as_accurate_as_it_says():
    frame, rng = table(400), np.random.default_rng(0)
    gp = bg.GP(bg.Matern52(), mean=["x1"])
    exact = likelihood_of(
        gp,
        frame[["a", "b"]].to_numpy(),
        np.sin(9 * frame.a * frame.b).values + frame.y.values,
        "dense",
    )
    prior = Hyperprior(exact.model)
    density = Density(prior, exact)
    modes = find_modes(density, [Start(prior.centre[None], prior.spread)], [], lambda: None)
    knots = Knots(exact, plausible(density, modes, 200, rng, 5))
    knots.add(knots.draws[:3])
    while knots.extend_towards(0.1):
        pass
    thetas, ours = (
        plausible(density, modes, 40, rng, 10),
        pickle.loads(pickle.dumps(knots.likelihood)),
    )
    assert np.std(ours.values(thetas) - exact.values(thetas)) < 2 * knots.error < 1
    assert Evaluations.of(ours, thetas).coefficient_error(Evaluations.of(exact, thetas)) < TOLERANCE
    for theta in (thetas[0], 30 * thetas[0]):  # The second is out of reach.
        steps = np.diag(1e-4 * theta)
        slopes = (ours.values(theta + steps) - ours.values(theta - steps)) / 2e-4
        assert_allclose(ours.value_and_gradient(theta)[1] * theta, slopes, rtol=1e-3, atol=0.01)


def test_probes_hold_a_guide_to_the_exact_likelihood_where_the_cells_are_too_coarse():
    frame, rng = table(700), np.random.default_rng(0)
    y = np.sin(5 * frame.a * frame.b + 3 * frame.c).values + frame.y.values
    exact = likelihood_of(bg.GP(bg.Matern52()), frame[list("abc")].to_numpy(), y, "dense")
    prior = Hyperprior(exact.model)
    modes = find_modes(Density(prior, exact), [Start(prior.centre[None], prior.spread)], [], int)
    theta, draws = prior.theta(modes[0].centre[None])[0], normal_draws(prior, modes[0], rng)
    cells = exact.solved_by(Grain(theta.tolist(), 50, 0, 0.0, 64, rank=45))
    knots = Knots(cells, draws[40:], FrozenGuide(cells, theta))
    knots.add(knots.draws[:3], probe=True)
    while knots.extend_towards(0.1):
        pass
    true, ours = exact.values(draws[:40]), pickle.loads(pickle.dumps(knots.likelihood))
    assert np.std(cells.values(draws[:40]) - true) > 2 * TOLERANCE
    assert np.std(ours.values(draws[:40]) - true) < TOLERANCE
    assert ours.value_and_gradients(theta)[0] == pytest.approx(ours.value(theta))  # As NUTS asks.


def test_a_draw_at_which_the_mean_fails_is_no_knot():
    def rise(X, rate):
        return np.sqrt(rate) * X["x0"]

    frame = table(100)
    mean = bg.Function(rise, rate=bg.Prior("Normal", mu=3, sigma=1))
    gp = bg.GP(bg.Matern52(amplitude=1, lengthscale=1), mean=mean)
    exact = likelihood_of(gp, frame[["a"]].to_numpy(), frame.y.values, "dense")
    draws = np.tile(exact.model.fixed, (POOL, 1))
    draws[:, exact.model.free] = np.random.default_rng(0).uniform(0.5, 2, (POOL, 2))
    draws[0, exact.model.signal_slots] = -1
    knots = Knots(exact, draws)
    with np.errstate(invalid="ignore"):
        knots.add(draws[:3])
    assert (len(knots), len(knots.draws)) == (2, POOL - 1)


def test_every_result_matches_the_exact_solvers_and_survives_saving(large, tmp_path):
    frame, new = table(900), table(6, seed=1)
    ours, exact = (FIXED.fit(frame, "y", solver=name) for name in ("vecchia", "dense"))
    assert ours.converged
    assert "256 shared pivots" in ours.notes[0]
    for ask in [
        lambda fit: fit.predict(new),
        lambda fit: fit.derivative("a").predict(new),
        lambda fit: fit.integral("b", 0.2, 0.7, at=new),
        lambda fit: fit.contrast(new, new.assign(c=0.5)),
        lambda fit: fit.average(frame),
    ]:
        assert_close(ask(ours), ask(exact))
    groups = (20 * frame.a).astype(int)
    assert_allclose(ours.loo(groups=groups).elpd_i, exact.loo(groups=groups).elpd_i, atol=0.1)
    ours.save(tmp_path / "fit.nc")
    for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(ours))):
        a, b = copy.predict(new[:2]), ours.predict(new)
        assert_allclose([a.mean, a.sd], [b.mean[:2], b.sd[:2]], rtol=1e-9)


@pytest.mark.slow
def test_a_family_with_parameters_of_its_own_passes_the_self_check(large):
    frame = table(500)
    frame["y"] += 0.2 * np.random.default_rng(1).standard_t(2, 500)
    gp = bg.GP(bg.Matern52(ard=False), family=bg.StudentT())
    ours, exact = (gp.fit(frame, "y", seed=1, solver=s, cores=1) for s in ("auto", "dense"))
    assert ours.converged
    assert_close(ours.predict(frame[:20]), exact.predict(frame[:20]))


def test_too_many_degrees_of_freedom_are_refused_before_sampling(large, monkeypatch):
    monkeypatch.setattr("bayesgp.fitting.cell_levels.RANKS", (8, 16, 32))
    monkeypatch.setattr("bayesgp.fitting.layouts._patches_agree", lambda *_: False)
    monkeypatch.setattr("bayesgp.fitting.infer.run_once", None)
    gp = bg.GP(bg.Matern52(amplitude=1, lengthscale=0.3))
    with pytest.raises(bg.InputError, match=r"about \d+ degrees of freedom.*32 pivots"):
        gp.fit(table(400), "y", seed=1)


def test_a_costly_map_is_interpolated(monkeypatch):
    monkeypatch.setattr("bayesgp.fitting.by_patches._WORTH_INTERPOLATING", 0)
    gp, frame = bg.GP(bg.Matern52(ard=False, amplitude=1)), table(400)[["a", "b", "y"]]
    ours, exact = (gp.fit(frame, "y", solver=name, seed=1) for name in ("vecchia", "dense"))
    assert ours.converged
    assert "neighbours, interpolated between" in ours.notes[0]
    a, b = ours.summary(), exact.summary()
    assert (abs(a["mean"] - b["mean"]) < TOLERANCE * b["sd"]).all()
    assert_allclose(a["sd"], b["sd"], rtol=0.15)


@pytest.mark.slow
def test_the_posterior_is_the_exact_solvers(large):
    gp, frame, new = bg.GP(bg.Matern52(ard=False)), table(500), table(50, seed=1)
    ours, exact = (
        gp.fit(frame, "y", seed=1, solver=s, draws=500, cores=1) for s in ("auto", "dense")
    )
    assert ours.converged
    assert "shared pivots, interpolated" in ours.notes[0]
    a, b = (np.log(fit._draws.thetas) for fit in (ours, exact))
    assert (abs(a.mean(axis=0) - b.mean(axis=0)) < TOLERANCE * b.std(axis=0)).all()
    assert_allclose(a.std(axis=0), b.std(axis=0), rtol=0.15)
    assert_close(ours.predict(new), exact.predict(new))


@pytest.mark.slow
def test_a_posterior_that_is_far_from_normal_is_still_right(large):
    """Without a signal, the amplitude and the lengthscales form a funnel as wide as the prior."""
    frame = table(300).assign(y=np.random.default_rng(1).normal(size=300))
    gp = bg.GP(bg.Matern52())
    ours, exact = (
        gp.fit(frame, "y", seed=1, solver=s, draws=500, cores=1) for s in ("auto", "dense")
    )
    assert max(ours.approximation_error.values()) < TOLERANCE
    a, b = (np.log(fit._draws.thetas) for fit in (ours, exact))
    assert (abs(a.mean(axis=0) - b.mean(axis=0)) < TOLERANCE * b.std(axis=0)).all()
    assert_allclose(a.std(axis=0), b.std(axis=0), rtol=0.15)
