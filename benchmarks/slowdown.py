"""The sampling problems timed on this checkout and on an earlier one, turn and turn about.

bayesgp is imported only inside the workers, each of which first chooses its checkout.
"""

import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
from loky import ProcessPoolExecutor

HERE = Path(__file__).resolve().parents[1]


def use(checkout):
    sys.path.insert(0, str(checkout))
    found = Path(import_module("bayesgp").__file__).parents[1]
    if found != checkout:
        raise ImportError(f"bayesgp came from {found}, and not from {checkout}.")


def one_fit(name, folder, seed):
    from benchmarks.problems import PROBLEMS

    problem = PROBLEMS[name](folder)
    wall, cpu = time.perf_counter(), time.process_time()
    fit = problem.gp.fit(problem.frame, problem.y, seed=seed, cores=2, progress=False)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"seconds": wall, "cpu": cpu, "converged": fit.converged}


def against(earlier, names, folder, seeds, most):
    """Return the targets: over all seeds, no problem takes more than `most` times as long."""
    targets, ratios = {}, []
    with ProcessPoolExecutor(1) as old, ProcessPoolExecutor(1) as new:
        old.submit(use, earlier.resolve()).result()
        new.submit(use, HERE).result()
        for name in names:
            runs = {old: [], new: []}
            for seed in (0, *seeds):
                for side in (old, new) if seed % 2 else (new, old):
                    runs[side].append(side.submit(one_fit, name, folder, seed).result())
            # Seed 0 pays for imports and compiled code.
            before, now = (pd.DataFrame(runs[side][1:]) for side in (old, new))
            ratios.append(ratio := now.seconds.sum() / before.seconds.sum())
            each = now.seconds / before.seconds
            print(
                f"{name:12} {before.seconds.mean():6.2f} s before, {now.seconds.mean():6.2f} s now:"
                f" {ratio:.2f}x ({each.min():.2f} to {each.max():.2f} by seed, "
                f"{now.cpu.sum() / before.cpu.sum():.2f}x in CPU time)",
                flush=True,
            )
            targets[f"{name}: at most {most}x as long ({ratio:.2f})"] = ratio <= most
            targets[f"{name}: every fit converges"] = now.converged.all()
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x")
    return targets
