"""Sobol's indices, against known values and against the analysis of variance of joint draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesgp as bg
from bayesgp.prediction import importance
from tests.cases import fixed

BOREHOLE = {
    "rw": (0.05, 0.15),
    "r": (100, 50_000),
    "Tu": (63_070, 115_600),
    "Hu": (990, 1110),
    "Tl": (63.1, 116),
    "Hl": (700, 820),
    "L": (1120, 1680),
    "Kw": (9855, 12_045),
}
CURVE = bg.Matern52("t", lengthscale=4, amplitude=0.6)


def uniform(ranges, rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.uniform(*ends, rows) for name, ends in ranges.items()})


@pytest.mark.slow
def test_the_ishigami_function_has_its_known_indices():
    X = uniform(dict.fromkeys("abc", (-np.pi, np.pi)), 300)
    y = np.sin(X.a) * (1 + 0.1 * X.c**4) + 7 * np.sin(X.b) ** 2
    table = bg.GP(bg.Matern52()).fit(X, y, seed=1).importance().sort_index()
    assert_allclose(table.main, [0.3139, 0.4424, 0], atol=0.05)
    assert_allclose(table.total, [0.5576, 0.4424, 0.2437], atol=0.05)


@pytest.mark.parametrize("transform", [None, "log"])
def test_the_borehole_function_has_its_known_indices_in_its_own_units(transform):
    X = uniform(BOREHOLE, 80)
    ratio = np.log(X.r / X.rw)
    resistance = ratio * (1 + X.Tu / X.Tl) + 2 * X.L * X.Tu / (X.rw**2 * X.Kw)
    gp = bg.GP(bg.Matern52(), family=bg.Normal(transform))
    table = gp.fit(X, 2 * np.pi * X.Tu * (X.Hu - X.Hl) / resistance, seed=1).importance()
    assert table.index[0] == "rw"
    table = table.loc[list(BOREHOLE)]
    assert_allclose(table.main, [0.829, 0, 0, 0.041, 0, 0.041, 0.039, 0.01], atol=0.02)
    assert_allclose(table.total, [0.867, 0, 0, 0.054, 0, 0.054, 0.052, 0.013], atol=0.02)


def crossed(labels, times):
    """Every label at every time, so that the rows are the inputs' whole distribution."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.repeat(range(labels), times).astype(str)})
    frame["t"] = np.tile(np.linspace(0, 9, times), labels)
    f = np.sin(frame.t / 2) + 0.5 * rng.normal(size=labels).repeat(times)
    return frame.assign(y=f + rng.normal(0, 0.6, len(frame)))


def assert_equals_brute_force(view, frame, tolerance):
    cells = view.predict(frame, draws=100).draws(2000, seed=1).reshape(2000, frame.g.nunique(), -1)
    main = np.array([cells.mean(axis=2).var(axis=1), cells.mean(axis=1).var(axis=1)])
    main /= cells.var(axis=(1, 2))
    table = view.importance(prob=0.8).sort_index()
    for name, draws in (("main", main), ("total", 1 - main[::-1])):
        assert_allclose(table[name], draws.mean(axis=1), atol=tolerance)
        ends = table[[f"{name}_lower_80", f"{name}_upper_80"]]
        assert_allclose(ends, np.quantile(draws, [0.1, 0.9], axis=1).T, atol=2 * tolerance)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_labels_and_intervals_equal_brute_force(solver):
    frame, kernel = crossed(5, 10), CURVE + bg.Group("g", amplitude=0.5)
    if solver == "dense":
        kernel += bg.RBF("t", lengthscale=2, amplitude=0.3) * bg.Group("g")
    fit = fixed(kernel, 0.6, "constant").fit(frame, "y", solver=solver)
    assert_equals_brute_force(fit, frame, 0.015)


def test_counts_equal_brute_force_on_both_scales():
    frame = crossed(5, 10)
    frame["y"] = np.random.default_rng(1).poisson(np.exp(1 + frame.y))
    fit = bg.GP(CURVE + bg.Group("g", amplitude=0.5), family=bg.Poisson()).fit(frame, "y", seed=1)
    assert_equals_brute_force(fit, frame, 0.02)
    assert_equals_brute_force(fit.link, frame, 0.02)


def test_labels_that_outnumber_the_anchors_keep_their_share(monkeypatch):
    monkeypatch.setattr(importance, "_SITE_ANCHORS", 16)
    monkeypatch.setattr(importance, "_OTHER_ANCHORS", 16)
    frame = crossed(150, 3)
    fit = fixed(CURVE + bg.Group("g", amplitude=0.5), 0.6, "constant").fit(frame, "y")
    assert_equals_brute_force(fit, frame, 0.02)


def test_an_input_gets_no_credit_for_one_that_it_is_correlated_with():
    X = uniform({"cause": (0, 1), "echo": (0, 0.4)}, 100)
    X["echo"] += X.cause
    gp = fixed(bg.Linear(amplitude=1), 0.01, "constant")
    table = gp.fit(X, 3 * X.cause.values).importance()
    assert_allclose(table[["main", "total"]], [[1, 1], [0, 0]], atol=0.01)
    with pytest.raises(bg.InputError, match="does not vary"):
        gp.fit(X, 3 * X.cause.values).derivative("cause").importance()
    rescaled = fixed(bg.Linear(amplitude=1e3), 10, "constant").fit(50 * X - 8, 3e3 * X.cause.values)
    assert_frame_equal(rescaled.importance(), table, atol=1e-3)


def test_one_input_has_it_all_and_none_is_refused(wave):
    fit = fixed(bg.RBF(lengthscale=1, amplitude=1), mean="constant").fit(wave, "y")
    assert (fit.importance().loc["x"] == 1).all()
    with pytest.raises(bg.InputError, match="no input"):
        fit.without("x").importance()
    with pytest.raises(bg.InputError, match="between 0 and 1"):
        fit.importance(prob=95)
