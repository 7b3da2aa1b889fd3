"""Responses that a family cannot take, and extreme ones that it must."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg

X = np.linspace(0, 10, 40)
KERNEL = bg.Matern52("x", amplitude=1, lengthscale=2)


def table(y=1.0, size=2.0):
    frame = pd.DataFrame({"x": X[:12], "size": 2.0, "side": 0.0, "y": [1.0, 1.0, 2.0] * 4})
    frame.index += 100
    frame.loc[107, ["y", "size", "side"]] = y, size, size - 2
    return frame


@pytest.mark.parametrize(
    ("family", "frame", "words"),
    [
        (bg.Poisson(), table(-1), "'y', row 107: '-1' is negative.*Correct"),
        (bg.NegativeBinomial(), table(1.5), "row 107: '1.5' is not a whole number.*exposure"),
        (bg.Poisson("size"), table(size=0), "'size', row 107.*positive exposure"),
        (bg.Binomial("size"), table(3), "row 107: '3' is more than the number of trials"),
        (bg.Binomial("size"), table(size=2.5), "'size', row 107.*whole number of trials"),
        (bg.Bernoulli(), table(), "row 102: '2' is not 0 or 1.*Binomial"),
        (bg.Bernoulli(), table().assign(y=list("ababababacab")), "row 109: 'c' is a third label"),
        (bg.Bernoulli(), table().assign(y="no"), "'no' in every row.*boolean"),
        (bg.Normal("log"), table(0), "row 107: '0' is not positive.*Poisson"),
        (bg.StudentT(transform="boxcox"), table(-2), "row 107.*not positive"),
        (bg.Normal("logit"), table().assign(y=X[:12] / 10), "row 100.*between 0 and 1"),
        (bg.Normal(censored="side"), table(size=4), "'side', row 107: '2' is not −1, 0 or 1"),
        (bg.Poisson("area"), table(), "no column 'area'"),
    ],
)
def test_bad_values_are_named_with_a_remedy(family, frame, words):
    with pytest.raises(bg.InputError, match=words):
        bg.GP(KERNEL, family=family).fit(frame, "y")


@pytest.mark.parametrize(
    "describe",
    [
        lambda: bg.GP(family="poisson"),
        lambda: bg.GP(family=bg.Poisson),
        lambda: bg.GP(family=bg.Poisson(), noise=bg.Noise(sd=1)),
        lambda: bg.GP(family=bg.StudentT(), noise=bg.Noise(sd=0)),
        lambda: bg.Normal("sqrt"),
        lambda: bg.Normal("log", power=0.5),
        lambda: bg.Poisson(exposure=np.ones(3)),
        lambda: bg.Binomial(10),
        lambda: bg.StudentT(nu=-1),
    ],
)
def test_bad_descriptions_are_refused(describe):
    with pytest.raises(bg.InputError):
        describe()


@pytest.mark.parametrize(
    ("y", "one"),
    [
        (X > 5, None),
        (pd.array(X > 5, "boolean"), None),
        (np.where(X > 5, "yes", "no"), "yes"),
        (pd.Categorical(np.where(X > 5, "high", "low"), ["low", "high"]), "high"),
    ],
)
def test_a_boolean_or_two_labels_are_bernoulli_unasked(y, one):
    model, data, notes = bg.GP().resolve({"x": X, "y": y}, "y")
    assert model.family == bg.Bernoulli()
    assert (data.y == (X > 5)).all()
    assert (f"{one!r} counts as 1" in " ".join(notes)) == bool(one)


def test_labels_can_be_scored():
    frame = pd.DataFrame({"x": X, "y": np.where(np.sin(X) > 0, "yes", "no")})
    new = bg.GP(KERNEL).fit(frame, "y", seed=1).predict_y(frame)
    assert_allclose(new.log_density(frame.y), new.log_density(frame.y == "yes"))


@pytest.mark.parametrize(
    ("y", "family"), [(np.arange(40) % 5, "Poisson"), (1.0 + (X > 5), "Bernoulli")]
)
def test_a_normal_fit_to_counts_names_the_family(y, family):
    with pytest.warns(bg.DataWarning, match=family):
        bg.GP(bg.Matern52()).resolve(X, y)
    assert bg.GP(bg.Matern52(), family=bg.Normal()).resolve(X, y)[2] == []


@pytest.mark.parametrize("y", [np.arange(40), 100 + np.arange(40) % 9, 1 + np.arange(40) % 5])
def test_other_whole_numbers_draw_no_warning(y):
    assert bg.GP(bg.Matern52()).resolve(X, y)[2] == []


def test_a_familys_column_is_no_input_and_equal_counts_are_no_copies():
    frame = pd.DataFrame({"x": X.repeat(2), "size": np.exp(X).repeat(2), "y": np.arange(80) // 2})
    model, data, _ = bg.GP(family=bg.Poisson("size")).resolve(frame, "y")
    assert len(data.y) == 80
    assert [model.schema.names[place] for place in model.function_places] == ["x"]


def test_a_kernel_and_a_family_can_both_have_an_alpha():
    gp = bg.GP(bg.RationalQuadratic(), family=bg.NegativeBinomial())
    assert {"alpha", "rationalquadratic_alpha"} < set(gp.resolve(X, np.arange(40))[0].labels)


@pytest.mark.parametrize("family", [bg.Poisson(), bg.NegativeBinomial(), bg.Bernoulli()], ids=repr)
def test_all_zeros_give_a_small_rate(family):
    fit = bg.GP(family=family).fit(X, np.zeros(40), seed=1)
    rate = fit.predict([0.1, 5, 12])
    assert (rate.mean < 0.05).all()
    # The rule of three bounds the rate by 3/40.
    assert (rate.quantile(0.95) < 3 / 40).all() and (rate.quantile(0.95) > 0.2 / 40).all()
    assert (np.array(fit.predict_y([5]).interval(0.9)) == 0).all()


@pytest.mark.slow
def test_perfect_separation_gives_a_step():
    p = bg.fit({"x": X, "y": X > 5}, "y", seed=1).predict([1, 4, 5, 6, 9]).mean
    assert p[0] < 0.03 and p[1] < 0.2 and 0.4 < p[2] < 0.6 and p[3] > 0.8 and p[4] > 0.97


@pytest.mark.parametrize("family", [bg.Poisson(), bg.NegativeBinomial()], ids=repr)
@pytest.mark.slow
def test_counts_near_a_billion(family):
    rate = 1e9 * np.exp(0.2 * np.sin(X / 2))
    fit = bg.GP(family=family).fit(X, np.random.default_rng(0).poisson(rate), seed=1)
    (lower, upper), found = fit.predict_y(X).interval(), fit.predict(X)
    assert (np.abs(found.mean - rate) < 4 * found.sd).all()
    # A new count has Poisson's scatter, and at most about as much again from the rate.
    widths = (upper - lower) / (2 * 1.96 * np.sqrt(rate))
    assert ((widths > 1) & (widths < 2)).all()
