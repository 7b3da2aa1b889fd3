"""The choice: widen the plain model by all that the data could show, then keep what they do.

docs/default.md says the same in words.
"""

from dataclasses import replace

import numpy as np

from bayesgp.choosing.budget import FEWEST_SUBJECTS
from bayesgp.choosing.cycles import calendar_cycles, other_cycles
from bayesgp.choosing.parts import Gain, Part, Parts, families
from bayesgp.choosing.signs import has_outliers, is_noise_free, most_uneven
from bayesgp.choosing.survey import Survey
from bayesgp.choosing.trials import Trials

_SIMPLER = -1.0
"""The margin by which a simpler model must win: it may lose by this much."""
_PLAIN_OVER_DATES = 0.0
"""Dates are there to be forecast, at which the plain model is poor even where it fits as well."""
_FEWEST_TO_SETTLE = 50
"""A shorter series cannot show that it returns to its level."""
_NEAR_ZERO = -4.0
"""A transform rules out values below zero, which may be absent from the data only by chance."""
_PLAIN_OVER_A_GRID = -3.0
"""Even numbers are as often a design, between whose points a rough trend would guess poorly."""
_MOST_WIDENED_COLUMNS = 14
_FEWEST_TO_WIDEN, _ROWS_A_COLUMN = 40, 6
"""On fewer rows, some wide model always fits by chance."""
_MOST_CROSSINGS = 6
_FEWEST_ANSWERS = 100
"""Fewer answers of yes or no cannot tell a trend from a curve."""
_MOST_UNTRIMMED_ROWS = 300
"""On longer series, harmonics that are not needed cost more than finding that out."""
_FEW, _MANY, _LARGE_COUNTS_MARGIN = 10, 30, 7.0
"""Having no noise to learn is worth about four to a Poisson, even if it fits only by chance."""


