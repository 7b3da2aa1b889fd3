"""Which patches a new point is predicted from. That depends on the point alone."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.solvers.functional import Part
from bayesgp.solvers.replicates import distinct_rows
from bayesgp.solvers.vecchia.blocks import Blocks
from bayesgp.solvers.vecchia.geometry import clusters, nearest, scattered
from bayesgp.solvers.vecchia.neighbours import Neighbours

_CORE = 0.3
"""The share of a neighbourhood's pivots, those nearest its centre, that it is meant to serve."""
_ESSENTIAL = 1 / 16
"""The share of a point's own nearest pivots that it must be given, unless they are too far."""
_CANDIDATES = 8
_AT_ONCE = 4096
_USUAL_POINTS = 1000
_MOST_PIVOTS = 6400


@dataclass(frozen=True, eq=False)
class Placement:
    """New points at coordinates `Z`: the `rows` in each region used, and its neighbourhood."""

    Z: Array
    rows: list[Indices]
    blocks: list[Blocks]


class Regions:
    """Space divided among fixed centres. The points of a region share one neighbourhood."""

    def __init__(self, neighbours: Neighbours) -> None:
        layout = self.layout = neighbours.layout
        self._neighbours = neighbours
        self.reach = min(layout.size, max(1, layout.grain.reach // layout.grain.pivots))
        self._placements: WeakKeyDictionary[Part, Placement] = WeakKeyDictionary()

    @cached_property
    def _centres(self) -> tuple[KDTree, Array, Indices]:
        """The centres, and their neighbourhoods' radii and patches.

        They cover every pivot, and then the holes and corners, which have other neighbours.
        """
        layout, reach = self.layout, self.reach * self.layout.grain.pivots
        rng, tree = np.random.default_rng(0), self._neighbours.trees[0]
        groups = clusters(layout.centres, max(1, int(_CORE * self.reach)))
        middles = tree.query([np.median(layout.centres[group], axis=0) for group in groups])[1]
        pivots = layout.points.reshape(tree.n, -1)
        X = np.vstack(
            [pivots[middles], rng.permutation(pivots), scattered(layout.X, tree.n // 4, rng)]
        )
        places = KDTree(layout.spaces(X)[0])
        covered, chosen, radii = np.zeros(len(X), bool), [], []
        for number, place in enumerate(places.data):
            if not covered[number]:
                distances, near = nearest(tree, place, reach + 1)
                gap, core = distances[0], distances[int(_CORE * reach)]
                # The neighbourhood is complete out to the first patch that it has no room for.
                arrivals = np.sort(np.unique(near // layout.grain.pivots, return_index=True)[1])
                chosen.append(number)
                radii.append(distances[arrivals[self.reach]])
                covered[places.query_ball_point(place, max(core - gap, gap / 3))] = True
        neighbourhoods = self._neighbours.around(X[chosen], self.reach)
        return KDTree(places.data[chosen]), np.array(radii), neighbourhoods

    def place(self, part: Part) -> Placement:
        """Sort a part's points by their neighbourhoods. Every draw shares the result."""
        if part not in self._placements:
            X = part.points[:, 0]
            members = np.vstack(list(map(self._members, np.array_split(X, 1 + len(X) // _AT_ONCE))))
            examples, region = distinct_rows(members)
            rows = np.split(region.argsort(kind="stable"), np.bincount(region).cumsum()[:-1])
            blocks = Blocks.split(self.layout, members[examples])
            self._placements[part] = Placement(self.layout.spaces(X)[0], rows, blocks)
        return self._placements[part]

    @cached_property
    def unshared(self) -> float:
        """About the share of points that need their own neighbourhood: in many columns, most."""
        if self.reach == self.layout.size:
            return 0.0
        rng, sites = np.random.default_rng(0), self.layout.X
        X = np.vstack([rng.choice(sites, 100), scattered(sites, 100, rng)])
        return float(self._shared(X)[1].mean())

    def _members(self, X: Array) -> Indices:
        """Return each point's patches. They are all the patches, if that is usually the quicker."""
        size, own = self.layout.size, 1 + _USUAL_POINTS * self.unshared
        if size**3 <= own * self.reach**3 and size * self.layout.grain.pivots <= _MOST_PIVOTS:
            return np.tile(np.arange(size), (len(X), 1))
        members, lacking = self._shared(X)
        members[lacking] = self._neighbours.around(X[lacking], self.reach)
        return members

    def _shared(self, X: Array) -> tuple[Indices, Mask]:
        """Return the neighbourhood that each point is deepest in, and if that lacks any pivot."""
        centres, radii, neighbourhoods = self._centres
        distances, near = nearest(centres, self.layout.spaces(X)[0], _CANDIDATES)
        members = neighbourhoods[near[np.arange(len(X)), (radii[near] - distances).argmax(axis=1)]]
        essential = int(_ESSENTIAL * self.layout.grain.reach)
        return members, self._neighbours.lacking(X, members, essential)
