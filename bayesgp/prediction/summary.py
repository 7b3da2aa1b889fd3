"""ArviZ's summary table."""

import inspect
from typing import Any

import arviz_base
import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import (
    dataset,
    inference_data,
    latent_at_rows,
    posterior_dataset,
)
from bayesgp.prediction.quantity import Quantity

_LATENT_DRAWS = 2000
_FORMATS = ("wide", "long", "xarray")
_OPTIONS = list(inspect.signature(arviz_stats.summary).parameters)[1:]


def summary(posterior: Posterior, latent: bool, options: dict[str, Any]) -> Any:
    """Summarise the parameters, and with `latent`, F at each training row."""
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise InputError(f"summary has no option {unknown[0]!r}. ArviZ's are {_OPTIONS}.")
    options = {"ci_prob": 0.95, "round_to": "none", "fmt": "wide"} | options
    if options["fmt"] not in _FORMATS:
        raise InputError(f"fmt must be one of {_FORMATS}, not {options['fmt']!r}.")
    if options.get("group", "posterior") != "posterior":
        return _by_arviz(inference_data(posterior), {"kind": "stats"} | options)

    chains, length, _ = posterior.theta.shape
    options = {"kind": "all" if length >= 4 else "stats"} | options
    draws = posterior_dataset(posterior).drop_attrs()
    if not latent:
        draws = draws.drop_vars("F", errors="ignore")
    if length == chains == 1:
        draws = _with_exact_coefficients(posterior, draws)
    if others := posterior.surroundings:
        draws = others.beside(draws, None if options.get("var_names") else others.reported)
        if latent and "F" in draws:
            raise InputError("Your model has its own F. Use fit.predict(X) for the GP's values.")
    if latent or chains == 1 or posterior.record.approximation:
        return _extended(posterior, draws, latent, options)
    return _by_arviz(draws, options)


def _by_arviz(draws: Any, options: dict[str, Any]) -> Any:
    try:
        with np.errstate(invalid="ignore"):  # A fixed parameter has no R-hat.
            return arviz_stats.summary(draws, **options)
    except (KeyError, ValueError) as error:
        raise InputError(f"ArviZ cannot make this summary: {error}") from error


def _extended(
    posterior: Posterior, draws: xr.Dataset, latent: bool, options: dict[str, Any]
) -> Any:
    """Add what ArviZ cannot compute, and only then lay the table out."""
    labelled: dict[str, Any] = options | {"fmt": "xarray"}
    if options["round_to"] == "auto" and options["fmt"] != "xarray":
        labelled["round_to"] = "none"  # In a data frame, "auto" leaves the values as they are.
    coords = dict(labelled.pop("coords", None) or {})
    rows = {"observation": coords.pop("observation")} if latent and "observation" in coords else {}

    # An empty stand-in lets var_names ask for F alone.
    offered = draws.assign(F=draws["chain"] * draws["draw"] * 0.0) if latent else draws
    chosen = _by_arviz(offered, labelled | {"kind": "stats", "coords": coords}).data_vars
    labelled |= {"var_names": None, "filter_vars": None}
    parts = {}
    if names := [name for name in chosen if name != "F"]:
        parts["parameters"] = _of_chains(draws.sel(coords)[names], labelled)
    if latent:
        parts["predictions"] = _of_latent(posterior, draws, labelled | {"coords": rows})
    if outcome := posterior.record.approximation:
        parts = {kind: _with_error(part, outcome.errors[kind]) for kind, part in parts.items()}

    columns = list(dict.fromkeys(c for part in parts.values() for c in part["summary"].values))
    table = xr.merge([part.reindex(summary=columns) for part in parts.values()], join="outer")
    return _laid_out(table, options["fmt"])


def _of_chains(draws: xr.Dataset, options: dict[str, Any]) -> Any:
    table = _by_arviz(draws, options)
    if draws.sizes["chain"] == 1 and "r_hat" in table["summary"]:
        # ArviZ needs two chains, so compare the halves.
        half = draws.sizes["draw"] // 2
        halves = [
            draws.isel(draw=slice(start, start + half)).drop_vars(["chain", "draw"])
            for start in (0, half)
        ]
        table = table.where(
            table["summary"] != "r_hat", _by_arviz(xr.concat(halves, "chain"), options)
        )
    return table


def _of_latent(posterior: Posterior, draws: xr.Dataset, options: dict[str, Any]) -> Any:
    if "F" in draws:
        return _of_chains(draws[["F"]], options)
    if posterior.latent is not None:
        return _of_chains(dataset(posterior.model, {"F": latent_at_rows(posterior)}), options)
    inputs = posterior.model.schema.decode(posterior.data.X)
    F = Quantity(posterior).link.predict(inputs).draws(_LATENT_DRAWS, seed=posterior.record.seed)
    # These are independent draws given theta, not chains, so they have no R-hat or ESS.
    kind = "stats_median" if options["kind"].endswith("median") else "stats"
    independent = options | {"kind": kind, "sample_dims": ["chain", "draw"]}
    return _by_arviz(dataset(posterior.model, {"F": F[None]}), independent)


def _with_error(table: xr.Dataset, error: float) -> xr.Dataset:
    return table.reindex(
        summary=[*table["summary"].values, "approximation_error"], fill_value=error
    )


def _laid_out(table: xr.Dataset, fmt: str) -> xr.Dataset | pd.DataFrame:
    if fmt == "wide":
        return pd.DataFrame(arviz_base.dataset_to_dataframe(table, sample_dims=["summary"]).T)
    if fmt == "long":
        return table.to_dataframe().reset_index().set_index("summary").rename_axis(None)
    return table


def _with_exact_coefficients(posterior: Posterior, draws: xr.Dataset) -> xr.Dataset:
    """Repeat a lone draw, but give the mean's coefficients the quantiles of their own normals."""
    model, count = posterior.model, 1 << 14
    _, variances = posterior.given_y(0).mean_coefficients()
    sds = dataset(model, model.named_coefficients(np.sqrt(variances)[None, None]))
    scores = xr.DataArray(ndtri((np.arange(count) + 0.5) / count), dims="draw")
    repeated = draws.isel(draw=np.zeros(count, int)).assign_coords(draw=range(count))
    sds = sds.isel(chain=0, draw=0, drop=True, missing_dims="ignore")
    spread = {name: repeated[name] + sd * scores for name, sd in sds.items()}
    return repeated.assign(spread)
