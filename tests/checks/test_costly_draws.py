"""The short cuts that checks take when a factorisation is costly, against the long ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bayesgp as bg
from bayesgp.checks import cross_validation
from bayesgp.checks.refit import without
from bayesgp.checks.shifting import by_shifting
from bayesgp.posterior import cavities, leave_one_out
from tests import oracle


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 150))
    return x, np.sin(x) + rng.normal(0, 0.2, 150) + 1.6 * (np.arange(150) == 70)


@pytest.fixture(scope="module")
def posterior(data):
    return bg.GP(bg.Matern52()).fit(*data, seed=1, solver="dense")._draws


@pytest.mark.parametrize("held", [10**7, 1000])
def test_interpolated_scores_are_those_of_every_draw(posterior, held, monkeypatch):
    densities = leave_one_out.held(posterior).log_density(posterior.data.y)
    expected = np.log(len(densities)) - logsumexp(-densities, axis=0)
    monkeypatch.setattr(cavities, "_COSTLY", 0)
    monkeypatch.setattr(cross_validation, "_HELD", held)
    scores = cross_validation._leave_each_out(posterior, 2000, 0, cavities.FINE).scores
    assert_allclose(np.delete(scores.elpd, 70), np.delete(expected, 70), atol=0.02)
    assert scores.pareto_k.argmax() == 70
    assert len(posterior.memo["cavities at draws"]) < 150


def test_shifted_draws_score_an_outlier_as_quadrature_does(data, posterior):
    priors, (x, y) = oracle.default_priors(*data), data
    ranges = [(-0.5, 3), (-1.5, 3), (-2, -1)]
    rest = np.delete(x, 70), np.delete(y, 70)
    whole, part = (
        oracle.Grid(*each, oracle.matern52, priors, 10 * y.std(), ranges, size=40).log_evidence
        for each in (data, rest)
    )
    _, score = by_shifting(posterior, without(posterior, np.array([70]))[0])
    assert score == pytest.approx(whole - part, abs=0.25)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_one_rows_cavity_is_found_without_the_others(data, solver):
    gp = bg.GP(bg.Matern52(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))
    conditioned = gp.fit(data[0].round(1), data[1], solver=solver)._draws.given_y(0)
    for row in (0, 70, 149):
        assert_allclose(conditioned.cavities(row), np.array(conditioned.cavities())[:, [row]])
