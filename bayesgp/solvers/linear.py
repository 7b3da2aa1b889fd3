"""Linear terms, integrated out by the Woodbury identity over any solver.

With z = Hb + f + noise and b ~ N(b₀, I), only the small matrix [H z]ᵀ C⁻¹ [H z] is needed.
Keeping H out of C also keeps the mean's wide prior from spoiling C's condition.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayesgp.arrays import Array
from bayesgp.model.covariance import Term
from bayesgp.model.mean import Mean
from bayesgp.solvers.base import Factorised
from bayesgp.solvers.functional import Functional, Part, weighted_sum

_LARGEST_GRAM = 1e10
"""Above this trace, rounding in the Gram matrix would move the log likelihood by over 1e-6."""


@dataclass(frozen=True)
class Coefficients:
    """The posterior of b, and what integrating it out adds to the likelihood.

    Every array may have leading batch dimensions.
    """

    mean: Array
    precision: Array
    log_determinant: Array
    """log |C + HHᵀ| − log |C|."""
    misfit: Array
    """(z − Hb₀)ᵀ (C + HHᵀ)⁻¹ (z − Hb₀)."""
    factor: Array | None = None
    """A lower triangular root of `precision`, where that has lost digits which this has kept."""

    @cached_property
    def root(self) -> Array:
        """S with SᵀS the covariance of b."""
        if self.factor is None:
            return covariance_root(self.precision)
        return np.asarray(solve_triangular(self.factor, np.eye(len(self.mean)), lower=True))

    @cached_property
    def second_moments(self) -> Array:
        """E[b²], for one theta."""
        return np.asarray(self.mean**2 + (self.root**2).sum(axis=0))

    def leading(self, count: int) -> tuple[Array, Array]:
        """Return the mean and the precision of the first `count` coefficients, for one theta."""
        if count == self.mean.shape[-1]:
            return self.mean, self.precision
        if self.factor is None:
            covariance = np.linalg.solve(self.precision, np.eye(len(self.mean), count))[:count]
        else:
            covariance = self.root[:, :count].T @ self.root[:, :count]
        return self.mean[:count], np.linalg.inv(covariance)


def covariance_root(precision: Array) -> Array:
    """Return S with SᵀS the inverse of `precision`."""
    if precision.shape[-1] <= 1:
        return precision**-0.5
    return np.linalg.inv(np.linalg.cholesky(precision))


def integrate_out(gram: Array, prior_mean: Array) -> Coefficients:
    """Condition b on the (..., k + 1, k + 1) Gram matrix of H's k columns and z.

    `prior_mean` gives the first entries of b₀, and the rest are zero.
    """
    if missing := gram.shape[-1] - 1 - len(prior_mean):
        prior_mean = np.concatenate([prior_mean, np.zeros(missing)])
    precision = gram[..., :-1, :-1] + np.eye(len(prior_mean))
    pull = gram[..., :-1, -1] + prior_mean
    if len(prior_mean) == 1:  # The usual case, where calling LAPACK would be nearly all overhead.
        mean, log_determinant = pull / precision[..., 0], np.log(precision[..., 0, 0])
    else:
        mean = np.linalg.solve(precision, pull[..., None])[..., 0]
        log_determinant = np.linalg.slogdet(precision).logabsdet
    misfit = gram[..., -1, -1] + prior_mean @ prior_mean - np.vecdot(pull, mean)
    return Coefficients(mean, precision, log_determinant, misfit)


def coefficients_given(factorisation: Factorised, prior_mean: Array) -> Coefficients:
    """Do as `integrate_out` for one theta, but by QR where the Gram matrix would cancel."""
    gram = factorisation.gram
    if not (k := len(gram) - 1) or not _LARGEST_GRAM < gram.trace() < np.inf:
        return integrate_out(gram, prior_mean)
    # The prior is k more rows of the least-squares problem.
    R = np.eye(k, k + 1)
    R[: len(prior_mean), -1] = prior_mean
    for rows in factorisation.whitened_rows():
        R = np.linalg.qr(np.vstack([rows, R]), mode="r")
    upper = R[:k, :k]
    mean = solve_triangular(upper, R[:k, k], check_finite=False)
    log_determinant = 2 * np.log(np.abs(upper.diagonal())).sum()
    return Coefficients(mean, upper.T @ upper, log_determinant, R[k, k] ** 2, upper.T)


class LinearTerms:
    """The mean, and the kernel `terms` that a solver leaves out. H has their columns in turn."""

    def __init__(self, mean: Mean, terms: tuple[Term, ...], sites: Array) -> None:
        self.mean, self.terms, self._sites = mean, terms, sites
        self.mean_design = mean.design(sites)
        self._unit: dict[Term, tuple[list[float], Array]] = {}

    def beside(self, z: Array, theta: Array) -> Array:
        """Return H at the sites with z as one more column, (n, k + 1)."""
        sds = [self._sds(term, theta) for term in self.terms]
        start = self.mean.size
        result = np.empty((len(z), start + sum(map(len, sds)) + 1))
        result[:, :start], result[:, -1] = self.mean_design, z
        for term, sd in zip(self.terms, sds, strict=True):
            functions = self._unit_basis(term, theta, len(sd))
            np.multiply(functions, sd, out=result[:, start : start + len(sd)])
            start += len(sd)
        return result

    def _unit_basis(self, term: Term, theta: Array, count: int) -> Array:
        """Return a term's functions at the sites, which are reused until its period changes."""
        (factor,) = term.factors
        key = theta[factor.slots][~factor.rescales].tolist()
        known, functions = self._unit.get(term, (None, np.empty((0, 0))))
        if known != key or functions.shape[1] < count:
            functions = factor.unit_basis(self._sites, theta)
            self._unit[term] = key, functions
        return functions[:, :count]

    def change_by_rescaling(self, b: Coefficients, theta: Array, step: Array) -> float | None:
        """Return the log likelihood's change over a small `step` in theta, if it only rescales H.

        Its derivative in the log of a column's scale is E[b²] − 1, so that needs no more solves.
        """
        start = self.mean.size
        for term in self.terms:
            (factor,), sds = term.factors, self._sds(term, theta)
            if step[term.amplitude] or step[factor.slots] @ factor.rescales:
                up, down = (
                    np.pad(self._sds(term, theta + s), (0, len(sds)))[: len(sds)]
                    for s in (step, -step)
                )
                squares = b.second_moments[start : start + len(sds)]
                return float((squares - 1) @ ((up**2 - down**2) / (4 * sds**2)))
            start += len(sds)
        return None

    @staticmethod
    def _sds(term: Term, theta: Array) -> Array:
        return np.asarray(theta[term.amplitude] * term.factors[0].basis_sds(theta))

    def design(self, part: Part, theta: Array) -> Array:
        """Return H (rows, k) for a part: zero in the columns of whatever it does not include."""
        blocks = [part.mean.design(part.points, part.along)]
        if not part.mean.size:
            blocks = [np.zeros((*part.weights.shape, self.mean.size))]
        for term in self.terms:
            (factor,) = term.factors
            if term in part.covariance.terms and set(part.along) <= set(factor.places):
                blocks.append(factor.basis(part.points, theta, part.along))
                blocks[-1] *= theta[term.amplitude]
            else:
                blocks.append(np.zeros((*part.weights.shape, factor.rank(theta))))
        return weighted_sum(part.weights[..., None], np.concatenate(blocks, axis=-1), axis=1)

    def apply(self, functional: Functional, theta: Array) -> tuple[Array, Array]:
        """Apply a functional to the mean's centre, (m,), and to H, (m, k)."""
        parts = functional.parts
        designs = [self.design(part, theta) for part in parts]
        centres = (part.mean.centre * (not part.along) * part.weights.sum(axis=1) for part in parts)
        return functional.total(centres), functional.total(iter(designs), designs[0].shape[1])

    def unseen(self, functional: Functional, theta: Array) -> Array:
        """Return (m, j) more columns of H, for labels that were not in the training data."""
        blocks = [np.empty((functional.size, 0))]
        for term in (term for term in self.terms if term.factors[0].kernel.separates):
            (place,), (column,) = term.factors[0].places, term.factors[0].columns
            parts = [p for p in functional.parts if term in p.covariance.terms and not p.along]
            last = max((part.points[..., place].max() for part in parts), default=0)
            if len(new := np.arange(len(column.levels), last + 1)):
                sums = (
                    np.einsum("rn,rnj->rj", p.weights, p.points[..., place, None] == new)
                    for p in parts
                )
                blocks.append(theta[term.amplitude] * functional.total(sums, len(new)))
        return np.hstack(blocks)
