import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.inference.any_prior import INTERPRETED
from tests import oracle
from tests.cases import cases, density_of, table
from tests.inference.parts import assert_covariance

FEW = pd.DataFrame(
    {"x": [0, 1, 2, 2, 3.5, 5, 6, 8], "y": [1.1, 2.0, 2.2, 1.5, 0.3, -0.4, 0.6, 1.9]}
)
GENTLE = bg.GP(
    bg.Matern32(lengthscale=bg.between(1, 5), amplitude=bg.between(0.4, 2)),
    noise=bg.Noise(sd=bg.between(0.4, 1)),
)


def assert_same_density(gp, frame, solver="dense"):
    density, model = density_of(gp, frame, solver=solver), gp.to_pymc(frame, "y", solver=solver)
    function = model.logp_dlogp_function(ravel_inputs=True, mode=INTERPRETED)
    function.set_extra_values({})
    u = density.prior.draw(2, np.random.default_rng(0))
    # The sampler's own gradients are only rough, except with the dense solver.
    _, gradients = density_of(gp, frame).gradients(u)
    for point, value, gradient in zip(u, density.values(u), gradients, strict=True):
        theirs = function(point)
        assert_allclose(value, theirs[0], rtol=1e-9)
        assert_allclose(gradient, theirs[1], rtol=1e-7, atol=1e-7)


@settings(max_examples=8)
@given(cases())
def test_the_sampler_uses_the_pymc_models_density(case):
    assert_same_density(case.freed(), case.train)


@pytest.mark.parametrize(
    "prior",
    [
        bg.Prior("Gamma", alpha=25, beta=4),
        bg.Prior("HalfNormal", sigma=2),
        bg.Prior("InverseGamma", alpha=3, beta=2),
        bg.Prior("Uniform", lower=0.5, upper=3),
        bg.Prior("TruncatedNormal", mu=1, sigma=2, lower=0),
        bg.Prior("HalfCauchy", beta=1),
        bg.Prior("ChiSquared", nu=3),
        bg.Prior("LogNormal", mu=0, tau=4),
    ],
    ids=repr,
)
def test_any_suitable_prior_has_pymcs_density(prior):
    frame = table(np.random.default_rng(0), 12).assign(y=np.arange(12.0))
    kernel = bg.RBF(["a", "b", "c"], lengthscale=[prior, 2.0, None]) + bg.RBF(
        ["a", "b"], lengthscale=prior
    )
    assert_same_density(bg.GP(kernel, noise=bg.Noise(variance=prior)), frame)


def test_the_state_space_solver_serves_pymc_too():
    assert_same_density(GENTLE, FEW, "statespace")


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (bg.Prior("Normal", mu=1, sigma=1), "positive values"),
        (bg.Prior("Uniform", lower=-1, upper=1), "positive values"),
        (bg.Prior("HalfFlat"), "proper prior"),
        (bg.Prior("Gamma", alpha=-1, beta=1), "cannot use"),
        (bg.Prior("HalfNormal", sd=500), "no keyword 'sd'.*sigma"),
        (bg.Prior("LogNormal", mu=0, sd=1), "no keyword 'sd'"),
        (bg.Prior("LogNormal", mu=0, sigma=-1), "cannot use"),
        (bg.Prior("Poisson", mu=2), "not a continuous"),
        (bg.Prior("sample"), "not a continuous"),
    ],
    ids=repr,
)
def test_an_unsuitable_prior_is_refused(prior, message):
    with pytest.raises(bg.InputError, match=message):
        bg.GP(bg.RBF(lengthscale=prior)).fit(FEW, "y")


def test_a_prior_is_on_the_quantity_named_in_the_datas_units():
    noise = bg.Noise(variance=bg.Prior("Gamma", alpha=3, beta=0.01))
    fit = bg.GP(bg.RBF(lengthscale=1, amplitude=1), mean="zero", noise=noise).fit(
        FEW.x, 20 * FEW.y, seed=1
    )
    variances, K = np.linspace(1, 3000, 3000), oracle.rbf(oracle.distances(FEW.x, FEW.x, 1))
    density = np.exp([oracle.log_likelihood(K, v, 20 * FEW.y.to_numpy()) for v in variances])
    density *= stats.gamma(3, scale=100).pdf(variances)
    row = fit.summary().loc["noise_variance"]
    assert row["mean"] == pytest.approx(
        variances @ density / density.sum(), abs=4 * row["mcse_mean"]
    )
    assert_allclose(fit.posterior.beta, 1 / fit.posterior.noise_variance)


@pytest.mark.parametrize(("noise", "claimed"), [(0, 0.25), (0.25, 0), (0.2, 0.25)])
def test_the_comparison_of_covariances_notices_the_wrong_noise(noise, claimed):
    K = 1.5**2 * oracle.matern52(oracle.distances(FEW.x, FEW.x, 2))
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(8), K + noise * np.eye(8), 3000)
    assert_covariance(draws, K + noise * np.eye(8))
    with pytest.raises(AssertionError):
        assert_covariance(draws, K + claimed * np.eye(8))


