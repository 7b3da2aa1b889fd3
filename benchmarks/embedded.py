"""A GP inside a larger PyMC model: its gradient beside `pm.gp.Marginal`'s, and a long series.

python -m benchmarks.embedded
"""

import warnings
from functools import partial

import numpy as np
import pymc as pm
from threadpoolctl import threadpool_limits

import bayesgp as bg
from benchmarks.timing import best_times, finish, peak_gigabytes, timed

AMPLITUDE, LENGTHSCALE, NOISE = bg.between(0.1, 10), bg.between(0.1, 10), bg.between(0.05, 5)
SINE = 0.4


def problem(n, d, span):
    """Return inputs, a wave of known shape, and responses that hold it."""
    rng = np.random.default_rng(0)
    X = span * rng.random((n, d))
    wave = np.sin(40 * X[:, 0])
    return X, wave, SINE * wave + np.sin(X[:, 0]) + np.sin(2.3 * X[:, 0]) + rng.normal(0, 0.3, n)


def ours(X, wave, y):
    kernel = bg.Matern52(amplitude=AMPLITUDE, lengthscale=LENGTHSCALE)
    gp = bg.GP(kernel, mean="zero", noise=bg.Noise(sd=NOISE))
    with pm.Model() as model:
        gp.marginal_likelihood("Y", X, y, offset=pm.Normal("a") * wave)
    return model, gp


def theirs(X, wave, y):
    d = X.shape[1]
    with pm.Model() as model:
        a = pm.Normal("a")
        amplitude = pm.LogNormal("amplitude", **dict(AMPLITUDE.keywords))
        lengthscale = pm.LogNormal("lengthscale", **dict(LENGTHSCALE.keywords), shape=d)
        gp = pm.gp.Marginal(
            mean_func=lambda _: a * wave, cov_func=amplitude**2 * pm.gp.cov.Matern52(d, lengthscale)
        )
        gp.marginal_likelihood("Y", X, y, sigma=pm.LogNormal("sd", **dict(NOISE.keywords)))
    return model


def gradient_ratio(n, d):
    """Time each compiled model on one thread, call after call, as a chain would run them."""
    data = problem(n, d, span=5)
    functions = [m.logp_dlogp_function(ravel_inputs=True) for m in (ours(*data)[0], theirs(*data))]
    for function in functions:
        function.set_extra_values({})
    point = np.full(d + 3, 0.1)
    np.testing.assert_allclose(*(f(point)[1] for f in functions), rtol=1e-3, atol=1e-3)
    with threadpool_limits(1):
        (a,), (b,) = (best_times([partial(function, point)]) for function in functions)
    print(f"n = {n:4}, {d} columns: {1e3 * a:7.2f} ms, pm.gp {1e3 * b:7.2f} ms: {b / a:.1f}x")
    return b / a


def long_series(n=20_000, draws=300, tune=300, chains=2):
    """Sample by NUTS, make a fit, and say whether the chains agree and hold the truth."""
    X, wave, y = problem(n, 1, span=400)
    model, gp = ours(X, wave, y)
    options = {"chains": chains, "cores": chains, "random_seed": 1, "nuts_sampler": "nutpie"}
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    idata, sampling = timed(lambda: pm.sample(draws, tune=tune, model=model, **options, **quiet))
    with warnings.catch_warnings(action="ignore", category=bg.ConvergenceWarning):
        fit, adopting = timed(lambda: gp.from_posterior(X, y, idata))
    table = fit.summary()
    print(table[["mean", "sd", "ess_bulk", "r_hat"]])
    print(
        f"n = {n:,}, {fit.solver}: {chains} x ({tune} + {draws}) draws in {sampling:.0f} s, "
        f"from_posterior {adopting:.1f} s, {peak_gigabytes():.2f} GB"
    )
    holds_truth = abs(table.loc["a", "mean"] - SINE) < 4 * table.loc["a", "sd"]
    return holds_truth and table["r_hat"].max() < 1.05 and table["ess_bulk"].min() > 100


if __name__ == "__main__":
    sampled = long_series()
    ratios = [
        gradient_ratio(n, d) for n, d in ((300, 1), (300, 8), (1000, 8), (2000, 1), (2000, 8))
    ]
    finish(
        {
            f"value and gradient 2.5x ({min(ratios):.1f})": min(ratios) >= 2.5,
            "NUTS samples 20,000 rows with an offset": sampled,
        }
    )
