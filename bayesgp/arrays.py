"""The array types that signatures use.

Symbols throughout the package: n training rows, m new points, d input columns,
and `theta`, one flat vector of every kernel and noise parameter in the data's units.
"""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Seed = int | np.random.Generator | np.random.SeedSequence | None
