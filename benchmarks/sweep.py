"""Every public call and command, on each solver, at a usual size and at ten times that.

    python -m benchmarks.sweep [dense|statespace|vecchia ...]

Each solver and size runs in a fresh process, on data that no other benchmark uses. A call's floor
is the factorisations that it cannot do without, at the solver's own speed on all cores. Calls that
would repeat a whole fit (`fit_many`, the estimator, `--by`) get fixed parameters, so that only
their own overhead shows.
"""

import pickle
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil

import bayesgp as bg
from bayesgp.sklearn import BayesianGPRegressor
from benchmarks.timing import best_times, finish, timed

USUAL_ROWS = {"dense": 100, "statespace": 5000, "vecchia": 3200}
NEW_POINTS = 500
QUICK = 3.0
"""Seconds. A call that takes less is not slow, whatever its floor."""
MOST_FLOORS = 10
MIXED = 40
"""About the draws that a result needs for its Monte Carlo error."""


def problem(solver, rows, seed):
    """Return a table, and a model's source with {a} and {l} where its parameters go."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"t": rng.beta(2, 1.5, rows) * 40, "lot": rng.choice(list("abcd"), rows)})
    y, columns = np.sin(frame.t / 2) + 0.5 * (frame.lot == "b"), ["t"]
    if solver != "statespace":
        frame["depth"] = rng.gamma(3, 2, rows)
        y, columns = y * np.cos(frame.depth / 3), ["t", "depth"]
    source = f"bg.GP(bg.Matern52({columns}, name='field', amplitude={{a}}, lengthscale={{l}})"
    source += " + bg.Group('lot', amplitude={a}), noise=bg.Noise(sd={a}))"
    return frame.assign(y=y + rng.normal(0, 0.4, rows)), source


def python_calls(solver, frame, new, gp, held, folder):
    """Yield each call's name, the factorisations in its floor, and the call."""
    made = {}

    def fit():
        made["fit"] = gp.fit(frame, "y", seed=1, solver=solver, progress=False)

    yield "fit", 1000, fit
    fit, rows, path = made["fit"], len(frame), folder / "fit.nc"
    yield "summary", 0, fit.summary
    yield "display", 0, lambda: (repr(fit), fit._repr_html_())
    yield "save", 0, lambda: fit.save(path)
    yield "load", 0, lambda: bg.load(path)
    yield "pickle", 0, lambda: pickle.loads(pickle.dumps(fit))

    # A new point costs the dense solver n², against n³/3 for the factorisation. The others pass
    # over the data about three times.
    each = 1 + 3 * NEW_POINTS / rows if solver == "dense" else 3

    def predict():
        made["prediction"] = fit.predict_y(new)
        return made["prediction"].mean

    yield "predict_y(...).mean", MIXED * each, predict
    prediction = made["prediction"]
    yield "interval", 0, prediction.interval
    yield "log_density", 0, lambda: prediction.log_density(new.y)
    yield "prob_above", 0, lambda: prediction.prob_above(0)
    yield "variance_parts", 0, prediction.variance_parts
    yield "to_dataframe, to_xarray", 0, lambda: (prediction.to_dataframe(), prediction.to_xarray())
    yield "draws(20)", 20 * 3 * each, lambda: prediction.draws(20, seed=0)
    yield "cov, 50 points, 40 draws", 40 * 3 * each, fit.predict(new.head(50), draws=40).cov

    yield "band, 100 draws", 100 * 3 * each, fit.predict(new, draws=100).band
    yield "linear component", 40 * each, lambda: fit.component("group").predict(new, draws=40).sd
    if solver != "vecchia":  # Which hands these to the dense solver, or to iterative solves.
        field, ends = fit.component("field"), (new.head(1), new.tail(1))
        yield "component", 40 * each, lambda: field.predict(new, draws=40).sd
        yield "derivative", 40 * each, lambda: fit.derivative("t").predict(new, draws=40).sd
        yield "integral", 40 * each, lambda: fit.integral("t", 5, 30, at=ends[0], draws=40).sd
        yield "contrast", 40 * each, lambda: fit.contrast(*ends, draws=40).sd
        yield "average", MIXED * each, lambda: fit.average(new, by="lot").sd
        yield "importance", 3 * MIXED * each, fit.importance
        yield "optimum", 3 * MIXED * each, lambda: fit.optimum(at=new[["lot"]].head(1))
        yield "plot_components", MIXED * each, drawn(fit.plot_components)
        yield "sample_prior(10)", 30, lambda: gp.sample_prior(frame, "y", draws=10, seed=0)

    yield "loo", 2 * 64, fit.loo
    yield "loo_pit", 0, fit.loo_pit
    yield "diagnose", 0, fit.diagnose
    yield "compare", 0, lambda: bg.compare({"a": fit, "b": fit})
    groups = pd.qcut(frame.t, rows // 10 if rows < 1000 else rows // 50, labels=False)
    yield (
        "loo(groups)",
        4 * min(2000, max(100 if rows > 10_000 else 400, 2e6 / rows)),
        lambda: fit.loo(groups=groups, refits=0),
    )
    yield "sensitivity", 0, fit.sensitivity
    yield "idata", 2 * 2000 * (2000 * rows <= 2e7), lambda: bg.load(path).idata
    yield "plot", MIXED * each, drawn(fit.plot)
    yield "plot_slices", MIXED * each, drawn(fit.plot_slices)
    for name in ("prior_posterior", "trace", "pairs", "calibration", "residuals"):
        yield f"plot_{name}", 0, drawn(getattr(fit, f"plot_{name}"))
    yield "report, after loo", 3 * MIXED * each, lambda: fit.report(folder / "report.html")

    one = {"solver": solver, "progress": False}
    check = 200 * (solver == "vecchia")
    yield "to_pymc", 5 * check, lambda: gp.to_pymc(frame, "y", solver=solver)
    thinned = fit.posterior.isel(draw=slice(25))
    yield (
        "from_posterior",
        100 + 5 * check,
        lambda: gp.from_posterior(frame, "y", thinned, solver=solver),
    )
    halves = frame.assign(half=np.arange(rows) % 2)
    yield "fit_many", check, lambda: bg.fit_many(halves, "y", by="half", gp=held, **one)
    estimator = BayesianGPRegressor(held.kernel, noise=held.noise, solver=solver)
    X = frame.drop(columns="y")
    yield "scikit-learn", check, lambda: estimator.fit(X, frame.y).predict(X, return_std=True)
    if rows == USUAL_ROWS["dense"]:
        yield "calibrate(4)", 8000, lambda: bg.calibrate(gp, frame, "y", simulations=4, **one)

    def command(*arguments):
        words = [sys.executable, "-m", "bayesgp", *map(str, arguments)]
        return lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True)

    halves.to_csv(folder / "data.csv", index=False)
    new.to_csv(folder / "new.csv", index=False)
    fitting = "fit", "data.csv", "--y", "y", "--model", "held.py", "--solver", solver
    yield "bayesgp fit", 10 + check, command(*fitting, "--out", "one")
    yield "bayesgp fit --by", check, command(*fitting, "--by", "half", "--out", "many")
    yield "bayesgp predict", MIXED * each, command("predict", path, "new.csv", "--out", "out.csv")
    yield "bayesgp report", 10, command("report", "one/fit.nc", "--out", "again.html")
    yield "one factorisation", 0, fit._draws


