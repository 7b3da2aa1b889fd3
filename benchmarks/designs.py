"""What the report costs beside the default fit, for a series, a treatment study and a map.

python -m benchmarks.designs DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import bayesgp as bg
from benchmarks.timing import finish, timed

MOST_FITS = 3


def studies(data):
    series = pd.read_csv(data / "co2_monthly.csv", parse_dates=["date"]).dropna()
    yield "The forecast", series, "co2"
    yield "The comparison", pd.read_csv(data / "chickweight.csv"), "weight"
    yield "The map", pd.read_csv(data / "meuse.csv")[["x", "y", "dist", "elev", "zinc"]], "zinc"


def costs(frame, response, path):
    fit, fitting = timed(lambda: bg.fit(frame, response, seed=1, progress=False))
    return fitting, timed(lambda: fit.report(path))[1]


def main(data):
    targets = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        costs(bg.mauna_loa().tail(40), "co2", path)  # Imports.
        for heading, frame, response in studies(data):
            fitting, reporting = costs(frame, response, path)
            print(f"{response}: fit {fitting:.1f} s, report {reporting:.1f} s")
            opens = f'<h2 id="answer">{heading}</h2>' in path.read_text("utf-8")
            targets[f"the report of {response} opens with {heading.lower()}"] = opens
            ratio = reporting / fitting
            targets[f"that of {response} costs {ratio:.1f} fits, of {MOST_FITS}"] = (
                ratio <= MOST_FITS
            )
    finish(targets)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
