"""The Vecchia solver: its accuracy, its speed beside HSGP and GPBoost, and its growth.

    python -m benchmarks.maps DATA_FOLDER [likelihood|accuracy|growth]

With no part named, all three run.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

import bayesgp as bg
from bayesgp.fitting.infer import prepare
from bayesgp.inference.coefficients import draw_coefficients
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.solvers.vecchia.grain import Grain
from benchmarks.fields import field
from benchmarks.timing import best_times, finish, peak_gigabytes, timed

EXACT_EVALUATIONS = 300


def rainfall(folder):
    return pd.read_csv(folder / "na_rainfall.csv")[["longitude", "latitude", "precip"]]


def likelihood(folder):
    """One value on one thread, with single sites as patches so that the neighbours are equal."""
    import gpboost

    frame, targets = rainfall(folder), {}
    kernel = bg.Matern52(ard=False, amplitude=1700, lengthscale=3.3)
    model, data, _ = bg.GP(kernel, noise=bg.Noise(sd=350)).resolve(frame, "precip")
    for neighbours in (15, 30, 60):
        ours = prepare(model, data, Grain(model.fixed.tolist(), 1, neighbours, 0.0, 256), 1)
        peer = gpboost.GPModel(
            gp_coords=data.X,
            cov_function="matern",
            cov_fct_shape=2.5,
            gp_approx="vecchia",
            num_neighbors=neighbours,
            num_parallel_threads=1,
        )
        parameters, centred = np.array([350.0**2, 1700.0**2, 3.3]), data.y - data.y.mean()
        calls = [
            lambda ours=ours: ours.value(model.fixed),
            lambda p=peer, a=parameters, y=centred: -p.neg_log_likelihood(a, y),
        ]
        with threadpool_limits(1):
            seconds = best_times(calls, 2)
        print(
            f"{neighbours} neighbours: {1e3 * seconds[0]:.1f} ms against {1e3 * seconds[1]:.1f} "
            f"(values {calls[0]():.0f} and {calls[1]():.0f})",
            flush=True,
        )
        targets[f"2x GPBoost with {neighbours} neighbours"] = seconds[1] > 2 * seconds[0]
    return targets


def exact_posterior(fit):
    """Return weighted draws from the exact posterior, by importance sampling on the dense solver.

    The fit only places the proposal, a Student-t that is wider than its posterior.
    """
    draws, rng = fit._draws, np.random.default_rng(0)
    prior, dense = Hyperprior(draws.model), draws.likelihood.solved_by("dense")
    u = prior.unconstrained(draws.thetas)
    proposal = stats.multivariate_t(u.mean(axis=0), 1.1 * np.cov(u.T), df=12, seed=rng)
    u = proposal.rvs(EXACT_EVALUATIONS)
    weights = special.softmax(Density(prior, dense).values(u) - proposal.logpdf(u))
    places = (np.arange(2000) + 0.5) / 2000
    theta = prior.theta(u)[weights.cumsum().searchsorted(places)]
    coefficients = draw_coefficients(dense, theta, rng)
    record = replace(draws.record, solver="dense", approximation=None)
    exact = replace(draws, theta=theta[None], coefficients=coefficients[None], record=record)
    return bg.Fit(exact.using(dense)), 1 / (weights @ weights)


def against_exact(name, fit, test, y):
    exact, ess = exact_posterior(fit)
    ours, theirs = (each.summary(kind="stats") for each in (fit, exact))
    parameters = (abs(ours["mean"] - theirs["mean"]) / theirs["sd"]).max()
    a, b = (each.predict(test, draws=40) for each in (fit, exact))
    predictions = np.max(abs(a.mean - b.mean) / b.sd)
    scores = [each.predict_y(test, draws=40).log_density(test[y]).mean() for each in (fit, exact)]
    print(
        f"{name}: means within {parameters:.2f} sd (exact ESS {ess:.0f}), predictions within "
        f"{predictions:.2f} sd, held-out log density {scores[0]:.4f} against {scores[1]:.4f}",
        flush=True,
    )
    return {
        f"{name}: posterior means within 0.2 sd": parameters < 0.2 and predictions < 0.2,
        f"{name}: held-out log density within 0.01": abs(scores[0] - scores[1]) < 0.01,
    }


def peer_model(model, data, new):
    """HSGP on standardised responses, with the same priors and 25 x 20 basis functions."""
    import pymc as pm

    scale, points = data.y.std(), np.vstack([data.X, new])
    with pm.Model() as peer:
        named = {}
        for parameter in model.parameters:
            mu, sigma = np.array([list(dict(s.keywords).values()) for s in parameter.settings]).T
            named[parameter.name] = pm.LogNormal(parameter.name, mu.squeeze(), sigma.squeeze())
        kernel = (named["amplitude"] / scale) ** 2 * pm.gp.cov.Matern52(2, named["lengthscale"])
        f = pm.Normal("intercept", 0, 10) + pm.gp.HSGP([25, 20], c=1.5, cov_func=kernel).prior(
            "f", points
        )
        pm.Deterministic("held_out", data.y.mean() + scale * f[len(data.y) :])
        observed = (data.y - data.y.mean()) / scale
        pm.Normal("y", f[: len(data.y)], named["beta"] ** -0.5 / scale, observed=observed)
    return peer, list(named)


def accuracy(folder):
    """Hold a tenth out. Compare with the exact solver, and on rainfall race HSGP with nutpie."""
    from benchmarks.race import race

    bg.GP(bg.Matern52()).fit(
        field(300, 0.2, 0.5), "z", solver="vecchia", progress=False
    )  # Compiled code.
    targets = {}
    for name, frame in (("smooth field", field(4000, 0.2, 1.0)), ("rainfall", rainfall(folder))):
        test, y = frame.sample(frac=0.1, random_state=0), frame.columns[-1]
        train = frame.drop(test.index)
        fit, seconds = timed(
            lambda train=train, y=y: bg.GP(bg.Matern52()).fit(train, y, seed=1, progress=False)
        )
        print(f"{name}: {seconds:.1f} s. {fit.notes[0]}", flush=True)
        targets |= against_exact(name, fit, test, y)
    return targets | race(fit, seconds, peer_model, test, y)


def one_fit(rows):
    frame = field(rows, 0.1, 0.5)
    fit, seconds = timed(lambda: bg.GP(bg.Matern52()).fit(frame, "z", seed=1, progress=False))
    return seconds, peak_gigabytes(), fit.converged, fit.notes[0]


def growth(folder):
    """The same field at two densities, each in a fresh process."""
    results = {}
    for rows in (10_000, 100_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results[rows] = seconds, memory, converged, note = pool.submit(one_fit, rows).result()
        print(f"{rows:,} rows: {seconds:.1f} s, {memory:.2f} GB, converged {converged}. {note}")
    return {
        "100,000 points converge in under 4 GB": converged and memory < 4,
        "time grows about linearly": seconds < 12 * results[10_000][0],
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (likelihood, accuracy, growth)}
    outcomes = [parts[name](Path(sys.argv[1])) for name in sys.argv[2:] or parts]
    finish({target: met for outcome in outcomes for target, met in outcome.items()})
