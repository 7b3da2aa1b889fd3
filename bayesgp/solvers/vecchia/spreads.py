"""Choosing a chain whose joint draws are right, by measuring their spreads.

Each point's sd, and that of its difference from its nearest points, is known from its own
neighbourhood. A chain must reproduce them all. It is judged once, at the grain's theta, so that
every posterior draw shares it.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.runtime.memory import fits_in_memory
from bayesgp.solvers.normal import ROUNDING
from bayesgp.solvers.vecchia.blocks import Blocks
from bayesgp.solvers.vecchia.geometry import clusters, nearest
from bayesgp.solvers.vecchia.joint import Chain, Link, follow
from bayesgp.solvers.vecchia.layout import Layout
from bayesgp.solvers.vecchia.local import each_region
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.regions import Placement

TOLERANCE = 0.07
"""In any of those sds. The rest of the promised tenth is for the neighbourhoods' own error."""
MOST_AT_ONCE = 8000
"""Points, and pivots, that are taken in one step where no chain is right."""

_FEW = 1000
"""For this many points in one region, one step is as quick as a chain."""
_SIZES = ((96, 256), (128, 768))
"""A step's points and its parents, in the order tried."""
_NEIGHBOURS = 4
_LARGEST_NUGGET = 5e-4
_PROBES, _PROBES_AT_ONCE = 8192, 256

_CHAINS: WeakKeyDictionary[Placement, Chain | None] = WeakKeyDictionary()
_CHOOSING = threading.Lock()


def accurate_chain(layout: Layout, placement: Placement, points: Array) -> Chain | None:
    """Return the cheapest chain that is right for these points, if there is one."""
    with _CHOOSING:
        if placement not in _CHAINS:
            # A chain that held the key itself would keep its entry alive for ever.
            _CHAINS[placement] = _choose(layout, replace(placement), points)
        return _CHAINS[placement]


def unchecked_chain(placement: Placement) -> Chain:
    """Return the first chain that would be tried."""
    return Chain.in_steps(placement, *_SIZES[0], np.full(len(placement.Z), _LARGEST_NUGGET))


def _choose(layout: Layout, placement: Placement, points: Array) -> Chain | None:
    if len(placement.rows) == 1 and len(points) <= _FEW:
        return Chain.at_once(placement)
    pooled = Pooled(layout, layout.theta, layout.noise, np.zeros((1, layout.n)))
    near = nearest(KDTree(placement.Z), placement.Z, _NEIGHBOURS + 1)[1]
    true = _local_spreads(pooled, placement, points, near)
    # Two points that differ by no more than rounding are the same point.
    same = true < 10 * ROUNDING * layout.covariance.among(points, points, layout.theta)[:, None]
    closest = np.where(same, np.inf, true)[:, 1:].min(axis=1)
    nuggets = np.minimum(_LARGEST_NUGGET, 0.01 * closest / np.maximum(true[:, 0], 1e-300))
    same[:, 0] = true[:, 0] == 0
    for size, parents in _SIZES:
        chain = Chain.in_steps(placement, size, parents, nuggets)
        drawn = _drawn_spreads(chain.links(pooled, points), near)
        if (np.abs(np.sqrt(drawn[~same] / np.abs(true[~same])) - 1) < TOLERANCE).all():
            return chain
    patches = np.unique(np.concatenate([blocks.members.ravel() for blocks in placement.blocks]))
    size = max(len(points), len(patches) * layout.grain.pivots)
    if size > MOST_AT_ONCE or not fits_in_memory(64 * size**2):
        return None
    whole = Placement(placement.Z, [np.arange(len(points))], [Blocks(layout, patches[None])])
    return Chain.at_once(whole)


def _local_spreads(pooled: Pooled, placement: Placement, points: Array, near: Indices) -> Array:
    """Return each point's variance, and beside it those of its differences from `near` points."""
    result = np.empty((len(near), 1 + near.shape[1]))
    for local in each_region(placement, pooled):
        for rows in (local.rows[some] for some in clusters(placement.Z[local.rows], 128)):
            used, place = np.unique(np.column_stack([rows, near[rows]]), return_inverse=True)
            covariance, own, others = local.covariance(points[used]), place[:, :1], place[:, 1:]
            variance = covariance.diagonal()
            differences = variance[own] + variance[others] - 2 * covariance[own, others]
            result[rows] = np.hstack([variance[own], differences])
    return result


def _drawn_spreads(links: list[Link], near: Indices) -> Array:
    """Return the same for a chain's draws."""
    result = np.zeros((len(near), 1 + near.shape[1]))
    for probes in _probes(len(near)):
        f = follow(links, probes)
        result[:, 0] += np.vecdot(f, f)
        for column, others in enumerate(near.T, 1):
            difference = f - f[others]
            result[:, column] += np.vecdot(difference, difference)
    return result


def _probes(m: int) -> Iterator[Array]:
    """Yield columns P with PPᵀ = I: exactly, or for many points to within 1% of any sd."""
    rng = np.random.default_rng(0)
    for start in range(0, min(m, _PROBES), _PROBES_AT_ONCE):
        if m <= _PROBES:
            yield np.eye(m, min(_PROBES_AT_ONCE, m - start), -start)
        else:
            yield (2 * rng.integers(2, size=(m, _PROBES_AT_ONCE), dtype=np.int8) - 1) / _PROBES**0.5
