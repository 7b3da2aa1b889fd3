"""Real runs of NUTS on models that have a GP as one part."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats import summary
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.posterior.approximation import TOLERANCE
from tests.inference.parts import GP, some_draws

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning")]

_rng = np.random.default_rng(1)
X = np.sort(_rng.uniform(0, 10, 40))
WAVE = np.sin(1.5 * X)
FRAME = pd.DataFrame({"x": X, "y": 1.5 * WAVE + np.cos(X / 2) + _rng.normal(0, 0.2, 40)})
NAMES = ["a", "amplitude", "lengthscale", "noise_sd"]


def sample(model, sampler, draws=600):
    quiet = {"progressbar": False, "compute_convergence_checks": False, "nuts_sampler": sampler}
    return pm.sample(draws, tune=300, chains=2, cores=1, random_seed=1, model=model, **quiet)


def test_a_sine_plus_a_gp_has_one_posterior_three_ways():
    with pm.Model() as embedded:
        GP.marginal_likelihood("Y", FRAME, "y", offset=pm.Normal("a", 0, 2) * WAVE)
    with pm.Model() as plain:
        a, priors = pm.Normal("a", 0, 2), (GP.kernel.amplitude, GP.kernel.lengthscale, GP.noise.sd)
        amplitude, lengthscale, sd = (
            pm.LogNormal(name, **dict(prior.keywords))
            for name, prior in zip(NAMES[1:], priors, strict=True)
        )
        peer = pm.gp.Marginal(
            mean_func=lambda _: a * WAVE, cov_func=amplitude**2 * pm.gp.cov.Matern52(1, lengthscale)
        )
        peer.marginal_likelihood("Y", X[:, None], FRAME.y.to_numpy(), sigma=sd)
    sine = bg.Function(lambda X, a: a * np.sin(1.5 * X["x"]), a=bg.Prior("Normal", mu=0, sigma=2))
    fast = replace(GP, mean=sine).fit(FRAME, "y", seed=1, cores=1)
    part = GP.from_posterior(FRAME, "y", sample(embedded, "pymc"))

    theirs = summary(sample(plain, "nutpie"), round_to="none").loc[NAMES]
    for ours in (fit.summary().loc[NAMES] for fit in (fast, part)):
        for moment in ("mean", "sd"):
            error = np.hypot(ours[f"mcse_{moment}"], theirs[f"mcse_{moment}"])
            assert ((ours[moment] - theirs[moment]).abs() < 4 * error).all()

    new = np.array([2.0, 10.5, 13.0])
    offset = part.posterior["a"].values[..., None] * np.sin(1.5 * new)
    p, q = part.predict_y(new, offset=offset, draws=1200), fast.predict_y(new, draws=2000)
    assert_allclose(p.mean / q.sd, q.mean / q.sd, atol=0.1)
    assert_allclose(p.sd, q.sd, rtol=0.05)
    assert part.loo().elpd == pytest.approx(fast.loo(refits=0).elpd, abs=0.5)


def test_nutpie_samples_a_latent_f_as_the_default_sampler_does():
    counts = np.random.default_rng(2).poisson(np.exp(0.5 + np.cos(X / 2)))
    gp = bg.GP(GP.kernel, mean="zero")
    with pm.Model() as model:
        pm.Poisson(
            "counts", pm.math.exp(gp.prior("f", FRAME, solver="statespace")), observed=counts
        )
    part = gp.from_posterior(FRAME, None, sample(model, "nutpie", 400), name="f")
    whole = replace(gp, family=bg.Poisson()).fit(FRAME, counts, seed=1, cores=1)
    p, q = part.predict([2.0, 6.0, 12.0], draws=800), whole.link.predict([2.0, 6.0, 12.0])
    assert_allclose(p.mean / q.sd, q.mean / q.sd, atol=0.25)
    assert_allclose(p.sd, q.sd, rtol=0.15)


def test_an_approximation_is_checked_with_the_offsets():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 20, (600, 2))
    wave = rng.standard_normal(600)
    y = 2 * wave + np.sin(points[:, 0] / 2) * np.cos(points[:, 1] / 2) + rng.normal(0, 0.2, 600)
    kernel = bg.Matern32(amplitude=bg.between(0.6, 0.7), lengthscale=bg.between(4, 4.5), ard=False)
    gp = bg.GP(kernel, noise=bg.Noise(sd=bg.between(0.19, 0.21)))
    with pm.Model() as model:
        offset = pm.Normal("a", 2, 0.01) * wave
        gp.marginal_likelihood("Y", points, y, offset=offset, solver="vecchia")
    draws = some_draws(model, 20)
    with pytest.raises(bg.InputError, match='Pass solver="vecchia"'):
        gp.from_posterior(points, y, draws)
    fit = gp.from_posterior(points, y, draws, solver="vecchia")
    assert 0 < max(fit.approximation_error.values()) < TOLERANCE
    truth = np.sin(points[:50, 0] / 2) * np.cos(points[:50, 1] / 2)
    assert np.std(fit.predict(points[:50]).mean - truth) < 0.15
