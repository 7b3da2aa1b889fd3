"""What `mean=` may hold, in a form that is checked and cannot change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.errors import InputError
from bayesgp.model.function import Function
from bayesgp.model.priors import Prior, as_number

type SlopeSetting = Prior | float | None


@dataclass(frozen=True, repr=False)
class Slope:
    """A column of the linear mean with a normal prior or a fixed value: one entry of a dict."""

    column: str
    setting: SlopeSetting

    def __repr__(self) -> str:
        return repr({self.column: self.setting})


type MeanTerm = str | Function | Slope | Mapping[str, SlopeSetting]
type MeanSetting = MeanTerm | Sequence[MeanTerm]
"""What a user may give. `checked_mean` leaves a word, a function, or a tuple without dicts."""


def checked_mean(mean: Any) -> MeanSetting:
    """Refuse what is no mean, and turn a collection into a tuple of terms."""
    if isinstance(mean, Function) or (isinstance(mean, str) and mean in ("zero", "constant")):
        return mean
    if isinstance(mean, str):
        raise InputError(
            f'mean must be "zero", "constant" or a list of columns such as [{mean!r}].'
        )
    if isinstance(mean, pd.Series) and not all(isinstance(item, str) for item in mean):
        raise InputError("mean must be a list of columns, or a dict. Use the Series' .to_dict().")
    items = mean if np.iterable(mean) and not isinstance(mean, Mapping) else [mean]
    terms = tuple(term for item in items for term in _terms(item))
    if not terms:
        raise InputError('mean must be "zero", "constant" or a list of columns that is not empty.')
    names = [_column(term) for term in terms if not isinstance(term, Function)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"The mean names {repeated!r} twice. Give a list of distinct names.")
    return terms


def _terms(item: Any) -> list[str | Function | Slope]:
    if isinstance(item, Function | Slope):
        return [item]
    if isinstance(item, str):
        return [str(item)]
    if isinstance(item, Mapping) and all(isinstance(name, str) for name in item):
        return [_slope(str(name), setting) for name, setting in item.items()]
    remedy = "An array's columns are called 'x0', 'x1' and so on."
    if callable(item):
        remedy = "Wrap a function as bg.Function(function, **parameters)."
    raise InputError(
        "The mean must be a list of column names, dicts of slopes and bg.Functions, and cannot "
        f"hold {item!r}. {remedy}"
    )


def _slope(column: str, setting: Any) -> str | Slope:
    if setting is None:
        return column
    if isinstance(setting, Real):
        return Slope(column, as_number(setting, f"The slope of {column!r}"))
    given = dict(setting.keywords) if isinstance(setting, Prior) else {}
    is_normal = isinstance(setting, Prior) and setting.distribution == "Normal"
    if not (is_normal and "sigma" in given and set(given) <= {"mu", "sigma"}):
        raise InputError(
            f'The slope of {column!r} takes a number or bg.Prior("Normal", mu=…, sigma=…), not '
            f"{setting!r}, because it is integrated out. For any other prior, use a bg.Function."
        )
    if not (np.isfinite(list(given.values())).all() and given["sigma"] > 0):
        raise InputError(f"The slope of {column!r} needs a finite mu and a positive sigma.")
    return Slope(column, setting)


def _column(term: Any) -> str:
    return str(term.column if isinstance(term, Slope) else term)


def _listed(mean: MeanSetting) -> tuple[Any, ...]:
    checked = checked_mean(mean)
    return checked if isinstance(checked, tuple) else () if isinstance(checked, str) else (checked,)


def slopes_of(mean: MeanSetting) -> dict[str, SlopeSetting]:
    """Return the columns of the linear part, each with its setting if it was given one."""
    terms = (term for term in _listed(mean) if not isinstance(term, Function))
    return {_column(term): term.setting if isinstance(term, Slope) else None for term in terms}


def functions_of(mean: MeanSetting) -> tuple[Function, ...]:
    """Return the user's own functions."""
    return tuple(term for term in _listed(mean) if isinstance(term, Function))


def has_intercept(mean: MeanSetting) -> bool:
    """Say whether there is an unknown level. A function on its own is the whole mean."""
    return mean != "zero" and not isinstance(mean, Function)


def mean_as_code(mean: MeanSetting) -> str:
    """Return what would be written after `mean=`."""
    return repr(list(mean) if isinstance(mean, tuple) else mean)