@pytest.mark.parametrize("latent", [False, True])
def test_predictive_sampling_and_the_graph(latent):
    gp = bg.GP(
        bg.Matern52(lengthscale=2, amplitude=1.5),
        mean="zero",
        noise=bg.Noise(sd=bg.between(0.499, 0.501)),
    )
    with gp.to_pymc(FEW, "y", latent=latent) as model:
        prior = pm.sample_prior_predictive(3000, random_seed=1)
        again = pm.sample_posterior_predictive(
            prior.prior.dataset.isel(draw=slice(50)), random_seed=1, progressbar=False
        )
    expected = 1.5**2 * oracle.matern52(oracle.distances(FEW.x, FEW.x, 2)) + 0.25 * np.eye(8)
    assert_covariance(prior.prior_predictive["Y"].values[0], expected)
    assert again.posterior_predictive["Y"].shape == (1, 50, 8)
    assert {"Y", "beta", "noise_sd"} <= set(model.named_vars)
    assert ("F -> Y" in pm.model_to_graphviz(model).source) == latent
    curves = gp.sample_prior(FEW, "y", draws=3000, seed=1)
    assert_covariance(curves, expected - 0.25 * np.eye(8))


def assert_same_posterior(first, second):
    a, b = first.summary(), second.summary()
    assert list(a.index) == list(b.index)
    assert ((a["mean"] - b["mean"]).abs() < 4 * np.hypot(a.mcse_mean, b.mcse_mean)).all()
    p, q = (fit.predict([0.5, 2, 7, 12], draws=2000) for fit in (first, second))
    # With an ESS of at least 400 each, means differ by a fourteenth of an sd, typically.
    assert_allclose(p.mean / q.sd, q.mean / q.sd, atol=0.2)
    assert_allclose(p.sd, q.sd, rtol=0.1)


@pytest.mark.slow
def test_latent_and_marginal_forms_agree(tmp_path):
    """Averaging f* | F over F | y gives f* | y."""
    latent, marginal = GENTLE.fit(FEW, "y", latent=True, seed=1), GENTLE.fit(FEW, "y", seed=1)
    assert latent.sampler == "nuts"
    assert_same_posterior(latent, marginal)
    at_data = latent.predict(FEW, draws=10**6)
    assert_allclose(at_data.mean, latent.posterior.F.mean(("chain", "draw")), atol=1e-4)
    assert at_data.variance_parts()["function"].max() < 1e-6
    assert_allclose(
        latent.summary(latent=True)["mean"][-8:],
        marginal.summary(latent=True)["mean"][-8:],
        atol=0.1,
    )
    latent.save(tmp_path / "latent.nc")
    assert_allclose(bg.load(tmp_path / "latent.nc").predict([3]).sd, latent.predict([3]).sd)


@pytest.mark.parametrize("latent", [False, True])
@pytest.mark.slow
def test_the_users_own_pm_sample_becomes_a_fit(latent):
    with GENTLE.to_pymc(FEW, "y", latent=latent):
        idata = pm.sample(
            1500, tune=600, chains=2, cores=1, random_seed=1, target_accept=0.95, progressbar=False
        )
    fit = GENTLE.from_posterior(FEW, "y", idata)
    assert ("F" in fit.posterior) == latent
    assert_same_posterior(fit, GENTLE.fit(FEW, "y", seed=1))
    with pytest.raises(bg.InputError, match="other responses"):
        GENTLE.from_posterior(FEW.assign(y=FEW.y + 1), "y", idata)
    with pytest.raises(bg.InputError, match="no variable 'alpha'"):
        bg.GP(bg.RationalQuadratic()).from_posterior(FEW, "y", idata)
    with pytest.raises(bg.InputError, match="incomplete"):
        GENTLE.from_posterior(FEW, "y", idata.posterior.dataset.where(lambda d: d.draw < 9))


def test_draws_are_matched_to_columns_by_name_and_to_the_right_model(wave):
    frame = wave.assign(z=np.cos(np.arange(40)))
    fit = bg.GP(bg.Matern52()).fit(frame, "y", seed=1)
    swapped = bg.GP(bg.Matern52()).from_posterior(frame[["z", "x", "y"]], "y", fit.posterior)
    assert_allclose(swapped.predict(frame, draws=400).mean, fit.predict(frame, draws=400).mean)
    with pytest.raises(bg.InputError, match="fixes noise_sd"):
        bg.GP(bg.Matern52(), noise=bg.Noise(sd=2)).from_posterior(frame, "y", fit.posterior)


def test_the_chosen_model_has_a_pymc_form_that_its_own_draws_belong_to(seasons):
    fit = bg.fit(seasons, "level", seed=1, cores=1)
    model = bg.GP().to_pymc(seasons, "level")
    assert {variable.name.removesuffix("_excess") for variable in model.free_RVs} <= set(
        fit.posterior
    )
    assert bg.GP().from_posterior(seasons, "level", fit.posterior).gp == fit.gp
