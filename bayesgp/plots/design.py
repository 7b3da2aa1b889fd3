"""What kind of study the data are. The plots and the report both go by this."""

import re
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from bayesgp.data.columns import Column
from bayesgp.model.covariance import Factor
from bayesgp.model.kernels import Group, Linear, Periodic, Trend
from bayesgp.plots.cases import Cases
from bayesgp.plots.grids import columns_of
from bayesgp.prediction.quantity import Quantity

MOST_TREATMENTS = 8
"""More curves than this cannot be told apart on one axis."""

_ONE_ROW_EACH = 0.9
"""A series may repeat a few of its times, but has this share of its rows at distinct ones."""
_MOST_BESIDE_A_COUNTER = 4
_LONGEST_MAP = 20
_IN_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_IN_LENGTHS = [("x", "y"), ("east", "north"), ("easting", "northing"), ("xcoord", "ycoord")]


@dataclass(frozen=True)
class Curve:
    """One input. If there are labels besides, each group gets a panel."""

    along: Column


@dataclass(frozen=True)
class Series:
    """One observation at each time, which may also depend on `covariates`."""

    along: Column
    covariates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Treatments:
    """Groups to compare, along a time or a dose if there is one.

    Each combination of the `factors` that occurs is a treatment. `units` are the labels of whatever
    was measured repeatedly, from the coarsest to the finest, such as a site and a subject.
    """

    along: Column | None
    factors: tuple[str, ...]
    units: tuple[str, ...]


@dataclass(frozen=True)
class Map:
    """Two inputs that span a surface. They are places if they share a `unit`."""

    across: Column
    up: Column
    unit: Literal["degrees", "length"] | None = None


@dataclass(frozen=True)
class Inputs:
    """Several inputs, of which none stands out as the axis. The user may ask for `only` some."""

    only: tuple[Column, ...] = ()


type Design = Curve | Series | Treatments | Map | Inputs


def find_design(quantity: Quantity, cases: Cases) -> Design:
    """Return the design of the inputs that a quantity depends on, less those fixed by `at`."""
    free = [c for c in columns_of(quantity) if c.name not in cases.at and not c.is_constant]
    labels = [column for column in free if column.levels]
    numbers = [c for c in free if not c.levels and not _is_trait(c, labels, cases)]
    curved = [c for c in numbers if any(c in f.columns for f in _curved_factors(quantity))]

    if places := places_among(quantity, numbers or [c for c in free if not c.levels]):
        return places
    along = _main_axis(quantity, numbers, curved)
    others = [column for column in free if column is not along]
    if along and _is_series(quantity, along, others, cases):
        return Series(along, tuple(column.name for column in others))
    if (along or not numbers) and (treatments := _treatments(quantity, along, free, cases)):
        return treatments
    if not numbers and are_crossed(labels, cases):
        return Inputs()
    if len(numbers) < 2:
        return Curve((numbers or _finest(labels) or quantity.posterior.model.schema.columns)[0])
    if len(pair := curved if len(curved) == 2 else numbers) == 2:
        return Map(pair[0], pair[1])
    return Inputs()


def has_outputs(quantity: Quantity) -> bool:
    """Say whether some labels name different responses, which need not share a unit."""
    kernels = [factor.kernel for factor in quantity.covariance.factors]
    return any(kernel.takes_labels and not isinstance(kernel, Group) for kernel in kernels)


def are_crossed(labels: list[Column], cases: Cases) -> bool:
    """Say whether labels vary apart from each other, so that not even the finest settles them."""
    finest, *others = [label.name for label in _finest(labels)] or [""]
    return not all(cases.settles(finest, name) for name in others)


def places_among(quantity: Quantity, numbers: list[Column]) -> Map | None:
    """Return two of these columns that are coordinates: by the kernel's word, or else by name."""
    numbers = [column for column in numbers if not column.in_days]
    pairs = [
        (factor.kernel, factor.columns[0], factor.columns[1])
        for factor in _curved_factors(quantity)
        if len(factor.columns) == 2 and all(column in numbers for column in factor.columns)
    ]
    for kernel, across, up in pairs:
        if getattr(kernel, "geographic", False):
            return Map(across, up, "degrees")
    for across, up in permutations(numbers, 2):
        on_earth = max(-up.low, up.high) <= 90 and max(-across.low, across.high) <= 360
        if _are_named(across, up, _IN_DEGREES) and on_earth:
            return Map(across, up, "degrees")
        if _are_named(across, up, _IN_LENGTHS + _IN_DEGREES) and _are_alike(across, up):
            return Map(across, up, "length")
    for kernel, across, up in pairs:
        if getattr(kernel, "rotate", False) or not getattr(kernel, "ard", True):
            return Map(across, up, "length")
    return None


