"""Leave-one-out and leave-group-out cross-validation from one fit.

Given theta, leaving observations out is closed form. Importance weights then remove their
influence on theta, and where those weights are unreliable the model is fitted again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr, ndtri

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.checks import REFITS
from bayesgp.checks.importance import largest_good_k, smoothed_weights
from bayesgp.checks.refit import refit, without
from bayesgp.data.columns import is_missing
from bayesgp.data.frames import as_frame, require_same_order, select
from bayesgp.errors import InputError, require_count
from bayesgp.posterior import leave_one_out
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.leave_one_out import log_densities
from bayesgp.solvers.likelihood import Likelihood

_REFIT_DRAWS = 100
_LARGEST_BLOCK = 300
"""A larger group is cheaper to score by the likelihood of the rest than by a block of C⁻¹."""
_HELD = 5_000_000
"""Beyond this many draws times observations, draws are thinned and visited one at a time."""
_FEWEST_DRAWS = 200
_SMOOTHED_AT_ONCE = 1 << 20
_MOST_SMOOTHED = 2000


@dataclass(frozen=True)
class Scores:
    """For each unit left out: its log predictive density, and how far that can be trusted.

    `fitted` is the same density without reweighting. `pareto_k` is 0 after a refit.
    """

    labels: Any
    elpd: Array
    fitted: Array
    pareto_k: Array
    refitted: Mask
    draws: int

    @property
    def standard_error(self) -> float:
        """That of the sum of `elpd`."""
        return float(np.sqrt(len(self.elpd) * self.elpd.var(ddof=int(len(self.elpd) > 1))))

    @property
    def doubtful(self) -> Mask:
        """The units whose importance weights are unreliable."""
        return self.pareto_k > largest_good_k(self.draws)


@dataclass(frozen=True)
class LeaveOneOut:
    """Each observation against its predictive distribution given all the others.

    `residual` is in y's unit. `pit` is that distribution function at y, and `z` its normal score.
    """

    scores: Scores
    residual: Array
    pit: Array
    z: Array


def leave_each_out(posterior: Posterior, refits: int = REFITS) -> LeaveOneOut:
    """Return leave-one-out results, which are computed once for each number of refits."""
    require_count(refits, "refits", least=0)
    if ("loo", refits) not in posterior.memo:
        posterior.memo["loo", refits] = _leave_each_out(posterior, refits)
    result: LeaveOneOut = posterior.memo["loo", refits]
    return result


def _leave_each_out(posterior: Posterior, refits: int) -> LeaveOneOut:
    draws = min(len(posterior.thetas), max(_FEWEST_DRAWS, _HELD // len(posterior.data.y)))
    if draws == len(posterior.thetas) and (normals := leave_one_out.held(posterior)):
        averages, elpd, fitted, k = _smoothed(posterior, *normals)
    else:
        averages, elpd, fitted, k = _streamed(posterior, posterior.thinned(draws))
    scores = Scores(posterior.data.rows, elpd, fitted, k, np.zeros(len(k), bool), draws)
    for row, thetas in _refits(posterior, scores, lambda row: np.array([row]), refits):
        normals_at = partial(_at_row, posterior.likelihood, row)
        residuals, variances = np.array(posterior.likelihood.map(normals_at, list(thetas), 2)).T
        averages[:, row] = _quantities(residuals, variances).mean(axis=1)
    residual, below, above = averages
    z = np.sign(above - below) * ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
    return LeaveOneOut(scores, residual, np.clip(below, 0, 1), z)


def _at_row(likelihood: Likelihood, row: int, theta: Array) -> list[float]:
    return [values[row] for values in likelihood.condition(theta).leave_one_out()]


def _quantities(residuals: Array, variances: Array) -> Array:
    """Return what is averaged over draws: the residual, and the mass below and above y."""
    z = residuals / np.sqrt(variances)
    tail = ndtr(-np.abs(z))
    return np.array([residuals, np.where(z < 0, tail, 1 - tail), np.where(z < 0, 1 - tail, tail)])


def _log_mean_exp(values: Array) -> Array:
    return np.asarray(logsumexp(values, axis=0) - np.log(len(values)))


def _smoothed(posterior: Posterior, residuals: Array, variances: Array) -> tuple[Array, ...]:
    if residuals.size > _SMOOTHED_AT_ONCE and residuals.shape[1] > 1:
        halves = zip(*(np.array_split(a, 2, axis=1) for a in (residuals, variances)), strict=True)
        results = [_smoothed(posterior, *half) for half in halves]
        return tuple(np.concatenate(pair, axis=-1) for pair in zip(*results, strict=True))
    densities = log_densities(residuals, variances)
    log_weights, k = smoothed_weights(posterior, densities, len(posterior.thetas) // len(densities))
    averages = np.einsum("qdn,dn->qn", _quantities(residuals, variances), np.exp(log_weights))
    return averages, logsumexp(log_weights + densities, axis=0), _log_mean_exp(densities), k


def _streamed(posterior: Posterior, draws: Indices) -> tuple[Array, ...]:
    """Weight the draws one at a time, then smooth only the points whose weights vary most.

    With this many observations, one of them hardly moves theta. The others' k is NaN.
    """

    def each[R](function: Callable[[Array, Array], R]) -> Iterator[R]:
        def one(draw: int) -> R:
            return function(*posterior.given_y(draw).leave_one_out())

        return chain.from_iterable(posterior.each(one, draws, "Leaving one out", 3, batch=1))

    reference = log_densities(*posterior.given_y(0).leave_one_out())

    def weighted(residuals: Array, variances: Array) -> Array:
        weights = np.exp(np.clip(reference - log_densities(residuals, variances), -200, 200))
        return np.vstack(
            [weights * _quantities(residuals, variances), weights, weights**2, 1 / weights]
        )

    means = np.asarray(sum(each(weighted))) / len(draws)
    averages, elpd, fitted = (
        means[:3] / means[3],
        reference - np.log(means[3]),
        reference + np.log(means[5]),
    )
    k, worst = np.full(len(elpd), np.nan), np.argsort(means[3] ** 2 / means[4])[:_MOST_SMOOTHED]
    normals = np.stack(
        list(each(lambda *both: np.array([values[worst] for values in both]))), axis=1
    )
    averages[:, worst], elpd[worst], fitted[worst], k[worst] = _smoothed(posterior, *normals)
    return averages, elpd, fitted, k


def leave_groups_out(posterior: Posterior, groups: Any, refits: int = REFITS) -> Scores:
    """Score each group by the joint density of its observations, given all other groups."""
    require_count(refits, "refits", least=0)
    codes, labels = pd.factorize(_group_labels(posterior, groups))
    if len(labels) < 2:
        raise InputError("There is only one group, so nothing is left to predict it from.")
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    densities = _group_densities(posterior, members)
    log_weights, k = smoothed_weights(posterior, densities)
    elpd, refitted = logsumexp(log_weights + densities, axis=0), np.zeros(len(k), bool)
    scores = Scores(np.asarray(labels), elpd, _log_mean_exp(densities), k, refitted, len(densities))
    _refits(posterior, scores, members.__getitem__, refits)
    return scores


def _group_densities(posterior: Posterior, members: list[Indices]) -> Array:
    """Return log p(group | the rest, theta) for each draw and group."""
    (distinct, index), large = (
        posterior.distinct,
        np.array(list(map(len, members))) > _LARGEST_BLOCK,
    )
    densities = np.empty((len(distinct), len(members)))
    if small := [members[group] for group in np.flatnonzero(~large)]:
        batches = posterior.each(
            lambda draw: posterior.given_y(draw).leave_out(small), distinct, "Leaving groups out", 3
        )
        densities[:, ~large] = list(chain.from_iterable(batches))
    for group in np.flatnonzero(large):
        rest, _ = without(posterior, members[group])
        densities[:, group] = posterior.log_likelihood[distinct] - rest.values(
            posterior.thetas[distinct]
        )
    return densities[index]


def _group_labels(posterior: Posterior, groups: Any) -> pd.Series:
    data, schema = posterior.data, posterior.model.schema
    if isinstance(groups, str) and groups in schema.names:
        return schema.decode(data.X)[groups]
    if isinstance(groups, str) and data.table is None:
        raise InputError(
            f"A saved fit holds only the model's columns, {schema.names}. "
            f"Pass the values of {groups!r} as an array."
        )
    if isinstance(groups, str) and data.table is not None:
        groups = select(data.table, groups)
    columns, _ = as_frame(groups)
    if columns.shape[1] != 1:
        raise InputError("groups must be one column of labels. Combine several into one first.")
    labels = columns.iloc[:, 0]
    if data.table is not None:
        require_same_order(data.table, groups, "groups")
    if len(labels) == data.offered:
        labels = labels.iloc[data.rows]
    if len(labels) != len(data.y):
        raise InputError(f"groups has {len(labels)} labels, but the fit has {len(data.y)} rows.")
    if (missing := is_missing(labels)).any():
        raise InputError(
            f"The group of row {labels.index[int(missing.argmax())]} is missing. Give it a label."
        )
    return labels


def _refits(
    posterior: Posterior, scores: Scores, rows_of: Callable[[int], Indices], most: int
) -> list[tuple[int, Array]]:
    """Mend the scores of doubtful units, worst first. Return each with draws from its refit."""
    doubtful, mended = np.flatnonzero(scores.doubtful), []
    for unit in doubtful[np.argsort(-scores.pareto_k[doubtful])][:most].tolist():
        if len(rows_of(unit)) == len(posterior.data.y):
            continue
        if result := refit(posterior, rows_of(unit), scores.pareto_k[unit]):
            again, scores.elpd[unit] = result
            scores.pareto_k[unit], scores.refitted[unit] = 0.0, True
            mended.append((unit, again.thetas[again.thinned(_REFIT_DRAWS)]))
    return mended
