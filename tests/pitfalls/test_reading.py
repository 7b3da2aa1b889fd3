"""One reading of zones, labels, kinds and row order, however the data are stored."""

import datetime as dt
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, permutation_test_score

import bayesgp as bg
from bayesgp.data.kinds import kind_of
from bayesgp.sklearn import BayesianGPRegressor

NOISE = bg.Noise(sd=0.1)
CURVE = bg.GP(bg.Matern52(lengthscale=0.2, amplitude=1), noise=NOISE)
GROUPS = bg.GP(bg.Group("g", amplitude=10), mean="zero", noise=NOISE)
HOURS = pd.date_range("2020-01-01", periods=24, freq="h")
TOKYO = HOURS.tz_localize("Asia/Tokyo")
Y = np.sin(np.arange(24) / 3)


def arrow(values, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


ZONED = {
    "text": HOURS.strftime("%Y-%m-%dT%H:%M+09:00"),
    "words": HOURS.strftime("%d %b %Y %I:%M %p UTC+9"),
    "objects": pd.Series(TOKYO.to_pydatetime(), dtype=object),
    "dateutil": HOURS.tz_localize(tz.gettz("Asia/Tokyo")),
    "dateutil offset": HOURS.tz_localize(tz.tzoffset(None, 9 * 3600)),
    "arrow": arrow(TOKYO),
}


@pytest.mark.parametrize("times", ZONED.values(), ids=ZONED)
def test_an_instant_is_the_same_however_it_is_stored(times, tmp_path):
    CURVE.fit({"t": times}, Y).save(tmp_path / "fit.nc")
    fit, expected = bg.load(tmp_path / "fit.nc"), CURVE.fit(TOKYO, Y).predict(TOKYO).mean
    for new in (HOURS, HOURS.astype(str), TOKYO.tz_convert("America/Lima"), *ZONED.values()):
        assert_array_equal(fit.predict({"t": new}).mean, expected)


def test_a_time_that_cannot_be_placed_is_refused():
    for zoned in ZONED.values():
        with pytest.raises(bg.InputError, match="training dates had none"):
            CURVE.fit({"t": HOURS}, Y).predict({"t": zoned})
    fit = CURVE.fit({"t": ["2020-03-28 12:00+01:00", "2020-03-29 12:00+02:00"]}, [1, -1])
    assert fit.predict({"t": "2020-03-29 10:00Z"}).mean == pytest.approx(-1, abs=0.02)
    with pytest.raises(bg.InputError, match="no single one"):
        fit.predict({"t": "2020-03-29 12:00"})
    with pytest.raises(bg.InputError, match=r"row 1.*no time zone, but other rows do"):
        CURVE.fit({"t": ["2020-03-28 12:00+01:00", "2020-03-29 12:00"]}, [1, -1])


def test_columns_from_earlier_files_keep_their_meaning():
    times = CURVE.resolve({"t": HOURS}, Y)[0].schema.columns[0]
    assert_array_equal(
        replace(times, accepts="any").encode(TOKYO), times.encode(TOKYO.tz_convert(None))
    )
    labels = GROUPS.resolve({"g": ["a", "b"]}, [1, 2])[0].schema.columns[0]
    earlier = replace(labels, levels=("1", "1.0", "2.0", "b'x'", "o\u0302"))
    assert list(earlier.encode(["1.0", "1", 2, b"x", "\u00f4"])) == [1, 0, 2, 3, 4]


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        ([1, 2], "1.0"),
        (["1.0", "2.0"], 1),
        (["2.50", "3"], 2.5),
        ([Decimal("1.00"), Decimal(2)], 1),
        (np.float32([0.1, 0.2]), 0.1),
        ([True, False], "TRUE"),
        (np.array([b"a", b"b"]), "a"),
        (["o\u0302", "b"], "\u00f4"),
        (TOKYO[:2], TOKYO[0].tz_convert("UTC")),
        (HOURS[1:3], "2020-01-01T01:00"),
    ],
)
def test_the_same_value_is_the_same_label(trained, new):
    fit = GROUPS.fit({"g": trained}, [3, -3])
    assert fit.predict({"g": [new]}).mean == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("label", "slip"),
    [("North", "north"), ("007", 7), (7, "07"), ("Côte d'Or", "Cote  d'Or"), ("S-01", "s1")],
)
def test_a_near_miss_is_refused(label, slip):
    with pytest.raises(bg.InputError, match=f"row 1: '{slip}|resembles .{label}"):
        GROUPS.fit({"g": [label, "b"]}, [3, -3]).predict({"g": ["b", slip]})


def test_a_new_label_warns_once():
    fit = GROUPS.fit({"g": ["A", "1-11", "1"]}, [3, -3, 1])
    new = {"g": ["A-", "11-1", "-1", "A-"]}
    for ask in (lambda: fit.predict_y(new), lambda: fit.contrast(new, {"g": "A-"})):
        with pytest.warns(bg.DataWarning, match="row 0: 'A-'.*new group") as caught:
            assert_allclose(ask().mean, 0, atol=1e-9)
        assert len(caught) == 1


def test_lookalikes_in_training_are_named():
    with pytest.warns(bg.DataWarning, match="'North' and 'north' are different groups"):
        GROUPS.fit({"g": ["north", "North"]}, [3, -3])


IDS = [2**53, 2**53 + 1, None]


