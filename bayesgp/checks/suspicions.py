"""Cheap signs of what a model may lack, each with the change that would mend it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from bayesgp.arrays import Array
from bayesgp.checks.remedies import with_term
from bayesgp.checks.residuals import size_changes
from bayesgp.checks.scores import LeaveOneOut
from bayesgp.choosing.cycles import calendar_cycles, other_cycles
from bayesgp.choosing.parts import Cycle
from bayesgp.choosing.survey import Survey
from bayesgp.data.spacing import Spacing
from bayesgp.model.families import Bernoulli, Family, NegativeBinomial, Normal
from bayesgp.model.kernels import Elementary, Group, Matern52, Periodic, Radial, Trend
from bayesgp.model.priors import between
from bayesgp.model.specification import Specification
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import series_spacing

_WORTH_A_TRIAL = 0.02
"""A p-value. The trial, and not this test, guards against false alarms."""
_MOST_HARMONICS = 6
_MOST_CURVES = 2
_CROWDED = 0.25
"""Half of a column's values lie within this share of its range from one end."""
_ONE_OF_MANY = 7.0
_SMALL_COUNT = 20
_LEAST_DRIFT = 0.4
"""The correlation of y with time."""


@dataclass(frozen=True)
class Suspicion:
    """A finding's `code`, `fault` and `advice`, if the model that `mend` makes proves better.

    `price` is the log evidence that it has to gain.
    """

    code: str
    fault: str
    advice: str
    mend: Callable[[Specification], Specification]
    price: float = 2.5


def suspicions(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Suspicion]:
    """Yield what is worth a trial. Missing terms come first, since they can mimic the rest."""
    model = posterior.model
    columns = [model.schema.columns[place] for place in model.function_places]
    numbers = tuple(c.name for c in columns if not c.levels and not c.is_constant)
    survey = Survey(
        model.schema, posterior.data, numbers, tuple(c.name for c in columns if c.levels)
    )
    if spacing := series_spacing(posterior):
        name = spacing.column.name
        calendar, others = _missing_cycles(posterior, survey.values(name), spacing)
        yield from (_cycle(name, cycle, f"each {cycle.name}") for cycle in calendar)
        yield from _trend(posterior, survey, name)
        for cycle in others[:1]:
            yield replace(_cycle(name, cycle, f"of about {cycle.period:.4g}"), price=_ONE_OF_MANY)
    yield from _curves(posterior, survey, loo)
    yield from _families(posterior, survey, loo)
    yield from _warps(posterior, survey, loo)


def _missing_cycles(posterior: Posterior, t: Array, spacing: Spacing) -> tuple[list[Cycle], ...]:
    """Return the calendar's cycles, and then any others, that show and that the model lacks."""
    name, theta = spacing.column.name, np.median(posterior.thetas, axis=0)
    z = posterior.likelihood.on_link
    periods = [
        theta[factor.slots][factor.kernel.shape.index("period")]
        for factor in posterior.model.covariance.factors
        if "period" in factor.kernel.shape and factor.columns[0].name == name
    ]
    known = [Cycle("cycle", period, _MOST_HARMONICS, 1.02) for period in periods]
    calendar = [
        cycle
        for cycle in calendar_cycles(spacing)
        if not np.isclose(cycle.period, periods, rtol=0.02).any() and _recurs(cycle.period, t, z)
    ]
    return calendar, other_cycles(spacing, t, z, known + calendar)


def _cycle(name: str, cycle: Cycle, length: str) -> Suspicion:
    ends = (float(f"{cycle.period * cycle.doubt**side:.5g}") for side in (-1, 1))
    period = between(*ends) if cycle.doubt > 1 else cycle.period
    term = Periodic(name, period=period, harmonics=min(cycle.harmonics, _MOST_HARMONICS))
    return Suspicion(
        "missed_cycle",
        f"The data have a cycle {length} along {name!r}, which the model lacks.",
        "Add a periodic term",
        partial(with_term, term=term),
    )


def _recurs(period: float, t: Array, z: Array) -> bool:
    """Say whether a cycle's first two harmonics show in z, or in its trendless changes."""
    t, z = t[t.argsort()], z[t.argsort()]
    waves = np.exp(2j * np.pi / period * np.outer(t - t[0], [1, 2])).view(float)
    return min(_p_value(waves, z), _p_value(np.diff(waves, axis=0), np.diff(z))) < _WORTH_A_TRIAL


def _p_value(design: Array, values: Array) -> float:
    """Return that of the F test for a regression on `design`, beside a constant."""
    design, values = design - design.mean(axis=0), values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-6)
    fitted, spare = design @ coefficients, len(values) - rank - 1
    if not (rank and spare > 0 and fitted.any()):
        return 1.0
    left = max(float(np.sum((values - fitted) ** 2)), 1e-12 * float(values @ values))
    return float(stats.f.sf(fitted @ fitted / rank / (left / spare), rank, spare))


def _trend(posterior: Posterior, survey: Survey, name: str) -> Iterator[Suspicion]:
    t, z = survey.values(name), posterior.likelihood.on_link
    has_one = any(isinstance(leaf, Trend) for leaf in posterior.model.kernel.leaves())
    if not has_one and np.ptp(z) and abs(np.corrcoef(t, z)[0, 1]) > _LEAST_DRIFT:
        yield Suspicion(
            "missed_trend",
            f"The data have a trend along {name!r}, which this model does not carry forward.",
            "Add a trend",
            partial(with_term, term=Trend(name)),
        )


