"""What cross-validation and the report cost beside the fit, and what changing noise gains.

python -m benchmarks.reporting DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import bayesgp as bg
from benchmarks import problems
from benchmarks.timing import finish, peak_gigabytes, timed


def costs(problem, seed, folder):
    """Time a fit, then `loo` and the report, each on a fit that has computed nothing else."""

    def fit():
        return problem.gp.fit(problem.frame, problem.y, seed=seed, progress=False)

    first, fitting = timed(fit)
    (loo, validating), second = timed(first.loo), fit()
    reporting = timed(lambda: second.report(Path(folder) / "report.html"))[1]
    refits = int(loo.elpd_i.refitted.sum())
    print(
        f"n = {first.n_obs}: fit {fitting:.1f} s, "
        f"loo {validating:.1f} s ({refits} refits), report {reporting:.1f} s"
    )
    return fitting, validating, reporting


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        costs(problems.concrete(data, 40), 0, folder)  # Imports.
        runs = [costs(problems.concrete(data, 500), seed, folder) for seed in (1, 2, 3)]
    fitting, validating, reporting = map(sum, zip(*runs, strict=True))
    frame = problems.mcycle(data).frame
    noises = {"constant": None, "changing": bg.Noise(varies_with="times")}
    table = bg.compare(
        {
            k: bg.GP(bg.Matern52(), noise=v).fit(frame, "accel", seed=1, progress=False)
            for k, v in noises.items()
        }
    )
    gain = table.elpd["changing"] - table.elpd["constant"]
    finish(
        {
            f"loo costs at most two fits ({validating / fitting:.1f})": validating <= 2 * fitting,
            f"the report costs at most two ({reporting / fitting:.1f})": reporting <= 2 * fitting,
            f"under 2 GB ({peak_gigabytes():.2f})": peak_gigabytes() < 2,
            f"changing noise gains over 30 in elpd on mcycle ({gain:.1f})": gain > 30,
        }
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
