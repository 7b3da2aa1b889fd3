"""Each family and each kernel, on a short series and a long one: the fit, and what follows it.

    python -m benchmarks.catalogue [ROWS …]

A prediction at 500 points with its interval, and the verdict, should each cost less than the fit.
Run it twice in a new checkout, since the first run includes Numba's compilation.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesgp as bg
from benchmarks.timing import finish, timed

QUICK = 3.0
"""Seconds. A call that takes less is not slow."""
CURVE = bg.Matern52("t")


def cases(rows, rng):
    """Yield each model's name, the model, and data that suit it."""
    t, g = np.sort(rng.uniform(0, 60, rows)), rng.choice(list("abc"), rows)
    f, e = np.sin(t / 3) + 0.5 * np.sin(t / 1.3 + 1), rng.normal(0, 0.3, rows)
    frame, level = pd.DataFrame({"t": t}), 0.7 * (g == "a")
    heavy, extra = 0.3 * rng.standard_t(3, rows), rng.gamma(4, 1 / 4, rows)
    families = {
        "Normal": (bg.Normal(), f + e),
        "Box-Cox": (bg.Normal("boxcox"), (4 + f + e) ** 2),
        "Student-t": (bg.StudentT(), f + heavy),
        "Poisson": (bg.Poisson(), rng.poisson(np.exp(1 + f))),
        "negative binomial": (bg.NegativeBinomial(), rng.poisson(np.exp(1 + f) * extra)),
        "Bernoulli": (bg.Bernoulli(), rng.random(rows) < expit(2 * f)),
        "binomial": (bg.Binomial("n"), rng.binomial(10, expit(f))),
    }
    for name, (family, y) in families.items():
        yield name, bg.GP(CURVE, family=family), frame.assign(y=y, n=10)
    kernels = {
        "Matern12": (bg.Matern12(), f),
        "RBF": (bg.RBF(), f),
        "RationalQuadratic": (bg.RationalQuadratic(), f),
        "warped": (bg.Matern52(warp=True), np.sin(np.sqrt(5 * t + 1))),
        "Oscillator": (bg.Oscillator(), np.sin(t + f)),
        "Trend": (bg.Trend(), f + t / 10),
        "+ Periodic": (CURVE + bg.Periodic(period=2), f + np.sin(np.pi * t)),
        "+ Linear": (CURVE + bg.Linear(), f + t / 10),
        "+ Step": (CURVE + bg.Step(), f + 2 * (t > 25)),
    }
    for name, (kernel, y) in kernels.items():
        yield name, bg.GP(kernel), frame.assign(y=y + e)
    labelled = frame.assign(g=g, y=f * (1 + level) + level + e)
    yield "+ Group", bg.GP(CURVE + bg.Group("g")), labelled
    yield "× Coregion", bg.GP(CURVE * bg.Coregion("g")), labelled
    yield "the default", bg.GP(), labelled


def measure(gp, frame):
    fit, seconds = timed(lambda: gp.fit(frame, "y", seed=1, progress=False))
    new = frame.sample(500, replace=True, random_state=0).assign(t=np.linspace(0, 62, 500))
    after = timed(lambda: fit.predict_y(new).interval())[1], timed(fit.diagnose)[1]
    return fit, seconds, *after


def main(sizes):
    warnings.simplefilter("ignore")
    targets = {}
    measure(*next(cases(300, np.random.default_rng(0)))[1:])  # Imports everything, and compiles.
    for rows in sizes:
        unconverged, slow = [], []
        for name, gp, frame in cases(rows, np.random.default_rng(rows)):
            fit, seconds, prediction, verdict = measure(gp, frame)
            print(
                f"{rows:6} {name:18} {fit.solver:10} fit {seconds:5.1f} s  prediction "
                f"{prediction:5.1f} s  verdict {verdict:5.1f} s",
                flush=True,
            )
            unconverged += [] if fit.converged else [name]
            slow += [name] if max(prediction, verdict) > max(QUICK, seconds) else []
        targets[f"{rows} rows: every fit converges {unconverged or ''}"] = not unconverged
        targets[f"{rows} rows: nothing costs more than its fit {slow or ''}"] = not slow
    finish(targets)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [150, 5000])
