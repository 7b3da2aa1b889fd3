"""Which solver answers a question that an approximation cannot."""

from dataclasses import replace

from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.functional import Functional

MOST_EXACT_SITES = 12_000
"""Up to this, what an approximation cannot answer goes to the dense solver, at seconds a draw."""

_MOST_SECONDS = 120.0
"""For each draw by iterative solves. A few dozen draws then take up to an hour."""
_STEPS = 8
"""That such a solve usually takes."""


def answering(posterior: Posterior, functional: Functional) -> Posterior:
    """Return the same draws with a solver that is right for `functional`, or refuse.

    The approximation itself does only for f's own values. For the rest it guides iterative solves
    with the exact kernel, unless the dense solver is about as quick.
    """
    likelihood, outcome = posterior.likelihood, posterior.record.approximation
    if likelihood.grain is None or functional.is_local(likelihood.solver.covariance):
        return posterior
    sites = len(likelihood.replicates.sites)
    most = MOST_EXACT_SITES // (2 if likelihood.grain.rank else 1)
    if not dense_is_affordable(posterior.model, sites, likelihood.cores, most):
        _require_time(sites, functional)
        return posterior
    if "exact" not in posterior.memo:
        assert outcome is not None
        record = replace(posterior.record, approximation=replace(outcome, grain=None))
        posterior.memo["exact"] = replace(posterior, record=record)
    exact: Posterior = posterior.memo["exact"]
    return exact


def _require_time(sites: int, functional: Functional) -> None:
    from bayesgp.solvers.iterative import product_seconds

    if (seconds := _STEPS * product_seconds(sites, functional.size)) > _MOST_SECONDS:
        fewer = "Ask at fewer points. " * (_STEPS * product_seconds(sites, 1) < _MOST_SECONDS)
        raise InputError(
            "Components, slopes, integrals and contrasts depend on distant data. At "
            f"{functional.size:,} points, {sites:,} distinct inputs would take about "
            f"{seconds / 60:,.0f} minutes for each posterior draw (the limit is "
            f"{_MOST_SECONDS / 60:.0f}). {fewer}For a difference or a sum, combine the columns of "
            "fit.predict(X).draws(k)."
        )
