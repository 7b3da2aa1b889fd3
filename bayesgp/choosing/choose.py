"""The default model: widen the plain one by what the data could show, and keep what they do."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayesgp.choosing.cycles import calendar_cycles, other_cycles
from bayesgp.choosing.parts import Gain, Part, Parts, Recipe, families, of_kind
from bayesgp.choosing.signs import has_outliers, most_uneven
from bayesgp.choosing.survey import Survey
from bayesgp.choosing.trials import Trials
from bayesgp.data.table import Data
from bayesgp.errors import DataWarning
from bayesgp.model.families import Normal
from bayesgp.model.inputs import Selection, with_labels
from bayesgp.model.model import Model
from bayesgp.model.resolve import read, resolve, resolve_selection
from bayesgp.model.response import warn_if_discrete
from bayesgp.model.specification import Specification
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.solvers.choice import PRACTICAL_DENSE

FEWEST_ROWS = 8
MOST_ROWS = 200_000
"""Beyond this every added part costs minutes, so the choice is only offered, in the notes."""
_MOST_UNTRIMMED_ROWS = 300
"""On longer series, harmonics that are not needed cost more than finding that out."""
_FEWEST_ANSWERS = 100
"""Fewer answers of yes or no cannot tell a trend from a curve."""
_MOST_DRIFTING_ROWS = 10_000
_MOST_WIDENED_COLUMNS = 14
_FEW, _MANY, _LARGE_COUNTS_MARGIN = 10, 100, 4.0
_MOST_ROBUST_ROWS = 20_000
_MARGIN = 1.0
"""How much better a richer model must score, to be worth giving up the plain one's simplicity."""


def settle(
    asked: Specification, X: Any, y: Any, solver: str = "auto", cores: int = 1
) -> tuple[Model, Data, list[str]]:
    """Return the resolved model, its training data, and notes on both.

    A model with a kernel is what the user wrote. Any other is chosen, among those that `solver`
    can take.
    """
    if asked.kernel is not None:
        return resolve(asked, X, y)
    with warnings.catch_warnings(action="ignore", category=DataWarning), one_blas_thread():
        whole = read(asked, X, y)
        resolve_selection(asked, whole, asked)  # Faults in the data are the plain model's to name.
        recipe, parts, why = _choose(asked, whole, solver, cores)
    written = recipe.write(parts)
    if len(whole.data.y) > MOST_ROWS and parts and not of_kind(parts, Gain.YES_OR_NO):
        why = [f"The plain model was kept for speed. A sample of the rows favours {written!r}."]
        parts = frozenset()
    return _resolved(recipe, parts, X, y, why)


def checked(asked: Specification, X: Any, y: Any) -> tuple[Model, Data, list[str]]:
    """Do what is quick of `settle`: name any fault in the data, but leave a default model plain."""
    if asked.kernel is not None:
        return resolve(asked, X, y)
    whole = read(asked, X, y)
    return resolve_selection(asked, whole, asked), whole.data, whole.notes


def _choose(
    asked: Specification, whole: Selection, solver: str, cores: int
) -> tuple[Recipe, Parts, list[str]]:
    leaves = list(whole.kernel.leaves())
    numbers, labels = (
        tuple(name for leaf in leaves if leaf.takes_labels == kind for name in leaf.columns or ())
        for kind in (False, True)
    )
    survey, rows = Survey(whole.schema, whole.data, numbers, labels), len(whole.data.y)
    recipe = Recipe(asked, numbers, labels, survey.spacing.step if survey.spacing else 0.0)
    # A noise, or a mean with priors of its own, is stated in y's unit and so rules out a link.
    any_family = whole.family == Normal() and not (asked.family or asked.noise or asked.sets_scale)
    start = frozenset([Part(Gain.YES_OR_NO)] if any_family and survey.is_yes_or_no else [])
    if rows < FEWEST_ROWS:
        return recipe, start, []

    is_large = solver in ("statespace", "vecchia") or (solver != "dense" and rows > PRACTICAL_DENSE)
    sample = replace(whole, data=whole.data.subset(survey.sample()))
    trials = Trials(recipe, sample, start, is_large=is_large, cores=cores)
    transform = []
    if any_family and not start and survey.may_be_transformed:
        transform = [Part(Gain.GROWTH if survey.spacing else Gain.BOXCOX)]
    trials.widen([transform, *_series_parts(survey, is_large), *_table_parts(trials, survey)])
    trials.prune(trials.has(Gain.WARP, Gain.OWN))
    _find_ids(trials, survey)
    _narrow_table(trials, survey)
    _narrow_series(trials, survey, rows)
    trials.consider(drop=transform)
    if any_family and survey.may_be_counts:
        _try_counts(trials, survey)
    _try_plain(trials)
    if not asked.noise and trials.best.summit.density.likelihood.cavities is None:
        is_costly = rows > _MOST_ROBUST_ROWS or (is_large and trials.has(Gain.CALENDAR, Gain.CYCLE))
        _try_noises(trials, any_family and not is_costly)
    return recipe, trials.best.parts, [_why(trials)]


