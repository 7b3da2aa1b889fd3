"""The state-space likelihood beside tinygp's and celerite2's, and whole fits of growing size.

python -m benchmarks.long_series
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

import bayesgp as bg
from bayesgp.fitting.infer import prepare
from benchmarks.timing import best_times, finish, peak_gigabytes, timed

SIZES = (10_000, 100_000, 1_000_000)


def series(n):
    """Irregular, unsorted points of a Matérn 5/2 function with 50 points a lengthscale."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, n / 50, n)
    truth = bg.GP(bg.Matern52(lengthscale=1, amplitude=1), mean="zero")
    return t, truth.sample_prior(t, t, draws=1, seed=1)[0] + rng.normal(0, 0.3, n)


def likelihood_ratio():
    import celerite2
    import jax
    from tinygp import GaussianProcess, kernels

    jax.config.update("jax_enable_x64", True)
    t, y = series(100_000)
    t, y = np.sort(t), y[np.argsort(t)]
    gp = bg.GP(bg.Matern32(lengthscale=1, amplitude=1), mean="zero", noise=bg.Noise(sd=0.3))
    likelihood = prepare(*gp.resolve(t, y)[:2], "statespace", 1)

    @jax.jit
    def tiny(scale, t, y):
        kernel = kernels.quasisep.Matern32(scale)
        return GaussianProcess(kernel, t, diag=0.09, assume_sorted=True).log_probability(y)

    celerite, on_device = (
        celerite2.GaussianProcess(celerite2.terms.Matern32Term(sigma=1, rho=1)),
        jax.device_put((t, y)),
    )

    def celerite_value():
        celerite.compute(t, diag=0.09, check_sorted=False)
        return celerite.log_likelihood(y)

    calls = {
        "bayesgp": lambda: likelihood.value(likelihood.model.fixed),
        "tinygp": lambda: float(tiny(1.0, *on_device)),
        "celerite2": celerite_value,
    }
    with threadpool_limits(1):
        times = best_times(list(calls.values()), 2)
    for (name, call), seconds in zip(calls.items(), times, strict=True):
        print(f"{name:10} {1e3 * seconds:5.2f} ms, log likelihood {call():.5f}")
    # A peer that computes something else is no peer. celerite2 only approximates this kernel.
    np.testing.assert_allclose([call() for call in calls.values()], calls["bayesgp"](), rtol=1e-4)
    return min(times[1:]) / times[0]


def whole_fit(n):
    bg.GP(bg.Matern52()).fit(*series(2000), seed=0, progress=False)  # Imports, and compiled code.
    t, y = series(n)
    fit, seconds = timed(lambda: bg.GP(bg.Matern52()).fit(t, y, seed=1, progress=False))
    means = fit.summary()["mean"][["lengthscale", "amplitude", "noise_sd"]].round(3).tolist()
    print(
        f"n = {n:9,}: {seconds:5.1f} s, {peak_gigabytes():.2f} GB, "
        f"converged: {fit.converged}, means {means}",
        flush=True,
    )
    return seconds, peak_gigabytes(), fit.converged


if __name__ == "__main__":
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as fresh:
        ratio = fresh.submit(likelihood_ratio).result()
        seconds, gigabytes, converged = zip(*fresh.map(whole_fit, SIZES), strict=True)
    growth = np.diff(np.log10(seconds)).max()
    finish(
        {
            f"the likelihood is 2x the faster peer's ({ratio:.1f}x)": ratio >= 2,
            "every fit converges in under 2 GB": all(converged) and max(gigabytes) < 2,
            f"time grows linearly (steepest exponent {growth:.2f})": growth < 1.1,
        }
    )
