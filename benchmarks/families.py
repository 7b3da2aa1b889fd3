"""Effective draws a second with other families, beside `pm.gp.Latent` with nutpie.

    python -m benchmarks.families DATA_FOLDER [--problem NAME] [--chains 2] [--draws 300]

Both run the same number of chains and draws on two cores, with the same priors, each in a process
of its own. The time is that of a whole fit, after one untimed run that fills the caches. The ESS is
the smallest bulk ESS over theta and F.
"""

import argparse
import multiprocessing
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.family_problems import PROBLEMS
from benchmarks.timing import finish, timed

EACH, GEOMETRIC_MEAN = 40, 100
SEEDS = range(1, 6)


def scored(sample, names):
    """Time `sample()`. Return the seconds, the least ESS, and F's means and sds."""
    from arviz_stats.base import array_stats

    posterior, seconds = timed(sample)
    draws = [posterior[name].values.reshape(*posterior[name].shape[:2], -1) for name in names]
    ess = array_stats.ess(np.dstack(draws).transpose(2, 0, 1), method="bulk").min()
    return seconds, ess, draws[-1].mean(axis=(0, 1)), draws[-1].std(axis=(0, 1))


def measure(library, name, options):
    warnings.simplefilter("ignore")  # Runs this short do not converge, and the ESS says so.
    problem = PROBLEMS[name](options.folder)
    model, data, _ = problem.gp.resolve(problem.frame, problem.y)
    names = [*(parameter.name for parameter in model.parameters if parameter.is_free), "F"]
    if library == "pymc":
        peers.sample_pymc(model, data, 2, 0, 1)
        seconds, ess, mean, sd = scored(
            lambda: peers.sample_pymc(model, data, options.draws, 1, options.chains), names
        )
        index = np.unique(peers.centred(data.X, data), axis=0, return_inverse=True)[1]
        return seconds, ess, model.mean.centre + mean[index], sd[index]

    def fit(seed):
        settings = {"draws": options.draws, "chains": options.chains, "cores": 2, "progress": False}
        return problem.gp.fit(problem.frame, problem.y, seed=seed, **settings).posterior

    fit(0)
    runs = [scored(lambda seed=seed: fit(seed), names) for seed in SEEDS]
    return sorted(runs, key=lambda run: run[1] / run[0])[len(runs) // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problem", choices=PROBLEMS, action="append")
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=300)
    options, ratios, targets = parser.parse_args(), [], {}
    for name in options.problem or PROBLEMS:
        runs = []
        for library in ("bayesgp", "pymc"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                runs.append(process.submit(measure, library, name, options).result())
        (seconds, ess, mean, sd), (their_seconds, their_ess, their_mean, _) = runs
        ratios.append((ess / seconds) / (their_ess / their_seconds))
        gap = np.max(np.abs(mean - their_mean) / sd) / np.sqrt(1 / ess + 1 / their_ess)
        print(
            f"{name:13} ours {seconds:5.2f} s, ESS {ess:4.0f}; PyMC {their_seconds:6.1f} s, ESS "
            f"{their_ess:4.0f}; {ratios[-1]:4.0f}x; F's means within {gap:.1f} standard errors",
            flush=True,
        )
        targets[f"{name}: at least {EACH}x"] = ratios[-1] >= EACH
        targets[f"{name}: the same posterior"] = gap < 5
    mean = statistics.geometric_mean(ratios)
    finish(
        targets | {f"geometric mean {mean:.0f}x, wanted {GEOMETRIC_MEAN}": mean >= GEOMETRIC_MEAN}
    )


if __name__ == "__main__":
    main()
