"""Run every check that a fit allows, and say which those were."""

from bayesgp.checks import forecasts, parameters, residuals
from bayesgp.checks.backtest import obstacle, usual_backtest
from bayesgp.checks.cross_validation import rough_leave_one_out
from bayesgp.checks.findings import Diagnosis
from bayesgp.checks.omissions import WHAT, omissions
from bayesgp.inference.fingerprint import Form
from bayesgp.posterior.draws import Posterior

_ON_PARAMETERS = (
    parameters.convergence,
    parameters.modes,
    parameters.lengthscales,
    parameters.minor_inputs,
    parameters.priors,
)
_ON_RESIDUALS = (
    residuals.overdispersion,
    residuals.uneven_noise,
    residuals.structure,
    residuals.calibration,
)
_ALWAYS_UNCHECKED = "inputs that the model was not given"
_ORDER = ("error", "warning", "note")


def diagnose(posterior: Posterior) -> Diagnosis:
    """Return the findings, most serious first. The checks are run once."""
    if "diagnosis" not in posterior.memo:
        has_likelihood = posterior.form is not Form.LATENT
        checks = (_omissions, _future, _residuals) if has_likelihood else (_users_likelihood,)
        posterior.memo["diagnosis"] = [check(posterior) for check in (_draws, *checks)]
    parts: list[Diagnosis] = posterior.memo["diagnosis"]
    findings = [finding for part in parts for finding in part.findings]
    return Diagnosis(
        sorted(findings, key=lambda finding: _ORDER.index(finding.severity)),
        [text for part in parts for text in part.checked],
        [*(text for part in parts for text in part.not_checked), _ALWAYS_UNCHECKED],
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
    if forecasts.time_of(posterior) is None:
        return Diagnosis([], [], ["predictions beyond the range of the data"])
    if (backtest := usual_backtest(posterior)) is None:
        reason = obstacle(posterior)
        return Diagnosis([], [], [f"forecasts ({reason[0].lower()}{reason[1:].removesuffix('.')})"])
    return Diagnosis(
        list(forecasts.past_forecasts(posterior.model, backtest)),
        [f"forecasts of {backtest.words}"],
        ["forecasts further ahead"],
    )


def _omissions(posterior: Posterior) -> Diagnosis:
    if len(posterior.data.y) < residuals.FEWEST_ROWS:
        return Diagnosis([], [], [f"{WHAT} (too few rows)"])
    if posterior.surroundings:
        return Diagnosis([], [], [f"{WHAT} (the GP is part of your own model)"])
    if posterior.model.asked.kernel is None:  # Choosing the model was that check.
        return Diagnosis([])
    return omissions(posterior)


def _users_likelihood(posterior: Posterior) -> Diagnosis:
    return Diagnosis([], [], ["the fit to the observations (their likelihood is your own)"])
