"""Refusing draws that belong to another model, or to other data."""

from typing import Any

from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import DIMENSION, PARTS, VARIABLE, Fingerprint
from bayesgp.model.model import NOISE_NAMES, Model

_DIFFERENCES = {
    "inputs": "were fitted to other inputs",
    "responses": "were fitted to other responses",
    "kernel": "come from a model with another kernel",
    "mean": "come from a model with another mean",
    "noise": "come from a model with another family or form of noise",
    "priors": "come from a model with other priors or fixed values",
    "order": "hold F for these rows in another order",
}
_UNCHECKED = "The draws were assembled by hand, so nothing shows that they belong to this model."


def require_own_draws(model: Model, data: Data, idata: Any, approximate: bool) -> list[str]:
    """Refuse draws of anything but `model` given `data`. Return a note if that cannot be told."""
    groups = getattr(idata, "children", {})
    draws = groups.get("posterior", idata)
    labels = draws[DIMENSION].values.flat if DIMENSION in draws.coords else ()
    marks = [Fingerprint.parse(str(label)) for label in labels]
    if DIMENSION in draws.attrs:
        marks.append(Fingerprint.parse(draws.attrs[DIMENSION]))

    own = Fingerprint.of(model, data, approximate)
    for mark in marks:
        _require_same(mark, own, ordered="F" in draws)
    _require_same_columns(model, draws)
    if foreign := [name for name in draws.data_vars if not _is_own(str(name), model)]:
        raise InputError(
            f"The draws have {foreign}, which this GP does not, and a Fit would lose them. Analyse "
            "an extended model with PyMC and ArviZ. If they are only derived from the GP's "
            f"variables, pass idata.posterior.dataset.drop_vars({foreign})."
        )
    if not marks and any("inference_library" in group.attrs for group in (draws, *groups.values())):
        raise InputError(
            f"The draws have no variable {VARIABLE!r}, which says what model they come from. "
            "Sample from this GP's own to_pymc(X, y), and keep every variable."
        )
    return [] if marks else [_UNCHECKED]


def _require_same(theirs: Fingerprint, own: Fingerprint, ordered: bool) -> None:
    if theirs.added:
        raise InputError(
            f"These draws come from a model that was extended with {list(theirs.added)}, which a "
            "Fit would ignore. Analyse them with PyMC and ArviZ, or sample to_pymc(X, y) as it is."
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


def _is_own(name: str, model: Model) -> bool:
    """Say whether either PyMC form has this variable. PyMC ends a transformed one with "__"."""
    whole = {parameter.name for parameter in model.parameters}
    elements = tuple(
        f"{parameter.name}_{i}_"
        for parameter in model.parameters
        if parameter.dimension
        for i in range(len(parameter.settings))
    )
    whole |= {f"{name}_excess" for name in whole}
    return (
        name in {*whole, *model.coefficients, *NOISE_NAMES.values(), "F", "F_white", VARIABLE}
        or name.startswith(elements)
        or name.endswith("__")
    )
