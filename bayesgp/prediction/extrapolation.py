"""Which new points are far outside the training data."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Mask
from bayesgp.model.covariance import Covariance
from bayesgp.posterior.draws import Posterior

MARGIN = 0.05
"""How far past a column's training range a point may lie, as a share of that range."""

_LEAST_HOLE = 0.1
_SPACING_SAMPLE = 2000


def far_from_data(
    posterior: Posterior, covariance: Covariance, places: list[int], points: Array
) -> Mask:
    """Mark each row of `points` (m, nodes, d) that has a node far from the data at `places`.

    That is: past a column's range (its group's own, where each group has a curve), at an unseen
    label, or with several numeric columns, in an empty corner: much further from the data than
    nearly any training point is from the others.
    """
    schema, X = posterior.model.schema, posterior.data.X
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
    for term in covariance.terms:
        own = [(place, schema.columns[place]) for factor in term.factors for place in factor.places]
        for (group, labels), (place, column) in product(own, own):
            if labels.levels and not column.levels:
                # An unseen label is far already, so any range will do for it.
                code = np.minimum(points[..., group], len(labels.levels) - 1).astype(int)
                values = pd.Series(X[:, place]).groupby(X[:, group].astype(int))
                first, last = (
                    ends.reindex(range(len(labels.levels))).to_numpy()[code]
                    for ends in (values.min(), values.max())
                )
                far |= (
                    np.maximum(first - points[..., place], points[..., place] - last)
                    > MARGIN * column.span
                )
    return np.asarray(far.any(axis=1))
