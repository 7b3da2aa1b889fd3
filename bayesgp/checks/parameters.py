"""Findings about the draws of the parameters."""

from collections.abc import Iterator

import numpy as np

from bayesgp.arrays import Array
from bayesgp.checks.findings import Finding, severity
from bayesgp.checks.remedies import as_code, without_prior
from bayesgp.data.columns import Column
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.model.kernels import Radial
from bayesgp.model.model import Model
from bayesgp.model.noise import VARIANCE_POWER
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Prior
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.quantity import Quantity

LEAST_MODE_SHARE = 0.02
BEYOND_RANGE = 2.0
"""A lengthscale this many times its column's range leaves a nearly straight line."""
MINOR_SHARE = 0.01
_MOST_SITES_FOR_SHARES = 2000
CONFLICT = 3.0
_MOST_OF_THE_VARIANCE = 0.5
_FEW_VALUES = 8


def _spoken(model: Model, slot: int) -> tuple[str, float]:
    """Return the name to use for an element of theta, and its power: the noise is an sd."""
    if model.noise and model.noise_parameter and slot == model.noise_parameter.start:
        return "noise_sd", VARIANCE_POWER[model.noise.quantity] / 2
    return model.labels[slot], 1.0


def convergence(posterior: Posterior) -> Iterator[Finding]:
    """Report a failed self-check, and the convergence criteria that the draws fail."""
    outcome = posterior.record.approximation
    inexact = outcome.shortfalls if outcome else []
    if inexact:
        message = f"The self-check failed: {'; '.join(inexact)}."
        yield Finding("approximation_failed", "error", message, posterior.record.remedy)
    if failed := [reason for reason in posterior.record.shortfalls if reason not in inexact]:
        yield Finding(
            "not_converged",
            "error",
            f"The sampler did not converge: {'; '.join(failed)}.",
            posterior.record.convergence_remedy,
        )


def modes(posterior: Posterior) -> Iterator[Finding]:
    """Report separate explanations of the data, and the parameter that tells them apart."""
    labels = posterior.statistics.get("mode", np.zeros(1)).ravel().astype(int)
    shares = np.bincount(labels) / len(labels)
    heavy = [mode for mode in np.argsort(-shares) if shares[mode] >= LEAST_MODE_SHARE]
    if len(heavy) < 2:
        return
    model = posterior.model
    u = Hyperprior(model).unconstrained(posterior.thetas)
    first, second = (u[labels == mode] for mode in heavy[:2])
    gaps = np.abs(first.mean(axis=0) - second.mean(axis=0)) / (
        first.std(axis=0) + second.std(axis=0)
    )
    slot = model.free[gaps.argmax()]
    name, power = _spoken(model, slot)
    values = posterior.thetas[:, slot] ** power
    places = (f"{np.median(values[labels == m]):.3g} ({shares[m]:.0%})" for m in heavy)
    yield Finding(
        "several_modes",
        "note",
        f"The data allow {len(heavy)} separate explanations, with {name} near "
        f"{' or '.join(places)}. Predictions weigh them all; a parameter's mean describes none.",
        "If you know which is right, say so with a prior such as bg.between(low, high).",
    )


def _lengthscales(posterior: Posterior) -> Iterator[tuple[int, Column, float]]:
    """Yield each lengthscale's place in theta, its column, and the spacing of points along it."""
    for factor in posterior.model.covariance.factors:
        if isinstance(kernel := factor.kernel, Radial):
            seen = kernel.as_seen(factor.columns)
            columns = (
                seen if kernel.per_column("lengthscale") else [max(seen, key=lambda c: c.span)]
            )
            for slot, column in enumerate(columns, start=factor.slots.start):
                scattered = column.span * len(posterior.data.y) ** (-1 / len(factor.columns)) / 8
                if not column.is_constant:
                    yield slot, column, column.gap if len(factor.columns) == 1 else scattered


def imitates_noise(posterior: Posterior) -> bool:
    """Say whether some lengthscale reaches hardly further than from one point to the next."""
    medians = np.median(posterior.thetas, axis=0)
    return any(medians[slot] < 3 * spacing for slot, _, spacing in _lengthscales(posterior))


def _dominates(posterior: Posterior, slot: int, theta: Array) -> bool:
    """Say whether the terms that have a lengthscale hold most of the response's variance."""
    variance = sum(
        theta[term.amplitude] ** 2
        for term in posterior.model.covariance.terms
        if any(factor.slots.start <= slot < factor.slots.stop for factor in term.factors)
    )
    return bool(variance > _MOST_OF_THE_VARIANCE * posterior.model.scale.sd**2)


