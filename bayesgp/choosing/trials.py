"""Candidate models weighed on a sample of the rows, and the best of them so far."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesgp.choosing.budget import Budget
from bayesgp.choosing.evidence import Summit, climb
from bayesgp.choosing.parts import Gain, Part, Parts, Recipe, of_kind
from bayesgp.choosing.signs import rounding_correction
from bayesgp.choosing.survey import Survey
from bayesgp.errors import InputError
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.inputs import Selection, with_labels
from bayesgp.model.model import Model
from bayesgp.model.resolve import resolve_selection
from bayesgp.solvers.choice import EXACT

_KEPT_FOR = 1.0
"""The log likelihood at the mode for which a wide model keeps a part."""


@dataclass(frozen=True)
class Trial:
    """The plain model with some parts added. Its `evidence` is a log density, or a log mass."""

    parts: Parts
    summit: Summit
    evidence: float

    @property
    def model(self) -> Model:
        """The model, resolved against the sample."""
        return self.summit.density.prior.model

    def lengthscale_along(self, name: str) -> float:
        """Return the lengthscale, at the mode, of the term that is in one column alone."""
        lone = (term.factors[0] for term in self.model.covariance.terms if len(term.factors) == 1)
        factor = next(f for f in lone if f.kernel.columns == (name,))
        return float(self.summit.theta[factor.slots][0])

    @property
    def score(self) -> float:
        """The log posterior odds, up to a constant."""
        return self.evidence - sum(part.price for part in self.parts)


class Trials:
    """Starts at the plain model, with any parts that it `must` have, and moves to better ones."""

    def __init__(self, recipe: Recipe, sample: Selection, must: Parts, budget: Budget) -> None:
        self.recipe, self.budget, self._sample = recipe, budget, sample
        self.survey = Survey(sample.schema, sample.data, recipe.numbers, recipe.labels)
        self._selections: dict[tuple[str, ...], Selection] = {}
        self.best = self.plain = self._weigh(must, None, fresh=2)
        self._tried: dict[Parts, Trial | None] = {must: self.best}

    def _model(self, parts: Parts) -> Model:
        written, labels = self.recipe.write(parts), tuple(self.recipe.columns(parts)[1])
        if labels not in self._selections:
            self._selections[labels] = with_labels(self._sample, labels)
        assert written.kernel is not None
        family = written.family or self._sample.family
        selection = replace(self._selections[labels], kernel=written.kernel, family=family)
        return resolve_selection(written, selection, self.recipe.asked)

    def _likelihood(self, parts: Parts) -> Likelihood:
        model = self._model(parts)
        data = self._selections[tuple(self.recipe.columns(parts)[1])].data
        return Likelihood(model, data.X, data.y, EXACT)

    def _weigh(self, parts: Parts, near: Summit | None, fresh: int) -> Trial:
        summit = climb(self._likelihood(parts), near, fresh)
        evidence = summit.log_evidence
        if self.survey.may_be_counts and summit.density.likelihood.cavities is None:
            evidence += rounding_correction(summit)
        return Trial(parts, summit, evidence)

    def allows(self, parts: Parts) -> bool:
        """Say whether a candidate is a valid model, and practical on the whole data."""
        try:
            return self.budget.allows(self._model(parts), parts)
        except InputError:
            return False

    def weigh(self, parts: Parts, fresh: int = 0) -> Trial | None:
        """Return a candidate's trial, or None if it is not practical or cannot be computed."""
        if parts not in self._tried:
            try:
                trial = self._weigh(parts, self.best.summit, fresh) if self.allows(parts) else None
            except (InputError, np.linalg.LinAlgError):
                trial = None
            self._tried[parts] = trial if trial and np.isfinite(trial.evidence) else None
        return self._tried[parts]

    def has(self, *gains: Gain) -> list[Part]:
        """Return the best model's parts of some kinds."""
        return of_kind(self.best.parts, *gains)

    def take_best(self, candidates: Iterable[Parts], margin: float = 0.0) -> bool:
        """Move to the best of some candidates if it wins by `margin`, and say whether it did."""
        trials = [trial for parts in candidates if (trial := self.weigh(parts))]
        winner = max(trials, key=lambda trial: trial.score, default=None)
        if winner is None or winner.score <= self.best.score + margin:
            return False
        self.best = winner
        return True

    def consider(self, add: Iterable[Part] = (), drop: Iterable[Part] = ()) -> bool:
        """Make one change to the best model if it then scores better, and say whether it did."""
        return self.take_best([self.best.parts.difference(drop).union(add)])

    def widen(self, groups: Iterable[list[Part]]) -> None:
        """Add every practical group of parts, whatever the score: some only help together."""
        parts = self.best.parts
        for group in groups:
            parts = parts.union(group) if group and self.allows(parts.union(group)) else parts
        self.best = self.weigh(parts, fresh=1) or self.best

    def prune(self, parts: list[Part]) -> None:
        """Drop at once those of some parts that do next to nothing at the mode."""
        whole, summit = self.best.parts, self.best.summit
        idle = [p for p in parts if summit.loss_to(self._likelihood(whole - {p})) < _KEPT_FOR]
        self.best = self.weigh(whole.difference(idle)) or self.best
