"""A PyMC model whose draws say where they came from."""

from dataclasses import replace
from typing import Any, Self

import pymc as pm
import pytensor.tensor as pt

from bayesgp.inference.fingerprint import DIMENSION, VARIABLE, Fingerprint


class MarkedModel(pm.Model):  # type: ignore[misc]
    """A `pm.Model` that can write a fingerprint into the posterior group of any sampler."""

    _fingerprint: Fingerprint | None = None

    def marked(self, fingerprint: Fingerprint) -> Self:
        """Add the variable that carries the fingerprint, once the model is complete."""
        if self.free_RVs:
            # Samplers keep only the coordinates that a variable uses. A constant would have no
            # R-hat and make ArviZ warn, so this one repeats the first parameter.
            self.add_coord(DIMENSION, [str(fingerprint)])
            pm.Deterministic(VARIABLE, pt.flatten(self.free_RVs[0])[:1], self, DIMENSION)
            self._fingerprint = fingerprint
        return self

    def add_named_variable(self, var: Any, dims: Any = None) -> None:
        """Note additions to the density: potentials and data leave no other trace in the draws."""
        super().add_named_variable(var, dims)
        is_data = var.owner is None
        if (before := self._fingerprint) and not is_data and var not in self.deterministics:
            self._fingerprint = replace(before, added=(*before.added, var.name))
            self.set_dim(DIMENSION, 1, [str(self._fingerprint)])
