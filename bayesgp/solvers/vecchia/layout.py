"""The patches, their pivots and their order: everything that is frozen before sampling."""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.vecchia.geometry import (
    by_size,
    coarse_to_fine,
    halve,
    spaces,
)
from bayesgp.solvers.vecchia.grain import Grain

JITTER = 1e-12
"""Added to the pivots' prior variance, relative to it, when f is interpolated from them."""

_BATCH_ENTRIES = 1 << 17
"""Sites times pivots that are pooled at once."""
_LARGEST_PATCH = 256
"""In sites for each pivot."""


@dataclass(frozen=True)
class Batch:
    """Patches of one size: their `numbers`, and their (patches, size) `sites`, pivots first."""

    numbers: Indices
    sites: Indices


class Layout:
    """The sites X, with noise variance `noise`, divided at a grain.

    A patch with too few sites is filled up with site number n, which observes nothing.
    """

    def __init__(self, covariance: Covariance, X: Array, noise: Array, grain: Grain) -> None:
        self.covariance, self.grain, self.theta = covariance, grain, np.array(grain.theta)
        self.n, self.noise, q = len(X), noise, grain.pivots
        Z = self.spaces(X)[0]
        groups = self._divide(X, Z, np.broadcast_to(noise, len(X)))
        # The filler sits on a site of its own patch, where it does not disturb the geometry.
        filler = groups[-1][0, :1]
        self.X, Z = np.vstack([X, X[filler]]), np.vstack([Z, Z[filler]])
        missing = max(0, q - groups[-1].shape[1])
        groups[-1] = np.pad(groups[-1], ((0, 0), (0, missing)), constant_values=len(X))

        pivots = np.vstack([group[:, :q] for group in groups])
        centres = np.median(Z[pivots], axis=1)
        order = coarse_to_fine(centres)
        self.size, self.points, self.centres = len(order), self.X[pivots[order]], centres[order]
        ends = np.cumsum([len(group) for group in groups])
        self.batches = [
            Batch(numbers[i : i + step], group[i : i + step])
            for group, numbers in zip(groups, np.split(order.argsort(), ends), strict=False)
            for step in [max(1, _BATCH_ENTRIES // (group.shape[1] * q))]
            for i in range(0, len(group), step)
        ]

    def spaces(self, X: Array) -> list[Array]:
        """Place points in the spaces where neighbours are found, first that of the patches."""
        return spaces(self.covariance, X, self.theta)

    def _divide(self, X: Array, Z: Array, noise: Array) -> list[Indices]:
        """Halve the sites until each part's pivots stand for it. Return the largest first."""
        q, finished, pending = self.grain.pivots, [], [np.arange(len(X))[None]]
        while pending:
            halves: list[Indices] = []
            for groups in pending:
                size = groups.shape[1]
                done = np.full(len(groups), size <= q)
                if self.grain.leftover and 2 * q <= size <= _LARGEST_PATCH * q:
                    groups, done = self._pivot(X, noise, groups)
                finished.append(groups[done])
                halves += halve(Z, groups[~done], q) if not done.all() else ()
            pending = by_size(halves)
        return by_size(finished)

    def _pivot(self, X: Array, noise: Array, groups: Indices) -> tuple[Indices, Mask]:
        """Move each group's pivots to its front, and say whether they leave little enough.

        Each pivot is the site that the earlier ones explain worst: a pivoted Cholesky step.
        """
        q, (count, size) = self.grain.pivots, groups.shape
        if count > 1 and count * size * q > 8 * _BATCH_ENTRIES:
            ordered, done = zip(
                *(self._pivot(X, noise, h) for h in np.array_split(groups, 2)), strict=True
            )
            return np.vstack(ordered), np.concatenate(done)
        points, each = X[groups], np.arange(count)
        prior = self.covariance.among(points, points, self.theta)
        left, columns, chosen = (
            prior.copy(),
            np.zeros((count, q, size)),
            np.zeros(groups.shape, bool),
        )
        for j in range(q):
            pivot = np.where(chosen, -np.inf, left).argmax(axis=1)
            column = self.covariance.among(points[each, pivot, None], points, self.theta)
            column -= np.vecmat(columns[each, :j, pivot], columns[:, :j])
            variance = np.maximum(left[each, pivot], 0) + JITTER * prior[each, pivot] + 1e-300
            columns[:, j] = column / np.sqrt(variance)[:, None]
            left -= columns[:, j] ** 2
            chosen[each, pivot] = True
        leftover = (np.maximum(left, JITTER * prior) / noise[groups]).sum(axis=1, where=~chosen)
        first = np.argsort(~chosen, axis=1, kind="stable")
        return np.take_along_axis(groups, first, axis=1), leftover <= self.grain.leftover
