"""ArviZ's summary table."""

from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import dataset, posterior_dataset
from bayesgp.prediction.quantity import Quantity

_LATENT_DRAWS = 2000


def summary(posterior: Posterior, latent: bool, options: dict[str, Any]) -> pd.DataFrame:
    """Summarise the parameters, and with `latent`, F at each training row."""
    draws = posterior_dataset(posterior)
    if not latent:
        draws = draws.drop_vars("F", errors="ignore")
    chains, length, _ = posterior.theta.shape
    defaults = {"ci_prob": 0.95, "round_to": "none", "kind": "all" if length >= 4 else "stats"}
    if length == chains == 1:
        draws = _with_exact_coefficients(posterior, draws)
    tables = [arviz_stats.summary(draws, **(defaults | options))]
    if chains == 1 and "r_hat" in tables[0]:  # ArviZ needs two chains, so compare the halves.
        half = length // 2
        halves = [
            draws.isel(draw=slice(i * half, (i + 1) * half)).drop_vars(["chain", "draw"])
            for i in (0, 1)
        ]
        tables[0]["r_hat"] = arviz_stats.summary(
            xr.concat(halves, "chain"), **(defaults | options)
        )["r_hat"]
    if latent and "F" not in draws:
        inputs = posterior.model.schema.decode(posterior.data.X)
        F = Quantity(posterior).predict(inputs).draws(_LATENT_DRAWS, seed=posterior.record.seed)
        # These are independent draws given theta, not chains, so they have no R-hat or ESS.
        tables.append(
            arviz_stats.summary(
                dataset(posterior.model, {"F": F[None]}),
                **(defaults | options | {"kind": "stats", "var_names": None}),
            )
        )
    if outcome := posterior.record.approximation:
        for table, kind in zip(tables, ("parameters", "predictions"), strict=False):
            table["approximation_error"] = outcome.errors[kind]
    return pd.DataFrame(pd.concat(tables))


def _with_exact_coefficients(posterior: Posterior, draws: xr.Dataset) -> xr.Dataset:
    """Repeat a lone draw, but give the mean's coefficients the quantiles of their own normals."""
    model, count = posterior.model, 1 << 14
    _, variances = posterior.given_y(0).mean_coefficients()
    sds = model.mean.prior[1] * np.sqrt(variances)
    scores = xr.DataArray(ndtri((np.arange(count) + 0.5) / count), dims="draw")
    repeated = draws.isel(draw=np.zeros(count, int)).assign_coords(draw=range(count))
    spread = {
        name: repeated[name] + sd * scores for name, sd in zip(model.coefficients, sds, strict=True)
    }
    return repeated.assign(spread)
