"""The default model on real tables, beside the plain model and gradient boosting.

python -m benchmarks.tables DATA [tuning] [seen-once] [held-out] [concrete]

DATA is a folder with concrete.csv. Each row of a table is predicted once, from the other folds.
"""

import sys
import time
import warnings
from pathlib import Path

import loky
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor

import bayesgp as bg
from benchmarks import real_tables
from benchmarks.timing import finish


def plain_model(frame: pd.DataFrame, y: str) -> bg.GP:
    inputs = frame.drop(columns=y)
    numbers = list(inputs.select_dtypes("number"))
    terms = [bg.Matern52(numbers)] if numbers else []
    terms += [bg.Group(name, name=name) for name in inputs if name not in numbers]
    return bg.GP(sum(terms[1:], terms[0]), family=bg.Normal())


def held_out(gp: bg.GP, train: pd.DataFrame, test: pd.DataFrame, y: str, judged: bool):
    warnings.simplefilter("ignore")
    start = time.process_time()
    fit = gp.fit(train, y, seed=1, cores=1, progress=False)
    seconds, prediction = time.process_time() - start, fit.predict_y(test)
    low, high = prediction.quantile([0.025, 0.975])
    return pd.DataFrame(
        {
            "error": prediction.mean - test[y],
            "density": prediction.log_density(test[y]),
            "covered": (low <= test[y]) & (test[y] <= high),
            "seconds": seconds,
            "passes": judged and fit.diagnose().ok,
            "note": fit.notes[-1] if fit.notes else "",
        }
    )


def one_table(entry: str) -> dict:
    frame, y = real_tables.load(entry)
    count = 4 if len(frame) <= 200 else 2
    folds = np.random.default_rng(0).permutation(len(frame)) % count
    coded, results = pd.get_dummies(frame.drop(columns=y)), []
    for fold in range(count):
        train, test = frame[folds != fold], frame[folds == fold]
        own = held_out(bg.GP(), train, test, y, judged=True)
        plain = held_out(plain_model(frame, y), train, test, y, judged=False)
        boosting = GradientBoostingRegressor(random_state=0).fit(coded[folds != fold], train[y])
        own["boosting"] = boosting.predict(coded[folds == fold]) - test[y]
        results.append(own.join(plain, rsuffix="_plain"))
    rows, fits = pd.concat(results), pd.DataFrame([result.iloc[0] for result in results])
    gains = rows.density - rows.density_plain
    print(entry.split()[1], *fits.note, sep="\n  ", file=sys.stderr, flush=True)
    return {
        "table": entry.split()[1],
        "rows": len(rows),
        "gain": gains.mean(),
        "se": gains.sem(),
        "coverage": rows.covered.mean(),
        "rmse/plain": np.linalg.norm(rows.error) / np.linalg.norm(rows.error_plain),
        "rmse/boosting": np.linalg.norm(rows.error) / np.linalg.norm(rows.boosting),
        "time/plain": fits.seconds.sum() / fits.seconds_plain.sum(),
        "passed": fits.passes.mean(),
        "rows_passed": rows.passes.sum(),
        "covered_passed": (rows.passes & rows.covered).sum(),
    }


def concrete_split(folder: Path, seed: int) -> dict:
    frame = pd.read_csv(folder / "concrete.csv").sample(frac=1, random_state=seed)
    rows = held_out(bg.GP(), frame[:515], frame[515:], "compressive_strength", judged=False)
    return {
        "rmse": np.sqrt(np.mean(rows.error**2)),
        "nlpd": -rows.density.mean(),
        "coverage": rows.covered.mean(),
        "seconds": rows.seconds.iloc[0],
    }


def table_targets(entries: list[str], pool) -> dict[str, bool]:
    results = pd.DataFrame(pool.map(one_table, entries)).set_index("table")
    print(results.round(3).to_string())
    gain, worst = results.gain.mean(), (results.gain / results.se).min()
    coverage = np.average(results.coverage, weights=results.rows)
    wins, passed = (results["rmse/boosting"] < 1).mean(), results.passed.mean()
    slowdown = np.exp(np.log(results["time/plain"]).mean())
    covered = results.covered_passed.sum() / results.rows_passed.sum()
    return {
        f"log density above the plain model's: {gain:+.3f}": gain > 0,
        f"nowhere two standard errors below it: {worst:+.1f}": worst > -2,
        f"pooled coverage of 93 to 97%: {coverage:.1%}": 0.93 <= coverage <= 0.97,
        f"RMSE below boosting's on three quarters: {wins:.0%}": wins >= 0.75,
        f"at most 4x the plain fit's time: {slowdown:.1f}x": slowdown <= 4,
        f"two thirds of fits pass: {passed:.0%}": passed >= 2 / 3,
        f"those that pass cover 92%: {covered:.1%}": covered >= 0.92,
    }


def concrete_targets(folder: Path, pool) -> dict[str, bool]:
    results = pd.DataFrame(pool.map(concrete_split, [folder] * 10, range(10)))
    print(results.round(3).to_string())
    rmse, nlpd = results.rmse.mean(), results.nlpd.mean()
    return {
        f"concrete's RMSE at most 4.9: {rmse:.2f}": rmse <= 4.9,
        f"concrete's NLPD at most 2.9: {nlpd:.3f}": nlpd <= 2.9,
    }


if __name__ == "__main__":
    tables = {
        "tuning": real_tables.TUNING,
        "seen-once": real_tables.SEEN_ONCE,
        "held-out": real_tables.HELD_OUT,
    }
    asked, pool = sys.argv[2:] or [*tables, "concrete"], loky.get_reusable_executor()
    entries = [entry for name in asked for entry in tables.get(name, ())]
    targets = table_targets(entries, pool) if entries else {}
    finish(targets | (concrete_targets(Path(sys.argv[1]), pool) if "concrete" in asked else {}))
