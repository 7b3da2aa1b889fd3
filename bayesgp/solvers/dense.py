"""The exact solver for any kernel: one Cholesky factorisation, in O(n³) time and O(n²) memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import blas

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers import lapack
from bayesgp.solvers.base import Factorised
from bayesgp.solvers.cancellation import SHARP, two_parts
from bayesgp.solvers.functional import Functional, Part, values_at
from bayesgp.solvers.normal import ROOT_JITTER, correlated_normals
from bayesgp.solvers.runs import Runs, fused_terms

if TYPE_CHECKING:
    from bayesgp.solvers.mixed import Mixed

_CROSS_ENTRIES = 1 << 20
"""The size of K* that is whitened at once."""
_BATCH_SECONDS, _LARGEST_BATCH = 1e-2, 25
_WORTH_MIXING = 600
"""Sites."""


class Dense(lapack.Packing):
    """The packed lower triangle of K at the sites X."""

    name = "dense"
    grain = None
    is_exact, has_cap = True, False
    most_nodes = 4096
    splits_across_threads, takes_turns = True, False

    def __init__(self, covariance: Covariance, X: Array) -> None:
        super().__init__(len(X))
        self.covariance, self.sites = covariance, values_at(X, covariance)
        self.pairs = Runs(covariance, X, lapack.runs(self.n))
        self.seconds = self.cost(covariance, self.n)
        batch = min(int(_BATCH_SECONDS / self.seconds), _LARGEST_BATCH)
        self.batch = batch if self.pairs.compiled and self.n < _WORTH_MIXING else 1
        self._crosses: WeakKeyDictionary[Part, Runs] = WeakKeyDictionary()

    @staticmethod
    def cost(covariance: Covariance, n: int) -> float:
        """Return a rough time for one factorisation, in seconds."""
        column, *others = {column for factor in covariance.factors for column in factor.columns}
        on_grid = not others and column.span < 1.2 * column.gap * column.distinct
        fused = fused_terms(covariance).factors
        features = sum(len(factor.places) for factor in fused)
        plain = 1e-9 if on_grid else 2e-9 * (len(covariance.factors) - len(fused))
        return 6e-12 * n**3 + (plain + 2e-10 * features) * n**2

    @staticmethod
    def bytes_needed(covariance: Covariance, n: int, cores: int) -> int:
        """Return the peak memory: the pairs' separations and indices, and each core's buffers."""
        stored = covariance.only(set(covariance.terms) - set(fused_terms(covariance).terms))
        features = sum({factor.key: len(factor.places) for factor in stored.factors}.values())
        features += 2 * len(covariance.places) * stored.moves
        return 4 * n * n * (features + max(6, 4 * cores))

    def weights(self, factor: Array, vectors: Array) -> Array:
        """Return borrowed weights w with Σ w·∂C = ½ tr((C⁻¹ − VᵀV) ∂C), for V = `vectors`."""
        np.copyto(weights := self.borrow(), factor)
        lapack.invert(weights, self.n)
        lapack.subtract_outer(weights, vectors)
        # Each entry off the diagonal stands for two, which cancels the ½.
        weights[self.diagonal] *= 0.5
        return weights

    def cross(self, part: Part, theta: Array) -> Array:
        """Return a part's prior covariance with the sites, and keep what other thetas can reuse."""
        m, nodes = part.weights.shape
        if nodes > 1 or part.along or not part.covariance.terms or (part.weights != 1).any():
            return part.against(self.sites, theta)
        if part not in self._crosses:
            X = np.concatenate([self.sites.points[:, 0], part.points[:, 0]])
            runs = np.column_stack([self.n + np.arange(m), np.zeros(m, int), np.full(m, self.n)])
            self._crosses[part] = Runs(part.covariance, X, runs)
        result = np.empty((m, self.n))
        self._crosses[part].evaluate(theta, result.ravel())
        return result

    def factorise(self, theta: Array, noise: Array, R: Array) -> "DenseFactorisation":
        """Factorise C = K + diag(noise)."""
        return DenseFactorisation(self, theta, noise, R)

    def factorise_quickly(self, theta: Array, noise: Array, R: Array) -> Factorised:
        """See `bayesgp.solvers.base.Hurrying`."""
        if self.n < _WORTH_MIXING or not self.pairs.compiled:
            return self.factorise(theta, noise, R)
        return self._mixed.factorise(theta, noise, R)

    @cached_property
    def _mixed(self) -> "Mixed":
        from bayesgp.solvers.mixed import Mixed

        return Mixed(self.covariance, self.sites.points[:, 0])

    def grams(self, thetas: Array, noise: Array, R: Array) -> tuple[Array, Array]:
        """See `bayesgp.solvers.base.Batching`."""
        from bayesgp.solvers.one_call import factorise_each

        assert self.pairs.compiled is not None
        packed = self.borrow()
        log_determinants = factorise_each(
            self.pairs.compiled, thetas, noise, R, packed, self.diagonal
        )
        self.give_back(packed)
        return log_determinants, R @ R.mT

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw f at the sites from N(0, K)."""
        return np.asarray(correlated_normals(self.sites.against(self.sites, theta), 1, rng)[0])

    def prior_root(self, theta: Array) -> "DenseRoot":
        """Factorise K."""
        return DenseRoot(self, theta)


class DenseRoot:
    """The Cholesky factor of K and a jitter. See `bayesgp.solvers.base.PriorRoot`."""

    def __init__(self, solver: Dense, theta: Array) -> None:
        self.size, packed = solver.n, solver.borrow()
        solver.pairs.evaluate(theta, packed)
        packed[solver.diagonal] += ROOT_JITTER * packed[solver.diagonal].mean() + 1e-300
        lapack.cholesky(packed, solver.n)
        self._factor = lapack.lower_triangle(packed, solver.n)
        solver.give_back(packed)

    def apply(self, white: Array) -> Array:
        return np.asarray(blas.dtrmv(self._factor, white, lower=True))

    def transpose(self, g: Array) -> Array:
        return np.asarray(blas.dtrmv(self._factor, g, lower=True, trans=1))


class DenseFactorisation:
    """C = LLᵀ. See `bayesgp.solvers.base.Factorisation` for the methods."""

    def __init__(self, solver: Dense, theta: Array, noise: Array, R: Array) -> None:
        self.solver, self.theta, self.factor = solver, theta, solver.borrow()
        self._pullback = solver.pairs.evaluate(theta, self.factor)
        self.factor[solver.diagonal] += noise
        self.noise = noise
        lapack.cholesky(self.factor, solver.n)
        self.log_determinant = 2 * float(np.log(self.factor[solver.diagonal]).sum())
        self.whitened = lapack.solve_factor(self.factor, R.copy(order="C"))
        self.gram = self.whitened @ self.whitened.T

    def __del__(self) -> None:
        self.solver.give_back(self.factor)

    @property
    def solved(self) -> Array:
        return lapack.solve_factor(self.factor, self.whitened.copy(), transposed=True)

    def solve(self, R: Array) -> Array:
        if len(R) > 1:
            whitened = lapack.solve_factor(self.factor, np.array(R, float, order="C"))
            return lapack.solve_factor(self.factor, whitened, transposed=True)
        # For one vector, the packed routine spends most of its time copying the factor.
        whitened = blas.dtrsv(self._unpacked, R[0], lower=True)
        return np.asarray(blas.dtrsv(self._unpacked, whitened, lower=True, trans=1)[None])

    @cached_property
    def _unpacked(self) -> Array:
        return lapack.lower_triangle(self.factor, self.solver.n)

    def whitened_rows(self) -> Iterator[Array]:
        yield self.whitened.T

    @cached_property
    def _inverse_factor(self) -> Array:
        packed = self.factor.copy()
        lapack.invert_factor(packed, self.solver.n)
        return lapack.lower_triangle(packed, self.solver.n)

    def inverse_diagonal(self) -> Array:
        inverse = self._inverse_factor
        return np.asarray(np.einsum("ij,ij->j", inverse, inverse))

    def inverse_block(self, sites: Indices) -> Array:
        columns = self._inverse_factor[:, sites]
        return columns.T @ columns

    def gradient(self, vectors: Array) -> tuple[Array, Array]:
        """Return ½ tr((VᵀV − C⁻¹) ∂C) for V = `vectors`, in theta and in each site's noise."""
        solver, weights = self.solver, self.solver.weights(self.factor, vectors)
        result = -self._pullback(weights), -weights[solver.diagonal]
        solver.give_back(weights)
        return result

    def project(self, functional: Functional) -> "DenseProjection":
        return DenseProjection(self, functional)


