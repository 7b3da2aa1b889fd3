"""What an offset from the user's own model leaves of y, which the default priors then go by."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.model.families import Given
from bayesgp.model.kernels import Trend
from bayesgp.model.mean_setup import rough_fit
from bayesgp.model.model import Model
from bayesgp.model.pace import Pace
from bayesgp.model.signal_setup import column_basis

_WILD = 1e6
"""An offset this many times the size of y, or NaN, says nothing about where it will end."""
_ROUNDING = 1e-6
"""In a derivative that was found by differences."""


@dataclass(frozen=True)
class Unexplained:
    """Sizes on the scale of f, after a rough fit of the offset.

    Attributes
    ----------
    centre, reach
        The level that is left to the GP's mean, and the size of what that mean may have to explain.
    sd
        What is left after the mean too.
    change
        The typical change of that over one step, or zero if the kernel has no `Trend`.
    """

    centre: float
    reach: float
    sd: float
    change: float

    @classmethod
    def by_offset(cls, model: Model, data: Data, start: Array, directions: Array) -> Self:
        """Fit an offset that is `start` (n,), plus any multiples of the `directions` (n, k)."""
        family, H = model.family, model.mean.design(data.X)
        z = family.on_link(data.y, Given())
        if not np.abs(start).max() <= _WILD * np.abs(z).max():  # The sampler may start elsewhere.
            start, directions = np.zeros(len(z)), directions[:, :0]
        z = z - start
        moved, rank = _least_squares(z - model.mean.tilt(data.X), directions, column_basis(H))
        z = z - moved
        centre = float(z.mean())
        # The offset's own priors may keep it near its start, and leave that much more to the mean.
        reach = math.sqrt(z.var() + np.mean(moved**2)) or model.scale.sd

        mean = model.mean
        if mean.size:
            mean = replace(mean, centre=centre, width=max(mean.width, family.mean_width(reach)))
        link = replace(model.scale, centre=centre, sd=reach)
        rough = rough_fit(mean, data.X, z, link, family, fitted_already=rank)
        if not any(isinstance(leaf, Trend) for leaf in model.kernel.leaves()):
            return cls(centre, reach, rough.scale, 0.0)
        pace = Pace.of(model.kernel, model.schema, data.X, rough.residuals, rough.scale)
        return cls(centre, reach, rough.scale, pace.change)


def _least_squares(z: Array, directions: Array, basis: Array) -> tuple[Array, int]:
    """Return the `directions`' part of a fit to z beside an orthonormal `basis`, and its rank."""
    directions = directions / (np.linalg.norm(directions, axis=0) + 1e-300)
    U, sizes, Vt = np.linalg.svd(directions - basis @ (basis.T @ directions), full_matrices=False)
    kept = sizes > _ROUNDING
    return directions @ (Vt[kept].T @ (z @ U[:, kept] / sizes[kept])), int(kept.sum())
