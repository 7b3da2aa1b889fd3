"""What a solver provides.

A solver sees n distinct sites, a covariance K and a noise variance for each site, so that
C = K + diag(noise). It is asked about k vectors at once, the rows of R (k, n): the linear terms'
columns and then the response. It knows nothing of means, replicates or priors.
"""

from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.vecchia.grain import Grain


class Projection(Protocol):
    """A functional of the zero-mean process f ~ N(0, K), given noisy values at the sites."""

    @property
    def means(self) -> Array:
        """Its (m, k) conditional mean, with each row of R taken as the observations."""

    @property
    def variance(self) -> Array:
        """Its (m,) conditional variance."""

    def covariance(self) -> Array:
        """Return its (m, m) conditional covariance."""

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, m) joint draws of its departure from the conditional mean."""


class Factorised(Protocol):
    """C for one theta, as far as the likelihood needs it."""

    @property
    def log_determinant(self) -> float:
        """log |C|."""

    @property
    def gram(self) -> Array:
        """R C⁻¹ Rᵀ, (k, k)."""

    @property
    def solved(self) -> Array:
        """R C⁻¹, (k, n)."""

    def whitened_rows(self) -> Iterator[Array]:
        """Yield (rows, k) blocks E with Σ EᵀE = `gram`, which keep digits that it rounds off."""


type Factorise = Callable[[Array, Array, Array], Factorised]
"""From theta, the noise and R."""


class Factorisation(Factorised, Protocol):
    """C for one theta, with all that results need."""

    def solve(self, R: Array) -> Array:
        """Return R C⁻¹ for other (k, n) vectors, without factorising again."""

    def inverse_diagonal(self) -> Array:
        """Return the diagonal of C⁻¹."""

    def inverse_block(self, sites: Indices) -> Array:
        """Return the rows and columns of C⁻¹ at `sites`."""

    def project(self, functional: Functional) -> Projection:
        """Condition a functional on the sites."""


@runtime_checkable
class Differentiable(Protocol):
    """A factorisation with a gradient in closed form. For any other, finite differences serve."""

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """Return ½ tr((VᵀV − C⁻¹) ∂C) for V = `vectors`, in theta and in each site's noise."""


@runtime_checkable
class Hurrying(Protocol):
    """A solver with a quicker way, where only the likelihood and a rough gradient are wanted."""

    def factorise_quickly(self, theta: Array, noise: Array, R: Array) -> Factorised:
        """Factorise C, with an error in the log likelihood that no sampler could notice."""


@runtime_checkable
class Batching(Protocol):
    """A solver that can take up to `batch` thetas in one call, which spares Python's overhead."""

    batch: int

    def grams(self, thetas: Array, noise: Array, R: Array) -> tuple[Array, Array]:
        """Return each log |C| and R C⁻¹ Rᵀ, or ∞ and zeros where C is not positive definite.

        Every argument has a leading dimension for theta, and R is overwritten.
        """


class PriorRoot(Protocol):
    """A matrix S with SSᵀ = K, up to `normal.ROOT_JITTER`, that is continuous in theta."""

    @property
    def size(self) -> int:
        """Its number of columns, which does not depend on theta."""

    def apply(self, white: Array) -> Array:
        """Return S·white, (n,): f at the sites, if `white` is (size,) standard normals."""

    def transpose(self, g: Array) -> Array:
        """Return Sᵀg, (size,)."""


class Solver(Protocol):
    """Whatever can be prepared for a set of sites before theta is known."""

    name: str
    covariance: Covariance
    seconds: float
    """A rough time for one factorisation, from sizes alone so that runs are repeatable."""
    splits_across_threads: bool
    """Whether one factorisation gains from several BLAS threads."""
    takes_turns: bool
    """Whether one factorisation uses all cores, and so much memory that two should not overlap."""
    most_nodes: int
    """How many points an integral may be spread over."""
    is_exact: bool
    """If not, a fit checks itself, and stops at a family's stand-in."""
    has_cap: bool
    """Whether `choice.beyond_cap` limits its own terms, as it does the linear ones."""

    @property
    def grain(self) -> Grain | None:
        """How fine its approximation is, or None if it is exact."""

    def factorise(self, theta: Array, noise: Array, R: Array) -> Factorisation:
        """Factorise C, or raise `np.linalg.LinAlgError`."""

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw f at the sites from N(0, K)."""

    def prior_root(self, theta: Array) -> PriorRoot:
        """Return a root of K, or raise `np.linalg.LinAlgError`. Only an exact solver has one."""


def quickest(solver: Solver) -> Factorise:
    """Return the way to factorise for a sampler."""
    return solver.factorise_quickly if isinstance(solver, Hurrying) else solver.factorise
