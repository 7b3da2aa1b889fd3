"""Values for each row follow the rule by which `fit` pairs X and y."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayesgp as bg

GP = bg.GP(bg.Matern52("x", lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))


@pytest.mark.parametrize("method", ["log_density", "prob_above"])
def test_values_in_another_order_are_refused(wave, method):
    fit, backwards = GP.fit(wave, "y"), wave[::-1]
    with pytest.raises(bg.InputError, match="different order"):
        getattr(fit.predict_y(wave), method)(backwards.y)
    with pytest.raises(bg.InputError, match="missing at row"):
        getattr(fit.predict_y(wave), method)(np.ma.masked_greater(wave.y.to_numpy(), 5))
    # An array has no labels to disagree with.
    labelled, bare = (fit.predict_y(X) for X in (backwards, backwards.x.to_numpy()))
    assert_array_equal(getattr(bare, method)(backwards.y), getattr(labelled, method)(backwards.y))


def test_groups_of_the_complete_rows_in_another_order_are_refused(wave):
    with pytest.warns(bg.DataWarning):
        fit = GP.fit(wave.assign(y=wave.y[1:]), "y")
    with pytest.raises(bg.InputError, match="different order"):
        fit.loo(groups=(wave.x[1:] // 3)[::-1])


def test_a_group_spelled_in_two_ways_is_one_group(wave):
    frame = wave.assign(g=pd.Series([1, "1.0", "b ", "b"] * 10, dtype=object))
    assert list(bg.fit_many(frame, "y", by="g", gp=GP, cores=1)) == [1, "b "]
    assert GP.fit(frame, "y").loo(groups="g").n_data_points == 2


def test_rows_dropped_separately_are_refused_but_a_lag_is_not(wave):
    with pytest.raises(bg.InputError, match="different order"):
        GP.fit(wave[["x"]].drop(3), wave.y.drop(30))
    assert GP.fit(wave[["x"]][1:-1], wave.y[2:]).n_obs == 38


@pytest.mark.parametrize(
    ("known", "slip"), [("O'Neil", "O’Neil"), ("St. Louis", "St Louis"), (0.1, 0.10000000149011612)]
)
def test_a_slip_in_punctuation_or_precision_is_refused(wave, known, slip):
    gp = bg.GP(bg.Group("g", amplitude=1), noise=bg.Noise(sd=0.2))
    fit = gp.fit(wave.assign(g=pd.Series([known, "other"] * 20, dtype=object)), "y")
    with pytest.raises(bg.InputError, match="resembles"):
        fit.predict({"g": [slip]})
