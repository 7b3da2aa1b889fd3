"""The answer for many inputs: which of them matter."""

import pandas as pd

from bayesgp.plots import curves
from bayesgp.plots.shares import shares
from bayesgp.prediction.importance import importance
from bayesgp.prediction.quantity import Quantity
from bayesgp.report.statements import PROB, Answer, listed

_SLIGHT = 0.01
_MOST_NAMED = 4


def answer(whole: Quantity) -> Answer:
    """Name the inputs with the largest shares, and those with next to none."""
    table, schema = importance(whole, PROB), whole.posterior.model.schema
    first, rest = table.iloc[0], table.iloc[1:]
    sentences = [
        f"Of the {len(table)} inputs, {first.name} matters most: it accounts for "
        f"{_share(first, '95% interval ')} of the variance of {whole.name}."
    ]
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


def _share(row: pd.Series, naming: str = "") -> str:
    lower, upper = row["total_lower_95"], row["total_upper_95"]
    places = int(upper - lower < 0.03)
    return f"{row['total']:.{places}%} ({naming}{lower:.{places}%} to {upper:.{places}%})"
