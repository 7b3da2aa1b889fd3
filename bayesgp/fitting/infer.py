"""From a resolved model to a `Posterior`: by sampling, or from the user's own draws."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesgp import __version__
from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.errors import InputError, ReliabilityWarning, require_count, warn
from bayesgp.fitting.refinement import Refinement
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.sample import Options, Outcome, sample
from bayesgp.model.model import Model
from bayesgp.posterior.approximation import REMEDY, TOLERANCE
from bayesgp.posterior.draws import MOST_EXACT_SITES, Posterior, Record, sampled_scalars
from bayesgp.posterior.provenance import require_own_draws
from bayesgp.posterior.reading import read_external
from bayesgp.runtime.cores import available_cores, one_blas_thread
from bayesgp.runtime.progress import progress_bar
from bayesgp.sampling.chains import Draws
from bayesgp.sampling.convergence import divergences, shortfalls
from bayesgp.sampling.hints import Start
from bayesgp.solvers.choice import CAP_REMEDY, dense_is_affordable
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
        if likelihood.grain is None:
            return _sample(likelihood, data, options, seed, notes)
        return _sample_approximately(likelihood, data, options, seed, notes)


def _sample(
    likelihood: Likelihood,
    data: Data,
    options: Options,
    seed: int,
    notes: list[str],
    starts: list[Start] | None = None,
) -> Posterior:
    prior = Hyperprior(likelihood.model)
    judged: dict[int, tuple[Array, Array, list[str]]] = {}

    def judge(draws: Draws) -> tuple[Array, Array, list[str]]:
        chains, length, d = draws.u.shape
        if length not in judged:
            theta = prior.theta(draws.u.reshape(chains * length, d)).reshape(chains, length, -1)
            judged[length] = theta, *_complete(likelihood, theta, draws.latent, seed)
        return judged[length]

    if prior.size or options.latent:
        density, rng = Density(prior, likelihood), np.random.default_rng(seed)
        outcome = sample(density, options, rng, lambda draws: not judge(draws)[2], starts)
    else:
        outcome = Outcome(Draws(np.empty((1, 1, 0)), {}), "none", [])
    theta, coefficients, failed = judge(outcome.draws)
    _require_room(likelihood, theta)
    statistics = outcome.draws.statistics
    if outcome.sampler == "nuts":
        failed += divergences(statistics["diverging"])
    notes = notes + outcome.notes + _floor_notes(likelihood, theta)
    record = Record(
        likelihood.solver.name,
        outcome.sampler,
        seed,
        likelihood.cores,
        _versions(),
        notes,
        failed,
        options.progress,
        options.changed(),
    )
    return Posterior(
        likelihood.model, data, theta, coefficients, outcome.draws.latent, statistics, record
    ).using(likelihood)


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
            posterior = _sample(likelihood, data, options, seed, notes, refinement.starts)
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
            if not (may_give_up and outcome and outcome.shortfalls):
                return posterior
    return _sample(pilot.solved_by("dense"), data, options, seed, [*notes, _GAVE_UP])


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
        coefficients, _ = _complete(likelihood, posterior.theta, None, before.seed)
        posterior = replace(posterior, coefficients=coefficients)
        if likelihood.grain is None:
            record = replace(before, solver="dense", notes=[*before.notes, _GAVE_UP])
    return replace(posterior, record=record).using(likelihood)


def ready_to_sample(likelihood: Likelihood) -> Likelihood:
    """Return a likelihood for the user's own sampler. `adopt` finds the same one again."""
    if likelihood.grain is None:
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
    notes = notes + require_own_draws(model, data, idata, likelihood.grain is not None)

    def wrapped(likelihood: Likelihood) -> Posterior:
        coefficients, failed = _complete(likelihood, theta, latent, 0)
        failed += divergences(statistics["diverging"]) if "diverging" in statistics else []
        remarks = notes + _floor_notes(likelihood, theta)
        record = Record(
            likelihood.solver.name, "external", 0, likelihood.cores, _versions(), remarks, failed
        )
        return Posterior(model, data, theta, coefficients, latent, statistics, record)

    if likelihood.grain is None:
        return wrapped(likelihood)
    if latent is not None:
        return wrapped(likelihood.solved_by("dense"))
    with one_blas_thread(), _checking(True) as tick:
        refinement = Refinement(likelihood, 0, tick)
        posterior = wrapped(refinement.likelihood)
        return _concluded(posterior, refinement, refinement.check(posterior.thetas))


def _complete(
    likelihood: Likelihood, theta: Array, latent: Array | None, seed: int
) -> tuple[Array, list[str]]:
    """Draw the mean's coefficients, and check the convergence of all that will be reported."""
    model, thetas = likelihood.model, theta.reshape(-1, theta.shape[-1])
    # A lone draw stands for the whole posterior, so it is the coefficients' mean.
    rng = np.random.default_rng([seed, 1]) if len(thetas) > 1 else None
    coefficients = likelihood.draw_coefficients(thetas, rng).reshape(
        *theta.shape[:2], model.mean.size
    )
    scalars = sampled_scalars(model, theta, coefficients)
    if latent is not None:
        scalars |= {f"F[{row}]": latent[..., row] for row in range(latent.shape[-1])}
    return coefficients, shortfalls(scalars)


def _require_room(likelihood: Likelihood, theta: Array) -> None:
    """Refuse draws that come near a solver's cap on harmonics, which would have cut them short."""
    shorter = theta.min(axis=(0, 1))
    shorter[likelihood.model.free] *= 0.85
    if reason := likelihood.beyond_cap(shorter):
        raise InputError(f"The posterior reaches the limit of this solver. {reason} {CAP_REMEDY}")


def _floor_notes(likelihood: Likelihood, theta: Array) -> list[str]:
    thetas = theta.reshape(-1, theta.shape[-1])
    thetas = thetas[:: 1 + len(thetas) // 50]
    floor = likelihood.noise.floor(thetas)[:, 0]
    least = np.array([likelihood.noise.stated(one).min() for one in thetas])
    if np.mean(least < 3 * floor) < 0.05:
        return []
    model = likelihood.model
    forced = (
        not model.noise_parameter.is_free and np.isin(likelihood.noise.amplitudes, model.free).any()
    )
    if forced and np.median(floor) ** 0.5 > 1e-3 * model.schema.response.sd > 0:
        raise InputError(
            "No curve passes through these data with so little noise: rows with the same, or "
            "nearly the same, inputs have different responses. Leave the noise free."
        )
    return [
        f"The noise is at its numerical floor, an sd of about {np.median(floor) ** 0.5:.2g} (a "
        "millionth of the amplitude). The fit interpolates, and smaller noise cannot be resolved."
    ]


@cache
def _versions() -> dict[str, str]:
    return {"bayesgp": __version__} | {
        name: version(name) for name in ("numpy", "scipy", "pymc", "arviz")
    }
