"""Kernels of finite rank: straight lines and group levels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.kernels.base import Elementary, Pullback

MOST_LEVELS = 400
"""The most labels for which a `Group` can be a linear term."""

_FAR = 1e5
"""The distance between labels, in lengthscales."""


@dataclass(frozen=True, repr=False)
class _Shapeless(Elementary):
    """A kernel whose only parameter is its amplitude, so its separation is its correlation."""

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        return separation[0], lambda weights: np.empty(0)


@dataclass(frozen=True, repr=False, kw_only=True)
class Linear(_Shapeless):
    """A plane through the centre of the data, k = amplitude² Σ (x − c)(x′ − c) / s².

    c and s are each column's training mean and sd, so the amplitude is the typical change in
    the response over one sd of a column.

    Parameters
    ----------
    origin
        "start" makes c each column's least training value. Times a `Group`, the labels' lines
        then fan out from there, as random slopes do in a growth study.
    """

    origin: str = "centre"

    is_stationary = False
    formula = "Σ (x − c)(x′ − c) / s²"
    meaning = "a straight-line effect of"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.origin not in ("centre", "start"):
            raise InputError(f'Linear\'s origin must be "centre" or "start", not {self.origin!r}.')

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        for column in columns:
            defaults.varying(column, "slope")
        return self

    @property
    def separation_key(self) -> Hashable:
        return Linear, self.origin

    def _about_origin(self, columns: Sequence[Column]) -> Sequence[Column]:
        return columns if self.origin == "centre" else [replace(c, mean=c.low) for c in columns]

    def separation(self, a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return _inner_product(a, b, self._about_origin(columns), (), ())[None]

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        return _inner_product(a, b, self._about_origin(columns), left, right)

    def has_basis(self, columns: Sequence[Column]) -> bool:
        return True

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        return np.ones(len(columns))

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        columns = self._about_origin(columns)
        return np.stack([standardised(a[i], c, i, along) for i, c in enumerate(columns)], axis=-1)


def standardised(x: Array, column: Column, place: int, along: tuple[int, ...]) -> Array:
    """Return (x − mean) / sd for the column at `place`, differentiated `along` some columns."""
    if not along:
        return (x - column.mean) / column.sd
    return np.full_like(x, 1 / column.sd if along == (place,) else 0.0)


def _inner_product(
    a: Array, b: Array, columns: Sequence[Column], left: tuple[int, ...], right: tuple[int, ...]
) -> Array:
    products = (
        standardised(a[i], column, i, left) * standardised(b[i], column, i, right)
        for i, column in enumerate(columns)
    )
    return np.asarray(sum(products))


@dataclass(frozen=True, repr=False)
class Group(_Shapeless):
    """A level for each label of one column: k = amplitude² for the same label, else 0.

    Times another kernel, it gives each label its own curve. A label that was not in the
    training data is a new group.
    """

    one_column = True
    takes_labels = True
    separates = True
    smoothness = 0
    formula = "1 for the same label, else 0"
    meaning = "a separate effect for each level of"

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.equal(a, b).astype(float)

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        return a * _FAR

    def has_basis(self, columns: Sequence[Column]) -> bool:
        return 0 < len(columns[0].levels) <= MOST_LEVELS

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        return np.ones(len(columns[0].levels))

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        return np.asarray(np.equal.outer(a[0], np.arange(count)), float)
