"""Held-out predictions with default settings, beside scikit-learn's optimised GP.

    python -m benchmarks.accuracy DATA_FOLDER

scikit-learn has the same kernel on standardised data, and five restarts. Splits are random.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from loky import get_reusable_executor
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

import bayesgp as bg
from benchmarks.timing import finish

DATA = {
    "mcycle": ["times", "accel"],
    "meuse": ["x", "y", "dist", "elev", "zinc"],
    "concrete": None,
    "co2_weekly": ["date", "co2"],
    "chickweight": ["time", "diet", "weight"],
    "na_rainfall": ["longitude", "latitude", "elevation", "precip"],
}
SMALL_SPLITS, LARGE_SPLITS, MOST_TEST_ROWS = 20, 5, 515


def read(folder, name):
    frame = pd.read_csv(folder / f"{name}.csv")
    frame = frame[DATA[name] or frame.columns].dropna()
    if "date" in frame:
        frame["date"] = (pd.to_datetime(frame["date"]) - pd.Timestamp(0)).dt.days
    return frame.to_numpy(float)


def scikit_learn(X, y, new, seed):
    kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=2.5) + kernels.WhiteKernel(0.1)
    gp = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=5, random_state=seed
    )
    centre, scale = X.mean(axis=0), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return stats.norm(
        *gp.fit((X - centre) / scale, y).predict((new - centre) / scale, return_std=True)
    )


def split(table, rows, seed, peer=True):
    shuffled = np.random.default_rng(seed).permutation(table)
    (X, y), (new, truth) = (
        (part[:, :-1], part[:, -1]) for part in (shuffled[:rows], shuffled[rows:][:MOST_TEST_ROWS])
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        fit = bg.GP(bg.Matern52()).fit(X, y, seed=seed, cores=1, progress=False)
        ours, theirs = fit.predict_y(new), scikit_learn(X, y, new, seed) if peer else stats.norm()
    lower, upper = ours.interval()
    return {
        "ours": ours.log_density(truth).mean(),
        "theirs": theirs.logpdf(truth).mean(),
        "held": np.mean((lower < truth) & (truth < upper)),
        "they_held": np.mean(np.abs(theirs.cdf(truth) - 0.5) < 0.475),
        "rmse": np.sqrt(np.mean((ours.mean - truth) ** 2)),
        "points": len(truth),
        "converged": fit.converged,
    }


def splits(table, rows, count, **options):
    pool = get_reusable_executor()
    futures = [pool.submit(split, table, rows, seed, **options) for seed in range(count)]
    return pd.DataFrame([future.result() for future in futures])


def main(folder):
    targets = {}
    for size in ("25", "up to 500"):
        results, gains, worst = [], [], np.inf
        for name in DATA:
            table = read(folder, name)
            rows, count = (
                (25, SMALL_SPLITS)
                if size == "25"
                else (min(500, 2 * len(table) // 3), LARGE_SPLITS)
            )
            results.append(runs := splits(table, rows, count))
            gain = runs.ours - runs.theirs
            gains.append(gain.mean())
            worst = np.minimum(worst, gain.mean() / gain.sem())
            print(
                f"{name:12} {rows:3} rows: gain {gain.mean():+.3f} ± {gain.sem():.3f} a point "
                f"(median {gain.median():+.3f}), coverage {runs.held.mean():.1%} against "
                f"{runs.they_held.mean():.1%}, {(~runs.converged).sum()} not converged",
                flush=True,
            )
        pooled = pd.concat(results)
        ours, theirs = (
            np.average(pooled[key], weights=pooled.points) for key in ("held", "they_held")
        )
        print(
            f"{size} rows: mean gain {np.mean(gains):+.3f}, "
            f"pooled coverage {ours:.1%} against {theirs:.1%}"
        )
        # The means above skip a missing score.
        scores = pooled[["ours", "theirs"]]
        targets[f"{size} rows: both libraries score every split"] = scores.notna().all(axis=None)
        targets[f"{size} rows: better on average"] = np.mean(gains) > 0
        targets[f"{size} rows: nowhere worse by two standard errors"] = worst > -2
        targets[f"{size} rows: coverage of 92 to 98%"] = 0.92 <= ours <= 0.98
    halves = splits(read(folder, "concrete"), 515, 10, peer=False)
    print(
        f"concrete, half splits: RMSE {halves.rmse.mean():.2f} ± {halves.rmse.sem():.2f}, NLPD "
        f"{-halves.ours.mean():.2f} ± {halves.ours.sem():.2f}. "
        "Lalchand and Rasmussen (2020): 5.47 and 3.06"
    )
    finish(targets)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
