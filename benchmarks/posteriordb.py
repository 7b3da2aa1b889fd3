"""The posteriors of posteriordb's `gp_regr` and `gp_pois_regr`, beside their reference draws.

python -m benchmarks.posteriordb DATA_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgp as bg
from benchmarks.timing import finish

KERNEL = bg.RBF(
    "x", lengthscale=bg.Prior("Gamma", alpha=25, beta=4), amplitude=bg.Prior("HalfNormal", sigma=2)
)
NAMES = {"rho": "lengthscale", "alpha": "amplitude"}
MODELS = {
    "gp_regr": (
        bg.GP(KERNEL, mean="zero", noise=bg.Noise(variance=bg.Prior("HalfNormal", sigma=1))),
        "y",
        NAMES | {"sigma": "noise_variance"},
    ),
    "gp_pois_regr": (
        bg.GP(KERNEL, mean="zero", family=bg.Poisson()),
        "k",
        NAMES | {f"f[{i + 1}]": f"F[{i}]" for i in range(11)},
    ),
}


def agrees(folder, model, **options):
    """Say whether every mean is within four standard errors, and every quantile within 0.03."""
    reference = json.loads((folder / "posteriordb_gp.json").read_text())["posteriors"]
    gp, y, names = MODELS[model]
    fit = gp.fit(pd.read_csv(folder / "gp_pois_regr.csv"), y, seed=1, progress=False, **options)
    table, good = fit.summary(latent="F" in fit.posterior), True
    for theirs, name in names.items():
        known, row = reference[f"gp_pois_regr-{model}"]["parameters"][theirs], table.loc[name]
        draws = fit.posterior["F"][..., int(name[2:-1])] if name[0] == "F" else fit.posterior[name]
        z = (row["mean"] - known["mean"]) / np.hypot(row["mcse_mean"], known["mcse_mean"])
        gap = max(
            abs(float((draws < v).mean()) - float(q[:-1]) / 100)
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
    runs = [("gp_regr", "auto"), ("gp_regr", "nuts"), ("gp_pois_regr", "auto")]
    finish(
        {
            f"{model} by {sampler}": agrees(Path(sys.argv[1]), model, sampler=sampler, draws=2000)
            for model, sampler in runs
        }
    )
