"""What the two layouts, patches and cells, have in common as solvers."""

from typing import NoReturn

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.normal import correlated_normals
from bayesgp.solvers.vecchia.grain import Grain


class Approximate:
    """See `bayesgp.solvers.base.Solver`."""

    name = "vecchia"
    is_exact, has_cap = False, False
    most_nodes = Dense.most_nodes
    splits_across_threads = False

    def __init__(self, covariance: Covariance, sites: Array, grain: Grain) -> None:
        self.covariance, self.sites, self.grain = covariance, sites, grain

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        sites = self.sites
        require_memory(40 * len(sites) ** 2, f"A prior draw at {len(sites):,} points", "Use fewer.")
        K = self.covariance.among(sites[:, None], sites, theta)
        return np.asarray(correlated_normals(K, 1, rng)[0])

    def prior_root(self, theta: Array) -> NoReturn:
        raise NotImplementedError("Without noise, the Vecchia approximation does not hold.")
