"""A sine of unknown amplitude plus a GP, three ways: the same posterior, and how fast each is.

    python -m benchmarks.mean_function [--rows N] [--peer-draws N] [--cores N]

The ways are `bg.Function`, `gp.marginal_likelihood` under nutpie, and `pm.gp.Marginal` under
nutpie, all with the same priors. Each runs once briefly, to import it and warm its caches, and is
then timed. Last, `bg.Function` must find a free period and phase.
"""

import argparse
import statistics
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

import bayesgp as bg
from benchmarks.timing import finish

TARGET = 50
HEIGHT, PERIOD, PHASE = 1.2, 3.7, 1.0
PRIORS = {
    "height": bg.Prior("Normal", mu=0, sigma=3),
    "amplitude": bg.between(0.1, 10),
    "lengthscale": bg.between(1, 50),
    "noise_sd": bg.between(0.02, 2),
}
KERNEL = bg.Matern52("t", amplitude=PRIORS["amplitude"], lengthscale=PRIORS["lengthscale"])
NOISE = bg.Noise(sd=PRIORS["noise_sd"])


def sine(X, height, period=PERIOD, phase=PHASE):
    return height * np.sin(2 * np.pi * X["t"] / period + phase)


def table(rows):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, rows))
    curve = np.sin(t / 4) + 0.6 * np.cos(t / 2.3)
    return pd.DataFrame({"t": t, "y": sine({"t": t}, HEIGHT) + curve + rng.normal(0, 0.3, rows)})


def by_function(frame, seed, cores, **others):
    gp = bg.GP(KERNEL, mean=bg.Function(sine, height=PRIORS["height"], **others), noise=NOISE)
    return gp.fit(frame, "y", seed=seed, cores=cores, progress=False).posterior


def variable(name):
    prior = PRIORS[name]
    return getattr(pm, prior.distribution)(name, **dict(prior.keywords))


def embedded(frame):
    with pm.Model() as model:
        offset = variable("height") * sine(frame, 1).to_numpy()
        bg.GP(KERNEL, mean="zero", noise=NOISE).marginal_likelihood("Y", frame, "y", offset=offset)
    return model


def plain(frame):
    with pm.Model() as model:
        height, amplitude, lengthscale, noise = map(variable, PRIORS)
        gp = pm.gp.Marginal(
            mean_func=lambda _: height * sine(frame, 1).to_numpy(),
            cov_func=amplitude**2 * pm.gp.cov.Matern52(1, ls=lengthscale),
        )
        gp.marginal_likelihood("Y", frame[["t"]].to_numpy(), frame.y.to_numpy(), sigma=noise)
    return model


def by_nuts(model, draws, cores):
    options = {"chains": 4, "cores": cores, "random_seed": 1, "progressbar": False}
    with model, threadpool_limits(1):
        idata = pm.sample(draws, tune=draws, nuts_sampler="nutpie", blas_cores=None, **options)
    posterior = idata.posterior.dataset
    return posterior.rename({name: name.removeprefix("Y_") for name in posterior.data_vars})


def scored(sample):
    """Return a summary of the posterior that `sample()` returns, and its least ESS a second."""
    start, cpu = time.perf_counter(), time.process_time()
    posterior = sample()
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    summary = az.summary(posterior[list(PRIORS)], round_to="none")
    ess = summary.ess_bulk.min()
    print(f"    ESS {ess:,.0f} in {seconds:.2f} s ({cpu:.2f} s of CPU)")
    return summary, ess / seconds


def disagreement(one, other):
    """Return the largest gap between two posteriors' means or sds, in Monte Carlo errors."""
    return max(
        (abs(one[k] - other[k]) / np.hypot(one[f"mcse_{k}"], other[f"mcse_{k}"])).max()
        for k in ("mean", "sd")
    )


def main(rows, peer_draws, cores):
    frame, targets = table(rows), {}
    by_function(frame, 0, cores)
    print("bg.Function, with three seeds")
    runs = [scored(lambda seed=seed: by_function(frame, seed, cores)) for seed in (1, 2, 3)]
    ours, speed = runs[0][0], statistics.median(speed for _, speed in runs)
    for name, build in {"marginal_likelihood": embedded, "pm.gp.Marginal": plain}.items():
        by_nuts(build(frame), 4, cores)
        print(name)
        theirs, their_speed = scored(lambda build=build: by_nuts(build(frame), peer_draws, cores))
        gap = disagreement(ours, theirs)
        targets[f"{name} has the same posterior (within {gap:.1f} Monte Carlo errors)"] = gap < 4
    ratio = speed / their_speed
    targets[f"{TARGET} times pm.gp.Marginal's ESS a second ({ratio:.0f})"] = ratio >= TARGET

    circle = bg.Prior("Uniform", lower=0, upper=np.pi)  # A negative height covers the other half.
    free = by_function(frame, 1, cores, period=bg.between(0.5, 30), phase=circle)
    for name, truth in {"period": PERIOD, "phase": PHASE}.items():
        mean, sd = float(free[name].mean()), float(free[name].std())
        found = abs(mean - truth) < 3 * sd < 0.5 * truth
        targets[f"a free {name} of {truth} is found ({mean:.3f} ± {sd:.3f})"] = found
    finish(targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--peer-draws", type=int, default=500)
    parser.add_argument("--cores", type=int, default=2)
    main(**vars(parser.parse_args()))