def _curves(posterior: Posterior, survey: Survey, loo: LeaveOneOut) -> Iterator[Suspicion]:
    """Look for residuals whose slope along a number differs between labels."""
    terms = posterior.model.covariance.terms
    joined = [{c.name for factor in term.factors for c in factor.columns} for term in terms]
    tests = [
        (_slopes_differ(survey.values(label), survey.values(name), loo.z), label, name)
        for label in survey.labels
        for name in survey.numbers
        if not any({label, name} <= names for names in joined)
    ]
    for p_value, label, name in sorted(tests)[:_MOST_CURVES]:
        if p_value < _WORTH_A_TRIAL:
            yield Suspicion(
                "missed_interaction",
                f"The effect of {name!r} differs with {label!r}, but the model gives every label "
                "the same.",
                "Give each label a curve of its own",
                partial(with_term, term=Matern52(name) * Group(label)),
            )


def _slopes_differ(labels: Array, x: Array, z: Array) -> float:
    """Return the p-value of a separate slope and bend for each label, on the ranks of x."""
    codes, left, freedom = labels.astype(int), np.clip(z, -4, 4), 0
    ranks, basis, total = stats.rankdata(x) / len(x), [np.ones(len(x))], 0.0

    def projected(values: Array, onto: Array) -> Array:
        sizes = np.bincount(codes, onto**2)
        return np.asarray(onto * (np.bincount(codes, values * onto) / (sizes + 1e-12))[codes])

    left = left - projected(left, basis[0])
    for power in (1, 2):
        shape = ranks**power - sum(projected(ranks**power, each) for each in basis)
        explained = projected(left, shape)
        basis.append(shape)
        left, total = left - explained, total + float(explained @ explained)
        freedom += int(np.sum(np.bincount(codes, shape**2) > 1e-9))
    spare = len(x) - freedom - len(np.unique(codes))
    if not (freedom and spare > 0 and left.any()):
        return 1.0
    return float(stats.f.sf(total / freedom / (left @ left / spare), freedom, spare))


def _warps(posterior: Posterior, survey: Survey, loo: LeaveOneOut) -> Iterator[Suspicion]:
    """Suspect a column whose values crowd at one end, or along which the errors change size."""
    uneven = {change.name for change in size_changes(posterior, loo)}
    straight = {
        name
        for leaf in posterior.model.kernel.leaves()
        if isinstance(leaf, Radial) and not any(leaf.warps)
        for name in leaf.columns or ()
    }
    names = [
        name
        for name in survey.numbers
        if name in straight and survey.column(name).kind != "date"
        if survey.column(name).distinct > 3 and (name in uneven or _is_crowded(survey.values(name)))
    ]
    if names:
        yield Suspicion(
            "missed_warp",
            f"The function changes faster at one end of {' and '.join(map(repr, names))} than at "
            "the other, which a warp allows for.",
            "Let the kernel learn a warp",
            partial(_warped, names=names, resolved=list(posterior.model.kernel.leaves())),
        )


def _is_crowded(x: Array) -> bool:
    middle = (np.median(np.unique(x)) - x.min()) / np.ptp(x)
    return not _CROWDED < middle < 1 - _CROWDED


def _warped(written: Specification, names: list[str], resolved: list[Elementary]) -> Specification:
    """Warp `names` in the user's own kernels of distance. `resolved` knows their columns."""
    assert written.kernel is not None
    leaves = list(written.kernel.leaves())
    for place, known in enumerate(resolved):
        warps = [name in names for name in known.columns or ()]
        if isinstance(leaf := leaves[place], Radial) and any(warps) and not any(known.warps):
            leaves[place] = replace(leaf, columns=known.columns, warp=all(warps) or warps)
    return replace(written, kernel=written.kernel.with_leaves(iter(leaves)))


def _families(posterior: Posterior, survey: Survey, loo: LeaveOneOut) -> Iterator[Suspicion]:
    """Suspect plain normal noise on a response that is bounded below, and shows it."""
    written = posterior.model.written
    if posterior.model.family != Normal() or written.noise or written.sets_scale:
        return
    if any(leaf.amplitude is not None for leaf in written.kernel.leaves()) if written.kernel else 0:
        return  # An amplitude is in y's unit, and would mean something else past a link.

    def suspicion(fault: str, family: Family) -> Suspicion:
        return Suspicion(
            "missed_family",
            fault,
            f"Use bg.{family!r}",
            lambda model: replace(model, family=family),
        )

    y, z = posterior.data.y, np.clip(loo.z, -5, 5)
    grows = _p_value(stats.rankdata(y - loo.residual)[:, None], np.abs(z)) < _WORTH_A_TRIAL
    is_skewed = stats.skewtest(z).pvalue < _WORTH_A_TRIAL
    is_count = survey.may_be_counts and (y.min() == 0 or np.median(y) < _SMALL_COUNT)
    if survey.is_yes_or_no:
        yield suspicion("The response is 0 or 1, which calls for a probability.", Bernoulli())
    elif is_count and (grows or is_skewed or np.mean(y == 0) > 0.05):
        yield suspicion(
            "The response is a count, whose scatter grows with its level.", NegativeBinomial()
        )
    elif survey.may_be_transformed and (grows or is_skewed):
        yield suspicion(
            "The errors are skewed or change with the level, which a transform allows for.",
            Normal("boxcox"),
        )
