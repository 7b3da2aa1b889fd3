"""A jump at a known or sampled place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.kernels.base import Elementary, Pullback
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Duration, Prior, as_number, is_duration

type Place = float | str | date | np.datetime64 | Duration


@dataclass(frozen=True, repr=False, kw_only=True)
class Step(Elementary):
    """A jump along one column: k = amplitude² if both points are at or after it, else 0.

    Times another kernel, it is a term that starts there. Slopes leave the jump out.

    Parameters
    ----------
    at
        The first value that has the jump: a number or a date. To sample it, give a prior, or a pair
        (low, high) for a uniform one. By default it is anywhere in the training range. A sampled
        date is reported in days since 1970.
    """

    at: Place | Prior | tuple[Place, Place] | None = None

    shape = ("at",)
    in_column_units = ("at",)
    signed = ("at",)
    roles = Elementary.roles | {"at": (Role.PLACE, "where the jump is (a date counts from 1970)")}
    one_column = True
    is_stationary = False
    formula = "1 if both points are at or after the jump, else 0"
    meaning = "a jump along"

    def __post_init__(self) -> None:
        if isinstance(self.at, list | tuple) and len(self.at) == 2:
            object.__setattr__(self, "at", tuple(map(_checked, self.at)))
        elif not isinstance(self.at, Prior | None):
            object.__setattr__(self, "at", _checked(self.at))
        super().__post_init__()

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        (column,) = columns
        if isinstance(self.at, Prior):
            return self
        if self.at is None:
            low, high = defaults.varying(column, "step").low, column.high
        elif isinstance(self.at, tuple):
            low, high = (_coded(place, column) for place in self.at)
        else:
            return replace(self, at=_coded(self.at, column))
        if not low < high:
            raise InputError(f"Step's at={self.at!r} must go from a low value to a higher one.")
        return replace(self, at=Prior("Uniform", lower=low, upper=high))

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.minimum(a, b)

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        return (separation[0] >= values[0]).astype(float), lambda weights: np.zeros(1)

    def has_basis(self, columns: Sequence[Column]) -> bool:
        return True

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        return np.ones(1)

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        return np.asarray((a[0, ..., None] >= values[0]) * float(not along))

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        return np.zeros_like(a)

    def jumps(self, values: Array) -> Array:
        return values[:, 0]

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        return np.zeros(np.broadcast_shapes(a.shape, b.shape)[1:])


def _checked(place: Any) -> Any:
    """Return a number, a duration, or a date as text, which can be saved and shown as code."""
    if isinstance(place, date | np.datetime64 | pd.Period) and not pd.isna(place):
        moment = place.start_time if isinstance(place, pd.Period) else pd.Timestamp(place)
        return moment.isoformat().removesuffix("T00:00:00")
    if isinstance(place, str) or is_duration(place):
        return place
    if isinstance(place, Real):
        return as_number(place, "Step's at")
    raise InputError(
        f"Step's at must be a number, a date, a pair (low, high) or a prior, not {place!r}."
    )


def _coded(place: Any, column: Column) -> float:
    if column.kind == "date" and isinstance(place, float):
        # A model's own description gives days since 1970, but a user is likelier to mean a year.
        if not column.low <= place <= column.high:
            raise InputError(
                f"Column {column.name!r} holds dates, so give Step's at as one, such as "
                f'"1898-07-01", and not as {place:g}.'
            )
        return place
    if isinstance(place, str) and column.kind != "date":
        raise InputError(f"Column {column.name!r} holds no dates, so Step's at must be a number.")
    return float(column.encode([place])[0])
