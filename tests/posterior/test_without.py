"""Leaving terms out, as for a population's curve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.cases import cases, fixed

COMMON = bg.RBF("t", name="common", lengthscale=3, amplitude=2)
LEVELS = bg.Group("subject", name="level", amplitude=0.7)
OWN = bg.RBF("t", name="own", lengthscale=2, amplitude=0.5) * bg.Group("subject")
TIMES = pd.DataFrame({"t": [0.5, 2.0, 7.0]})


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"subject": np.repeat(list("abcdef"), 6), "t": np.tile(np.arange(6.0), 6)})
    frame["dose"] = rng.uniform(0, 1, 36)
    return frame.assign(y=np.sin(frame.t / 2) + rng.normal(size=6).repeat(6) + frame.dose)


def test_a_populations_curve_equals_the_textbooks(study):
    def rbf(a, b, scale):
        return np.exp(-(np.subtract.outer(a.t.to_numpy(), b.t.to_numpy()) ** 2) / (2 * scale**2))

    same = np.equal.outer(*[study.subject.to_numpy(object)] * 2)
    C = 4 * rbf(study, study, 3) + same * (0.49 + 0.25 * rbf(study, study, 2)) + 0.01 * np.eye(36)
    cross = 4 * rbf(TIMES, study, 3)
    fit = fixed(COMMON + LEVELS + OWN).fit(study, "y")
    for view in (fit.without("subject"), fit.without("own").without("level")):
        curve = pickle.loads(pickle.dumps(view)).predict(TIMES)
        assert view.columns == ["t"]
        assert_allclose(curve.mean, cross @ np.linalg.solve(C, study.y), atol=1e-9)
        expected = 4 * rbf(TIMES, TIMES, 3) - cross @ np.linalg.solve(C, cross.T)
        assert_allclose(curve.cov(), expected, atol=1e-9)


@settings(max_examples=15)
@given(cases())
def test_what_is_left_adds_up_from_its_components(case):
    fit = case.gp.fit(case.train, "y")
    view = fit.without(fit.components[-1])
    total = sum(view.component(name).predict(case.new).mean for name in view.components)
    assert view.components == fit.components[:-1]
    assert_allclose(total, view.predict(case.new).mean, atol=1e-8)


@pytest.mark.parametrize("solver", ["statespace", "vecchia"])
def test_every_solver_gives_the_same_curve_and_slope(study, solver):
    gp = fixed(bg.Matern52("t", lengthscale=3, amplitude=2) + LEVELS, mean="constant")
    exact, other = (gp.fit(study, "y", solver=s).without("subject") for s in ("dense", solver))
    for a, b in ((exact, other), (exact.derivative("t"), other.derivative("t"))):
        assert_allclose(b.predict(TIMES).mean, a.predict(TIMES).mean, atol=1e-4)
        assert_allclose(b.predict(TIMES).sd, a.predict(TIMES).sd, rtol=1e-3)


def test_past_a_link_it_is_a_typical_subjects_curve(study):
    gp = bg.GP(COMMON + LEVELS, noise=bg.Noise(sd=0.3), family=bg.Normal("log"))
    view = gp.fit(study.assign(y=np.exp(study.y)), "y").without("subject")
    assert (view.name, view.link.name) == ("y for a typical subject", "log y without subject")
    assert_allclose(view.predict(TIMES).quantile(0.5), np.exp(view.link.predict(TIMES).mean))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ((), "Name what"),
        (("subjects",), "no term 'subjects'"),
        ((["subject"],), "no term"),
        (("dose",), "one surface over 'dose'"),
    ],
)
def test_what_cannot_be_left_out_is_refused(study, names, words):
    fit = fixed(bg.RBF(["t", "dose"], lengthscale=2, amplitude=1) + LEVELS).fit(study, "y")
    with pytest.raises(bg.InputError, match=words):
        fit.without(*names)
