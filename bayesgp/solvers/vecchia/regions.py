"""Which patches a new point is predicted from. That depends on the point alone."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.functional import Part
from bayesgp.solvers.replicates import distinct_rows
from bayesgp.solvers.vecchia.blocks import Blocks
from bayesgp.solvers.vecchia.geometry import clusters, nearest, scattered
from bayesgp.solvers.vecchia.layout import Layout

_CORE = 0.3
"""The share of a neighbourhood's pivots, those nearest its centre, that it is meant to serve."""
_ESSENTIAL = 1 / 16
"""The share of a point's own nearest pivots that it must be given, unless they are too far."""
_UNCORRELATED = 5.0
_CANDIDATES = 8
_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Placement:
    """New points at coordinates `Z`: the `rows` in each region used, and its neighbourhood."""

    Z: Array
    rows: list[Indices]
    blocks: list[Blocks]


class Regions:
    """Space divided among fixed centres. The points of a region share one neighbourhood."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.reach = min(layout.size, max(1, layout.grain.reach // layout.grain.pivots))
        self._placements: WeakKeyDictionary[Part, Placement] = WeakKeyDictionary()

    @cached_property
    def _centres(self) -> tuple[KDTree, Array, Indices]:
        """The centres, and their neighbourhoods' radii and patches.

        They cover every pivot, and then the holes and corners, which have other neighbours.
        """
        layout, reach = self.layout, self.reach * self.layout.grain.pivots
        rng, pivots = np.random.default_rng(0), layout.tree.data
        anywhere = layout.coordinates(scattered(layout.X, len(pivots) // 4, rng))
        groups = clusters(layout.centres, max(1, int(_CORE * self.reach)))
        middles = [np.median(layout.centres[group], axis=0) for group in groups]
        places = KDTree(np.vstack([middles, rng.permutation(pivots), anywhere]))
        covered, centres, radii = np.zeros(places.n, bool), [], []
        for number, place in enumerate(places.data):
            if not covered[number]:
                distances, near = nearest(layout.tree, place, reach + 1)
                gap, core = distances[0], distances[int(_CORE * reach)]
                # The neighbourhood is complete out to the first patch that it has no room for.
                arrivals = np.sort(np.unique(near // layout.grain.pivots, return_index=True)[1])
                centres.append(place)
                radii.append(distances[arrivals[self.reach]])
                covered[places.query_ball_point(place, max(core - gap, gap / 3))] = True
        return KDTree(centres), np.array(radii), layout.around(np.array(centres), self.reach)

    def place(self, part: Part) -> Placement:
        """Sort a part's points by their neighbourhoods. Every draw shares the result."""
        if part not in self._placements:
            Z = self.layout.coordinates(part.points[:, 0])
            members = np.vstack(list(map(self._members, np.array_split(Z, 1 + len(Z) // _AT_ONCE))))
            examples, region = distinct_rows(members)
            rows = np.split(region.argsort(kind="stable"), np.bincount(region).cumsum()[:-1])
            blocks = Blocks.split(self.layout, members[examples])
            self._placements[part] = Placement(Z, rows, blocks)
        return self._placements[part]

    def _members(self, Z: Array) -> Indices:
        """Return the neighbourhood that each point lies deepest inside.

        If that lacks any of the pivots closest to it, the point gets one of its own.
        """
        layout = self.layout
        if self.reach == layout.size:
            return np.tile(np.arange(layout.size), (len(Z), 1))
        centres, radii, neighbourhoods = self._centres
        distances, near = nearest(centres, Z, _CANDIDATES)
        members = neighbourhoods[near[np.arange(len(Z)), (radii[near] - distances).argmax(axis=1)]]
        distances, closest = nearest(layout.tree, Z, int(_ESSENTIAL * layout.grain.reach))
        included = (closest[..., None] // layout.grain.pivots == members[:, None]).any(axis=2)
        lacking = (~included & (distances < _UNCORRELATED)).any(axis=1)
        members[lacking] = layout.around(Z[lacking], self.reach)
        return np.asarray(members)
