import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.checks.refit import refit
from bayesgp.posterior import leave_one_out
from tests import oracle
from tests.cases import fixed

ARVIZ = pytest.mark.filterwarnings(
    "ignore:DataTree.ds is deprecated", "ignore:Estimated shape parameter"
)
RANGES = (1, 6), (0.3, 3), (0.1, 1)
GP = bg.GP(
    bg.Matern52("x", lengthscale=bg.between(*RANGES[0]), amplitude=bg.between(*RANGES[1])),
    mean="zero",
    noise=bg.Noise(sd=bg.between(*RANGES[2])),
)


@pytest.fixture(scope="module")
def small():
    rng, x = np.random.default_rng(0), np.linspace(0, 9, 15)
    return pd.DataFrame(
        {"x": x, "y": np.sin(x) + rng.normal(0, 0.3, 15), "block": np.repeat(list("pqrst"), 3)}
    )


@pytest.fixture(scope="module")
def fit(small):
    return GP.fit(small, "y", seed=1)


def by_deletion(frame, groups):
    """log p(left out | the rest), as a ratio of two numerically integrated evidences."""

    def evidence(part):
        priors = [oracle.log_normal(*ends) for ends in RANGES]
        ranges = [(mean - 7 * sd, mean + 7 * sd) for mean, sd in priors]
        return oracle.Grid(
            part.x, part.y.to_numpy(), oracle.matern52, priors, 0, ranges, size=60
        ).log_evidence

    return np.array([evidence(frame) - evidence(frame.drop(rows)) for rows in groups])


@ARVIZ
def test_loo_equals_deleting_and_integrating(small, fit):
    exact = by_deletion(small, small.index)
    assert_allclose(fit.loo().elpd_i, exact, atol=0.08)
    assert fit.loo().elpd == pytest.approx(exact.sum(), abs=0.2)
    direct = az.loo(fit.idata, pointwise=True)
    trusted = direct.pareto_k.values <= direct.good_k  # ArviZ itself does not refit the others.
    assert trusted.sum() >= 13
    assert_allclose(direct.elpd_i[trusted], exact[trusted], atol=0.08)


@ARVIZ
def test_loo_pit_equals_deleting_and_refitting(small, fit):
    rows = [0, 4, 7, 14]
    exact = [
        1 - GP.fit(small.drop(i), "y", seed=1).predict_y(small.loc[[i]]).prob_above(small.y[i])[0]
        for i in rows
    ]
    assert_allclose(fit.loo_pit()[rows], exact, atol=0.02)
    assert_allclose(az.loo_pit(fit.idata)["Y"][rows], exact, atol=0.05)


def test_leave_group_out_equals_deleting_and_integrating(small, fit):
    result = fit.loo(groups="block")
    assert result.elpd_i.group.values.tolist() == list("pqrst")
    assert_allclose(
        result.elpd_i, by_deletion(small, small.groupby("block").groups.values()), atol=0.12
    )
    assert fit.loo(groups=small.block.to_numpy()).elpd == result.elpd


def test_a_short_refit_is_as_right_as_a_whole_one(small, monkeypatch):
    monkeypatch.setattr("bayesgp.checks.refit._COSTLY", 0)
    monkeypatch.setattr("bayesgp.checks.refit.by_shifting", lambda *_: None)
    posterior = GP.fit(small, "y", seed=1)._draws
    thetas, score = refit(posterior, np.array([12]), 0.8)
    assert len(thetas) == 4 * 100
    # At least 40 overlapping draws leave a standard error of at most 0.16.
    assert score == pytest.approx(by_deletion(small, [12])[0], abs=0.16)


def test_large_groups_are_scored_in_the_same_way(fit, monkeypatch):
    expected = fit.loo(groups="block").elpd_i
    monkeypatch.setattr("bayesgp.checks.groups._LARGEST_BLOCK", 2)
    assert_allclose(fit.loo(groups="block").elpd_i, expected, atol=1e-6)


def test_an_influential_point_is_refitted_or_else_flagged(small):
    spoilt = small.assign(y=small.y + 6 * (small.index == 7))
    fit = GP.fit(spoilt, "y", seed=1)
    with pytest.warns(bg.ReliabilityWarning, match="unreliable.*after 0 refits"):
        assert fit.loo(refits=0).warning
    result = fit.loo()
    assert result.elpd_i.refitted[7]
    assert not result.warning
    assert float(result.elpd_i[7]) == pytest.approx(by_deletion(spoilt, [7])[0], abs=0.2)
    grouped = fit.loo(groups="block")
    assert grouped.elpd_i.refitted.sel(group="r")
    assert float(grouped.elpd_i.sel(group="r")) == pytest.approx(
        by_deletion(spoilt, [[6, 7, 8]])[0], abs=0.2
    )