@pytest.mark.parametrize(
    "X",
    [
        {"g": IDS},
        {"g": arrow(IDS)},
        {"g": np.ma.masked_equal([*IDS[:2], 0], 0)},
        pl.DataFrame({"g": IDS}),
        pa.table({"g": IDS}),
    ],
)
def test_long_identifiers_beside_a_null_stay_apart(X):
    with pytest.warns(bg.DataWarning, match="Left out 1 of 3"):
        fit = GROUPS.fit(X, [3, -3, 0])
    assert_allclose(fit.predict({"g": IDS[:2]}).mean, [3, -3], atol=0.01)


def test_identifiers_that_were_rounded_already_are_refused():
    with pytest.raises(bg.InputError, match="too long for floating point"):
        GROUPS.fit({"g": np.array(IDS[:2], float)}, [3, -3])


@pytest.mark.parametrize(
    ("stored", "plain"),
    [
        (arrow([dt.timedelta(hours=h) for h in range(3)]), np.arange(3) / 24),
        (pd.Series([dt.timedelta(hours=h) for h in range(3)], dtype=object), np.arange(3) / 24),
        (arrow([dt.date(1970, 1, d) for d in (1, 2, 3)]), [0, 1, 2]),
        (["13/01/1970", "01/02/1970", "March 1970"], [12, 31, 59]),
        (["true", "FALSE", "True"], [1, 0, 1]),
        (["08", "09", "10"], [8, 9, 10]),
    ],
)
def test_numbers_and_dates_in_other_forms(stored, plain):
    gp = bg.GP(bg.Matern52("x"))
    assert_allclose(gp.resolve({"x": stored}, [1, 2, 4])[1].X[:, 0], plain)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (arrow([0.5, 1.5] * 3 + [float("nan")]), "number"),
        (arrow(["a", "b"] * 3 + [" "]), "label"),
        (arrow(["1", "2"] * 3 + [None], pa.dictionary(pa.int8(), pa.string())), "label"),
        (pd.Categorical(["a", "b"] * 3 + [""]), "label"),
    ],
)
def test_blanks_are_missing_in_any_dtype(column, kind):
    X, y = pd.DataFrame({"x": column}), np.arange(7)
    with pytest.warns(bg.DataWarning, match="Left out 1 of 7"):
        assert bg.GP().resolve(X, y)[0].schema.columns[0].kind == kind
    with pytest.raises(ValueError, match="contains NaN"):
        BayesianGPRegressor().fit(X, y)


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["Jan-19", "Feb-19"], "may end in a day or a year"),
        (["03/04/2020", "04/04/2020"], "day or the month first"),
        (["1,5", "2,5"], "not a number"),
        (["5%", "6%"], "not a number"),
    ],
)
def test_doubtful_dates_and_numbers_do_not_become_labels(cells, fault):
    with pytest.raises(bg.InputError, match=fault):
        bg.GP().resolve({"x": cells * 5}, np.arange(10))


def test_a_duration_is_not_taken_for_a_number_of_unknown_unit():
    with pytest.raises(bg.InputError, match="is a duration"):
        CURVE.fit([0, 60, 120], [1, 2, 3]).predict(pd.to_timedelta(["60s"]))


def test_the_estimator_does_not_uncover_masked_values():
    estimator = BayesianGPRegressor(CURVE.kernel, noise=NOISE)
    X, masked = np.arange(24.0)[:, None], np.ma.masked_greater(Y, 0.9)
    for call in (
        lambda: estimator.fit(X, masked),
        lambda: estimator.fit(pd.DataFrame(X), masked),
        lambda: estimator.fit(masked[:, None], Y),
        lambda: estimator.fit(X, Y).predict(masked[:, None]),
    ):
        with pytest.raises(ValueError, match="contains NaN"):
            call()


@pytest.mark.parametrize("trained", [[0, 1], [1, 0]])
def test_integer_column_names_are_names(trained):
    frame = pd.DataFrame(np.random.default_rng(0).random((24, 2)))
    fit = CURVE.fit(frame[trained], Y)
    expected = fit.predict(frame[trained].to_numpy()).mean
    for new in (frame, frame[[1, 0]], {1: frame[1], 0: frame[0]}):
        assert_array_equal(fit.predict(new).mean, expected)


def test_a_response_in_another_order_is_refused_in_any_container(wave):
    for X, y in (({"x": wave.x}, wave.y[::-1]), (wave.x, {"y": wave.y[::-1]})):
        with pytest.raises(bg.InputError, match="different order"):
            CURVE.fit(X, y)


def test_an_index_of_another_shape_leaves_position(wave):
    y = wave.y.set_axis(pd.MultiIndex.from_product([range(8), range(5)]))
    expected = CURVE.fit(wave, "y").predict([1]).mean
    assert CURVE.fit(wave.x, y).predict([1]).mean == expected
    assert CURVE.fit(wave.x.set_axis(y.index), wave.y).predict([1]).mean == expected


def test_the_estimator_pairs_rows_by_position(wave):
    estimator = BayesianGPRegressor(CURVE.kernel, noise=NOISE)
    options = {"groups": np.arange(40) % 2, "cv": GroupKFold(2), "n_permutations": 2}
    ours, plain = (
        permutation_test_score(estimator, wave[["x"]], y, **options)[1]
        for y in (wave.y, wave.y.to_numpy())
    )
    assert_array_equal(ours, plain)


def test_one_number_among_several_words_is_a_label():
    assert kind_of(pd.Series(["4", "4", "4", "f", "r"])) == "label"


def test_bands_of_numbers_are_labels():
    ages = ["<25", "25-29", "30-35", ">35"] * 3

    assert kind_of(pd.Series(ages)) == "label"
