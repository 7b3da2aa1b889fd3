"""Effective draws a second for a whole fit, beside PyMC with nutpie and NumPyro with tinygp.

    python -m benchmarks.sampling DATA_FOLDER [--problem NAME] [--peer NAME] [--seeds N] [--draws N]
    python -m benchmarks.sampling DATA_FOLDER --against CHECKOUT [--most-ratio 1.25]

Each library runs in a process of its own: once on a few rows, to import it and warm its caches,
and then timed. Nothing is stored, so every ratio comes from one run. With `--against`, the only
peer is an earlier checkout of bayesgp.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks import peers, slowdown
from benchmarks.problems import PROBLEMS
from benchmarks.timing import finish

PEERS = {"pymc": peers.sample_pymc, "numpyro": peers.sample_numpyro}
PEER_PACKAGES = ("nutpie", "numpyro", "tinygp")
TARGETS = {"pymc": 50, "numpyro": 20}
GEOMETRIC_MEAN_TARGET = 200


def scored(sample, names):
    """Time `sample()`, and find the worst ESS and R-hat of the posterior that it returns."""
    import arviz as az

    start = time.perf_counter()
    posterior = sample()
    seconds = time.perf_counter() - start
    table = az.summary(posterior[names], kind="diagnostics", round_to="none")
    worst = {"bulk": table.ess_bulk.min(), "tail": table.ess_tail.min(), "r_hat": table.r_hat.max()}
    return {"seconds": seconds, **worst}


def measure(library, name, folder, seeds, draws):
    problem = PROBLEMS[name](folder)
    model, data, _ = problem.gp.resolve(problem.frame, problem.y)
    names = [parameter.name for parameter in model.parameters if parameter.is_free]
    if library in PEERS:
        # PyTensor's cache is specific to the data's shape, so PyMC warms up on all of it.
        rows = np.arange(len(data.y) if library == "pymc" else 10)
        PEERS[library](model, data.subset(rows), 4, 0)
        run = scored(lambda: PEERS[library](model, data, draws, 1), names)
        peers.two_processes().shutdown()
        return run

    def fit(**options):
        return problem.gp.fit(problem.frame, problem.y, progress=False, **options).posterior

    problem.gp.fit(problem.frame.head(150), problem.y, progress=False, seed=0)
    runs = [scored(lambda seed=seed: fit(seed=seed, cores=2, draws=draws), names) for seed in seeds]
    median = sorted(runs, key=rate)[len(runs) // 2]
    converged = all(run["r_hat"] < 1.01 for run in runs)
    return median | {"converged": converged}


def rate(run):
    return run["bulk"] / run["seconds"]


def against_peers(names, folder, seeds, draws, libraries):
    """Measure every library on every problem, and return the targets."""
    targets, against_pymc = {}, []
    for name in names:
        for library in ("bayesgp", *libraries):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                run = process.submit(measure, library, name, folder, seeds, draws).result()
            if library == "bayesgp":
                ours, remark = run, ""
                targets[f"{name}: every R-hat is under 1.01"] = run["converged"]
            else:
                ratio = rate(ours) / rate(run)
                remark = f"ours is {ratio:.0f}x (4 x {draws} draws)"
                targets[f"{name}: {TARGETS[library]}x {library}"] = ratio >= TARGETS[library]
                # A peer that has not mixed has almost no effective draws, which would flatter us.
                targets[f"{name}: {library} has an R-hat under 1.05"] = run["r_hat"] < 1.05
                against_pymc += [ratio] if library == "pymc" else []
            print(
                f"{name:12} {library:8} {run['seconds']:8.2f} s  bulk {run['bulk']:5.0f}  "
                f"tail {run['tail']:5.0f}  R-hat {run['r_hat']:.3f}  {rate(run):8.1f} ESS/s",
                remark,
                flush=True,
            )
    mean = statistics.geometric_mean(against_pymc)
    overall = f"{GEOMETRIC_MEAN_TARGET}x pymc in the geometric mean of {len(names)} ({mean:.0f}x)"
    return targets | {overall: mean >= GEOMETRIC_MEAN_TARGET}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problem", choices=PROBLEMS, action="append")
    parser.add_argument("--peer", choices=PEERS, action="append")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--most-ratio", type=float, default=1.25)
    options = parser.parse_args()
    work = options.problem or list(PROBLEMS), options.folder, range(1, options.seeds + 1)
    if options.against:
        finish(slowdown.against(options.against, *work, options.most_ratio))
    elif missing := [package for package in PEER_PACKAGES if not find_spec(package)]:
        parser.exit(1, f"Missing peers: {', '.join(missing)}. Run `make benchmarks`.\n")
    else:
        finish(
            against_peers(*work, options.draws, dict.fromkeys(["pymc", *(options.peer or PEERS)]))
        )


if __name__ == "__main__":
    main()
