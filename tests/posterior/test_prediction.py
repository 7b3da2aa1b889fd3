import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesgp as bg
from bayesgp.model.families import Given, Marginals
from bayesgp.prediction import conditionals
from bayesgp.prediction.mixture import Mixture
from tests import oracle
from tests.cases import fixed

NEW = np.array([-1.0, 2, 5, 5.3, 13])


@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(0, 4), st.floats(1e-9, 1 - 1e-9))
def test_quantiles_solve_any_mixtures_distribution_function(seed, count, unevenness, q):
    rng = np.random.default_rng(seed)
    means, sds = (
        rng.standard_cauchy((count, 6)),
        np.exp(unevenness * rng.uniform(-1, 1, (count, 6))),
    )
    blocks = [
        Marginals(bg.Normal(), means[i : i + 7], sds[i : i + 7] ** 2, Given())
        for i in range(0, count, 7)
    ]
    weights = rng.dirichlet(np.ones(count))
    shares = np.split(weights, range(7, count, 7))
    mixture = Mixture(bg.Normal(), lambda summary: map(summary, blocks, shares))
    (x,) = mixture.quantiles(np.array([q]))
    assert_allclose(weights @ stats.norm(means, sds).cdf(x), q, rtol=1e-6)
    assert_allclose(mixture.above(x), 1 - q, rtol=1e-6)
    mean = weights @ means
    moments = [mean, weights @ sds**2, weights @ (means - mean) ** 2]
    assert_allclose(mixture.moments, moments, atol=1e-12)
    density = weights @ stats.norm(means, sds).pdf(means[0])
    assert_allclose(mixture.log_density(means[0]), np.log(density))


def test_a_prediction_is_the_mixture_of_textbook_conditionals(wave, wave_fit):
    draws = wave_fit.posterior.stack(sample=("chain", "draw")).isel(sample=slice(None, None, 5))
    x, level, means, covariances = np.concatenate([wave.x, NEW]), 100 * wave.y.var(ddof=0), [], []
    for amplitude, lengthscale, sd in zip(
        draws.amplitude.values, draws.lengthscale.values, draws.noise_sd.values, strict=True
    ):
        K = amplitude**2 * oracle.matern52(oracle.distances(x, x, lengthscale)) + level
        mean, covariance = oracle.conditional(
            K[:40, :40], K[:40, 40:], K[40:, 40:], sd**2, wave.y - wave.y.mean()
        )
        means.append(mean + wave.y.mean())
        covariances.append(covariance + sd**2 * np.eye(5))
    normals = stats.norm(means, np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)))
    prediction, y = wave_fit.predict_y(NEW, draws=400), np.array([4, 6, 4, 9, 5])
    assert_allclose(prediction.mean, np.mean(means, axis=0))
    assert_allclose(
        prediction.cov(),
        np.mean(covariances, axis=0) + np.cov(means, rowvar=False, ddof=0),
        atol=1e-9,
    )
    assert_allclose(prediction.log_density(y), np.log(normals.pdf(y).mean(axis=0)))
    assert_allclose(prediction.prob_above(y), normals.sf(y).mean(axis=0))
    assert_allclose(normals.cdf(prediction.interval(0.9)[1]).mean(axis=0), 0.95)
    parts = prediction.variance_parts()
    assert_allclose(parts.sum(axis=1), prediction.sd**2)
    assert_allclose(parts.hyperparameters, np.var(means, axis=0))
    assert_allclose(parts.noise, float((draws.noise_sd**2).mean()))


def test_the_plug_in_variance_is_that_at_the_best_fitting_draw(wave, wave_fit):
    draws, z = (
        wave_fit.posterior.stack(sample=("chain", "draw")),
        (wave.y - wave.y.mean()).to_numpy(),
    )
    values = list(
        zip(draws.amplitude.values, draws.lengthscale.values, draws.noise_sd.values, strict=True)
    )
    amplitude, lengthscale, sd = max(
        values,
        key=lambda v: oracle.log_likelihood(
            v[0] ** 2 * oracle.matern52(oracle.distances(wave.x, wave.x, v[1])) + 100 * z.var(),
            v[2] ** 2,
            z,
        ),
    )
    best = fixed(bg.Matern52(lengthscale=lengthscale, amplitude=amplitude), sd, "constant").fit(
        wave, "y"
    )
    assert_allclose(
        wave_fit.predict_y(NEW).variance_parts(plug_in=True).plug_in, best.predict_y(NEW).sd ** 2
    )


