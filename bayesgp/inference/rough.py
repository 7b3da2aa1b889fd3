"""A far cheaper density for the search's long climbs: that of compact blocks taken as independent.

Blocks keep close pairs together, so they show a short lengthscale that a random subset would hide.
"""

import math

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.inference.density import Density
from bayesgp.solvers.vecchia.geometry import clusters

_BLOCK_SITES, _MOST_BLOCKS = 200, 8


class Blockwise(Density):
    """The prior, plus the log likelihood of each block of rows."""

    def __init__(self, whole: Density) -> None:
        super().__init__(whole.prior, whole.likelihood)
        replicates, places = whole.likelihood.replicates, whole.prior.model.covariance.places
        count = min(math.ceil(len(replicates.sites) / _BLOCK_SITES), _MOST_BLOCKS)
        size = math.ceil(len(replicates.sites) / count)
        ranks = pd.DataFrame(replicates.sites[:, places]).rank().to_numpy()
        blocks = (np.isin(replicates.site_of_row, sites) for sites in clusters(ranks, size))
        self._blocks = [whole.likelihood.of_rows(rows) for rows in blocks]

    def log_likelihoods(self, thetas: Array) -> Array:
        return np.asarray(sum(block.values(thetas) for block in self._blocks))

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        values, gradients = zip(*(b.value_and_gradient(theta) for b in self._blocks), strict=True)
        return sum(values), np.sum(gradients, axis=0)


def rough_density(density: Density) -> Density | None:
    """Return the blocks' density, if it is much cheaper and would have the same modes.

    A block cannot see a long cycle, a formula's whole course, or which term is the slow one.
    """
    likelihood, model = density.likelihood, density.prior.model
    curves = [factor for factor in model.covariance.factors if not factor.kernel.takes_labels]
    is_table = bool(curves) and all(factor.kernel.exponential for factor in curves)
    is_table = is_table and len({factor.places for factor in curves}) == len(curves)
    is_costly = likelihood.solver.is_exact and likelihood.solver.splits_across_threads
    is_costly &= len(likelihood.replicates.sites) > 2 * _BLOCK_SITES
    is_regression = likelihood.cavities is None and model.mean.signal is None
    return Blockwise(density) if is_table and is_costly and is_regression else None
