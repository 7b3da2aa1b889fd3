"""Data whose main mode is hard to find: uneven scales, strays, clusters and free periods."""

import numpy as np
import pytest
from scipy import special, stats
from threadpoolctl import threadpool_limits

import bayesgp as bg
from bayesgp.fitting.adoption import ready_to_sample
from bayesgp.fitting.infer import prepare
from tests import oracle

SMOOTH, CYCLE = bg.GP(bg.Matern52()), bg.GP(bg.Periodic())


def fitted(gp, X, y, seed=1, **options):
    fit = gp.fit(X, y, seed=seed, cores=1, **options)
    assert fit.converged
    assert fit.sampler == "surrogate_hmc"
    return fit


def noise_of(fit):
    return float(fit.posterior.noise_sd.median())


@pytest.mark.parametrize(("length", "seed"), [(63, 0), *((126, seed) for seed in range(8))])
def test_a_wave_along_one_column_and_a_line_along_another(length, seed):
    """The mode that takes the wave for noise has a noise sd of 0.7."""
    rng = np.random.default_rng(seed)
    X = rng.random((200, 3)) * [length, 1, 1]
    y = np.sin(X[:, 0]) + 2 * X[:, 1] + rng.normal(0, 0.15, 200)
    assert noise_of(fitted(SMOOTH, X, y, seed)) < 0.2


def test_columns_that_act_only_together():
    rng = np.random.default_rng(0)
    X = rng.random((200, 5))
    y = np.sin(60 * X[:, 3]) * np.sin(8 * X[:, 1]) + rng.normal(0, 0.05, 200)
    assert noise_of(fitted(SMOOTH, X, y)) < 0.1


def test_a_faint_ripple_on_a_steep_slope():
    rng = np.random.default_rng(0)
    X = rng.random((150, 4))
    y = 30 * X[:, 0] + np.sin(70 * X[:, 2]) + rng.normal(0, 0.05, 150)
    assert noise_of(fitted(SMOOTH, X, y)) < 0.1


def surface():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (100, 2))
    return X, np.sin(X[:, 0]) + np.cos(X[:, 1] / 2) + rng.normal(0, 0.15, 100)


@pytest.mark.parametrize("strays", [[9999], [-1e9], [-999, 9999, 99999]])
def test_stray_inputs_do_not_set_the_scale(strays):
    X, y = surface()
    X[: len(strays), 0] = strays
    assert noise_of(fitted(SMOOTH, X, y)) == pytest.approx(0.15, rel=0.25)


@pytest.mark.parametrize("clusters", [2, 3])
def test_distant_clusters_are_as_easy_as_one(clusters):
    X, y = surface()
    X += np.outer(np.arange(100) % clusters, [4000, 3000])
    fit = fitted(SMOOTH, X, y)
    assert fit.posterior.sizes["draw"] <= 1000
    assert noise_of(fit) == pytest.approx(0.15, rel=0.3)


def test_settings_that_differ_only_by_jitter_still_share_a_curve():
    """Here the voids are the scale that matters."""
    rng = np.random.default_rng(0)
    x = np.arange(80) % 8 + rng.normal(0, 1e-6, 80)
    fit = fitted(SMOOTH, x, np.sin(x / 2) + rng.normal(0, 0.1, 80))
    assert fit.predict([2.5]).mean[0] == pytest.approx(np.sin(1.25), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [1, 0.1])
def test_a_long_noisy_line_needs_no_nuts(sd):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 50, 20_000)
    fit = fitted(SMOOTH, x, 2 * x + rng.normal(0, sd, 20_000))
    assert noise_of(fit) == pytest.approx(sd, rel=0.02)


@threadpool_limits.wrap(1)  # On a busy machine, BLAS's threads would make this twenty times slower.
def period_by_quadrature(t, y, periods):
    """The mass at each period, for a lengthscale of 2, a zero mean and the default priors."""
    scale, gap = np.sqrt(np.mean(y**2)), np.median(np.diff(np.sort(t)))
    amplitude, noise = np.linspace(-2, 3, 26)[:, None], np.linspace(-2, 0, 31)
    prior = stats.norm(*oracle.log_normal(scale / 20, 10 * scale)).logpdf(amplitude)
    prior = prior + stats.norm(*oracle.log_normal(scale / 100, 3 * scale)).logpdf(noise)
    evidence = []
    for period in periods:
        values, vectors = np.linalg.eigh(
            np.exp(-(np.sin(np.pi * (t[:, None] - t) / period) ** 2) / 2)
        )
        spectrum = np.exp(2 * amplitude)[..., None] * values + np.exp(2 * noise)[:, None]
        deviance = (np.log(spectrum) + (y @ vectors) ** 2 / spectrum).sum(axis=-1)
        evidence.append(special.logsumexp(prior - deviance / 2))
    period_prior = stats.norm(*oracle.log_normal(2 * gap, np.ptp(t) / 2))
    return special.softmax(evidence + period_prior.logpdf(np.log(periods)))


