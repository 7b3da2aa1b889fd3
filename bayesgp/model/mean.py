"""The mean: a linear term whose normal coefficients are integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.kernels.finite import standardised

MEAN = "mean"
"""The name of the mean's component."""

_LEAST_SPREAD = 0.2
"""Every combination of the columns may change the mean by this share of `width`."""
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Mean:
    """centre + H(x)·b with b ~ N(0, I). H is `width` times a one and the standardised columns.

    A `width` of zero is the zero mean, which has no coefficients. `mixing`, if there is any, is a
    lower triangular matrix that multiplies H, so that the coefficients' priors are correlated.
    """

    centre: float = 0.0
    width: float = 0.0
    columns: tuple[Column, ...] = ()
    places: tuple[int, ...] = ()
    mixing: tuple[tuple[float, ...], ...] = ()

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return 1 + len(self.columns) if self.width else 0

    def design(self, X: Array, along: tuple[int, ...] = ()) -> Array:
        """Return H (..., size) at points (..., d), differentiated `along` some columns."""
        H = np.zeros((*X.shape[:-1], self.size))
        H[..., :1] = 0.0 if along else 1.0
        for i, (column, place) in enumerate(zip(self.columns, self.places, strict=True), start=1):
            H[..., i] = standardised(X[..., place], column, place, along)
        return self.width * (H @ self._mixing if self.mixing else H)

    @cached_property
    def _mixing(self) -> Array:
        return np.array(self.mixing) if self.mixing else np.eye(self.size)

    @cached_property
    def root(self) -> Array:
        """The lower triangular map from b to the coefficients in the data's units."""
        sds = np.array([1.0, *(column.sd for column in self.columns)])[: self.size]
        return np.asarray(self.width * self._mixing / sds[:, None])

    def coefficients(self, b: Array) -> Array:
        """Return the intercept, which is the value at the inputs' centre, and then the slopes."""
        return np.asarray(self.centre * (np.arange(self.size) == 0) + b @ self.root.T)

    @property
    def prior(self) -> tuple[Array, Array]:
        """The coefficients' prior means and sds."""
        return self.coefficients(np.zeros(self.size)), np.linalg.norm(self.root, axis=1)

    def widened_for(self, X: Array) -> "Mean":
        """Widen the prior along each combination of the columns that hardly varies in X.

        Columns that nearly repeat each other need large slopes that nearly cancel, which
        independent priors rule out. A combination that does not vary at all is left alone.
        """
        design = self.design(X) / (self.width * len(X) ** 0.5)
        _, spreads, directions = np.linalg.svd(design, full_matrices=False)
        narrow = (spreads < _LEAST_SPREAD) & (spreads > _ROUNDING)
        if not narrow.any():
            return self
        extra = directions[narrow] * np.sqrt((_LEAST_SPREAD / spreads[narrow, None]) ** 2 - 1)
        upper = np.linalg.qr(np.vstack([np.eye(self.size), extra]), mode="r")
        lower = upper.T * np.sign(upper.diagonal())
        return replace(self, mixing=tuple(map(tuple, lower.tolist())))


NO_MEAN = Mean()
