"""How fine a Vecchia approximation is. This is all that a saved fit needs to rebuild it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesgp.arrays import Array

LEVELS = (
    (16, 5, 0.2, 320),
    (16, 10, 0.05, 576),
    (24, 12, 0.02, 960),
    (64, 8, 0.01, 1792),
    (128, 8, 0.005, 3072),
    (256, 8, 0.003, 4096),
)
"""Pivots, parents, leftover and reach, from coarse to fine. Each step triples the cost."""

RANKS = (64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144)
"""The shared pivots of each level of cells. From the third on, each step doubles the cost."""

_PILOT = (16, 2, 0.0, 256)
"""Nothing is pooled until the data have shown how smooth f is. Pooling hides what is finer."""

ALL_NEIGHBOURS = 256
"""With no more sites than this, each has all the others as neighbours, which is exact."""


@dataclass(frozen=True, eq=False)
class Tilt:
    """A correction to the log likelihood: Σ slope · tanh((v − centre) / width).

    v is theta at `slots`, or its log where `positive`. Over the posterior the correction is
    linear. Far from it, it levels off, so that it cannot outweigh a prior's tail.
    """

    slots: list[int]
    positive: Array
    centre: Array
    width: Array
    slope: Array

    @classmethod
    def fit(
        cls, thetas: Array, gaps: Array, slots: list[int], positive: Array
    ) -> tuple[Self, float]:
        """Regress `gaps` on the draws `thetas`. Also return the sd of what it leaves."""
        v = _scaled(thetas[:, slots], positive)
        centre, width = v.mean(axis=0), 10 * v.std(axis=0) + 1e-300
        design = np.column_stack([np.tanh((v - centre) / width), np.ones(len(v))])
        coefficients, _, rank, _ = np.linalg.lstsq(design, gaps)
        left = np.linalg.norm(gaps - design @ coefficients) / np.sqrt(len(gaps) - rank)
        return cls(slots, positive, centre, width, coefficients[:-1]), float(left)

    def __call__(self, theta: Array) -> float:
        v = _scaled(theta[self.slots], self.positive)
        return float(self.slope @ np.tanh((v - self.centre) / self.width))


def _scaled(values: Array, positive: Array) -> Array:
    return np.asarray(np.log(values, out=values.copy(), where=positive > 0))


@dataclass(frozen=True)
class Grain:
    """The settings from which the patches, their order and their neighbours all follow.

    Attributes
    ----------
    theta
        The parameters at which distances and smoothness are judged.
    pivots
        The points that stand for each patch.
    parents
        The earlier patches that each one is conditioned on in the likelihood.
    leftover
        The most variance, summed over a patch's sites and in units of their noise, that its pivots
        may leave unexplained. With zero, every site is a pivot.
    reach
        The pivots that a prediction is conditioned on.
    tilt
        A correction, which matters only for sampling.
    rank
        If not zero, the sites form cells of size `pivots`, which are all conditioned on the same
        pivots, this many. A prediction's variance is conditioned on those, and on `reach` sites.
    """

    theta: list[float]
    pivots: int
    parents: int
    leftover: float
    reach: int
    tilt: Tilt | None = None
    rank: int = 0

    @classmethod
    def at(cls, level: int | None, theta: Array, sites: int) -> Self:
        """Return one of the `LEVELS`, or for None the grain for a first search."""
        if sites <= ALL_NEIGHBOURS:
            return cls(theta.tolist(), 16, ALL_NEIGHBOURS // 16, 0.0, ALL_NEIGHBOURS)
        return cls(theta.tolist(), *(_PILOT if level is None else LEVELS[level]))

    @classmethod
    def of_cells(cls, rank: int, theta: Array) -> Self:
        """Return cells that share `rank` pivots."""
        cell, reach = min(rank, max(128, min(rank // 6, 512))), min(max(64, rank // 8), 256)
        return cls(theta.tolist(), cell, 0, 0.0, reach, rank=rank)

    def much_finer(self) -> "Grain":
        """Return a grain to check this one by: it has at least twice the neighbours, and 512."""
        if self.rank:
            return Grain.of_cells(max(2 * self.rank, 512), np.array(self.theta))
        level = sum(pivots * parents < self.neighbours for pivots, parents, *_ in LEVELS)
        return Grain(self.theta, *LEVELS[min(max(level + 2, 3), len(LEVELS) - 1)])

    @property
    def neighbours(self) -> int:
        """The fewest pivots that a pivot is conditioned on, once there are that many before it."""
        return self.rank or self.pivots * self.parents
