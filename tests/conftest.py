import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import bayesgp as bg

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)
settings.load_profile("seeded")
# Hypothesis also draws on constants in whichever modules are loaded, so the examples would depend
# on the order of the tests, and change with any edit to the package. No setting turns that off.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def wave():
    """Forty noisy points of a sine wave."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 40))
    return pd.DataFrame({"x": x, "y": 5 + np.sin(x) + rng.normal(0, 0.2, 40)})


@pytest.fixture(scope="session")
def wave_fit(wave):
    return bg.GP(bg.Matern52()).fit(wave, "y", seed=1)


@pytest.fixture(scope="session")
def seasons():
    """Eight years of months, with a trend and a yearly cycle, far from zero."""
    rng = np.random.default_rng(1)
    dates = pd.date_range("2001-01-01", periods=96, freq="MS")
    years = (dates - dates[0]).days.to_numpy() / 365.25
    level = 1e4 + 2 * years + 0.1 * years**2 + 3 * np.sin(2 * np.pi * years)
    return pd.DataFrame({"date": dates, "level": level + rng.normal(0, 0.3, 96)})


@pytest.fixture(scope="session")
def seasons_fit(seasons):
    trend = bg.Matern52("date", name="trend", lengthscale=bg.between(700, 20_000))
    return bg.GP(trend + bg.Periodic("date", name="season", period=365.25)).fit(
        seasons, "level", seed=1
    )
