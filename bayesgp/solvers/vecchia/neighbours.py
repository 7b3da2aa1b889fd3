"""Which patches are near a point or a patch, in the space of every term."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.solvers.vecchia.geometry import first_distinct, nearest
from bayesgp.solvers.vecchia.layout import Layout

_QUERIED = 1 << 21
"""The most neighbours that are listed at once."""
_TOUCHING = 10
_UNCORRELATED = 5.0
"""In lengthscales."""


class Neighbours:
    """Half of any set of neighbours comes from the first space, and the rest from the others."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._q = layout, layout.grain.pivots

    @cached_property
    def trees(self) -> list[KDTree]:
        """The pivots in each space."""
        points = self.layout.points
        return list(map(KDTree, self.layout.spaces(points.reshape(-1, points.shape[2]))))

    def around(self, X: Array, count: int) -> Indices:
        """Return the `count` patches with the pivots nearest to each point, in ascending order."""
        everywhere = np.full(len(X), self.layout.size)
        return self._choose(
            self.layout.spaces(X), count, everywhere, np.empty((len(X), 0), np.intp)
        )

    def lacking(self, X: Array, members: Indices, count: int) -> Mask:
        """Mark the points whose patches `members` miss any of their `count` nearest pivots."""
        result = np.zeros(len(X), bool)
        for tree, Z in zip(self.trees, self.layout.spaces(X), strict=True):
            distances, closest = nearest(tree, Z, count)
            included = (closest[..., None] // self._q == members[:, None]).any(axis=2)
            result |= (~included & (distances < _UNCORRELATED)).any(axis=1)
        return result

    def parents(self, patches: Indices) -> Indices:
        """Return each patch's parents: the earlier ones that it touches most, then the nearest.

        A patch of scattered sites has neighbours that are far from its centre.
        """
        tree, size, count = self.trees[0], self.layout.size, self.layout.grain.parents
        own = np.arange(tree.n)[:, None] // self._q
        other = nearest(tree, tree.data, _TOUCHING)[1] // self._q
        codes = np.maximum(own, other) * size + np.minimum(own, other)
        links, contacts = np.unique(codes[other != own], return_counts=True)
        later, earlier = np.divmod(links[np.lexsort([-contacts, links // size])], size)
        rank, touching = (
            np.arange(len(later)) - later.searchsorted(later),
            np.full((size, count), size),
        )
        touching[later[rank < count], rank[rank < count]] = earlier[rank < count]
        centres = [
            np.median(t.data.reshape(size, self._q, -1), axis=1)[patches] for t in self.trees
        ]
        return self._choose(centres, count, patches, touching[patches])

    def _choose(self, centres: list[Array], count: int, below: Indices, first: Indices) -> Indices:
        """Take patches numbered `below` a limit: those in `first`, then the nearest."""
        main, *others = (
            self._nearest(tree, Z, count, below, first[:, : None if tree is self.trees[0] else 0])
            for tree, Z in zip(self.trees, centres, strict=True)
        )
        if others:
            rest = np.stack(others, axis=2).reshape(len(main), count * len(others))[:, :count]
            in_turn = np.stack([main, rest], axis=2).reshape(len(main), 2 * count)
            main, _ = first_distinct(in_turn, np.ones(in_turn.shape, bool), count)
        return np.sort(main, axis=1)

    def _nearest(
        self, tree: KDTree, Z: Array, count: int, below: Indices, first: Indices
    ) -> Indices:
        result, pending, k = np.empty((len(Z), count), np.intp), np.arange(len(Z)), count * self._q
        while len(pending):
            k, short = 2 * k, []
            step = max(1, _QUERIED // k)
            for rows in (pending[i : i + step] for i in range(0, len(pending), step)):
                near = np.hstack([first[rows], nearest(tree, Z[rows], k)[1] // self._q])
                found, enough = first_distinct(near, near < below[rows, None], count)
                result[rows[enough]] = found
                short.append(rows[~enough])
            pending = np.concatenate(short)
        return result
