"""What each command does. Each returns whether its fit converged."""

import io
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from bayesgp.cli.family import with_family
from bayesgp.cli.groups import GROUP_FILES, fit_groups
from bayesgp.cli.inputs import future_table, new_table, training_table
from bayesgp.cli.model_file import as_in_model, read_model, with_inputs
from bayesgp.cli.results import RESULT_FILES, prediction_table, write_results
from bayesgp.cli.tables import write_table
from bayesgp.data.examples import mauna_loa
from bayesgp.errors import ConvergenceWarning, DataWarning, InputError, require_count, warn
from bayesgp.fitted import Fit, load, posterior_of
from bayesgp.gp import GP
from bayesgp.model.mean_terms import functions_of
from bayesgp.storage.atomic import replacing, require_replaceable, staged

_FORECAST_MONTHS = 120


def demo(options: Namespace) -> bool:
    """Fit the default model to monthly CO2 at Mauna Loa, and forecast ten years."""
    record = mauna_loa()
    print(f'bg.fit(bg.mauna_loa(), "co2"), on {len(record)} months of CO2 at Mauna Loa:\n')
    fitted = GP().fit(record, "co2", seed=1)
    ahead = write_results(fitted, options.out, fitted.forecast(_FORECAST_MONTHS).inputs)
    print(f"\nfit.forecast({_FORECAST_MONTHS}) for each December, in ppm, with 95% intervals:")
    shown = ahead.iloc[11::12].set_index("date")[["mean", "y_lower_95", "y_upper_95"]]
    print(shown.round(1).to_string())
    return fitted.converged


def fit(options: Namespace) -> bool:
    """Fit a table, as a whole or group by group."""
    if options.scheduler and not options.by:
        raise InputError("--scheduler shares out the groups of --by. Give --by as well.")
    gp, table = _model_and_table(options)
    written, other = (GROUP_FILES, RESULT_FILES) if options.by else (RESULT_FILES, GROUP_FILES)
    for name in written:
        _protect(options.data, options.out / name)
    with staged(options.out):
        pass  # A folder that cannot be written to is better found now than after the fit.
    if stale := [name for name in other if name not in written and (options.out / name).is_file()]:
        warn(f"{options.out} also holds {', '.join(stale)}, from another kind of fit.", DataWarning)
    if options.by:
        return fit_groups(gp, table, options)
    fitted = _fitted(gp, table, options)
    write_results(fitted, options.out)
    return fitted.converged


def _model_and_table(options: Namespace) -> tuple[GP, pd.DataFrame]:
    gp = with_family(read_model(options.model) if options.model else GP(), options)
    if gp.kernel is None:  # The default kernel would take both spellings of a column.
        options.x = as_in_model(gp, options.x)
    gp = with_inputs(gp, options.x)
    return gp, training_table(options, gp)


def _fitted(gp: GP, table: pd.DataFrame, options: Namespace) -> Fit:
    return gp.fit(table, options.y, seed=options.seed, draws=options.draws, solver=options.solver)


def forecast(options: Namespace) -> bool:
    """Forecast, or score past forecasts, from a saved fit or from a table that is fitted now."""
    require_count(options.horizon, "--horizon")
    if options.backtest and options.at:
        raise InputError("A backtest uses the other inputs' real values, so drop --at.")
    for source in filter(None, [options.data, options.at]):
        _protect(source, options.out)
    if options.y is None:
        _refuse_fitting_options(options)
        fitted = _load(options.data, options.out, options.model)
    elif options.data.suffix == ".nc":
        raise InputError(f"{options.data} is fitted already, so drop --y.")
    else:
        fitted = _fitted(*_model_and_table(options), options)
        _print_notes(fitted)
    if options.backtest:
        table = fitted.backtest(options.horizon, along=options.along).reset_index()
    else:
        at = future_table(options, posterior_of(fitted).model) if options.at else None
        table = fitted.forecast(options.horizon, at=at, along=options.along).to_dataframe()
    _write(table, options.out)
    return fitted.converged


def _refuse_fitting_options(options: Namespace) -> None:
    names = ("x", "seed", "draws", "family", "transform", "exposure", "trials", "censored")
    given = [f"--{name}" for name in names if getattr(options, name) not in (None, [])]
    given += ["--solver"] * (options.solver != "auto")
    if given or options.data.suffix in (".csv", ".tsv", ".txt", ".xlsx", ".parquet"):
        cause = f"{given[0]} is for fitting a table" if given else f"{options.data} is a table"
        raise InputError(f"{cause}. Name its response with --y.")


def predict(options: Namespace) -> bool:
    """Predict from a saved fit."""
    _protect(options.data, options.out)
    fitted = _load(options.fit, options.out, options.model)
    _write(prediction_table(fitted, new_table(options, posterior_of(fitted).model)), options.out)
    return fitted.converged


def _write(table: pd.DataFrame, out: Path | None) -> None:
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # It is a table, whatever the locale.
        write_table(table, sys.stdout)
    else:
        with replacing(out.resolve()) as temporary:
            write_table(table, temporary)


def report(options: Namespace) -> bool:
    """Write the report of a saved fit."""
    path = options.out or options.fit.with_name("report.html")
    fitted = _load(options.fit, path, options.model)
    fitted.report(path.resolve())
    print(f"Wrote {path}")
    return fitted.converged


def _protect(source: Path, out: Path | None) -> None:
    """Refuse a bad place for a result before any time is spent on it."""
    if out is None:
        return
    if out.resolve() == source.resolve():
        raise InputError(f"--out would overwrite {source}. Choose another.")
    require_replaceable(out)


def _print_notes(fitted: Fit) -> None:
    for note in fitted.notes:
        print(f"note: {note}", file=sys.stderr)


def _load(path: Path, out: Path | None, model: Path | None) -> Fit:
    _protect(path, out)
    functions = list(functions_of(read_model(model).mean)) if model else []
    if model and not functions:
        raise InputError(f"{path} holds its own model, and {model} has no mean function to add.")
    fitted = load(path, function=functions or None)
    _print_notes(fitted)
    if shortfalls := posterior_of(fitted).record.shortfalls:
        warn(
            f"The fit in {path} did not converge: {'; '.join(shortfalls)}. "
            "Do not rely on its results.",
            ConvergenceWarning,
        )
    return fitted
