"""A mean of the user's own, against linear algebra and quadrature."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.inference.any_prior import any_prior
from bayesgp.inference.closed_priors import closed_prior
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.shear import ShearedPrior
from tests.means import waves
from tests.means.waves import KERNEL, NOISE, QUIETLY, normal, sine, table, wave

FRAME = table()
NEW = pd.DataFrame({"t": [-1.0, 7.3, 20.1, 33.0]})
FREE = wave(
    height=normal(0, 3), period=bg.between(2, 9), phase=bg.Prior("Uniform", lower=-3, upper=3)
)


def fitted(mean, frame=FRAME, **options):
    return bg.GP(KERNEL, mean=mean, noise=NOISE).fit(frame, "y", **QUIETLY | options)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_an_unknown_height_has_its_normal_posterior(solver):
    fit = fitted(wave(height=normal(-1, 2)), solver=solver)
    H = sine(FRAME, 1, 3.7, 1).to_numpy()[:, None]
    (mean,), ((variance,),) = waves.linear_posterior(FRAME, H, np.array([-1.0]), [2])
    row = fit.summary().loc["height"]
    assert abs(row["mean"] - mean) < 4 * row["mcse_mean"]
    assert abs(row["sd"] - variance**0.5) < 4 * row["mcse_sd"]
    assert list(fit.summary().index) == ["height"]  # A function on its own has no intercept.


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_values_slopes_and_integrals_add_the_function_to_a_fit_of_the_rest(solver):
    fit = fitted(wave(), solver=solver)
    rest = fitted("zero", FRAME.assign(y=FRAME.y - sine(FRAME, 1.5, 3.7, 1)), solver=solver)
    rate = 2 * np.pi / 3.7
    for order in range(3):
        own = sine(NEW, 1.5 * rate**order, 3.7, 1 + order * np.pi / 2)
        assert_allclose(fit.predict(NEW).mean, rest.predict(NEW).mean + own, atol=1e-6)
        assert_allclose(fit.predict(NEW).sd, rest.predict(NEW).sd)
        if order == 0:
            area = 1.5 / rate * (np.cos(2 * rate + 1) - np.cos(27 * rate + 1))
            ours, theirs = fit.integral("t", 2, 27), rest.integral("t", 2, 27)
            assert_allclose(ours.mean, theirs.mean + area, atol=0.01 * ours.sd[0])
            assert_allclose(fit.loo().elpd, rest.loo().elpd)
        if order < 2:
            fit, rest = fit.derivative("t"), rest.derivative("t")


def test_components_sum_to_the_whole_and_the_mean_holds_the_function():
    fit = fitted([wave()])
    parts = {name: fit.component(name).predict(FRAME).mean for name in fit.components}
    assert_allclose(sum(parts.values()), fit.predict(FRAME).mean)
    assert abs(parts["matern52"].mean()) < 1e-9
    assert np.ptp(parts["mean"] - sine(FRAME, 1.5, 3.7, 1)) < 1e-9


@pytest.mark.parametrize("lowest", [0.0, 1e-4])
def test_slopes_of_a_dose_response_curve_are_right_down_to_the_lowest_dose(lowest):
    dose = np.append(lowest, np.geomspace(1e-3, 1e3, 30))
    frame = FRAME[:31].assign(dose=dose)
    shape, slope = (
        (lambda x: np.sqrt(x) ** 4 / 1e6, 2 * dose / 1e6) if not lowest else (np.log, 1 / dose)
    )
    fit = fitted(bg.Function(lambda X: shape(X["dose"])), frame)
    assert_allclose(fit.derivative("dose").predict(frame).mean, slope, rtol=1e-5, atol=1e-12)


@settings(max_examples=12)
@given(
    st.sampled_from(["dense", "statespace", "vecchia"]),
    st.sampled_from([0.0, 19_000.0]),
    st.booleans(),
    st.integers(0, 2**31),
)
def test_the_density_and_its_gradient_match_a_plain_normal(solver, origin, repeats, seed):
    rng, frame = np.random.default_rng(seed), table(20, seed)
    frame = frame.assign(t=origin + (frame.t.round() if repeats else frame.t))
    model, data, _ = bg.GP(KERNEL, mean=FREE, noise=NOISE).resolve(frame, "y")
    likelihood, prior = Likelihood(model, data.X, data.y, solver), Hyperprior(model)
    thetas = prior.theta(prior.draw(3, rng))
    errors = stats.multivariate_normal(cov=waves.noisy_covariance(frame))

    def true(values):
        return errors.logpdf(frame.y - sine(frame, *values))

    assert_allclose(likelihood.values(thetas), [true(theta[:3]) for theta in thetas], rtol=1e-6)
    steps, here = np.diag([1e-4, 1e-3 / (30 + origin), 1e-4]), thetas[0, :3]
    slopes = [(true(here + step) - true(here - step)) / (2 * step.sum()) for step in steps]
    gradient = likelihood.value_and_gradient(thetas[0])[1][:3]
    size = np.abs(true(here)) * np.array([1, 30 + origin, 1])
    assert_allclose(gradient / size, slopes / size, atol=1e-4)


@pytest.mark.parametrize(
    "prior",
    [bg.Prior("Uniform", lower=-2, upper=5), bg.Prior("HalfNormal", sigma=3)],
    ids=repr,
)
def test_closed_priors_equal_those_of_pymc(prior):
    ours, theirs, u = closed_prior(prior, True), any_prior(prior, True), np.linspace(-9, 3, 13)
    for method in ("value", "log_density", "slopes"):
        assert_allclose(getattr(ours, method)(u), getattr(theirs, method)(u), atol=1e-12)
    assert_allclose(ours.unconstrained(ours.value(u)), u, atol=1e-9)
    draws = (each.draw(4000, np.random.default_rng(0)) for each in (ours, theirs))
    assert stats.ks_2samp(*draws).pvalue > 0.001


def test_a_prior_from_pymc_gives_a_parameter_its_sign():
    heavy, skewed = bg.Prior("StudentT", nu=3, mu=0, sigma=2), bg.Prior("Gamma", alpha=9, beta=2)
    model = bg.GP(KERNEL, mean=wave(height=heavy, period=skewed)).resolve(FRAME, "y")[0]
    assert model.signed[:2].tolist() == [True, False]
    prior = Hyperprior(model)
    assert prior.theta(prior.draw(50, np.random.default_rng(0)))[:, 0].min() < 0


def responses(family, f, rng):
    match family:
        case bg.Poisson():
            return rng.poisson(np.exp(1 + f / 2))
        case bg.Bernoulli():
            return rng.random(len(f)) < 1 / (1 + np.exp(-f))
        case bg.StudentT():
            return f + 0.2 * rng.standard_t(2, len(f))
    return np.exp(f / 3 + rng.normal(0, 0.1, len(f)))


@pytest.mark.parametrize(
    "family", [bg.Poisson(), bg.Bernoulli(), bg.StudentT(3), bg.Normal("boxcox")], ids=repr
)
def test_in_any_family_a_sampled_slope_equals_one_that_is_integrated_out(family):
    frame = FRAME.assign(s=sine(FRAME, 1, 3.7, 1))
    frame = frame.assign(y=responses(family, frame.y.to_numpy(), np.random.default_rng(2)))
    centre, prior = frame.s.mean(), normal(0.5, 2)
    own = [bg.Function(lambda X, slope_s: slope_s * (X["s"] - centre), slope_s=prior)]
    gp = bg.GP(KERNEL, noise=NOISE if family.has_noise else None, family=family)
    fits = [replace(gp, mean=mean).fit(frame, "y", **QUIETLY) for mean in (own, {"s": prior})]
    ours, theirs = (fit.summary().loc["slope_s"] for fit in fits)
    for name in ("mean", "sd"):
        error = np.hypot(ours[f"mcse_{name}"], theirs[f"mcse_{name}"])
        assert abs(ours[name] - theirs[name]) < 4 * error
    first, second = (fit.link.predict(frame[:9]) for fit in fits)
    assert (np.abs(first.mean - second.mean) < 0.3 * second.sd).all()


def test_a_free_period_and_phase_equal_quadrature():
    fit = fitted(wave(period=bg.between(0.5, 30), phase=bg.Prior("Uniform", lower=-3, upper=3)))
    period, phase = np.meshgrid(np.linspace(3.65, 3.75, 90), np.linspace(0.5, 1.5, 90))
    gaps = FRAME.y.values - sine({"t": FRAME.t.values}, 1.5, period[..., None], phase[..., None])
    density = stats.multivariate_normal(cov=waves.noisy_covariance(FRAME)).pdf(gaps)
    density *= stats.lognorm(np.log(60) / 3.92, scale=15**0.5).pdf(period)
    for name, grid in {"period": period, "phase": phase}.items():
        mean, row = np.average(grid, weights=density), fit.summary().loc[name]
        assert abs(row["mean"] - mean) < 4 * row["mcse_mean"]
        sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
        assert abs(row["sd"] - sd) < 4 * row["mcse_sd"]


@pytest.mark.parametrize("written_as", ["period", "frequency"])
def test_a_cycle_far_below_the_gaps_is_found_under_a_larger_curve(written_as):
    rng = np.random.default_rng(3)
    t = np.sort(rng.choice(700, 80, replace=False)) + rng.uniform(-0.15, 0.15, 80)
    y = sine({"t": t}, 0.5, 0.567, 2) + 4 * np.sin(t / 60) + rng.normal(0, 0.1, 80)
    power = 1 if written_as == "period" else -1
    mean = bg.Function(
        lambda X, height, cycle, phase: sine(X, height, cycle**power, phase),
        height=bg.between(0.1, 10),
        cycle=bg.between(*sorted([0.3**power, 100**power])),
        phase=bg.Prior("Uniform", lower=0, upper=2 * np.pi),
    )
    fit = bg.GP(bg.Matern52(), mean=mean).fit({"t": t}, y, **QUIETLY)
    assert np.abs(fit.posterior["cycle"].values ** power - 0.567).max() < 1e-4
    assert abs(fit.posterior["phase"].median() - 2) < 0.3


def test_a_distant_origin_of_time_leaves_the_period_as_it_is():
    mean = wave(period=bg.between(1, 20), phase=bg.Prior("Uniform", lower=-np.pi, upper=np.pi))
    near, far = (
        fitted(mean, FRAME.assign(t=FRAME.t + origin)).summary().loc["period"]
        for origin in (0, 19_000)
    )
    for name in ("mean", "sd"):
        assert abs(near[name] - far[name]) < 4 * np.hypot(near[f"mcse_{name}"], far[f"mcse_{name}"])


def test_sheared_coordinates_keep_the_density_and_have_its_gradient():
    model, data, _ = bg.GP(KERNEL, mean=FREE, noise=NOISE).resolve(FRAME, "y")
    likelihood, plain = Likelihood(model, data.X, data.y, "dense"), Hyperprior(model)
    prior = ShearedPrior(plain, 1, np.array([2]), np.array([0.1]), np.array([1.0]))
    density, u = Density(prior, likelihood), prior.draw(1, np.random.default_rng(0))
    assert_allclose(prior.unconstrained(prior.theta(u)), u)
    same = Density(plain, likelihood).values(plain.unconstrained(prior.theta(u)))
    assert_allclose(density.values(u), same)
    steps = 1e-6 * np.eye(3)
    slopes = (density.values(u + steps) - density.values(u - steps)) / 2e-6
    assert_allclose(density.gradients(u)[1][0], slopes, rtol=1e-5)


def test_a_strong_signal_does_not_inflate_the_default_priors():
    def noise_and_amplitude(height):
        frame = FRAME.assign(y=FRAME.y + sine(FRAME, height, 3.7, 1))
        free = wave(height=normal(0, 1e4), period=bg.between(1, 20), phase=normal(0, 2))
        model = bg.GP(bg.Matern52("t"), mean=[free]).resolve(frame, "y")[0]
        return model.noise.beta.keywords[0][1], model.kernel.amplitude.keywords[0][1]

    assert_allclose(noise_and_amplitude(6700), noise_and_amplitude(0), atol=0.05)


def test_columns_reach_the_function_as_numbers_days_and_labels():
    frame = FRAME.assign(
        date=pd.Timestamp("1970-01-11") + pd.to_timedelta(np.arange(60), "D"),
        batch=pd.Categorical(np.resize([7, 12], 60)),
        unused=np.nan,
    )
    frame.loc[3, "date"] = pd.NaT

    def shifts(X, size, terms):
        return sum(X["date"] + size * (X["g"] == "B") + (X["batch"] == 12) for _ in range(terms))

    with pytest.warns(bg.DataWarning, match="1 in 'date'"):
        fit = fitted(bg.Function(shifts, size=100, terms=2), frame)
    mean = fit.component("mean")
    assert mean.columns == ["g", "date", "batch"]
    assert_allclose(np.diff(mean.predict(frame[:3]).mean), [2 * 102, 0], atol=1e-8)
    with pytest.raises(bg.InputError, match="not in the training"):
        _ = fit.predict(frame[:1].assign(g="new")).mean


def test_the_users_names_are_kept_unless_they_are_taken():
    def line(X, amplitude, beta):
        return amplitude + beta * X["t"]

    both = [bg.Function(line, amplitude=normal(0, 1), beta=0), wave(), wave()]
    labels = bg.GP(bg.Matern52("t"), mean=both).resolve(FRAME, "y")[0].labels
    assert labels[:3] == ["amplitude", "line_beta", "sine_height"]
    assert {"sine_2_height", "matern52_amplitude", "beta"} < set(labels)
    fit = fitted(bg.Function(line, amplitude=1, beta=0))
    assert "beta is reported as mean_beta" in fit.notes[0]


def test_a_prior_that_holds_a_parameter_back_is_a_finding():
    findings = fitted(wave(height=normal(0, 0.05))).diagnose().findings
    assert any("height" in f.message for f in findings if f.code == "prior_data_conflict")


def test_prior_curves_hold_the_function():
    gp = bg.GP(replace(KERNEL, amplitude=1e-6), mean=wave(height=normal(4, 0.5)))
    heights = gp.sample_prior(FRAME, "y", draws=300, seed=1) / sine(FRAME, 1, 3.7, 1).to_numpy()
    assert np.ptp(heights, axis=1).max() < 0.01
    assert stats.kstest(heights[:, 0], stats.norm(4, 0.5).cdf).pvalue > 0.001


def test_a_lambda_goes_through_pickle():
    fit = fitted(bg.Function(lambda X, a: a * np.cos(X["t"]), a=2))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(NEW).mean, fit.predict(NEW).mean)


def test_the_sampler_sees_a_failure_as_a_zero_density():
    def root(X, height):
        assert height > -20, "far in the tails"
        return np.sqrt(height + 10) * X["t"]

    gp = bg.GP(KERNEL, mean=bg.Function(root, height=normal(0, 1)), noise=NOISE)
    model, data, _ = gp.resolve(FRAME, "y")
    density = Density(Hyperprior(model), Likelihood(model, data.X, data.y, "dense"))
    u = np.array([[0.0], [-15], [-30]])
    for values in (density.values(u), density.gradients(u)[0]):
        assert np.isfinite(values[0])
        assert (values[1:] == -np.inf).all()


def test_an_overflow_under_a_wide_prior_is_only_a_bad_fit():
    frame = FRAME.assign(y=FRAME.y + np.exp(0.1 * FRAME.t))

    def growth(X, rate):
        return sine(X, 1.5, 3.7, 1) + np.exp(rate * X["t"])

    fit = fitted(bg.Function(growth, rate=normal(0, 30)), frame)
    assert abs(fit.posterior["rate"].mean() - 0.1) < 0.005


def _stops_working():
    calls = iter(range(700))
    return lambda X, a: (next(calls), a * X["t"])[1]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, a: {}["key"], r"<lambda>\(X, a=0\) raised KeyError"),
        (lambda X, a: X["t"].values, "X.name. is a NumPy array"),
        (lambda X, a: np.log(X["t"] - 1), r"returned NaN in \d+ of 60 rows, first at t = 0"),
        (lambda X, a: np.sqrt(a) * X["t"], r"a=-.*returned NaN"),
        (lambda X, a: X["t"] / 0, "returned infinity"),
        (lambda X, a: X["t"][:, None], r"returned shape \(60, 1\)"),
        (lambda X, a: a, r"returned shape \(\)"),
        (lambda X, a: None, "returned None"),
        (lambda X, a: 1j * X["t"], "complex128 values"),
        (lambda X, a: a * FRAME.t.values, r"returned shape \(60,\)"),
        (lambda X, a: X["time"], r"reads X\['time'\], but the inputs are \['t', 'g'\]"),
        (lambda X, a: X["y"], "The response is not one of them"),
        (lambda X, a: X[:, 0], "one column at a time"),
        (lambda X, a: a * (X["t"] - X["t"].mean()), "another value when it is called with other"),
        (lambda X, a: np.add(X["t"], a, out=X["t"]), "read-only"),
        (lambda X, a: sine(X, a, 3.7, 1) + np.sqrt(1.4 - a) * 0, "posterior reaches values"),
        (_stops_working(), "raised StopIteration"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(bg.InputError, match=message):
        fitted(bg.Function(function, a=normal(0, 0.5)))


def test_a_function_that_fails_at_new_inputs_says_where():
    fit = fitted(bg.Function(lambda X: np.log(X["t"])))
    with pytest.raises(bg.InputError, match="NaN in 1 of 4 rows, first at t = -1"):
        _ = fit.predict(NEW).mean


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bg.Function("sine"), "needs a function"),
        (lambda: bg.Function(sine, height=1, period=2), "missing .* 'phase'"),
        (lambda: wave(speed=1), "unexpected keyword argument 'speed'"),
        (lambda: wave(height=None), "no default prior"),
        (lambda: wave(height=np.nan), "finite number"),
        (lambda: bg.GP(mean=sine), "Wrap a function"),
        (lambda: fitted(wave(height=bg.Prior("Poisson", mu=1))), "not a continuous"),
        (lambda: fitted(wave(height=bg.Prior("Flat"))), "proper prior"),
    ],
)
def test_a_faulty_description_is_refused(make, message):
    with pytest.raises(bg.InputError, match=message):
        make()


@pytest.mark.slow
def test_calibration_passes_with_a_free_period_and_phase():
    mean = wave(height=normal(2, 0.5), period=bg.between(3, 6), phase=normal(0, 0.5))
    gp = bg.GP(KERNEL, mean=mean, noise=NOISE)
    assert bg.calibrate(gp, FRAME[::2], "y", simulations=40, draws=150, **QUIETLY).ok


@pytest.mark.slow
def test_the_chosen_model_leaves_the_cycle_to_the_function():
    rng, t = np.random.default_rng(0), np.arange(120.0)
    y = sine({"t": t}, 1, 12.4, 1) + 2 * np.sin(t / 13) + rng.normal(0, 0.2, 120)
    mean = wave(height=bg.between(0.1, 10), period=bg.between(4, 100), phase=normal(0, 1))
    fit = bg.GP(mean=mean).fit({"t": t}, y, **QUIETLY)
    assert "Periodic" not in repr(fit.gp)
    assert abs(fit.posterior["period"].mean() - 12.4) < 0.05
