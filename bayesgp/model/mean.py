"""The mean: a linear term whose coefficients are integrated out, and the user's functions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.function import require_seen
from bayesgp.model.kernels.finite import standardised
from bayesgp.model.signal import Signal

MEAN = "mean"
"""The name of the mean's component."""


@dataclass(frozen=True)
class Linear:
    """A column of the linear term: a slope, or for labels an effect of each.

    `expected` is a slope's prior mean, or its value if it `is_fixed`. A column that `is_held` stays
    at its training centre, whatever the inputs say.
    """

    column: Column
    place: int
    expected: float = 0.0
    is_fixed: bool = False
    is_held: bool = False

    @property
    def size(self) -> int:
        """Its number of coefficients."""
        return 0 if self.is_fixed else len(self.column.levels) or 1

    def features(self, X: Array, along: tuple[int, ...]) -> Array:
        """Return the standardised column or each label's indicator, on one more axis."""
        column, x = self.column, X[..., self.place]
        if self.is_held or (column.levels and along):
            return np.zeros((*x.shape, len(column.levels) or 1))
        if not column.levels:
            return standardised(x, column, self.place, along)[..., None]
        require_seen(column, x, "a fixed effect")
        return np.equal.outer(x, np.arange(len(column.levels))).astype(float)


@dataclass(frozen=True)
class Mean:
    """centre + offset(x; θ) + H(x)·b with b ~ N(0, I).

    H is `width` times a one and the features of the `terms`. A `width` of zero leaves no
    coefficients. `mixing`, if there is any, is a lower triangular matrix that multiplies H, and so
    gives the coefficients their own sds and correlations. The effects of a column's labels average
    zero over the training rows, so the last of them has a zero on its diagonal.
    """

    centre: float = 0.0
    width: float = 0.0
    terms: tuple[Linear, ...] = ()
    mixing: tuple[tuple[float, ...], ...] = ()
    signal: Signal | None = None

    @cached_property
    def size(self) -> int:
        """The number of coefficients."""
        return 1 + sum(term.size for term in self.terms) if self.width else 0

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns of the linear term."""
        return tuple(term.column for term in self.terms)

    @property
    def places(self) -> tuple[int, ...]:
        """The columns of X that the mean depends on."""
        linear = [term.place for term in self.terms if not term.is_held]
        return tuple(dict.fromkeys([*linear, *(self.signal.places if self.signal else ())]))

    @property
    def _free(self) -> list[Linear]:
        return [term for term in self.terms if term.size]

    def design(self, X: Array, along: tuple[int, ...] = ()) -> Array:
        """Return H (..., size) at points (..., d), differentiated `along` some columns."""
        ones = np.full((*X.shape[:-1], min(self.size, 1)), 0.0 if along else 1.0)
        H = np.concatenate([ones, *(term.features(X, along) for term in self._free)], axis=-1)
        return np.asarray(self.width * (H @ self._mixing if self.mixing else H))

    @cached_property
    def has_offset(self) -> bool:
        """Whether `offset` can be anything but zero."""
        return self.signal is not None or any(term.expected for term in self.terms)

    def tilt(self, X: Array, along: tuple[int, ...] = ()) -> Array:
        """Return what the fixed slopes, and the prior means of the others, add at (..., d)."""
        total = np.zeros(X.shape[:-1])
        for term in (term for term in self.terms if term.expected):
            total += term.expected * term.column.sd * term.features(X, along)[..., 0]
        return total

    def offset(self, X: Array, theta: Array, along: tuple[int, ...] = ()) -> Array:
        """Return the `tilt` plus the user's functions, which is known once theta is."""
        return self.tilt(X, along) + (self.signal.values(X, theta, along) if self.signal else 0.0)

    def detail(self, theta: Array, place: int) -> float:
        """Return the size of its finest features along a column."""
        return self.signal.detail(theta, place) if self.signal else np.inf

    def without(self, places: tuple[int, ...] | list[int] | set[int]) -> Self:
        """Hold some columns at their training centres, where their terms are zero."""
        if self.signal and (read := set(places) & set(self.signal.places)):
            name = self.signal.columns[self.signal.places.index(min(read))].name
            raise InputError(
                f"The mean function reads {name!r}, so it cannot be left out. Predict with that "
                "column at a value of your choice."
            )
        terms = (replace(t, is_held=t.is_held or t.place in places) for t in self.terms)
        return replace(self, terms=tuple(terms))

    @cached_property
    def _mixing(self) -> Array:
        return np.array(self.mixing) if self.mixing else np.eye(self.size)

    def _for_each(self, first: float, values: list[float]) -> Array:
        """Return a number for each coefficient, given the intercept's and each free term's."""
        return np.repeat([first, *values], [min(self.size, 1), *(t.size for t in self._free)])

    @cached_property
    def root(self) -> Array:
        """The lower triangular map from b to the coefficients in the data's units."""
        sds = self._for_each(1.0, [1.0 if t.column.levels else t.column.sd for t in self._free])
        return np.asarray(self.width * self._mixing / sds[:, None])

    @cached_property
    def _expected(self) -> Array:
        return self._for_each(self.centre, [term.expected for term in self._free])

    def coefficients(self, b: Array) -> Array:
        """Return the intercept, which is the value at the inputs' centre, and then the others."""
        return np.asarray(self._expected + b @ self.root.T)

    @property
    def prior(self) -> tuple[Array, Array]:
        """The coefficients' prior means and sds."""
        return self.coefficients(np.zeros(self.size)), np.linalg.norm(self.root, axis=1)


NO_MEAN = Mean()
