"""The answer of a study that compares treatments."""

import numpy as np

from bayesgp.arrays import Mask
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.treatments import Comparison, treatments
from bayesgp.report import along
from bayesgp.report.statements import Answer, Table, at, listed, position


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
        course = along.course(name, design.along, comparison.x, comparison.curves[0])
        return Answer("The typical curve", [course, *remarks], treatments(comparison), caption)

    place, is_clear = _telling_point(comparison)
    is_constant = all(map(_is_constant, comparison.differences))
    where = position(design.along, comparison.x[place]) if design.along else ""
    opening = "Overall"
    if design.along:
        opening = f"At every {design.along.name}" if is_constant else f"At {where}"
    sentences = [f"{opening}, {_largest(comparison, place)}"]
    if design.along and not is_constant and place != (first := int(_shared(comparison).argmax())):
        start = position(design.along, comparison.x[first])
        sentences.append(f"At {start} that difference is {_at_start(comparison, place, first)}.")
    sentences.append(_clarity(comparison, is_clear.any(axis=1)))
    if design.along and comparison.bands is not None:
        caption += " A difference is called clear if its dotted band excludes zero anywhere."
    table = _table(comparison, place, f"{name} at {where}" if where else name)
    return Answer("The comparison", sentences + remarks, treatments(comparison), caption, [table])


def _shared(comparison: Comparison) -> Mask:
    """Mark the points at which every treatment was observed, or if there are none, all."""
    shared = np.all([comparison.observed_range(i) for i in range(len(comparison.curves))], axis=0)
    shared &= comparison.is_quotable
    return np.asarray(shared | ~shared.any())


def _telling_point(comparison: Comparison) -> tuple[int, Mask]:
    """Return where to quote the differences, and where each is clear, as (differences, points).

    That is the end, unless a clear difference is much larger earlier on, as a passing effect is.
    """
    if comparison.bands is None:
        lower, upper = np.array([(d.lower, d.upper) for d in comparison.differences]).swapaxes(0, 1)
    else:
        lower, upper = comparison.bands.swapaxes(0, 1)
    shared = _shared(comparison)
    is_clear = (lower > 0) | (upper < 0)
    sizes = np.abs([difference.centre for difference in comparison.differences])
    clear_sizes, last = (sizes * is_clear * shared).max(axis=0), int(np.flatnonzero(shared)[-1])
    passes = clear_sizes.max() > 1.25 * sizes[:, last].max()
    return int(clear_sizes.argmax()) if passes else last, is_clear


def _is_constant(difference: Estimate) -> bool:
    return bool(np.ptp(difference.centre) <= 1e-3 * np.min(difference.upper - difference.lower))


def _widest(comparison: Comparison, place: int) -> int:
    return int(np.argmax([abs(d.centre[place]) for d in comparison.differences]))


def _largest(comparison: Comparison, place: int) -> str:
    number = _widest(comparison, place)
    difference = comparison.differences[number]
    is_higher = difference.centre[place] >= 0
    size = at(difference if is_higher else -difference, place, named=True)
    return (
        f"{comparison.quantity.name} is {size} {'higher' if is_higher else 'lower'} with "
        f"{comparison.name(number + 1)} than with {comparison.name(0)}."
    )


def _at_start(comparison: Comparison, place: int, first: int) -> str:
    difference = comparison.differences[_widest(comparison, place)]
    return at(difference if difference.centre[place] >= 0 else -difference, first)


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
    many = f"comparisons at every {axis.name}" if axis else "the number of comparisons"
    return f"Allowing for {many}, {finding}"


def _table(comparison: Comparison, place: int, title: str) -> Table:
    differences = ["", *(at(difference, place) for difference in comparison.differences)]
    rows = [
        [comparison.name(number), at(curve, place), differences[number]]
        for number, curve in enumerate(comparison.curves)
    ]
    return Table(["", f"{title} (95% interval)", f"Difference from {comparison.name(0)}"], rows)
