"""How predictions at many points vary together, in time linear in their number.

The points are taken a few at a time, from a sparse scatter to the full set. Each step's departure
from the mean is drawn given those of the nearest points that came before.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.normal import ROUNDING, singular_root
from bayesgp.solvers.vecchia.geometry import clusters, nearest
from bayesgp.solvers.vecchia.local import Local, each_region
from bayesgp.solvers.vecchia.pooling import Pooled
from bayesgp.solvers.vecchia.regions import Placement

_FIRST_ROUND = 128
_GROWTH = 4


@dataclass(frozen=True)
class Step:
    """Some `rows` of one region, their `parents`, and their `turn` among all the steps."""

    turn: int
    rows: Indices
    parents: Indices


@dataclass(frozen=True)
class Link:
    """A step's departures are `gain` times its parents' plus `root` times standard normals."""

    step: Step
    gain: Array
    root: Array


@dataclass(frozen=True)
class Chain:
    """Each region's `steps`, and the share of each point's variance that is independent.

    A smooth field's neighbours nearly determine it, and without those `nuggets` would magnify each
    other's errors. A chain of one step needs none.
    """

    placement: Placement
    steps: list[list[Step]]
    nuggets: Array | None

    @classmethod
    def at_once(cls, placement: Placement) -> Self:
        """Take all the points of a single region in one step."""
        (rows,) = placement.rows
        return cls(placement, [[Step(0, rows, rows[:0])]], None)

    @classmethod
    def in_steps(cls, placement: Placement, size: int, parents: int, nuggets: Array) -> Self:
        """Take at most `size` points at a time, given at most so many `parents`."""
        Z, steps = placement.Z, [list[Step]() for _ in placement.rows]
        rank = np.random.default_rng(0).permutation(len(Z))
        taken, turn, start, end = np.zeros(len(Z), bool), 0, 0, _FIRST_ROUND
        while start < len(Z):
            present = np.flatnonzero(rank < end)
            tree = KDTree(Z[present])
            for region, rows in enumerate(placement.rows):
                new = rows[(start <= rank[rows]) & (rank[rows] < end)]
                for own in (new[cluster] for cluster in clusters(Z[new], size) if len(cluster)):
                    # Every row's nearest point comes before any row's second nearest, and so on.
                    near = present[nearest(tree, Z[own], parents)[1].T.ravel()]
                    near = near[taken[near]]
                    first = np.sort(np.unique(near, return_index=True)[1])
                    steps[region].append(Step(turn, own, near[first[:parents]]))
                    taken[own], turn = True, turn + 1
            start, end = end, _GROWTH * end
        return cls(placement, steps, nuggets)

    def links(self, pooled: Pooled, points: Array) -> list[Link]:
        """Condition each step on its parents, at one theta. Return them in turn."""
        regions = zip(self.steps, each_region(self.placement, pooled), strict=True)
        links = [self._link(step, local, points) for steps, local in regions for step in steps]
        return sorted(links, key=lambda link: link.step.turn)

    def _link(self, step: Step, local: Local, points: Array) -> Link:
        rows, p = np.concatenate([step.parents, step.rows]), len(step.parents)
        covariance, prior = local.covariance(points[rows]), local.prior(points[rows], points[rows])
        if self.nuggets is None:
            return Link(step, np.empty((len(rows), 0)), singular_root(covariance, prior))
        diagonal, rounding = np.diag_indices_from(covariance), len(rows) * ROUNDING * prior
        covariance[diagonal] += self.nuggets[rows] * abs(covariance[diagonal]) + rounding + 1e-300
        L = np.linalg.cholesky(covariance)
        gain = solve_triangular(L[:p, :p], L[p:, :p].T, trans="T", lower=True, check_finite=False).T
        return Link(step, gain, L[p:, p:].copy())


def follow(links: list[Link], normals: Array) -> Array:
    """Turn (m, count) independent standard normals into joint departures, in place."""
    for link in links:
        rows = link.step.rows
        normals[rows] = link.root @ normals[rows] + link.gain @ normals[link.step.parents]
    return normals
