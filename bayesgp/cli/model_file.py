"""A model file: a short Python module that defines `gp`."""

import runpy
from dataclasses import replace
from pathlib import Path

from bayesgp.cli.tables import plain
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


def as_in_model(gp: GP, names: list[str]) -> list[str]:
    """Spell `names` as the model does, where the two differ only in case."""
    spelled = {plain(name): name for name in named_columns(gp)}
    # Names that are given in two cases are two columns.
    return [
        spelled.get(plain(name), name)
        if name not in named_columns(gp) and list(map(plain, names)).count(plain(name)) == 1
        else name
        for name in names
    ]


def with_inputs(gp: GP, inputs: list[str]) -> GP:
    """Give `inputs` to each kernel that names no columns. Refuse one that would go unused."""
    if inputs and gp.kernel:
        gp = replace(gp, kernel=with_columns(gp.kernel, inputs))
    named = [plain(name) for name in named_columns(gp)]
    if gp.kernel and (unused := [name for name in inputs if plain(name) not in named]):
        raise InputError(
            f"The model does not use {unused[0]!r}. Add it there, or drop it from --x."
        )
    own = gp.noise and gp.noise.known_sd, gp.family and gp.family.column
    if inputs and not gp.kernel and (extra := set(named_columns(gp)) - {*inputs, *own}):
        raise InputError(
            f"The default kernel would also use {sorted(extra)}. Add them to --x, or give the "
            "model a kernel."
        )
    return gp


def named_columns(gp: GP) -> list[str]:
    """Return the columns that a model names."""
    leaves = gp.kernel.leaves() if gp.kernel else ()
    in_kernel = [name for leaf in leaves for name in leaf.columns or ()]
    own = [gp.family.column] if gp.family and gp.family.column else []
    return [*in_kernel, *gp.trend, *(gp.noise.columns if gp.noise else ()), *own]
