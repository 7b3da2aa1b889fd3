"""The default model finds what the data hold, and nothing else."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import bayesgp as bg
from bayesgp.choosing import choose, survey
from bayesgp.choosing.evidence import climb
from bayesgp.model.kernels import Periodic
from bayesgp.solvers.choice import has_state_form
from benchmarks import no_harm
from tests.cases import density_of

MONTHS = pd.date_range("2001-01-01", periods=96, freq="MS")


def chosen(frame, gp=None, **options):
    """The chosen model, and why it was chosen."""
    model, _, notes = (gp or bg.GP()).resolve(frame, "y", **options)
    return model.written, notes[-1]


def names(written):
    return {leaf.name for leaf in written.kernel.leaves()} - {None}


def monthly(rng):
    t = np.arange(len(MONTHS))
    y = 0.2 * t + 3 * np.sin(2 * np.pi * t / 12) + 0.3 * rng.normal(size=len(t)).cumsum()
    return pd.DataFrame({"date": MONTHS, "y": y - 5 + rng.normal(0, 0.3, len(t))})


def additive(rng):
    frame = pd.DataFrame(rng.random((150, 3)), columns=list("abc"))
    signal = np.sin(9 * frame.a) + np.cos(8 * frame.b) + np.log(frame.c + 0.02)
    return frame.assign(y=signal + rng.normal(0, 0.1, 150))


def doses(rng):
    frame = pd.DataFrame({"dose": rng.uniform(0, 4, 80), "drug": rng.choice(["a", "b"], 80)})
    return frame.assign(y=frame.dose * np.where(frame.drug == "a", 1, -1) + rng.normal(0, 0.3, 80))


def subjects(rng):
    subject, time = np.divmod(np.arange(108), 6)
    arm = 1 + subject // 6
    slopes = np.array([0, 3, -1, 1.5])[arm] + rng.normal(0, 0.5, 18)[subject]
    y = slopes * time + rng.normal(0, 2, 18)[subject] + rng.normal(0, 0.3, 108)
    return pd.DataFrame({"id": 101 + subject, "arm": arm, "time": 1.5 * time, "y": y})


def curve(rng, make, rows=150):
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": x, "y": make(np.sin(x), x)})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_monthly_series_gains_a_trend_and_a_year(rng):
    written, why = chosen(monthly(rng))
    assert {"trend", "year"} <= names(written) and "a cycle each year" in why


@pytest.mark.slow
def test_hourly_data_gain_a_day_and_a_week(rng):
    hours = pd.date_range("2020-01-06", periods=24 * 21, freq="h")
    y = np.sin(2 * np.pi * hours.hour / 24) - 2.0 * (hours.day_of_week > 4)
    written, _ = chosen({"t": hours, "y": y + rng.normal(0, 0.3, len(y))})
    assert {"day", "week"} <= names(written) and "year" not in names(written)


@pytest.mark.parametrize("period", [12, 7.3])
def test_a_cycle_of_a_numbered_series_is_found(rng, period):
    t = np.arange(120)
    y = 0.3 * rng.normal(size=120).cumsum() + 2 * np.sin(2 * np.pi * t / period)
    written, _ = chosen({"t": t, "y": y - y.mean() + rng.normal(0, 0.3, 120)})
    (found,) = {leaf.period for leaf in written.kernel.leaves() if isinstance(leaf, Periodic)}
    centre = np.exp(dict(found.keywords)["mu"]) if isinstance(found, bg.Prior) else found
    assert_allclose(centre, period, rtol=0.01)


def test_a_table_gains_warps_and_terms_for_single_columns(rng):
    written, why = chosen(additive(rng))
    assert {"a", "b"} <= names(written) and "a warp of" in why


def test_a_column_that_spans_decades_is_warped(rng):
    x = 10 ** rng.uniform(-2, 3, 60)
    assert "spans decades" in chosen({"x": x, "y": np.log(x) + rng.normal(0, 0.3, 60)})[1]


def test_a_treatment_may_act_differently_at_each_dose(rng):
    fit = bg.fit(doses(rng), "y", seed=1)
    effect = fit.contrast(*({"dose": [0.2, 3.5], "drug": [drug] * 2} for drug in "ab"))
    assert (np.abs(effect.mean - [0.4, 7]) < 3 * effect.sd).all() and effect.sd.max() < 0.3


def test_ids_are_labels_but_a_measured_whole_number_is_not(rng):
    model = bg.GP().resolve(subjects(rng), "y")[0]
    assert [column.kind for column in model.schema.columns] == ["label", "label", "number"]
    a, b = rng.integers(1, 9, 120), rng.random(120)
    model = bg.GP().resolve({"a": a, "b": b}, a * b - 2 + rng.normal(0, 0.2, 120))[0]
    assert [column.kind for column in model.schema.columns] == ["number", "number"]


@pytest.mark.parametrize(
    ("make", "family"),
    [
        (lambda r, f: r.poisson(np.exp(f)), bg.Poisson()),
        (lambda r, f: r.negative_binomial(1.5, 1 / (1 + np.exp(f + 1))), bg.NegativeBinomial()),
        (lambda r, f: 1.0 * (r.logistic(size=len(f)) < 2 * f), bg.Bernoulli()),
        (lambda r, f: np.exp(f + r.normal(0, 0.4, len(f))), bg.Normal("boxcox")),
        (lambda r, f: f + 0.1 * r.standard_t(1.5, len(f)), bg.StudentT()),
        (lambda r, f: np.round(500 + 40 * f + r.normal(0, 3, len(f))), None),
    ],
    ids=["poisson", "overdispersed", "yes or no", "skewed", "outliers", "rounded"],
)
def test_the_family_follows_the_response(rng, make, family):
    assert chosen(curve(rng, lambda f, x: make(rng, f)))[0].family == family


def test_uneven_scatter_gets_a_changing_noise(rng):
    frame = curve(rng, lambda f, x: f + rng.normal(0, 0.03 * np.exp(x / 3)))
    assert chosen(frame)[0].noise == bg.Noise(varies_with="x")


@pytest.mark.parametrize(
    "make",
    [
        lambda t: 7.3 * (t == 20) + 2.1 * (t == 9),
        lambda t: np.where(t < 30, 5, 10 + t / 5 + np.sin(t)),
        lambda t: np.where(t > 15, 0, 10 + t / 5 + np.sin(t)),
        lambda t: 0.25 * (t // 7) ** 2,
        lambda t: (t / 3) ** 2 - 1,
        lambda t: np.sqrt(t),
    ],
    ids=["spike", "flat start", "flat end", "stairs", "parabola", "root"],
)
def test_exact_values_are_not_taken_for_outliers_or_uneven_noise(make):
    t = np.arange(40)
    written, _ = chosen({"t": t, "y": make(t)})
    assert written.noise is None and written.family != bg.StudentT()


def test_what_the_user_gave_is_kept(rng):
    frame = curve(rng, lambda f, x: np.exp(f + rng.normal(0, 0.4, len(f))))
    assert chosen(frame, bg.GP(noise=bg.Noise()))[0].family is None
    assert chosen(frame, bg.GP(family=bg.StudentT()))[0].family == bg.StudentT()
    own = bg.GP(bg.Matern52())
    assert own.resolve(monthly(rng), "y")[0].written == own.specification


def test_plain_data_mostly_get_the_plain_model(rng):
    plain = 0
    for dimensions in [1, 2, 3] * 5:
        X = rng.random((60, dimensions))
        r = np.sqrt(5) * np.linalg.norm((X[:, None] - X) / (0.25 * dimensions), axis=-1)
        C = (1 + r + r**2 / 3) * np.exp(-r) + 0.2**2 * np.eye(60)
        y = 5 + np.linalg.cholesky(C) @ rng.normal(size=60)
        plain += chosen(pd.DataFrame(X).add_prefix("x").assign(y=y))[1].startswith("The plain")
    assert plain >= 12


@pytest.mark.parametrize("make", [monthly, additive, doses, subjects])
def test_the_choice_ignores_units_and_order(rng, make):
    frame = make(rng)
    changed = frame.sample(frac=1, random_state=1).iloc[:, ::-1]
    for name in changed.select_dtypes(float):
        changed[name] = changed[name] * rng.choice([1e-3, 37.7])
    assert chosen(changed)[1].split(". On ")[0] == chosen(frame)[1].split(". On ")[0]


@pytest.mark.parametrize("make", [monthly, subjects])
def test_the_chosen_model_is_code_that_fits_it_again(rng, make, tmp_path):
    frame = make(rng)
    options = {"seed": 1, "draws": 20, "chains": 2, "cores": 1}
    with warnings.catch_warnings(action="ignore", category=bg.ConvergenceWarning):
        fit = bg.fit(frame, "y", **options)
        again = eval(repr(fit.gp), {name: getattr(bg, name) for name in dir(bg)})
        assert again == fit.gp
        assert_array_equal(again.fit(frame, "y", **options).posterior.beta, fit.posterior.beta)
    fit.save(tmp_path / "fit.nc")
    for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.gp == fit.gp and copy.notes == fit.notes


def test_columns_may_have_the_names_of_terms(rng):
    frame = monthly(rng).assign(trend=rng.choice(["u", "v"], 96), year=rng.choice(["p", "q"], 96))
    assert {"trend", "trend_2", "year", "year_2"} <= names(chosen(frame)[0])


def test_a_named_solver_gets_a_model_that_it_takes(rng):
    frame = monthly(rng).assign(price=rng.random(96))
    frame["y"] += 4 * frame.price
    with pytest.warns(bg.ConvergenceWarning):
        fit = bg.fit(frame, "y", solver="statespace", draws=10, seed=1)
    assert fit.solver == "statespace" and "trend" in fit.components


def test_a_large_study_is_sampled_by_whole_subjects(rng):
    subject, visit = np.divmod(np.arange(4000), 8)
    y = visit * rng.normal(1, 0.4, 500)[subject] + rng.normal(size=4000)
    frame = pd.DataFrame({"id": subject, "visit": visit + rng.random(4000), "y": y})
    assert " for each 'id'" in chosen(frame.astype({"id": "category"}))[1]


def test_past_the_limit_the_choice_is_only_offered(rng, monkeypatch):
    monkeypatch.setattr(choose, "MOST_ROWS", 50)
    written, why = chosen(monthly(rng))
    assert not names(written) and "Trend('date'" in why


def test_the_evidence_is_close_to_quadrature(rng):
    frame = curve(rng, lambda f, x: f + rng.normal(0, 0.3, len(f)), rows=40)
    density = density_of(bg.GP(bg.Matern52(amplitude=1)), frame)
    axis = np.linspace(-4, 4, 81)
    grid = density.centre + density.spread * np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    exact = logsumexp(density.values(grid)) + np.log(density.spread * 0.1).sum()
    assert_allclose(climb(density.likelihood, fresh=2).log_evidence, exact, atol=0.15)


def test_the_default_forecasts_co2():
    data = bg.mauna_loa().tail(300)
    past, future = data[:-120], data[-120:]
    forecast = bg.fit(past, "co2", seed=1).forecast(120)
    low, high = forecast.interval(0.95)
    assert np.mean((low < future.co2) & (future.co2 < high)) > 0.9
    assert np.sqrt(np.mean((forecast.mean - future.co2) ** 2)) < 3


def shops(rng, count, days):
    shop, day = np.divmod(np.arange(count * days), days)
    y = np.array([3, 9, 1, 6, -4, 2])[shop] + np.sin(2 * np.pi * day / 7) + day / 50
    dates = pd.date_range("2020-01-01", periods=days)[day]
    return pd.DataFrame({"date": dates, "shop": shop + 1, "y": y + rng.normal(0, 0.3, len(y))})


def test_a_large_panel_with_numbered_series_stays_a_series(rng, monkeypatch):
    monkeypatch.setattr(survey, "MOST_TABLE_ROWS", 150)
    written, why = chosen(shops(rng, 6, 700))
    assert "'shop' as labels" in why and {"trend", "week"} <= names(written)


def test_a_named_solver_is_not_sent_back_to_a_plain_model_that_it_refuses(rng):
    price = rng.uniform(0, 6, 96)
    frame = {"date": MONTHS, "price": price, "y": np.sin(price) + rng.normal(0, 0.2, 96)}
    assert has_state_form(bg.GP().resolve(frame, "y", "statespace")[0])


def test_years_stay_a_quantity_even_if_each_has_its_own_level(rng):
    year, x = rng.integers(0, 12, 100), rng.random(100)
    y = rng.normal(0, 2, 12)[year] * (1 + x) + rng.normal(0, 0.3, 100)
    assert "as labels" in chosen({"year": 10 + year, "x": x, "y": y})[1]
    assert "as labels" not in chosen({"year": 2010 + year, "x": x, "y": y})[1]


def test_a_forecast_starts_from_a_new_level_but_not_from_a_spike(rng):
    t, noise = np.arange(60), rng.normal(0, 0.2, 60)
    fit = bg.fit({"date": MONTHS[:60], "y": 10 + 5 * (t > 55) + noise}, "y", seed=1)
    assert abs(fit.forecast(1).mean[0] - 15) < 1
    written, _ = chosen({"date": MONTHS[:60], "y": 10 + 5 * (t == 30) + noise})
    assert written.family == bg.StudentT()


@pytest.mark.parametrize(("seed", "number"), [(1, 13), (2, 8), (2, 61)])
def test_an_even_design_that_goes_nowhere_is_predicted_as_by_the_plain_model(seed, number):
    """A trend guesses poorly between these points, and a transform denies the last any below 0."""
    design = no_harm.DESIGNS[number % len(no_harm.DESIGNS)]
    train, test = no_harm.drawn(design, np.random.default_rng([seed, number]))
    own, plain = (
        gp.fit(train, "y", seed=1).predict_y(test).log_density(test.y).mean()
        for gp in (bg.GP(), bg.GP(bg.Matern52()))
    )
    assert own > plain - 0.05


def test_a_measurement_whose_variance_is_its_mean_by_chance_is_not_a_count(rng):
    frame = pd.DataFrame({"x": rng.random(45), "y": np.round(rng.normal(58, 58**0.5, 45))})
    assert chosen(frame)[0].family is None
