"""The covariance of many sets of patches at once, each set factorised."""

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers import batched
from bayesgp.solvers.pairs import BLOCK
from bayesgp.solvers.vecchia.layout import Layout
from bayesgp.solvers.vecchia.pooling import Pooled

_ENTRIES = 1 << 18
"""In the matrices that are factorised together, so that they stay in the processor's cache."""


class Blocks:
    """Sets of patches, the rows of `members`, each in ascending order.

    Nearby sets overlap, so the kernel is evaluated once for each *tile*: a pair of patches.
    """

    def __init__(self, layout: Layout, members: Indices) -> None:
        self.members = members
        low, high = (f(members[:, :, None], members[:, None]) for f in (np.minimum, np.maximum))
        # A patch's tile with itself comes first, to make adding its noise one slice.
        codes, tiles = np.unique((high - low) * layout.size + low, return_inverse=True)
        gaps, self._first = np.divmod(codes, layout.size)
        self._second, self._own = self._first + gaps, self._first[gaps == 0]
        q = layout.grain.pivots
        self._rows = (tiles[:, :, None] * q + np.arange(q)[:, None]).astype(np.int32)

    @classmethod
    def split(cls, layout: Layout, members: Indices) -> list["Blocks"]:
        """Divide many sets into a few at a time."""
        step = max(1, _ENTRIES // (members.shape[1] * layout.grain.pivots) ** 2)
        return [cls(layout, members[i : i + step]) for i in range(0, len(members), step)]

    def factors(self, pooled: Pooled) -> Array:
        """Return the Cholesky factor of each set's C, as `batched` stores it."""
        layout, q = pooled.layout, pooled.layout.grain.pivots
        tiles, step = np.empty((len(self._first), q, q)), max(1, BLOCK // q**2)
        for start in range(0, len(tiles), step):
            span = slice(start, start + step)
            a, b = (layout.points.take(side[span], axis=0) for side in (self._first, self._second))
            layout.covariance.among(a[:, :, None], b[:, None], pooled.theta, tiles[span])
        tiles[: len(self._own)] += pooled.noise[self._own]
        size = self.members.shape[1] * q
        matrices = tiles.reshape(-1, q).take(self._rows, axis=0, mode="clip")
        return batched.cholesky(matrices.reshape(-1, size, size))

    def whitened(self, pooled: Pooled, factors: Array) -> Array:
        """Return L⁻¹ times each set's values, (sets, k, size)."""
        values = pooled.values.take(self.members, axis=0)
        return batched.solve(factors, values.reshape(*factors.shape[:2], -1).mT)
