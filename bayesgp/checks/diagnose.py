"""Run every check that a fit allows, and say which those were."""

from bayesgp.checks import forecasts, parameters, residuals
from bayesgp.checks.backtest import obstacle, usual_backtest
from bayesgp.checks.cross_validation import rough_leave_one_out
from bayesgp.checks.findings import Diagnosis
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.forecast import series_spacing

_ON_PARAMETERS = (
    parameters.convergence,
    parameters.modes,
    parameters.lengthscales,
    parameters.priors,
)
_ON_RESIDUALS = (
    residuals.overdispersion,
    residuals.uneven_noise,
    residuals.structure,
    residuals.calibration,
)
_ORDER = ("error", "warning", "note")


def diagnose(posterior: Posterior) -> Diagnosis:
    """Return the findings, most serious first. The checks are run once."""
    if "diagnosis" not in posterior.memo:
        posterior.memo["diagnosis"] = [check(posterior) for check in _CHECKS]
    parts: list[Diagnosis] = posterior.memo["diagnosis"]
    findings = [finding for part in parts for finding in part.findings]
    return Diagnosis(
        sorted(findings, key=lambda finding: _ORDER.index(finding.severity)),
        [text for part in parts for text in part.checked],
        [text for part in parts for text in part.not_checked],
    )


def _draws(posterior: Posterior) -> Diagnosis:
    findings = [finding for check in _ON_PARAMETERS for finding in check(posterior)]
    checked = ["convergence", "the priors against the data"] if len(posterior.model.free) else []
    return Diagnosis(
        findings, checked + ["the approximation"] * bool(posterior.record.approximation)
    )


def _residuals(posterior: Posterior) -> Diagnosis:
    loo = rough_leave_one_out(posterior)
    findings = [*residuals.outliers(posterior, loo), *residuals.reliability(posterior, loo)]
    others = "the coverage, spread and patterns of leave-one-out errors"
    if len(loo.z) < residuals.FEWEST_ROWS:
        return Diagnosis(findings, ["outliers"], [f"{others} (too few rows)"])
    first = [finding for check in _ON_RESIDUALS for finding in check(posterior, loo)]
    return Diagnosis(first + findings, ["outliers", others])


def _future(posterior: Posterior) -> Diagnosis:
    if series_spacing(posterior) is None:
        return Diagnosis([], [], ["predictions beyond the range of the data"])
    if (backtest := usual_backtest(posterior)) is None:
        return Diagnosis([], [], [f"forecasts ({obstacle(posterior).removesuffix('.')})"])
    origins, horizon = backtest.forecasts["origin"].nunique(), backtest.horizon
    return Diagnosis(
        list(forecasts.past_forecasts(posterior.model, backtest)),
        [f"forecasts of {horizon} steps of {backtest.spacing.words}, from {origins} past origins"],
        [f"forecasts beyond {horizon} steps"],
    )


_CHECKS = (_draws, _future, _residuals)
