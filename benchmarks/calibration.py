"""Simulation-based calibration of three models, and of a sampler that is broken on purpose.

python -m benchmarks.calibration [SIMULATIONS]
"""

import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

import bayesgp as bg
from bayesgp.sampling.crowd import Crowd
from benchmarks.timing import finish

rng = np.random.default_rng(0)
CURVE = pd.DataFrame({"x": rng.uniform(0, 10, 30)})
MODELS = {
    "plain, one column": (bg.GP(bg.Matern52()), CURVE),
    "trend, cycle and groups": (
        bg.GP(bg.Matern32("x") + bg.Periodic("x", period=2.5) + bg.Group("g"), mean=["x"]),
        CURVE.assign(g=list("abcde") * 6),
    ),
    "plain, eight columns": (bg.GP(bg.Matern52()), pd.DataFrame(rng.random((40, 8)))),
}


def calibrate(name, simulations, **options):
    gp, X = MODELS[name]
    result = bg.calibrate(
        gp, X, np.arange(len(X)), simulations=simulations, seed=1, progress=False, **options
    )
    print(name, result, flush=True)
    return result.ok


def careless_trade(crowd, row, chains, value, rng):
    """Forget the surrogate's density, and so sample a posterior that is too narrow."""
    log_ratio = np.fmax(value - chains.value, -np.inf)
    chains.consider(crowd.u[row], value, log_ratio, rng)
    return log_ratio


if __name__ == "__main__":
    simulations = int(sys.argv[1]) if sys.argv[1:] else 500
    # The larger models keep to 500 draws a chain, because a few of their fits would run to the cap.
    lengths = dict(zip(MODELS, (None, 500, 500), strict=True))
    targets = {
        f"uniform ranks: {name}": calibrate(name, simulations, draws=draws)
        for name, draws in lengths.items()
    }
    # Short chains may fail by themselves, so the sound sampler must pass at the same length.
    short = partial(calibrate, "plain, one column", simulations, cores=1, draws=100)
    targets["the sound sampler passes at 100 draws"] = short()
    with patch.object(Crowd, "trade", careless_trade):
        targets["a broken sampler fails at 100 draws"] = not short()
    finish(targets)
