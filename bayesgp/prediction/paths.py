"""Posterior draws of the whole function, which can be read at any number of points.

Joint draws cost the cube of their number of points. So they are made exactly at a few hundred
*anchors*, and their departures from the central surface are interpolated between those.
"""

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.errors import InputError
from bayesgp.posterior.selection import AtMost
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.surface import CentralSurface, values_at
from bayesgp.solvers.functional import Part

_NUGGETS = 10.0 ** np.arange(-11, 2)
_AT_ONCE = 2048
_USUAL_DRAWS = 16
_UNUSUAL, _HARMLESS = 3.0, 0.02
"""An anchor's error when left out: as a multiple of the usual one, and of the posterior's sd."""


def require_paths(quantity: Quantity, answer: str) -> None:
    """Refuse a quantity that is not an increasing function of something linear in f."""
    if quantity.is_past_link and quantity.along:
        raise InputError(
            f"A slope in y's units mixes f with its own slope, so its {answer} is not available. "
            "Ask it of the slope on the scale of f, fit.link.derivative(...)."
        )
    if not quantity.places:
        raise InputError(f"This depends on no input, so it has no {answer}.")


class Paths:
    """`count` functions on the scale of f, from at most `thetas` of the posterior's draws.

    Attributes
    ----------
    at_anchors
        Their exact values, (count, anchors).
    thetas
        The theta that each came from.
    """

    def __init__(self, surface: CentralSurface, anchors: Array, count: int, thetas: int) -> None:
        self._surface, self._quantity, self._anchors = surface, surface.quantity, anchors
        source = values_at(self._quantity, anchors, AtMost(thetas))
        numbered = source.draws_of_f(
            count, np.random.default_rng(0), lambda f, draw, _: np.insert(f, 0, draw, axis=1)
        )
        self._draws, self.at_anchors = numbered[:, 0].astype(np.intp), numbered[:, 1:]
        self.thetas = source.mixed.thetas[self._draws]
        departures = self.at_anchors - surface(anchors) - self._own_means(anchors)
        self._variance = float(self._part(anchors).alongside(*self._against).mean()) or 1.0
        self._inverse = _best_inverse(self._similarity(anchors), departures)
        self._coefficients, self._spread = departures @ self._inverse, departures.std()

    def _part(self, points: Array) -> Part:
        covariance, along = self._quantity.covariance, self._quantity.along
        return Part(points[:, None], np.ones((len(points), 1)), covariance, along=along)

    @property
    def _against(self) -> tuple[Part, Array]:
        return self._part(self._anchors), self._surface.conditioned.theta

    def _similarity(self, points: Array) -> Array:
        """Return a prior covariance with the anchors in which the mean counts as one more term."""
        mean, along = self._quantity.mean, self._quantity.along
        ours, theirs = mean.design(points, along), mean.design(self._anchors, along)
        linear = ours @ theirs.T / (np.vecdot(theirs, theirs).mean() or 1.0)
        return np.asarray(self._part(points).against(*self._against) / self._variance + linear + 1)

    def _own_means(self, points: Array) -> Array | float:
        """Return each draw's mean function less the central one, which needs no interpolation.

        The points are (m, d), or (count, m, d) if each function has its own.
        """
        mean, along = self._quantity.mean, self._quantity.along
        if mean.signal is None:
            return 0.0
        result = np.empty((len(self._draws), points.shape[-2]))
        for draw in np.unique(self._draws):
            rows = self._draws == draw
            theta = self.thetas[rows.argmax()]
            result[rows] = mean.offset(points if points.ndim == 2 else points[rows], theta, along)
        return result - mean.offset(points, self._surface.conditioned.theta, along)

    def __call__(self, points: Array) -> Array:
        """Return every function at the same (m, d) points, as (count, m)."""
        chunks = np.array_split(points, 1 + len(points) // _AT_ONCE)
        values = np.hstack([self._coefficients @ self._similarity(chunk).T for chunk in chunks])
        values += self._surface(points) + self._own_means(points)
        return values

    def each_at(self, points: Array) -> Array:
        """Return each function at its own points, (count, k, d), as (count, k)."""
        count, k, d = points.shape
        values = self._surface(points.reshape(-1, d)).reshape(count, k) + self._own_means(points)
        for rows in np.array_split(np.arange(count), min(count, 1 + count * k // _AT_ONCE)):
            similarity = self._similarity(points[rows].reshape(-1, d)).reshape(len(rows), k, -1)
            values[rows] += np.vecdot(similarity, self._coefficients[rows, None])
        return values

    def are_faithful(self) -> Mask:
        """Mark the functions that are interpolated about as well as the central theta's own are.

        One whose jump or period lies elsewhere is not, and is known only at the anchors.
        """
        conditional = self._surface.conditional(self._anchors)
        usual = conditional.draws(_USUAL_DRAWS, np.random.default_rng(0)) - conditional.mean
        errors, usual = (
            np.sqrt(np.mean((coefficients / self._inverse.diagonal()) ** 2, axis=1))
            for coefficients in (self._coefficients, usual @ self._inverse)
        )
        return np.asarray(errors <= max(_UNUSUAL * usual.mean(), _HARMLESS * self._spread))

    def trial(self, points: Array, pairs: int) -> tuple[Array, Array]:
        """Return mirrored pairs of exact draws at the central theta, and their interpolations.

        Comparing the two measures what is lost between the anchors.
        """
        conditional = self._surface.conditional(np.vstack([points, self._anchors]))
        departures = conditional.draws(pairs, np.random.default_rng(0)) - conditional.mean
        exact, at_anchors = np.hsplit(np.vstack([departures, -departures]), [len(points)])
        mean = conditional.mean[: len(points)]
        return mean + exact, mean + at_anchors @ self._inverse @ self._similarity(points).T


def _best_inverse(K: Array, values: Array) -> Array:
    """Invert K with the nugget that best predicts each column of `values` from the others.

    The draws come from other thetas than K does, and may be rougher than it allows.
    """
    eigenvalues, vectors = np.linalg.eigh(K)
    eigenvalues = np.maximum(eigenvalues, 0)
    rotated = values[:: 1 + len(values) // 64] @ vectors

    def error(nugget: float) -> float:
        inverse = 1 / (eigenvalues + nugget)
        return float(np.abs((rotated * inverse) @ vectors.T / (vectors**2 @ inverse)).mean())

    return np.asarray((vectors / (eigenvalues + min(_NUGGETS, key=error))) @ vectors.T)
