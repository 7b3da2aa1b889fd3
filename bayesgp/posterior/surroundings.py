"""What a fit keeps of the user's own PyMC model, when the GP is one part of it."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.fingerprint import Form

if TYPE_CHECKING:
    import xarray as xr

MOST_ELEMENTS = 50
"""A larger variable is kept whole, but is left out of tables and only sampled for convergence."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The draws of the user's `variables`, beside those of the GP that they called `name`.

    They include the GP's offset or its latent f, if its `form` has one, under PyMC's names.
    `parts` names every GP in the model.
    """

    name: str
    form: Form
    variables: "xr.Dataset"
    parts: tuple[str, ...]

    def as_group(self) -> "xr.Dataset":
        """Return all this as a group of a netCDF file, with any unusual labels as text."""
        variables = self.variables.reset_index(list(self.variables.xindexes)).drop_encoding()
        labels = {
            name: (values.dims, np.vectorize(str, "U")(values.values))
            for name, values in variables.coords.items()
            if not isinstance(values.dtype, np.dtype) or values.dtype.kind == "O"
        }
        # PyMC allows no slash in a variable's name.
        about = {"name": self.name, "form": str(self.form), "parts": "/".join(self.parts)}
        return variables.assign_coords(labels).assign_attrs(about)

    @classmethod
    def from_group(cls, group: "xr.Dataset") -> Self:
        """Undo `as_group`."""
        name, form, parts = (group.attrs[key] for key in ("name", "form", "parts"))
        return cls(name, Form(form), group.drop_attrs(), tuple(parts.split("/")))

    @property
    def offsets(self) -> Array | None:
        """The offset in each draw: (draws, n), or (draws, 1) if every row has the same."""
        if self.form is not Form.OFFSET:
            return None
        values = self.variables[f"{self.name}_offset"].values
        return np.asarray(values.reshape(values.shape[0] * values.shape[1], -1))

    @property
    def reported(self) -> list[Hashable]:
        """The user's variables that belong in a table."""
        by_row = {part + ending for part in self.parts for ending in ("", "_offset", "_white")}
        return [
            name
            for name, values in self.variables.items()
            if name not in by_row and math.prod(values.shape[2:]) <= MOST_ELEMENTS
        ]

    def labelled(self, own: dict[str, Array], names: Iterable[Hashable]) -> dict[str, Array]:
        """Add the real numbers that vary among the variables `names` to the GP's `own` scalars."""
        scalars = {self.own_name(name): values for name, values in own.items()}
        for name in names:
            variable = self.variables[name]
            size = math.prod(variable.shape[2:]) if variable.dtype.kind == "f" else 0
            for element in range(0, size, 1 + max(size - 1, 0) // MOST_ELEMENTS):
                place = np.unravel_index(element, variable.shape[2:])
                values = variable.values.reshape(*variable.shape[:2], size)[..., element]
                if np.isfinite(values).all() and np.ptp(values) > 0:
                    along = zip(variable.dims[2:], place, strict=True)
                    labels = ", ".join(str(variable[d].values[i]) for d, i in along)
                    scalars[f"{name}[{labels}]" if place else str(name)] = values
        return scalars

    def own_name(self, name: str) -> str:
        """Return the GP's `name`, or if the user has taken that, the longer one that PyMC had."""
        whole = name.partition("[")[0]
        taken = whole in self.variables.variables or whole in self.variables.dims
        return f"{self.name}_{name}" if taken else name

    def renamed(self, own: "xr.Dataset") -> "xr.Dataset":
        """Give `own_name` to each of the GP's variables and dimensions."""
        names = {str(name): self.own_name(str(name)) for name in own.variables}
        return own.rename({k: v for k, v in names.items() if k not in (v, "chain", "draw")})

    def beside(self, own: "xr.Dataset", names: Iterable[Hashable] | None = None) -> "xr.Dataset":
        """Return the GP's `own` draws with a copy of the user's: all, or those in `names`."""
        chosen = self.variables if names is None else self.variables[list(names)]
        return self.renamed(own).merge(chosen.copy(deep=True), compat="override", join="exact")
