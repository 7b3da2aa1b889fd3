"""The parts from which the exact sampler of f is made."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.fitted import posterior_of
from bayesgp.inference import latent_chains
from bayesgp.inference.latent import Field
from bayesgp.inference.propagation import settled
from tests.cases import cases, density_of, likelihood_of, series_cases
from tests.families.brute_force import PROBLEMS


def field_of(case, solver):
    counts = case.train.assign(y=np.round(np.abs(case.train.y - 2) ** 1.5))
    gp = bg.GP(case.gp.kernel, mean=case.gp.mean, family=bg.Poisson())
    likelihood = likelihood_of(gp, counts, solver=solver)
    likelihood = settled(likelihood, likelihood.model.fixed)
    return Field(likelihood, likelihood.model.fixed), likelihood, counts


@settings(max_examples=15)
@given(
    st.one_of(
        st.tuples(cases(), st.just("dense")), st.tuples(series_cases(), st.just("statespace"))
    )
)
def test_white_noise_and_its_weight_give_the_prior_times_the_likelihood(both):
    case, solver = both
    field, likelihood, counts = field_of(case, solver)
    mean, sites = likelihood.model.mean, likelihood.replicates.row_of_site
    H = mean.design(likelihood.X[sites])
    K = case.kernel(counts.iloc[sites], counts.iloc[sites]) + H @ H.T
    noise = field.conditioned.sites.noise
    A = np.array([field.latent(white).departure for white in np.eye(field.size)]).T
    assert_allclose(A @ A.T, K - K @ np.linalg.solve(K + np.diag(noise), K), atol=1e-6)

    # q(f) N(z | 0, C) is the prior times N(z | f, noise), so r must supply the rest.
    latent = field.latent(np.random.default_rng(0).standard_normal(field.size))
    f, data = (
        (field.mean + latent.departure)[likelihood.replicates.site_of_row],
        field.conditioned.data,
    )
    z = data.z[data.rows] + likelihood.offset[likelihood.replicates.site_of_row]
    stand_in = stats.norm(f, np.sqrt(data.noise[data.rows])).logpdf(z).sum() + data.log_ratio
    true = stats.poisson(np.exp(f)).logpmf(counts.y).sum()
    assert latent.log_ratio == pytest.approx(true - stand_in, abs=1e-6)


@settings(max_examples=15)
@given(
    st.one_of(
        st.tuples(cases(), st.just("dense")), st.tuples(series_cases(), st.just("statespace"))
    )
)
def test_a_move_keeps_f_and_its_noise_in_step_and_conserves_energy(both):
    (field, *_), rng = field_of(*both), np.random.default_rng(0)
    start = field.latent(rng.standard_normal(field.size))
    end, chance = field.move(start, 1.5, 200, rng)
    assert chance > 0.999
    again = field.latent(end.white)
    assert_allclose(end.departure, again.departure, atol=1e-6)
    assert_allclose(field.coefficients(end), field.coefficients(again), atol=1e-5)
    assert np.abs(end.departure - start.departure).max() > 0.01


@pytest.mark.parametrize("solver", ["dense", "statespace"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_stand_in_has_the_gradient_of_its_values(name, solver):
    density = density_of(PROBLEMS[name].gp, PROBLEMS[name].frame, solver=solver)
    u, steps = density.centre[None] + 0.2, 1e-4 * np.eye(len(density.centre))
    expected = (density.values(u + steps) - density.values(u - steps)) / 2e-4
    assert_allclose(density.gradients(u)[1][0], expected, atol=2e-3)


def test_only_some_draws_of_f_are_kept_when_there_are_too_many(monkeypatch, tmp_path):
    monkeypatch.setattr(latent_chains, "HELD", 1000)
    problem = PROBLEMS["poisson"]
    fit = problem.gp.fit(problem.frame, "y", seed=1)
    assert posterior_of(fit).latent.shape == (4, 100, 7)
    assert "F" not in fit.posterior
    assert fit.summary(latent=True).loc["F[7]", "ess_bulk"] > 200
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc").predict(problem.frame, draws=2000)
    assert_allclose(loaded.mean, fit.predict(problem.frame).mean)


def test_a_fit_whose_f_does_not_move_has_not_converged(monkeypatch):
    monkeypatch.setattr(Field, "move", lambda self, latent, *_: (latent, 1.0))
    kernel = bg.Matern52("x", amplitude=1, lengthscale=1)
    with pytest.warns(bg.ConvergenceWarning, match=r"F\[\d\]"):
        bg.GP(kernel, mean="zero", family=bg.Poisson()).fit(
            PROBLEMS["poisson"].frame, "y", draws=200
        )


def test_a_dispersion_mixes_when_large_counts_leave_it_a_wide_range():
    # The stand-in's noise is about 1/y + 1/alpha, which is far from a power of alpha here.
    rng = np.random.default_rng(0)
    t = np.arange(110.0)
    y = rng.poisson(np.exp(6.5 + 1.5 * np.sin(0.65 * t) + 0.2 * rng.normal(size=110).cumsum()))
    gp = bg.GP(bg.Matern32(), family=bg.NegativeBinomial())
    with warnings.catch_warnings(action="ignore", category=bg.ConvergenceWarning):
        table = gp.fit(t, y, draws=300, seed=1, cores=1).summary()
    assert table.loc["alpha", "ess_bulk"] > 150
