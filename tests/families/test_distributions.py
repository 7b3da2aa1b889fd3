"""A family's integrals over a normal f, against SciPy's densities on a very fine grid."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesgp as bg
from bayesgp.model.families import Given, Marginals
from bayesgp.prediction.mixture import Mixture

FAMILIES = {
    "poisson": (bg.Poisson("size"), lambda f, n, k: stats.poisson(n * np.exp(f))),
    "negative binomial": (
        bg.NegativeBinomial(exposure="size"),
        lambda f, n, k: stats.nbinom(k, k / (k + n * np.exp(f))),
    ),
    "binomial": (bg.Binomial("size"), lambda f, n, k: stats.binom(int(n), special.expit(f))),
    "bernoulli": (bg.Bernoulli(), lambda f, n, k: stats.bernoulli(special.expit(f))),
    "student": (bg.StudentT(), lambda f, n, k: stats.t(k, f, 0.3)),
    "normal": (bg.Normal(), lambda f, n, k: stats.norm(f, 0.3)),
}
EACH = pytest.mark.parametrize("name", FAMILIES)
SCORES = np.linspace(-9, 9, 40_001)


def logs(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


def setting(name, mean, sd, size, shape):
    family, distribution = FAMILIES[name]
    column = np.array([float(int(size))]) if family.column else None
    known = Given(np.array([0.09]), column, {"alpha": shape, "nu": shape})
    marginals = Marginals(family, np.array([[mean]]), np.array([[sd**2]]), known)
    f = mean + sd * SCORES
    return marginals, f, special.softmax(-(SCORES**2) / 2), distribution(f, int(size), shape)


@EACH
@settings(max_examples=25)
@given(st.floats(-3, 3), logs(1e-3, 4), logs(1.01, 300), logs(1, 1000), st.integers(0, 2**31))
def test_densities_tails_and_moments(name, mean, sd, size, shape, seed):
    marginals, f, weights, distribution = setting(name, mean, sd, size, shape)
    y = marginals.draw(np.random.default_rng(seed))[0]
    if y[0] > 3000:  # The grid would be too coarse.
        return
    each = distribution.pmf(y) if marginals.family.is_discrete else distribution.pdf(y)
    assert_allclose(marginals.log_density(y), np.log(weights @ each), atol=1e-3)
    assert_allclose(marginals.tail(y, 1), weights @ distribution.cdf(y), atol=1e-3)
    assert_allclose(marginals.tail(y, -1), weights @ distribution.sf(y), atol=1e-3)
    tilted, posterior = marginals.tilted(y, 32), weights * each / (weights @ each)
    centre = posterior @ f
    spread = np.sqrt(posterior @ (f - centre) ** 2)
    assert abs(tilted.mean - centre) < 0.01 * spread
    if name != "student":
        assert_allclose((tilted.precision + sd**-2) ** -0.5, spread, rtol=0.01)
    if sd < 1.5 and (name != "student" or shape > 2):
        expected = weights @ distribution.mean()
        variance = weights @ (distribution.var() + (distribution.mean() - expected) ** 2)
        assert_allclose(np.ravel(marginals.moments()), [expected, variance], rtol=1e-3, atol=1e-9)


@EACH
@settings(max_examples=15)
@given(st.floats(-3, 3), logs(1e-3, 2), logs(1.01, 30), logs(1, 100), st.floats(0.001, 0.999))
def test_a_quantile_is_where_the_distribution_function_first_reaches_it(
    name, mean, sd, size, shape, p
):
    marginals, _, weights, distribution = setting(name, mean, sd, size, shape)
    (q,) = Mixture(marginals.family, lambda summary: [summary(marginals, np.ones(1))]).quantiles(
        np.array([p])
    )
    step = marginals.family.is_discrete
    assert weights @ distribution.cdf(q - step) - 5e-4 < p < weights @ distribution.cdf(q) + 5e-4
    assert not step or q == int(q[0])


@EACH
@given(st.floats(-5, 5), st.integers(0, 2**31))
def test_the_log_likelihood_and_its_slope(name, f, seed):
    marginals, *_ = setting(name, f / 2, 1.0, 7, 2.5)
    family, known, y = (
        marginals.family,
        marginals.given,
        marginals.draw(np.random.default_rng(seed))[0],
    )
    near = f + np.array([[-1e-5], [0], [1e-5]])
    distribution = FAMILIES[name][1](near, 7, 2.5)
    true = distribution.logpmf(y) if family.is_discrete else distribution.logpdf(y)
    assert_allclose(family.log_kernel(y, near, known) + family.log_constant(y, known), true, 1e-9)
    assert_allclose(family.slope(y, near[1], known), (true[2] - true[0]) / 2e-5, 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["poisson", "negative binomial"])
def test_values_that_cannot_occur_have_no_mass(name):
    marginals, *_ = setting(name, 0.0, 1.0, 1, 2.0)
    assert [marginals.log_density(np.array([y])) for y in (-1, 0.5)] == [-np.inf] * 2
    assert marginals.tail(np.array([-0.5]), -1) == 1
    assert marginals.tail(np.array([1.7]), -1) == marginals.tail(np.array([1.0]), -1)


def test_a_huge_alpha_leaves_a_billion_poisson():
    y, f = np.array([1e9]), np.array([np.log(1e9) + 3e-5])
    found = [
        family.log_kernel(y, f, known) + family.log_constant(y, known)
        for family in (bg.Poisson(), bg.NegativeBinomial())
        for known in [Given(own={"alpha": 7e14})]
    ]
    assert_allclose(*found, atol=1e-4)


def test_a_count_of_a_billion_is_nearly_lognormal():
    marginals, *_ = setting("poisson", np.log(1e9), 0.01, 1, 2.0)
    y, limit = np.array([1.02e9]), stats.lognorm(np.hypot(0.01, 1e9**-0.5), scale=1e9)
    assert_allclose(marginals.log_density(y), limit.logpdf(y)[None], atol=1e-5)
    assert_allclose(marginals.tail(y, -1), limit.sf(y)[None], atol=1e-4)
