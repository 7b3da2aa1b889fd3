"""A model as it is written down, before it has met any data."""

from dataclasses import dataclass

from bayesgp.model.families import Family
from bayesgp.model.kernels import Kernel
from bayesgp.model.mean_terms import MeanSetting
from bayesgp.model.noise import Noise


@dataclass(frozen=True)
class Specification:
    """The arguments of a `GP`, for the code that must not import that front."""

    kernel: Kernel | None = None
    mean: MeanSetting = "constant"
    noise: Noise | None = None
    family: Family | None = None

    @property
    def sets_scale(self) -> bool:
        """Whether the mean is stated in y's unit: by being zero, a function, or having priors."""
        terms = self.mean if isinstance(self.mean, list | tuple) else [self.mean]
        return self.mean == "zero" or not all(isinstance(term, str) for term in terms)