def lengthscales(posterior: Posterior) -> Iterator[Finding]:
    """Report lengthscales that the data are too sparse to resolve."""
    medians, labels = np.median(posterior.thetas, axis=0), posterior.model.labels
    for slot, column, spacing in _lengthscales(posterior):
        if medians[slot] < spacing:
            yield Finding(
                "lengthscale_below_spacing",
                severity(column.distinct > _FEW_VALUES and _dominates(posterior, slot, medians)),
                f"{labels[slot]} is about {medians[slot]:.3g}, below the spacing of the data along "
                f"{column.name!r} ({spacing:.3g}). That term looks like noise, and says little "
                "about what lies between the points.",
                "Collect closer points, or rule out such lengthscales with bg.between(low, high).",
            )


def minor_inputs(posterior: Posterior) -> Iterator[Finding]:
    """Name the inputs that the function all but ignores, if a long lengthscale hints at any."""
    medians, whole = np.median(posterior.thetas, axis=0), Quantity(posterior)
    is_long = (medians[slot] > BEYOND_RANGE * c.span for slot, c, _ in _lengthscales(posterior))
    is_quick = len(posterior.likelihood.replicates.sites) <= _MOST_SITES_FOR_SHARES
    if len(whole.columns) < 2 or not is_quick or not any(is_long):
        return
    from bayesgp.prediction.importance import importance

    shares = importance(whole)
    if names := list(shares.index[shares["total"] < MINOR_SHARE]):
        yield Finding(
            "minor_inputs",
            "note",
            f"{', '.join(map(repr, names))} {'each seem' if names[1:] else 'seems'} to account "
            f"for under {MINOR_SHARE:.0%} of how the function varies, interactions included.",
            "Nothing is needed. fit.importance() gives every input's share.",
        )


def priors(posterior: Posterior) -> Iterator[Finding]:
    """Compare each parameter's posterior with its prior, on the sampler's scale."""
    model = posterior.model
    if not len(model.free) or len(posterior.thetas) < 50:
        return
    prior = Hyperprior(model)
    u = prior.unconstrained(posterior.thetas)
    shift, kept = (u.mean(axis=0) - prior.centre) / prior.spread, u.std(axis=0) / prior.spread
    # If theta came from its prior, the shift has variance 1 − kept².
    surprise = np.abs(shift) / np.sqrt(np.maximum(1 - kept**2, 0.25))
    # How many posterior sds the prior moves the answer. A surprise alone is harmless.
    pull = np.abs(prior.slopes(u)[1].mean(axis=0)) * u.std(axis=0)
    medians: Array = np.median(posterior.thetas, axis=0)
    off = [
        slot
        for slot, column, _ in _lengthscales(posterior)
        if medians[slot] > BEYOND_RANGE * column.span
    ]
    considered = ~model.signed[model.free] | np.isin(model.free, model.signal_slots)
    conflict = (
        considered
        & (surprise > CONFLICT)
        & (pull > 0.8)
        & ~(np.isin(model.free, off) & (shift > 0))
    )
    for place in np.flatnonzero(conflict):
        yield from _conflict(model, model.free[place], shift[place], medians)
    if model.asked.kernel is None:  # Nobody asked for these, or would report them.
        minor = [p.start for p in model.parameters if p.role in (Role.SHAPE, Role.FAMILY)]
        considered &= ~np.isin(model.free, minor)
    if names := [
        _spoken(model, slot)[0]
        for slot in model.free[considered & (kept > 0.8) & (np.abs(shift) < 0.5)]
    ]:
        yield Finding(
            "not_informed",
            "note",
            f"The data say little about {', '.join(names)}: the posterior is close to the prior.",
            "Do not report such a value as a result. If it matters, set its prior with care.",
        )


def _conflict(model: Model, slot: int, shift: float, medians: Array) -> Iterator[Finding]:
    """Describe a prior that holds a parameter back.

    A default prior claims nothing, and whatever harm it does shows in the other checks.
    """
    (name, power), prior = _spoken(model, slot), model.settings[slot]
    assert isinstance(prior, Prior)
    mended = without_prior(model.written, prior)
    is_users = without_prior(model.asked, prior) != model.asked
    advice = "If you will report this parameter, give it a wider prior with bg.between(low, high)."
    if is_users:
        advice = "Check that the prior is in the data's units. Widen it, or take the default:"
    elif slot in model.signal_slots:
        advice = "Check that the prior is in the data's units, then widen or move it."
    elif slot in model.observation_slots and shift * power < 0:
        return  # Less noise than a default allows, or a power near zero, asks nothing of the user.
    yield Finding(
        "prior_data_conflict",
        severity(is_users or slot in model.signal_slots),
        f"The data want {name} {'higher' if shift * power > 0 else 'lower'} than its prior allows, "
        f"and the prior holds it at about {medians[slot] ** power:.3g}.",
        advice,
        as_code(mended) if is_users else "",
    )
