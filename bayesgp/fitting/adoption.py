"""A `Posterior` from draws that the user made with PyMC, and the likelihood to make them with."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.errors import InputError, ReliabilityWarning, warn
from bayesgp.fitting.by_patches import PatchRefinement
from bayesgp.fitting.discrepancy import reference_for
from bayesgp.fitting.infer import checking, concluded
from bayesgp.fitting.one_run import completed, floor_notes, versions
from bayesgp.inference.anchors import anchored
from bayesgp.inference.coefficients import draw_coefficients
from bayesgp.inference.fingerprint import Fingerprint, Form
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.posterior.approximation import REMEDY
from bayesgp.posterior.draws import Posterior, Record, evenly, sampled_scalars
from bayesgp.posterior.provenance import require_own_draws
from bayesgp.posterior.reading import read_coefficients, read_external, read_statistics
from bayesgp.posterior.separation import separated
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.sampling.convergence import divergences, shortfalls
from bayesgp.sampling.hints import Start

_CHECKED_DRAWS = 16
_NOTES = {
    Form.MARGINAL: "This is the GP term {name!r} of a larger PyMC model.",
    Form.OFFSET: (
        "This is the GP term {name!r} of a larger PyMC model. Its curves leave out the offset, "
        "and cross-validation includes it."
    ),
    Form.LATENT: "This is the latent GP {name!r} of a larger PyMC model.",
}


def ready_to_sample(likelihood: Likelihood, *, with_offset: bool = False) -> Likelihood:
    """Return a likelihood for the user's own sampler. `adopt` finds the same one again."""
    if likelihood.solver.is_exact:
        return likelihood
    with one_blas_thread(), checking(True) as tick:
        refinement = PatchRefinement(likelihood, 0, tick)
        if not len(likelihood.model.free):
            likelihood = refinement.conclude(likelihood.model.fixed[None], 0.0)[0]
        else:
            likelihood = refinement.likelihood
    if with_offset and likelihood.grain:
        # The coarse grain's correction was fitted to y, and would not hold for y less an offset.
        return likelihood.solved_by(likelihood.grain.much_finer())
    if refinement.is_hopeless:
        warn(f"The Vecchia approximation is too poor for this model. {REMEDY}", ReliabilityWarning)
    return likelihood


def adopt(likelihood: Likelihood, data: Data, idata: Any, name: str, notes: list[str]) -> Posterior:
    """Wrap the draws of one of this model's PyMC forms, or of a model that has it as `name`."""
    model = likelihood.model
    draws, surroundings = separated(model, len(data.y), idata, name)
    theta, latent = read_external(model, data, draws)
    form = surroundings.form if surroundings else Form.ALONE
    own = Fingerprint.of(model, data, not likelihood.solver.is_exact, form)
    notes = notes + require_own_draws(model, data, own, draws, idata, name)
    notes += [_NOTES[form].format(name=name)] if surroundings else []
    statistics = read_statistics(idata, theta.shape[:2])

    def wrapped(likelihood: Likelihood) -> Posterior:
        remarks = notes + floor_notes(likelihood, theta)
        record = Record(
            likelihood.solver.name, "external", 0, likelihood.cores, versions(), remarks
        )
        posterior = Posterior(
            model, data, theta, theta[..., :0], latent, statistics, record, likelihood.cavities
        )
        return _completed(replace(posterior, surroundings=surroundings).using(likelihood), draws)

    if not model.family.is_conjugate:
        if latent is None:
            raise InputError(f"{model.family!r} needs the draws of F. Keep every variable.")
        likelihood = _with_stand_in(likelihood, theta)
    if likelihood.solver.is_exact:
        return wrapped(likelihood)
    if latent is not None:
        return wrapped(likelihood.solved_by("dense"))
    if form is Form.OFFSET:
        return _checked_with_offsets(
            wrapped(ready_to_sample(likelihood, with_offset=True)), likelihood
        )
    with one_blas_thread(), checking(True) as tick:
        refinement = PatchRefinement(likelihood, 0, tick)
        posterior = wrapped(refinement.likelihood)
        return concluded(posterior, refinement, refinement.check(posterior.thetas))


def _with_stand_in(likelihood: Likelihood, theta: Array) -> Likelihood:
    """Fit the family's Gaussian stand-in around the draws, for cross-validation."""
    prior, thetas = Hyperprior(likelihood.model), evenly(theta.reshape(-1, theta.shape[-1]), 4)
    starts = [Start(u[None], np.minimum(prior.spread, 1)) for u in prior.unconstrained(thetas)]
    with one_blas_thread(), checking(False) as tick:
        exact = likelihood if likelihood.solver.is_exact else likelihood.solved_by("dense")
        return anchored(exact, np.random.default_rng(0), tick, starts)[0]


def _completed(posterior: Posterior, draws: Any) -> Posterior:
    """Add the mean's coefficients, and judge the convergence of the whole model."""
    model, theta, likelihood = posterior.model, posterior.theta, posterior.likelihood
    if posterior.surroundings is None:
        coefficients, failed = completed(likelihood, theta, posterior.latent, 0)
    else:
        is_sampled = posterior.form is Form.LATENT
        coefficients = read_coefficients(model, draws) if is_sampled else _coefficients(posterior)
        own, others = sampled_scalars(model, theta, coefficients), posterior.surroundings
        failed = shortfalls(others.labelled(own, others.variables))
    if "diverging" in posterior.statistics:
        failed += divergences(posterior.statistics["diverging"])
    record = replace(posterior.record, shortfalls=failed)
    return replace(posterior, coefficients=coefficients, record=record).using(likelihood)


def _coefficients(posterior: Posterior) -> Array:
    """Draw the coefficients that were integrated out, given each draw's theta and offset."""
    likelihood, thetas, offsets = posterior.likelihood, posterior.thetas, posterior.offsets
    rng, shape = np.random.default_rng(1), (*posterior.theta.shape[:2], likelihood.model.mean.size)
    if not likelihood.model.mean.size:
        return np.empty(shape)
    if offsets is None:
        return draw_coefficients(likelihood, thetas, rng).reshape(shape)
    streams = rng.spawn(len(thetas))

    def one(draw: int) -> Array:
        return draw_coefficients(likelihood.offset_by(offsets[draw]), thetas[[draw]], streams[draw])

    batches = posterior.each(one, np.arange(len(thetas)), "Drawing the mean", 1)
    return np.concatenate(list(batches)).reshape(shape)


def _checked_with_offsets(posterior: Posterior, pilot: Likelihood) -> Posterior:
    """Check an approximation at draws of theta and the offset together.

    That bounds the error in the user's variables too. Results are checked at the mean offset.
    """
    sampled, offsets = posterior.likelihood, posterior.offsets
    assert offsets is not None
    if sampled.grain is None:
        return posterior
    with one_blas_thread(), checking(True) as tick:
        draws = posterior.thinned(len(posterior.model.free) + _CHECKED_DRAWS)
        given, true = (
            posterior.log_likelihood_by(each, draws) for each in (sampled, reference_for(sampled))
        )
        error = float(np.std(true - given, ddof=1))  # See `Evaluations.error`.
        refinement = PatchRefinement(pilot.offset_by(offsets.mean(axis=0)), 0, tick)
        likelihood, outcome = refinement.conclude(posterior.thetas, error)
    errors = outcome.errors | {"parameters": error}
    outcome = replace(outcome, neighbours=sampled.grain.neighbours, errors=errors)
    record = posterior.record.with_outcome(outcome)
    return replace(posterior, record=record).using(likelihood.offset_by(0 * offsets[0]))
