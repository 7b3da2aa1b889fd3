"""Cross-validation scores as ArviZ's objects, and the comparison of models by them."""

from collections.abc import Mapping
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from bayesgp.arrays import Array
from bayesgp.checks.backtest import backtest, censoring, summarised
from bayesgp.checks.cross_validation import leave_each_out, refit_remedy
from bayesgp.checks.groups import leave_groups_out
from bayesgp.checks.scores import largest_good_k
from bayesgp.checks.stacking import stacking_weights
from bayesgp.errors import InputError, ReliabilityWarning, warn
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import time_column


def elpd(posterior: Posterior, groups: Any, refits: int) -> ELPDDataLOO:
    """Return the expected log predictive density, leaving out each observation or each group."""
    if groups is None:
        unit, scores = "observation", leave_each_out(posterior, refits).scores
    else:
        unit, scores = "group", leave_groups_out(posterior, groups, refits)
    if doubtful := int(scores.doubtful.sum()):
        warn(
            f"The scores of {doubtful} of {len(scores.elpd)} {unit}s are unreliable (Pareto k is "
            f"too high) after {scores.refitted.sum()} refits. {refit_remedy(posterior)}",
            ReliabilityWarning,
        )
    coordinates = {unit: scores.labels, "refitted": (unit, scores.refitted)}
    elpd_i, pareto_k = (
        xr.DataArray(v.copy(), coordinates, unit) for v in (scores.elpd, scores.pareto_k)
    )
    return ELPDDataLOO(
        elpd=float(scores.elpd.sum()),
        se=scores.standard_error,
        p=float((scores.fitted - scores.elpd).sum()),
        n_samples=scores.draws,
        n_data_points=len(scores.elpd),
        scale="log",
        warning=bool(doubtful),
        good_k=largest_good_k(scores.draws),
        elpd_i=elpd_i,
        pareto_k=pareto_k,
    )


def _masses(posterior: Posterior) -> Array:
    """Mark the rows that are scored by a probability, with the side of any censoring."""
    return censoring(posterior) + 2 * posterior.model.family.is_discrete


def _require_comparable(posteriors: Mapping[str, Posterior]) -> None:
    (first, reference), *others = posteriors.items()
    for name, posterior in others:
        # ArviZ pairs the scores by position, so the order of the rows matters too.
        if not np.array_equal(posterior.data.y, reference.data.y):
            raise InputError(
                f"{first!r} and {name!r} were fitted to different observations "
                f"({len(reference.data.y)} and {len(posterior.data.y)} rows), so they cannot "
                "be compared. Fit both to the same rows, in the same order and the same units. "
                "A free noise leaves out copied rows, so drop those first."
            )
        if not np.array_equal(_masses(posterior), _masses(reference)):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared: for some rows one gives a probability "
                "and the other a density. Compare counts with counts, and censor the same rows."
            )


def compare(posteriors: Mapping[str, Posterior], groups: Any, refits: int) -> pd.DataFrame:
    """Return ArviZ's unrounded table with stacking weights."""
    _require_comparable(posteriors)
    results = {name: elpd(posterior, groups, refits) for name, posterior in posteriors.items()}
    for result in results.values():
        result.elpd_i = xr.DataArray(result.elpd_i.values, dims="unit")
    # Pseudo-BMA is ArviZ's cheapest method, and its weights are replaced.
    table = pd.DataFrame(arviz_stats.compare(results, method="pseudo-bma", round_to="none"))
    scores = np.column_stack([results[name].elpd_i.values for name in table.index])
    return table.assign(weight=stacking_weights(scores))


def compare_forecasts(
    posteriors: Mapping[str, Posterior], horizon: int, origins: int | None, along: str | None
) -> pd.DataFrame:
    """Rank by the summed log density of a backtest's forecasts.

    Forecasts from one origin err together, so the standard errors treat each origin as one unit.
    """
    _require_comparable(posteriors)
    if len({time_column(posterior.model, along) for posterior in posteriors.values()}) > 1:
        raise InputError("These fits forecast along different columns. Name one as `along`.")
    made = {
        name: backtest(posterior, horizon, origins, along).forecasts.set_index(["origin", "row"])
        for name, posterior in posteriors.items()
    }
    # Only the forecasts that every model could make are scored.
    densities = pd.concat({k: v["log_density"] for k, v in made.items()}, axis=1, join="inner")
    if densities.empty:
        raise InputError("These fits have no forecast in common, so their times must differ.")
    densities = densities[densities.sum().sort_values(ascending=False, kind="stable").index]
    by_origin = densities.groupby("origin").sum()
    behind = by_origin.sub(by_origin.iloc[:, 0], axis=0)
    table = pd.DataFrame(
        {
            "rank": range(len(made)),
            "elpd_diff": behind.sum(),
            "dse": behind.std() * len(behind) ** 0.5,
            "elpd": by_origin.sum(),
            "se": by_origin.std() * len(by_origin) ** 0.5,
            "weight": stacking_weights(densities.clip(lower=-1e300).to_numpy()),
        }
    )
    others = {name: summarised(forecasts.loc[densities.index]) for name, forecasts in made.items()}
    return table.join(pd.DataFrame(others).T[["rmse", "coverage"]])