class DenseProjection:
    """With V = L⁻¹K*, the conditional has mean VᵀL⁻¹y and covariance K** − VᵀV.

    Where nearly all of that cancels, it is found as in `bayesgp.solvers.cancellation`.
    """

    def __init__(self, factorisation: DenseFactorisation, functional: Functional) -> None:
        self._factorisation, self._functional = factorisation, functional
        self.means = np.empty((functional.size, len(factorisation.gram)))
        prior = self._prior = functional.prior_variance(factorisation.theta)
        self.variance, self._is_sharp = prior.copy(), False
        step = self._step = max(256, _CROSS_ENTRIES // factorisation.solver.n)
        for start in range(0, functional.size, step):
            rows = np.arange(start, min(start + step, functional.size))
            V = self._whiten(
                self._cross(functional if functional.size <= step else functional.take(rows))
            )
            self.means[rows] = V @ factorisation.whitened.T
            self.variance[rows] -= np.vecdot(V, V)
            if len(sharp := rows[self.variance[rows] < SHARP * prior[rows]]):
                error, noise = self._two_parts(functional.take(sharp), prior[sharp])
                self.variance[sharp] = np.maximum(error, 0) + np.vecdot(noise, noise)
                self._is_sharp = True
        np.maximum(self.variance, 0, out=self.variance)

    def _cross(self, functional: Functional) -> Array:
        solver, theta = self._factorisation.solver, self._factorisation.theta
        if functional is not self._functional or functional.size > self._step:
            return functional.cross(solver.sites, theta)
        return functional.total((solver.cross(part, theta) for part in functional.parts), solver.n)

    def _whiten(self, cross: Array) -> Array:
        return lapack.solve_factor(self._factorisation.factor, cross)

    @cached_property
    def _K(self) -> Array:
        sites = self._factorisation.solver.sites
        return sites.against(sites, self._factorisation.theta)

    def _two_parts(self, functional: Functional, prior: Array) -> tuple[Array, Array]:
        """Return the error of interpolation, shaped as `prior`, and a root of the noise's part."""
        noise, solve = self._factorisation.noise, self._factorisation.solve
        return two_parts(prior, self._cross(functional), self._K, noise, solve)

    def covariance(self) -> Array:
        prior = self._functional.prior_covariance(self._factorisation.theta)
        if self._is_sharp:
            error, noise = self._two_parts(self._functional, prior)
            covariance = error + noise @ noise.T
        else:
            V = self._whiten(self._cross(self._functional))
            covariance = prior - V @ V.T
        np.fill_diagonal(covariance, self.variance)
        return covariance

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        m = self._functional.size
        require_memory(40 * m * m, f"Joint draws at {m:,} points", "Ask for fewer points.")
        if not self._is_sharp:
            return correlated_normals(self.covariance(), count, rng, self._prior)
        prior = self._functional.prior_covariance(self._factorisation.theta)
        error, noise = self._two_parts(self._functional, prior)
        from_noise = rng.standard_normal((count, noise.shape[1])) @ noise.T
        return from_noise + correlated_normals(error, count, rng, self._prior)
