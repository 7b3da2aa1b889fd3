"""How far one solver's answers are from a better one's, in posterior sds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.interpolated import Interpolated
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.covariance import Covariance
from bayesgp.posterior.leave_one_out import left_out
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.functional import Functional, Part, values_at
from bayesgp.solvers.vecchia.geometry import scattered, spaces

EXACT_REFERENCE = 6000
"""Up to this many sites, the self-check is against the exact solver."""

_AMONG, _SCATTERED, _CLUSTERED = 600, 600, 100
"""Probes: between the sites, in and around their range, and close together."""
_BEYOND = 0.25
"""How far past each end of a column's range the probes go, as a share of it."""

type Normals = tuple[Array, Array]
"""Means and variances."""


def has_exact_reference(likelihood: Likelihood) -> bool:
    """Say whether a few exact factorisations are within reach."""
    sites = len(likelihood.replicates.sites)
    return dense_is_affordable(likelihood.model, sites, likelihood.cores, EXACT_REFERENCE)


def reference_for(likelihood: Likelihood) -> Likelihood:
    """Return the exact likelihood, or else a much finer one."""
    assert likelihood.grain is not None
    exact = has_exact_reference(likelihood)
    return likelihood.solved_by("dense" if exact else likelihood.grain.much_finer())


def normal_errors(given: Normals, true: Normals) -> Array:
    """Return the larger of each mean's error and twice its sd's, in true sds."""
    (mean, variance), (true_mean, true_variance) = given, true
    sd = np.sqrt(true_variance)
    rounding = 1e-7 * sd.max(initial=0) + 1e-14 * np.abs(true_mean) + 1e-300
    errors = np.maximum(np.abs(mean - true_mean), 2 * np.abs(np.sqrt(variance) - sd))
    return np.asarray(errors / (sd + rounding))


def score_error(scores: Array, true: Array, rows: int) -> float:
    """Return the error of a sum of log densities of `rows` observations, in its standard errors.

    The log density of a normal observation has variance ½.
    """
    return float(abs((scores - true).sum()) / np.sqrt(rows / 2))


@dataclass(frozen=True)
class Evaluations:
    """At some draws: the log likelihoods, and the mean's coefficients given each."""

    values: Array
    coefficients: Normals

    @classmethod
    def of(cls, likelihood: Likelihood, thetas: Array) -> "Evaluations":
        """Factorise at each of `thetas`."""

        def one(theta: Array) -> tuple[float, Array, Array]:
            if isinstance(likelihood, Interpolated):
                return likelihood.value(theta), *likelihood.mean_coefficients(theta)
            conditioned = likelihood.condition(theta)
            return conditioned.log_likelihood, *conditioned.mean_coefficients()

        values, means, variances = map(
            np.array, zip(*likelihood.map(one, list(thetas)), strict=True)
        )
        return cls(values, (means, variances))

    def coefficient_error(self, true: "Evaluations") -> float:
        """Return the root mean square error of the worst coefficient."""
        errors = normal_errors(self.coefficients, true.coefficients)
        return float(np.sqrt((errors**2).mean(axis=0)).max(initial=0))

    def error(self, true: "Evaluations") -> float:
        """Bound how far any parameter's posterior mean would move under the true likelihood.

        Reweighting the draws by the ratio of the likelihoods moves the mean of a quantity by its
        covariance with their log ratio. That is at most its own sd times the log ratio's.
        """
        gaps = true.values - self.values
        return max(float(gaps.std(ddof=int(len(gaps) > 1))), self.coefficient_error(true))


def probes(likelihood: Likelihood, theta: Array, rng: np.random.Generator) -> list[Functional]:
    """Return f at a few test points, f at many, and differences in each term that is linear."""
    from bayesgp.solvers.vecchia.solver import Vecchia

    solver = likelihood.solver
    model, sites = likelihood.model, likelihood.replicates.sites
    Z, *_ = spaces(solver.covariance, sites, theta)
    cluster = np.linalg.norm(Z - rng.choice(Z), axis=1).argsort()[:_CLUSTERED]
    # A point with a neighbourhood of its own costs a reference as much as fifty that share one.
    fewer = 1 + (int(8 * solver.regions.unshared) if isinstance(solver, Vecchia) else 0)
    near = np.vstack([sites[cluster[: _CLUSTERED // fewer]], rng.choice(sites, _AMONG // fewer)])
    numeric = np.array([column.kind != "label" for column in model.schema.columns])
    share = len(sites) ** (-1 / max(1, numeric.sum())) / 2
    near += share * numeric * (rng.choice(sites, len(near)) - near)
    # One step past the last label is a new group. Some columns can have none.
    may_be_new = ~numeric & ~np.isin(model.schema.names, model.schema.closed)
    margin = np.where(numeric, _BEYOND * np.ptp(sites, axis=0), 0)
    wider = np.array([sites.min(axis=0) - margin, sites.max(axis=0) + margin + may_be_new])
    anywhere = [scattered(box, _SCATTERED // (2 * fewer), rng) for box in (sites, wider)]
    points = np.vstack([near, *anywhere])
    points[:, ~numeric] = points[:, ~numeric].round()
    pairs = np.stack([points, rng.permutation(points)], axis=1)
    differences = partial(Part, pairs, np.tile([1.0, -1.0], (len(pairs), 1)))
    # A mean function is the same for every solver, and need not be defined at these points.
    parts = [values_at(points, model.covariance, replace(model.mean, signal=None))]
    parts += [differences(Covariance((term,))) for term in likelihood.linear.terms]
    functionals = [Functional((part,), len(points)) for part in parts]
    return [functionals[0].take(np.arange(_CLUSTERED // fewer + 20)), *functionals]


@dataclass(frozen=True)
class Results:
    """At one draw: normals at the probes, f's correlations there, and leave-one-out scores."""

    normals: list[Normals]
    correlations: Array
    scores: Array

    @classmethod
    def of(cls, likelihood: Likelihood, functionals: list[Functional], theta: Array) -> "Results":
        """Factorise at `theta`, and apply the `probes`."""
        conditioned = likelihood.condition(theta)
        conditionals = [conditioned.conditional(functional) for functional in functionals[1:]]
        covariance = conditioned.conditional(functionals[0]).covariance()
        sd = np.sqrt(covariance.diagonal() + 100 * likelihood.noise.floor(theta))
        return cls(
            [*((c.mean, c.variance) for c in conditionals), conditioned.mean_coefficients()],
            covariance / np.outer(sd, sd),
            left_out(likelihood, conditioned).log_density(likelihood.y),
        )

    def errors(self, true: "Results") -> tuple[float, float]:
        """Return the largest error of any prediction, and that of the cross-validation score."""
        each = [
            *map(normal_errors, self.normals, true.normals),
            self.correlations - true.correlations,
        ]
        worst = np.abs(np.concatenate(each, axis=None)).max()
        return float(worst), score_error(self.scores, true.scores, len(true.scores))
