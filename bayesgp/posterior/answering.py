"""Which solver answers a question that an approximation cannot."""

from dataclasses import replace

from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.functional import Functional

MOST_EXACT_SITES = 12_000
"""Up to this, what an approximation cannot answer goes to the dense solver, at seconds a draw."""


def answering(posterior: Posterior, functional: Functional) -> Posterior:
    """Return the same draws with a solver that is right for `functional`, or refuse.

    The Vecchia solver predicts from nearby data, which does only for f's own values.
    """
    solver = posterior.likelihood.solver
    if solver.is_exact or functional.is_local(solver.covariance):
        return posterior
    if "exact" not in posterior.memo:
        posterior.memo["exact"] = _exact(posterior)
    exact: Posterior = posterior.memo["exact"]
    return exact


def _exact(posterior: Posterior) -> Posterior:
    likelihood, outcome = posterior.likelihood, posterior.record.approximation
    sites = len(likelihood.replicates.sites)
    if not dense_is_affordable(posterior.model, sites, likelihood.cores, MOST_EXACT_SITES):
        raise InputError(
            "Components, slopes, integrals and contrasts depend on distant data, which the "
            f"Vecchia approximation leaves out, and {sites:,} distinct inputs are too many for "
            f"the exact solver (the limit is {MOST_EXACT_SITES:,}, memory permitting). For a "
            "difference or a sum, combine the columns of fit.predict(X).draws(k)."
        )
    assert outcome is not None
    record = replace(posterior.record, approximation=replace(outcome, grain=None))
    return replace(posterior, record=record)
