"""The conditions under which a poor surrogate costs speed and never correctness."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.inference import sample as run
from bayesgp.sampling.chains import SurrogateChains
from bayesgp.sampling.crowd import Crowd, Pen
from bayesgp.sampling.hints import Ridge
from bayesgp.sampling.mixture import Component, Mixture
from bayesgp.sampling.moves import Glide, Jump, Momentum, Walkers
from bayesgp.sampling.network import Network
from bayesgp.sampling.surrogate import Surrogate
from tests.cases import density_of

WALKERS = 40_000


class TwoHills:
    """Normals at (−1, 0) and (2, 0), of weights 0.3 and 0.7, and sds 0.5 and 1."""

    centre, spread = np.zeros(2), np.full(2, 3.0)
    parts = stats.multivariate_normal([-1, 0], 0.25), stats.multivariate_normal([2, 0], 1)

    def values(self, u):
        return np.atleast_1d(
            np.logaddexp(
                np.log(0.3) + self.parts[0].logpdf(u), np.log(0.7) + self.parts[1].logpdf(u)
            )
        )

    def walkers(self, rng):
        u = np.where(
            rng.random((WALKERS, 1)) < 0.3, *(part.rvs(WALKERS, rng) for part in self.parts)
        )
        return Walkers(u, self.values(u))

    def fits(self, u):
        return (
            stats.kstest(
                u[:, 0], lambda x: 0.3 * stats.norm.cdf(x, -1, 0.5) + 0.7 * stats.norm.cdf(x, 2)
            ).pvalue
            > 1e-3
        )


def arbitrary_surrogate(rng, d=2):
    network = Network(
        rng.normal(size=(d, 5)), rng.normal(size=5), rng.normal(size=5) / 3, rng.normal(size=d) / 3
    )
    root = np.eye(d) + np.triu(rng.normal(size=(d, d))) / 5
    return Surrogate(rng.normal(size=d), root, rng.normal(size=d) / 3, 0.7 * np.eye(d), network)


def arbitrary_mixture():
    ridge = Ridge(0, 1, -0.5, np.empty(0, int), 1.0)
    components = [
        Component(np.array([-2.0, 1]), np.eye(2)),
        Component(np.array([1.0, 1]), np.diag([1.5, 0.7]), ridge=ridge),
    ]
    return Mixture(components, np.array([0.6, 0.4]))


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 9))
def test_a_trajectory_is_reversible_and_keeps_volume(seed, d, steps):
    """So its force depends on position alone."""
    rng = np.random.default_rng(seed)
    surrogate, start = arbitrary_surrogate(rng, d), rng.normal(size=(1, 2 * d))

    def flow(states):
        return np.hstack(surrogate.glide(states[:, :d], states[:, d:], steps))

    flip = np.repeat([1, -1], d)
    assert_allclose(flow(flow(start) * flip) * flip, start, atol=1e-8)
    jacobian = (flow(start + 1e-6 * np.eye(2 * d)) - flow(start - 1e-6 * np.eye(2 * d))) / 2e-6
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-5)


def test_a_trajectory_follows_the_surrogates_own_density():
    rng = np.random.default_rng(0)
    surrogate, (u, p) = replace(arbitrary_surrogate(rng), step=0.01), rng.normal(size=(2, 9, 2))
    end, final = surrogate.glide(u, p, 150)
    assert_allclose(
        surrogate.log_density(end) - surrogate.log_density(u),
        (final**2 - p**2).sum(axis=1) / 2,
        atol=1e-3,
    )


def after_glides(regions, careless=False):
    rng, target = np.random.default_rng(0), TwoHills()
    surrogates = tuple(
        replace(arbitrary_surrogate(rng), centre=np.array([x, 0.0])) for x in (2, -1)[:regions]
    )
    borders = (
        Mixture([Component(s.centre, s.root) for s in surrogates], np.ones(2))
        if regions > 1
        else None
    )
    glide, walkers = Glide(surrogates, Momentum(0.3, 3.0), borders), target.walkers(rng)
    start = walkers.u
    for _ in range(6):
        flight = glide.propose(walkers.u, rng)
        flight = (
            replace(flight, after=np.minimum(flight.after, flight.before)) if careless else flight
        )
        values = target.values(flight.u)
        walkers.consider(flight.u, values, flight.log_ratio(walkers.value, values), rng)
    assert (walkers.u != start).mean() > 0.5
    return target.fits(walkers.u)


@pytest.mark.parametrize("regions", [1, 2])
def test_glides_on_a_bad_surrogate_leave_the_target_unchanged(regions):
    assert after_glides(regions)
    assert not after_glides(regions, careless=True)


def after_trades(crossing):
    """Start both the chains and a crowd with a bad surrogate from their own distributions."""
    rng, target = np.random.default_rng(0), TwoHills()
    surrogate = arbitrary_surrogate(rng)
    pen = Pen(surrogate, np.array([-1.0, -3]), np.array([2.0, 1]), heat=1.5)
    grid = rng.uniform(pen.low, pen.high, (40 * WALKERS, 2))
    mass = np.exp(pen.log_density(grid))
    crowd = Crowd(pen, 2, rng.choice(grid, (4, WALKERS), p=mass / mass.sum()))
    start, never = target.walkers(rng).u, Jump(arbitrary_mixture(), 0.0)
    chains = SurrogateChains(
        target, Glide((surrogate,), Momentum(0.3, 3.0)), never, start, rng, crowd
    )
    if not crossing:  # Leaving the pen without ever coming back to it is not reversible.
        chains._glide = lambda pen: leave_only(chains, pen)
    for _ in range(2):
        chains.advance(4, lambda: None)
    end = chains.walkers.u
    assert (pen.holds(start) != pen.holds(end)).mean() > 0.05
    assert (end != start)[pen.holds(start)].mean() > 0.5
    return target.fits(end)


def leave_only(chains, pen):
    before = replace(chains.walkers)
    SurrogateChains._glide(chains, pen)
    outside = ~pen.holds(before.u)
    chains.walkers.u[outside], chains.walkers.value[outside] = (
        before.u[outside],
        before.value[outside],
    )


def test_trades_with_a_crowd_on_a_bad_surrogate_leave_the_target_unchanged():
    assert after_trades(crossing=True)
    assert not after_trades(crossing=False)


def test_a_crowd_that_cannot_glide_its_surrogate_is_not_used():
    def gathered(depth):
        valley = Network(np.array([[3.0]]), np.zeros(1), np.array([depth]), np.zeros(1))
        surrogate = Surrogate(np.zeros(1), np.eye(1), np.zeros(1), np.eye(1), valley, 0.2)
        pen, starts = Pen(surrogate, -np.array([20]), np.array([20]), 1), np.array([[-1.0], [1]])
        return Crowd.gather(pen, starts, (25, 4), np.random.default_rng(0))

    assert gathered(0.0).glides < 7 and gathered(2.0) is None


def test_jumps_leave_the_target_unchanged():
    rng, target, jump = np.random.default_rng(0), TwoHills(), Jump(arbitrary_mixture(), 1.0)
    walkers = target.walkers(rng)
    for _ in range(6):
        u = jump.mixture.draw(WALKERS, rng)
        assert jump.apply(walkers, u, target.values(u), rng).mean() > 0.05
    assert target.fits(walkers.u)


def test_the_jump_density_is_the_whole_mixtures():
    mixture, axis = arbitrary_mixture(), np.linspace(-60, 60, 1201)
    grid = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    mass, draws = (
        np.exp(mixture.log_density(grid)) * 0.01,
        mixture.draw(WALKERS, np.random.default_rng(0)),
    )
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    for corner in ([0.05, 0.05], [-1.95, 3.05], [2.05, -0.95]):
        assert (draws < corner).all(axis=1).mean() == pytest.approx(
            mass[(grid < corner).all(axis=1)].sum(), abs=0.01
        )


def test_the_choice_of_move_and_its_length_ignore_the_state():
    def choices(start):
        rng, offered = np.random.default_rng(0), []

        class Watched(Jump):
            def apply(self, walkers, u, value, rng):
                offered.append(u)
                return super().apply(walkers, u, value, rng)

        glide = Glide((arbitrary_surrogate(rng),), Momentum(0.3, 3.0))
        chains = SurrogateChains(
            TwoHills(), glide, Watched(arbitrary_mixture(), 0.3), np.full((4, 2), start), rng
        )
        return chains.advance(60, lambda: None).statistics["n_steps"].tolist(), np.array(
            offered
        ).tolist()

    assert choices(-1.0) == choices(9.0)


def test_the_target_includes_the_jacobians(wave):
    """With the likelihood left out, it integrates to one on the unconstrained scale."""
    for prior in (
        bg.between(1, 3),
        bg.Prior("Gamma", alpha=3, beta=2),
        bg.Prior("Uniform", lower=1, upper=4),
    ):
        gp = bg.GP(bg.RBF(lengthscale=prior, amplitude=1), noise=bg.Noise(sd=1))
        u = np.linspace(-15, 15, 3001)[:, None]
        assert np.exp(density_of(gp, wave).prior.log_density(u)).sum() * 0.01 == pytest.approx(
            1, abs=1e-5
        )


@pytest.mark.parametrize("relearning", [False, True])
def test_nothing_adapts_while_the_returned_draws_are_made(relearning, wave, monkeypatch):
    made, advance = [], SurrogateChains.advance

    def watched(chains, draws, tick):
        result = advance(chains, draws, tick)
        made.append((chains.glide, chains.jump, result.u))
        return result

    monkeypatch.setattr(SurrogateChains, "advance", watched)
    monkeypatch.setattr(run, "_STICKY", 0 if relearning else 1)
    outcome = run.sample(
        density_of(bg.GP(bg.Matern52()), wave),
        run.Options(),
        np.random.default_rng(0),
        lambda d: d.u.shape[1] > 500,
    )
    glide, jump, _ = made[-1]
    assert (made[0][0] is not glide) == relearning
    with_last_moves = np.hstack([u for g, j, u in made if g is glide and j is jump])
    assert_allclose(outcome.draws.u, with_last_moves[:, -1000:])
    with pytest.raises(FrozenInstanceError):
        glide.surrogates[0].step = 1
