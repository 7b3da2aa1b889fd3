"""What y depends on besides f."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesgp.arrays import Array


@dataclass(frozen=True)
class Given:
    """Numbers, arrays that broadcast with f, or PyTensor variables.

    Attributes
    ----------
    noise
        The noise variance, for the families that have noise.
    column
        The values of the family's own column: the exposure, the trials or the censoring.
    own
        The family's parameters, by name.
    centre
        A typical value of f.
    """

    noise: Any = 0.0
    column: Any = None
    own: Mapping[str, Any] = field(default_factory=dict)
    centre: float = 0.0

    def apply(self, change: Callable[[Array], Array]) -> "Given":
        """Index or reshape every array in the same way."""

        def changed(value: Any) -> Any:
            return change(value) if np.ndim(value) else value

        own = {name: changed(value) for name, value in self.own.items()}
        return Given(changed(self.noise), changed(self.column), own, self.centre)
