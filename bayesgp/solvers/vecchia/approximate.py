"""What the two layouts, patches and cells, have in common as solvers."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.iterative import System
from bayesgp.solvers.normal import correlated_normals
from bayesgp.solvers.vecchia.grain import Grain


class Approximate:
    """See `bayesgp.solvers.base.Solver`."""

    name = "vecchia"
    is_exact, has_cap = False, False
    most_nodes = Dense.most_nodes
    splits_across_threads, takes_turns = False, False

    def __init__(self, covariance: Covariance, sites: Array, grain: Grain, cores: int) -> None:
        self.covariance, self.sites, self.grain, self.cores = covariance, sites, grain, cores

    def system(self, theta: Array, noise: Array, roughly: Callable[[Array], Array]) -> System:
        """Return the exact C, with a factorisation's solves as its preconditioner."""
        return System(self.covariance, self.sites, theta, noise, roughly, self.cores)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        sites = self.sites
        require_memory(40 * len(sites) ** 2, f"A prior draw at {len(sites):,} points", "Use fewer.")
        K = self.covariance.among(sites[:, None], sites, theta)
        return np.asarray(correlated_normals(K, 1, rng)[0])

    def prior_root(self, theta: Array) -> NoReturn:
        raise NotImplementedError("Without noise, the Vecchia approximation does not hold.")
