"""The files that a fit leaves in its output folder."""

from pathlib import Path

import matplotlib
import pandas as pd

from bayesgp.cli.tables import write_table
from bayesgp.fitted import Fit, posterior_of
from bayesgp.plots.grids import training_inputs
from bayesgp.storage.atomic import staged

RESULT_FILES = ("fit.nc", "summary.csv", "predictions.csv", "report.html")
MOST_FITTED_ROWS = 20_000


def prediction_table(fit: Fit, inputs: pd.DataFrame) -> pd.DataFrame:
    """Return the function's posterior at `inputs`, then in `y_…` columns a new observation's."""
    family = posterior_of(fit).model.family
    if family.is_discrete and family.column and family.column not in inputs:
        return fit.predict(inputs).to_dataframe()  # A new count depends on its exposure or trials.
    both = fit.predict(inputs), fit.predict_y(inputs)  # While both exist, they share their work.
    function, observation = (prediction.to_dataframe() for prediction in both)
    columns = ["mean", "sd", "lower_95", "upper_95"]
    spread = columns if family.link.name else columns[1:]
    results = [
        function[columns],
        observation[spread].add_prefix("y_"),
        function["extrapolation"],
    ]
    given = observation.iloc[:, :-5].rename(
        columns={f"y_{name}": f"y_{name}_input" for name in spread}
    )
    return pd.concat([given, *results], axis=1)


def write_results(fit: Fit, folder: Path, inputs: pd.DataFrame | None = None) -> pd.DataFrame:
    """Write all four files or none, and print the summary and the verdict. Return the predictions.

    Those are at `inputs`, or by default at the training rows (a sample, if there are very many).
    """
    matplotlib.use("agg")
    summary = fit.summary()
    if inputs is None:
        inputs = training_inputs(posterior_of(fit), MOST_FITTED_ROWS)
    predictions = prediction_table(fit, inputs)
    with staged(folder) as staging:
        write_table(summary.rename_axis("parameter"), staging / "summary.csv", index=True)
        write_table(predictions, staging / "predictions.csv")
        fit.report(staging / "report.html")
        fit.save(staging / "fit.nc")  # Last, so that it holds the report's checks.
    # Nothing is printed until now, so that a closed pipe cannot cost the results.
    print(fit, summary.iloc[:, :7].to_string(float_format="{:.4g}".format), sep="\n\n")
    print(f"\n{fit.diagnose()}\n")
    print(f"Wrote {', '.join(RESULT_FILES)} in {folder}")
    if len(predictions) == MOST_FITTED_ROWS < fit.n_obs:
        print(f"predictions.csv has a sample of {MOST_FITTED_ROWS:,} rows. `predict` gives all.")
    return predictions
