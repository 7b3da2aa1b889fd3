"""Which new points are far outside the training data."""

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Mask
from bayesgp.data.table import Schema

MARGIN = 0.05
"""How far past a column's training range a point may lie, as a share of that range."""

_LEAST_HOLE = 0.1
_SPACING_SAMPLE = 2000


def far_from_data(schema: Schema, X: Array, points: Array, places: list[int]) -> Mask:
    """Mark each row of `points` (m, nodes, d) that has a node far from X in the columns `places`.

    That is: past a column's range, at an unseen label, or with several numeric columns, in an
    empty corner: much further from the data than nearly any training point is from the others.
    """
    columns = [schema.columns[place] for place in places]
    numeric = np.array([column.kind != "label" for column in columns], bool)
    low, span = np.array([c.low for c in columns]), np.array([c.span or 1e-100 for c in columns])
    scaled = (points[..., places] - low) / span
    far = (np.abs(scaled - 0.5) > 0.5 + MARGIN * numeric).any(axis=-1)
    if numeric.sum() > 1:
        tree = KDTree(np.unique(((X[:, places] - low) / span)[:, numeric], axis=0))
        spacing = tree.query(tree.data[:: 1 + tree.n // _SPACING_SAMPLE], k=2)[0][:, 1]
        reach = max(_LEAST_HOLE, 2 * np.quantile(spacing, 0.95, method="higher"))
        far |= np.isinf(tree.query(scaled[..., numeric], distance_upper_bound=reach)[0])
    return np.asarray(far.any(axis=1))
