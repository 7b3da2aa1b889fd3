"""The next steps of a column, held to pandas' own calendars, and the forecast at them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesgp as bg
from bayesgp.data.columns import Column
from bayesgp.data.kinds import kind_of
from bayesgp.data.spacing import spacing_of

FREQUENCIES = [
    *("MS", "ME", "BME", "BMS", "2MS", "QS", "QE", "QE-NOV", "6MS", "YS", "YE", "5YS"),
    *("WOM-3FRI", "LWOM-MON", "W", "2W-WED", "28D", "30D", "D", "B", "h", "15min", "100ms"),
]


def spacing(values):
    series = pd.Series(values, name="t")
    column = Column.describe(series, kind_of(series), 0)
    return spacing_of(column, column.encode(series))


@pytest.mark.parametrize("frequency", FREQUENCIES)
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_dates_continue_as_pandas_does(frequency, zone):
    dates = pd.date_range("2019-01-27", periods=55, freq=frequency, tz=zone)
    found = spacing(dates[:40].delete([3, 17, 18]))
    assert found.is_regular
    assert list(found.following(15)) == list(dates[40:])
    assert found.positions(found.column.encode(dates)) == pytest.approx(
        np.arange(-39, 16), abs=1e-4
    )


@given(
    st.sampled_from(["MS", "ME", "QE", "YS", "W", "D", "B", "h"]),
    st.dates(pd.Timestamp("1700").date(), pd.Timestamp("2100").date()),
    st.integers(0, 2**31),
)
def test_gaps_repeats_and_order_change_nothing(frequency, start, seed):
    dates, rng = pd.date_range(start, periods=66, freq=frequency), np.random.default_rng(seed)
    kept = np.append(np.flatnonzero(rng.random(59) > 0.1), 59)
    assert list(spacing(dates[rng.permutation(np.tile(kept, 2))]).following(6)) == list(dates[60:])


@pytest.mark.parametrize("day", [15, 28, 30])
def test_a_day_of_the_month_is_kept(day):
    dates = [pd.Timestamp(2019, 1, day, 12) + pd.DateOffset(months=k) for k in range(20)]
    assert list(spacing(dates[:14]).following(6)) == dates[14:]


def test_the_middles_of_months_stay_near_the_middle():
    firsts = pd.date_range("2000", periods=25, freq="MS")
    following = spacing(firsts[:-1] + (firsts[1:] - firsts[:-1]) / 2).following(12)
    assert list(following.month) == list(range(1, 13))
    assert set(following.day) <= {15, 16}


@pytest.mark.parametrize("start", ["2021-03-26", "2021-10-29"])
def test_daylight_saving_keeps_hours_even_and_longer_steps_on_the_clock(start):
    hours = pd.date_range(start, periods=90, freq="h", tz="Europe/Paris")
    quarters = pd.date_range(start, periods=30, freq="6h").tz_localize("Europe/Paris")
    in_utc = pd.date_range(start, periods=30, freq="24h", tz="UTC").tz_convert("Europe/Paris")
    for dates, known in ((hours, 30), (hours, 70), (quarters, 6), (quarters, 20), (in_utc, 9)):
        assert list(spacing(dates[:known]).following(len(dates) - known)) == list(dates[known:])


def test_opening_hours_and_seasons_are_kept():
    hours = pd.date_range("2021-03-15", periods=170, freq="bh", tz="Europe/Paris")
    assert list(spacing(hours[:140]).following(30)) == list(hours[140:])
    months = pd.date_range("2001", periods=72, freq="MS")
    summers = months[months.month.isin([5, 6, 7, 8])]
    assert list(spacing(summers[:15]).following(9)) == list(summers[15:])


def test_numbers_and_durations():
    assert spacing([1990, 1995, 2005, 2010]).following(2).tolist() == [2015, 2020]
    years = 1958 + np.arange(130) / 12
    assert spacing(years[:120].round(2)).following(10) == pytest.approx(years[120:], abs=0.005)
    waits = pd.to_timedelta(np.arange(12) * 90, unit="s")
    assert list(spacing(waits[:9]).following(3)) == list(waits[9:])


def test_irregular_times_advance_by_the_median_gap():
    found = spacing([0.0, 0.7, 2.0, 2.2, 4.9, 6.0])
    assert not found.is_regular
    assert found.following(2) == pytest.approx([7.1, 8.2])


def fixed(column, family=None):
    kernel = bg.Matern32(column, amplitude=1, lengthscale=200)
    return bg.GP(kernel, noise=None if family else bg.Noise(sd=0.3), family=family)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    months = pd.date_range("2020-01-31", periods=12, freq="ME")
    shops = pd.DataFrame({"shop": ["b", "a", "c"], "town": ["x", "x", "y"], "area": [3.0, 1, 2]})
    table = shops.merge(pd.DataFrame({"month": months}), how="cross")
    return table.assign(price=rng.random(36), sales=rng.poisson(5, 36))


@pytest.fixture(scope="module")
def shops_fit(shops):
    kernel = fixed("month").kernel + bg.Group("shop", amplitude=1) + bg.Group("town", amplitude=1)
    return bg.GP(kernel, mean=["price", "area"], noise=bg.Noise(sd=2)).fit(shops, "sales")


def test_a_forecast_is_y_at_the_next_steps(seasons, tmp_path):
    fit = fixed("date").fit(seasons, "level")
    dates = pd.date_range("2009", periods=3, freq="MS").as_unit("us")
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bg.load(tmp_path / "fit.nc")):
        expected = fit.predict_y({"date": dates}).to_dataframe()
        pd.testing.assert_frame_equal(each.forecast(3).to_dataframe(), expected)


def test_each_series_that_exists_is_forecast(shops_fit):
    rows = shops_fit.forecast(2, at={"price": [0.1, 0.2]}).inputs
    assert rows.shop.tolist() == list("aabbcc")
    assert rows.town.tolist() == list("xxxxyy")
    assert rows.area.tolist() == [1, 1, 3, 3, 2, 2]
    assert rows.price.tolist() == [0.1, 0.2] * 3
    assert rows.month.astype(str).tolist() == ["2021-01-31", "2021-02-28"] * 3
    one = shops_fit.forecast(2, at={"price": 0.1, "shop": "c"})
    assert one.inputs.town.tolist() == ["y", "y"]
    assert shops_fit.forecast(2, at=rows).inputs.equals(rows)


def test_counts_are_forecast_for_their_exposure(shops):
    fit = fixed("month", bg.Poisson("price")).fit(shops, "sales", seed=1, cores=1)
    small, large = (fit.forecast(2, at={"price": size}) for size in (1, 10))
    assert large.mean == pytest.approx(10 * small.mean)
    with pytest.raises(bg.InputError, match=r"also depends on \['price'\]"):
        fit.forecast(2)


@pytest.mark.parametrize(
    ("horizon", "options", "reason"),
    [
        (0, {}, "whole number"),
        (10**9, {}, "at most"),
        (10**6, {}, "year 9999"),
        (2, {}, r"at=\{'price': …\}"),
        (2, {"at": {"price": [1, 2, 3]}}, "has 3 rows"),
        (2, {"at": {"cost": 1}}, "the model uses"),
        (2, {"at": {"price": 1, "month": "2030-01-31"}}, "not the next 2 steps"),
        (2, {"along": "shop"}, "no time 'shop'"),
    ],
)
def test_refusals(shops_fit, horizon, options, reason):
    with pytest.raises(bg.InputError, match=reason):
        shops_fit.forecast(horizon, **options)
