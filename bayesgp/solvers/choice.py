"""Which solver runs, and whether the job fits in memory."""

from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance, Term
from bayesgp.model.model import Model
from bayesgp.model.priors import Prior
from bayesgp.runtime.memory import fits_in_memory, require_memory
from bayesgp.solvers.base import Solver
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.replicates import Replicates
from bayesgp.solvers.statespace.form import Form, split
from bayesgp.solvers.vecchia.grain import Grain

SOLVERS = ("auto", "dense", "statespace", "vecchia")
EXACT = "exact"
"""Stands in for "auto" where no self-check would follow."""

CAP_REMEDY = 'Use solver="dense", or keep the Periodic lengthscale longer with its prior.'

_STATESPACE_TAKES = (
    "The state-space solver takes sums of Matérn, Trend and Oscillator kernels on one column, each "
    "alone or times one Periodic, Linear, Step, Group or Coregion kernel, and of lone Periodic, "
    "Linear, Step and few-level Group kernels."
)
PRACTICAL_DENSE = 3000
"""The most sites on which the dense solver samples within minutes."""
_PRACTICAL_SECONDS, _VECCHIA_POINT = 0.05, 1e-5
"""A factorisation that is quick in all, and the Vecchia solver's time for each site."""
_LESS = "Fit fewer rows, or use fewer cores."
_START_UP = 5e-4
"""Loading Numba's compiled code, as seconds for each factorisation of a typical fit."""


@dataclass(frozen=True)
class _StatePlan:
    """How a model splits into state-space terms along one column, and linear terms."""

    states: Covariance
    time: int
    seconds: float
    bytes: int
    is_practical: bool
    """It is not if a curve for each of many labels stands beside a common one, on many rows."""


def choose_solver(name: str | Grain, model: Model, replicates: Replicates, cores: int) -> Solver:
    """Prepare the solver called `name`, or the Vecchia solver at a grain.

    "auto" takes the fastest exact one, unless none is practical. Terms that are not in the
    solver's own covariance are linear terms.
    """
    if isinstance(name, Grain):
        return _vecchia(name, model, replicates, cores)
    if name not in (*SOLVERS, EXACT):
        raise InputError(f"solver must be one of {SOLVERS}, not {name!r}.")
    sites, n = replicates.sites, len(replicates.sites)
    plan = _plan_states(model, n, cores)
    if name in ("auto", EXACT):
        fastest = _automatic(model, plan, n, cores)
        name = "dense" if (name, fastest) == (EXACT, "vecchia") else fastest
    if name == "vecchia":
        return _vecchia(Grain.at(None, _typical(model), n), model, replicates, cores)
    if name == "dense":
        remedy = (
            'Use fewer rows, or fit with solver="vecchia", an approximation that checks itself.'
            if isinstance(plan, str)
            else 'Use solver="statespace", which is exact and needs far less.'
        )
        needed = Dense.bytes_needed(model.covariance, n, cores)
        require_memory(needed, f"The dense solver on {n:,} distinct inputs", remedy)
        return Dense(model.covariance, sites)
    if isinstance(plan, str):
        raise InputError(f'{plan} {_STATESPACE_TAKES} Use solver="dense" or "auto".')
    from bayesgp.solvers.statespace.solver import StateSpace

    require_memory(plan.bytes, f"The state-space solver on {n:,} rows", _LESS)
    return StateSpace(plan.states, sites, plan.time, plan.seconds)


def dense_is_affordable(model: Model, n: int, cores: int, most: float) -> bool:
    """Say whether n sites are at `most` that many, and the dense solver fits in memory."""
    return n <= most and fits_in_memory(Dense.bytes_needed(model.covariance, n, cores))


def has_state_form(model: Model) -> bool:
    """Say whether the state-space solver can take a model."""
    return not isinstance(_plan_states(model, 1, 1), str)


def state_seconds(model: Model, n: int) -> float:
    """Return a rough time for one pass of the state-space solver: endless if it cannot run."""
    plan = _plan_states(model, n, 1)
    return np.inf if isinstance(plan, str) else plan.seconds


def _automatic(model: Model, plan: _StatePlan | str, n: int, cores: int) -> str:
    p = len(model.free)
    if isinstance(plan, str) or (p and not plan.is_practical and n > PRACTICAL_DENSE):
        # With nothing to sample, a few factorisations are practical at any size that fits.
        practical = dense_is_affordable(model, n, cores, PRACTICAL_DENSE if p else np.inf)
        return "dense" if practical or beyond_cap(_linear(model), _typical(model)) else "vecchia"
    # A fit takes about p/40 gradients a draw, each p + 1 passes here and three when dense.
    per_draw = plan.seconds * (1 + p / 40 * (p + 1)) + _START_UP
    dense_per_draw = Dense.cost(model.covariance, n) * (1 + p / 40 * 3)
    # The dense solver has no cap on harmonics, which is worth some time if it may be needed.
    risky = n <= PRACTICAL_DENSE and _may_reach_cap(model)
    dense = (dense_per_draw <= per_draw or risky) and dense_is_affordable(model, n, cores, np.inf)
    return "dense" if dense else "statespace"


