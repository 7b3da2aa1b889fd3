"""p(some rows | the rest) by fitting again without them.

Averaging their density over the new draws is not enough: for an outlier that average hangs on a
few draws from the far tail, and can be many nats too low. The density is the ratio of two
evidences, so it is found by bridge sampling (Meng and Wong) between the two posteriors.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayesgp.arrays import Array, Indices
from bayesgp.checks.shifting import by_shifting
from bayesgp.data.table import Data
from bayesgp.fitting.infer import infer
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.sample import Options, sample_nearby
from bayesgp.inference.stand_in import density_of
from bayesgp.posterior.draws import Posterior
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.sampling.chains import SurrogateChains
from bayesgp.sampling.mixture import Component, Mixture, upper_root

_DRAWS = 600
_APPROXIMATE_DRAWS = 100
_MILD_K = 1.5
_COSTLY = 4e-4
"""Seconds a factorisation. Above this, shifted draws and a short refit are tried first."""
_LEAST_OVERLAP = 40
"""In draws. The standard error of a bridge is about one over the square root of its overlap."""


def without(posterior: Posterior, rows: Indices) -> tuple[Likelihood, Data]:
    """Return the likelihood and the data of all the other rows, under the same priors."""
    rest = np.delete(np.arange(len(posterior.data.y)), rows)
    with one_blas_thread():
        return posterior.likelihood.of_rows(rest), posterior.data.subset(rest)


def refit(posterior: Posterior, rows: Indices, pareto_k: float) -> tuple[Array, float] | None:
    """Fit again without `rows`. Return its thetas and log p(rows | the rest), if it converges."""
    (likelihood, rest), seed = without(posterior, rows), posterior.record.seed + 1 + int(rows[0])
    if not likelihood.solver.is_exact:
        return _approximate_refit(posterior, rows, _short_refit(posterior, likelihood, rest, seed))
    is_costly = likelihood.solver.seconds > _COSTLY
    if is_costly and (shifted := by_shifting(posterior, likelihood)):
        return shifted
    short_first = (is_costly and pareto_k < _MILD_K) or likelihood.cavities is not None
    if short_first and (part := _short_refit(posterior, likelihood, rest, seed)):
        ratio, overlap = _log_ratio(posterior, part, _DRAWS // 3)
        if overlap >= _LEAST_OVERLAP:
            return part.thetas, ratio
    part = infer(likelihood, rest, Options(progress=posterior.record.progress), seed, [])
    if part.record.shortfalls:
        return None
    ratio, overlap = _log_ratio(posterior, part, _DRAWS)
    if overlap < _LEAST_OVERLAP:
        ratio = _log_evidence(posterior) - _log_evidence(part)
    return part.thetas, ratio


def _approximate_refit(
    whole: Posterior, rows: Indices, part: Posterior | None
) -> tuple[Array, float] | None:
    """Score a short refit, less the error by which its layout and the whole's differ."""
    if part is None:
        return None
    ratio, overlap = _log_ratio(whole, part, _APPROXIMATE_DRAWS)
    if overlap < _LEAST_OVERLAP:
        ratio = _log_evidence(whole, _APPROXIMATE_DRAWS) - _log_evidence(part, _APPROXIMATE_DRAWS)

    def mismatch(theta: Array) -> float:
        conditioned = whole.likelihood.condition(theta)
        rest = conditioned.log_likelihood - conditioned.leave_out([rows])[0]
        return rest - part.likelihood.value(theta)

    mismatches = whole.likelihood.map(mismatch, list(part.thetas[part.thinned(8)]), 4)
    return part.thetas, ratio - float(np.mean(mismatches))


def _short_refit(
    posterior: Posterior, likelihood: Likelihood, rest: Data, seed: int
) -> Posterior | None:
    """Start from the whole posterior, and make only as many draws as one score needs."""
    prior = Hyperprior(posterior.model)
    on_each_hill = np.unique(posterior.statistics.get("mode", 0), return_index=True)[1]
    near = prior.unconstrained(posterior.thetas[[*on_each_hill, -1]])
    draws = sample_nearby(
        density_of(prior, likelihood), near, _LEAST_OVERLAP, np.random.default_rng(seed)
    )
    if draws is None:
        return None
    theta = np.array([prior.theta(chain) for chain in draws.u])
    record = replace(posterior.record, sampler=SurrogateChains.name)
    part = Posterior(
        posterior.model,
        rest,
        theta,
        theta[..., :0],
        None,
        draws.statistics,
        record,
        likelihood.cavities,
    )
    return part.using(likelihood)


def _log_ratio(whole: Posterior, part: Posterior, count: int) -> tuple[float, float]:
    """Return log p(whole's data) − log p(part's data), and the overlap of the two posteriors."""

    def advantage(own: Posterior, other: Posterior) -> Array:
        draws = own.thinned(count)
        return np.asarray(own.log_likelihood[draws] - other.likelihood.values(own.thetas[draws]))

    return _bridge(advantage(whole, part), -advantage(part, whole))


def _log_evidence(posterior: Posterior, count: int = _DRAWS) -> float:
    """Bridge to a Student-t at each mode, for when the two posteriors are too far apart."""
    if "evidence" not in posterior.memo:
        prior = Hyperprior(posterior.model)
        u = prior.unconstrained(posterior.thetas)
        modes = posterior.statistics.get("mode", np.zeros(len(u))).ravel()
        parts = [u[modes == mode] for mode in np.unique(modes) if np.mean(modes == mode) > 0.05]
        shapes = [Component(p.mean(axis=0), upper_root(np.atleast_2d(np.cov(p.T)))) for p in parts]
        reference = Mixture(shapes, np.array([len(part) for part in parts], float))
        drawn = reference.draw(2 * count, np.random.default_rng(posterior.record.seed))
        at_own = posterior.log_likelihood + prior.log_density(u) - reference.log_density(u)
        with np.errstate(all="ignore"):
            at_drawn = Density(prior, posterior.likelihood).values(drawn) - reference.log_density(
                drawn
            )
        posterior.memo["evidence"] = _bridge(at_own, at_drawn)[0]
    return float(posterior.memo["evidence"])


def _bridge(at_first: Array, at_second: Array) -> tuple[float, float]:
    """Return log(Z₁/Z₂) and the overlap, given log(q₁/q₂) at draws from each of two densities."""
    offset, both = np.log(len(at_first) / len(at_second)), np.concatenate([at_first, at_second])

    def imbalance(ratio: float) -> float:
        return float(
            expit(ratio - offset - at_first).sum() - expit(at_second + offset - ratio).sum()
        )

    finite = both[np.isfinite(both)]
    ratio = float(brentq(imbalance, finite.min() - 30, finite.max() + 30, maxiter=1000))
    return ratio, float(expit(at_second + offset - ratio).sum())
