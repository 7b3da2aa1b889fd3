"""One round of simulation-based calibration."""

from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.fitting.infer import infer, prepare
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.sample import Options
from bayesgp.model.model import Model
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.posterior.inference_data import latent_at_rows
from bayesgp.solvers.functional import Functional, values_at

RANKED_DRAWS = 99
"""Draws are thinned to this many, so that they are close to independent."""
_MOST_TRIES = 1000


def ranks_of_truth(
    model: Model, data: Data, solver: str, options: Options, seed: list[int]
) -> tuple[Indices, bool]:
    """Draw theta and y from the model, fit, and rank the truth among the posterior draws.

    Return the ranks of what `ranked` names, and whether the fit converged. The log likelihood
    catches a sampler that ignores the data and returns the prior.
    """
    rng, prior = np.random.default_rng(seed), Hyperprior(model)
    likelihood = prepare(model, data, options.solver(solver, model), 1)
    truth, f, y = _usable_simulation(likelihood, prior, rng)
    simulated = replace(data, y=y)
    posterior = infer(likelihood.observing(y), simulated, options, int(rng.integers(2**32)), [])
    draws = evenly(posterior.complete, RANKED_DRAWS)
    thetas = np.vstack([truth, posterior.thetas[draws]])
    if model.family.is_conjugate:
        others = posterior.likelihood.values(thetas)
    else:
        F = np.vstack([f, _draws_of_f(posterior, draws, rng)])
        given = model.given_at(data.X)(thetas)
        each = model.family.log_kernel(y, F, given) + model.family.log_constant(y, given)
        others = np.column_stack([F[:, _ranked_rows(data)], each.sum(axis=1)])
    quantities = np.column_stack([thetas[:, model.free], others])
    return (quantities[1:] < quantities[0]).sum(axis=0), not posterior.record.shortfalls


def ranked(model: Model, data: Data) -> list[str]:
    """Name what is ranked: the free parameters, F if it is sampled, and the log likelihood."""
    rows = [] if model.family.is_conjugate else _ranked_rows(data)
    names = [model.labels[slot] for slot in model.free]
    return [*names, *(f"F[{data.rows[row]}]" for row in rows), "log_likelihood"]


def _ranked_rows(data: Data) -> list[int]:
    return sorted({0, len(data.y) // 2, len(data.y) - 1})


def _usable_simulation(
    likelihood: Likelihood, prior: Hyperprior, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw theta, f and y until y could be fitted. Choosing by y alone leaves the ranks uniform."""
    model = likelihood.model
    for _ in range(_MOST_TRIES):
        theta = prior.theta(prior.draw(1, rng))[0]
        f = likelihood.draw_f(theta, rng)
        y = likelihood.simulate(theta, rng, f)
        if not any(
            bad.any() for bad, *_ in model.family.faults(y, model.given(theta, X=likelihood.X))
        ):
            return theta, f, y
    raise InputError(
        "The priors keep giving responses outside the family's range. Narrow the priors on the "
        "amplitude and the noise."
    )


def _draws_of_f(posterior: Posterior, draws: Indices, rng: np.random.Generator) -> Array:
    """Return f at the training rows for some draws: as sampled, or else from the stand-in."""
    if posterior.latent is not None:
        F = latent_at_rows(posterior).reshape(len(posterior.complete), -1)
        return F[posterior.complete.searchsorted(draws)]
    model, X = posterior.model, posterior.data.X
    values = Functional((values_at(X, model.covariance, model.mean),), len(X))
    return np.vstack([posterior.given_y(i).conditional(values).draws(1, rng) for i in draws])
