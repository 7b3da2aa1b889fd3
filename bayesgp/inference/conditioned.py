"""Everything that follows from y and one theta: the gradient, the conditional, leave-one-out.

Here C includes the linear terms, P = C⁻¹ and α = P(z − signal), all over the sites.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular

from bayesgp.arrays import Array, Indices
from bayesgp.inference.pseudo_data import PseudoData
from bayesgp.model.model import Model
from bayesgp.model.noise import NoiseAt
from bayesgp.solvers.base import Differentiable, Factorisation, Factorise, Projection, Solver
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.linear import Coefficients, LinearTerms, coefficients_given, covariance_root
from bayesgp.solvers.replicates import Collapsed, Replicates

LOG_2PI = np.log(2 * np.pi)


class Prepared(Protocol):
    """What this needs of a `Likelihood`."""

    model: Model
    replicates: Replicates
    solver: Solver
    linear: LinearTerms
    noise: NoiseAt
    shift: Array
    offset: Array
    extra: Array | float

    def vectors(self, theta: Array, z: Array) -> Array: ...


def log_density(log_determinant: Array | float, b: Coefficients, collapsed: Collapsed) -> Array:
    """Add the solver's, the linear terms' and the replicates' parts of the log likelihood."""
    deviance = log_determinant + b.log_determinant + b.misfit + collapsed.z.shape[-1] * LOG_2PI
    return np.asarray(collapsed.log_ratio - deviance / 2)


@dataclass(frozen=True)
class Conditional:
    """The normal distribution of a functional of f, given y and theta."""

    mean: Array
    projection: Projection
    loadings: Array
    """(m, k): the part of the uncertainty that comes from the linear terms."""

    @property
    def variance(self) -> Array:
        """Each row's variance."""
        return np.asarray(self.projection.variance + np.vecdot(self.loadings, self.loadings))

    def covariance(self) -> Array:
        """Return the (m, m) covariance."""
        return self.projection.covariance() + self.loadings @ self.loadings.T

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, m) joint draws."""
        linear = rng.standard_normal((count, self.loadings.shape[1])) @ self.loadings.T
        return self.mean + linear + self.projection.deviations(count, rng)


class Evaluated:
    """The Gaussian regression on `data`, factorised at `theta` for its likelihood and gradient."""

    def __init__(
        self, likelihood: Prepared, theta: Array, data: PseudoData, factorise: Factorise
    ) -> None:
        self.likelihood, self.theta, self.data, self.noise = likelihood, theta, data, data.noise
        self.replicates = likelihood.replicates
        self.sites = self.replicates.collapse(data.means, data.squares, data.noise)
        self.vectors = likelihood.vectors(theta, self.sites.z)
        self.factorisation = factorise(theta, self.sites.noise, self.vectors)
        self.b = coefficients_given(self.factorisation, -likelihood.shift)

    @cached_property
    def log_likelihood(self) -> float:
        """log p(y | theta)."""
        return float(
            log_density(self.factorisation.log_determinant, self.b, self.sites)
            + self.data.log_ratio
        )

    def mean_coefficients(self) -> tuple[Array, Array]:
        """Return the posterior means and variances of the mean's coefficients."""
        mean = self.likelihood.model.mean
        b, precision = self.b.leading(mean.size)
        spread = mean.root @ covariance_root(precision).T
        return mean.coefficients(b + self.likelihood.shift), np.vecdot(spread, spread)

    @cached_property
    def _corrections(self) -> Array:
        """Rows U, then α. The linear terms change the solver's own inverse by −UᵀU."""
        solved = self.factorisation.solved
        alpha = solved[-1] - self.b.mean @ solved[:-1]
        return np.concatenate([self.b.root @ solved[:-1], alpha[None]])

    @property
    def alpha(self) -> Array:
        """P(z − signal): the log likelihood's gradient in the mean at each site."""
        return np.asarray(self._corrections[-1])

    def gradient(self) -> tuple[Array, Array]:
        """Return the log likelihood's gradient, ½ tr((ααᵀ − P) ∂C). The solver must have one.

        It comes in two parts: in theta through K alone, and in each cell's noise.
        """
        assert isinstance(self.factorisation, Differentiable)
        gradient, by_noise = self.factorisation.gradient(self._corrections)
        return gradient, self._through_cells(by_noise) if self.replicates.any else by_noise

    def _through_cells(self, by_site: Array) -> Array:
        """Turn the gradient in each site's noise into that in each cell's noise."""
        site, counts = self.replicates.site_of_cell, self.replicates.counts
        gap = self.data.means - self.sites.z[site]
        pooled = self.sites.noise[site]
        # E[(y − f)²] over the cell's rows, where f at the site has mean z − pooled·α.
        about_site = gap**2 + 2 * gap * pooled * self.alpha[site]
        spread = pooled + 2 * pooled**2 * by_site[site]
        squares = self.data.squares + counts * (about_site + spread)
        return np.asarray((squares / self.noise - counts) / (2 * self.noise))

    def change_towards(self, other: PseudoData, by_noise: Array) -> float:
        """Return the first-order change in the log likelihood if the data were `other`."""
        data, site = self.data, self.replicates.site_of_cell
        residuals = data.means - self.sites.z[site] + (self.sites.noise * self.alpha)[site]
        squares = 2 * self.replicates.counts * residuals * (other.means - data.means)
        squares += other.squares - data.squares
        change = by_noise * (other.noise - data.noise) - squares / (2 * data.noise)
        return float(change.sum() + (other.log_ratio - data.log_ratio))


