"""Leave-future-out, held to whole fits of the past alone."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.checks import afresh
from bayesgp.checks.backtest import backtest
from bayesgp.fitted import posterior_of
from bayesgp.fitting.sketch import sketch

QUICK = {"seed": 1, "cores": 1}
PLAIN = bg.GP(bg.Matern52())
FIXED = bg.GP(bg.Matern12("t", amplitude=5, lengthscale=50), noise=bg.Noise(sd=0.3))


@pytest.fixture(scope="module")
def walk():
    return pd.DataFrame({"t": range(40), "y": np.random.default_rng(0).normal(size=40).cumsum()})


def forecasts(fit, horizon, origins=None):
    return backtest(posterior_of(fit), horizon, origins).forecasts


@pytest.mark.parametrize("family", [None, bg.Normal("boxcox"), bg.Poisson()], ids=repr)
def test_an_origin_agrees_with_a_whole_fit_to_its_past(walk, family):
    data, gp = walk.assign(y=(3 * walk.y + 25).round()), bg.GP(bg.Matern32(), family=family)
    ours = forecasts(gp.fit(data, "y", **QUICK), 6, origins=1)
    whole = gp.fit(data[:34], "y", **QUICK).forecast(6)
    assert ours["time"].tolist() == whole.inputs["t"].tolist()
    assert np.abs((ours["mean"] - whole.mean) / whole.sd).max() < 0.1
    assert ours["log_density"].to_numpy() == pytest.approx(whole.log_density(data.y[34:]), abs=0.1)


@pytest.mark.parametrize("gp", [PLAIN, bg.GP()], ids=["plain", "default"])
def test_the_future_changes_no_forecast(seasons, gp):
    data = seasons[:40]
    other = data.assign(level=data.level * np.where(data.index >= 34, -30, 1))
    with pytest.warns(bg.ConvergenceWarning):
        fits = [gp.fit(each, "level", draws=5, **QUICK) for each in (data, other)]
    one, two = (forecasts(fit, 6, 2)[["mean", "lower", "upper", "naive"]] for fit in fits)
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_the_table_against_a_loop_by_hand(walk):
    table = FIXED.fit(walk, "y").backtest(3, origins=4)
    rows = []
    for known in (25, 29, 33, 37):
        forecast, y = FIXED.fit(walk[:known], "y").forecast(3), walk.y.to_numpy()[known:][:3]
        lower, upper = forecast.interval()
        held = (lower < y) & (y < upper)
        errors = (forecast.mean - y) ** 2, (walk.y[known - 1] - y) ** 2
        rows.append([*errors, held, forecast.log_density(y)])
    expected = np.mean(rows, axis=0) ** np.array([[0.5], [0.5], [1], [1]])
    assert table.index.tolist() == [1, 2, 3]
    assert list(table) == ["rmse", "naive_rmse", "coverage", "log_density", "count"]
    assert table.to_numpy().T[:4] == pytest.approx(expected)


def test_a_season_is_the_naive_forecast_of_seasonal_data(seasons):
    gp = bg.GP(bg.Matern12("date", amplitude=5, lengthscale=900), noise=bg.Noise(sd=1))
    data = seasons.assign(level=seasons.level + 30 * (seasons.date.dt.month == 12))
    made = forecasts(gp.fit(data, "level"), 14, 1)
    assert made["naive"].tolist() == data.level[[*range(70, 82), 70, 71]].tolist()
    assert made["time"].tolist() == data.date[82:].tolist()


def test_labels_gaps_order_and_ways_in(walk, tmp_path):
    parts = [walk.assign(k="a"), walk.assign(k="b", y=walk.y + 9).drop(38), walk[38:].assign(k="c")]
    data = pd.concat(parts).sample(frac=1, random_state=0)
    fit = bg.GP(FIXED.kernel + bg.Group("k", amplitude=5), noise=FIXED.noise).fit(data, "y", seed=1)
    table = fit.backtest(3, origins=2)
    assert table["count"].tolist() == [4, 3, 4]
    assert table["naive_rmse"].max() < 5
    fit.save(tmp_path / "fit.nc")
    for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.backtest(3, origins=2), table)


def test_two_labels_stay_bernoulli_at_every_origin(walk):
    data = walk.assign(y=np.where(walk.y > walk.y.median(), "up", "down"))
    made = forecasts(bg.GP(FIXED.kernel).fit(data, "y", **QUICK), 4, 1)
    chance = np.where(made["observed"] == 1, made["mean"], 1 - made["mean"])
    assert np.exp(made["log_density"].to_numpy()) == pytest.approx(chance, rel=1e-3)


def test_an_origin_that_cannot_be_fitted_is_left_out(walk):
    gp = bg.GP(bg.Matern12(lengthscale=9))
    fit = gp.fit(walk.assign(y=walk.y * (walk.t > 30)), "y", **QUICK)
    assert forecasts(fit, 3, 4)["origin"].unique().tolist() == [32, 36]
    with pytest.raises(bg.InputError, match=r"rows up to 27.* cannot be fitted.*constant"):
        fit.backtest(12)


def test_compare_ranks_by_forecasts(seasons, seasons_fit):
    fits = {"plain": PLAIN.fit(seasons, "level", **QUICK), "seasonal": seasons_fit}
    table = bg.compare(fits, horizon=12)
    assert table.index.tolist() == ["seasonal", "plain"]
    assert table["weight"].tolist() == pytest.approx([1, 0], abs=0.05)
    steps = seasons_fit.backtest(12)
    assert table["elpd"]["seasonal"] == pytest.approx(steps["log_density"] @ steps["count"])
    with pytest.raises(bg.InputError, match="or `horizon`"):
        bg.compare(fits, horizon=12, groups="date")


@pytest.mark.parametrize(
    ("rows", "horizon", "reason"), [(40, 21, "at most"), (8, 1, "over 8 times"), (40, 0, "whole")]
)
def test_refusals(walk, rows, horizon, reason):
    with pytest.raises(bg.InputError, match=reason):
        FIXED.fit(walk[:rows], "y").backtest(horizon)


def test_coin_tosses_are_forecast_as_even_odds():
    tosses = np.array(list("1110000111010100111000110010010101011011")) == "1"
    frame = pd.DataFrame({"t": pd.date_range("2015", periods=40, freq="MS"), "y": tosses})
    with pytest.warns(bg.ConvergenceWarning):
        fit = bg.GP(bg.Matern52()).fit(frame, "y", draws=10, chains=2, seed=1)
    assert np.abs(fit.backtest(2, origins=4).log_density - np.log(0.5)).max() < 0.2


def test_a_number_with_a_series_at_each_value_tells_them_apart():
    shop, t = np.divmod(np.arange(60), 20)
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=20)[t], "shop": shop + 1})
    gp = bg.GP(bg.Matern52(amplitude=10, lengthscale=[50, 0.3]), noise=bg.Noise(sd=0.1))
    fit = gp.fit(frame, np.array([3.5, 19.5, 1.5])[shop], seed=1)
    ahead = fit.forecast(2)
    assert list(ahead.inputs.shop) == [1, 1, 2, 2, 3, 3]
    assert np.abs(ahead.mean - np.repeat([3.5, 19.5, 1.5], 2)).max() < 0.2
    assert list(fit.forecast(2, at={"shop": 2}).inputs.shop) == [2, 2]
    assert fit.backtest(2).naive_rmse.max() == 0


@pytest.mark.slow
def test_close_origins_of_a_long_series_share_a_fit(monkeypatch):
    rng, t = np.random.default_rng(0), np.arange(1200)
    data = pd.DataFrame({"t": t, "y": np.sin(t / 20) + rng.normal(0, 0.3, 1200)})
    fit, calls = bg.GP(bg.Matern32()).fit(data, "y", **QUICK), []
    monkeypatch.setattr(afresh, "sketch", lambda *given: calls.append(1) or sketch(*given))
    last = forecasts(fit, 5).tail(5)
    whole = bg.GP(bg.Matern32()).fit(data[:1195], "y", **QUICK).forecast(5)
    assert len(calls) == 1
    assert np.abs((last["mean"] - whole.mean) / whole.sd).max() < 0.1
    assert last["upper"].to_numpy() == pytest.approx(whole.interval()[1], abs=0.03)
