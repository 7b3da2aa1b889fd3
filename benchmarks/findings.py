"""How often `diagnose` raises a false alarm, and how often it finds each planted fault.

python -m benchmarks.findings
"""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from loky import get_reusable_executor

import bayesgp as bg
from bayesgp.fitting.infer import infer, prepare
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.sample import Options
from benchmarks.faults import FAULTS, PLAIN
from benchmarks.timing import finish

CLEAN_RUNS, FAULTY_RUNS = 100, 20
DESIGNS = [(30, 1), (100, 1), (80, 3)]


def alarms_when_right(rows, columns, seed):
    """Draw parameters and data from the plain model, and fit that same model."""
    rng = np.random.default_rng([rows, seed])
    model, data, _ = PLAIN.resolve(rng.random((rows, columns)), rng.normal(size=rows))
    prior, likelihood = Hyperprior(model), prepare(model, data, "auto", 1)
    data = replace(data, y=likelihood.simulate(prior.theta(prior.draw(1, rng))[0], rng))
    fit = bg.Fit(infer(likelihood.observing(data.y), data, Options(progress=False), seed, []))
    return {finding.code for finding in fit.diagnose().findings if finding.severity != "note"}


def is_found(fault, seed):
    """Say whether the fault is reported at all, and whether as more than a note."""
    gp, frame, options = fault(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        fit = gp.fit(frame, "y", seed=seed, cores=1, progress=False, **options)
    found = [each.severity for each in fit.diagnose().findings if each.code == fault.__name__]
    return bool(found), any(severity != "note" for severity in found)


if __name__ == "__main__":
    pool, rates, targets = get_reusable_executor(), [], {}
    for rows, columns in DESIGNS:
        futures = [
            pool.submit(alarms_when_right, rows, columns, seed) for seed in range(CLEAN_RUNS)
        ]
        alarms = pd.Series([future.result() for future in futures])
        rates.append(alarms.map(bool).mean())
        print(
            f"{rows} rows, {columns} columns: {rates[-1]:.0%} false alarms",
            dict(Counter(alarms.explode().dropna())),
            flush=True,
        )
    for fault in FAULTS:
        results = pool.map(is_found, [fault] * FAULTY_RUNS, range(FAULTY_RUNS))
        found, serious = np.mean(list(results), axis=0)
        shares = f"found in {found:4.0%}, above a note in {serious:4.0%}"
        print(f"{fault.__name__:26} {shares}: {fault.__doc__}", flush=True)
        targets[f"{fault.__name__} is found more often than not"] = found > 0.5
    targets[f"false alarms in at most 10% of fits ({np.mean(rates):.1%})"] = np.mean(rates) <= 0.1
    finish(targets)
