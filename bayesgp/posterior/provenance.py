"""Refusing draws that belong to another model, or to other data."""

from typing import Any

import numpy as np

from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import DIMENSION, PARTS, VARIABLE, Fingerprint, Form
from bayesgp.model.model import NOISE_NAMES, Model

_DIFFERENCES = {
    "inputs": "were fitted to other inputs",
    "responses": "were fitted to other responses",
    "kernel": "come from a model with another kernel",
    "mean": "come from a model with another mean",
    "noise": "come from a model with another family or form of noise",
    "priors": "come from a model with other priors or fixed values",
    "order": "hold F or an offset for these rows in another order",
}
_UNCHECKED = "The draws were assembled by hand, so nothing shows that they belong to this model."


def require_own_draws(
    model: Model, data: Data, own: Fingerprint, draws: Any, idata: Any, name: str
) -> list[str]:
    """Refuse `draws`, the GP's part of `idata`, unless their fingerprint is `own`.

    Return a note if that cannot be told.
    """
    groups = getattr(idata, "children", {})
    observed = groups.get("observed_data", {}).get(name, data.y)
    if not np.array_equal(observed, data.y):
        raise InputError("These draws were fitted to other responses. Pass the same X and y.")
    labels = draws[DIMENSION].values.flat if DIMENSION in draws.coords else ()
    marks = [Fingerprint.parse(str(label)) for label in labels]
    if DIMENSION in draws.attrs:
        marks.append(Fingerprint.parse(draws.attrs[DIMENSION]))

    for mark in marks:
        _require_same(mark, own, ordered="F" in draws or own.form is Form.OFFSET)
    _require_same_columns(model, draws)
    if foreign := [name for name in draws.data_vars if not _is_own(str(name), model)]:
        raise InputError(
            f"The draws have {foreign}, which this GP does not, and a Fit would lose them. Build "
            "a larger model with gp.marginal_likelihood or gp.prior. If they are only derived from "
            f"the GP's variables, pass idata.posterior.dataset.drop_vars({foreign})."
        )
    if not marks and any("inference_library" in group.attrs for group in (draws, *groups.values())):
        raise InputError(
            f"The draws have no variable {VARIABLE!r}, which says what model they come from. "
            "Sample from this GP's own to_pymc(X, y), and keep every variable. Draws saved "
            "from bayesgp 0.2 are accepted unchecked as idata.posterior.dataset.drop_attrs()."
        )
    return [] if marks else [_UNCHECKED]


def _require_same(theirs: Fingerprint, own: Fingerprint, ordered: bool) -> None:
    if theirs.added:
        raise InputError(
            f"These draws come from a model that was extended with {list(theirs.added)}, which a "
            "Fit would ignore. Build a larger model with gp.marginal_likelihood or gp.prior."
        )
    if theirs.form is not own.form:
        raise InputError(
            "These draws are of a GP inside a larger model. Pass the result of pm.sample itself."
        )
    for part in PARTS:
        if theirs.digests.get(part) != own.digests[part] and (ordered or part != "order"):
            raise InputError(
                f"These draws {_DIFFERENCES[part]}. Use the GP, X and y that made them."
            )
    if theirs.approximate and not own.approximate:
        raise InputError(
            "These draws come from the Vecchia approximation, whose error must be checked. "
            'Pass solver="vecchia".'
        )


def _require_same_columns(model: Model, draws: Any) -> None:
    for dimension, names in model.coordinates.items():
        theirs = draws[dimension].values.tolist() if dimension in draws.coords else names
        if isinstance(theirs[0], str) and sorted(theirs) != sorted(names):
            raise InputError(
                f"These draws are for the columns {theirs}, not {names}. Use the X that made them."
            )


def is_hyperparameter(name: str, model: Model) -> bool:
    """Say whether `pymc_priors.hyperpriors` adds a variable of this name."""
    free = [parameter for parameter in model.parameters if parameter.is_free]
    whole = {p.name for p in free} | {v.name for v in model.noise_variables}
    if model.noise_parameter in free:
        whole |= {*model.derived(1.0)}
    elements = tuple(
        f"{parameter.name}_{i}_"
        for parameter in free
        if parameter.dimension
        for i in range(len(parameter.settings))
    )
    return name.removesuffix("_excess") in whole or name.startswith(elements)


def is_coefficient(name: str, model: Model) -> bool:
    """Say whether `pymc_priors.white_coefficients` adds a variable of this name."""
    return name.removesuffix("_white") in {each.name for each in model.coefficient_variables}


def _is_own(name: str, model: Model) -> bool:
    """Say whether `to_pymc` or a fit has this variable. PyMC ends a transformed one with "__"."""
    named = {p.name for p in model.parameters} | {v.name for v in model.variables}
    named |= {*NOISE_NAMES.values(), "F", "F_white", VARIABLE}
    is_prior = is_hyperparameter(name, model) or is_coefficient(name, model)
    return name in named or is_prior or name.endswith("__")
