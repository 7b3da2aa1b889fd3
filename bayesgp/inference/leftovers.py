"""Whether neighbouring rows' residuals agree, as they do where a fit has left structure behind.

Each function returns about a z-score. Leave-one-out residuals of a sound fit disagree with their
neighbours', so they score below zero.
"""

import numpy as np

from bayesgp.arrays import Array

_REACHES = (1, 4, 16, 64)
_NEIGHBOURS = 3
_ASPECT = 5
_MOST_ROWS = 2000
_CLIP = 3.0


def structure_along(x: Array, residuals: Array) -> float:
    """Return the strongest agreement with the next few rows, in the order of `x`."""
    r = _standardised(residuals)[np.argsort(x, kind="stable")]
    totals = np.cumsum(r)
    scores = [
        r[:-reach] @ (totals[reach:] - totals[:-reach]) / np.sqrt(reach * len(r))
        for reach in _REACHES
        if 8 * reach < len(r)
    ]
    return float(max(scores, default=0))


def structure_across(quick: Array, slow: Array, residuals: Array) -> float:
    """Return the agreement with the nearest rows in two columns, by rank, and mostly in one."""
    from scipy.spatial import KDTree

    rows = slice(None, None, 1 + len(residuals) // _MOST_ROWS)
    r = _standardised(residuals[rows])
    if len(r) <= 8 * _NEIGHBOURS:
        return 0.0
    ranks = np.column_stack([x[rows].argsort(kind="stable").argsort() for x in (quick, slow)])
    points = ranks * [_ASPECT, 1]
    nearest = np.asarray(KDTree(points).query(points, _NEIGHBOURS + 1)[1])[:, 1:]
    # Most neighbours are mutual, so most products are counted twice.
    return float(r @ r[nearest].sum(axis=1) / np.sqrt(1.8 * nearest.size))


def _standardised(residuals: Array) -> Array:
    r = np.clip(residuals - residuals.mean(), -_CLIP, _CLIP)
    return np.asarray((r - r.mean()) / (r.std() or 1))
