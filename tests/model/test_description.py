from dataclasses import FrozenInstanceError
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from tests import oracle
from tests.cases import fixed, table

FRAME = table(np.random.default_rng(0), 30).assign(y=np.arange(30.0) ** 1.5)


def labels(kernel, **options):
    return bg.GP(kernel, **options).resolve(FRAME, "y")[0].labels


def test_parameter_names():
    a, b = bg.RBF("a"), bg.Matern32("b")
    assert labels(bg.RBF(["a", "b"])) == ["amplitude", "lengthscale[a]", "lengthscale[b]", "beta"]
    assert labels(bg.RBF(["a", "b"], ard=False, name="k")) == [
        "k_amplitude",
        "k_lengthscale",
        "beta",
    ]
    assert labels(a + a)[:4] == [
        "rbf_amplitude",
        "rbf_lengthscale",
        "rbf_2_amplitude",
        "rbf_2_lengthscale",
    ]
    assert labels(a * b) == ["rbf_amplitude", "rbf_lengthscale", "matern32_lengthscale", "beta"]
    assert [name for name in labels(bg.Group("g") * (a + b)) if "amplitude" in name] == [
        "rbf_amplitude",
        "matern32_amplitude",
    ]


def test_the_default_kernel_uses_every_column_but_the_errors():
    model = bg.GP(noise=bg.Noise(known_sd="error")).resolve(FRAME, "y")[0]
    kernels = [(type(leaf), leaf.columns) for leaf in model.kernel.leaves()]
    assert kernels == [(bg.Matern52, ("a", "b", "c")), (bg.Group, ("g",))]


@pytest.mark.parametrize("y", [FRAME.y, FRAME.y.to_numpy(), np.log1p(FRAME.y)])
def test_the_response_is_never_its_own_input(y):
    assert bg.GP().resolve(FRAME[["a", "y"]], y)[0].schema.names == ["a"]


def test_rows_are_dropped_only_for_columns_that_are_used():
    frame = FRAME[["a"]].assign(y=FRAME.b.mask(FRAME.index == 0), flag=["Y", None, None] * 10)
    with pytest.warns(bg.DataWarning, match="'flag'|1 of 30 rows"):
        assert len(bg.GP().resolve(frame, FRAME.c.to_numpy())[1].y) == 29


def test_prior_curves_cover_rows_that_have_no_response():
    assert bg.GP().sample_prior(FRAME.a, FRAME.y.mask(FRAME.index < 8), draws=2).shape == (2, 30)


def test_times_without_a_zone_are_read_in_the_training_zone():
    hours = pd.date_range("2020-01-01", periods=48, freq="h", tz="America/New_York")
    fit = fixed(bg.RBF(lengthscale=timedelta(hours=3), amplitude=1)).fit(
        hours, np.sin(np.arange(48) / 3)
    )
    spellings = (
        ["2020-01-02 06:00", "2020-01-02T11:00Z"],
        hours[[30, 30]],
        hours[[30, 30]].tz_localize(None),
    )
    assert_allclose([fit.predict(new).mean for new in spellings], np.sin(10), atol=0.01)
    assert fit.plot().axes


def test_default_priors_are_as_documented(wave):
    amplitude, lengthscale, beta = (
        dict(p.keywords) for p in bg.GP().resolve(wave, "y")[0].settings
    )
    ours = [
        list(lengthscale.values()),
        list(amplitude.values()),
        [-beta["mu"] / 2, beta["sigma"] / 2],
    ]
    assert_allclose(ours, oracle.default_priors(wave.x.to_numpy(), wave.y.to_numpy()))


def test_a_zero_mean_scales_priors_by_the_root_mean_square(wave):
    amplitude = dict(bg.GP(mean="zero").resolve(wave, "y")[0].settings[0].keywords)
    assert np.exp(amplitude["mu"]) == pytest.approx(np.sqrt((wave.y**2).mean() / 2))


def test_between_holds_95_percent():
    keywords = dict(bg.between(timedelta(hours=12), 8).keywords)
    assert_allclose(
        stats.lognorm(keywords["sigma"], scale=np.exp(keywords["mu"])).interval(0.95), [0.5, 8]
    )


def test_kernels_are_values():
    kernel = bg.RBF(["a", "b"], lengthscale=[1, bg.between(1, 2)]) * bg.Group("g")
    assert kernel == eval(repr(kernel), {name: getattr(bg, name) for name in dir(bg)})
    assert hash(kernel) == hash(
        bg.RBF(("a", "b"), lengthscale=(1, bg.between(1, 2))) * bg.Group(["g"])
    )
    with pytest.raises(FrozenInstanceError):
        bg.RBF().lengthscale = 2


def test_every_spelling_of_dates_gives_the_same_fit(seasons):
    def predictions(dates, lengthscale):
        fit = fixed(bg.RBF(lengthscale=lengthscale, amplitude=1), mean="constant").fit(
            dates, seasons.level.to_numpy()
        )
        return fit.predict(dates[:5]).mean

    dates = seasons.date
    expected = predictions((dates - dates[0]).dt.days, 60)
    zoned = dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for spelling in (
        dates,
        dates.astype(str),
        dates.dt.date,
        dates.dt.to_period("M"),
        zoned,
        dates.to_numpy("datetime64[D]"),
    ):
        assert_allclose(predictions(spelling, timedelta(days=60)), expected)


