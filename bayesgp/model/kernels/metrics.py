"""Ways to measure r², the squared distance between two points in lengthscales.

Points are (columns, ...) arrays. `values` starts with a metric's own parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model import defaults
from bayesgp.model.kernels.base import LARGEST_EXPONENT, Pullback

EARTH_RADIUS = 6371.0088
"""The mean radius, in km."""

DIRECTIONS = range(-75, 91, 15)
_PILOT_ROWS = 120


@dataclass(frozen=True)
class Metric(ABC):
    """It gives s = `stretch` · r², which is what a kernel's profile takes."""

    stretch: float

    most_derivatives: ClassVar[float] = 2
    """Any higher derivative of s is zero."""

    def as_seen(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Describe the columns in the unit, and along the directions, of the lengthscales."""
        return tuple(columns)

    @staticmethod
    @abstractmethod
    def separation(a: Array, b: Array) -> Array:
        """Describe pairs of points as (features, ...), without reference to any parameter."""

    @abstractmethod
    def squared(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        """Return a new array of s for a (features, pairs) separation, and its pullback."""

    @abstractmethod
    def derivative(
        self, a: Array, b: Array, values: Array, left: tuple[int, ...], right: tuple[int, ...]
    ) -> Any:
        """Differentiate s, at least once, along the columns `left` of `a` and `right` of `b`."""

    @abstractmethod
    def coordinates(self, a: Array, values: Array) -> Array:
        """Return (features, m) coordinates in which r is the Euclidean distance."""


@dataclass(frozen=True)
class _Flat(Metric):
    """r is the length of a matrix times the difference."""

    @abstractmethod
    def matrix(self, values: Array, count: int) -> Array:
        """Return that matrix, for `count` columns."""

    def derivative(
        self, a: Array, b: Array, values: Array, left: tuple[int, ...], right: tuple[int, ...]
    ) -> Any:
        matrix, (first, *second) = self.matrix(values, len(a)), left + right
        row = 2 * self.stretch * (-1) ** len(right) * matrix[:, first] @ matrix
        return row[second[0]] if second else sum(row[c] * (a[c] - b[c]) for c in row.nonzero()[0])

    def coordinates(self, a: Array, values: Array) -> Array:
        return self.matrix(values, len(a)) @ a


@dataclass(frozen=True)
class Axes(_Flat):
    """A lengthscale along each column, or unless `ard` one for all."""

    ard: bool

    def _lengthscales(self, values: Array, count: int) -> Array:
        return values[:count] if self.ard else values[:1].repeat(count)

    def matrix(self, values: Array, count: int) -> Array:
        return np.diag(1 / self._lengthscales(values, count))

    @staticmethod
    def separation(a: Array, b: Array) -> Array:
        # Differences first: expanding the square would cancel at large offsets.
        difference = np.subtract(a, b, order="C")
        return np.square(difference, out=difference)

    def squared(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        rates = self.stretch / self._lengthscales(values, len(separation)) ** 2

        def pullback(weights: Array) -> Array:
            each = -2 * rates * (separation @ weights)
            return np.asarray(each / values[: len(each)] if self.ard else each.sum() / values[:1])

        return separation[0] * rates[0] if len(rates) == 1 else rates @ separation, pullback


@dataclass(frozen=True)
class Rotated(_Flat):
    """Lengthscales along and across a direction, then its angle in degrees."""

    def as_seen(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        # With the same prior in both directions, turning by a right angle changes nothing.
        widest = max(columns, key=defaults.width)
        return tuple(replace(widest, name=column.name) for column in columns)

    def matrix(self, values: Array, count: int) -> Array:
        cosine, sine = np.cos(np.radians(values[2])), np.sin(np.radians(values[2]))
        return np.asarray(np.array([[cosine, sine], [-sine, cosine]]) / values[:2, None])

    @staticmethod
    def separation(a: Array, b: Array) -> Array:
        return np.subtract(a, b, order="C")

    def squared(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        turned = self.matrix(values, 2) @ separation

        def pullback(weights: Array) -> Array:
            moments, (along, across) = (turned * weights) @ turned.T, values[:2]
            by_angle = np.radians(across / along - along / across) * moments[0, 1]
            return 2 * self.stretch * np.append(-moments.diagonal() / values[:2], by_angle)

        return self.stretch * np.einsum("ij,ij->j", turned, turned), pullback


def smoothest_direction(points: Array, z: Array) -> float:
    """Return the angle, among `DIRECTIONS`, at which a rough GP best explains some of the rows."""
    order = np.lexsort([z, *points.T])
    points, z = points[order] - np.median(points, axis=0), z[order] - z.mean()
    # The central rows show a short lengthscale, and those from all over a long one.
    central = np.argsort(np.hypot(*points.T), kind="stable")[:_PILOT_ROWS]
    rows = np.union1d(central, np.arange(0, len(z), 1 + len(z) // _PILOT_ROWS))
    offsets = (points[rows, None] - points[rows]) @ [1, 1j]
    if not (offsets.any() and z[rows].any()):
        return 0.0
    spacing = np.median(np.where(offsets, np.abs(offsets), np.inf).min(axis=1))

    def misfit(angle: float, spacings: float) -> float:
        turned = offsets * np.exp(-1j * np.radians(angle)) / (spacings * spacing)
        r = np.minimum(np.hypot(turned.real / 2, turned.imag), LARGEST_EXPONENT)
        root = np.linalg.cholesky((1 + r) * np.exp(-r) + 0.05 * np.eye(len(rows)))
        white = solve_triangular(root, z[rows], lower=True)
        return float(len(rows) * np.log(white @ white) / 2 + np.log(root.diagonal()).sum())

    return float(min(DIRECTIONS, key=lambda angle: min(misfit(angle, s) for s in (1, 3, 9))))


class _InKilometres(Column):
    @property
    def unit(self) -> str:
        return "km"


@dataclass(frozen=True)
class Sphere(Metric):
    """Longitude and latitude in degrees, with one lengthscale in km along the chord.

    The chord is the distance in three dimensions, so that every kernel stays a valid one.
    """

    most_derivatives = np.inf

    def as_seen(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        degree = np.radians(EARTH_RADIUS)
        scales = degree * max(np.cos(np.radians(columns[1].mean)), 0.01), degree
        lengths = ("low", "high", "mean", "sd", "gap", "filled")
        return tuple(
            _InKilometres(**vars(c) | {name: getattr(c, name) * scale for name in lengths})
            for c, scale in zip(columns, scales, strict=True)
        )

    @staticmethod
    def separation(a: Array, b: Array) -> Array:
        return np.square(_position(a) - _position(b)).sum(axis=0, keepdims=True)

    def squared(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        return Axes(self.stretch, ard=False).squared(separation, values)

    def derivative(
        self, a: Array, b: Array, values: Array, left: tuple[int, ...], right: tuple[int, ...]
    ) -> Any:
        at_a, at_b = _position(a, left), _position(b, right)
        if len(left + right) == 1:  # This must be exactly zero where the points are the same.
            at_a, at_b = (at_a, at_b - _position(a)) if left else (at_a - _position(b), at_b)
        return -2 * self.stretch / values[0] ** 2 * (at_a * at_b).sum(axis=0)

    def coordinates(self, a: Array, values: Array) -> Array:
        return np.asarray(_position(a) / values[0])


def _position(a: Array, along: tuple[int, ...] = ()) -> Array:
    """Return x, y and z in km, differentiated `along` longitude (0) and latitude (1)."""
    longitude, latitude = (np.radians(a[c] + 90 * along.count(c)) for c in (0, 1))
    level, height = np.cos(latitude), np.sin(latitude) * (0 not in along)
    position = np.array([level * np.cos(longitude), level * np.sin(longitude), height])
    return np.asarray(position * (EARTH_RADIUS * np.radians(1) ** len(along)))
