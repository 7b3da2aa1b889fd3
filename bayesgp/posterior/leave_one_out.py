"""p(yᵢ | the other y, theta) for each observation and draw, which is normal in closed form."""

from itertools import chain

import numpy as np

from bayesgp.arrays import Array
from bayesgp.posterior.draws import Posterior

HELD = 20_000_000
"""The most draws times observations for which the whole table is built."""


def log_densities(residuals: Array, variances: Array) -> Array:
    """Return the normal log density of each residual."""
    return np.asarray(-(residuals**2 / variances + np.log(2 * np.pi * variances)) / 2)


def held(posterior: Posterior) -> tuple[Array, Array] | None:
    """Return every residual and variance, each (draws, n), or None if that is too many."""
    shape = len(posterior.thetas), len(posterior.data.y)
    if shape[0] > 1 and shape[0] * shape[1] > HELD:
        return None
    if "normals" not in posterior.memo:
        distinct, index = posterior.distinct
        batches = posterior.each(
            lambda draw: posterior.given_y(draw).leave_one_out(), distinct, "Leaving one out", 2
        )
        residuals, variances = zip(*chain.from_iterable(batches), strict=True)
        posterior.memo["normals"] = np.array(residuals)[index], np.array(variances)[index]
    table: tuple[Array, Array] = posterior.memo["normals"]
    return table