@pytest.mark.parametrize(
    "seasons", [[0, 3650], pytest.param([0, 2500, 3650], marks=pytest.mark.slow)], ids=str
)
def test_the_teeth_of_a_period_have_the_weights_that_quadrature_gives(seasons):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 30, 80) + np.resize(seasons, 80)
    y = np.sin(2 * np.pi * t / 7.3) + rng.normal(0, 0.4, 80)
    periods = np.geomspace(6.95, 7.65, 4000)
    mass = period_by_quadrature(t, y, periods)
    fit = fitted(bg.GP(bg.Periodic(lengthscale=2), mean="zero"), t, y, draws=1500)
    edges = np.sqrt(periods[:-1] * periods[1:])
    drawn = (fit.posterior.period.values.reshape(-1, 1) <= edges).mean(axis=0)
    assert np.abs(drawn - mass.cumsum()[:-1]).max() < 0.04


def nights(rng):
    return rng.choice(700, 80, replace=False) + rng.uniform(-0.15, 0.15, 80)


@pytest.mark.parametrize("period", [0.567, 0.2113])
def test_uneven_times_show_a_period_below_their_median_gap(period):
    rng = np.random.default_rng(0)
    t = nights(rng)
    fit = fitted(CYCLE, t, np.sin(2 * np.pi * t / period) + rng.normal(0, 0.1, 80))
    # A pattern also repeats at twice its period, where the posterior has a little real mass.
    multiples = fit.posterior.period.values / period
    assert np.median(multiples) == pytest.approx(1, abs=1e-4)
    assert np.abs(multiples - multiples.round()).max() < 1e-3


@pytest.mark.parametrize("harmonic", [2, 3, 5])
def test_the_strongest_peak_may_be_a_harmonic(harmonic):
    rng = np.random.default_rng(0)
    t = nights(rng)
    phase = 2 * np.pi * t / 1.37
    fit = fitted(CYCLE, t, 0.4 * np.sin(phase) + np.sin(harmonic * phase) + rng.normal(0, 0.05, 80))
    assert float(fit.posterior.period.median()) == pytest.approx(1.37, rel=1e-3)


def test_a_faint_cycle_under_a_wandering_trend():
    rng = np.random.default_rng(0)
    t = nights(rng)
    y = 5 * np.sin(t / 25) + 0.5 * np.sin(2 * np.pi * t / 0.73) + rng.normal(0, 0.05, 80)
    fit = fitted(bg.GP(bg.Matern52() + bg.Periodic(name="cycle")), t, y)
    assert float(fit.posterior.cycle_period.median()) == pytest.approx(0.73, rel=1e-3)


def test_the_search_changes_with_the_units_as_they_do():
    X, y = surface()
    X[0, 0] = 9999
    plain, scaled = fitted(SMOOTH, X, y), fitted(SMOOTH, X * [1e-6, 1e5] + [0, 1e7], 1e4 * y)
    first, second = (
        np.log(fit.posterior.lengthscale).mean(("chain", "draw")) for fit in (plain, scaled)
    )
    assert (second - first).values == pytest.approx(np.log([1e-6, 1e5]), abs=0.05)


@pytest.mark.slow
def test_an_approximation_is_laid_out_for_the_main_mode():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2)) * [180, 1]
    model, data, _ = SMOOTH.resolve(X, np.sin(X[:, 0]) + 2 * X[:, 1] + rng.normal(0, 0.15, 600))
    grain = ready_to_sample(prepare(model, data, "vecchia", 1)).grain
    assert grain.theta[-1] ** -0.5 == pytest.approx(0.15, rel=0.2)


def test_a_period_a_hundredth_of_the_gaps_is_found():
    rng = np.random.default_rng(0)
    t = rng.choice(3000, 50, replace=False) + rng.uniform(-0.15, 0.15, 50)
    fit = bg.GP(bg.Periodic()).fit(
        t, np.sin(2 * np.pi * t / 0.567) + rng.normal(0, 0.1, 50), seed=1
    )
    assert np.median(fit.posterior["period"]) == pytest.approx(0.567, rel=1e-3)