class Conditioned(Evaluated):
    """The same, with all that results need."""

    factorisation: Factorisation

    def __init__(self, likelihood: Prepared, theta: Array, data: PseudoData) -> None:
        super().__init__(likelihood, theta, data, likelihood.solver.factorise)

    def solve(self, vector: Array) -> Array:
        """Return P times a vector."""
        return np.asarray(self.solve_rows(vector[None])[0])

    def solve_rows(self, R: Array) -> Array:
        """Return R·P for (k, sites) vectors."""
        U = self._corrections[:-1]
        return np.asarray(self.factorisation.solve(R) - R @ U.T @ U)

    def conditional(self, functional: Functional) -> Conditional:
        """Return a functional's distribution: N(K*ᵀC⁻¹y, K** − K*ᵀC⁻¹K*) for values of f."""
        projection = self.factorisation.project(functional)
        linear, shift = self.likelihood.linear, self.likelihood.shift
        centre, design = linear.apply(functional, self.theta)
        for part in (part for part in functional.parts if part.mean.has_offset):
            offsets = part.mean.offset(part.points, self.theta, part.along)
            centre = centre + np.vecdot(part.weights, offsets)
        unexplained = design - projection.means[:, :-1]
        mean = centre + design[:, : len(shift)] @ shift + projection.means[:, -1]
        loadings = np.hstack(
            [
                unexplained @ self.b.root.T,
                linear.unseen(functional, self.theta),
            ]
        )
        return Conditional(mean + unexplained @ self.b.mean, projection, loadings)

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """For each row: its precision, its share of its site's precision, and (C⁻¹y) there."""
        site, cell = self.replicates.site_of_row, self.replicates.cell_of_row
        precision = 1 / np.broadcast_to(self.noise, self.replicates.counts.shape)[cell]
        share = precision / np.bincount(site, precision)[site]
        gap = np.where(share < 1, self.data.z[self.data.rows] - self.sites.z[site], 0.0)
        return precision, share, precision * gap + share * self._corrections[-1][site]

    @property
    def by_offset(self) -> Array:
        """The log likelihood's gradient in a known shift of each row's mean, (n,)."""
        return self._rows[2]

    def leave_one_out(self, row: int | None = None) -> tuple[Array, Array]:
        """Return each z's residual from its mean given all the others, and its variance.

        For a single `row`, one solve does in place of the whole inverse.
        """
        rows = slice(None) if row is None else slice(row, row + 1)
        precision, share, solved = (values[rows] for values in self._rows)
        sites, U = self.replicates.site_of_row[rows], self._corrections[:-1]
        if row is None:
            at_sites = self.factorisation.inverse_diagonal() - (U * U).sum(axis=0)
        else:
            at_sites = self.solve(np.eye(1, U.shape[1], sites[0])[0])
        diagonal = precision * (1 - share) + share**2 * at_sites[sites]
        return solved / diagonal, 1 / diagonal

    def cavities(self, row: int | None = None) -> tuple[Array, Array]:
        """Return the mean and the variance of f, plus any extra, at each row given the others."""
        rows = slice(None) if row is None else slice(row, row + 1)
        residuals, variances = self.leave_one_out(row)
        z = self.data.z[self.data.rows] + self.likelihood.offset[self.replicates.site_of_row]
        z += self.likelihood.extra
        return z[rows] - residuals, np.maximum(
            variances - 1 / self._rows[0][rows], 1e-12 * variances
        )

    def leave_out(self, groups: Sequence[Indices]) -> list[float]:
        """Return the joint log density of y at each group of rows, given all the other rows."""
        ratios = self.data.log_ratios[self.data.rows]
        return [self._leave_out(rows) + ratios[rows].sum() for rows in groups]

    def _leave_out(self, rows: Indices) -> float:
        rows = rows[self.replicates.site_of_row[rows].argsort()]
        precision, share, solved = (values[rows] for values in self._rows)
        sites = self.replicates.site_of_row[rows]
        if (share < 1).any():
            sites, local = np.unique(sites, return_inverse=True)
        U = self._corrections[:-1, sites]
        block = self.factorisation.inverse_block(sites) - U.T @ U
        if (share < 1).any():
            within = (np.eye(len(rows)) - np.equal.outer(local, local) * share) * precision[:, None]
            block = within + np.outer(share, share) * block[np.ix_(local, local)]
        root = np.linalg.cholesky(block)
        whitened = solve_triangular(root, solved, lower=True, check_finite=False)
        return float(
            np.log(root.diagonal()).sum() - (whitened @ whitened + len(rows) * LOG_2PI) / 2
        )
