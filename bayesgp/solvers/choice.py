"""Which solver runs, and whether the job fits in memory."""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance, Term
from bayesgp.model.priors import Prior
from bayesgp.model.resolved import Model
from bayesgp.solvers.base import Solver
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.memory import fits_in_memory, require_memory
from bayesgp.solvers.statespace.form import Form, split

SOLVERS = ("auto", "dense", "statespace")

CAP_REMEDY = 'Use solver="dense", or keep the Periodic lengthscale longer with its prior.'

_STATESPACE_TAKES = (
    "The state-space solver takes sums of Matérn kernels on one column, each alone or times a "
    "Periodic or Linear kernel, and of lone Periodic, Linear and few-level Group kernels."
)
_PRACTICAL_DENSE = 3000
_START_UP = 5e-4
"""Loading Numba's compiled code, as seconds for each factorisation of a typical fit."""


@dataclass(frozen=True)
class _StatePlan:
    """How a model splits into state-space terms along one column, and linear terms."""

    states: Covariance
    time: int
    seconds: float
    bytes: int


def choose_solver(name: str, model: Model, sites: Array, cores: int) -> Solver:
    """Prepare the solver called `name`, or the fastest exact one for "auto".

    Terms that are not in the solver's own covariance are linear terms.
    """
    if name not in SOLVERS:
        raise InputError(f"solver must be one of {SOLVERS}, not {name!r}.")
    n, plan = len(sites), _plan_states(model, len(sites), cores)
    dense_bytes = Dense.bytes_needed(model.covariance, n, cores)
    if isinstance(plan, str):
        if name == "statespace":
            raise InputError(f'{plan} {_STATESPACE_TAKES} Use solver="dense" or "auto".')
        remedy = f"Fit fewer rows, or round the inputs so that they repeat. {_STATESPACE_TAKES}"
    else:
        remedy = 'Use solver="statespace", which is exact and needs far less.'
        # A fit takes about p/40 gradients a draw, each 2p + 1 passes here and three when dense.
        p = len(model.free)
        per_draw = plan.seconds * (1 + p / 40 * (2 * p + 1)) + _START_UP
        dense_per_draw = Dense.cost(model.covariance, n) * (1 + p / 40 * 3)
        # The dense solver has no cap on harmonics, which is worth some time if it may be needed.
        risky = n <= _PRACTICAL_DENSE and _may_reach_cap(model)
        better = (per_draw < dense_per_draw and not risky) or not fits_in_memory(dense_bytes)
        if name == "statespace" or (name == "auto" and better):
            from bayesgp.solvers.statespace.solver import StateSpace

            require_memory(
                plan.bytes,
                f"The state-space solver on {n:,} rows",
                "Fit fewer rows, or use fewer cores.",
            )
            return StateSpace(plan.states, sites, plan.time, plan.seconds)
    require_memory(dense_bytes, f"The dense solver on {n:,} distinct inputs", remedy)
    return Dense(model.covariance, sites)


def _is_linear(term: Term) -> bool:
    return len(term.factors) == 1 and term.factors[0].has_basis


def _plan_states(model: Model, n: int, cores: int) -> _StatePlan | str:
    """Return the plan, or the reason that there is none."""
    theta = np.array([_prior_point(setting, 0) for setting in model.settings])
    states, times, size, columns = [], set(), 0, model.mean.size + 1
    if reason := beyond_cap(model.covariance, theta):
        return reason
    for term in model.covariance.terms:
        if _is_linear(term):
            columns += term.factors[0].rank(theta)
        elif factors := split(term):
            matern, basis = factors
            size += int(matern.kernel.smoothness + 1) * (basis.rank(theta) if basis else 1)
            states.append(term)
            times.add(matern.places[0])
        else:
            return f"The term {term.name!r} has no state-space form."
    if len(times) > 1:
        return "The Matérn terms are on different columns."
    per_point = 1e-8 + 6e-10 * size * (size + columns) + 3e-9 * columns + 2e-11 * columns**2
    needed = 8 * n * (20 + cores * (2 * size + 4 * columns + 8))
    return _StatePlan(
        Covariance(tuple(states)), min(times, default=0), 5e-5 + n * per_point, needed
    )


def _may_reach_cap(model: Model) -> bool:
    """Say whether the priors allow more basis functions than there can be, as far as is known."""
    theta = np.array([_prior_point(setting, -4, unknown=1e-3) for setting in model.settings])
    return beyond_cap(model.covariance, theta) is not None


def beyond_cap(covariance: Covariance, theta: Array) -> str | None:
    """Return the reason, if there would be too many harmonics or states at `theta`."""
    try:
        for factor in (factor for factor in covariance.factors if factor.has_basis):
            factor.rank(theta)
        Form(covariance.only(filter(split, covariance.terms)), theta)
    except np.linalg.LinAlgError as error:
        return str(error)
    return None


def _prior_point(setting: Prior | float, sds: float, unknown: float = 1.0) -> float:
    """Return a fixed value, or a point of a log-normal prior, or for other priors `unknown`."""
    if not isinstance(setting, Prior):
        return setting
    keywords = dict(setting.keywords)
    if setting.distribution != "LogNormal" or "sigma" not in keywords:
        return unknown
    return float(np.exp(keywords.get("mu", 0) + sds * keywords["sigma"]))
