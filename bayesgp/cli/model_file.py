"""A model file: a short Python module that defines `gp`."""

import runpy
from dataclasses import replace
from pathlib import Path

from bayesgp.errors import InputError
from bayesgp.gp import GP
from bayesgp.model.kernels import Elementary
from bayesgp.model.noise import Noise


def read_model(path: Path) -> GP:
    """Run the file, and return its `gp`."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        gp = runpy.run_path(str(path)).get("gp")
    except Exception as error:
        raise InputError(
            f"The model file {path} failed: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(gp, GP):
        raise InputError(f"The model file {path} must define gp = bg.GP(...).")
    return gp


def with_inputs(gp: GP, inputs: list[str]) -> GP:
    """Give `inputs` to each kernel that names no columns. Refuse one that would go unused."""
    if inputs and gp.kernel:
        leaves = (replace(leaf, columns=leaf.columns or inputs) for leaf in gp.kernel.leaves())
        gp = replace(gp, kernel=gp.kernel.with_leaves(leaves))
    named = [name.casefold() for name in named_columns(gp)]
    if gp.kernel and (unused := [name for name in inputs if name.casefold() not in named]):
        raise InputError(
            f"The model does not use {unused[0]!r}. Add it there, or drop it from --x."
        )
    known = gp.noise.known_sd if gp.noise else None
    if inputs and not gp.kernel and (extra := set(named_columns(gp)) - {*inputs, known}):
        raise InputError(
            f"The default kernel would also use {sorted(extra)}. Add them to --x, or give the "
            "model a kernel."
        )
    return gp


def named_columns(gp: GP) -> list[str]:
    """Return the columns that a model names."""
    noise = gp.noise or Noise()
    named = [name for leaf in _leaves(gp) for name in leaf.columns or ()]
    named += [*(() if isinstance(gp.mean, str) else gp.mean), *(noise.varies_with or ())]
    return named + ([noise.known_sd] if noise.known_sd else [])


def takes_all_columns(gp: GP) -> bool:
    """Say whether a model also uses the columns that it does not name."""
    return not gp.kernel or any(leaf.columns is None for leaf in _leaves(gp))


def label_columns(gp: GP) -> list[str]:
    """Return the columns that a model uses only as labels."""
    labels, numbers = (
        {name for leaf in _leaves(gp) if leaf.takes_labels == kind for name in leaf.columns or ()}
        for kind in (True, False)
    )
    return sorted(labels - numbers - set(() if isinstance(gp.mean, str) else gp.mean))


def _leaves(gp: GP) -> list[Elementary]:
    return list(gp.kernel.leaves()) if gp.kernel else []
