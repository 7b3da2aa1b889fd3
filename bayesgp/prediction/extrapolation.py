"""Which new points are far from the training data: beyond them, or in a gap between them."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Mask
from bayesgp.model.covariance import Covariance, Term
from bayesgp.posterior.draws import Posterior

MARGIN = 0.05
"""How far past a column's training range a point may lie, as a share of that range."""

_LEAST_HOLE = 0.1
"""The radius of an empty corner, as a share of the columns' ranges."""

_GAP, _OUT_OF_REACH = 1.0, 2.0
"""In lengthscales. A Matérn 5/2 correlation is 0.52 at the first, and 0.14 at the second."""

_SPACING_SAMPLE = 2000
_EXACT_DIMENSIONS = 4
"""Beyond this, proving that a neighbour is the very nearest can visit most of a large
tree, so one that is nearly as near will do."""


def far_from_data(
    posterior: Posterior, covariance: Covariance, places: list[int], points: Array
) -> Mask:
    """Mark each row of `points` (m, nodes, d) that has a node far from the data at `places`."""
    nodes = points.reshape(-1, points.shape[-1])
    far = _outside_ranges(posterior, places, nodes) | _outside_group(posterior, covariance, nodes)
    far[~far] = _in_empty_corner(posterior, places, nodes[~far])
    far[~far] = _in_gap(posterior, covariance, nodes[~far])
    return np.asarray(far.reshape(points.shape[:2]).any(axis=1))


def _in_ranges(posterior: Posterior, places: list[int], points: Array) -> Array:
    """Rescale the columns at `places` so that the data span 0 to 1."""
    columns = [posterior.model.schema.columns[place] for place in places]
    low, span = np.array([c.low for c in columns]), np.array([c.span or 1e-100 for c in columns])
    return np.asarray((points[:, places] - low) / span)


def _outside_ranges(posterior: Posterior, places: list[int], points: Array) -> Mask:
    """Mark points past a column's range, or with an unseen label."""
    numeric = np.array([not posterior.model.schema.columns[p].levels for p in places], bool)
    offsets = np.abs(_in_ranges(posterior, places, points) - 0.5)
    return np.asarray((offsets > 0.5 + MARGIN * numeric).any(axis=1))


def _outside_group(posterior: Posterior, covariance: Covariance, points: Array) -> Mask:
    """Mark points past their own group's range, where each group has a curve."""
    columns, X = posterior.model.schema.columns, posterior.data.X
    far = np.zeros(len(points), bool)
    for term in covariance.terms:
        own = [place for factor in term.factors for place in factor.places]
        for group, place in product(own, own):
            if (levels := len(columns[group].levels)) and not columns[place].levels:
                # An unseen label is far already, so any range will do for it.
                code = np.minimum(points[:, group], levels - 1).astype(int)
                values = pd.Series(X[:, place]).groupby(X[:, group].astype(int))
                first, last = (
                    ends.reindex(range(levels)).to_numpy()[code]
                    for ends in (values.min(), values.max())
                )
                beyond = np.maximum(first - points[:, place], points[:, place] - last)
                far |= beyond > MARGIN * columns[place].span
    return far


def _in_empty_corner(posterior: Posterior, places: list[int], points: Array) -> Mask:
    """Mark combinations of numbers that the data avoid, however smooth the function is."""
    numeric = [place for place in places if not posterior.model.schema.columns[place].levels]
    if len(numeric) < 2:
        return np.zeros(len(points), bool)
    sites = _sites(posterior, tuple(numeric), partial(_in_ranges, posterior, numeric))
    return sites.in_hole(points, _LEAST_HOLE)


def _in_gap(posterior: Posterior, covariance: Covariance, points: Array) -> Mask:
    """Mark points that are too many lengthscales from any observation to learn from it.

    A small term may be finer than the data's spacing everywhere, and then acts as noise. So it
    marks only real holes, while terms with most of the variance mark wherever they cannot reach.
    """
    theta = np.median(posterior.thetas, axis=0)
    far, unreached = np.zeros(len(points), bool), np.zeros(len(points))
    curves = [term for term in covariance.terms if any(f.kernel.shape for f in term.factors)]
    for term in curves:
        sites = _sites(posterior, term, partial(_in_lengthscales, term, theta))
        far |= sites.in_hole(points, _GAP)
        unreached += theta[term.amplitude] ** 2 * sites.beyond(points, _OUT_OF_REACH)
    return far | (unreached > sum(theta[term.amplitude] ** 2 for term in curves) / 2)


def _in_lengthscales(term: Term, theta: Array, points: Array) -> Array:
    return np.vstack([f.coordinates(points, theta) for f in term.factors]).T


class _Sites:
    """The distinct training inputs, in the coordinates that `place` gives to points."""

    def __init__(self, X: Array, place: Callable[[Array], Array]) -> None:
        distinct = pd.DataFrame(place(X)).drop_duplicates().to_numpy()
        self._place, self._tree = place, KDTree(distinct, balanced_tree=False)
        is_large = len(distinct) > _SPACING_SAMPLE
        self._slack = is_large * max(0, distinct.shape[1] - _EXACT_DIMENSIONS) / 4

    @cached_property
    def _spacing(self) -> float:
        """The distance within which 95% of the sites have a neighbour."""
        sample = self._tree.data[:: 1 + self._tree.n // _SPACING_SAMPLE]
        distances, _ = self._tree.query(sample, [2], self._slack)
        return float(np.quantile(distances, 0.95, method="higher"))

    def beyond(self, points: Array, reach: float) -> Mask:
        """Mark the points with no site within `reach`."""
        placed = self._place(points)
        # Nearly any site nearby settles the matter, and is far quicker to find than the nearest.
        far = np.greater(self._tree.query(placed, eps=100)[0], reach)
        far[far] = self._tree.query(placed[far], eps=self._slack)[0] > reach
        return np.asarray(far)

    def in_hole(self, points: Array, least: float) -> Mask:
        """Mark the points that are beyond both `least` and twice the sites' own spacing."""
        return self.beyond(points, max(least, 2 * self._spacing))


def _sites(posterior: Posterior, key: Hashable, place: Callable[[Array], Array]) -> _Sites:
    if ("sites", key) not in posterior.memo:
        posterior.memo["sites", key] = _Sites(posterior.data.X, place)
    sites: _Sites = posterior.memo["sites", key]
    return sites
