"""What choosing costs when the plain model is the true one.

python -m benchmarks.no_harm [data sets] [seed]
"""

import sys
import warnings

import loky
import numpy as np
import pandas as pd

import bayesgp as bg
from benchmarks.tables import held_out, plain_model
from benchmarks.timing import finish, timed

DESIGNS = ("scattered", "even", "dates", "labels", "two columns", "five columns")


def drawn(design: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw training rows, and 200 more between them, from a Matérn 5/2 with normal noise."""
    n, d = int(rng.choice([30, 60, 120, 250])), {"two columns": 2, "five columns": 5}.get(design, 1)
    X = rng.random((n + 200, d))
    if design in ("even", "dates"):
        X[:n, 0] = np.linspace(0, 1, n)
    scaled = X / (np.exp(rng.uniform(np.log(0.05), np.log(0.5), d)) * d)
    r = np.sqrt(5) * np.linalg.norm(scaled[:, None] - scaled, axis=-1)
    noise = np.exp(rng.uniform(np.log(0.05), np.log(0.7)))
    C = (1 + r + r**2 / 3) * np.exp(-r) + noise**2 * np.eye(len(X))
    frame = pd.DataFrame(X).add_prefix("x")
    frame["y"] = rng.choice([0, 6]) + np.linalg.cholesky(C) @ rng.standard_normal(len(X))
    if design == "dates":
        frame["x0"] = pd.Timestamp("2001-01-01") + pd.to_timedelta(7 * (n - 1) * frame.x0, "D")
    if design == "labels":
        levels = rng.integers(4, size=len(X))
        frame = frame.assign(
            g=np.array(list("abcd"))[levels], y=frame.y + rng.normal(size=4)[levels]
        )
    return frame[:n], frame[n:]


def one_set(seed: int, number: int) -> dict:
    design = DESIGNS[number % len(DESIGNS)]
    train, test = drawn(design, np.random.default_rng([seed, number]))
    plain = bg.GP(bg.Matern52()) if design == "dates" else plain_model(train, "y")
    own, plain = (held_out(gp, train, test, "y", judged=False) for gp in (bg.GP(), plain))
    return {
        "design": design,
        "plain": own.note.iloc[0].startswith("The plain model"),
        "loss": (plain.density - own.density).mean(),
        "log_time": np.log(own.seconds.iloc[0] / plain.seconds.iloc[0]),
    }


def on_a_million_rows() -> float:
    rng, t = np.random.default_rng(0), np.arange(1_000_000.0)
    y = np.sin(t / 3000) + np.sin(t / 77_000) + rng.normal(0, 0.3, len(t))
    bg.GP(bg.Matern52()).fit(t[:20_000], y[:20_000], seed=1, progress=False)  # Compiles the sweeps.
    own, plain = (
        timed(lambda gp=gp: gp.fit(t, y, seed=1, progress=False))[1]
        for gp in (bg.GP(), bg.GP(bg.Matern52()))
    )
    print(f"a million rows: {own:.1f} s, and {plain:.1f} s for the plain model")
    return own / plain


def main(count: int = 120, seed: int = 1) -> None:
    warnings.simplefilter("ignore")
    rows = pd.DataFrame(loky.get_reusable_executor().map(one_set, [seed] * count, range(count)))
    print(rows.groupby("design").mean().round(3).to_string())
    plain, loss, slowdown = rows.plain.mean(), rows.loss.mean(), np.exp(rows.log_time.mean())
    large = on_a_million_rows()
    finish(
        {
            f"picks the plain model 80% of the time: {plain:.0%}": plain >= 0.8,
            f"loses under 0.01 a point: {loss:.4f}": loss < 0.01,
            f"at most 4x the plain fit's time: {slowdown:.2f}x": slowdown <= 4,
            f"at most 2x on a million rows: {large:.2f}x": large <= 2,
        }
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
