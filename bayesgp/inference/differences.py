"""The gradient by finite differences, for the solvers that have none in closed form."""

from collections.abc import Callable

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.conditioned import Conditioned, Evaluated
from bayesgp.inference.pseudo_data import PseudoData
from bayesgp.model.model import Model
from bayesgp.model.parameters import Role

_RELATIVE_STEP = 1e-4
_PROBES = 32


def gradient_by_differences(
    conditioned: Evaluated, data_at: Callable[[Array], PseudoData], *, rough: bool
) -> Array:
    """Return the log likelihood's gradient in the free parameters, given theta's pseudo-data.

    A `rough` one is for steering only: its error would move a mode by a tenth of an sd at most.
    A mean function's parameters are left out, because α gives theirs with no more solves.
    """
    likelihood, theta = conditioned.likelihood, conditioned.theta
    above_floor = (conditioned.noise > 1e4 * likelihood.noise.floor(theta)).all()
    may_rescale = above_floor and not (likelihood.solver.grain and likelihood.solver.grain.tilt)
    steps, is_period = _steps(likelihood.model, theta)
    gradient = np.zeros_like(theta)

    def exact(step: Array) -> float:
        return Conditioned(likelihood, theta + step, data_at(theta + step)).log_likelihood

    quick: Callable[[Array], float] = exact
    here = conditioned.log_likelihood
    if rough and may_rescale and len(conditioned.b.mean) > 2 * _PROBES:
        quick = _with_coefficients_held(conditioned, data_at)
        here = quick(np.zeros_like(theta))
    # The likelihood is flat in a jump's place, apart from leaps.
    places = likelihood.model.free_slots(Role.PLACE)
    for slot in np.setdiff1d(likelihood.model.free, [*likelihood.model.signal_slots, *places]):
        step = np.where(np.arange(len(theta)) == slot, steps, 0)
        change = likelihood.linear.change_by_rescaling(conditioned.b, theta, step)
        if change is None or not may_rescale:
            one_sided = rough and above_floor and not is_period[slot]
            change = 5 * (quick(step / 5) - here) if one_sided else (exact(step) - exact(-step)) / 2
        gradient[slot] = change / steps[slot]
    return gradient


def gradient_through_linear_terms(conditioned: Evaluated) -> Array:
    """Return what a solver's own gradient lacks: that through the columns H of the linear terms.

    The gradient in H is αE[b]ᵀ − C⁻¹H·Cov[b], so this takes differences of H, and no more solves.
    """
    linear, theta, b = conditioned.likelihood.linear, conditioned.theta, conditioned.b
    gradient, model = np.zeros_like(theta), conditioned.likelihood.model
    if not linear.terms:
        return gradient
    by_H = np.outer(b.mean, conditioned.alpha) - b.root.T @ (
        b.root @ conditioned.factorisation.solved[:-1]
    )
    steps, start = _steps(model, theta)[0], linear.mean.size
    smooth = np.setdiff1d(model.free, np.array(model.free_slots(Role.PLACE), int))
    for term in linear.terms:
        (factor,) = term.factors
        own = by_H[start : (start := start + factor.rank(theta))]
        for slot in np.intersect1d(smooth, np.r_[term.amplitude, factor.slots]):
            for sign in (1, -1):
                moved = theta + sign * np.where(np.arange(len(theta)) == slot, steps, 0)
                # The number of harmonics may change with the step.
                H = factor.basis(conditioned.replicates.sites, moved).T[: len(own)]
                change = moved[term.amplitude] * np.vdot(H, own[: len(H)])
                gradient[slot] += sign * change / (2 * steps[slot])
    return gradient


def _steps(model: Model, theta: Array) -> tuple[Array, Array]:
    """Return a step for each element of theta, and which of them are periods."""
    steps, is_period = _RELATIVE_STEP * theta, np.zeros_like(theta)
    for parameter in model.parameters:
        if parameter.role is Role.CORRELATION:  # The likelihood is steep near ±1.
            steps[parameter.slots] = _RELATIVE_STEP * (1 + 1e-8 - theta[parameter.slots] ** 2)
        elif parameter.is_signed:
            steps[parameter.slots] = _RELATIVE_STEP
        elif parameter.role is Role.PERIOD:  # Its effect adds up over all the cycles.
            steps[parameter.slots] /= 1 + parameter.columns[0].span / theta[parameter.slots]
            is_period[parameter.slots] = 1
    return steps, is_period


def _with_coefficients_held(
    conditioned: Evaluated, data_at: Callable[[Array], PseudoData]
) -> Callable[[Array], float]:
    """Return E log p(y | b, theta + step), over a few draws of b from its posterior at theta.

    That has the likelihood's gradient (Fisher's identity), but asks the solver about those few
    vectors instead of the hundreds of columns that b may have.
    """
    likelihood, b, theta = conditioned.likelihood, conditioned.b, conditioned.theta
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(b.mean), _PROBES)) / _PROBES**0.5
    spread = b.root.T @ signs
    fitted = np.column_stack([spread, b.mean]).T @ conditioned.vectors[:-1]
    signal = conditioned.sites.z - conditioned.vectors[-1]

    def expected(step: Array) -> float:
        data = data_at(theta + step)
        sites = likelihood.replicates.collapse(data.means, data.squares, data.noise)
        R = np.vstack([fitted[:-1], sites.z - signal - fitted[-1]])
        solved = likelihood.solver.factorise(theta + step, sites.noise, R)
        return float(
            sites.log_ratio + data.log_ratio - (solved.log_determinant + solved.gram.trace()) / 2
        )

    return expected