class Steps:
    """Each step offers `trials` some changes to its best model. `survey` is of the whole data."""

    def __init__(self, trials: Trials, survey: Survey, *, any_family: bool) -> None:
        self.trials, self.survey, self.any_family = trials, survey, any_family
        too_few = survey.is_yes_or_no and len(survey.data.y) < _FEWEST_ANSWERS
        self.spacing = None if too_few else survey.spacing
        self.time = (self.spacing.column.name,) if self.spacing else ()

    def take(self) -> None:
        """Take all the steps. The outcome is `trials.best`."""
        trials = self.trials
        trials.widen([self._transform(), *self._series_parts(), *self._table_parts()])
        trials.prune(trials.has(Gain.WARP, Gain.OWN))
        self._find_ids()
        self._narrow_table()
        if trials.has(Gain.TREND):
            self._find_cycles()
            self._finish_series()
        margin = _NEAR_ZERO if self.survey.grazes_zero else 0.0
        trials.take_best([trials.best.parts.difference(self._transform())], margin)
        if self.any_family and self.survey.may_be_counts:
            self._try_counts()
        self._try_plain()
        self._hold_lengthscales()
        if not trials.recipe.asked.noise and trials.best.model.family.is_conjugate:
            self._try_noises()

    @property
    def _numbers(self) -> list[str]:
        return self.trials.recipe.columns(self.trials.best.parts)[0]

    @property
    def _labels(self) -> list[str]:
        return self.trials.recipe.columns(self.trials.best.parts)[1]

    def _transform(self) -> list[Part]:
        offered = self.any_family and self.survey.may_be_transformed
        return [Part(Gain.GROWTH if self.spacing else Gain.BOXCOX)] if offered else []

    def _series_parts(self) -> list[list[Part]]:
        if not self.spacing:
            return []
        budget, trend = self.trials.budget, [Part(Gain.TREND, self.time)]
        if budget.excludes_dense and len(self._numbers) > 1:
            trend.append(Part(Gain.LINE))  # It keeps a long series on the state-space solver.
        cycles = calendar_cycles(self.spacing)
        cycles = [replace(c, harmonics=min(c.harmonics, budget.harmonics)) for c in cycles]
        return [trend, *([Part(Gain.CALENDAR, self.time, cycle)] for cycle in cycles)]

    def _table_parts(self) -> list[list[Part]]:
        names = [name for name in sorted(self._numbers) if name not in self.time]
        is_straight = self.spacing and self.trials.budget.excludes_dense
        bent = [name for name in names if self.survey.column(name).distinct > 2 and not is_straight]
        bends = {name: self.survey.evening_bend(name) for name in bent}
        most = min(len(self.survey.data.y) / _ROWS_A_COLUMN, _MOST_WIDENED_COLUMNS)
        is_wide = 1 < len(self._numbers) <= most and len(self.survey.data.y) >= _FEWEST_TO_WIDEN
        return [
            [Part(Gain.DECADES, (name,), size=bend) for name, bend in bends.items() if bend],
            [Part(Gain.WARP, (name,)) for name, bend in bends.items() if is_wide and not bend],
            *([Part(Gain.CURVES, (name,))] for name in sorted(self._labels) if self._numbers),
            [Part(Gain.OWN, (name,)) for name in bent if is_wide],
        ]

    def _find_ids(self) -> None:
        """Take whole numbers as labels where their order and distance mean nothing."""
        model = self.trials.plain.model
        kept = {*self.time, *(model.schema.names[place] for place in model.mean.places)}
        while len(self._numbers) > 1:
            names = self.survey.possible_ids([name for name in self._numbers if name not in kept])
            if not self.trials.take_best(map(self._relabelled, names)):
                return

    def _relabelled(self, name: str) -> Parts:
        gain = Gain.NESTED_LABEL if self.survey.numbers_groups(name, self._labels) else Gain.LABEL
        # With one number left, the joint term is that column's own, and no other needs a line.
        spent = self.trials.has(Gain.OWN, Gain.LINE) if len(self._numbers) == 2 else []
        kept = (p for p in self.trials.best.parts if p.columns != (name,) and p not in spent)
        shifted = frozenset([*kept, Part(gain, (name,))])
        curved = shifted | {Part(Gain.CURVES, (name,))}
        return curved if self.trials.allows(curved) else shifted

    def _narrow_table(self) -> None:
        trials, survey = self.trials, self.survey
        for gain in (Gain.OWN, Gain.WARP, Gain.DECADES):
            trials.consider(drop=trials.has(gain))
        for pair in self.survey.crossings(self._labels)[:_MOST_CROSSINGS]:
            if trials.consider([Part(Gain.CELLS, pair)]) and self._numbers:
                trials.consider([Part(Gain.CURVES, pair)])
        finest_first = sorted(trials.has(Gain.CURVES), key=lambda p: -survey.distinct(*p.columns))
        for part in finest_first:
            if self._has_subjects(part):
                continue  # How treatments differ over time is what such a study asks.
            if len(self._numbers) == 1 and survey.distinct(*part.columns) >= FEWEST_SUBJECTS:
                trials.consider([replace(part, gain=Gain.FAN)])
            trials.consider(drop=[part])

    def _has_subjects(self, part: Part) -> bool:
        """Say whether another label that is nested in a part's has curves or slopes of its own."""
        count = self.survey.distinct(*part.columns)
        return any(
            self.survey.distinct(*part.columns, *other.columns) == finer > count
            for other in self.trials.has(Gain.CURVES, Gain.FAN)
            for finer in [self.survey.distinct(*other.columns)]
        )

    def _find_cycles(self) -> None:
        trials = self.trials
        for part in trials.has(Gain.CALENDAR):
            trials.consider(drop=[part])
        if len(self.survey.data.y) > _MOST_UNTRIMMED_ROWS:
            for part in trials.has(Gain.CALENDAR):
                self._trim_harmonics(part)
        for part in reversed(trials.has(Gain.CALENDAR)):
            trials.consider([replace(part, gain=Gain.DRIFT)])

        assert self.spacing is not None
        known = [part.cycle for part in trials.has(Gain.CALENDAR) if part.cycle]
        t, z = trials.survey.values(*self.time), trials.best.summit.density.likelihood.unexplained
        trials.take_best(
            trials.best.parts.union(Part(gain, self.time, cycle) for gain in gains)
            for cycle in other_cycles(self.spacing, t, z, known)
            for gains in ([Gain.CYCLE], [Gain.CYCLE, Gain.DRIFT])
        )

    def _trim_harmonics(self, part: Part) -> None:
        cycle, others = part.cycle, self.trials.best.parts - {part}
        assert cycle is not None
        for count in (count for count in (12, 6, 4, 2) if count < cycle.harmonics):
            trimmed = replace(part, cycle=replace(cycle, harmonics=count))
            if not self.trials.take_best([others | {trimmed}], _SIMPLER):
                return

    def _finish_series(self) -> None:
        """Settle what lies between the trend and the noise."""
        trials = self.trials
        if len(self._numbers) > 1:
            trials.consider([Part(Gain.LINE)], trials.has(Gain.DECADES, Gain.WARP, Gain.OWN))
        if len(self._numbers) == 1 or trials.has(Gain.LINE):
            trials.consider([Part(Gain.SHORT, self.time)])
        else:  # The joint term has the date too.
            trials.consider(drop=trials.has(Gain.TREND))

    def _try_counts(self) -> None:
        """Whole numbers far from zero are as often rounded measurements, which Box–Cox suits."""
        parts, y = self.trials.best.parts, self.survey.data.y
        typical = np.median(y) if y.min() else 0
        gains = [Gain.POISSON, Gain.OVERDISPERSED] if typical <= _MANY else [Gain.POISSON]
        candidates = [parts.difference(families(parts)) | {Part(gain)} for gain in gains]
        self.trials.take_best(candidates, 0.0 if typical <= _FEW else _LARGE_COUNTS_MARGIN)

    def _try_plain(self) -> None:
        """Go back to the plain kernel, with the best family or without, unless it clearly loses."""
        trials = self.trials
        if trials.budget.refuses_plain:
            return
        margin = self._margin_over_trend() if trials.has(Gain.TREND) else _SIMPLER
        if not trials.has(Gain.GROWTH):
            trials.take_best([trials.plain.parts.union(families(trials.best.parts))], margin)
        trials.take_best([trials.plain.parts], margin)

    def _margin_over_trend(self) -> float:
        """A series that goes nowhere must earn its parts: their low prices are for forecasts."""
        is_dated = self.survey.column(*self.time).kind == "date"
        if self.survey.keeps_its_way or (is_dated and len(self.survey.data.y) < _FEWEST_TO_SETTLE):
            return _PLAIN_OVER_DATES if is_dated else _SIMPLER
        favour = min(0.0, sum(part.price for part in self.trials.best.parts))
        return favour + (_SIMPLER if is_dated else _PLAIN_OVER_A_GRID)

    def _hold_lengthscales(self) -> None:
        """Fix each single-column term's lengthscale at the nearest power of two of the width.

        Left free, they trade against the joint term's, and sampling takes several times as long.
        """
        trials, held = self.trials, []
        for part in trials.has(Gain.OWN):
            share = (
                trials.best.lengthscale_along(*part.columns) / trials.recipe.widths[part.columns[0]]
            )
            held.append(replace(part, size=2.0 ** round(np.log2(share))))
        trials.take_best([trials.best.parts.difference(trials.has(Gain.OWN)).union(held)], -np.inf)

    def _try_noises(self) -> None:
        trials = self.trials
        # A flexible noise would shrink to nothing on such rows, and write off all the others.
        if self.survey.is_often_tied or is_noise_free(trials.best.summit):
            return
        if self.survey.shifts_level:  # It would write off the rows past the jump.
            return
        if name := most_uneven(trials.best.summit, self._numbers + self._labels):
            trials.consider([Part(Gain.UNEVEN, (name,))])
        # Heavy tails replace any transform, under which they would leave y without a mean.
        if self.any_family and has_outliers(trials.best.summit):
            parts = trials.best.parts.difference(families(trials.best.parts))
            trials.take_best(each | {Part(Gain.OUTLIERS)} for each in (parts, trials.plain.parts))
