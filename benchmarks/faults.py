"""Simulated data sets, each with one known fault, named by the finding that should report it."""

import numpy as np
import pandas as pd

import bayesgp as bg

PLAIN = bg.GP(bg.Matern52())


def _wave(rng, n=100, sd=0.2):
    x = np.sort(rng.uniform(0, 10, n))
    return pd.DataFrame(
        {"x": x, "y": np.sin(x) + rng.normal(0, 1, n) * (sd(x) if callable(sd) else sd)}
    )


def not_converged(rng):
    """20 draws a chain."""
    return PLAIN, _wave(rng), {"draws": 20}


def several_modes(rng):
    """Two identical terms, which can swap a slow wave and a fast one."""
    frame = _wave(rng, sd=0.1)
    return bg.GP(bg.RBF() + bg.RBF()), frame.assign(y=2 * frame.y + 0.7 * np.sin(7 * frame.x)), {}


def lengthscale_below_spacing(rng):
    """Independent values, with the noise fixed at a tenth of their sd."""
    frame = pd.DataFrame({"x": np.arange(60.0), "y": rng.normal(size=60)})
    return bg.GP(bg.Matern52(), noise=bg.Noise(sd=0.1)), frame, {}


def minor_inputs(rng):
    """A second column that has no effect."""
    return bg.GP(bg.Matern52()), _wave(rng).assign(z=rng.random(100)), {}


def not_informed(rng):
    """A rational quadratic's alpha, from 12 points."""
    return bg.GP(bg.RationalQuadratic()), _wave(rng, 12, 0.5), {}


def prior_data_conflict(rng):
    """A prior of 0.6 to 0.9 on a noise sd of 0.2."""
    return bg.GP(bg.Matern52(), noise=bg.Noise(sd=bg.between(0.6, 0.9))), _wave(rng), {}


def outliers(rng):
    """Two of 100 points moved by six noise sds."""
    frame = _wave(rng)
    frame.loc[rng.choice(100, 2, replace=False), "y"] += 1.2
    return PLAIN, frame, {}


def uneven_noise(rng):
    """A noise sd that rises from 0.1 to 0.5."""
    return PLAIN, _wave(rng, sd=lambda x: 0.1 + 0.04 * x), {}


def miscalibrated(rng):
    """The noise fixed at twice its true sd."""
    return bg.GP(bg.Matern52(), noise=bg.Noise(sd=0.4)), _wave(rng), {}


def residual_structure(rng):
    """A lengthscale fixed too long to follow a ripple as large as the noise."""
    frame = _wave(rng)
    return bg.GP(bg.RBF(lengthscale=2)), frame.assign(y=frame.y + 0.3 * np.sin(5 * frame.x)), {}


def overdispersion(rng):
    """Poisson counts whose rates scatter by 70%."""
    frame = _wave(rng, 60, 0)
    counts = rng.poisson(np.exp(2 + frame.y) * rng.gamma(2, 1 / 2, 60))
    return bg.GP(bg.Matern52(), family=bg.Poisson()), frame.assign(y=counts), {}


def _months(y):
    return pd.DataFrame({"date": pd.date_range("2001", periods=len(y), freq="MS"), "y": y})


def missed_cycle(rng):
    """A yearly cycle three times the noise, in five years of months."""
    return PLAIN, _months(3 * np.sin(np.arange(60) * np.pi / 6) + rng.normal(size=60)), {}


def missed_trend(rng):
    """A random walk that drifts by half an sd a month, under a kernel that forgets in a year."""
    gp = bg.GP(bg.Matern12(lengthscale=365))
    return gp, _months(rng.normal(0.5, 1, 80).cumsum()), {}


def poor_forecasts(rng):
    """A steady rise, under a smooth kernel that forgets in three months."""
    gp = bg.GP(bg.RBF(lengthscale=90))
    return gp, _months(0.5 * np.arange(60) + rng.normal(size=60)), {}


def missed_interaction(rng):
    """A treatment whose effect grows with the dose, to four noise sds."""
    frame, treated = _wave(rng, 60), np.arange(60) % 2
    frame = frame.assign(arm=np.where(treated, "b", "a"), y=frame.y + 0.08 * treated * frame.x)
    return bg.GP(bg.Matern52("x") + bg.Group("arm")), frame, {}


def missed_family(rng):
    """A log-normal response."""
    frame = _wave(rng, 60, 0.3)
    return PLAIN, frame.assign(y=np.exp(frame.y)), {}


def missed_warp(rng):
    """A wave in the logarithm of a column that spans three decades."""
    frame = _wave(rng, 60)
    return PLAIN, frame.assign(x=2**frame.x), {}


FAULTS = [
    not_converged,
    several_modes,
    lengthscale_below_spacing,
    minor_inputs,
    not_informed,
    prior_data_conflict,
    outliers,
    uneven_noise,
    miscalibrated,
    residual_structure,
    overdispersion,
    missed_cycle,
    missed_trend,
    poor_forecasts,
    missed_interaction,
    missed_family,
    missed_warp,
]
