"""The user's own part of a larger model, at the rows of a prediction."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.frames import aligned
from bayesgp.data.grids import is_xarray
from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior

_SAMPLE = ("chain", "draw")


def offsets_at(
    posterior: Posterior, inputs: pd.DataFrame, offset: Any, noisy: bool
) -> Array | None:
    """Return `offset` as (draws or 1, rows or 1), and refuse a new observation that lacks it."""
    if noisy:
        posterior.require_observations()
    if offset is None:
        if noisy and posterior.offsets is not None:
            raise InputError(
                "A new observation includes your model's offset, which this fit knows only at the "
                "training rows. Use predict_y(X, offset=…), with the offset computed from "
                "fit.posterior, or offset=0 for the GP term and the noise alone."
            )
        return None
    if posterior.surroundings is None:
        raise InputError("Only a GP inside a larger PyMC model has an offset. Drop `offset`.")
    if is_xarray(offset, ["DataArray"]) and set(_SAMPLE) <= set(offset.dims):
        offset = offset.transpose(*_SAMPLE, ...).values
        offset = offset[..., None] if offset.ndim == 2 else offset
    else:
        offset = aligned(offset, inputs, "offset")
    values, (chains, draws, _) = _numbers(offset), posterior.theta.shape
    shapes = [(), (len(inputs),), (chains, draws, 1), (chains, draws, len(inputs))]
    if values.shape not in shapes:
        raise InputError(
            f"offset has shape {values.shape}. Give one value, one for each of the {len(inputs)} "
            f"rows, or one for each chain, draw and row: {shapes[-1]}."
        )
    return values.reshape(chains * draws if values.ndim == 3 else 1, -1)


def _numbers(offset: Any) -> Array:
    try:
        values = np.array(offset, float)
    except (TypeError, ValueError) as error:
        raise InputError("offset must be numbers, computed from fit.posterior.") from error
    if not np.isfinite(values).all():
        raise InputError("offset has a missing or infinite value.")
    return values
