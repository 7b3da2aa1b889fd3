"""The array types that signatures use, and runs of equal rows.

Symbols throughout the package: n training rows, m new points, d input columns,
and `theta`, one flat vector of every kernel and noise parameter in the data's units.
"""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Seed = int | np.random.Generator | np.random.SeedSequence | None


def starts_run(rows: Array | Indices) -> Mask:
    """Say whether each row differs from the one before it. The first does."""
    return np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
