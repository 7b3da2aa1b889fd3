import numpy as np
import pandas as pd
import pytest

import bayesgp as bg


def fit(kernel, X):
    y = np.random.default_rng(0).normal(size=len(X))
    return bg.GP(kernel, noise=bg.Noise(sd=0.3)).fit(X, y, cores=1)


def marks(view, **columns):
    return view.predict(pd.DataFrame(columns)).extrapolation.tolist()


@pytest.mark.parametrize("others", [0, 1, 5])
def test_summer_is_marked_when_only_winters_were_seen(others):
    days = pd.date_range("2001-01-01", "2010-12-31", freq="2D")
    winters = days[days.month.isin([12, 1])]
    extra = np.random.default_rng(0).random((others, len(winters)))
    frame = pd.DataFrame({"date": winters, **{f"z{i}": z for i, z in enumerate(extra)}})
    kernel = bg.Matern52(lengthscale=[10] + [3] * others, amplitude=1)
    new = pd.to_datetime(["2005-07-01", "2005-01-10", "2005-02-03"])
    middles = dict.fromkeys(frame.columns[1:], 0.5)
    assert marks(fit(kernel, frame), date=new, **middles) == [True, False, False]


def test_a_gap_counts_in_lengthscales_and_for_each_component():
    x = pd.DataFrame({"x": np.r_[0:10:0.2, 30:40:0.2]})
    slow = bg.RBF(name="slow", lengthscale=50, amplitude=10)
    both = fit(slow + bg.RBF(name="fast", lengthscale=2, amplitude=1), x)
    assert marks(both, x=[5, 20]) == marks(both.component("fast"), x=[5, 20]) == [False, True]
    assert marks(both.component("slow"), x=[5, 20]) == [False, False]
    assert both.contrast([5], [35, 20]).extrapolation.tolist() == [False, True]
    assert both.integral("x", 5, 35).extrapolation.tolist() == [True]


def test_an_unseen_phase_is_a_gap_but_an_unseen_cycle_is_not():
    x = pd.DataFrame({"x": np.r_[0:0.3:0.02, 9:9.3:0.02]})
    season = fit(bg.Periodic(period=1, lengthscale=0.7, amplitude=1), x)
    assert marks(season, x=[4.15, 4.65]) == [False, True]


def test_another_groups_data_do_not_fill_a_gap():
    t = np.r_[0:40.0, 0:10, 30:40]
    frame = pd.DataFrame({"t": t, "g": ["full"] * 40 + ["broken"] * 20})
    curves = fit(bg.RBF("t", lengthscale=3, amplitude=1) * bg.Group("g"), frame)
    assert marks(curves, t=[20, 20], g=["full", "broken"]) == [False, True]


def test_one_stray_row_does_not_hide_the_emptiness_before_it():
    X = pd.DataFrame({"x": [0, 1, 2, 100.0]})
    assert marks(fit(bg.RBF(lengthscale=1, amplitude=1), X), x=[1.5, 50]) == [False, True]


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_evenly_scattered_data_have_no_gaps_even_with_a_term_finer_than_their_spacing(columns):
    X, new = np.random.default_rng(0).random((2, 400, columns))
    kernel = bg.RBF(lengthscale=0.5, amplitude=1) + bg.RBF(lengthscale=1e-4, amplitude=0.3)
    scattered = fit(kernel, X)
    assert scattered.predict(new).extrapolation.mean() < 0.02
    assert not scattered.predict(X).extrapolation.any()
