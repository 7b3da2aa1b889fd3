"""Findings about how a series' past forecasts fared."""

from collections.abc import Iterator
from dataclasses import replace

from bayesgp.checks.backtest import FEWEST_FORECASTS, Backtest, summarised
from bayesgp.checks.findings import Finding
from bayesgp.checks.remedies import as_code
from bayesgp.data.spacing import Spacing
from bayesgp.model.kernels import Trend
from bayesgp.model.model import Model
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import series_spacing

_LOW_COVERAGE = 0.7
"""Forecasts from one origin miss together, so a sound model often falls well short of 95%."""
_BEHIND_NAIVE = 1.5
_YEARS = 1500, 2200


def time_of(posterior: Posterior) -> Spacing | None:
    """Return a series' spacing, unless its column looks more like a grid of some other quantity."""
    if (spacing := series_spacing(posterior)) is None:
        return None
    column, kernel = spacing.column, posterior.model.asked.kernel
    has_trend = kernel is not None and any(isinstance(leaf, Trend) for leaf in kernel.leaves())
    counts_up = spacing.step == 1 and column.high.is_integer()
    is_years = _YEARS[0] < column.low and column.high < _YEARS[1]
    return spacing if column.in_days or has_trend or counts_up or is_years else None


def past_forecasts(model: Model, backtest: Backtest) -> Iterator[Finding]:
    """Report intervals that missed too often, and errors well beyond a naive forecast's."""
    forecasts, overall = backtest.forecasts, summarised(backtest.forecasts)
    ours, naive = ((forecasts[name] - forecasts["observed"]).abs() for name in ("median", "naive"))
    by_origin = (ours - naive).groupby(forecasts["origin"]).mean()
    faults = []
    if overall["coverage"] < _LOW_COVERAGE:
        faults.append(f"their 95% intervals held {overall['coverage']:.0%} of what followed")
    is_steady = len(forecasts) >= FEWEST_FORECASTS and (by_origin > 0).all()
    if is_steady and ours.mean() > _BEHIND_NAIVE * naive.mean() > 0:
        ratio = ours.mean() / naive.mean()
        faults.append(f"their mean absolute error was {ratio:.1f} times a naive forecast's")
    if not faults:
        return
    advice, code = "The intervals held, but repeating the last value or season did better.", ""
    if overall["coverage"] < _LOW_COVERAGE:
        advice = "Expect the future to stray further than the intervals say."
    if model.asked.kernel is not None:
        advice = "Let the model be chosen, which looks for a trend and for cycles:"
        code = as_code(replace(model.asked, kernel=None))
    yield Finding(
        "poor_forecasts",
        "warning",
        f"Forecasts of {backtest.words} fared badly: "
        f"{', and '.join(faults)}. fit.backtest({backtest.horizon}) has the figures.",
        advice,
        code,
    )
