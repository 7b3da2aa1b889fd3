"""The response as its family reads it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from bayesgp.arrays import Array
from bayesgp.data.cells import in_numpy_types, is_missing, refuse
from bayesgp.data.kinds import TRUTHS, kind_of
from bayesgp.data.labels import label_codes, label_text
from bayesgp.errors import DataWarning, InputError, warn
from bayesgp.model.families import Bernoulli, Family
from bayesgp.model.families.base import Fault

_FEWEST_TO_JUDGE = 10


def is_yes_or_no(response: pd.Series) -> bool:
    """Say whether a response is boolean or has two labels, and so can only be Bernoulli."""
    present = in_numpy_types(response[~is_missing(response)])
    if types.infer_dtype(present) == "string" and present.str.lower().isin(TRUTHS).all():
        return True
    offered = len(present.dtype.categories) if isinstance(present.dtype, pd.CategoricalDtype) else 0
    labelled = kind_of(present) == "label" and 2 in (offered, label_text(present).nunique())
    return labelled or types.infer_dtype(present) == "boolean"


def with_both_labels(response: pd.Series) -> pd.Series:
    """Make two labels a categorical, so that rows with only one of them still know the other."""
    present = ~is_missing(response)
    if isinstance(response.dtype, pd.CategoricalDtype) or kind_of(response) != "label":
        return response
    text = label_text(response).set_axis(response.index).where(present)
    return text.astype("category") if text.nunique() == 2 else response


def coded(response: pd.Series, family: Family) -> tuple[pd.Series, tuple[str, ...]]:
    """Turn a Bernoulli response's two labels into 0 and 1, and return them in that order too."""
    present = ~is_missing(response)
    if not isinstance(family, Bernoulli) or kind_of(response) != "label" or not present.any():
        return response, ()
    text = label_text(response[present])
    commonest = list(text.value_counts().index[:2])
    remedy = "Bernoulli takes two, so correct it, drop the row, or merge the labels into two."
    fault = f"is a third label, beside {commonest[0]!r} and {commonest[-1]!r}"
    refuse(response[present], ~text.isin(commonest).to_numpy(), fault, remedy)
    labels = sorted(commonest)
    if isinstance(response.dtype, pd.CategoricalDtype):
        order = list(label_text(response.cat.categories.to_series()))
        labels = order if len(order) == 2 else [label for label in order if label in labels]
    if len(labels) < 2:
        raise InputError(
            f"The response {response.name!r} is {labels[0]!r} in every row, which could stand for "
            "0 or for 1. Give it as a boolean."
        )
    values = np.full(len(response), np.nan)
    values[present] = label_codes(response[present], labels)
    return pd.Series(values, response.index, name=response.name), tuple(labels)


def refuse_faults(faults: Iterable[Fault], values: Array, rows: pd.Index, name: str) -> None:
    """Raise an error that names the first row with a fault, if there is one."""
    for bad, fault, remedy in faults:
        if bad.any():
            shown = pd.Series(values, rows, name=name).map("{:.15g}".format)
            refuse(shown, bad, fault, remedy)


def warn_if_discrete(y: Array, name: str) -> list[str]:
    """Warn if normal noise was taken for data that are plainly not so, and return the warning."""
    distinct = np.unique(y)
    if len(y) < _FEWEST_TO_JUDGE or len(distinct) < 2:
        return []
    # Large whole numbers, and ratings from 1 up, may well be measurements.
    small = distinct[0] == 0 or (0 < distinct[0] <= 2 and distinct[-1] > 10)
    if len(distinct) == 2:
        kind, family = "has only two values", "bg.Bernoulli(), with the values as 0 and 1"
    elif small and len(distinct) <= 0.75 * len(y) and (distinct == np.floor(distinct)).all():
        kind, family = "looks like counts", "bg.Poisson() or bg.NegativeBinomial()"
    else:
        return []
    note = (
        f"The response {name!r} {kind}, so normal noise will predict values that cannot occur. "
        f"Use family={family}, or say family=bg.Normal() to keep this."
    )
    warn(note, DataWarning)
    return [note]