def _find_ids(trials: Trials, survey: Survey) -> None:
    """Take whole numbers as labels where their order and distance mean nothing."""

    def relabelled(name: str, gain: Gain) -> Parts:
        # With one number left, the joint term is that column's own.
        spent = trials.has(Gain.OWN) if len(numbers) == 2 else []
        kept = (p for p in trials.best.parts if p.columns != (name,) and p not in spent)
        return frozenset([*kept, Part(gain, (name,)), Part(Gain.CURVES, (name,))])

    model = trials.plain.summit.density.prior.model
    in_mean = [model.schema.names[place] for place in model.mean.places]
    while len(numbers := trials.recipe.columns(trials.best.parts)[0]) > 1:
        labels = trials.recipe.columns(trials.best.parts)[1]
        candidates = [
            relabelled(
                name, Gain.NESTED_LABEL if survey.numbers_groups(name, labels) else Gain.LABEL
            )
            for name in survey.possible_ids(numbers)
            if name not in in_mean
        ]
        if not trials.take_best(candidates):
            break


def _series_parts(survey: Survey, is_large: bool) -> list[list[Part]]:
    if not (spacing := survey.spacing):
        return []
    if survey.is_yes_or_no and len(survey.data.y) < _FEWEST_ANSWERS:
        return []
    time = (spacing.column.name,)
    # Straight lines in the other columns keep a long series on the state-space solver.
    lines = [Part(Gain.LINE)] * (is_large and len(survey.numbers) > 1)
    cycles = [[Part(Gain.CALENDAR, time, cycle)] for cycle in calendar_cycles(spacing)]
    return [[Part(Gain.TREND, time), *lines], *cycles]


def _table_parts(trials: Trials, survey: Survey) -> list[list[Part]]:
    numbers, labels = trials.recipe.columns(trials.best.parts)
    time = survey.spacing.column.name if survey.spacing else None
    bent = sorted(name for name in numbers if name != time and survey.column(name).distinct > 2)
    bends = {name: survey.evening_bend(name) for name in bent}
    is_wide = 1 < len(numbers) <= _MOST_WIDENED_COLUMNS
    return [
        [Part(Gain.DECADES, (name,), bend=bend) for name, bend in bends.items() if bend],
        [Part(Gain.WARP, (name,)) for name, bend in bends.items() if is_wide and not bend],
        *([Part(Gain.CURVES, (name,))] for name in sorted(labels) if numbers),
        [Part(Gain.OWN, (name,)) for name in bent if is_wide],
    ]


def _try_counts(trials: Trials, survey: Survey) -> None:
    """Whole numbers far from zero are as often rounded measurements, which a transform suits."""
    others, y = trials.best.parts.difference(families(trials.best.parts)), survey.data.y
    gains = [Gain.POISSON, Gain.OVERDISPERSED][: 1 + (y.min() == 0 or np.median(y) <= _MANY)]
    margin = 0.0 if y.min() == 0 or np.median(y) <= _FEW else _LARGE_COUNTS_MARGIN
    trials.take_best([others | {Part(gain)} for gain in gains], margin)


def _try_plain(trials: Trials) -> None:
    """Go back to the plain kernel, with the best family or without, unless it is clearly worse."""
    plain = trials.plain.parts
    if not trials.has(Gain.GROWTH):
        trials.take_best([plain.union(families(trials.best.parts))], margin=-_MARGIN)
    trials.take_best([plain], margin=-_MARGIN)


