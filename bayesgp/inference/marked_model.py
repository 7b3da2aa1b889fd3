"""A PyMC model whose draws say where they came from."""

from dataclasses import replace
from typing import Any, Self

import pymc as pm
import pytensor.tensor as pt

from bayesgp.inference.fingerprint import DIMENSION, VARIABLE, Fingerprint
from bayesgp.inference.pymc_priors import dimension


def add_mark(fingerprint: Fingerprint, prefix: str = "") -> None:
    """Add a variable whose coordinate takes the fingerprint into the draws of any sampler.

    Samplers keep only the coordinates that a variable uses. A constant would have no R-hat and
    make ArviZ warn, so this one repeats a parameter.
    """
    variables = [each for each in pm.modelcontext(None).free_RVs if each.dtype.startswith("float")]
    value = pt.as_tensor(variables[0] if variables else 0.0, allow_xtensor_conversion=True)
    value = value.flatten()[:1]
    pm.Deterministic(
        prefix + VARIABLE, value, dims=dimension(prefix + DIMENSION, [str(fingerprint)])
    )


class MarkedModel(pm.Model):  # type: ignore[misc]
    """A `pm.Model` that is one GP, and whose fingerprint says so if the user extends it."""

    _fingerprint: Fingerprint | None = None

    def marked(self, fingerprint: Fingerprint) -> Self:
        """Add the variable that carries the fingerprint, once the model is complete."""
        if self.free_RVs:
            with self:
                add_mark(fingerprint)
            self._fingerprint = fingerprint
        return self

    def add_named_variable(self, var: Any, dims: Any = None) -> None:
        """Note additions to the density: potentials and data leave no other trace in the draws."""
        super().add_named_variable(var, dims)
        is_data = var.owner is None
        if (before := self._fingerprint) and not is_data and var not in self.deterministics:
            self._fingerprint = replace(before, added=(*before.added, var.name))
            self.set_dim(DIMENSION, 1, [str(self._fingerprint)])
