"""Telling a GP's own draws from those of the user's model around it."""

from typing import Any

from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import DIMENSION, VARIABLE, Fingerprint, Form
from bayesgp.model.model import Model
from bayesgp.posterior.provenance import is_coefficient, is_hyperparameter
from bayesgp.posterior.reading import posterior_group, read_variable
from bayesgp.posterior.surroundings import Surroundings

_MARK = f"_{DIMENSION}"


def _parts(draws: Any) -> list[str]:
    """Return the name of each GP in the user's model."""
    return [key.removesuffix(_MARK) for key in map(str, draws.coords) if key.endswith(_MARK)]


def mark_of_part(idata: Any, name: str) -> Fingerprint | None:
    """Return the fingerprint of the GP `name` in a larger model, or None if the GP stood alone."""
    draws = posterior_group(idata)
    names = _parts(draws)
    if name in names:
        return Fingerprint.parse(str(draws[name + _MARK].values.flat[0]))
    if name == "Y" and (DIMENSION in draws.coords or not names):
        return None
    if names:
        raise InputError(f"These draws have no GP called {name!r}. Pass one of {names} as `name`.")
    raise InputError(
        f"The draws have no variable {f'{name}_{VARIABLE}'!r}, which says what model they come "
        "from. Pass the name that you gave the GP, and keep every variable."
    )


def separated(model: Model, rows: int, idata: Any, name: str) -> tuple[Any, Surroundings | None]:
    """Return the GP's draws under the names that `to_pymc` gives them, and the user's own."""
    draws, mark = posterior_group(idata), mark_of_part(idata, name)
    if mark is None:
        return draws, None
    form, prefix = mark.form, f"{name}_"

    def is_own(short: str) -> bool:
        is_sampled = form is Form.LATENT and is_coefficient(short, model)
        return short == VARIABLE or is_sampled or is_hyperparameter(short, model)

    names = map(str, draws.data_vars)
    own = [key for key in names if key.startswith(prefix) and is_own(key.removeprefix(prefix))]
    unwanted = [
        key
        for key, values in draws.items()
        if str(key).endswith("__") or any(str(d).endswith(DIMENSION) for d in values.dims)
    ]
    others = draws[[key for key in draws.data_vars if key not in (*own, *unwanted)]]
    if constants := [key for key, v in others.items() if not {"chain", "draw"} <= set(v.dims)]:
        raise InputError(f"{constants} have no chain and draw, so they are not draws. Drop them.")
    others = others.transpose("chain", "draw", ..., missing_dims="ignore")
    others = others.drop_vars(["chain", "draw"], errors="ignore").drop_attrs()

    ours = draws[own]
    ours = ours.rename({k: k.removeprefix(prefix) for k in ours.variables if k.startswith(prefix)})
    if form is Form.LATENT:
        read_variable(draws, name, rows)
        ours["F"] = draws[name]
    if form is Form.OFFSET:
        is_scalar = f"{prefix}offset" in draws and draws[f"{prefix}offset"].ndim == 2
        read_variable(draws, f"{prefix}offset", 1 if is_scalar else rows)
    return ours, Surroundings(name, form, others.compute().copy(deep=True), tuple(_parts(draws)))