def test_joint_draws_match_the_moments_and_repeat_with_a_seed(wave_fit):
    prediction = wave_fit.predict_y(NEW)
    draws, scale = prediction.draws(40_000, seed=0), np.outer(prediction.sd, prediction.sd)
    assert_allclose((draws.mean(axis=0) - prediction.mean) / prediction.sd, 0, atol=0.025)
    assert_allclose(np.cov(draws.T) / scale, prediction.cov() / scale, atol=0.05)
    assert_array_equal(prediction.draws(3, seed=1), prediction.draws(3, seed=1))


@pytest.mark.parametrize("prob", [0.5, 0.95])
def test_a_band_holds_its_share_of_whole_curves(wave_fit, prob):
    prediction = wave_fit.predict(np.linspace(-1, 12, 60))
    (lower, upper), curves = prediction.band(prob), prediction.draws(10_000, seed=7)
    held = ((lower <= curves) & (curves <= upper)).all(axis=1).mean()
    assert held == pytest.approx(prob, abs=4 * np.sqrt(prob * (1 - prob) * (1 / 8000 + 1 / 10_000)))


@pytest.mark.parametrize("held", [600, 1])
def test_chunks_and_streams_change_nothing(wave_fit, held, monkeypatch):
    def results():
        p = wave_fit.predict_y(np.linspace(0, 12, 70).round(), draws=12)
        return [*p.interval(), p.mean, p.sd, p.log_density(np.arange(70) / 9), p.prob_above(5)]

    expected = results()
    monkeypatch.setattr(conditionals, "HELD", held)
    assert_allclose(results(), expected, rtol=1e-9)


def test_known_errors_are_added_only_where_they_are_given(wave):
    gp = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.3, known_sd="sd"))
    fit = gp.fit(wave.assign(sd=0.1), "y")
    assert_allclose(fit.predict_y({"x": [1]}).variance_parts().noise, 0.09)
    with_errors = fit.predict_y({"x": [1, 1], "sd": [0, 0.4]})
    assert_allclose(with_errors.variance_parts().noise, [0.09, 0.25])
    assert list(with_errors.to_dataframe().columns[:4]) == ["x", "sd_input", "mean", "sd"]
    assert len(fit.predict({"x": [1], "sd": [np.nan]}).mean) == 1


def test_changing_noise_is_recovered_and_is_flat_beyond_the_data():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    gp = bg.GP(bg.Matern52(), noise=bg.Noise(varies_with="x0"))
    fit = gp.fit(x, np.sin(5 * x) + rng.normal(0, 0.05 * 20**x), seed=1)
    sd = np.sqrt(fit.predict_y([0.1, 0.5, 0.9, 1, 5]).variance_parts().noise.to_numpy())
    assert_allclose(sd[:3], 0.05 * 20 ** np.array([0.1, 0.5, 0.9]), rtol=0.35)
    assert sd[3] == sd[4]


def test_tables_keep_the_inputs_and_mark_extrapolation(seasons_fit):
    new = pd.DataFrame(
        {"date": pd.to_datetime(["2004-01-01", "2009-02-01", "2012-01-01"]), "other": 1},
        index=list("abc"),
    )
    prediction = seasons_fit.predict(new)
    frame = prediction.to_dataframe(0.8)
    assert list(frame) == ["date", "mean", "sd", "lower_80", "upper_80", "extrapolation"]
    assert frame.extrapolation.to_dict() == {"a": False, "b": False, "c": True}
    assert_array_equal(prediction.to_xarray()["upper_95"], prediction.interval()[1])


def test_an_empty_corner_and_a_new_label_are_extrapolation():
    x = np.linspace(0, 1, 50)
    kernel = bg.RBF(["a", "b"], lengthscale=1, amplitude=1) + bg.Group("g", amplitude=1)
    fit = fixed(kernel).fit({"a": x, "b": x, "g": ["p", "q"] * 25}, x)
    assert fit.predict(
        {"a": [0.5, 0.9, 0.5], "b": [0.52, 0.1, 0.5], "g": list("ppr")}
    ).extrapolation.tolist() == [False, True, True]


