"""Default priors go by what the user's offset leaves of y."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp.fitted import posterior_of
from tests.inference.parts import some_draws

pytestmark = pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning")

T = np.arange(40.0)
OLD = np.random.default_rng(0).random(40) < 0.5
REST = np.sin(T / 4) + np.random.default_rng(1).normal(0, 0.1, 40)


def of_each():
    return pm.Normal("level", 0, 1e4, shape=2)[OLD.astype(int)]


OFFSETS = {
    "known": (6700 * OLD, lambda: 6700 * OLD),
    "starts at its value": (6700 * OLD, lambda: pm.Normal("shift", 6700, 1) * OLD),
    "starts at zero": (6700 * OLD, lambda: pm.Normal("shift", 0, 1e4) * OLD),
    "starts far too large": (6700 * OLD, lambda: pm.HalfNormal("shift", 1e6) * OLD),
    "one for each": (6700 * OLD, of_each),
    "one for all": (6700 + 0 * T, lambda: pm.Normal("shift", 6700, 0.1)),
    "a slope far from its origin": (5 * (T + 1e5), lambda: pm.Normal("slope", 0, 9) * (T + 1e5)),
}


def resolved(gp, y, offset):
    frame = pd.DataFrame({"t": T, "y": y})
    with pm.Model() as model:
        gp.marginal_likelihood("Y", frame, "y", offset=offset())
    return posterior_of(gp.from_posterior(frame, "y", some_draws(model, 8))).model


def log_medians(model):
    return np.array([dict(model.settings[slot].keywords)["mu"] for slot in model.free])


@pytest.mark.parametrize("kernel", [bg.Matern32("t"), bg.Trend("t")], ids=["Matern", "Trend"])
@pytest.mark.parametrize("case", OFFSETS)
def test_a_large_offset_gives_the_priors_of_its_least_squares_residuals(case, kernel):
    truth, offset = OFFSETS[case]
    model = resolved(bg.GP(kernel), REST + truth, offset)
    slope = 0 if case in ("known", "one for all") else np.polyfit(truth, REST, 1)[0]
    alone, _, _ = bg.GP(kernel).resolve({"t": T}, REST - slope * truth)
    assert np.abs(log_medians(model) - log_medians(alone)).max() < 0.1
    (centre,), (sd,) = model.mean.prior
    assert abs(centre - REST.mean()) < sd


@pytest.mark.parametrize(
    "offset",
    [
        lambda: pm.Normal("own", 0, 0.1, shape=40),
        lambda: pm.math.exp(pm.Normal("rate", 0, 0.01, initval=12) * T),
        lambda: pm.math.log(pm.Normal("size", 1, 0.01, initval=-1)) * T,
    ],
    ids=["could explain anything", "starts huge", "starts undefined"],
)
def test_an_offset_that_tells_nothing_leaves_the_priors_to_y(offset):
    model = resolved(bg.GP(bg.Matern32("t")), REST, offset)
    assert model.scale.sd == pytest.approx(REST.std(), rel=0.05)


def test_the_priors_go_by_what_both_the_offset_and_the_mean_leave():
    gp = bg.GP(bg.Matern32("t"), mean=["t"], family=bg.Normal("log"))
    model = resolved(gp, np.exp(REST + 30 * OLD + T), OFFSETS["starts at zero"][1])
    assert model.scale.sd == pytest.approx(REST.std(), rel=0.1)
