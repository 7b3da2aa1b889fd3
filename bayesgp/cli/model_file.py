"""A model file: a short Python module that defines `gp`."""

import runpy
from pathlib import Path

from bayesgp.errors import InputError
from bayesgp.gp import GP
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


def columns_needed(gp: GP) -> tuple[list[str], bool]:
    """Return the columns that a model names, and whether it also takes all the others."""
    leaves, noise = list(gp.kernel.leaves()) if gp.kernel else [], gp.noise or Noise()
    named = [name for leaf in leaves for name in leaf.columns or ()]
    named += [*(() if isinstance(gp.mean, str) else gp.mean), *(noise.varies_with or ())]
    named += [noise.known_sd] if noise.known_sd else []
    return named, not leaves or any(leaf.columns is None for leaf in leaves)
