import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.solvers.vecchia import grain
from tests.cases import fixed

PLAIN = bg.GP(bg.Matern52())


def field(rows, seed=0):
    """A smooth field under much noise, where plain Vecchia is weakest."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 2)), columns=["east", "north"])
    truth = np.sin(7 * frame.east) * np.cos(6 * frame.north)
    return frame.assign(z=20 + truth + rng.normal(0, 0.5, rows))


@pytest.fixture(scope="module")
def fits():
    return [PLAIN.fit(field(600), "z", seed=1, solver=name) for name in ("vecchia", "dense")]


@pytest.fixture
def no_cells(monkeypatch):
    """Too few shared pivots for any problem, and no exact solver behind them."""
    monkeypatch.setattr("bayesgp.fitting.cell_levels.RANKS", (1, 2, 3))
    monkeypatch.setattr("bayesgp.fitting.cell_levels.MOST_EXACT_SITES", 0)


@pytest.fixture
def crude(monkeypatch, no_cells):
    """Only grains that are far too coarse, as the real ones are for a hard enough problem."""
    monkeypatch.setattr(grain, "LEVELS", ((8, 1, 0.0, 16),) * 6)
    monkeypatch.setattr(grain, "ALL_NEIGHBOURS", 0)


def test_posterior_and_predictions_match_the_exact_solvers(fits):
    ours, exact = fits
    assert ours.converged
    assert ours._draws.likelihood.grain.neighbours < 600
    a, b = ours.summary(), exact.summary()
    assert (abs(a["mean"] - b["mean"]) < TOLERANCE * b["sd"]).all()
    new = field(200, seed=1)
    a, b = (fit.predict(new, draws=100) for fit in fits)
    assert (abs(a.mean - b.mean) < TOLERANCE * b.sd).all()
    assert_allclose(a.sd, b.sd, rtol=0.1)
    a, b = (fit.predict_y(new, draws=100).log_density(new.z).mean() for fit in fits)
    assert abs(a - b) < 0.01


def test_the_error_is_shown_in_the_summary_the_notes_and_the_report(fits, tmp_path):
    ours, exact = fits
    errors = ours.approximation_error
    assert 0 < max(errors.values()) < TOLERANCE
    assert (ours.summary()["approximation_error"] == errors["parameters"]).all()
    assert f"{errors['predictions']:.2f} in the predictions" in repr(ours)
    ours.report(tmp_path / "report.html")
    assert ours.notes[0] in (tmp_path / "report.html").read_text()
    assert ours.diagnose().ok
    assert exact.approximation_error == {}
    assert "approximation_error" not in exact.summary()


def test_a_point_does_not_depend_on_the_others_asked_for(fits):
    new = field(300, seed=2).assign(east=lambda f: 1.4 * f.east - 0.2)
    together, alone = fits[0].predict(new, draws=5), fits[0].predict(new[5::50], draws=5)
    assert_allclose([alone.mean, alone.sd], [together.mean[5::50], together.sd[5::50]], rtol=1e-9)
    assert_allclose(together.cov().diagonal(), together.sd**2, rtol=1e-9)
    assert np.linalg.eigvalsh(together.cov()).min() > -1e-12


def test_a_saved_fit_has_the_same_approximation(fits, tmp_path):
    fits[0].save(tmp_path / "fit.nc")
    loaded, new = bg.load(tmp_path / "fit.nc"), field(20, seed=3)
    assert loaded._draws.record == fits[0]._draws.record
    a, b = (fit.predict(new, draws=5) for fit in (loaded, fits[0]))
    assert_allclose([a.mean, a.sd], [b.mean, b.sd], rtol=1e-12)


FIXED = fixed(
    bg.Matern52(name="trend", amplitude=1, lengthscale=1.0)
    + bg.Matern32(name="short", amplitude=0.5, lengthscale=0.1)
    + bg.Linear("east", name="tilt", amplitude=1),
    sd=0.5,
    mean="constant",
)
GLOBAL = [
    lambda fit, new: fit.component("trend").predict(new),
    lambda fit, new: fit.component("mean").predict(new),
    lambda fit, new: fit.component("trend").derivative("east").predict(new),
    lambda fit, new: fit.derivative("north").predict(new),
    lambda fit, new: fit.integral("east", 0.2, 0.4, at=new),
    lambda fit, new: fit.contrast(new, new.head(1)),
]


@pytest.mark.parametrize("ask", GLOBAL)
def test_what_depends_on_distant_data_is_exact_iterative_or_refused(ask, monkeypatch):
    frame, new = field(700), field(3, seed=1)
    ours, exact = (ask(FIXED.fit(frame, "z", solver=s), new) for s in ("vecchia", "dense"))
    assert_allclose([ours.mean, ours.sd], [exact.mean, exact.sd], rtol=1e-9, atol=1e-7)
    monkeypatch.setattr("bayesgp.posterior.answering.MOST_EXACT_SITES", 500)
    ours = ask(FIXED.fit(frame, "z", solver="vecchia"), new)
    assert (abs(ours.mean - exact.mean) <= TOLERANCE * exact.sd).all()
    assert_allclose(ours.sd, exact.sd, rtol=TOLERANCE / 2)
    monkeypatch.setattr("bayesgp.posterior.answering._MOST_SECONDS", 1e-3)
    with pytest.raises(bg.InputError, match=r"distant data.*700 distinct inputs"):
        ask(FIXED.fit(frame, "z", solver="vecchia"), new)


def test_a_linear_term_needs_no_exact_solver(monkeypatch):
    frame, new = field(700), field(3, seed=1)
    exact = FIXED.fit(frame, "z", solver="dense").component("tilt").predict(new)
    monkeypatch.setattr("bayesgp.posterior.answering.MOST_EXACT_SITES", 500)
    ours = FIXED.fit(frame, "z", solver="vecchia").component("tilt").predict(new)
    assert (abs(ours.mean - exact.mean) < TOLERANCE * exact.sd).all()
    assert_allclose(ours.cov(), exact.cov(), rtol=0.2)
    assert ours.draws(4, seed=0).shape == (4, 3)


def test_cross_validation_by_point_and_by_group():
    frame = field(700)
    blocks = (3 * frame.east).astype(int) * 3 + (3 * frame.north).astype(int)
    ours, exact = (FIXED.fit(frame, "z", solver=s) for s in ("vecchia", "dense"))
    assert abs(ours.loo().elpd - exact.loo().elpd) < TOLERANCE * exact.loo().se
    assert_allclose(ours.loo(groups=blocks).elpd_i, exact.loo(groups=blocks).elpd_i, atol=1)


@pytest.mark.slow
def test_an_outlier_is_refitted_as_with_the_exact_solver():
    frame = field(300)
    frame.loc[7, "z"] += 9
    gp = bg.GP(bg.Matern52(amplitude=1, lengthscale=0.35))
    ours, exact = (gp.fit(frame, "z", seed=1, solver=s).loo() for s in ("vecchia", "dense"))
    assert ours.elpd_i.refitted[7]
    assert exact.elpd_i.refitted[7]
    assert abs(ours.elpd_i[7] - exact.elpd_i[7]) < 0.02 * abs(exact.elpd_i[7])


def test_without_an_exact_reference_a_finer_approximation_serves(monkeypatch):
    monkeypatch.setattr("bayesgp.fitting.discrepancy.EXACT_REFERENCE", 0)
    monkeypatch.setattr("bayesgp.fitting.by_patches._SEARCHED_SITES", 512)
    fit = bg.GP(bg.RBF(ard=False)).fit(field(2000), "z", seed=1, solver="vecchia")
    assert fit.converged
    assert "a much finer one" in fit.notes[0]
    assert abs(fit.posterior.noise_sd.mean() - 0.5) < 0.03


def test_additive_terms_on_many_columns_defeat_patches_and_are_caught(monkeypatch, no_cells):
    """Each term's information lies along one column, far outside any neighbourhood."""
    monkeypatch.setattr("bayesgp.fitting.discrepancy.EXACT_REFERENCE", 0)
    rng = np.random.default_rng(0)
    X = rng.random((2500, 6))
    y = np.sin(40 * X).sum(axis=1) + rng.normal(0, 0.1, 2500)
    terms = [bg.Matern32(f"x{i}", amplitude=1, lengthscale=0.04) for i in range(6)]
    with pytest.warns(bg.ConvergenceWarning, match='approximation\'s error.*solver="dense"'):
        fit = fixed(sum(terms[1:], terms[0])).fit(X, y, solver="vecchia")
    assert not fit.converged
    assert fit.approximation_error["cross-validation"] > 1


