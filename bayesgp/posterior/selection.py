"""The draws that a result mixes: enough for a stated error, and more where they cost little.

The choice depends on the fit alone. Its costs are worked out from sizes, and never from a clock.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.errors import require_count
from bayesgp.model.parameters import Role
from bayesgp.posterior.balance import balanced, resampled, whitened
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.solvers.functional import Functional, values_at

ERROR = 0.05
"""The Monte Carlo error allowed in a mean, in posterior sds, if the draws were independent."""
_MOST_DRAWS = round(ERROR**-2)
"""Enough even where the draws hold all of the uncertainty."""

_FEWEST_DRAWS, _TRIAL_DRAWS, _TRIAL_ROWS = 20, 8, 32
_BEYOND = 0.05
"""How far past each column's end the trial looks, as a share of its range."""
_FREE_SECONDS, _TAIL_SECONDS = 0.04, 0.045
"""What is spent on more draws than the error needs, and on the posterior's tails."""
_FEWEST_FOR_TAILS, _MOST_ROWS_FOR_TAILS = 700, 50
_FEW_PARAMETERS = 4
"""With no more than this, evenly spread points are nearly a quadrature, and repay more time."""
_POOL = 4000


@dataclass(frozen=True)
class AtMost:
    """Asks for the fit's own choice of draws, but for no more than `count` or a `share` of them."""

    count: int
    share: float = 0.0

    def of(self, needed: int) -> int:
        """Return how many to take where a result would take `needed`."""
        return min(needed, max(self.count, int(self.share * needed)))


type Mixed = int | AtMost | None
"""So many evenly thinned draws, or the fit's own choice."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The numbers of some draws, in order, and their `weights` unless those are equal.

    If there are `thetas`, the numbers are places among those, which are not the fit's own draws.
    """

    draws: Indices
    weights: Array | None = None
    thetas: Array | None = None

    def __len__(self) -> int:
        return len(self.draws)

    @property
    def shares(self) -> Array:
        """Each draw's weight. They add up to one."""
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights

    def within(self, posterior: Posterior) -> Posterior:
        """Return the posterior whose draws these are."""
        if self.thetas is None:
            return posterior
        return replace(posterior, theta=self.thetas[None]).using(posterior.likelihood)

    def repeated(self, count: int, rng: np.random.Generator) -> Indices:
        """Return `count` draws, each as nearly as often as its weight asks."""
        if self.weights is None:
            return np.resize(rng.permutation(self.draws), count)
        order = rng.permutation(len(self))
        return self.draws[order[resampled(self.weights[order], count, rng.random())]]


def _thinned(posterior: Posterior, count: int) -> Selection:
    """Return at most `count` evenly spaced draws that predictions can use."""
    return Selection(evenly(posterior.complete, count))


def selected(posterior: Posterior, draws: Mixed = None) -> Selection:
    """Return the draws to mix."""
    if not isinstance(draws, AtMost | None):
        require_count(draws, "draws")
        return _thinned(posterior, draws)
    limit = draws or AtMost(_MOST_DRAWS)
    if count := posterior.record.mixed_draws:
        return _thinned(posterior, limit.of(count))
    memo = posterior.memo
    with one_blas_thread():
        if "draws needed" not in memo:
            memo["draws needed"] = _needed(posterior)
        key = "selection", limit.of(memo["draws needed"])
        if key not in memo:
            memo[key] = _chosen(posterior, key[1])
    selection: Selection = memo[key]
    return selection


def _needed(posterior: Posterior) -> int:
    free = max(_FEWEST_DRAWS, int(_FREE_SECONDS / (4 * _seconds(posterior) + 8e-5)))
    if len(posterior.complete) <= free:
        return free
    # F, an offset or a mean function can hold all of the uncertainty, and not only near the data.
    if posterior.latent is not None or posterior.surroundings or posterior.model.mean.signal:
        return _MOST_DRAWS
    # So can a jump's place and a period, where no trial looks.
    if posterior.model.free_slots(Role.PLACE, Role.PERIOD):
        return _MOST_DRAWS
    if len(posterior.model.free) <= _FEW_PARAMETERS and _points_for_tails(posterior):
        return _MOST_DRAWS
    return min(max(free, int(np.ceil(_MOST_DRAWS * _share_between(posterior)))), _MOST_DRAWS)


def _seconds(posterior: Posterior) -> float:
    """Return a rough time for one value of the likelihood, Python's share included."""
    likelihood = posterior.likelihood
    overhead = 1e-5 + 1.2e-5 * len(posterior.model.covariance.factors)
    is_batched = likelihood.solver.name == "dense" and not likelihood.linear.terms
    return likelihood.solver.seconds + overhead * (1 if is_batched else 4)