def test_results_pickle_and_cannot_be_spoilt_by_their_reader(wave_fit):
    prediction = wave_fit.component("matern52").predict(NEW)
    expected = prediction.mean.copy()
    prediction.mean[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(prediction)).mean, expected)
    assert pickle.loads(pickle.dumps(wave_fit)).posterior.identical(wave_fit.posterior)


@pytest.mark.parametrize(
    "ask",
    [
        lambda p: p.interval(95),
        lambda p: p.quantile(0),
        lambda p: p.log_density([1, 2]),
        lambda p: p.prob_above(np.nan),
        lambda p: p.draws(0),
        lambda p: p.draws(10**11),
    ],
)
def test_bad_questions_are_input_errors(wave_fit, ask):
    with pytest.raises(bg.InputError):
        ask(wave_fit.predict(NEW))


def test_mean_coefficients_have_the_textbook_posterior(wave):
    gp = bg.GP(
        bg.RBF(lengthscale=1, amplitude=bg.between(0.9999, 1.0001)),
        mean=["x"],
        noise=bg.Noise(sd=0.2),
    )
    table = gp.fit(wave, "y", seed=1).summary().loc[["intercept", "slope_x"]]
    H = np.column_stack([np.ones(40), wave.x - wave.x.mean()])
    P = np.linalg.inv(oracle.rbf(oracle.distances(wave.x, wave.x, 1)) + 0.04 * np.eye(40))
    covariance = np.linalg.inv(
        H.T @ P @ H + np.diag([1, wave.x.var(ddof=0)]) / (100 * wave.y.var(ddof=0))
    )
    mean = covariance @ H.T @ P @ (wave.y - wave.y.mean()) + [wave.y.mean(), 0]
    assert (np.abs(table["mean"] - mean) < 4 * table.mcse_mean).all()
    assert_allclose(table.sd, np.sqrt(covariance.diagonal()), rtol=0.06)


def test_with_everything_fixed_the_summary_lists_the_values(wave):
    fit = fixed(bg.RBF(lengthscale=2, amplitude=3), sd=0.5).fit(wave, "y")
    assert fit.summary()["mean"].to_dict() == {
        "amplitude": 3,
        "lengthscale": 2,
        "noise_sd": 0.5,
        "beta": 4,
    }
    assert dict(fit.posterior.sizes) == {"chain": 1, "draw": 1}


def test_with_everything_fixed_the_coefficients_keep_their_uncertainty(wave):
    fit = fixed(bg.RBF(lengthscale=1, amplitude=1), mean=["x"]).fit(wave, "y")
    slope, row = fit.component("mean").derivative("x").predict([0]), fit.summary().loc["slope_x"]
    assert_allclose(
        row[["mean", "sd", "eti95_ub"]], [*slope.mean, *slope.sd, *slope.interval()[1]], rtol=1e-3
    )


def test_a_group_is_extrapolated_beyond_its_own_range():
    frame = {"t": [0, 5, 10, 0, 1], "g": list("aaabb")}
    fit = fixed(bg.RBF("t", lengthscale=1, amplitude=1) * bg.Group("g")).fit(frame, np.arange(5))
    assert fit.predict({"t": [9, 9, 1], "g": list("abb")}).extrapolation.tolist() == [
        False,
        True,
        False,
    ]


def test_one_row_of_a_table_is_one_point(wave, wave_fit):
    assert wave_fit.predict(wave.iloc[3]).mean.tolist() == wave_fit.predict(wave[3:4]).mean.tolist()


def test_f_and_y_at_the_same_points_share_their_factorisations(wave, monkeypatch):
    fit, calls = bg.GP(bg.Matern52()).fit(wave, "y", seed=1), []
    alone = fit.predict_y([1, 2, 2]).sd
    factorise = fit._draws.likelihood.solver.factorise
    monkeypatch.setattr(
        fit._draws.likelihood.solver, "factorise", lambda *a: calls.append(1) or factorise(*a)
    )
    f = fit.predict([1, 2, 2])
    assert (f.sd < alone).all()
    assert_allclose(fit.predict_y([2, 1]).sd, alone[1::-1], rtol=1e-12)
    assert len(calls) == (count := len(f._source.selection))
    assert not np.allclose(fit.derivative("x").predict([1, 2, 2]).mean, f.mean)
    assert len(calls) == 2 * count