def _curved_factors(quantity: Quantity) -> list[Factor]:
    factors = quantity.posterior.model.covariance.factors
    return [factor for factor in factors if not isinstance(factor.kernel, Linear)]


def _is_trait(column: Column, labels: list[Column], cases: Cases) -> bool:
    """Say whether a number goes with a group, as a subject's age does, and cannot vary in it."""
    owners = [label for label in labels if cases.settles(label.name, column.name)]
    return any(label.distinct < cases.count for label in owners)


def _finest(labels: list[Column]) -> list[Column]:
    return sorted(labels, key=lambda label: -label.distinct)


def _are_named(across: Column, up: Column, pairs: list[tuple[str, str]]) -> bool:
    """Say whether two names differ only in such a pair of words, as x_km and y_km do."""
    first, second = (
        re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
        for column in (across, up)
    )
    if len(first) != len(second):
        return False
    differences = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    return len(differences) == 1 and differences[0] in pairs


def _are_alike(across: Column, up: Column) -> bool:
    return 1 / _LONGEST_MAP <= across.span / up.span <= _LONGEST_MAP


def _main_axis(quantity: Quantity, numbers: list[Column], curved: list[Column]) -> Column | None:
    """Return the only number, or else the only time, or else the only one with a curve."""
    times = [column for column in numbers if is_time(quantity, column)]
    return next((found[0] for found in (numbers, times, curved) if len(found) == 1), None)


def is_time(quantity: Quantity, column: Column) -> bool:
    """Say whether a column is dates, or counts the rows off, or has a term that only time has."""
    kernels = [f.kernel for f in _curved_factors(quantity) if column in f.columns]
    if column.kind == "date" or any(isinstance(k, Trend | Periodic) for k in kernels):
        return True
    counts = column.gap == 1 and column.low.is_integer() and column.high.is_integer()
    most = max(column.span + 1, len(quantity.posterior.data.y))
    # In a wide table, such a column is more likely to be the row's number.
    is_narrow = len(quantity.columns) <= _MOST_BESIDE_A_COUNTER + 1
    return counts and is_narrow and column.distinct >= _ONE_ROW_EACH * most


def _is_series(quantity: Quantity, along: Column, others: list[Column], cases: Cases) -> bool:
    """Say whether each time has one row, so that any labels describe it, as a weekday does."""
    if along.distinct < _ONE_ROW_EACH * cases.count:
        return not others and along.kind == "date"
    labels = [column for column in others if column.levels]
    if not is_time(quantity, along):
        return bool(others) and not labels
    terms = quantity.posterior.model.covariance.terms
    columns = [[c for factor in term.factors for c in factor.columns] for term in terms]
    return not any(along in own and label in own for own in columns for label in labels)


def _treatments(
    quantity: Quantity, along: Column | None, free: list[Column], cases: Cases
) -> Treatments | None:
    """Tell the labels to compare from those of the subjects, if the comparison can be drawn."""
    labels = [column for column in free if column.levels]
    if any(column.levels for column in columns_of(quantity) if column.name in cases.at):
        return None  # Whoever names one group wants to see inside it.
    if has_outputs(quantity):
        return None
    units = [
        label.name
        for label in reversed(_finest(labels))
        if label.distinct > MOST_TREATMENTS
        or any(cases.settles(label.name, c.name) and c.distinct < label.distinct for c in labels)
    ]
    factors = [label.name for label in labels if label.name not in units]
    if units and not factors:  # A treatment may be coded as a number.
        factors = [c.name for c in free if not c.levels and _is_level_of(c, units[-1], cases)][:1]
    if not all(_can_leave_out(quantity, unit) for unit in units):
        return None
    if not factors:
        return Treatments(along, (), tuple(units)) if units and along else None
    if cases.distinct(factors) > MOST_TREATMENTS:
        return None
    return Treatments(along, tuple(factors), tuple(units))


def _can_leave_out(quantity: Quantity, unit: str) -> bool:
    """Say whether a label has terms of its own only, which can be set to zero at little cost."""
    place, signal = quantity.posterior.model.schema.index(unit), quantity.mean.signal
    if quantity.part is not None or (signal and place in signal.places):
        return False
    return quantity.posterior.likelihood.solver.is_exact


def _is_level_of(column: Column, unit: str, cases: Cases) -> bool:
    """Say whether a number takes a few values, each of which several subjects have throughout."""
    few = column.distinct <= min(MOST_TREATMENTS, cases.distinct([unit]) / 3)
    return few and cases.settles(unit, column.name)
