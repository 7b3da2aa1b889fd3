"""What each command does. Each returns whether its fit converged."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayesgp.cli.groups import GROUP_FILES, fit_groups
from bayesgp.cli.model_file import named_columns, read_model, with_inputs
from bayesgp.cli.results import RESULT_FILES, prediction_table, write_results
from bayesgp.cli.tables import column_named, read_table, row_number_columns, write_table
from bayesgp.data.examples import mauna_loa
from bayesgp.errors import ConvergenceWarning, InputError, warn
from bayesgp.fitted import Fit, load
from bayesgp.gp import GP
from bayesgp.model.inputs import label_columns, takes_all_columns
from bayesgp.storage.atomic import replacing, staged

_FORECAST_MONTHS = 120


def demo(options: Namespace) -> bool:
    """Fit trend and season to monthly CO2 at Mauna Loa, and forecast ten years."""
    record = mauna_loa()
    gp = read_model(_shipped_model("trend_and_season.py"))
    print(f"Fitting trend and season to {len(record)} months of CO2 at Mauna Loa.")
    fitted = gp.fit(record, "co2", seed=1)
    months = pd.date_range(record["date"].iloc[-1], periods=_FORECAST_MONTHS + 1, freq="MS")[1:]
    forecast = write_results(fitted, options.out, pd.DataFrame({"date": months}))
    print("\nForecast of each December, in ppm, with 95% intervals:")
    shown = forecast.iloc[11::12].set_index("date")[["mean", "y_lower_95", "y_upper_95"]]
    print(shown.round(1).to_string())
    return fitted.converged


def _shipped_model(name: str) -> Path:
    """Find one of `models/`, which a wheel holds inside the package and a checkout beside it."""
    package = Path(__file__).parents[1]
    return next(
        path for folder in (package, package.parent) if (path := folder / "models" / name).exists()
    )


def fit(options: Namespace) -> bool:
    """Fit a table, as a whole or group by group."""
    if options.scheduler and not options.by:
        raise InputError("--scheduler shares out the groups of --by. Give --by as well.")
    gp = with_inputs(read_model(options.model) if options.model else GP(), options.x)
    by = [options.by] if options.by else []
    wanted = list(dict.fromkeys([*named_columns(gp), *options.x, options.y, *by]))
    columns = None if takes_all_columns(gp.kernel) and not options.x else wanted
    labels = label_columns(gp.kernel, gp.trend) if gp.kernel else []
    table = _read(options, columns, [*labels, *by])
    table = table.rename(columns={column_named(table, name): name for name in wanted})
    if counters := [name for name in row_number_columns(table) if name not in wanted]:
        raise InputError(
            f"Column {counters[0]!r} only numbers the rows. Name the inputs with --x, and include "
            "it there if it is meant to be one."
        )
    for name in GROUP_FILES if by else RESULT_FILES:
        _protect(options.data, options.out / name)
    with staged(options.out):
        pass  # A folder that cannot be written to is better found now than after the fit.
    if by:
        return fit_groups(gp, table, options)
    fitted = gp.fit(table, options.y, seed=options.seed, draws=options.draws)
    write_results(fitted, options.out)
    return fitted.converged


def predict(options: Namespace) -> bool:
    """Predict from a saved fit."""
    fitted = _load(options.fit, options.out)
    _protect(options.data, options.out)
    schema = fitted._draws.model.schema
    table = _read(
        options, schema.names, [column.name for column in schema.columns if column.levels]
    )
    predictions = prediction_table(fitted, table)
    if options.out is None:
        write_table(predictions, sys.stdout)
    else:
        with replacing(options.out) as temporary:
            write_table(predictions, temporary)
    return fitted.converged


def report(options: Namespace) -> bool:
    """Write the report of a saved fit."""
    path = options.out or options.fit.with_name("report.html")
    fitted = _load(options.fit, path)
    fitted.report(path)
    print(f"Wrote {path}")
    return fitted.converged


def _read(options: Namespace, columns: Sequence[str] | None, labels: list[str]) -> pd.DataFrame:
    spelling = {name: getattr(options, name) for name in ("na_values", "decimal", "date_order")}
    return read_table(options.data, columns=columns, labels=labels, **spelling)


def _protect(source: Path, out: Path | None) -> None:
    if out and out.resolve() == source.resolve():
        raise InputError(f"--out would overwrite {source}. Choose another.")


def _load(path: Path, out: Path | None) -> Fit:
    _protect(path, out)
    fitted = load(path)
    if not fitted.converged:
        warn(f"The fit in {path} did not converge. Do not rely on its results.", ConvergenceWarning)
    return fitted
