"""The Vecchia solver, behind the interface of `bayesgp.solvers.base`.

Each patch's density given its parents is exact. Their product makes the pooled values' inverse
covariance WᵀW, where W has the last rows of each such block's L⁻¹. With `pooling`'s notation,
C⁻¹ = N⁻¹(I − AG) + GᵀWᵀWG.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers import batched
from bayesgp.solvers.base import Projection
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.iterative import IterativeProjection
from bayesgp.solvers.vecchia.approximate import Approximate
from bayesgp.solvers.vecchia.blocks import Blocks
from bayesgp.solvers.vecchia.geometry import clusters
from bayesgp.solvers.vecchia.grain import Grain
from bayesgp.solvers.vecchia.layout import Layout
from bayesgp.solvers.vecchia.neighbours import Neighbours
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.projection import LocalProjection
from bayesgp.solvers.vecchia.regions import Regions


class Vecchia(Approximate):
    """The sites X, with noise variance `noise` at the grain's theta, laid out at that grain."""

    def __init__(
        self, covariance: Covariance, X: Array, noise: Array, grain: Grain, cores: int
    ) -> None:
        super().__init__(covariance, X, grain, cores)
        self.layout = Layout(covariance, X, noise, grain)
        self.neighbours = Neighbours(self.layout)
        self.regions = Regions(self.neighbours)
        patches, q = self.layout.size, grain.pivots
        size, pooled = min(patches, grain.parents + 1) * q, max(0, len(X) - patches * q)
        blocks = max(1, patches - grain.parents)
        self.seconds = 3e-4 + blocks * size**2 * (3e-9 + 7e-12 * size) + pooled * q * 2e-8

    @cached_property
    def chain(self) -> list[tuple[Blocks, int]]:
        """The blocks, and the row at which their own patches start.

        The first few patches, which have too few before them, are one block together.
        """
        layout = self.layout
        head, later = np.split(np.arange(layout.size), [self.grain.parents + 1])
        later = later[np.concatenate(clusters(layout.centres[later], 8))]  # To share more tiles.
        members = np.column_stack([self.neighbours.parents(later), later])
        tail = [(blocks, self.grain.neighbours) for blocks in Blocks.split(layout, members)]
        return [(Blocks(layout, head[None]), 0), *tail]

    def factorise(self, theta: Array, noise: Array, R: Array) -> "VecchiaFactorisation":
        return VecchiaFactorisation(self, Pooled(self.layout, theta, noise, R))


