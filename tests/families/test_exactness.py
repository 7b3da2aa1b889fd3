"""Each family's fit equals brute force. Every tolerance is about four Monte Carlo errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from tests.families.brute_force import GROUPS, NEW, PROBLEMS, SIZE, X

SLOW = pytest.mark.slow
QUICK = ["boxcox", "student", "poisson", "bernoulli"]
CASES = [
    pytest.param((name, solver), marks=[] if quick else [SLOW], id=f"{name}-{solver}")
    for name in PROBLEMS
    for solver, quick in (("dense", name in QUICK), ("statespace", name == "binomial"))
]
DRAWS = 2000


@pytest.fixture(scope="module", params=CASES)
def case(request):
    name, solver = request.param
    problem = PROBLEMS[name]
    fit = problem.gp.fit(problem.frame, "y", seed=1, draws=1000, solver=solver, cores=1)
    truth = problem.solved()
    assert truth.ess > 1000
    # The standard error of a mean, in posterior sds.
    return problem, fit, truth, np.sqrt(1 / truth.ess + 1 / 1500)


def test_the_posterior_and_its_results(case):
    problem, fit, truth, error = case
    for name, values in truth.p.items():
        (mean, sd), draws = truth.moments(np.log(values[:, 0])), np.log(fit.posterior[name].values)
        assert abs(draws.mean() - mean) < 4 * error * sd
        assert draws.std() == pytest.approx(sd, rel=4 * error)

    for points, values in ((problem.frame, truth.f), (NEW, truth.new)):
        (mean, sd), f = truth.moments(values), fit.link.predict(points, draws=DRAWS)
        assert (np.abs(f.mean - mean) < 4 * error * sd).all()
        assert_allclose(f.sd, sd, rtol=4 * error)

    values = problem.value(truth.new, truth.p)
    assert_allclose(truth.shares_below(values, fit.predict(NEW, draws=DRAWS)), 0, atol=2 * error)
    contrast = fit.contrast(NEW[:1], NEW[1:], draws=DRAWS)
    differences = values[:, :1] - values[:, 1:]
    assert_allclose(truth.shares_below(differences, contrast), 0, atol=2 * error)

    new, y, size = fit.predict_y(NEW, draws=DRAWS), problem.y[[0, 2, 7]], NEW["size"].to_numpy()
    density = truth.weights @ np.exp(problem.log_density(y, truth.new, truth.p, size))
    assert_allclose(new.log_density(y), np.log(density), atol=4 * error)
    below = truth.weights @ problem.distribution(truth.new, truth.p, size).cdf(y)
    assert_allclose(new.prob_above(y), 1 - below, atol=2 * error)
    assert_allclose((new.draws(4000, seed=1) > y).mean(axis=0), 1 - below, atol=2.5 * error)

    assert_allclose(fit.loo().elpd_i, truth.left_out(np.arange(len(X))), atol=4 * error)
    assert_allclose(fit.loo(groups=GROUPS).elpd_i, truth.left_out(GROUPS), atol=4 * error)
    if not problem.family.is_discrete and problem.family.column is None:
        each = problem.distribution(truth.f, truth.p, SIZE).cdf(problem.y)
        weights = softmax(truth.each.sum(axis=1, keepdims=True) - truth.each, axis=0)
        assert_allclose(fit.loo_pit(), np.average(each, 0, weights), atol=2 * error)
