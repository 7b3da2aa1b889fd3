"""Default priors for a model with a `Trend`, which scale with one step of the series.

The sd of a trending series says how long it has run, and little about what happens next.
docs/default.md lists the ranges.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.table import Schema
from bayesgp.model import defaults
from bayesgp.model.kernels import Elementary, Kernel, Periodic, Trend
from bayesgp.model.priors import Prior, as_number, between

_MOST_ROWS = 20_000
_ROWS_FOR_A_HARMONIC = 6


@dataclass(frozen=True)
class Pace:
    """The typical `change` over one of a series' `steps`, and its `sd`, on the scale of f."""

    change: float
    steps: float
    sd: float

    @classmethod
    def of(cls, kernel: Kernel, schema: Schema, X: Array, z: Array, sd: float) -> Self:
        """Measure the series `z` along the kernel's first `Trend`, without its known cycles."""
        trend = next(leaf for leaf in kernel.leaves() if isinstance(leaf, Trend))
        assert trend.columns is not None
        place = schema.index(trend.columns[0])
        column = defaults.varying(schema.columns[place], "trend")
        labels = X[:, [c.kind == "label" for c in schema.columns]]
        order = np.lexsort([z, X[:, place], *labels.T])
        pairs = np.flatnonzero((labels[order[1:]] == labels[order[:-1]]).all(axis=1))
        pairs = pairs if len(pairs) > 1 else np.arange(len(z) - 1)
        pairs = pairs[:: 1 + len(pairs) // _MOST_ROWS]
        before, after = order[pairs], order[pairs + 1]
        changes, t = z[after] - z[before], X[:, place] - column.low
        if len(rates := _cycle_rates(kernel, trend, len(pairs))):
            waves = np.exp(1j * np.outer(t[after], rates)) - np.exp(1j * np.outer(t[before], rates))
            design = waves.view(float)
            fitted, _, rank, _ = np.linalg.lstsq(design, changes, rcond=0.05)
            changes = (changes - design @ fitted) * math.sqrt(len(pairs) / (len(pairs) - rank))
        steps = min(column.span / column.gap, 4 * column.distinct)
        return cls(max(float(np.sqrt(np.mean(changes**2))), sd / (4 * steps)), steps, sd)

    @property
    def noise_precision(self) -> Prior:
        """The prior of β."""
        return between((2 * self.change) ** -2, (self.change / 20) ** -2)

    def amplitude(self, leaf: Elementary) -> Prior:
        """Return the prior of a term's amplitude."""
        if isinstance(leaf, Trend):
            return between(0.075 * self._least_walk, max(2.4 * self._walk, 2 * self.sd))
        return between(min(self.change / 5, self.sd / 20), 4 * max(self.sd, self.change))

    def completing(self, trend: Trend) -> Trend:
        """Fill in a trend's other sizes."""
        line = min(0.35 * self.change * self.steps / math.sqrt(12), 2 * self.sd)
        level = between(0.1 * self._least_walk, 3 * self._walk)
        return replace(
            trend,
            level=level if trend.level is None else trend.level,
            drift=line if trend.drift is None else trend.drift,
        )

    @property
    def _walk(self) -> float:
        """How far such steps would wander across the span, unless they are mostly noise."""
        return min(self.change * math.sqrt(self.steps), 6 * self.sd)

    @property
    def _least_walk(self) -> float:
        """The same for a prior's low end, since a long series can show a far smaller trend."""
        return self._walk * min(1, math.sqrt(100 / self.steps))


def _cycle_rates(kernel: Kernel, trend: Trend, rows: int) -> Array:
    """Return the angular frequencies of the known cycles along a trend's column."""
    rates = [
        2 * np.pi * harmonic / as_number(leaf.period, "Periodic's period")
        for leaf in kernel.leaves()
        if isinstance(leaf, Periodic) and leaf.columns == trend.columns
        if not isinstance(leaf.period, Prior | None)
        for harmonic in range(1, 1 + (leaf.harmonics or 6))
    ]
    return np.sort(rates)[: rows // _ROWS_FOR_A_HARMONIC]
