"""A whole script (import, fit mcycle, predict) beside the same in plain PyMC.

    python -m benchmarks.startup DATA_FOLDER

The first run of each has empty PyTensor and Numba caches, as after installing.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import bayesgp as bg
from benchmarks.timing import finish, timed

OURS = """
import numpy as np, pandas as pd, bayesgp as bg
fit = bg.fit(pd.read_csv({path!r}), "accel", seed=1)
prediction = fit.predict(np.linspace(0, 60, 500))
print(prediction.mean[:1], prediction.interval()[0][:1])
"""
PYMC = """
import numpy as np, pandas as pd, pymc as pm
data = pd.read_csv({path!r})
with pm.Model():
    names = ["amplitude", "lengthscale", "beta"]
    amplitude, lengthscale, beta = (pm.LogNormal(n, **p) for n, p in zip(names, {priors}))
    gp = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.Matern52(1, lengthscale) + {level})
    y = data.accel.to_numpy() - data.accel.mean()
    gp.marginal_likelihood("y", data[["times"]].to_numpy(copy=True), y, beta**-0.5)
    idata = pm.sample(chains=4, cores=2, blas_cores=None, random_seed=1, progressbar=False)
    gp.conditional("f", np.linspace(0, 60, 500)[:, None], jitter=1e-3)
    thinned = idata.posterior.dataset.isel(draw=slice(None, None, 10))
    f = pm.sample_posterior_predictive(thinned, var_names=["f"], progressbar=False)
f = f.posterior_predictive["f"]
print(f.mean(("chain", "draw")).values[:1], f.quantile(0.025, ("chain", "draw")).values[:1])
"""


def first_and_later(script, **environment):
    with tempfile.TemporaryDirectory() as cache:
        environment |= {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", script]
        options = {"env": os.environ | environment, "check": True, "capture_output": True}
        first, *later = (timed(lambda: subprocess.run(command, **options))[1] for _ in range(3))
    return first, min(later)


if __name__ == "__main__":
    path = str(Path(sys.argv[1]) / "mcycle.csv")
    model = bg.GP().resolve(pd.read_csv(path), "accel")[0]
    priors = [dict(prior.keywords) for prior in model.settings]
    ours = first_and_later(OURS.format(path=path))
    # With more BLAS threads, which is the default, PyMC is slower still.
    theirs = first_and_later(
        PYMC.format(path=path, priors=priors, level=model.mean.width**2), OPENBLAS_NUM_THREADS="1"
    )
    for run, a, b in zip(("first", "later"), ours, theirs, strict=True):
        print(f"{run} run: {a:.1f} s, PyMC {b:.1f} s: {b / a:.1f}x")
    finish({"4x on the first run": theirs[0] >= 4 * ours[0], "4x later": theirs[1] >= 4 * ours[1]})
