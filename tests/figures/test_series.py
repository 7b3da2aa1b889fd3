import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.figures.reading import estimates, first_sentence, line, page_of

KERNEL = bg.Matern52("date", lengthscale=900, amplitude=3)
NOISE = bg.Noise(sd=0.2)


@pytest.fixture(scope="module")
def months():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=60, freq="MS")})
    frame = frame.assign(heat=rng.normal(size=60), error=rng.uniform(0.1, 0.3, 60))
    return frame.assign(y=20 + np.sin(np.arange(60) / 9) + rng.normal(0, 0.2, 60))


def test_a_series_runs_into_its_forecast_above_those_of_the_past(months, tmp_path):
    fit = bg.GP(KERNEL, noise=NOISE).fit(months, "y", cores=1)
    record, past = fit.plot().axes
    days, drawn = line(record, "forecast")
    forecast = fit.forecast(12)
    assert list(pd.to_datetime(days, unit="D")) == list(forecast.inputs["date"])
    assert_allclose(drawn, forecast.mean)

    earlier = [each for each in past.lines if each.get_label().startswith("past forecasts")]
    days, drawn = earlier[0].get_data()
    before = months[months.date < pd.to_datetime(days[0], unit="D")]
    assert_allclose(drawn, fit.gp.fit(before, "y").forecast(12).mean)
    table = fit.backtest(12)
    held = round((table["coverage"] * table["count"]).sum())
    assert past.get_title().endswith(f"held {held} of {table['count'].sum()}")

    page = page_of(fit, tmp_path)
    assert first_sentence(page).endswith("for 2006-12-01.")
    expected = np.transpose([forecast.mean, *forecast.interval()])[[0, -1]]
    assert_allclose(estimates(first_sentence(page)), expected, atol=0.051)
    assert f"intervals held {held / table['count'].sum():.0%}" in page
    assert re.search(r"highest near 2002-\d\d-01, ", page)
    assert "5 of the 12 steps" in page


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_series_with_a_covariate_and_known_errors_is_still_a_series(months, transform):
    months = months.assign(y=months.y + months.heat)
    noise = bg.Noise(sd=0.1, known_sd="error")
    gp = bg.GP(KERNEL, mean=["heat"], noise=noise, family=bg.Normal(transform))
    fit = gp.fit(months, "y", cores=1)
    axes = fit.plot().axes[0]
    assert axes.get_xlabel() == "date"
    assert_allclose(line(axes, "observed")[1], months.y)
    assert_allclose(line(axes, "posterior me")[1], fit.predict(months).quantile(0.5))
    bars = np.array(axes.containers[0].lines[2][0].get_segments())[..., 1]
    steps = np.outer(months.error, [-1, 1])
    y = months[["y"]].to_numpy()
    assert_allclose(bars, y * np.exp(steps) if transform else y + steps)
    assumed = {"heat": np.median(months.heat[-7:]), "error": months.error.median()}
    assert_allclose(line(axes, "forecast")[1], fit.forecast(12, at=assumed).quantile(0.5))
    assert any("\nwith heat = " in each.get_label() for each in axes.lines)


def test_several_series_share_an_axis_with_their_forecasts(months):
    both = pd.concat([months.assign(shop="a"), months.assign(shop="b", y=months.y + 2)])
    fit = bg.GP(KERNEL + bg.Group("shop", amplitude=2), noise=NOISE).fit(both, "y")
    dashed = [each.get_ydata() for each in fit.plot().axes[0].lines if each.get_ls() == "--"]
    assert_allclose(np.ravel(dashed), fit.forecast(12).mean)


def test_an_evenly_spaced_dose_is_not_forecast():
    dose = np.linspace(0, 1, 30)
    gp = bg.GP(bg.Matern52(lengthscale=1, amplitude=1), noise=NOISE)
    (axes,) = gp.fit(dose, dose**2).plot().axes
    assert axes.get_xlim()[1] < 1.05


def test_a_long_series_says_how_much_is_drawn_with_its_covariates():
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=1300)})
    days = days.assign(heat=rng.normal(size=1300), y=rng.normal(0, 0.2, 1300))
    fit = bg.GP(KERNEL, mean=["heat"], noise=NOISE).fit(days, "y", cores=1)
    (axes,) = fit.plot(limits=(None, None)).axes
    assert axes.get_title().endswith(f"the last {len(line(axes, 'posterior mean')[0]):,}")
