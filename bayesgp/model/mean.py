"""The mean: a linear term whose normal coefficients are integrated out."""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.kernels.finite import standardised

MEAN = "mean"
"""The name of the mean's component."""


@dataclass(frozen=True)
class Mean:
    """centre + H(x)·b with b ~ N(0, I). H is `width` times a one and the standardised columns.

    A `width` of zero is the zero mean, which has no coefficients.
    """

    centre: float = 0.0
    width: float = 0.0
    columns: tuple[Column, ...] = ()
    places: tuple[int, ...] = ()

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
        return self.width * H

    @property
    def prior(self) -> tuple[Array, Array]:
        """The coefficients' prior means and sds in the data's units: the intercept, then slopes.

        The intercept is the mean's value at the centre of the training inputs.
        """
        means = np.array([self.centre, *(0.0 for _ in self.columns)])
        sds = self.width / np.array([1.0, *(column.sd for column in self.columns)])
        return means[: self.size], sds[: self.size]


NO_MEAN = Mean()
