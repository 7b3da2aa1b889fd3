"""What a user's own model leaves out: a cycle, a trend, labels' own curves, a family or a warp.

The data and the residuals raise a suspicion, and a quick fit of the mended model settles it. Each
remedy that holds up is kept for the next trial, so the last model mends them all.
"""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.checks.afresh import afresh, inputs_at, without_data_warnings
from bayesgp.checks.cross_validation import rough_leave_one_out
from bayesgp.checks.findings import Diagnosis, Finding, severity
from bayesgp.checks.forecasts import time_of
from bayesgp.checks.remedies import as_code
from bayesgp.checks.residuals import is_nearly_exact
from bayesgp.checks.suspicions import Suspicion, suspicions
from bayesgp.errors import InputError
from bayesgp.model.specification import Specification
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import usual_horizon
from bayesgp.prediction.quantity import Quantity
from bayesgp.solvers.choice import EXACT

WHAT = "a missed trend, cycle, curve for each label, warp or family"

MOST_ROWS = 250
"""Trials use a sample of this size, so that they cost little beside a large fit."""

_GAIN_THAT_MATTERS = 0.05
"""In log density for each observation. It is as much as a shift of a third of an sd costs."""
_SHIFT_THAT_MATTERS = 1.0
"""In sds of the narrower forecast."""


@dataclass(frozen=True)
class _Trial:
    """A model's evidence, its mean leave-one-out log density, and any forecast's quantiles."""

    written: Specification
    evidence: float
    score: float
    forecast: Array | None


def omissions(posterior: Posterior) -> Diagnosis:
    """Try each suspicion in turn, and report those that the evidence bears out."""
    loo = rough_leave_one_out(posterior)
    is_settled = is_nearly_exact(posterior, loo) and time_of(posterior) is None
    if is_settled or not (suspected := list(suspicions(posterior, loo))):
        return Diagnosis([], [WHAT])
    rows = np.random.default_rng(0).permutation(np.lexsort([posterior.data.y, *posterior.data.X.T]))
    rows, found, untried = np.sort(rows[:MOST_ROWS]), [], []
    # The whole data may already predict as well as a better model does from a sample.
    own = loo.scores.elpd[rows].mean() if len(posterior.data.y) > MOST_ROWS else -np.inf
    try:
        best = _trial(posterior, posterior.model.written, rows)
    except InputError as error:
        return Diagnosis([], [], [f"{WHAT} (a sample of the rows cannot be fitted: {error})"])
    rejected: list[Suspicion] = []
    while suspected:
        suspicion = suspected.pop(0)
        try:
            trial = _trial(posterior, suspicion.mend(best.written), rows)
        except InputError as error:
            untried.append(f"a {suspicion.code.replace('_', ' ')} ({error})")
            continue
        if trial.evidence > best.evidence + suspicion.price:
            gain = 0 if is_nearly_exact(posterior, loo) else trial.score - max(best.score, own)
            found.append((suspicion, gain, _shift(best, trial)))
            # One fault can hide another, as a missing warp does a label's own curve.
            best, suspected, rejected = trial, suspected + rejected, []
        else:
            rejected.append(suspicion)
    findings = [_finding(*each, as_code(best.written), len(found)) for each in found]
    return Diagnosis(findings, [WHAT], untried)


def _trial(posterior: Posterior, written: Specification, rows: Indices) -> _Trial:
    with without_data_warnings():
        made = afresh(posterior, written, rows, EXACT)
        forecast = _forecast(posterior, made.posterior)
    score = float(rough_leave_one_out(made.posterior).scores.elpd.mean())
    return _Trial(written, made.log_evidence, score, forecast)


def _forecast(whole: Posterior, tried: Posterior) -> Array | None:
    """Return the median and ±1 sd to the usual horizon, with other inputs as they last were."""
    if (spacing := time_of(whole)) is None:
        return None
    name, steps = spacing.column.name, spacing.following(usual_horizon(spacing))
    last = whole.data.X[:, whole.model.schema.index(name)].argmax()
    future = inputs_at(whole, np.full(len(steps), last)).assign(**{name: steps})
    return Quantity(tried).predict(future, noisy=True).quantile([0.16, 0.5, 0.84])


def _shift(before: _Trial, after: _Trial) -> float:
    """Return how far the forecast's centre and ends move, in the narrower one's sds."""
    if before.forecast is None or after.forecast is None:
        return 0.0
    sds = min(np.ptp(each, axis=0).mean() / 2 for each in (before.forecast, after.forecast))
    moves = np.sqrt(np.mean((after.forecast - before.forecast) ** 2))
    return float(moves / sds) if sds else 0.0


def _finding(suspicion: Suspicion, gain: float, shift: float, code: str, count: int) -> Finding:
    effects = []
    if gain > _GAIN_THAT_MATTERS:
        effects.append(f"gains {gain:.2f} in log density for each left-out observation")
    if shift > _SHIFT_THAT_MATTERS:
        effects.append(f"moves the forecast by {shift:.1f} sds")
    effect = " and ".join(effects) or "is clearly better, but predicts much the same"
    return Finding(
        suspicion.code,
        severity(effects),
        f"{suspicion.fault} The mended model {effect}.",
        f"{suspicion.advice}{', beside the other remedies' * (count > 1)}:",
        code,
    )
