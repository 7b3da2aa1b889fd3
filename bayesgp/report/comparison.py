"""The answer of a study that compares treatments."""

import numpy as np

from bayesgp.arrays import Mask
from bayesgp.plots.comparison import Comparison
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.treatments import treatments
from bayesgp.report import along
from bayesgp.report.statements import Answer, Table, at, listed, position, table_column


def answer(comparison: Comparison) -> Answer:
    """Say which treatments differ, where, and by how much."""
    design, name = comparison.design, comparison.quantity.name
    typical = f"for a typical {design.units[-1]}" if design.units else ""
    held = comparison.cases.plain_words(comparison.held, comparison.held)
    conditions = " ".join(filter(None, [typical, held and f"with {held}"]))
    remarks = [f"These numbers are {conditions}."] if conditions else []
    caption = "The estimates without noise, with 95% intervals, among the data."
    if design.units:
        caption += f" Each {design.units[-1]}'s own departure is left out of the typical curve."
    if not design.factors and design.along:
        course = along.course(
            name, design.along, comparison.x, comparison.curves[0], comparison.cases
        )
        return Answer("The typical curve", [course, *remarks], treatments(comparison), caption)

    is_clear = _clear_points(comparison)
    place = _telling_point(comparison, is_clear)
    where = position(design.along, comparison.x[place]) if design.along else ""
    sentences = _largest(comparison, place, is_clear)
    sentences.append(_clarity(comparison, is_clear.any(axis=1)))
    if any(difference.far[place] for difference in comparison.differences) and design.along:
        sentences.append(f"Some groups have no data near {where}, so theirs are extrapolations.")
    if design.along and comparison.bands is not None:
        caption += " A difference is called clear if its dotted band excludes zero anywhere."
    table = _table(comparison, place, f"{name} at {where}" if where else name)
    return Answer("The comparison", sentences + remarks, treatments(comparison), caption, [table])


def _shared(comparison: Comparison) -> Mask:
    """Mark the points at which every treatment was observed, or if there are none, all."""
    shared = np.all([comparison.observed_range(i) for i in range(len(comparison.curves))], axis=0)
    shared &= comparison.is_quotable
    return np.asarray(shared | ~shared.any())


def _clear_points(comparison: Comparison) -> Mask:
    """Mark where each difference is clear, as (differences, points)."""
    quotable = comparison.is_quotable
    ends = comparison.bands
    if ends is None:
        ends = np.array([(d.lower[quotable], d.upper[quotable]) for d in comparison.differences])
    is_clear = np.zeros((len(ends), len(quotable)), bool)
    is_clear[:, quotable] = (ends[:, 0] > 0) | (ends[:, 1] < 0)
    return is_clear


def _telling_point(comparison: Comparison, is_clear: Mask) -> int:
    """Return where to quote the differences.

    That is the end, unless a clear difference is much larger earlier on, as a passing effect is.
    """
    shared = _shared(comparison)
    sizes = np.abs([difference.centre for difference in comparison.differences])
    clear_sizes, last = (sizes * is_clear * shared).max(axis=0), int(np.flatnonzero(shared)[-1])
    passes = clear_sizes.max() > 1.25 * sizes[:, last].max()
    return int(clear_sizes.argmax()) if passes else last


def _is_constant(difference: Estimate) -> bool:
    return bool(np.ptp(difference.centre) <= 1e-3 * np.min(difference.upper - difference.lower))


def _largest(comparison: Comparison, place: int, is_clear: Mask) -> list[str]:
    """State the largest difference at `place`, and what it is at the ends."""
    axis, differences = comparison.design.along, comparison.differences
    number = int(np.argmax([abs(difference.centre[place]) for difference in differences]))
    difference = differences[number]
    claim = (
        f"{comparison.quantity.name} is {_higher_or_lower(difference, place, named=True)} with "
        f"{comparison.name(number + 1)} than with {comparison.name(0)}"
    )
    if axis is None:
        return [f"Overall, {claim}."]
    if all(map(_is_constant, differences)):
        return [f"At every {axis.name}, {claim}."]
    claim = f"At {position(axis, comparison.x[place])}, {claim}"
    first, last = map(int, np.flatnonzero(_shared(comparison))[[0, -1]])
    early, late = difference.centre[[first, place]]
    at_ends = {
        end: f"{position(axis, comparison.x[end])} it is" for end in (first, last) if end != place
    }
    if not (first < place == last and is_clear[number, first] and early * late >= late**2 / 2):
        others = [f"At {it} {_higher_or_lower(difference, end)}." for end, it in at_ends.items()]
        return [f"{claim}.", *others]
    # A gap that was there from the start must not be read as the treatment's doing.
    change = comparison.change(number, first, place)
    growth = change if late > 0 else -change
    verb, by = ("widens", growth) if growth.centre[0] >= 0 else ("narrows", -growth)
    return [
        f"{claim}, but at {at_ends[first]} already {_higher_or_lower(difference, first)}.",
        f"Between those, the gap {verb} by {at(by, 0)}.",
    ]


def _higher_or_lower(difference: Estimate, place: int, named: bool = False) -> str:
    if difference.centre[place] >= 0:
        return f"{at(difference, place, named)} higher"
    return f"{at(-difference, place, named)} lower"


def _clarity(comparison: Comparison, is_clear: Mask) -> str:
    names = np.array([comparison.name(i + 1) for i in range(len(is_clear))], object)
    clear, unclear = (list(map(str, names[rows])) for rows in (is_clear, ~is_clear))
    join = listed if len(comparison.design.factors) == 1 else "; ".join
    if not clear:
        finding = "no difference is clear, which is not to say that there is none."
    elif len(names) == 1:
        finding = "the two clearly differ."
    elif not unclear:
        finding = f"each of the others clearly differs from {comparison.name(0)}."
    else:
        finding = (
            f"the difference from {comparison.name(0)} is clear for {join(clear)}, but not for "
            f"{join(unclear)}."
        )
    axis = comparison.design.along
    if comparison.bands is None:
        return f"By the 95% intervals, {finding}"
    every = "every" if comparison.is_quotable.all() else "every observed"
    many = f"comparisons at {every} {axis.name}" if axis else "the number of comparisons"
    return f"Allowing for {many}, {finding}"


def _table(comparison: Comparison, place: int, title: str) -> Table:
    names = map(comparison.name, range(len(comparison.curves)))
    levels, differences = (
        table_column([(estimate, place) for estimate in estimates])
        for estimates in (comparison.curves, comparison.differences)
    )
    rows = [list(row) for row in zip(names, levels, ["", *differences], strict=True)]
    return Table(["", f"{title} (95% interval)", f"Difference from {comparison.name(0)}"], rows)
