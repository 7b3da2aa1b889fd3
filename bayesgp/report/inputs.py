"""The answer for many inputs: which of them matter."""

import pandas as pd

from bayesgp.plots import curves
from bayesgp.plots.shares import shares
from bayesgp.prediction.importance import importance
from bayesgp.prediction.quantity import Quantity
from bayesgp.report.statements import PROB, Answer, listed

_SLIGHT = 0.01
_MOST_NAMED = 4
_NAMING = "95% interval "


def answer(whole: Quantity) -> Answer:
    """Name the inputs with the largest shares, and those with next to none."""
    table, schema = importance(whole, PROB), whole.posterior.model.schema
    # An input whose interval holds the largest share may well be the one that matters most.
    is_leading = (table["total_upper_95"] >= table["total"].iloc[0]).cummin()
    rest, sentences = table[~is_leading], [_leaders(table[is_leading], len(table), whole.name)]
    following = rest[rest["total"] >= _SLIGHT].head(_MOST_NAMED)
    if len(following):
        names = [f"{name} with {_share(row)}" for name, row in following.iterrows()]
        sentences.append(f"Next {'comes' if len(names) == 1 else 'come'} {listed(names)}.")
    if slight := [str(name) for name in rest.index[rest["total_upper_95"] < _SLIGHT]]:
        named = listed(slight) if len(slight) <= 2 * _MOST_NAMED else f"{len(slight)} of the inputs"
        sentences.append(f"The share is under 1% for {'each of ' * (len(slight) > 1)}{named}.")
    caption = (
        "Sobol's indices: each input varies over its own values in the data, independently of the "
        "others. What inputs do together counts for each, so the totals can pass 100%. The shares "
        "describe the fitted function and need not be causes."
    )
    ranked = [schema.columns[schema.index(name)] for name in table.index[: curves.MOST_SLICES]]
    return Answer("The inputs that matter", sentences, shares(whole, PROB), caption, slices=ranked)


def _leaders(leading: pd.DataFrame, count: int, name: str) -> str:
    first = leading.iloc[0]
    if len(leading) == 1:
        return (
            f"Of the {count} inputs, {first.name} matters most: it accounts for "
            f"{_share(first, _NAMING)} of the variance of {name}."
        )
    if len(leading) == count or len(leading) > _MOST_NAMED:
        opening = f"None of the {count} inputs clearly matters most. The largest shares"
    else:
        opening = (
            f"Of the {count} inputs, {listed(list(leading.index))} matter most, in no clear "
            "order. Their shares"
        )
    each = [
        f"{_share(row, _NAMING * (column == first.name))} for {column}"
        for column, row in leading.head(_MOST_NAMED).iterrows()
    ]
    return f"{opening} of the variance of {name} are {listed(each)}."


def _share(row: pd.Series, naming: str = "") -> str:
    lower, upper = row["total_lower_95"], row["total_upper_95"]
    places = int(upper - lower < 0.03)
    return f"{row['total']:.{places}%} ({naming}{lower:.{places}%} to {upper:.{places}%})"
