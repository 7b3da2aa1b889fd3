"""From a resolved model to a `Posterior`: by sampling, or from the user's own draws."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bayesgp.data.table import Data
from bayesgp.errors import InputError, ReliabilityWarning, require_count, warn
from bayesgp.fitting.one_run import completed, floor_notes, run_once, versions
from bayesgp.fitting.refinement import Refinement
from bayesgp.inference.anchors import anchored
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.sample import Options
from bayesgp.model.model import Model
from bayesgp.posterior.approximation import REMEDY, TOLERANCE
from bayesgp.posterior.draws import MOST_EXACT_SITES, Posterior, Record, evenly
from bayesgp.posterior.provenance import require_own_draws
from bayesgp.posterior.reading import read_external
from bayesgp.runtime.cores import available_cores, one_blas_thread
from bayesgp.runtime.progress import progress_bar
from bayesgp.sampling.convergence import divergences
from bayesgp.sampling.hints import Start
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.vecchia.grain import Grain

_MOST_ATTEMPTS = 3
_GAVE_UP = "The Vecchia approximation failed its self-check, so the exact solver ran instead."


def whole_seed(seed: int | np.random.Generator | None) -> int:
    """Return a seed that can be recorded, making one up if there is none."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    require_count(seed, "seed", least=0)
    return int(seed)


def prepare(model: Model, data: Data, solver: str | Grain, cores: int | None) -> Likelihood:
    """Set up the solver for `data`."""
    if cores is not None:
        require_count(cores, "cores")
    with one_blas_thread():
        return Likelihood(model, data.X, data.y, solver, int(cores or available_cores()))


def infer(
    likelihood: Likelihood, data: Data, options: Options, seed: int, notes: list[str]
) -> Posterior:
    """Sample the posterior, or with every parameter fixed, wrap those values as one draw."""
    with one_blas_thread():
        if likelihood.solver.is_exact:
            return run_once(likelihood, data, options, seed, notes)
        return _sample_approximately(likelihood, data, options, seed, notes)


def _sample_approximately(
    pilot: Likelihood, data: Data, options: Options, seed: int, notes: list[str]
) -> Posterior:
    """Sample, check and refine. If that fails and the choice was ours, sample exactly instead."""
    with _checking(options.progress) as tick:
        refinement = Refinement(pilot, seed, tick)
    may_give_up = pilot.choice == "auto" and dense_is_affordable(
        pilot.model, len(pilot.replicates.sites), pilot.cores, MOST_EXACT_SITES
    )
    if not (may_give_up and refinement.is_hopeless):
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            likelihood = refinement.likelihood
            posterior = run_once(likelihood, data, options, seed, notes, refinement.starts)
            with _checking(options.progress) as refinement.tick:
                error = refinement.check(posterior.thetas)
                if error < TOLERANCE or attempt == _MOST_ATTEMPTS:
                    break
                if not refinement.mend(posterior.thetas, finer=attempt > 1):
                    break
        if error < TOLERANCE or not may_give_up:
            with _checking(options.progress) as refinement.tick:
                posterior = _concluded(posterior, refinement, error)
            outcome = posterior.record.approximation
            failed = outcome.shortfalls if outcome and pilot.choice == "auto" else []
            if failed and not may_give_up:
                raise InputError(
                    f"These data are too many for the exact solver, and {failed[0]}. Fit fewer "
                    'rows or a simpler kernel. With solver="vecchia" you get the fit anyway, '
                    "marked as not converged."
                )
            # Without an outcome it ended on the dense solver, where a stand-in is not the answer.
            if not failed and (outcome or pilot.cavities is None):
                return posterior
    return run_once(pilot.solved_by("dense"), data, options, seed, [*notes, _GAVE_UP])


@contextmanager
def _checking(progress: bool) -> Iterator[Callable[[], object]]:
    """Show a bar while an approximation is refined, and yield what keeps it moving."""
    with (
        progress_bar("Checking the approximation", None, progress) as bar,
        np.errstate(all="ignore"),
    ):
        yield bar.update


def _concluded(posterior: Posterior, refinement: Refinement, error: float) -> Posterior:
    """Give a posterior the solver for its results, and the outcome of the self-check."""
    likelihood, outcome = refinement.conclude(posterior.thetas, error)
    before = posterior.record
    record = replace(
        before,
        approximation=outcome,
        notes=[*before.notes, str(outcome)],
        shortfalls=before.shortfalls + outcome.shortfalls,
    )
    if before.sampler == "none":
        coefficients, _ = completed(likelihood, posterior.theta, None, before.seed)
        posterior = replace(posterior, coefficients=coefficients)
        if likelihood.solver.is_exact:
            record = replace(before, solver="dense", notes=[*before.notes, _GAVE_UP])
    return replace(posterior, record=record).using(likelihood)


def ready_to_sample(likelihood: Likelihood) -> Likelihood:
    """Return a likelihood for the user's own sampler. `adopt` finds the same one again."""
    if likelihood.solver.is_exact:
        return likelihood
    with one_blas_thread(), _checking(True) as tick:
        refinement = Refinement(likelihood, 0, tick)
        if not len(likelihood.model.free):
            return refinement.conclude(likelihood.model.fixed[None], 0.0)[0]
    if refinement.is_hopeless:
        warn(f"The Vecchia approximation is too poor for this model. {REMEDY}", ReliabilityWarning)
    return refinement.likelihood


def adopt(likelihood: Likelihood, data: Data, idata: Any, notes: list[str]) -> Posterior:
    """Wrap draws that the user made from one of this model's PyMC forms."""
    model = likelihood.model
    theta, latent, statistics = read_external(model, data, idata)
    notes = notes + require_own_draws(model, data, idata, not likelihood.solver.is_exact)

    def wrapped(likelihood: Likelihood) -> Posterior:
        coefficients, failed = completed(likelihood, theta, latent, 0)
        failed += divergences(statistics["diverging"]) if "diverging" in statistics else []
        remarks = notes + floor_notes(likelihood, theta)
        record = Record(
            likelihood.solver.name, "external", 0, likelihood.cores, versions(), remarks, failed
        )
        cavities = likelihood.cavities
        return Posterior(model, data, theta, coefficients, latent, statistics, record, cavities)

    if not model.family.is_conjugate:
        if latent is None:
            raise InputError(f"{model.family!r} needs the draws of F. Keep every variable.")
        prior, thetas = Hyperprior(model), evenly(theta.reshape(-1, model.size), 4)
        starts = [Start(u[None], np.minimum(prior.spread, 1)) for u in prior.unconstrained(thetas)]
        with one_blas_thread(), _checking(False) as tick:
            exact = likelihood if likelihood.solver.is_exact else likelihood.solved_by("dense")
            likelihood = anchored(exact, np.random.default_rng(0), tick, starts)[0]
    if likelihood.solver.is_exact:
        return wrapped(likelihood)
    if latent is not None:
        return wrapped(likelihood.solved_by("dense"))
    with one_blas_thread(), _checking(True) as tick:
        refinement = Refinement(likelihood, 0, tick)
        posterior = wrapped(refinement.likelihood)
        return _concluded(posterior, refinement, refinement.check(posterior.thetas))
