"""A GP as one part of the user's own PyMC model. Its variables' names start with its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesgp.data.frames import aligned
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import Fingerprint, Form
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.marked_model import add_mark
from bayesgp.inference.pymc_model import latent, marginal
from bayesgp.inference.pymc_priors import dimension, hyperpriors, in_float64
from bayesgp.model.offset_sizes import Unexplained


def require_place(name: str, *data: Any) -> None:
    """Refuse unless a model is open, `name` is free in it, and the `data` are not symbolic."""
    if (model := pm.Model.get_context(error_if_none=False)) is None:
        raise InputError("There is no open PyMC model. Call this inside `with pm.Model():`.")
    if not isinstance(name, str) or not name or "/" in name:
        raise InputError('The first argument is the name of the new variable, such as "Y".')
    if model.name_for(name) in model.named_vars:
        raise InputError(f"The model already has a variable {name!r}. Give each GP its own name.")
    if any(isinstance(each, Variable) for each in data):
        raise InputError(
            "X and y must be data, not PyMC variables, because the solver and the default priors "
            "are prepared from their values. To predict at new inputs, use gp.from_posterior."
        )


@in_float64
def offset_at_rows(offset: Any, data: Data) -> Any:
    """Return the offset as a scalar or at the rows that are used, or None if it is zero."""
    if not isinstance(offset, Variable):
        values = aligned(offset, data.table, "offset")
        try:
            offset = np.array(values, float)
        except (TypeError, ValueError) as error:
            raise InputError(
                "offset must be numbers or a PyMC expression. To multiply a PyMC variable by a "
                "pandas column, use the column's .to_numpy()."
            ) from error
    tensor = pt.as_tensor(offset, allow_xtensor_conversion=True).astype("float64")
    if tensor.type.shape not in ((), (1,), (None,), (data.offered,)):
        raise InputError(
            f"offset has shape {tensor.type.shape}. Give one value, or one for each of the "
            f"{data.offered} rows of X."
        )
    is_shared = tensor.type.shape in ((), (1,))
    if isinstance(offset, np.ndarray):
        used = offset if is_shared else offset[data.rows]
        if not np.isfinite(used).all():
            raise InputError("offset has a missing or infinite value. Fill it in or drop the row.")
        if not used.any():
            return None
    if is_shared:
        return tensor.squeeze()
    tensor = pt.specify_shape(tensor, data.offered)
    return tensor if len(data.rows) == data.offered else tensor[data.rows]


@in_float64
def add_marginal(
    name: str,
    likelihood: Likelihood,
    data: Data,
    dims: Any,
    offset: Any,
    unexplained: Unexplained | None,
) -> Any:
    """Add the hyperpriors and the observed variable. `offset` is from `offset_at_rows`."""
    dims, prefix = _rows(name, data, dims), f"{name}_"
    theta = hyperpriors(likelihood.model, prefix)
    if offset is None:
        form, offset = Form.MARGINAL, 0.0
    else:  # A fit reads the offset from the draws, since it never sees the user's model.
        form = Form.OFFSET
        offset = pm.Deterministic(f"{prefix}offset", offset, dims=dims if offset.ndim else None)
    observed = marginal(name, likelihood, theta, dims=dims, offset=offset)
    mark = Fingerprint.of(likelihood.model, data, not likelihood.solver.is_exact, form)
    add_mark(replace(mark, unexplained=unexplained), prefix)
    return observed


@in_float64
def add_latent(name: str, likelihood: Likelihood, data: Data, dims: Any) -> Any:
    """Add the hyperpriors and f."""
    dims, prefix = _rows(name, data, dims), f"{name}_"
    theta = hyperpriors(likelihood.model, prefix)
    f = latent(name, likelihood, theta, dims=dims, prefix=prefix)
    add_mark(Fingerprint.of(likelihood.model, data, False, Form.LATENT), prefix)
    return f


def _rows(name: str, data: Data, dims: Any) -> str:
    """Return the dimension of the rows: the user's own, unless some of its rows were left out."""
    model, labels = pm.modelcontext(None), np.arange(data.offered)
    if isinstance(dims, tuple | list) and len(dims) == 1:
        (dims,) = dims
    if dims is not None:
        if not isinstance(dims, str):
            raise InputError(f"dims must name one dimension, for the rows of X, not {dims!r}.")
        if dims not in model.coords:
            model.add_coord(dims, labels)
        if (length := int(model.dim_lengths[dims].eval(mode="FAST_COMPILE"))) != data.offered:
            raise InputError(f"The dimension {dims!r} has {length} rows, and X has {data.offered}.")
        if len(data.rows) == data.offered:
            return dims
        labels = model.coords[dims] or labels
    return dimension(f"{name}_observation", [labels[row] for row in data.rows.tolist()])
