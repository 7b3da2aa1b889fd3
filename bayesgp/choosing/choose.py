"""From what the user asked for to a resolved model, by way of the choice in `steps.py`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayesgp.choosing.budget import Budget
from bayesgp.choosing.parts import Gain, Part, Parts, Recipe, in_words
from bayesgp.choosing.steps import Steps
from bayesgp.choosing.survey import Survey
from bayesgp.choosing.trials import Trials
from bayesgp.data.table import Data
from bayesgp.errors import DataWarning, InputError
from bayesgp.model.defaults import width
from bayesgp.model.families import Normal
from bayesgp.model.inputs import with_labels
from bayesgp.model.model import Model
from bayesgp.model.resolve import read, resolve, resolve_selection
from bayesgp.model.response import warn_if_discrete
from bayesgp.model.specification import Specification
from bayesgp.runtime.cores import one_blas_thread

FEWEST_ROWS = 8
MOST_ROWS = 200_000
"""Beyond this every added part costs minutes, so the choice is only offered, in the notes."""


def settle(
    asked: Specification, X: Any, y: Any, solver: str = "auto"
) -> tuple[Model, Data, list[str]]:
    """Return the resolved model, its training data, and notes on both.

    A model with a kernel is what the user wrote. Any other is chosen, among those that `solver`
    can take.
    """
    if asked.kernel is not None:
        return resolve(asked, X, y)
    with warnings.catch_warnings(action="ignore", category=DataWarning), one_blas_thread():
        recipe, parts, why = _choose(asked, X, y, solver)
    # The family decides which rows count as copies, so the data are read again, this time aloud.
    written = recipe.write(parts)
    whole = with_labels(read(replace(written, kernel=None), X, y), recipe.columns(parts)[1])
    assert written.kernel is not None
    model = resolve_selection(written, replace(whole, kernel=written.kernel), asked)
    if not (written.family or model.family.is_discrete) and model.schema.response.distinct == 2:
        why = warn_if_discrete(whole.data.y, model.schema.response.name) + why
    return model, whole.data, whole.notes + why


def checked(asked: Specification, X: Any, y: Any) -> tuple[Model, Data, list[str]]:
    """Do what is quick of `settle`: name any fault in the data, but leave a default model plain."""
    if asked.kernel is not None:
        return resolve(asked, X, y)
    whole = read(asked, X, y)
    return resolve_selection(asked, whole, asked), whole.data, whole.notes


def _choose(asked: Specification, X: Any, y: Any, solver: str) -> tuple[Recipe, Parts, list[str]]:
    whole = read(asked, X, y)
    plain, rows = resolve_selection(asked, whole, asked), len(whole.data.y)
    leaves = list(whole.kernel.leaves())
    numbers = tuple(name for k in leaves if not k.takes_labels for name in k.columns or ())
    labels = tuple(name for k in leaves if k.takes_labels for name in k.columns or ())
    survey = Survey(whole.schema, whole.data, numbers, labels)
    widths = {name: width(survey.column(name)) for name in numbers}
    recipe = Recipe(asked, numbers, labels, widths, survey.spacing.step if survey.spacing else 0.0)
    # A noise, or a mean with priors of its own, is stated in y's unit and so rules out a link.
    any_family = whole.family == Normal() and not (asked.family or asked.noise or asked.sets_scale)
    start = frozenset([Part(Gain.YES_OR_NO)] if any_family and survey.is_yes_or_no else [])
    if rows < FEWEST_ROWS:
        return recipe, start, []

    sample = replace(whole, data=whole.data.subset(survey.sample()))
    try:
        trials = Trials(recipe, sample, start, Budget.of(plain, rows, solver))
    except (InputError, np.linalg.LinAlgError):  # The fit itself names the cause, if it recurs.
        return recipe, start, ["The plain model was kept, as its evidence could not be computed."]
    Steps(trials, survey, any_family=any_family and not start).take()
    if rows > MOST_ROWS and trials.best is not trials.plain:
        best = recipe.write(trials.best.parts)
        code = f"GP({best.kernel!r}, noise={best.noise!r}, family={best.family!r})"
        return recipe, start, [f"The plain model was kept for speed. A sample favours {code}."]
    return recipe, trials.best.parts, [_why(trials)]


def _why(trials: Trials) -> str:
    if not (parts := trials.best.parts):
        return "The plain model was chosen: no trend, cycle, warp or other part earned its place."
    why = f"The model was chosen by its evidence, and has {in_words(parts)}."
    if trials.best is not trials.plain:
        gain, rows = trials.best.evidence - trials.plain.evidence, len(trials.survey.data.y)
        why += f" On {rows:,} rows its log evidence is {gain:+,.1f} beside the plain model's."
    return f"{why} fit.gp shows it."
