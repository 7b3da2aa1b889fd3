"""Findings about how a series' past forecasts fared."""

from collections.abc import Iterator
from dataclasses import replace

from bayesgp.checks.backtest import Backtest, summarised
from bayesgp.checks.findings import Finding, severity
from bayesgp.checks.remedies import as_code
from bayesgp.data.spacing import Spacing
from bayesgp.model.kernels import Trend
from bayesgp.model.model import Model

_LOW_COVERAGE = 0.7
"""Forecasts from one origin miss together, so a sound model often falls well short of 95%."""
_BEHIND_NAIVE = 1.5


def is_time(model: Model, spacing: Spacing) -> bool:
    """Say whether evenly spaced values are likely to be times, and not a grid of some quantity."""
    column = spacing.column
    has_trend = any(isinstance(leaf, Trend) for leaf in model.kernel.leaves())
    return column.in_days or has_trend or (spacing.step == 1 and column.high.is_integer())


def past_forecasts(model: Model, backtest: Backtest) -> Iterator[Finding]:
    """Report intervals that missed too often, and errors well beyond a naive forecast's."""
    forecasts, overall = backtest.forecasts, summarised(backtest.forecasts)
    ours, naive = ((forecasts[name] - forecasts["observed"]).abs() for name in ("median", "naive"))
    by_origin = (ours - naive).groupby(forecasts["origin"]).mean()
    faults = []
    if overall["coverage"] < _LOW_COVERAGE:
        faults.append(f"their 95% intervals held {overall['coverage']:.0%} of what followed")
    if ours.mean() > _BEHIND_NAIVE * naive.mean() > 0 and (by_origin > 0).all():
        faults.append(
            f"their errors were {ours.mean() / naive.mean():.1f} times a naive forecast's"
        )
    if not faults:
        return
    advice, code = "Expect the future to stray further than the intervals say.", ""
    if model.asked.kernel is not None:
        advice = "Let the model be chosen, which looks for a trend and for cycles:"
        code = as_code(replace(model.asked, kernel=None))
    yield Finding(
        "poor_forecasts",
        severity(is_time(model, backtest.spacing)),
        f"Forecasts of {backtest.horizon} steps from {len(by_origin)} earlier origins fared badly: "
        f"{', and '.join(faults)}. fit.backtest({backtest.horizon}) has the figures.",
        advice,
        code,
    )
