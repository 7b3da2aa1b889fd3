"""The regression problems that the benchmarks share, read from a folder of CSV files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import bayesgp as bg

YEAR = 365.25


@dataclass(frozen=True)
class Problem:
    """A model, a table and the name of its response."""

    gp: bg.GP
    frame: pd.DataFrame
    y: str


def mcycle(folder: Path) -> Problem:
    return Problem(bg.GP(bg.Matern52()), pd.read_csv(folder / "mcycle.csv"), "accel")


def meuse(folder: Path) -> Problem:
    return Problem(
        bg.GP(bg.Matern52()), pd.read_csv(folder / "meuse.csv")[["x", "y", "zinc"]], "zinc"
    )


def concrete(folder: Path, rows: int) -> Problem:
    frame = pd.read_csv(folder / "concrete.csv").sample(rows, random_state=0)
    return Problem(bg.GP(bg.Matern52()), frame, "compressive_strength")


def co2(folder: Path) -> Problem:
    """Trend, changing season, medium-term and short-term variation on the last 300 months."""
    frame = pd.read_csv(folder / "co2_monthly.csv", parse_dates=["date"]).dropna().tail(300)
    kernel = (
        bg.RBF(name="trend", lengthscale=bg.between(10 * YEAR, 200 * YEAR))
        + bg.Periodic(name="season", period=YEAR)
        * bg.RBF(name="decay", lengthscale=bg.between(10 * YEAR, 500 * YEAR))
        + bg.RationalQuadratic(name="medium", lengthscale=bg.between(0.5 * YEAR, 5 * YEAR))
        + bg.Matern32(name="short", lengthscale=bg.between(15, 180))
    )
    return Problem(bg.GP(kernel), frame, "co2")


def rainfall(folder: Path) -> Problem:
    columns = ["longitude", "latitude", "elevation", "precip"]
    frame = pd.read_csv(folder / "na_rainfall.csv")[columns].dropna().sample(200, random_state=0)
    return Problem(bg.GP(bg.Matern52()), frame, "precip")


def chicks(folder: Path) -> Problem:
    """A common growth curve plus one for each chick, on the first diet."""
    frame = pd.read_csv(folder / "chickweight.csv").query("diet == 1")
    own = bg.Matern52("time", name="own") * bg.Group("chick")
    return Problem(bg.GP(bg.Matern52("time", name="common") + own), frame, "weight")


def diabetes(folder: Path) -> Problem:
    """Ten columns and a weak signal, so that the posterior is close to the prior."""
    from sklearn.datasets import load_diabetes

    return Problem(bg.GP(bg.Matern52()), load_diabetes(as_frame=True).frame.head(250), "target")


PROBLEMS = {
    "mcycle": mcycle,
    "meuse": meuse,
    "concrete300": lambda folder: concrete(folder, 300),
    "concrete500": lambda folder: concrete(folder, 500),
    "co2": co2,
    "diabetes": diabetes,
    "rainfall": rainfall,
    "chicks": chicks,
}