def _narrow_table(trials: Trials, survey: Survey) -> None:
    for gain in (Gain.OWN, Gain.WARP, Gain.DECADES):
        trials.consider(drop=trials.has(gain))
    numbers, labels = trials.recipe.columns(trials.best.parts)
    for pair in survey.crossings(labels)[:6]:
        if trials.consider([Part(Gain.CELLS, pair)]) and numbers:
            trials.consider([Part(Gain.CURVES, pair)])
    for part in trials.has(Gain.CURVES):
        trials.consider(drop=[part])


def _narrow_series(trials: Trials, survey: Survey, rows: int) -> None:
    if not (spacing := survey.spacing) or not trials.has(Gain.TREND):
        return
    time, may_drift = (spacing.column.name,), rows <= _MOST_DRIFTING_ROWS
    for part in trials.has(Gain.CALENDAR):
        trials.consider(drop=[part])
    for part in trials.has(Gain.CALENDAR) if rows > _MOST_UNTRIMMED_ROWS else ():
        _trim_harmonics(trials, part)
    for part in trials.has(Gain.CALENDAR) if may_drift else ():
        trials.consider([replace(part, gain=Gain.DRIFT)])
    known = [part.cycle for part in trials.has(Gain.CALENDAR) if part.cycle]
    z = trials.best.summit.density.likelihood.unexplained
    gains = [[Gain.CYCLE], [Gain.CYCLE, Gain.DRIFT]][: 1 + may_drift]
    trials.take_best(
        trials.best.parts.union(Part(gain, time, cycle) for gain in each)
        for cycle in other_cycles(spacing, trials.survey.values(*time), z, known)
        for each in gains
    )
    if len(survey.numbers) == 1 or trials.has(Gain.LINE):
        trials.consider([Part(Gain.SHORT, time)])
    if len(survey.numbers) > 1 and not trials.has(Gain.LINE):
        trials.consider(drop=trials.has(Gain.TREND))


def _trim_harmonics(trials: Trials, part: Part) -> None:
    cycle, others = part.cycle, trials.best.parts - {part}
    assert cycle is not None
    for count in (count for count in (6, 4, 2) if count < cycle.harmonics):
        trimmed = replace(part, cycle=replace(cycle, harmonics=count))
        if not trials.take_best([others | {trimmed}], margin=-_MARGIN):
            return


def _try_noises(trials: Trials, may_be_robust: bool) -> None:
    numbers, labels = trials.recipe.columns(trials.best.parts)
    if name := most_uneven(trials.best.summit, numbers + labels):
        trials.consider([Part(Gain.UNEVEN, (name,))])
    # Heavy tails under a transform would leave y without a mean.
    if may_be_robust and has_outliers(trials.best.summit):
        trials.consider([Part(Gain.OUTLIERS)], families(trials.best.parts))


def _why(trials: Trials) -> str:
    parts = of_kind(trials.best.parts - trials.plain.parts, *Gain)
    if not parts:
        return "The plain model was chosen: no trend, cycle, warp or other part earned its place."
    gain, rows = trials.best.evidence - trials.plain.evidence, len(trials.survey.data.y)
    return (
        f"The model was chosen by its evidence, and has {'; '.join(map(str, parts))}. On {rows:,} "
        f"rows its log evidence is {gain:+,.1f} beside the plain model's. fit.gp shows it."
    )


def _resolved(
    recipe: Recipe, parts: Parts, X: Any, y: Any, why: list[str]
) -> tuple[Model, Data, list[str]]:
    """Read the data again as the chosen family and labels need, this time aloud."""
    written = recipe.write(parts)
    whole = with_labels(read(replace(written, kernel=None), X, y), recipe.columns(parts)[1])
    assert written.kernel is not None
    model = resolve_selection(written, replace(whole, kernel=written.kernel), recipe.asked)
    if not (written.family or model.family.is_discrete) and model.schema.response.distinct == 2:
        why = warn_if_discrete(whole.data.y, model.schema.response.name) + why
    return model, whole.data, whole.notes + why
