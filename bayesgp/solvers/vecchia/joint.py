"""How predictions at many points vary together, in time linear in their number.

The points are taken a few at a time, from a sparse scatter to the full set. Each step's departure
from the mean is drawn given those of the nearest points that came before.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.normal import singular_root
from bayesgp.solvers.vecchia.geometry import clusters, nearest
from bayesgp.solvers.vecchia.regions import Placement

_STEP = 128
_PARENTS = 128
_FIRST_ROUND = 128
_GROWTH = 4
NUGGET = 5e-4
"""The share of each point's variance that is independent, where there is more than one step.

A smooth field's neighbours nearly determine it, and would otherwise magnify each other's errors.
"""


@dataclass(frozen=True)
class Step:
    """Some `rows` of one region, their `parents`, and their `turn` among all the steps."""

    turn: int
    rows: Indices
    parents: Indices
    alone: bool


@dataclass(frozen=True)
class Link:
    """A step's departures are `gain` times its parents' plus `root` times standard normals."""

    step: Step
    gain: Array
    root: Array


_SEQUENCES: WeakKeyDictionary[Placement, list[list[Step]]] = WeakKeyDictionary()


def sequence(placement: Placement) -> list[list[Step]]:
    """Return each region's steps."""
    if placement not in _SEQUENCES:
        _SEQUENCES[placement] = _sequence(placement)
    return _SEQUENCES[placement]


def _sequence(placement: Placement) -> list[list[Step]]:
    Z, steps = placement.Z, [list[Step]() for _ in placement.rows]
    rank = np.random.default_rng(0).permutation(len(Z))
    alone = len(placement.rows) == 1 and len(Z) <= _FIRST_ROUND
    taken, turn, start, end = np.zeros(len(Z), bool), 0, 0, _FIRST_ROUND
    while start < len(Z):
        present = np.flatnonzero(rank < end)
        tree = KDTree(Z[present])
        for region, rows in enumerate(placement.rows):
            new = rows[(start <= rank[rows]) & (rank[rows] < end)]
            for own in (new[cluster] for cluster in clusters(Z[new], _STEP) if len(cluster)):
                # Every row's nearest point comes before any row's second nearest, and so on.
                k = max(_STEP, 4 * _PARENTS // len(own))
                near = present[nearest(tree, Z[own], k)[1].T.ravel()]
                near = near[taken[near]]
                parents = near[np.sort(np.unique(near, return_index=True)[1])[:_PARENTS]]
                steps[region].append(Step(turn, own, parents, alone))
                taken[own], turn = True, turn + 1
        start, end = end, _GROWTH * end
    return steps


def link_of(step: Step, covariance: Array, rounding: float) -> Link:
    """Condition a step's rows on its parents, given the covariance of both, parents first."""
    if step.alone:
        return Link(step, np.empty((len(step.rows), 0)), singular_root(covariance, rounding))
    p, diagonal = len(step.parents), np.diag_indices_from(covariance)
    covariance[diagonal] += NUGGET * np.abs(covariance[diagonal]) + 100 * rounding + 1e-300
    L = np.linalg.cholesky(covariance)
    gain = solve_triangular(L[:p, :p], L[p:, :p].T, trans="T", lower=True, check_finite=False).T
    return Link(step, gain, L[p:, p:].copy())


def follow(links: list[Link], normals: Array) -> Array:
    """Turn (m, count) independent standard normals into joint departures, in place."""
    for link in sorted(links, key=lambda link: link.step.turn):
        rows = link.step.rows
        normals[rows] = link.root @ normals[rows] + link.gain @ normals[link.step.parents]
    return normals
