"""Calibration of theta and F for three families, with and without the stand-in's correction.

    python -m benchmarks.family_calibration [SIMULATIONS]

The stand-in matches each row's mean and variance, so the problems are ones where more than that
matters: few rows to a lengthscale, a large amplitude, and for Student-t heavy tails.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import bayesgp as bg
from bayesgp.inference.latent import Field
from benchmarks.timing import finish

X = np.linspace(0, 10, 20)
KERNEL = bg.Matern52(lengthscale=bg.between(0.3, 1.2), amplitude=bg.between(4, 10))
NOISE = bg.Noise(sd=bg.between(0.3, 1))
MODELS = {
    "Poisson": bg.GP(KERNEL, mean="zero", family=bg.Poisson()),
    "Bernoulli": bg.GP(KERNEL, mean="zero", family=bg.Bernoulli()),
    "StudentT": bg.GP(KERNEL, mean="zero", noise=NOISE, family=bg.StudentT(bg.between(2, 6))),
}


def leave_out_r():
    """Make r(f) a constant, so that the chains sample the regression on the pseudo-data."""
    Field._log_ratio = lambda self, departure: 0.0
    Field._force = lambda self, departure: np.zeros_like(departure)


def is_calibrated(name, simulations, broken):
    with ProcessPoolExecutor(2, get_context("spawn"), leave_out_r if broken else None) as pool:
        options = {"draws": 150, "chains": 2, "seed": 1, "executor": pool, "progress": False}
        result = bg.calibrate(
            MODELS[name], X, np.arange(20) % 2, simulations=simulations, **options
        )
    print(name, "without r" if broken else "exact", result, flush=True)
    return result.ok


if __name__ == "__main__":
    simulations, targets = int(sys.argv[1]) if sys.argv[1:] else 200, {}
    for name in MODELS:
        targets[f"{name}: uniform ranks"] = is_calibrated(name, simulations, False)
        targets[f"{name}: not without r(f)"] = not is_calibrated(name, simulations, True)
    finish(targets)
