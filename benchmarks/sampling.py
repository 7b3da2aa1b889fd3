"""Effective draws a second for a whole fit, beside PyMC with nutpie and NumPyro with tinygp.

    python -m benchmarks.sampling DATA_FOLDER [--problem NAME] [--only LIBRARY] [--peer-draws N]

Each library runs in a process of its own: once on a few rows, to import it and warm its caches,
and then timed. Results accumulate in benchmarks/results/, so slow peers can be run one at a time.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.problems import PROBLEMS

RESULTS = Path(__file__).parent / "results"
PEERS = {"pymc": peers.sample_pymc, "numpyro": peers.sample_numpyro}
TARGETS = {"pymc": 25, "numpyro": 20}
GEOMETRIC_MEAN_TARGET = 50
SEEDS = range(1, 6)


def scored(sample, names):
    """Time `sample()`, and find the worst ESS and R-hat of the posterior that it returns."""
    import arviz as az

    start = time.perf_counter()
    posterior = sample()
    seconds = time.perf_counter() - start
    table = az.summary(posterior[names], kind="diagnostics", round_to="none")
    worst = {"bulk": table.ess_bulk.min(), "tail": table.ess_tail.min(), "r_hat": table.r_hat.max()}
    return {"seconds": seconds, **worst}


def lapack_share(fit):
    """Return the share of a one-core fit's time that is spent inside LAPACK and BLAS calls."""
    from bayesgp.solvers import lapack

    spent, call = [], lapack.call

    def timed(*arguments):
        start = time.perf_counter()
        call(*arguments)
        spent.append(time.perf_counter() - start)

    lapack.call = timed
    start = time.perf_counter()
    fit(seed=1, cores=1)
    lapack.call = call
    return sum(spent) / (time.perf_counter() - start)


def measure(library, name, folder, peer_draws):
    problem = PROBLEMS[name](folder)
    model, data, _ = problem.gp.resolve(problem.frame, problem.y)
    names = [parameter.name for parameter in model.parameters if parameter.is_free]
    described = {"priors": repr(model.settings)}
    if library in PEERS:
        # PyTensor's cache is specific to the data's shape, so PyMC warms up on all of it.
        rows = np.arange(len(data.y) if library == "pymc" else 10)
        PEERS[library](model, data.subset(rows), 4, 0)
        run = scored(lambda: PEERS[library](model, data, peer_draws, 1), names)
        peers.two_processes().shutdown()
        return run | described | {"draws": peer_draws}

    def fit(**options):
        return problem.gp.fit(problem.frame, problem.y, progress=False, **options).posterior

    problem.gp.fit(problem.frame.head(40), problem.y, progress=False, seed=0)
    runs = [scored(lambda seed=seed: fit(seed=seed, cores=2), names) for seed in SEEDS]
    median = sorted(runs, key=rate)[len(runs) // 2]
    return median | described | {"lapack": lapack_share(fit)}


def rate(run):
    return run["bulk"] / run["seconds"]


def report():
    """Print every stored result, and say whether the targets are met."""
    met, against_pymc = True, []
    for name in PROBLEMS:
        paths = {library: RESULTS / f"{name}-{library}.json" for library in ("bayesgp", *PEERS)}
        runs = {key: json.loads(path.read_text()) for key, path in paths.items() if path.exists()}
        for library, run in runs.items():
            line = (
                f"{name:12} {library:8} {run['seconds']:8.2f} s  bulk {run['bulk']:5.0f}  "
                f"tail {run['tail']:5.0f}  R-hat {run['r_hat']:.3f}  {rate(run):8.1f} ESS/s"
            )
            if library == "bayesgp":
                line += f"  {run['lapack']:.0%} in LAPACK"
            elif runs.get("bayesgp", {}).get("priors") == run["priors"]:
                ratio = rate(runs["bayesgp"]) / rate(run)
                met &= ratio >= TARGETS[library]
                against_pymc += [ratio] if library == "pymc" else []
                line += f"  ours is {ratio:.0f}x (4 x {run['draws']} draws)"
            print(line)
    if against_pymc:
        mean = statistics.geometric_mean(against_pymc)
        met &= mean >= GEOMETRIC_MEAN_TARGET
        print(f"Geometric mean against PyMC over {len(against_pymc)} problems: {mean:.0f}x")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problem", choices=PROBLEMS, action="append")
    parser.add_argument("--only", choices=["bayesgp", *PEERS], action="append")
    parser.add_argument("--peer-draws", type=int, default=1000)
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for name in options.problem or PROBLEMS:
        for library in options.only or ["bayesgp", *PEERS]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                run = process.submit(measure, library, name, options.folder, options.peer_draws)
                (RESULTS / f"{name}-{library}.json").write_text(json.dumps(run.result()))
    sys.exit(0 if report() else 1)


if __name__ == "__main__":
    main()
