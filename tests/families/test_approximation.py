"""Families on the Vecchia solver, which stops at the stand-in and measures what that costs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesgp as bg
from bayesgp.fitting import stand_in_error
from bayesgp.inference.propagation import settled
from tests import oracle
from tests.cases import likelihood_of


@pytest.mark.parametrize("family", [bg.Poisson(), bg.Bernoulli()], ids=repr)
def test_the_series_finds_most_of_what_the_evidence_lacks(family):
    x, y, rng = np.linspace(0, 3, 8), np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.random.default_rng(0)
    gp = bg.GP(bg.Matern52(amplitude=3, lengthscale=2), mean="zero", family=family)
    likelihood = likelihood_of(gp, {"x": x, "y": y})
    theta = likelihood.model.fixed
    likelihood = settled(likelihood, theta, 1e-4)
    f = rng.multivariate_normal(
        np.zeros(8), 9 * oracle.matern(2.5, oracle.distances(x, x, 2)), 2_000_000
    )
    each = y * f - (np.exp(f) if family == bg.Poisson() else np.logaddexp(0, f))
    lacking = special.logsumexp(each.sum(axis=1)) - np.log(len(f)) - likelihood.value(theta)
    found, _ = stand_in_error._at(likelihood, [np.arange(8)], theta)
    # At this many draws, the standard error of `lacking` is about 0.002.
    assert found == pytest.approx(lacking, rel=0.5) and found > 0.005


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    return X, 1.5 * np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("family", [bg.Bernoulli(), bg.StudentT()], ids=repr)
def test_a_fit_that_passes_its_check_is_near_the_exact_one(sites, family, tmp_path):
    (X, f), rng = sites, np.random.default_rng(1)
    y = (
        rng.random(300) < special.expit(2 * f)
        if family.is_discrete
        else f + 0.3 * rng.standard_t(4, 300)
    )
    near, exact = (
        bg.GP(bg.Matern52(), family=family).fit(X, y, seed=1, solver=s)
        for s in ("vecchia", "dense")
    )
    assert 0 < near.approximation_error["stand-in"] < 0.2
    new = rng.random((30, 2))
    given, true = near.link.predict(new), exact.link.predict(new, draws=2000)
    assert (np.abs(given.mean - true.mean) < 0.2 * true.sd).all()
    assert_allclose(given.sd, true.sd, rtol=0.1)
    assert near.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.2 * np.sqrt(150))
    near.save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").link.predict(new).mean, given.mean)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_poor_stand_in_gives_way_to_the_exact_sampler():
    x = np.linspace(0, 1, 30)
    y = np.where(np.arange(30) % 2, 3.0, -3.0)  # Either half may be the outliers.
    kernel = bg.Matern52(amplitude=3, lengthscale=2)
    gp = bg.GP(kernel, noise=bg.Noise(sd=0.5), family=bg.StudentT(2))
    fit = gp.fit(x, y + np.sin(40 * x), solver="vecchia", draws=20, seed=1)
    assert fit.solver == "dense" and "F" in fit.posterior
    assert "failed its self-check" in fit.notes[-1]
