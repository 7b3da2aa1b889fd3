"""Joint draws from the Vecchia approximation have the exact spreads, or are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests import oracle

SIDE = 45
GRID = np.dstack(np.meshgrid(*[np.linspace(0, 1, SIDE)] * 2)).reshape(-1, 2)
TRANSECT = np.linspace([0.3, 0.1], [0.35, 0.3], 1200)


def on_tracks(lengthscale):
    """A fit to points along eight wavy tracks, and the exact covariance at any new points."""
    rng = np.random.default_rng(0)
    along, track = rng.random(1200), np.arange(1200) % 8
    X = np.column_stack([along, (track + 0.5) / 8 + 0.03 * np.sin(6 * along + track)])
    y = np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1]) + rng.normal(0, 0.1, 1200)
    kernel = bg.Matern52(amplitude=1, lengthscale=lengthscale)
    fit = bg.GP(kernel, mean="zero", noise=bg.Noise(sd=0.1)).fit(X, y, solver="vecchia")
    assert fit.solver == "vecchia"

    def covariance(new):
        pairs = (X, X), (X, new), (new, new)
        blocks = (oracle.matern52(oracle.distances(*pair, lengthscale)) for pair in pairs)
        return oracle.conditional(*blocks, 0.01, y)[1]

    return fit, covariance


def assert_spreads(draws, true, lags):
    variance = true.diagonal()
    assert_allclose(draws.std(axis=0), variance**0.5, rtol=0.1)
    for lag in lags:
        exact = variance[lag:] + variance[:-lag] - 2 * true.diagonal(lag)
        assert_allclose((draws[:, lag:] - draws[:, :-lag]).std(axis=0), exact**0.5, rtol=0.1)


@pytest.mark.parametrize("lengthscale", [0.05, 0.3])
def test_neighbours_differ_as_much_as_they_should(lengthscale):
    fit, covariance = on_tracks(lengthscale)
    assert_spreads(fit.predict(GRID).draws(4000, seed=0), covariance(GRID), [1, SIDE])
    assert_spreads(fit.predict(TRANSECT).draws(4000, seed=0), covariance(TRANSECT), [1, 30])


@pytest.mark.parametrize("probes", [8192, 1024], ids=["measured exactly", "estimated"])
def test_a_poor_chain_gives_way_to_one_step_or_to_a_refusal(probes, monkeypatch):
    monkeypatch.setattr("bayesgp.solvers.vecchia.spreads._SIZES", ((128, 8),))
    monkeypatch.setattr("bayesgp.solvers.vecchia.spreads._PROBES", probes)
    fit, covariance = on_tracks(0.05)
    assert_spreads(fit.predict(GRID).draws(4000, seed=0), covariance(GRID), [1, SIDE])
    monkeypatch.setattr("bayesgp.solvers.vecchia.spreads.MOST_AT_ONCE", 1000)
    prediction = fit.predict(GRID[1:])
    with pytest.raises(bg.InputError, match=r"2,024 points vary together.*coarser grid"):
        prediction.draws(1)
    assert (prediction.sd > 0).all()
