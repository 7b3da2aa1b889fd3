"""A model file: a short Python module that defines `gp`."""

import runpy
from dataclasses import replace
from pathlib import Path

from bayesgp.errors import InputError
from bayesgp.gp import GP
from bayesgp.model.inputs import with_columns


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
        gp = replace(gp, kernel=with_columns(gp.kernel, inputs))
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
    leaves = gp.kernel.leaves() if gp.kernel else ()
    in_kernel = [name for leaf in leaves for name in leaf.columns or ()]
    return [*in_kernel, *gp.trend, *(gp.noise.columns if gp.noise else ())]