def test_labels_match_whatever_their_type():
    fit = fixed(bg.Group("g", amplitude=1)).fit({"g": [1, 1, 2]}, [3, 3, -3])
    for spelling in ([2, 1, 7], [2.0, 1.0, 7.0], ["2", " 1", "x"], pd.Categorical([2, 1, 7])):
        with pytest.warns(bg.DataWarning, match="row 2.*new group"):
            assert_allclose(fit.predict({"g": spelling}).mean, [-2.970, 2.985, 0], atol=1e-3)


def test_labels_keep_their_identity():
    assert bg.GP().resolve({"id": ["001", "002", "017"] * 3}, np.arange(9))[0].schema.columns[
        0
    ].levels == ("001", "002", "017")
    for trained, new in (
        ([True, False], [1]),
        (pd.to_datetime(["2020-01-03", "2021-01-01"]), ["2020-01-03"]),
    ):
        fit = fixed(bg.Group("g", amplitude=100)).fit({"g": trained}, [3, -3])
        assert fit.predict({"g": new}).mean == pytest.approx(3, abs=1e-3)


def test_the_users_table_can_change_after_fitting(wave):
    X, y = wave[["x"]].to_numpy(copy=True), wave.y.to_numpy(copy=True)
    fit, new = fixed(bg.RBF(lengthscale=1, amplitude=1)).fit(X, y), np.array([3.0])
    expected, lazy = fit.predict(new).mean, fit.predict(new)
    X[:], y[:], new[:] = 0, 0, 0
    assert lazy.mean == expected
    assert lazy.to_dataframe().x0[0] == 3


def fit_with(kernel=None, frame=FRAME, y="y", options=(), **model):
    return lambda: bg.GP(kernel, **model).fit(frame, y, **dict(options))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: bg.RBF() * bg.RBF(amplitude=2), "redundant"),
        (lambda: bg.RBF(amplitude=2) * (bg.RBF() + bg.RBF()), "redundant"),
        (lambda: (bg.RBF() + bg.RBF()) * (bg.RBF() + bg.RBF()), "two sums"),
        (lambda: 2 * bg.RBF(), "set its amplitude"),
        (lambda: bg.RBF(lengthscale=-1), "lengthscale must be positive"),
        (lambda: bg.RBF(lengthscale=np.nan), "finite"),
        (lambda: bg.RBF(lengthscale=[1, 2], ard=False), "single lengthscale"),
        (lambda: bg.RBF(1.5), "column name"),
        (lambda: bg.Noise(sd=1, beta=1), "beta and sd"),
        (lambda: bg.Noise(known_sd=[0.1, 0.2]), "name of a column"),
        (lambda: bg.between(2, 1), "low < high"),
        (lambda: bg.GP(mean="linear"), "list of columns"),
        (lambda: bg.GP(bg.RBF), "must be a kernel"),
        (fit_with(bg.RBF("z")), "no column 'z'.*'a', 'b'"),
        (fit_with(bg.RBF("y")), "'y' is the response"),
        (fit_with(bg.RBF()), r"'g' holds labels.*bg.Group\('g'\)"),
        (fit_with(bg.Periodic(["a", "b"])), "takes one column"),
        (fit_with(bg.RBF(["a", "b"], lengthscale=[1, 2, 3])), "3 lengthscales"),
        (fit_with(bg.RBF("a", lengthscale=timedelta(1))), "not measured along dates"),
        (fit_with(bg.RBF("a", name="k") + bg.RBF("b", name="k")), "Two kernels are called 'k'"),
        (fit_with(bg.RBF("a", name="mean")), "mean's own component"),
        (fit_with(bg.RBF("a", lengthscale=bg.between(timedelta(1), timedelta(2)))), "not measured"),
        (fit_with(frame=FRAME.assign(a=["03/12/2020", "01/01/2021"] * 15)), "month first"),
        (fit_with(frame=FRAME.assign(a=[[1, 2]] * 30)), "several values"),
        (
            fit_with(frame={"a": [0, 0, 1, 2]}, y=[1, 2, 3, 1], noise=bg.Noise(sd=0)),
            "No curve passes",
        ),
        (fit_with(mean={"g": 1.0}), "'g' holds labels"),
        (fit_with(noise=bg.Noise(known_sd="a")), r"'a', row \d+: an error sd cannot be negative"),
        (
            fit_with(frame=FRAME.assign(id=[f"s{i}" for i in range(30)])),
            "'id' has 30 distinct labels",
        ),
        (
            fit_with(frame=FRAME.assign(a=[*"123456789" * 3, "oops", 1, 2])),
            "'a', row 27: 'oops' is not a number",
        ),
        (fit_with(frame=FRAME.assign(a=FRAME.a * 1e200)), "too large"),
        (fit_with(frame=FRAME.assign(a=FRAME.a * 1j)), "complex"),
        (fit_with(frame=FRAME.assign(a=np.nan)), "no complete row.*30 in 'a'"),
        (fit_with(frame=FRAME.rename(columns={"b": "a"})), "2 columns are called 'a'"),
        (fit_with(y="g"), "'g', row 0: '.' is not a number"),
        (fit_with(y=np.ones(29)), "one response for each row"),
        (fit_with(y=FRAME.y[::-1]), "different order"),
        (fit_with(frame=np.ones((3, 2, 2)), y=[1, 2, 3]), "3 dimensions"),
        (fit_with(options={"draws": 0}), "draws must be a whole number"),
        (fit_with(options={"seed": -1}), "seed must be a whole number"),
        (fit_with(options={"sampler": "gibbs"}), "sampler must be one of"),
        (fit_with(options={"solver": "sparse"}), "solver must be one of"),
    ],
)
def test_bad_input_names_its_cause(action, message):
    with pytest.raises(bg.InputError, match=message):
        action()