class VecchiaFactorisation:
    """One pass over the blocks, which keeps none of their factors."""

    def __init__(self, solver: Vecchia, pooled: Pooled) -> None:
        self._solver, self._pooled, self._layout = solver, pooled, solver.layout
        self.log_determinant, self.gram = pooled.log_determinant, pooled.gram.copy()
        if solver.grain.tilt:
            self.log_determinant -= 2 * solver.grain.tilt(pooled.theta)
        for blocks, first in solver.chain:
            factors = blocks.factors(pooled)
            self.log_determinant += batched.log_determinant(factors, first)
            E = self._whitened(blocks, factors, first)
            self.gram += E.T @ E
        if not np.isfinite(self.log_determinant + self.gram.trace()):
            raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")

    def _whitened(self, blocks: Blocks, factors: Array, first: int) -> Array:
        return blocks.whitened(self._pooled, factors)[..., first:].mT.reshape(-1, len(self.gram))

    def whitened_rows(self) -> Iterator[Array]:
        for batch in self._layout.batches:
            yield self._pooled.pool(batch.sites).whitened()
        for blocks, first in self._solver.chain:
            yield self._whitened(blocks, blocks.factors(self._pooled), first)

    def _rows(self) -> Iterator[tuple[Indices, Array]]:
        """Yield W in tiles: each one's column of patches, and the (tiles, q, q) values."""
        q = self._layout.grain.pivots
        for blocks, first in self._solver.chain:
            factors = blocks.factors(self._pooled)
            count, size, _ = factors.shape
            own = np.broadcast_to(np.eye(size - first, size, first), (count, size - first, size))
            W = batched.solve(factors, own.copy(), transposed=True)
            tiles = W.reshape(-1, q, size // q, q).swapaxes(1, 2)
            yield blocks.members.repeat((size - first) // q, axis=0), tiles

    @cached_property
    def _pointwise(self) -> tuple[Array, Array]:
        """C⁻¹R and the diagonal of C⁻¹, found without holding W."""
        values, n = self._pooled.values, self._layout.n
        patches, q, k = values.shape
        # For each patch: its rows of WᵀW times the values, and beside them its own tile of WᵀW.
        totals = np.zeros((patches, q, k + q))
        for members, tiles in self._rows():
            whitened = (tiles @ values[members]).sum(axis=1, keepdims=True)
            each = np.concatenate([tiles.mT @ whitened, tiles.mT @ tiles], axis=-1)
            used, place = np.unique(members.ravel(), return_inverse=True)
            adder = sparse.csc_array((np.ones(len(place)), place, np.arange(len(place) + 1)))
            totals[used] += (adder @ each.reshape(len(place), -1)).reshape(-1, q, k + q)
        solved, diagonal = np.empty((n + 1, k)), np.empty(n + 1)
        for batch in self._layout.batches:
            pool = self._pooled.pool(batch.sites)
            weighted, gain = pool.weights()
            spread = gain @ totals[batch.numbers]
            solved[batch.sites] = pool.residuals * pool.precision[..., None] + spread[..., :k]
            within = pool.precision - np.vecdot(weighted, gain)
            diagonal[batch.sites] = within + np.vecdot(spread[..., k:], gain)
        return solved[:n].T, diagonal[:n]

    @property
    def solved(self) -> Array:
        return self._pointwise[0]

    def inverse_diagonal(self) -> Array:
        return self._pointwise[1]

    @cached_property
    def _W(self) -> sparse.csc_array:
        grain = self._layout.grain
        rows, q = [], grain.pivots
        needed = 40 * self._layout.size * q * min(grain.neighbours + q, self._layout.size * q)
        require_memory(needed, "The approximation's inverse covariance", "Fit fewer rows.")
        for members, tiles in self._rows():
            starts = np.arange(len(members) + 1) * members.shape[1]
            stored = tiles.reshape(-1, q, q), members.ravel(), starts
            shape = len(members) * q, self._layout.size * q
            rows.append(sparse.bsr_array(stored, shape).tocsr())
        return sparse.csc_array(sparse.vstack(rows))

    @cached_property
    def _sites(self) -> tuple[Indices, Array, Array, Array]:
        """For each site: its patch, and its rows of N⁻¹, of N⁻¹A and of Gᵀ."""
        n, q = self._layout.n + 1, self._layout.grain.pivots
        patch, precision, (weighted, gain) = np.empty(n, np.intp), np.empty(n), np.empty((2, n, q))
        for batch in self._layout.batches:
            pool, sites = self._pooled.pool(batch.sites), batch.sites
            patch[sites], precision[sites] = batch.numbers[:, None], pool.precision
            weighted[sites], gain[sites] = pool.weights()
        return patch, precision, weighted, gain

    @cached_property
    def _pooling(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """N⁻¹A and Gᵀ, each (n, all the pivots)."""
        n, q = self._layout.n, self._layout.grain.pivots
        patch, _, weighted, gain = (values[:n] for values in self._sites)
        places = (patch[:, None] * q + np.arange(q)).ravel(), np.arange(n + 1) * q
        shape = n, self._layout.size * q
        first, second = (sparse.csr_array((v.ravel(), *places), shape) for v in (weighted, gain))
        return first, second

    def solve(self, R: Array) -> Array:
        (weighted, gain), precision = self._pooling, self._sites[1][: self._layout.n]
        values = gain.T @ R.T
        between = gain @ (self._W.T @ (self._W @ values))
        return np.asarray(R * precision + (between - weighted @ values).T)

    def inverse_block(self, sites: Indices) -> Array:
        patch, precision, weighted, gain = (values[sites] for values in self._sites)
        within = np.diag(precision) - np.equal.outer(patch, patch) * (weighted @ gain.T)
        pivots, place = np.unique(
            patch[:, None] * gain.shape[1] + range(gain.shape[1]), return_inverse=True
        )
        G = np.zeros((len(pivots), len(sites)))
        G[place, np.arange(len(sites))[:, None]] = gain
        used = G.any(axis=1)
        columns = self._W[:, pivots[used]]
        _, rows = np.unique(columns.indices, return_inverse=True)
        WG = sparse.csc_array((columns.data, rows, columns.indptr)) @ G[used]
        return np.asarray(within + WG.T @ WG)

    def project(self, functional: Functional) -> Projection:
        solver, pooled = self._solver, self._pooled
        if functional.is_local(solver.covariance):
            return LocalProjection(solver.regions, pooled, functional)
        noise, R = pooled.observed
        return IterativeProjection(solver.system(pooled.theta, noise, self.solve), R, functional)
