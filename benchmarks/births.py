"""Trend, year and week in US births, beside `pm.gp.HSGP` with nutpie.

    python -m benchmarks.births DATA_FOLDER

Both have the same priors and the same random tenth of the days held out.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayesgp as bg
from benchmarks.race import race
from benchmarks.timing import finish, timed

TREND = bg.Matern52("date", name="trend", lengthscale=bg.between(200, 7000))
WEEK = bg.Periodic("date", name="week", period=7)


def peer_model(model, data, new):
    """The HSGP model, on standardised responses, with the held-out days as a deterministic."""
    scale, days = data.y.std(), np.vstack([data.X, new]) - data.X.mean()
    with pm.Model() as peer:
        priors = {p.name: dict(p.settings[0].keywords) for p in model.parameters if p.is_free}
        named = {name: pm.LogNormal(name, **keywords) for name, keywords in priors.items()}
        trend = (named["trend_amplitude"] / scale) ** 2 * pm.gp.cov.Matern52(
            1, named["trend_lengthscale"]
        )
        f = pm.Normal("intercept", 0, 10) + pm.gp.HSGP([60], c=1.5, cov_func=trend).prior(
            "trend", days
        )
        for name, period, harmonics in (("year", 365.25, 100), ("week", 7, 4)):
            lengthscale = named[f"{name}_lengthscale"]
            cycle = pm.gp.cov.Periodic(1, period, lengthscale / 2)
            f += pm.gp.HSGPPeriodic(
                harmonics, named[f"{name}_amplitude"] / scale, cov_func=cycle
            ).prior(name, days)
        pm.Deterministic("held_out", data.y.mean() + scale * f[len(data.y) :])
        pm.Normal(
            "y",
            f[: len(data.y)],
            named["beta"] ** -0.5 / scale,
            observed=(data.y - data.y.mean()) / scale,
        )
    return peer, list(named)


def main(folder):
    year = bg.Periodic("date", name="year", period=365.25)
    gp = bg.GP(TREND + year + WEEK)
    frame = pd.read_csv(folder / "births.csv", parse_dates=["date"])
    test = frame.sample(frac=0.1, random_state=0)
    train = frame.drop(test.index)
    bg.GP(TREND + WEEK).fit(
        train.head(400), "births", solver="statespace", progress=False
    )  # Compiled code.
    fit, seconds = timed(lambda: gp.fit(train, "births", seed=1, progress=False))
    finish(race(fit, seconds, peer_model, test, "births"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