def test_a_failed_check_makes_the_fit_bad_everywhere(crude, tmp_path):
    with pytest.warns(bg.ConvergenceWarning, match="error in the parameters"):
        fit = bg.GP(bg.RBF(ard=False)).fit(field(200), "z", seed=1, solver="vecchia")
    diagnosis = fit.diagnose()
    assert not fit.converged
    assert not diagnosis.ok
    assert diagnosis.findings[0].code == "approximation_failed"
    assert "not_converged" not in [finding.code for finding in diagnosis.findings]
    assert "approximation is not accurate enough" in diagnosis.verdict
    fit.save(tmp_path / "fit.nc")
    assert not bg.load(tmp_path / "fit.nc").converged


def test_auto_approximates_only_when_it_must_and_says_so(monkeypatch):
    gp = bg.GP(bg.RBF(ard=False))
    monkeypatch.setattr("bayesgp.solvers.choice.PRACTICAL_DENSE", 300)
    assert gp.fit(field(100), "z", seed=1).solver == "dense"
    assert FIXED.fit(field(400), "z").solver == "dense"
    assert PLAIN.fit(field(4000).drop(columns="north"), "z", seed=1).solver == "statespace"
    fit = gp.fit(field(400), "z", seed=1)
    assert fit.solver == "vecchia"
    assert "Vecchia approximation" in fit.notes[0]


