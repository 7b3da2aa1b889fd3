"""The search's parts, on densities whose modes are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.data.extent import filled_width
from bayesgp.inference import sample as run
from bayesgp.inference.leftovers import structure_across, structure_along
from bayesgp.sampling import teeth
from bayesgp.sampling.chains import SurrogateChains
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.warmup import WarmUp
from tests.cases import density_of


@given(st.integers(0, 10**6), st.integers(30, 300), st.floats(1e-6, 1e6))
def test_strays_and_voids_fill_nothing(seed, count, unit):
    x = np.sort(np.random.default_rng(seed).random(count)) * unit
    width = np.ptp(x)
    assert filled_width(x) == width
    assert filled_width(np.r_[-50 * unit, x, 1e4 * unit]) == pytest.approx(width)
    assert filled_width(np.r_[x, x + 99 * unit]) == pytest.approx(2 * width)


@pytest.mark.parametrize("values", [[3.0], [0.0, 1], [0.0, 1, 2], [0, 1e-9, 1, 2, 3]])
def test_a_few_values_fill_their_range(values):
    assert filled_width(np.array(values)) == np.ptp(values)


def test_residual_structure_is_scored_in_sds():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 300))
    noises = rng.normal(size=(200, 300))
    assert np.mean([structure_along(a, noise) > 2.5 for noise in noises]) < 0.05
    assert np.std([structure_across(a, b, noise) for noise in noises]) == pytest.approx(1, abs=0.2)
    crossed = np.sin(30 * a) * np.sin(2 * np.pi * b)
    assert structure_along(a, np.sin(60 * a) + noises[0]) > 4
    assert structure_along(a, crossed) < 2.5 < structure_across(a, b, crossed)


class Rippled:
    """Normals of sd `sds` times sharp ripples of period one, along both coordinates."""

    centre, spread, depth = np.full(2, 1000.0), np.full(2, 500.0), 20

    def __init__(self, sds):
        self.sds = np.array(sds)

    def values(self, u):
        return self.gradients(u)[0]

    def gradients(self, u):
        z, phase = (u - self.centre) / self.sds, 2 * np.pi * u
        slopes = -z / self.sds - 2 * np.pi * self.depth * np.sin(phase)
        return (self.depth * np.cos(phase) - z**2 / 2).sum(axis=1), slopes


class Ruler:
    """A comb that knows the spacing, and nothing of where the high teeth are."""

    crowded = True

    def __init__(self, place):
        self.place = place

    def cells(self, positions):
        return positions

    positions = cells

    def likely_cells(self, u):
        return np.empty(0)


def draws_from(target):
    rng, start = np.random.default_rng(0), Start(np.array([[1040.0, 993]]), np.full(2, 0.1))
    plan = WarmUp(target, Landmarks([start], [], [Ruler(0), Ruler(1)]), rng, lambda: None)
    chains = SurrogateChains(target, plan.glide, plan.jump, plan.starts(32), rng)
    return chains.advance(1200, lambda: None).u[:, 200:].reshape(-1, 2)


def test_two_rows_of_teeth_are_found_from_far_down_their_sides():
    u = draws_from(Rippled([5, 1.5]))
    assert_allclose(u.mean(axis=0), 1000, atol=0.4)
    assert_allclose(u.std(axis=0), [5, 1.5], rtol=0.06)


def test_teeth_too_many_to_list_are_still_visited(monkeypatch):
    monkeypatch.setattr(teeth, "MOST_CELLS", 100)
    assert draws_from(Rippled([60, 0.2]))[:, 0].std() == pytest.approx(60, rel=0.2)


def test_chains_that_rise_above_every_mode_restart_the_search(monkeypatch):
    """The search is misled into the mode where all is noise, and only a jump leaves it."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 80))
    density = density_of(bg.GP(bg.RBF()), x, np.sin(6 * x) + rng.normal(0, 0.2, 80))
    astray = [Start(np.log([[0.2, 10, 2]]), density.spread)]
    landmarks, plans = run.landmarks, []

    class Watched(WarmUp):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            plans.append((self, self.modes[0].value))

    monkeypatch.setattr(run, "WarmUp", Watched)
    monkeypatch.setattr(run, "landmarks", lambda *a: replace(landmarks(*a), second_look=None))
    draws = run.sample(density, run.Options(draws=2000), rng, bool, astray).draws
    ((plan, first),) = plans
    assert plan.modes[0].value > first + 30
    assert draws.statistics["lp"].min() > first + 15