def _share_between(posterior: Posterior) -> float:
    """Return the share of f's variance that differs between draws, in the data or just beyond."""
    model, sites = posterior.model, posterior.likelihood.replicates.sites
    columns = model.schema.columns
    places = [place for place in model.function_places if columns[place].kind != "label"]
    beyond = sites[sites[:, places].argmax(axis=0)]
    beyond[range(len(places)), places] += [_BEYOND * columns[place].span for place in places]
    points = np.vstack([beyond, evenly(sites, _TRIAL_ROWS)])
    values = Functional((values_at(points, model.covariance, model.mean),), len(points))

    def moments(draw: int) -> Array:
        conditional = posterior.given_y(draw).conditional(values)
        return np.array([conditional.mean, np.sqrt(conditional.variance)])

    drawn = np.array(posterior.likelihood.map(moments, posterior.thinned(_TRIAL_DRAWS).tolist()))
    between = drawn.var(axis=0, ddof=1)
    total = between[0] + (drawn[:, 1] ** 2).mean(axis=0)
    shares = between.sum(axis=0) / np.maximum(total, 1e-300)
    return float(max(part.mean() for part in np.split(shares, [len(beyond)]) if len(part)))


def _chosen(posterior: Posterior, count: int) -> Selection:
    # A user's offset at new rows depends on variables that cannot all be balanced, and
    # balancing takes results to be smooth in theta, which a jump's are not.
    has_jump = posterior.model.free_slots(Role.PLACE)
    if len(posterior.complete) <= count or posterior.surroundings or has_jump:
        return _thinned(posterior, count)
    if more := _points_for_tails(posterior):
        return _with_tails(posterior, count, more)
    return balanced_draws(posterior, count, with_latent=posterior.latent is not None)


def balanced_draws(posterior: Posterior, count: int, with_latent: bool = False) -> Selection:
    """Return about `count` of the fit's own draws, weighted to stand for theta, and maybe F."""
    usable = posterior.complete if with_latent else np.arange(len(posterior.thetas))
    places = evenly(np.arange(len(usable)), _POOL)
    thetas = posterior.thetas[usable[places]]
    points = coordinates(posterior, thetas)
    if with_latent and posterior.latent is not None:
        F = evenly(posterior.latent.reshape(len(usable), -1).T, 2 * _TRIAL_ROWS).T[places]
        points = np.hstack([points, (F - F.mean(axis=0)) / np.maximum(F.std(axis=0), 1e-300)])
    with one_blas_thread():
        picked, weights = balanced(
            points, np.full(len(places), 1 / len(places)), _sizes(posterior, thetas), count
        )
    return Selection(usable[places[picked]], weights)


def _points_for_tails(posterior: Posterior) -> int:
    """Return how many more points to weigh: none unless the rows are few and the density exact."""
    record, count = posterior.record, int(_TAIL_SECONDS / _seconds(posterior))
    count *= 2 if len(posterior.model.free) <= _FEW_PARAMETERS else 1
    is_exact = posterior.latent is None and not (posterior.cavities or record.approximation)
    is_sound = record.sampler != "external" and not record.shortfalls
    is_small = len(posterior.data.y) <= _MOST_ROWS_FOR_TAILS and count >= _FEWEST_FOR_TAILS
    # A mean function may be undefined, or explode, where no draw went.
    return count if is_exact and is_sound and is_small and not posterior.model.mean.signal else 0


def _with_tails(posterior: Posterior, count: int, more: int) -> Selection:
    from bayesgp.posterior.tails import with_tails

    if "tails" not in posterior.memo:
        posterior.memo["tails"] = with_tails(posterior, partial(_sizes, posterior), more)
    thetas, weights, sizes = posterior.memo["tails"]
    points = coordinates(posterior, thetas, weights)
    picked, weights = balanced(points, weights, sizes, count, reach=0.5)
    return Selection(np.arange(len(picked)), weights, thetas[picked])


def coordinates(posterior: Posterior, thetas: Array, weights: Array | None = None) -> Array:
    """Return the free parameters, or the logarithms of positive ones, whitened."""
    free = posterior.model.free
    values, is_positive = thetas[:, free], ~posterior.model.signed[free]
    values[:, is_positive] = np.log(np.maximum(values[:, is_positive], 1e-300))
    return whitened(values, np.full(len(values), 1 / len(values)) if weights is None else weights)


def _sizes(posterior: Posterior, thetas: Array) -> Array:
    """Return roughly the variance of a new observation far from the data."""
    noise = replace(posterior.likelihood.noise, basis=None)
    return np.asarray(noise.signal_variance(thetas) + noise.learnt(thetas))[:, 0] + 1e-300
