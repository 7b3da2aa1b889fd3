"""Fixed effects, priors on slopes, and a noise for each label."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.inference.likelihood import Likelihood
from tests.means import waves
from tests.means.waves import KERNEL, NOISE, QUIETLY, normal, table

FRAME = table().assign(u=np.cos(np.arange(60.0)))


def fitted(mean, frame=FRAME, **options):
    return bg.GP(KERNEL, mean=mean, noise=NOISE).fit(frame, "y", **QUIETLY | options)


@settings(max_examples=10)
@given(st.sampled_from(["dense", "statespace"]), st.integers(2, 40), st.integers(0, 2**31))
def test_effects_and_slopes_equal_generalised_least_squares(solver, labels, seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.append(np.arange(labels), rng.integers(labels, size=60 - labels)))
    frame = FRAME.assign(g=[f"g{code:02}" for code in codes], v=rng.normal(5, 2, 60))
    mu, sigma, known, spread = *rng.normal(size=1), *rng.uniform(0.01, 2, 3)
    mean = [{"u": normal(mu, sigma), "v": known}, {"g": normal(0, spread)}]
    fit = fitted(mean, frame, solver=solver)

    ones = np.eye(labels)[codes]
    H = np.column_stack([np.ones(60), frame.u - frame.u.mean(), ones - ones.mean(axis=0)])
    means = np.array([frame.y.mean(), mu, *np.zeros(labels)])
    rest = frame.assign(y=frame.y - known * (frame.v - frame.v.mean()))
    sds = [10 * frame.y.std(ddof=0), sigma, *[spread] * labels]
    b, covariance = waves.linear_posterior(rest, H, means, sds)
    reported = np.eye(2 + labels)
    reported[2:, 2:] -= ones.mean(axis=0)
    summary = fit.summary()
    names = ["intercept", "slope_u", *(f"effect_g[g{code:02}]" for code in range(labels))]
    assert_allclose(summary.loc[names, "mean"], reported @ b, atol=1e-7)
    sds = np.sqrt((reported @ covariance @ reported.T).diagonal())
    assert_allclose(summary.loc[names, "sd"], sds, rtol=1e-3)
    assert fit.idata.constant_data["slope_v"] == known

    residuals = np.linalg.solve(waves.noisy_covariance(frame), rest.y - H @ b)
    f = frame.y - 0.2**2 * residuals
    assert_allclose(fit.predict(frame).mean, f, atol=1e-7)
    assert_allclose(fit.derivative("v").predict(frame[:2]).mean, known)


@pytest.fixture(scope="module")
def instruments():
    rng = np.random.default_rng(0)
    t, name = rng.uniform(0, 30, 160), rng.choice(["old/a", "new"], 160)
    y = np.sin(t / 2) + np.where(name == "new", rng.normal(6700, 0.1, 160), rng.normal(0, 0.5, 160))
    return pd.DataFrame({"t": t, "instrument": name, "y": y})


def test_an_offset_between_instruments_changes_no_default_prior(instruments):
    gp = bg.GP(bg.Matern52(), mean=["instrument"])
    level = instruments.assign(y=instruments.y - 6700 * (instruments.instrument == "new"))
    far, near = (gp.resolve(frame, "y")[0] for frame in (instruments, level))
    for one, other in zip(far.settings, near.settings, strict=True):
        assert_allclose([v for _, v in one.keywords], [v for _, v in other.keywords], atol=1e-3)


def test_each_instrument_has_its_level_and_its_noise(instruments, tmp_path):
    gp = bg.GP(bg.Matern52(), mean=["instrument"], noise=bg.Noise(varies_with="instrument"))
    fit = gp.fit(instruments, "y", **QUIETLY)
    effects, noise = fit.posterior["effect_instrument"], fit.posterior["noise_sd_instrument"]
    gap = effects.sel(effect_instrument_label="new") - effects.sel(effect_instrument_label="old/a")
    assert abs(gap.mean() - 6700) < 3 * gap.std() < 0.25
    summary = fit.summary()["mean"]
    assert_allclose(
        summary[[f"noise_sd_instrument[{k}]" for k in ("new", "old/a")]], [0.1, 0.5], 0.2
    )
    new = pd.DataFrame({"t": 3.0, "instrument": ["new", "old/a"]})
    added = fit.predict_y(new, draws=2000).sd ** 2 - fit.predict(new, draws=2000).sd ** 2
    assert_allclose(added, (noise**2).mean(["chain", "draw"]), rtol=1e-5)

    fit.save(tmp_path / "fit.nc")
    again = bg.load(tmp_path / "fit.nc")
    assert again.posterior.equals(fit.posterior)
    assert again.gp == fit.gp
    assert_allclose(again.predict(new).mean, fit.predict(new).mean)
    shared = fit.without("instrument").predict({"t": [3.0]}).mean
    shares = instruments.instrument.value_counts(normalize=True)[["new", "old/a"]]
    assert_allclose(shared, fit.predict(new).mean @ shares)


def test_a_rare_label_may_stand_far_from_the_rest():
    frame = table(400).assign(g=["rare"] + ["usual"] * 399)
    gaps = []
    for shift in (0, 1e4):
        fit = fitted(["g"], frame.assign(y=frame.y + shift * (frame.g == "rare")))
        gaps.append(fit.contrast(frame[:1], frame[:1].assign(g="usual")))
    assert abs(gaps[1].mean - gaps[0].mean - 1e4) < 0.1 * gaps[0].sd


def test_many_effects_are_drawn_from_their_conditional():
    frame = table(120).assign(g=pd.Categorical(np.arange(120) % 40))
    exact = fitted(["g"], frame).summary().filter(like="effect", axis=0)
    noise = bg.Noise(sd=bg.between(0.1999, 0.2001))
    drawn = bg.GP(KERNEL, mean=["g"], noise=noise).fit(frame, "y", **QUIETLY).summary()
    assert (np.abs(drawn.loc[exact.index, "mean"] - exact["mean"]) < 0.1 * exact["sd"]).all()
    assert_allclose(drawn.loc[exact.index, "sd"], exact["sd"], rtol=0.08)


def test_a_model_is_shown_as_the_code_that_makes_it():
    gp = bg.GP(KERNEL, mean=["g", {"u": normal(1, 2), "t": -0.5, "v": None}, waves.wave()])
    assert eval(repr(gp), {name: getattr(bg, name) for name in bg.__all__} | vars(waves)) == gp


@pytest.mark.filterwarnings("error::bayesgp.DataWarning")
def test_a_new_label_has_no_fixed_effect():
    with pytest.raises(bg.InputError, match=r"use bg.Group\('g'\)"):
        _ = fitted(["g"]).predict({"t": [1.0], "g": ["D"]}).mean


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        ({"u": bg.between(1, 2)}, "For any other prior, use a bg.Function"),
        ({"u": normal(0, -1)}, "positive sigma"),
        ({"u": np.inf}, "finite number"),
        ({"g": 2.0}, "effects average zero"),
        (["u", {"u": 1.0}], "names 'u' twice"),
        ([], "not empty"),
        ([3], "cannot hold 3"),
        (["row"], "at most 200"),
        (["same"], "'same' is constant"),
    ],
)
def test_a_faulty_mean_is_refused(mean, message):
    frame = table(300).assign(u=np.cos(np.arange(300)), row=[f"r{i}" for i in range(300)], same="a")
    with pytest.raises(bg.InputError, match=message):
        fitted(mean, frame)


def test_outliers_neither_drag_the_rough_fit_nor_set_the_priors():
    gp = bg.GP(bg.Matern52("t"), mean=["g", "t"], family=bg.StudentT())
    wild = FRAME.assign(y=FRAME.y + 6700 * (FRAME.g == "B") + 300 * (np.arange(60) % 17 == 0))
    model, data, _ = gp.resolve(wild, "y")
    assert model.scale.sd < 2 * FRAME.y.std()
    unexplained = Likelihood(model, data.X, data.y, "dense").unexplained
    assert np.median(np.abs(unexplained)) < FRAME.y.std()


def test_labels_as_the_only_input_give_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 30), "y": rng.normal(size=90)})
    frame["y"] += np.repeat([0, 4, -1], 30)
    table = bg.GP(mean=["site"]).fit(frame, "y", seed=1).summary()
    means = frame.groupby("site").y.transform("mean")
    error = np.sqrt(((frame.y - means) ** 2).sum() / 87 * (1 / 30 - 1 / 90))
    effect = table.loc["effect_site[b]"]
    assert effect["mean"] == pytest.approx(means[30] - frame.y.mean(), abs=error / 5)
    assert effect["sd"] == pytest.approx(error, rel=0.1)


def test_the_approximation_checks_itself_only_where_the_mean_is_defined():
    root = bg.Function(lambda X, size: size * np.sqrt(X["t"]), size=0.3)
    gp, frame = bg.GP(KERNEL, mean=["g", root], noise=NOISE), table()
    exact, approximate = (gp.fit(frame, "y", solver=s, **QUIETLY) for s in ("dense", "vecchia"))
    assert_allclose(approximate.predict(frame).mean, exact.predict(frame).mean, atol=1e-3)


def test_codes_with_leading_zeros_are_labels_to_the_mean():
    frame = table().assign(site=np.resize(["007", "012", "100"], 60))
    shift = bg.Function(lambda X, size: size * (X["site"] == "012"), size=normal(0, 9))
    for mean, name, size in ((shift, "size", 6), (["site"], "effect_site[012]", 4)):
        shifted = frame.assign(y=np.sin(frame.t / 5) + 6 * (frame.site == "012"))
        fit = bg.GP(KERNEL, mean=mean, noise=NOISE).fit(shifted, "y", **QUIETLY)
        assert fit.summary().loc[name, "mean"] == pytest.approx(size, abs=0.05)
