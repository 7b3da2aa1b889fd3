"""Leave-one-out cross-validation from one fit.

Given theta, leaving observations out is closed form. Importance weights then remove their
influence on theta, and where those weights are unreliable the model is fitted again.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesgp.arrays import Array, Indices
from bayesgp.checks import REFITS
from bayesgp.checks.importance import smoothed_weights
from bayesgp.checks.refit import refit
from bayesgp.checks.scores import LeaveOneOut, Scores
from bayesgp.errors import require_count
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.families import Marginals
from bayesgp.posterior import leave_one_out
from bayesgp.posterior.cavities import FINE, ROUGH, can_interpolate, left_out_at
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.posterior.leave_one_out import left_out, stacked
from bayesgp.posterior.selection import Selection, balanced_draws

_FEW_ROWS, _SUSPECT_K, _INFLUENTIAL = 50, 0.45, 0.5
"""Among few rows, one that moves its own score by this much often has its k underestimated."""
_REFIT_DRAWS = 100
_HELD = 5_000_000
"""Beyond this many draws times observations, draws are thinned and visited one at a time."""
_FEWEST_DRAWS = 200
_BALANCED_DRAWS = {ROUGH: 20, FINE: 64}
_SMOOTHED_AT_ONCE = 1 << 20
_MOST_SMOOTHED = 2000


def leave_each_out(posterior: Posterior, refits: int = REFITS) -> LeaveOneOut:
    """Return leave-one-out results, which are computed once for each number of refits."""
    require_count(refits, "refits", least=0)
    if ("loo", refits) not in posterior.memo:
        draws = max(_FEWEST_DRAWS, _HELD // len(posterior.data.y))
        posterior.memo["loo", refits] = _leave_each_out(posterior, draws, refits, FINE)
    result: LeaveOneOut = posterior.memo["loo", refits]
    return result


def rough_leave_one_out(posterior: Posterior) -> LeaveOneOut:
    """Return them from few draws and no refits: enough for residuals, though not for a score."""
    if "rough loo" not in posterior.memo:
        posterior.memo["rough loo"] = _leave_each_out(posterior, _FEWEST_DRAWS, 0, ROUGH)
    result: LeaveOneOut = posterior.memo["rough loo"]
    return result


def _leave_each_out(posterior: Posterior, draws: int, refits: int, tolerance: float) -> LeaveOneOut:
    y, likelihood = posterior.data.y, posterior.likelihood
    draws = min(len(posterior.thetas), draws)
    marginals, thinned = None, posterior.thinned(draws)
    if draws == len(posterior.thetas) and not can_interpolate(posterior):
        marginals = leave_one_out.held(posterior)
    elif draws * len(y) <= (_HELD if draws == len(posterior.thetas) else _HELD // 2):
        marginals = left_out_at(posterior, thinned, tolerance)
    averages, elpd, fitted, k = (
        _smoothed(posterior, marginals, y, tolerance)
        if marginals
        else _streamed(posterior, thinned, tolerance)
    )
    scores = Scores(posterior.data.rows, elpd, fitted, k, np.zeros(len(k), bool), draws)
    for row, thetas in refit_doubtful(posterior, scores, lambda row: np.array([row]), refits):
        cavities = likelihood.map(partial(_refit_cavities, likelihood, row), list(thetas))
        marginals = stacked(posterior, thetas, np.array(cavities), posterior.data.X[[row]])
        averages[:, [row]] = _quantities(marginals, y[[row]]).mean(axis=1)
    residual, below, above = averages
    # A count or a censored value has a mass of its own, within which its place is random.
    given = posterior.model.given_at(posterior.data.X)(posterior.thetas[0])
    mass = np.where(posterior.model.family.is_mass(y, given), np.exp(elpd), 0)
    share = np.random.default_rng([posterior.record.seed, 5]).random(len(y))
    below, above = below + share * mass, above + (1 - share) * mass
    z = np.sign(above - below) * ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
    return LeaveOneOut(scores, residual, np.clip(below, 0, 1), z)


def _refit_cavities(likelihood: Likelihood, row: int, theta: Array) -> Array:
    return np.array(likelihood.condition(theta).cavities(row))


def _quantities(marginals: Marginals, y: Array) -> Array:
    """Return what is averaged over draws: the residual, and the mass below and above y."""
    return np.array([y - marginals.typical(), *marginals.outside(y)])


def log_mean_exp(values: Array) -> Array:
    """Return the log of the mean density over the draws, which are the rows."""
    return np.asarray(logsumexp(values, axis=0) - np.log(len(values)))


def _smoothed(
    posterior: Posterior, marginals: Marginals, y: Array, tolerance: float
) -> tuple[Array, ...]:
    if marginals.mean.size > _SMOOTHED_AT_ONCE and len(y) > 1:
        halves = slice(len(y) // 2), slice(len(y) // 2, None)
        results = [
            _smoothed(posterior, marginals.take(half), y[half], tolerance) for half in halves
        ]
        return tuple(np.concatenate(pair, axis=-1) for pair in zip(*results, strict=True))
    densities = marginals.log_density(y)
    every = len(posterior.thetas) // len(densities)
    log_weights, k = smoothed_weights(posterior, densities, every, rough=tolerance == ROUGH)
    averages = np.einsum("qdn,dn->qn", _quantities(marginals, y), np.exp(log_weights))
    return averages, logsumexp(log_weights + densities, axis=0), log_mean_exp(densities), k


def _streamed(posterior: Posterior, draws: Indices, tolerance: float) -> tuple[Array, ...]:
    """Weight the draws one at a time, then smooth only the points whose weights vary most.

    With this many observations, one of them hardly moves theta, so a few balanced draws serve for
    the others. Their k is NaN.
    """
    likelihood, y = posterior.likelihood, posterior.data.y
    few, count = Selection(draws), _BALANCED_DRAWS[tolerance]
    if can_interpolate(posterior) and count < len(draws):
        few = balanced_draws(posterior, count)
    reference = left_out(likelihood, posterior.given_y(0)).log_density(y)

    def weighted(draw: int) -> Array:
        marginals = left_out(likelihood, posterior.given_y(draw))
        weights = np.exp(np.clip(reference - marginals.log_density(y), -200, 200))
        return np.vstack([weights * _quantities(marginals, y), weights, weights**2, 1 / weights])

    each = chain.from_iterable(posterior.each(weighted, few.draws, "Leaving one out", 3, batch=1))
    means = np.asarray(sum(share * sums for share, sums in zip(few.shares, each, strict=True)))
    averages, elpd, fitted = (
        means[:3] / means[3],
        reference - np.log(means[3]),
        reference + np.log(means[5]),
    )
    k, worst = np.full(len(elpd), np.nan), np.argsort(means[3] ** 2 / means[4])[:_MOST_SMOOTHED]
    marginals = left_out_at(posterior, draws, tolerance, worst)
    averages[:, worst], elpd[worst], fitted[worst], k[worst] = _smoothed(
        posterior, marginals, y[worst], tolerance
    )
    return averages, elpd, fitted, k


def refit_doubtful(
    posterior: Posterior, scores: Scores, rows_of: Callable[[int], Indices], most: int
) -> list[tuple[int, Array]]:
    """Mend the scores of doubtful units, worst first. Return each with draws from its refit."""
    if posterior.surroundings:  # Only the user can sample their model again.
        return []
    is_suspect = (scores.pareto_k > _SUSPECT_K) & (scores.fitted - scores.elpd > _INFLUENTIAL)
    is_suspect &= len(posterior.data.y) <= _FEW_ROWS
    doubtful, mended = np.flatnonzero(scores.doubtful | is_suspect), []
    for unit in doubtful[np.argsort(-scores.pareto_k[doubtful])][:most].tolist():
        if len(rows_of(unit)) == len(posterior.data.y):
            continue
        if result := refit(posterior, rows_of(unit), scores.pareto_k[unit]):
            thetas, scores.elpd[unit] = result
            scores.pareto_k[unit], scores.refitted[unit] = 0.0, True
            mended.append((unit, evenly(thetas, _REFIT_DRAWS)))
    return mended


def refit_remedy(posterior: Posterior) -> str:
    """Say what to do about doubtful scores."""
    if posterior.surroundings:
        return "A GP inside your own model cannot be refitted: sample that model without them."
    return "Raise `refits` to mend the rest."
