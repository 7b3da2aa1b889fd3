"""How much of a column's range its values fill."""

import numpy as np

from bayesgp.arrays import Array

_VOID = 2.0
"""A gap is a void if it is this many times as wide as all the narrower ones together."""


def filled_width(distinct: Array) -> float:
    """Return the range of sorted, distinct values, less the voids around strays and clusters.

    At least half of the gaps count. Without a void, this is exactly the range.
    """
    gaps = np.sort(np.diff(distinct))
    totals = np.cumsum(gaps)[:-1]
    voids = (gaps[1:] > _VOID * totals) & (2 * np.arange(1, len(gaps)) >= len(gaps))
    return float(totals[voids][0] if voids.any() else distinct[-1] - distinct[0])
