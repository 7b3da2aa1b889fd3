"""What spares factorisations must leave the answer as it was."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.rough import rough_density
from bayesgp.posterior.draws import sampled_scalars
from bayesgp.sampling.convergence import shortfalls
from bayesgp.sampling.search import Search
from benchmarks import hard
from tests.cases import density_of


def table(rows, columns, f, noise=0.15):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, columns))).add_prefix("x")
    return frame.assign(y=f(frame) + noise * rng.standard_normal(rows))


def test_a_costly_run_stops_once_it_has_converged():
    frame = table(450, 2, lambda x: np.sin(5 * x.x0) * x.x1)
    fit = bg.GP(bg.Matern52()).fit(frame, "y", seed=1)
    summary = fit.summary()
    length = fit.posterior.sizes["draw"]
    assert fit.converged and length < 500
    # At this size it looks every 150 draws, and no earlier look would have passed.
    for earlier in range(150, length, 150):
        theta, coefficients = fit._draws.theta[:, :earlier], fit._draws.coefficients[:, :earlier]
        assert shortfalls(sampled_scalars(fit._draws.model, theta, coefficients))
    assert summary.r_hat.max() < 1.01 and summary[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


@pytest.mark.parametrize("number", [3, 24])
@pytest.mark.slow
def test_climbing_on_blocks_ends_as_high_as_climbing_exactly(number):
    """The second problem's main mode is one that blocks cannot see."""
    rng = np.random.default_rng([7, number])
    problem = hard.surface(rng, 420, hard.log_uniform(rng, 1, 30), hard.log_uniform(rng, 1e-3, 0.5))
    frame = pd.DataFrame(problem.X).add_prefix("x").assign(y=problem.y)
    density = density_of(problem.gp, frame)
    marks = landmarks(density, np.random.default_rng(0))
    assert marks.rough is not None
    with np.errstate(all="ignore"):
        quick, exact = (
            Search(density, each, lambda: None) for each in (marks, replace(marks, rough=None))
        )
    assert quick.highest == pytest.approx(exact.highest, abs=0.5)


def test_blocks_are_not_used_where_they_would_hide_a_mode():
    frame = table(480, 2, lambda x: x.x0)
    for kernel in (
        bg.RBF("x0", name="a") + bg.RBF("x0", name="b"),
        bg.Periodic("x0") * bg.RBF("x1"),
    ):
        assert rough_density(density_of(bg.GP(kernel), frame)) is None


@pytest.mark.parametrize("rows", [131, 150])
@pytest.mark.parametrize(
    "gp",
    [
        bg.GP(bg.Matern52(warp=True), mean=["x0"]),
        bg.GP(bg.Matern32("x0", name="a") + bg.RBF("x1", name="b"), family=bg.Normal("boxcox")),
        bg.GP(bg.Matern12(), noise=bg.Noise(varies_with="x1")),
    ],
)
def test_a_batch_in_one_call_equals_its_thetas_in_turn(gp, rows):
    density = density_of(gp, table(rows, 2, lambda x: 2 + x.x0 * x.x1))
    likelihood = density.likelihood
    thetas = density.prior.theta(density.prior.draw(30, np.random.default_rng(0)))
    thetas[7, likelihood.noise.amplitudes] = np.nan
    assert likelihood.solver.batch > 1
    with np.errstate(all="ignore"):
        together, alone = likelihood.values(thetas), list(map(likelihood.value, thetas))
    assert np.flatnonzero(np.isinf(together)).tolist() == [7]
    assert_allclose(together, alone, rtol=1e-8)


@pytest.mark.parametrize("seed", [137, 2])
def test_a_light_mode_far_down_the_ridge_gets_its_share(seed):
    rng = np.random.default_rng(137)
    frame = pd.DataFrame({"x": np.sort(rng.uniform(0, 10, 40)), "y": rng.normal(0, 1, 40)})
    gp, axes = bg.GP(bg.RBF()), np.mgrid[-5:1.5:14j, -7:6:27j, -1.5:12:55j]
    u = axes.reshape(3, -1).T
    mass = np.exp(density_of(gp, frame).values(u))
    is_quiet = gp.fit(frame, "y", seed=seed).posterior["beta"] > np.exp(2)
    assert float(is_quiet.mean()) == pytest.approx(mass[u[:, 2] > 2].sum() / mass.sum(), rel=0.5)
