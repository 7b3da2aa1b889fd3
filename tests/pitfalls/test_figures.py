import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg

NOISE = bg.Noise(sd=0.1)


@pytest.fixture(scope="module")
def trial():
    """Eight subjects in two treatments. Each has one age."""
    rng = np.random.default_rng(0)
    subject, t = np.repeat(np.arange(8), 9), np.tile(np.arange(9.0), 8)
    treated = subject >= 4
    return pd.DataFrame(
        {
            "t": t,
            "treatment": np.where(treated, "drug", "control"),
            "subject": [f"s{i}" for i in subject],
            "age": 20.0 + 5 * subject,
            "y": np.sin(t / 2) + treated * t / 2 + subject / 4 + rng.normal(0, 0.1, 72),
        }
    )


def curve(name):
    return bg.Matern52("t", name=name, lengthscale=4, amplitude=1)


def nested(trial, labels=("treatment", "subject"), **options):
    kernel = curve("common")
    for label in labels:
        kernel += curve(label) * bg.Group(label, name=f"each {label}")
    return bg.GP(kernel, noise=NOISE, **options).fit(trial, "y", cores=1)


def line(axes, label):
    (found,) = [line for line in axes.lines if line.get_label() == label]
    return found.get_data()


def named(title):
    return dict(re.findall(r"(\w+) = ([\w.]+)", title))


@pytest.mark.parametrize("mean", ["constant", ["age"]])
@pytest.mark.parametrize("order", [1, -1])
def test_each_subject_is_drawn_under_its_own_treatment_with_its_data(trial, order, mean):
    fit = nested(trial[trial.columns[::order]], mean=mean)
    panels = [axes for axes in fit.plot().axes if "by subject" in axes.get_title()]
    assert [named(axes.get_title())["treatment"] for axes in panels] == ["control", "drug"]
    for axes in panels:
        own = trial[trial.treatment == named(axes.get_title())["treatment"]]
        assert_allclose(line(axes, "observed")[1], own.y)
        curves = [line.get_data() for line in axes.lines if "own curve" in line.get_label()]
        for (t, drawn), (_, first) in zip(curves, own[::9].iterrows(), strict=True):
            assert_allclose(drawn, fit.predict(pd.DataFrame({**first, "t": t})).mean)


def test_fixing_one_label_settles_the_other(trial):
    fit = nested(trial)
    (axes,) = fit.plot(at={"subject": "s6"}).axes
    assert named(axes.get_title()) == {"subject": "s6", "treatment": "drug"}
    assert_allclose(line(axes, "observed")[1], trial.y[trial.subject == "s6"])
    panels = fit.plot(at={"treatment": "drug"}).axes
    assert [named(axes.get_title())["subject"] for axes in panels] == ["s4", "s5", "s6", "s7"]


def test_slices_move_nested_labels_together_and_name_what_is_held(trial):
    fit = nested(trial, mean=["age"])
    figure = fit.plot_slices()
    held = named(figure.get_suptitle())
    assert held == {"t": "4", "treatment": "control", "subject": "s0", "age": "20"}
    panels = {axes.get_xlabel(): axes for axes in figure.axes}
    real = fit.predict(trial[trial.t == 4]).mean
    assert_allclose(line(panels["subject"], "posterior mean")[1], real)
    assert_allclose(line(panels["treatment"], "posterior mean")[1], real[[0, 4]])
    assert "own treatment" in panels["subject"].get_title("right")
    assert "as if" in panels["age"].get_title("right")
    (axes,) = fit.plot("subject", at={"treatment": "drug"}).axes
    assert_allclose(line(axes, "posterior mean"), [[4, 5, 6, 7], real[4:]])


def test_components_and_maps_name_what_is_held(trial):
    titles = [axes.get_title("left") for axes in nested(trial).plot_components().axes]
    assert list(map(named, titles)) == [{}, {"treatment": "control"}, {"subject": "s0"}]
    field = bg.RBF(["t", "z"], lengthscale=4, amplitude=1)
    kernel = field + bg.Group("treatment", amplitude=1) + bg.Group("subject", amplitude=1)
    fit = bg.GP(kernel, noise=NOISE).fit(trial.assign(z=np.arange(72) % 7), "y")
    title = fit.plot(at={"subject": "s5"}).get_suptitle()
    assert named(title) == {"treatment": "drug", "subject": "s5"}
    assert named(fit.plot("t", at={"subject": "s5"}).axes[0].get_title())["z"] == "3"


def test_nested_levels_alone_are_drawn_with_all_their_data(trial):
    kernel = bg.Group("treatment", amplitude=1) + bg.Group("subject", amplitude=1)
    fit = bg.GP(kernel, noise=NOISE).fit(trial, "y")
    (axes,) = fit.plot("subject").axes
    assert_allclose(line(axes, "posterior mean")[1], fit.predict(trial[::9]).mean)
    assert_allclose(line(axes, "observed")[1], trial.y)


def test_the_band_for_a_new_observation_names_the_error_that_it_assumes(trial):
    noise = bg.Noise(sd=0.1, known_sd="error")
    fit = bg.GP(curve("f"), noise=noise).fit(trial.assign(error=0.1 + trial.t / 10), "y")
    entries = [entry.get_text() for entry in fit.plot().legends[0].get_texts()]
    assert any(entry.endswith("at error = 0.5") for entry in entries)


def stated_sd(fit, folder):
    fit.report(folder / "report.html")
    page = html.unescape((folder / "report.html").read_text("utf-8"))
    return float(re.search(r"predictive standard deviation is ([\d.]*\d)", page)[1])


def test_the_reports_predictive_sd_is_that_of_a_left_out_observation(tmp_path):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 30, 40))
    C = np.exp(-abs(x[:, None] - x)) + 0.005**2 * np.eye(40)
    y = rng.multivariate_normal(np.zeros(40), C)
    gp = bg.GP(bg.Matern12(lengthscale=1, amplitude=1), mean="zero", noise=bg.Noise(sd=0.005))
    expected = np.mean(1 / np.diag(np.linalg.inv(C))) ** 0.5
    assert stated_sd(gp.fit(x, y), tmp_path) == pytest.approx(expected, abs=0.001)


def test_that_sd_mixes_the_parameters_as_the_other_rows_alone_would(tmp_path):
    """The reference leaves each row out, and integrates over the amplitude on a grid."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 20, 25))
    K = np.exp(-abs(x[:, None] - x))
    y = rng.multivariate_normal(np.zeros(25), K)
    prior = bg.Prior("Uniform", lower=0.2, upper=4)
    gp = bg.GP(bg.Matern12(lengthscale=1, amplitude=prior), mean="zero", noise=bg.Noise(sd=0.001))
    amplitudes, inverse, variances = np.linspace(0.2, 4, 500), np.linalg.inv(K), []
    for row in range(25):
        rest = np.arange(25) != row
        squares = y[rest] @ np.linalg.solve(K[rest][:, rest], y[rest])
        weights = amplitudes**-24 * np.exp(-squares / (2 * amplitudes**2))
        variances.append(np.average(amplitudes**2, weights=weights) / inverse[row, row])
    # A hundred draws of an amplitude that is known to 15% give its mean to about 2%.
    stated = stated_sd(gp.fit(x, y, seed=1, cores=1), tmp_path)
    assert stated == pytest.approx(np.mean(variances) ** 0.5, rel=0.06)
