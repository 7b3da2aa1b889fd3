"""One round of simulation-based calibration."""

from dataclasses import replace

import numpy as np

from bayesgp.arrays import Indices
from bayesgp.data.table import Data
from bayesgp.fitting.infer import infer, prepare
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.sample import Options
from bayesgp.model.model import Model

RANKED_DRAWS = 99
"""Draws are thinned to this many, so that they are close to independent."""


def ranks_of_truth(
    model: Model, data: Data, solver: str, options: Options, seed: list[int]
) -> tuple[Indices, bool]:
    """Draw theta and y from the model, fit, and rank the truth among the posterior draws.

    Return the ranks of the free parameters and of the log likelihood, and whether the fit
    converged. The log likelihood catches a sampler that ignores the data and returns the prior.
    """
    rng, prior = np.random.default_rng(seed), Hyperprior(model)
    likelihood, truth = (
        prepare(model, data, options.solver(solver), 1),
        prior.theta(prior.draw(1, rng)),
    )
    simulated = replace(data, y=likelihood.simulate(truth[0], rng))
    likelihood = likelihood.observing(simulated.y)
    posterior = infer(likelihood, simulated, options, int(rng.integers(2**32)), [])
    thetas = np.vstack([truth, posterior.thetas[posterior.thinned(RANKED_DRAWS)]])
    quantities = np.column_stack([thetas[:, model.free], likelihood.values(thetas)])
    return (quantities[1:] < quantities[0]).sum(axis=0), not posterior.record.shortfalls
