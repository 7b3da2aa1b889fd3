"""The posterior of posteriordb's `gp_regr`, beside its reference draws.

python -m benchmarks.posteriordb DATA_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgp as bg
from benchmarks.timing import finish

GP = bg.GP(
    bg.RBF(
        "x",
        lengthscale=bg.Prior("Gamma", alpha=25, beta=4),
        amplitude=bg.Prior("HalfNormal", sigma=2),
    ),
    mean="zero",
    noise=bg.Noise(variance=bg.Prior("HalfNormal", sigma=1)),
)
NAMES = {"rho": "lengthscale", "alpha": "amplitude", "sigma": "noise_variance"}


def agrees(folder, **options):
    """Say whether every mean is within four standard errors, and every quantile within 0.03."""
    reference = json.loads((folder / "posteriordb_gp.json").read_text())["posteriors"]
    fit = GP.fit(pd.read_csv(folder / "gp_pois_regr.csv"), "y", seed=1, progress=False, **options)
    table, good = fit.summary(), True
    for theirs, name in NAMES.items():
        known, row = reference["gp_pois_regr-gp_regr"]["parameters"][theirs], table.loc[name]
        z = (row["mean"] - known["mean"]) / np.hypot(row["mcse_mean"], known["mcse_mean"])
        gap = max(
            abs(float((fit.posterior[name] < v).mean()) - float(q[:-1]) / 100)
            for q, v in known["quantiles"].items()
        )
        print(
            f"{fit.sampler:14} {name:15} mean {row['mean']:.3f} "
            f"({known['mean']:.3f}, z = {z:+.1f})",
            end="",
        )
        print(f"  sd {row['sd']:.3f} ({known['sd']:.3f})  largest gap in probability {gap:.3f}")
        good &= abs(z) < 4 and gap < 0.03
    return good


if __name__ == "__main__":
    samplers = ("auto", "nuts")
    finish(
        {
            f"sampler={s!r} agrees": agrees(Path(sys.argv[1]), sampler=s, draws=2000)
            for s in samplers
        }
    )
