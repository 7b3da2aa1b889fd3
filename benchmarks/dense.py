"""The PyMC model's value and gradient, and prediction, beside `pm.gp.Marginal`.

python -m benchmarks.dense DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import bayesgp as bg
from benchmarks import peers, problems
from benchmarks.timing import best_times, finish, timed


def gradient_ratio(n, d):
    """Time both compiled PyMC models on one thread, as a chain would run them."""
    rng = np.random.default_rng(0)
    X = rng.random((n, d))
    y = np.sin(5 * X[:, 0]) + rng.normal(0, 0.1, n)
    models = (
        bg.GP(bg.Matern52()).to_pymc(X, y, solver="dense"),
        peers.pymc_marginal(*bg.GP(bg.Matern52()).resolve(X, y)[:2])[0],
    )
    ours, theirs = (model.logp_dlogp_function(ravel_inputs=True) for model in models)
    for function in (ours, theirs):
        function.set_extra_values({})
    point, C = np.zeros(d + 2), np.asfortranarray(np.eye(n) + 0.1)
    np.testing.assert_allclose(ours(point)[1], theirs(point)[1], rtol=1e-3, atol=1e-3)
    with threadpool_limits(1):
        calls = [
            lambda: ours(point),
            lambda: theirs(point),
            lambda: lapack.dpotri(lapack.dpotrf(C, 1)[0], 1, 1),
        ]
        a, b, floor = (1e3 * seconds for seconds in best_times(calls))
    print(
        f"n = {n:4}, {d} columns: {a:7.2f} ms, pm.gp {b:7.2f} ms, "
        f"LAPACK {floor:7.2f} ms: {b / a:.1f}x"
    )
    return b / a


def prediction_ratio(name, problem):
    """Time the mean and 95% interval at 500 points: by default, and by PyMC from 400 draws.

    Our time includes choosing the draws, which a fit does only once.
    """
    fit = problem.gp.fit(problem.frame, problem.y, seed=1, progress=False)
    model, data, _ = problem.gp.resolve(problem.frame, problem.y)
    new = np.random.default_rng(0).uniform(
        data.X.min(axis=0), data.X.max(axis=0), (500, data.X.shape[1])
    )
    thetas = fit._draws.thetas[fit._draws.thinned(400)][None]
    draws = xr.Dataset(
        {p.name: (("chain", "draw", f"{p.name}_"), thetas[..., p.slots]) for p in model.parameters}
    )

    def ours():
        fit._draws.memo.clear()
        prediction = fit.predict(new)
        return prediction.mean, prediction.interval()

    def theirs(draws):
        peer, gp = peers.pymc_marginal(model, data)
        with peer:
            gp.conditional("f", peers.centred(new, data), jitter=1e-6 * data.y.var())
            f = pm.sample_posterior_predictive(
                draws, var_names=["f"], progressbar=False
            ).posterior_predictive["f"]
        return f.mean(("chain", "draw")), f.quantile([0.025, 0.975], ("chain", "draw"))

    theirs(draws.isel(draw=slice(2)))
    (a,), b = best_times([ours]), timed(lambda: theirs(draws))[1]
    print(f"predicting from {name}: {a:.2f} s, pm.gp {b:.1f} s: {b / a:.0f}x")
    return b / a


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    gradients = [gradient_ratio(n, d) for n, d in ((300, 1), (300, 8), (1000, 8), (2000, 8))]
    predictions = [
        prediction_ratio(name, problems.PROBLEMS[name](folder))
        for name in ("mcycle", "concrete300")
    ]
    finish(
        {"value and gradient 2.5x": min(gradients) >= 2.5, "prediction 20x": min(predictions) >= 20}
    )
