"""Counts on a long series, yes or no on a large map, and gross outliers.

python -m benchmarks.large_families [series | map | outliers]
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.special import expit

import bayesgp as bg
from benchmarks.fields import field
from benchmarks.timing import finish, peak_gigabytes, timed


def counts(rows):
    """Fit counts whose rate has as many features for each row at any size."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, rows, rows))
    f = np.sin(x / 40) + 0.5 * np.sin(x / 17 + np.sin(x / 300))
    gp = bg.GP(bg.Matern52(), family=bg.Poisson())
    y = rng.poisson(np.exp(f))
    gp.fit(x[:300], y[:300], solver="statespace", progress=False)  # To load the compiled code.
    fit, seconds = timed(lambda: gp.fit(x, y, seed=1, progress=False))
    lower, upper = fit.link.predict(x[:: rows // 500]).interval()
    held = np.mean((lower < f[:: rows // 500]) & (f[:: rows // 500] < upper))
    draws, memory = fit.posterior.sizes["draw"], peak_gigabytes()
    print(
        f"{rows:7,} counts: {seconds:.0f} s, 4 x {draws} draws, converged: {fit.converged}, "
        f"{memory:.2f} GB; 95% intervals hold {held:.0%} of the true log rates",
        flush=True,
    )
    return fit.converged, seconds, memory


def series():
    results = []
    for rows in (10_000, 100_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(counts, rows).result())
    (_, short, _), (converged, long, memory) = results
    return {
        "100,000 counts converge": converged,
        "in at most 15 times as long as 10,000": long < 15 * short,
        "in under 2 GB": memory < 2,
    }


def yes_or_no():
    import gpboost

    frame = field(25_000, 0.1, 0.0)
    X = frame[["east", "north"]].to_numpy()
    y = np.random.default_rng(0).random(len(X)) < expit(2 * frame.z.to_numpy())
    train, test = np.s_[:20_000], np.s_[20_000:]
    fit, seconds = timed(
        lambda: bg.GP(bg.Matern52()).fit(X[train], y[train], seed=1, progress=False)
    )
    ours, predicting = timed(lambda: fit.predict_y(X[test]).log_density(y[test]))
    print(
        f"bayesgp: {seconds:.0f} s + {predicting:.0f} s, {ours.mean():.4f}", *fit.notes, flush=True
    )

    def by_gpboost():
        peer = gpboost.GPModel(
            gp_coords=X[train],
            cov_function="matern_ard",
            cov_fct_shape=2.5,
            gp_approx="vecchia",
            num_neighbors=30,
            likelihood="bernoulli_logit",
        )
        peer.fit(y=y[train].astype(float), X=np.ones((20_000, 1)))
        return peer.predict(gp_coords_pred=X[test], X_pred=np.ones((5000, 1)))["mu"]

    p, seconds = timed(by_gpboost)
    theirs = np.log(np.where(y[test], p, 1 - p))
    gap, error = (ours - theirs).mean(), (ours - theirs).std() / np.sqrt(len(ours))
    print(f"GPBoost: {seconds:.0f} s, {theirs.mean():.4f}; ours is {gap:+.4f} ± {error:.4f}")
    return {
        "20,000 points converge and pass the self-check": fit.converged,
        "held-out log density within two standard errors of GPBoost's, or better": gap > -2 * error,
    }


def outliers():
    errors = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.uniform(0, 10, 200))
        f = np.sin(x) + 0.4 * np.sin(2.7 * x)
        clean = f + rng.normal(0, 0.2, 200)
        dirty, rows = clean.copy(), rng.choice(200, 10, replace=False)
        dirty[rows] += rng.choice([-1, 1], 10) * 0.2 * 10 ** rng.uniform(1, 2.5, 10)
        cases = (bg.Normal(), clean), (bg.StudentT(), dirty), (bg.Normal(), dirty)
        fits = [
            bg.GP(bg.Matern52(), family=family).fit(x, y, seed=1, progress=False)
            for family, y in cases
        ]
        errors.append([np.sqrt(np.mean((fit.predict(x).mean - f) ** 2)) for fit in fits])
    errors = np.array(errors)
    _, robust, plain = errors.mean(axis=0) / errors[:, 0].mean()
    worst = (errors[:, 1] / errors[:, 0]).max()
    print(f"Times the clean error: Student-t {robust:.2f} (worst {worst:.2f}), normal {plain:.0f}")
    return {"with 5% gross outliers, Student-t is within 1.3 times the clean error": robust < 1.3}


PARTS = {"series": series, "map": yes_or_no, "outliers": outliers}

if __name__ == "__main__":
    finish({k: met for name in sys.argv[1:] or PARTS for k, met in PARTS[name]().items()})
