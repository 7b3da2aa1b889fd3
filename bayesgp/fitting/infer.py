"""From a resolved model to a `Posterior`, by sampling."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bayesgp.data.table import Data
from bayesgp.errors import InputError, require_count
from bayesgp.fitting.layouts import Layouts
from bayesgp.fitting.one_run import completed, run_once
from bayesgp.fitting.refinement import Refinement
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.sample import Options
from bayesgp.model.model import Model
from bayesgp.posterior.answering import MOST_EXACT_SITES
from bayesgp.posterior.approximation import TOLERANCE, shortfall
from bayesgp.posterior.draws import Posterior
from bayesgp.runtime.cores import available_cores, one_blas_thread
from bayesgp.runtime.progress import progress_bar
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.vecchia.grain import Grain

_MOST_ATTEMPTS = 4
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
    """Try each layout. If all fail and the choice was ours, sample exactly instead, or refuse."""
    is_ours, sites = pilot.choice == "auto", len(pilot.replicates.sites)
    may_give_up = is_ours and dense_is_affordable(pilot.model, sites, pilot.cores, MOST_EXACT_SITES)

    def sampled(refinement: Refinement) -> tuple[Posterior, float]:
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            likelihood = refinement.likelihood
            posterior = run_once(likelihood, data, options, seed, notes, refinement.starts)
            with checking(options.progress) as refinement.tick:
                error = refinement.check(posterior.thetas)
                is_over = error < TOLERANCE or attempt == _MOST_ATTEMPTS
                is_over = is_over or refinement.is_beyond_mending
                if is_over or not refinement.mend(posterior.thetas, finer=attempt > 1):
                    break
        return posterior, error

    def finished(refinement: Refinement, posterior: Posterior, error: float) -> Posterior:
        with checking(options.progress) as refinement.tick:
            return concluded(posterior, refinement, error)

    layouts, failed, obstacle = Layouts(pilot, seed), None, ""
    while True:
        with checking(options.progress) as tick:
            if (refinement := layouts.next(tick)) is None:
                break
        if refinement.is_hopeless:
            obstacle = refinement.obstacle
            continue
        posterior, error = sampled(refinement)
        if is_ours and not error < TOLERANCE:
            obstacle = shortfall("parameters", error)
            continue
        posterior = finished(refinement, posterior, error)
        outcome = posterior.record.approximation
        if outcome and outcome.shortfalls:
            failed, obstacle = posterior, outcome.shortfalls[0]
        elif outcome or pilot.cavities is None:
            return posterior
        else:  # It ended on the dense solver, where a stand-in is not the answer.
            may_give_up = True
            break
    if may_give_up:
        return run_once(pilot.solved_by("dense"), data, options, seed, [*notes, _GAVE_UP])
    if is_ours:
        raise InputError(
            f"These data are too many for the exact solver, and {obstacle}. Fit fewer rows or a "
            'simpler kernel. With solver="vecchia" you get the fit anyway, marked as not converged.'
        )
    if failed:
        return failed
    with checking(options.progress) as tick:
        refinement = layouts.patches(tick)
    return finished(refinement, *sampled(refinement))


@contextmanager
def checking(progress: bool) -> Iterator[Callable[[], object]]:
    """Show a bar while an approximation is refined, and yield what keeps it moving."""
    with (
        progress_bar("Checking the approximation", None, progress) as bar,
        np.errstate(all="ignore"),
    ):
        yield bar.update


def concluded(posterior: Posterior, refinement: Refinement, error: float) -> Posterior:
    """Give a posterior the solver for its results, and the outcome of the self-check."""
    likelihood, outcome = refinement.conclude(posterior.thetas, error)
    before = posterior.record
    record = before.with_outcome(outcome)
    if before.sampler == "none":
        coefficients, _ = completed(likelihood, posterior.theta, None, before.seed)
        posterior = replace(posterior, coefficients=coefficients)
        if likelihood.solver.is_exact:
            record = replace(before, solver="dense", notes=[*before.notes, _GAVE_UP])
    return replace(posterior, record=record).using(likelihood)
