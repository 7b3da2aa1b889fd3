"""Each treatment's curve and its difference from the first, for the figure and the report."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Mask
from bayesgp.plots import grids
from bayesgp.plots.canvas import (
    PALETTE,
)
from bayesgp.plots.cases import Cases
from bayesgp.plots.design import Treatments
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.forecasts import Forecast, forecast_of
from bayesgp.plots.observations import codes
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quantity import Quantity

_CONTROLS = {"control", "ctrl", "placebo", "untreated", "none", "baseline", "sham", "vehicle"}
_POINTS, _MOST_VISITS = 40, 30
_MOST_IN_A_BAND = 500
"""A band needs joint draws, which cost the cube of their number of points."""
_JOINT_DRAWS = 2000


class Comparison:
    """Each treatment's curve without the subjects' own terms, and its difference from the first.

    `treatments` give the factors' values, with any control first. `x` are codes along the axis.
    """

    def __init__(
        self,
        quantity: Quantity,
        design: Treatments,
        cases: Cases,
        limits: tuple[Any, Any] | None,
        prob: float,
    ) -> None:
        self.quantity, self.design, self.cases, self.prob = quantity, design, cases, prob
        self.population = quantity.without(*design.units) if design.units else quantity
        found = cases.groups(list(design.factors), len(PALETTE))[0] if design.factors else [{}]
        self.treatments = sorted(
            found, key=lambda case: -sum(str(v).lower() in _CONTROLS for v in case.values())
        )
        # With no axis left, only the observations at the time or the dose in `at` belong here.
        fixed = {} if design.along else cases.at
        self.rows = [cases.matching(treatment | fixed) for treatment in self.treatments]
        self.has_limits, self.is_close_up, self.x = limits is not None, False, np.zeros(1)
        self.is_quotable = np.ones(1, bool)
        """The points of `x` that a reader would ask about: the visits, if there were only a few."""
        if along := design.along:
            ends = grids.extent(along, limits)
            self.x = grids.along(self.population, along, _POINTS, ends)
            self.is_close_up = bool(self.x[0] > ends[0])
            few = along.distinct <= _MOST_VISITS
            visits = np.unique(codes(quantity.posterior, along.name)) if few else self.x
            self.x = np.union1d(self.x, visits[(self.x[0] < visits) & (visits < self.x[-1])])
            self.is_quotable = np.isin(self.x, visits)
        moving = [*design.factors, *([along.name] if along else [])]
        others = [name for name in self.population.columns if name not in moving]
        self._own = [n for n in others if any(cases.settles(f, n) for f in design.factors)]
        self.held = cases.overall([name for name in others if name not in self._own])

    def name(self, number: int) -> str:
        """Name a treatment, as plain text."""
        return self.cases.plain_words(self.treatments[number], self.design.factors)

    def _inputs(self, numbers: Sequence[int], x: Array) -> pd.DataFrame:
        frames = []
        for treatment in (self.treatments[number] for number in numbers):
            own = {name: self.cases.typical(treatment)[name] for name in self._own}
            frame = pd.DataFrame({**self.held, **own, **treatment}, range(len(x)))
            if along := self.design.along:
                frame[along.name] = along.decode(x)
            frames.append(frame)
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def _values(self) -> Prediction:
        inputs = self._inputs(range(len(self.treatments)), self.x)
        return self.population.predict(inputs, grids.DRAWS)

    @cached_property
    def curves(self) -> list[Estimate]:
        """The estimate for each treatment."""
        return Estimate.of(self.population, self._values, self.prob).split(len(self.treatments))

    def _contrast(self, x: Array) -> Prediction:
        rest = range(1, len(self.treatments))
        others, first = self._inputs(rest, x), self._inputs([0] * len(rest), x)
        return self.population.contrast(others, first, grids.DRAWS)

    @property
    def _is_exact(self) -> bool:
        return self.quantity.posterior.likelihood.solver.is_exact

    @cached_property
    def differences(self) -> list[Estimate]:
        """The estimate for each treatment after the first, less the first."""
        if (count := len(self.treatments) - 1) == 0:
            return []
        if self._is_exact:
            return Estimate.of(self.population, self._contrast(self.x), self.prob).split(count)
        # A contrast would go to the exact solver, which is slow or refused at this size.
        drawn = self._values.draws(_JOINT_DRAWS, seed=0).reshape(-1, count + 1, len(self.x))
        first, *others = self.curves
        return [
            Estimate.of_draws(
                self.population, drawn[:, number] - drawn[:, 0], first.far | curve.far, self.prob
            )
            for number, curve in enumerate(others, start=1)
        ]

    @cached_property
    def bands(self) -> Array | None:
        """Lower and upper ends, (differences, 2, quotable points), that hold all at once.

        Between a few visits a difference may be anything, and allowing for that too would hide
        what is plain at the visits.
        """
        count = len(self.treatments) - 1
        if not self._is_exact or not 1 < count * self.is_quotable.sum() <= _MOST_IN_A_BAND:
            return None
        band = self._contrast(self.x[self.is_quotable]).band(self.prob)
        return np.reshape(band, (2, count, -1)).swapaxes(0, 1)

    def change(self, number: int, start: int, end: int) -> Estimate:
        """Return how the difference `number` changes between two of the points `x`."""
        inputs = self._inputs([0, number + 1], self.x[[start, end]])
        drawn = self.population.predict(inputs, grids.DRAWS).draws(_JOINT_DRAWS, seed=0)
        changes = drawn @ np.array([[1.0], [-1], [-1], [1]])
        return Estimate.of_draws(self.population, changes, np.zeros(1, bool), self.prob)

    @cached_property
    def forecast(self) -> Forecast | None:
        """Each treatment's next steps, if they are series of dates with no subjects under them."""
        along = self.design.along
        if along is None or along.kind != "date" or self.design.units or self.has_limits:
            return None
        helds = [self.cases.typical(self.held | treatment) for treatment in self.treatments]
        return forecast_of(self.quantity, along, self.cases, helds, self.prob)

    def observed_range(self, number: int) -> Mask:
        """Mark the points of `x` that lie among a treatment's own observations."""
        if self.design.along is None:
            return np.ones(1, bool)
        seen = codes(self.quantity.posterior, self.design.along.name)[self.rows[number]]
        step = np.diff(self.x).max(initial=0)
        return np.asarray((seen.min() - step < self.x) & (self.x < seen.max() + step))
