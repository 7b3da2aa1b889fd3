"""Results display safely and at once, and travel between processes."""

import html
import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from numpy.testing import assert_array_equal

import bayesgp as bg
from bayesgp.posterior.draws import Posterior
from bayesgp.storage.folder import Slot

FIXED = bg.GP(bg.Matern52(amplitude=1, lengthscale=2), noise=bg.Noise(sd=0.25))
NAMES = {name: getattr(bg, name) for name in bg.__all__}


def displays(thing):
    """The text and the HTML that a notebook would show."""
    shown, _ = DisplayFormatter().format(thing)
    return shown["text/plain"], shown["text/html"]


@pytest.mark.parametrize(
    "gp",
    [
        bg.GP(),
        bg.GP(mean="zero"),
        FIXED,
        bg.GP(bg.RBF("t", lengthscale=bg.between(1, 9)) + bg.Group("g") * bg.RBF("t"), mean=["t"]),
    ],
)
def test_a_model_shows_the_code_that_makes_it(gp):
    text, page = displays(gp)
    assert eval(text, NAMES) == gp
    assert "<th>noise</th>" in page


@pytest.mark.parametrize(
    "code",
    [
        "between(3000, 60000)",
        "between(1e-09, 365.25)",
        "Prior('LogNormal', mu=0, sigma=1)",
        "Prior('LogNormal', mu=0, sigma=-1)",
        "Prior('LogNormal', mu=1000, sigma=1)",
        "Prior('LogNormal', mu=0, sigma=float('inf'))",
        "Prior('LogNormal', mu=0, tau=4)",
    ],
)
def test_a_prior_shows_as_it_was_typed(code):
    assert repr(eval(code, NAMES)) == code


def test_a_prior_without_round_ends_still_shows_exactly():
    prior = bg.between(1 / 3, np.pi)
    assert eval(repr(prior), NAMES) == prior


def test_a_fit_shows_the_numbers_of_its_summary(wave_fit):
    summary = wave_fit.summary()
    table = repr(wave_fit).partition("upper_95\n")[2]
    rows = {name: values for name, *values in map(str.split, table.splitlines())}
    assert set(rows) == set(summary.index)
    for name, values in rows.items():
        assert list(map(float, values)) == pytest.approx(list(summary.loc[name][:4]), rel=5e-3)
    assert repr(wave_fit).startswith(str(wave_fit))


def test_a_fit_shows_the_model_that_was_chosen_and_why(wave):
    fit = bg.fit(wave, "y", seed=1, cores=1)
    text, page = displays(fit)
    for shown in (text, html.unescape(page)):
        assert repr(fit.gp) in shown
        assert fit.notes[-1] in shown
    assert "GP(" not in repr(FIXED.fit(wave, "y"))


def test_notes_and_a_failure_to_converge_are_always_shown(wave):
    holed = wave.assign(y=wave.y.mask(wave.index == 3), g=1)
    with pytest.warns(bg.DataWarning), pytest.warns(bg.ConvergenceWarning):
        fit = bg.GP(bg.RBF("x")).fit(holed, "y", draws=20, seed=1)
    with pytest.warns(bg.DataWarning), pytest.warns(bg.ConvergenceWarning):
        fits = bg.fit_many(holed, "y", by="g", draws=20, seed=1)
    for shown in (str(fit), *displays(fit), *displays(fits)):
        assert "Left out 1 of 40 rows" in shown
        assert "NOT CONVERGED" in shown
    assert all("NOT CONVERGE" in shown for shown in displays(fit.predict([1])))


def test_the_users_text_is_escaped(wave):
    x, y, g = "<i>x", "<i>y", "<i>g"
    data = pd.DataFrame({x: wave.x, y: wave.y.mask(wave.index == 3), g: ["<i>a", "<i>b"] * 20})
    data = data.set_axis([f"<i>{row}" for row in range(40)]).rename_axis("<i>row")
    gp = bg.GP(bg.RBF(x, name="<i>", amplitude=1, lengthscale=2), mean=[x], noise=FIXED.noise)
    with pytest.warns(bg.DataWarning):
        fit = bg.GP(gp.kernel + bg.Group(g, amplitude=1), noise=gp.noise).fit(data, y)
    with pytest.warns(bg.DataWarning):
        fits = bg.fit_many(data.assign(**{y: data[y].mask(data[g] == "<i>a")}), y, by=g, gp=gp)
    assert (list(fits), list(fits.failures)) == (["<i>b"], ["<i>a"])
    for thing in (gp, fit, fit.predict(data), fits):
        page = displays(thing)[1]
        assert "&lt;i&gt;" in page
        assert "<i>" not in page


