"""Run every check on a fit."""

from bayesgp.checks import parameters, residuals
from bayesgp.checks.cross_validation import leave_each_out
from bayesgp.checks.findings import Diagnosis
from bayesgp.posterior.draws import Posterior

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
    """Return the findings, most serious first."""
    loo = leave_each_out(posterior)
    enough = _ON_RESIDUALS if len(posterior.data.y) >= residuals.FEWEST_ROWS else ()
    findings = [finding for check in _ON_PARAMETERS for finding in check(posterior)]
    for check in (*enough, residuals.outliers, residuals.reliability):
        findings += check(posterior, loo)
    return Diagnosis(sorted(findings, key=lambda finding: _ORDER.index(finding.severity)))