def test_with_everything_fixed_loo_is_the_closed_form(small):
    gp = fixed(bg.RBF("x", lengthscale=2, amplitude=1), sd=0.3)
    exact = [
        gp.fit(small.drop(i), "y").predict_y(small.loc[[i]]).log_density(small.y[i])[0]
        for i in small.index
    ]
    assert_allclose(gp.fit(small, "y").loo().elpd_i, exact)


def test_streaming_agrees_with_the_whole_table(wave, wave_fit, monkeypatch):
    whole, pit = wave_fit.loo(), wave_fit.loo_pit()
    monkeypatch.setattr(leave_one_out, "HELD", 10)
    monkeypatch.setattr("bayesgp.checks.cross_validation._SMOOTHED_AT_ONCE", 3000)
    monkeypatch.setattr("bayesgp.checks.cross_validation._MOST_SMOOTHED", 5)
    streamed = bg.fit(wave, "y", seed=1)
    assert np.isfinite(streamed.loo().pareto_k).sum() == 5
    assert_allclose(streamed.loo().elpd_i, whole.elpd_i, atol=2e-3)
    assert_allclose(streamed.loo_pit(), pit, atol=1e-3)
    assert streamed.loo().p == pytest.approx(whole.p, abs=0.01)


def test_groups_follow_the_rows_that_were_kept(small, tmp_path):
    with pytest.warns(bg.DataWarning):
        fit = fixed(bg.RBF("x", lengthscale=2, amplitude=1)).fit(
            small.assign(y=small.y.mask(small.index == 1)), "y"
        )
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    assert (
        loaded.loo(groups=small.block).elpd
        == fit.loo(groups="block").elpd
        == fit.loo(groups=small.block.drop(1)).elpd
    )
    for groups, message in (
        ("block", "as an array"),
        ([1, 2], "2 labels"),
        ([1] * 15, "only one group"),
    ):
        with pytest.raises(bg.InputError, match=message):
            loaded.loo(groups=groups)


def test_compare_agrees_with_arviz_and_is_unrounded(wave, wave_fit):
    fits = {"curve": wave_fit, "line": bg.GP(bg.Linear()).fit(wave, "y", seed=1)}
    ours, theirs = (
        bg.compare(fits),
        az.compare({name: fit.idata for name, fit in fits.items()}, round_to="none"),
    )
    assert list(ours.index) == ["curve", "line"]
    assert ours.elpd["curve"] == wave_fit.loo().elpd
    assert ours.weight["curve"] > 0.9
    assert_allclose(
        ours[["elpd", "se", "weight"]].astype(float),
        theirs[["elpd", "se", "weight"]].astype(float),
        atol=0.02,
    )
    for other in (wave.head(39), wave[::-1], wave.assign(y=wave.y * 2)):
        with pytest.raises(bg.InputError, match="different observations"):
            bg.compare(
                {"a": wave_fit, "b": fixed(bg.RBF(lengthscale=1, amplitude=1)).fit(other, "y")}
            )


@ARVIZ
def test_the_tree_has_what_arviz_needs(seasons_fit):
    tree = seasons_fit.idata
    assert set(tree.children) == {
        "posterior",
        "sample_stats",
        "prior",
        "observed_data",
        "constant_data",
        "log_likelihood",
        "posterior_predictive",
    }
    assert tree.log_likelihood["Y"].dims == ("chain", "draw", "observation")
    assert "Pointwise" in tree.attrs["log_likelihood_and_posterior_predictive"]
    assert tree.constant_data["season_period"] == 365.25
    assert_allclose(az.summary(tree, round_to="none")["mean"], seasons_fit.summary()["mean"])
    prior = stats.lognorm(oracle.log_normal(700, 20_000)[1], scale=np.sqrt(700 * 20_000))
    assert stats.kstest(tree.prior["trend_lengthscale"].values.ravel(), prior.cdf).pvalue > 1e-3
    assert not az.bfmi(tree)["energy"].isnull().any()
    for plot in (az.plot_prior_posterior, az.plot_trace, az.plot_energy, az.plot_loo_pit):
        assert plot(tree, backend="matplotlib").viz["figure"].item().axes


def test_sensitivity_finds_a_prior_that_fights_the_data(wave, wave_fit):
    assert wave_fit.sensitivity().loc["noise_sd", "prior"] < 0.05
    row = (
        bg.GP(noise=bg.Noise(sd=bg.between(0.6, 0.9)))
        .fit(wave, "y", seed=1)
        .sensitivity()
        .loc["noise_sd"]
    )
    assert min(row["prior"], row["likelihood"]) > 0.2
    assert "conflict" in row["diagnosis"]
