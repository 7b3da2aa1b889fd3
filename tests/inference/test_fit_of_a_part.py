"""from_posterior, for a GP that was one part of the user's model."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayesgp as bg
from bayesgp.checks import cross_validation, groups
from bayesgp.fitted import posterior_of
from bayesgp.posterior.cavities import FINE
from tests import oracle
from tests.inference.parts import DATA, GP, WAVE, K, some_draws, with_sine

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::bayesgp.ReliabilityWarning"),
]

NEW, NEW_WAVE = np.array([1.0, 4.0, 4.0, 12.0]), np.array([0.3, -1.0, 2.0, 0.5])
Y = DATA.y.to_numpy()


@pytest.fixture(scope="module")
def draws():
    return some_draws(with_sine())


@pytest.fixture(scope="module", params=["dense", "statespace"])
def fit(draws, request):
    return GP.from_posterior(DATA, "y", draws, solver=request.param)


def each_draw(draws):
    names = ["a", "Y_amplitude", "Y_lengthscale", "Y_noise_sd"]
    return zip(*(draws[name].values.ravel() for name in names), strict=True)


def mixed(means, covariances):
    return np.mean(means, axis=0), np.mean(covariances, axis=0) + np.cov(
        np.transpose(means), ddof=0
    )


def textbook(draws, wave=0.0, noisy=False):
    means, covariances = [], []
    for a, *shape, sd in each_draw(draws):
        blocks = K(DATA.x, DATA.x, *shape), K(DATA.x, NEW, *shape), K(NEW, NEW, *shape)
        mean, covariance = oracle.conditional(*blocks, np.full(20, sd**2), Y - a * WAVE)
        means.append(mean + a * wave)
        covariances.append(covariance + noisy * sd**2 * np.eye(len(NEW)))
    return mixed(means, covariances)


def assert_moments(prediction, expected):
    assert_allclose(prediction.mean, expected[0], atol=1e-7)
    assert_allclose(prediction.sd**2, expected[1].diagonal(), rtol=1e-6)
    assert_allclose(prediction.cov(), expected[1], atol=1e-7)


def test_predictions_take_each_draws_own_offset(fit, draws, monkeypatch):
    assert_moments(fit.predict(NEW), textbook(draws))
    offset = fit.posterior["a"] * xr.DataArray(NEW_WAVE, dims="point")
    for given in (offset, offset.T, offset.values):
        assert_moments(fit.predict(NEW, offset=given), textbook(draws, NEW_WAVE))
    assert_moments(fit.predict(NEW, offset=fit.posterior["a"]), textbook(draws, 1.0))
    assert_allclose(fit.predict(NEW, offset=NEW_WAVE).mean, fit.predict(NEW).mean + NEW_WAVE)

    new, (mean, covariance) = fit.predict_y(NEW, offset=offset), textbook(draws, NEW_WAVE, True)
    assert_moments(new, (mean, covariance))
    assert (abs(new.draws(900, seed=1).mean(axis=0) - mean) < 4 * new.sd / 30).all()
    monkeypatch.setattr("bayesgp.prediction.conditionals.HELD", 10)
    assert_allclose(fit.predict_y(NEW, offset=offset).interval(), new.interval(), atol=1e-5)


def left_out(draws, rows):
    """Return log p(y at `rows` | the others) for each draw."""
    densities = []
    for a, *shape, sd in each_draw(draws):
        C, z = K(DATA.x, DATA.x, *shape) + sd**2 * np.eye(20), Y - a * WAVE
        rest = np.delete(np.arange(20), rows)
        whole = stats.multivariate_normal(cov=C).logpdf(z)
        densities.append(whole - stats.multivariate_normal(cov=C[rest][:, rest]).logpdf(z[rest]))
    return np.array(densities)


def test_cross_validation_is_of_y_with_the_offset(fit, draws, monkeypatch):
    assert_allclose(fit.idata.log_likelihood["Y"][0, :, 5], left_out(draws, [5]), atol=1e-6)
    posterior, expected = posterior_of(fit), logsumexp(left_out(draws, [5])) - np.log(60)
    assert_allclose(cross_validation.leave_each_out(posterior).scores.fitted[5], expected)
    assert_allclose(cross_validation._streamed(posterior, np.arange(60), FINE)[2][5], expected)
    assert not fit.loo().elpd_i.refitted.any()
    for largest in (300, 2):
        monkeypatch.setattr(groups, "_LARGEST_BLOCK", largest)
        scores = groups.leave_groups_out(posterior, np.arange(20) // 4)
        assert_allclose(scores.fitted[1], logsumexp(left_out(draws, [4, 5, 6, 7])) - np.log(60))


def test_with_every_parameter_fixed_the_offset_still_varies():
    gp = bg.GP(bg.Matern52("x", amplitude=1, lengthscale=3), mean="zero", noise=bg.Noise(sd=0.2))
    draws = some_draws(with_sine(gp))
    fit = gp.from_posterior(DATA, "y", draws)
    draws = draws.assign(Y_amplitude=0 * draws.a + 1, Y_lengthscale=0 * draws.a + 3)
    densities = left_out(draws.assign(Y_noise_sd=0 * draws.a + 0.2), [7])
    assert_allclose(fit.idata.log_likelihood["Y"][0, :, 7], densities, atol=1e-6)
    assert_allclose(fit.loo().elpd_i[7], np.log(60) - logsumexp(-densities), atol=0.02)
    assert fit.loo().p > 0.3


def test_the_intercept_is_drawn_given_each_offset():
    gp = replace(GP, mean="constant")
    with pm.Model() as model:
        gp.marginal_likelihood("Y", DATA, "y", offset=pm.Normal("shift", 0, 20))
    posterior = gp.from_posterior(DATA, "y", some_draws(model)).posterior
    assert posterior["intercept"].std() > 15
    assert (posterior["intercept"] + posterior["shift"]).std() < 1


def test_the_users_variables_are_kept_under_their_own_names(tmp_path):
    coords = {"observation": ["p", "q"], "when": pd.date_range("2020", periods=60, tz="UTC")}
    with pm.Model(coords=coords) as model:
        amplitude = pm.Normal("amplitude", 1.5, 0.1)
        pm.Normal("beta", dims="observation")
        pm.Poisson("visits", 3, dims="when")
        pm.Normal("Y_intercept")
        GP.marginal_likelihood("Y", DATA, "y", offset=amplitude * WAVE)
        GP.marginal_likelihood("Z", DATA.x, -DATA.y)
    draws = some_draws(model)
    fit = GP.from_posterior(DATA, "y", draws)
    fit.save(tmp_path / "fit.nc")
    for same in (fit, pickle.loads(pickle.dumps(fit)), bg.load(tmp_path / "fit.nc")):
        for name in ("amplitude", "beta", "visits", "Y_intercept", "Y_amplitude", "Z_amplitude"):
            assert_allclose(same.posterior[name], draws[name])
            assert_allclose(same.idata.posterior[name], draws[name])
        assert_allclose(same.posterior["lengthscale"], draws["Y_lengthscale"])
        assert_allclose(same.predict(NEW).mean, fit.predict(NEW).mean)
        assert_allclose(same.loo().elpd, fit.loo().elpd)
        means = same.summary()["mean"]
        assert_allclose(
            means[["amplitude", "beta[q]"]], [draws.amplitude.mean(), draws.beta[..., 1].mean()]
        )
        assert len(means) < 15
    assert len(fit.summary(var_names=["visits"])) == 60
    assert "beta[p]" in repr(fit)
    other = GP.from_posterior(DATA.x, -DATA.y, draws, name="Z")
    assert_allclose(other.posterior["lengthscale"], draws["Z_lengthscale"])
    assert other.predict_y(NEW).sd.min() > 0.18


def test_a_variable_of_the_users_that_has_not_converged_counts():
    with with_sine() as model:
        pm.Normal("stuck")
    draws = some_draws(model, 1500)
    assert GP.from_posterior(DATA, "y", draws).converged
    with pytest.warns(bg.ConvergenceWarning, match="stuck"):
        GP.from_posterior(DATA, "y", draws.assign(stuck=draws.stuck + draws.draw))


def test_plots_and_the_report_show_y_less_the_offset(draws, tmp_path):
    fit = GP.from_posterior(DATA, "y", draws)
    (dots,) = (line for line in fit.plot().axes[0].lines if line.get_label().startswith("observed"))
    assert_allclose(np.sort(dots.get_ydata()), np.sort(Y - draws.a.values.mean() * WAVE))
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "larger PyMC model" in page
    assert "gp.fit(" not in page
    assert set(fit.sensitivity().index) >= {"amplitude", "lengthscale"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict_y(NEW), "offset="),
        (lambda fit: fit.forecast(3), "offset="),
        (lambda fit: fit.backtest(2), "needs the whole model"),
        (lambda fit: fit.predict(NEW, offset=WAVE), "one for each of the 4 rows"),
        (lambda fit: fit.predict(NEW, offset=fit.posterior.a[:, :9]), "each chain, draw and row"),
        (lambda fit: fit.predict(NEW, offset=np.nan), "missing"),
        (lambda fit: GP.from_posterior(DATA, "y", fit.posterior), "inside a larger model"),
    ],
)
def test_what_needs_the_users_model_is_refused(draws, call, message):
    with pytest.raises(bg.InputError, match=message):
        call(GP.from_posterior(DATA, "y", draws))


@pytest.mark.parametrize(
    ("gp", "frame", "name", "dropped", "message"),
    [
        (GP, DATA.assign(x=2 * DATA.x), "Y", [], "other inputs"),
        (GP, DATA.assign(y=Y[::-1]), "Y", [], "other responses"),
        (GP, DATA[::-1], "Y", [], "another order"),
        (replace(GP, mean="constant"), DATA, "Y", [], "another mean"),
        (replace(GP, kernel=bg.RBF("x")), DATA, "Y", [], "another kernel"),
        (GP, DATA, "Z", [], r"one of \['Y'\]"),
        (GP, DATA, "Y", ["Y_offset"], "no variable 'Y_offset'"),
        (GP, DATA, "Y", ["Y_fingerprint", "Y_bayesgp_model"], "keep every variable"),
    ],
)
def test_draws_of_another_model_are_refused(draws, gp, frame, name, dropped, message):
    with pytest.raises(bg.InputError, match=message):
        gp.from_posterior(frame, "y", draws.drop_vars(dropped), name=name)


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_a_latent_f_is_predicted_from_its_draws(solver, tmp_path):
    gp = replace(GP, kernel=replace(GP.kernel, lengthscale=bg.between(0.5, 1)))
    with pm.Model() as model:
        gp.prior("rate", DATA, solver=solver)
    draws = some_draws(model)
    gp.from_posterior(DATA, "y", draws, name="rate", solver=solver).save(tmp_path / "fit.nc")
    fit, results = bg.load(tmp_path / "fit.nc"), []
    x, rows = np.unique(DATA.x, return_index=True)
    for f, *shape in zip(
        *(draws[k][0].values for k in ("rate", "rate_amplitude", "rate_lengthscale")), strict=True
    ):
        blocks = K(x, x, *shape), K(x, NEW, *shape), K(NEW, NEW, *shape)
        results.append(oracle.conditional(*blocks, np.full(19, 1e-8 * shape[0] ** 2), f[rows]))
    assert_moments(fit.predict(NEW), mixed(*zip(*results, strict=True)))
    assert_allclose(fit.idata.posterior["rate"], draws["rate"])
    assert list(fit.summary().index) == ["amplitude", "lengthscale"]
    assert (fit.name, fit.gp) == ("rate", gp)
    assert not any("observed" in line.get_label() for line in fit.plot().axes[0].lines)
    for call in (fit.loo, fit.sensitivity, fit.plot_residuals, lambda: fit.predict_y(NEW)):
        with pytest.raises(bg.InputError, match="none of its own"):
            call()


def test_a_kernel_with_a_parameter_for_each_label_is_read_back():
    frame = DATA.assign(g=np.resize(list("pqr"), len(DATA)))
    gp = bg.GP(GP.kernel * bg.Coregion("g"))
    draws = some_draws(with_sine(gp, frame), 10)
    posterior = gp.from_posterior(frame, "y", draws).posterior
    shared = [name for name in posterior if f"Y_{name}" in draws]
    assert sum(posterior[name].ndim == 3 for name in shared) >= 3
    for name in shared:
        assert_allclose(posterior[name], draws[f"Y_{name}"])


def test_a_summary_leaves_out_the_rows_of_another_gp(tmp_path):
    with with_sine() as model:
        GP.prior("rate", DATA)
    draws = some_draws(model, 10)
    GP.from_posterior(DATA, "y", draws, name="rate").save(tmp_path / "rate.nc")
    for fit in (GP.from_posterior(DATA, "y", draws), bg.load(tmp_path / "rate.nc")):
        assert "a" in fit.summary().index
        assert not any("[" in name for name in fit.summary().index)


def test_the_report_of_a_latent_f_leaves_out_only_what_needs_y(tmp_path):
    with pm.Model() as model:
        GP.prior("rate", DATA)
    GP.from_posterior(DATA, "y", some_draws(model, 20), name="rate").report(tmp_path / "rate.html")
    page = (tmp_path / "rate.html").read_text()
    assert "rate as a function of x" in page
    assert "not checked here" in page
    assert "noise_sd" not in page
    assert "intervals hold" not in page