@pytest.mark.parametrize("points", [3, 100_000])
def test_a_prediction_shows_its_first_values_and_computes_no_others(wave_fit, points):
    x = np.linspace(0, 10, points)
    prediction, first = wave_fit.predict_y(x), wave_fit.predict_y(x[:10])
    for shown in displays(prediction):
        assert f"y with noise at {points:,} points" in shown
        assert all(f"{value:.6f}" in shown for value in (*first.mean, *first.sd))
    assert np.isnan(prediction._moments[:, 10:]).all()


def test_a_display_does_not_change_the_results(wave_fit):
    shown, fresh = (wave_fit.predict_y(np.arange(30)) for _ in range(2))
    repr(shown)
    pd.testing.assert_frame_equal(shown.to_dataframe(), fresh.to_dataframe(), check_exact=True)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_a_slow_prediction_shows_values_only_once_they_are_known(solver, monkeypatch):
    x = np.linspace(0, 50, 1000)
    fit = FIXED.fit(x, np.sin(x), solver=solver)
    slow = fit._draws.__getstate__() | {"theta": np.tile(fit._draws.theta, (1, 400, 1))}
    # As in a copy that has just arrived from another process, no solver is prepared.
    waiting = pickle.loads(pickle.dumps(bg.Fit(Posterior(**slow)).predict([1.0], draws=400)))
    with monkeypatch.context() as patch:
        patch.delattr(Posterior, "likelihood")
        for shown in displays(waiting):
            assert "computed when asked for" in shown
    prediction = fit.predict([1.0])
    assert f"{prediction.mean[0]:.5f}" in repr(prediction)


def test_saved_groups_are_listed_without_being_read(wave, tmp_path, monkeypatch):
    fits = bg.fit_many(wave.assign(g=wave.index % 12), "y", by="g", gp=FIXED, cores=1, out=tmp_path)
    monkeypatch.delattr(Slot, "read")
    for shown in displays(fits):
        assert fits.paths[9].name in shown
        assert fits.paths[10].name not in shown


def test_everything_crosses_to_a_spawned_process_and_back(wave, wave_fit):
    new = np.linspace(0, 12, 7)
    slope = wave_fit.derivative("x")
    fits = bg.fit_many(wave.assign(g=wave.index % 2), "y", by="g", gp=FIXED, cores=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fit = pool.submit(FIXED.fit, wave, "y").result()
        assert_array_equal(fit.predict(new).mean, FIXED.fit(wave, "y").predict(new).mean)
        for view in (wave_fit, slope):
            prediction = pool.submit(view.predict, new).result()
            table = pool.submit(prediction.to_dataframe).result()
            pd.testing.assert_frame_equal(table, view.predict(new).to_dataframe(), check_exact=True)
        assert pool.submit(operator.getitem, fits, 1).result().n_obs == 20
        for thing in (FIXED, wave_fit, slope, fits, wave_fit.diagnose()):
            assert pool.submit(repr, thing).result() == repr(thing)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.predict_y({"x": [1, 2], "g": [0, 7]}),
        lambda fit: fit.component("curve").predict([1, 2]),
        lambda fit: fit.derivative("x").predict({"x": 1, "g": 0}),
        lambda fit: fit.integral("x", 0, 3, at={"g": 1}),
        lambda fit: fit.contrast({"x": 1, "g": 0}, {"x": 2, "g": 1}),
    ],
)
def test_a_prediction_pickled_before_it_is_computed_gives_the_same(wave, solver, ask):
    kernel = bg.Matern52("x", name="curve", amplitude=1, lengthscale=2) + bg.Group("g", amplitude=1)
    fit = bg.GP(kernel, noise=FIXED.noise).fit(wave.assign(g=wave.index % 2), "y", solver=solver)
    copy, original = pickle.loads(pickle.dumps(ask(fit))), ask(fit)
    assert_array_equal(copy.mean, original.mean)
    assert_array_equal(copy.cov(), original.cov())


def test_a_pickle_carries_no_cached_work(wave):
    fit = FIXED.fit(wave, "y")
    prediction = fit.predict_y(wave)
    before = [len(pickle.dumps(thing)) for thing in (fit, prediction)]
    fit.diagnose(), fit.idata, prediction.interval()
    assert [len(pickle.dumps(thing)) for thing in (fit, prediction)] == pytest.approx(
        before, rel=0.05
    )