def _vecchia(grain: Grain, model: Model, replicates: Replicates, cores: int) -> Solver:
    from bayesgp.solvers.vecchia.solver import Vecchia

    theta, n = np.array(grain.theta), len(replicates.sites)
    linear = _linear(model)
    if reason := beyond_cap(linear, theta):
        raise InputError(f"{reason} {CAP_REMEDY}")
    columns = model.mean.size + 1 + sum(factor.rank(theta) for factor in linear.factors)
    needed = 8 * n * (40 + cores * (3 * grain.pivots + 4 * columns) + 3 * grain.rank)
    require_memory(needed, f"The Vecchia solver on {n:,} distinct inputs", _LESS)
    nothing = np.zeros(len(replicates.cells))
    noise = replicates.collapse(nothing, nothing, model.noise_at(replicates.cells).floored(theta))
    others = Covariance(tuple(term for term in model.covariance.terms if not _is_linear(term)))
    if grain.rank:
        from bayesgp.solvers.vecchia.cells import Cells

        return Cells(others, replicates.sites, noise.noise, grain, cores)
    return Vecchia(others, replicates.sites, noise.noise, grain, cores)


def _typical(model: Model) -> Array:
    """Return a theta at the priors' centres, or else on the data's own scale."""
    return np.array(
        [
            _prior_point(setting, 0, column.span / 5 or 1 if column else 1)
            for parameter in model.parameters
            for setting, column in zip(
                parameter.settings, chain(parameter.columns, repeat(None)), strict=False
            )
        ]
    )


def _is_linear(term: Term) -> bool:
    return len(term.factors) == 1 and term.factors[0].has_basis


def _linear(model: Model) -> Covariance:
    return model.covariance.only(filter(_is_linear, model.covariance.terms))


def _with_states(covariance: Covariance) -> Covariance:
    """Return the terms that would need a state. A level for each of their groups takes just one."""
    others = covariance.only(term for term in covariance.terms if not _is_linear(term))
    levels = [t for t in covariance.terms if covariance.only([t]).groups == others.groups != ()]
    return covariance.only([*others.terms, *levels])


def _plan_states(model: Model, n: int, cores: int) -> _StatePlan | str:
    """Return the plan, or the reason that there is none."""
    theta, states = _typical(model), _with_states(model.covariance)
    if reason := beyond_cap(model.covariance, theta):
        return reason
    times, size, bases = set(), 0, []
    for term in states.terms:
        if not (factors := split(term, states.groups)):
            return f"The term {term.name!r} has no state-space form."
        size += factors.size(theta)
        times |= set(factors.markov.places if factors.markov else ())
        bases += [factors.basis] if factors.basis else []
    if len(times) > 1:
        return "The Matérn terms are on different columns."
    linear = [term.factors[0] for term in model.covariance.terms if term not in states.terms]
    columns = model.mean.size + 1 + sum(factor.rank(theta) for factor in linear)
    terms = max(1, len(states.terms))
    per_point = 1e-8 * terms + 6e-10 * size * (size + columns) + 1.2e-8 * size * bool(bases)
    per_point += 3e-9 * columns + 2e-11 * columns**2
    needed = 8 * n * (20 + cores * (2 * size + 4 * columns + 8))
    seconds = 2.5e-5 * (1 + terms) + 7e-5 * len(bases) + n * per_point
    copies_labels = any(basis.kernel.separates for basis in bases)
    is_practical = not copies_labels or per_point < _VECCHIA_POINT or seconds < _PRACTICAL_SECONDS
    return _StatePlan(states, min(times, default=0), seconds, needed, is_practical)


def _may_reach_cap(model: Model) -> bool:
    """Say whether the priors allow more basis functions than there can be, as far as is known."""
    theta = np.array([_prior_point(setting, -4, unknown=1e-3) for setting in model.settings])
    return beyond_cap(model.covariance, theta) is not None


def beyond_cap(covariance: Covariance, theta: Array) -> str | None:
    """Return the reason, if there would be too many harmonics or states at `theta`."""
    try:
        for factor in (factor for factor in covariance.factors if factor.has_basis):
            factor.rank(theta)
        states = _with_states(covariance)
        if all(split(term, states.groups) for term in states.terms):
            Form(states, theta)
    except np.linalg.LinAlgError as error:
        return str(error)
    return None


def _prior_point(setting: Prior | float, sds: float, unknown: float = 1.0) -> float:
    """Return a fixed value, or a point of a log-normal prior, or for other priors `unknown`."""
    if not isinstance(setting, Prior):
        return setting
    keywords = dict(setting.keywords)
    if setting.distribution == "Uniform":
        low, high = keywords.get("lower", 0.0), keywords.get("upper", 1.0)
        return low + (high - low) * max(0.5 + sds / 8, 1e-3)
    if setting.distribution == "Normal":
        return keywords.get("mu", 0.0)
    if setting.distribution != "LogNormal" or "sigma" not in keywords:
        return unknown
    return float(np.exp(keywords.get("mu", 0) + sds * keywords["sigma"]))