@pytest.mark.parametrize("exact_reference", [True, False])
def test_auto_falls_back_on_the_exact_solver(crude, monkeypatch, exact_reference):
    if not exact_reference:
        monkeypatch.setattr("bayesgp.fitting.discrepancy.EXACT_REFERENCE", 0)
        monkeypatch.setattr(grain, "LEVELS", grain.LEVELS[:3] + ((16, 16, 0.0, 256),) * 3)
    monkeypatch.setattr("bayesgp.solvers.choice.PRACTICAL_DENSE", 100)
    fit = bg.GP(bg.RBF(ard=False)).fit(field(200), "z", seed=1)
    assert (fit.solver, fit.converged) == ("dense", True)
    assert "failed its self-check" in fit.notes[0]


def test_auto_refuses_a_failed_approximation_that_it_cannot_replace(crude, monkeypatch):
    monkeypatch.setattr("bayesgp.solvers.choice.PRACTICAL_DENSE", 100)
    monkeypatch.setattr("bayesgp.fitting.infer.MOST_EXACT_SITES", 100)
    with pytest.raises(bg.InputError, match=r"too many for the exact solver.*Fit fewer rows"):
        bg.GP(bg.RBF(ard=False)).fit(field(200), "z", seed=1)


def test_the_pymc_model_is_the_one_that_from_posterior_checks(fits):
    frame, gp = field(600), PLAIN
    model = gp.to_pymc(frame, "z", solver="vecchia")
    logp, draws = model.compile_logp(mode="FAST_COMPILE"), fits[1].posterior.isel(chain=0)
    names = [variable.name for variable in model.free_RVs]
    values = [logp({f"{k}_log__": np.log(draws[k].values[i]) for k in names}) for i in range(20)]
    assert np.std(values - fits[1]._draws.statistics["lp"][0, :20]) < TOLERANCE
    fit = gp.from_posterior(frame, "z", fits[1].posterior, solver="vecchia")
    assert fit.converged
    assert 0 < fit.approximation_error["parameters"] < TOLERANCE


def test_forecasts_are_checked_too():
    """A long trend under short wiggles: the last neighbours alone extrapolate it badly."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 100, 1500)
    y = 3 * np.sin(t / 20) + 0.5 * np.sin(6 * t) + rng.normal(0, 0.2, 1500)
    gp = fixed(bg.RBF(amplitude=3, lengthscale=30) + bg.RBF(amplitude=0.5, lengthscale=0.2), 0.2)
    future = np.linspace(100, 125, 20)
    ours, exact = (gp.fit(t, y, solver=s).predict(future) for s in ("vecchia", "dense"))
    assert (abs(ours.mean - exact.mean) < TOLERANCE * exact.sd).all()


def test_results_that_need_the_exact_solver_say_so(crude):
    fit = FIXED.fit(field(200), "z", solver="vecchia")
    assert (fit.solver, fit.approximation_error) == ("dense", {})
    assert "failed its self-check" in fit.notes[0]


def test_auto_stays_exact_where_no_self_check_would_follow(monkeypatch):
    monkeypatch.setattr("bayesgp.solvers.choice.PRACTICAL_DENSE", 10)
    monkeypatch.setattr("bayesgp.solvers.vecchia.solver.Vecchia", None)
    frame, gp = field(40), PLAIN
    assert gp.sample_prior(frame, "z", draws=2).shape == (2, 40)
    assert "Y" in gp.to_pymc(frame, "z").named_vars
    draws = gp.fit(frame, "z", seed=1, solver="dense").posterior
    assert gp.from_posterior(frame, "z", draws).solver == "dense"
    sharp = bg.GP(bg.Periodic("east", period=0.5, lengthscale=0.01) + bg.RBF(lengthscale=0.3))
    assert sharp.fit(frame, "z", seed=1).solver == "dense"
    with pytest.raises(bg.InputError, match="latent model"):
        gp.fit(frame, "z", latent=True, solver="vecchia")
