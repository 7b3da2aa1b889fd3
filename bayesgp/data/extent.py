"""How much of a column's range its values fill."""

from bayesgp.arrays import Array


def filled_width(distinct: Array) -> float:
    """Return the width of the range that sorted, distinct values fill."""
    return float(distinct[-1] - distinct[0])
