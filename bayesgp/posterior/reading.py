"""Draws read back from xarray: the user's own, or those of a saved fit."""

from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.model.model import Model
from bayesgp.solvers.replicates import Replicates


def posterior_group(idata: Any) -> Any:
    """Return the draws as a Dataset, given the result of `pm.sample` or its posterior group."""
    draws = getattr(idata, "children", {}).get("posterior", idata)
    if not {"chain", "draw"} <= set(getattr(draws, "dims", ())) or not hasattr(draws, "data_vars"):
        raise InputError("from_posterior needs the result of pm.sample, or its posterior group.")
    return draws.to_dataset() if hasattr(draws, "children") else draws


def read_external(model: Model, data: Data, draws: Any) -> tuple[Array, Array | None]:
    """Return theta and any F from the user's own draws."""
    for parameter in (parameter for parameter in model.parameters if not parameter.is_free):
        if parameter.name in draws and not np.allclose(
            draws[parameter.name], model.fixed[parameter.slots]
        ):
            raise InputError(
                f"This GP fixes {parameter.name}, but the draws differ. Use the GP that made them."
            )
    return read_theta(model, draws), read_latent(model, data, draws)


def read_statistics(idata: Any, shape: tuple[int, ...]) -> dict[str, Array]:
    """Return those of the sampler's statistics that are one number for each draw."""
    groups = getattr(idata, "children", {})
    stats = groups["sample_stats"].data_vars if "sample_stats" in groups else {}
    return {k: v.values for k, v in stats.items() if v.shape == shape and v.dtype.kind in "bif"}


def read_coefficients(model: Model, draws: Any) -> Array:
    """Assemble the mean's coefficients, (chain, draw, size)."""
    none = np.empty((draws.sizes["chain"], draws.sizes["draw"], 0))
    parts = [read_variable(draws, v.name, len(v.labels)) for v in model.coefficient_variables]
    return np.dstack([none, *parts])


def read_latent(model: Model, data: Data, draws: Any, name: str = "F") -> Array | None:
    """Return F at the sites, if the draws have it for each row."""
    if name not in draws:
        return None
    replicates = Replicates(data.X, model.function_places)
    return read_variable(draws, name, len(data.y))[..., replicates.row_of_site]


def read_theta(model: Model, draws: Any) -> Array:
    """Assemble theta (chain, draw, size) from an xarray group of named draws."""
    theta = np.tile(model.fixed, (draws.sizes["chain"], draws.sizes["draw"], 1))
    for dimension, names in model.coordinates.items():
        if dimension in draws.coords and sorted(draws[dimension].values.tolist()) == sorted(names):
            draws = draws.sel({dimension: names})
    for parameter in model.parameters:
        if parameter.is_free:
            theta[..., parameter.slots] = read_variable(
                draws, parameter.name, len(parameter.settings)
            )
    return theta


def read_variable(draws: Any, name: str, size: int) -> Array:
    """Return one variable of an xarray group as (chain, draw, size)."""
    if name not in draws or draws[name].size != size * draws.sizes["chain"] * draws.sizes["draw"]:
        raise InputError(
            f"The draws have no variable {name!r} of size {size}. "
            "Use the GP that made them, and keep every variable."
        )
    values = draws[name].transpose("chain", "draw", ...).values
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"The draws of {name!r} are incomplete. Was sampling interrupted?")
    return np.array(values, float).reshape(*values.shape[:2], size)