def drawn(plot):
    def draw():
        figure = plot()
        figure.canvas.draw()
        plt.close(figure)

    return draw


def watched(call):
    """Return a call's seconds, and the most gigabytes that this process or a child held."""
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch():
        while not sizes or not done.wait(0.2):
            try:
                sizes.append(max(p.memory_info().rss for p in (process, *process.children())))
            except psutil.NoSuchProcess:
                continue

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return timed(call)[1], max(*sizes, process.memory_info().rss, 0) / 1e9
    finally:
        done.set()
        watcher.join()


def measure(solver, rows):
    """Return a row for each call: seconds, gigabytes, the floor in seconds, and warnings."""
    plt.switch_backend("agg")
    (frame, source), (new, _) = problem(solver, rows, 11), problem(solver, NEW_POINTS, 12)
    free, held = source.format(a=None, l=None), source.format(a=0.5, l=4)
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "held.py").write_text(f"import bayesgp as bg\ngp = {held}\n")
        # Imports and compiled code are a cost of the first call, which `startup` measures.
        warm = eval(held).fit(frame.head(300), "y", solver=solver)
        warm.report(folder / "report.html")
        eval(held).to_pymc(frame.head(20), "y")
        for call, passes, run in python_calls(solver, frame, new, eval(free), eval(held), folder):
            if call != "one factorisation":
                with warnings.catch_warnings(record=True, action="always") as caught:
                    cost = watched(run)
                unconverged = sum(w.category is bg.ConvergenceWarning for w in caught)
                results[call] = *cost, passes, unconverged
                said = dict.fromkeys(f"  {w.category.__name__}: {w.message}" for w in caught)
                print(
                    f"{solver} {rows:,} {call}: {cost[0]:.2f} s", *said, sep="\n", file=sys.stderr
                )
    thetas = run.thetas[run.thinned(8)]
    (seconds,) = best_times([lambda: run.likelihood.values(thetas)])
    table = pd.DataFrame(results, ["seconds", "GB", "floor", "unconverged"]).T
    # A new process cannot do without importing the libraries.
    imports = "import arviz_stats, h5netcdf, matplotlib.pyplot, pandas, scipy.stats"
    _, start = timed(lambda: subprocess.run([sys.executable, "-c", imports], check=True))
    is_process = table.index.str.contains("bayesgp|fit_many|calibrate")
    return table.assign(floor=table.floor * seconds / len(thetas) + start * is_process)


def main(solvers):
    targets = {}
    for solver in solvers:
        tables = {}
        for rows in (USUAL_ROWS[solver], 10 * USUAL_ROWS[solver]):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                tables[f"{rows:,} rows"] = pool.submit(measure, solver, rows).result()
        print(
            solver, pd.concat(tables, axis=1).to_string(float_format="%.2f"), sep="\n", flush=True
        )
        for size, table in tables.items():
            # from_posterior is handed 100 draws on purpose, and rightly says that they are too few.
            doubtful = table.drop("from_posterior").query("unconverged > 0").index.tolist()
            targets[f"{solver}, {size}: every fit converges {doubtful or ''}"] = not doubtful
        small, large = tables.values()
        small = small.loc[large.index]
        slow = large.seconds > np.fmax(QUICK, MOST_FLOORS * large.floor)
        growth = np.fmax(large.floor / small.floor, 10)
        # A call that is at its floor has grown no faster than its job.
        steep = large.seconds > np.fmax(np.fmax(QUICK, large.floor), 1.5 * growth * small.seconds)
        targets[f"{solver}: none is slow {large.index[slow].tolist() or ''}"] = not slow.any()
        targets[
            f"{solver}: none grows too fast {steep.index[steep].tolist() or ''}"
        ] = not steep.any()
    finish(targets)


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL_ROWS)
