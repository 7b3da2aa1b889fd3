"""What a cross-validation gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Mask

FEWEST_TO_SMOOTH = 50


def largest_good_k(draws: int) -> float:
    """Return the Pareto k above which that many draws give an unreliable estimate."""
    return float(min(1 - 1 / np.log10(max(draws, FEWEST_TO_SMOOTH)), 0.7))


@dataclass(frozen=True)
class Scores:
    """For each unit left out: its log predictive density, and how far that can be trusted.

    `fitted` is the same density without reweighting. `pareto_k` is 0 after a refit.
    """

    labels: Any
    elpd: Array
    fitted: Array
    pareto_k: Array
    refitted: Mask
    draws: int

    @property
    def standard_error(self) -> float:
        """That of the sum of `elpd`."""
        return float(np.sqrt(len(self.elpd) * self.elpd.var(ddof=int(len(self.elpd) > 1))))

    @property
    def doubtful(self) -> Mask:
        """The units whose importance weights are unreliable."""
        return self.pareto_k > largest_good_k(self.draws)


@dataclass(frozen=True)
class LeaveOneOut:
    """Each observation against its predictive distribution given all the others.

    `residual` is y less the typical prediction. `pit` is the distribution function at y, and
    `z` its normal score.
    """

    scores: Scores
    residual: Array
    pit: Array
    z: Array
