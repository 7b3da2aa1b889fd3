"""How uncertain a prediction is for an observation that the fit has not seen."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from bayesgp.arrays import Array
from bayesgp.checks.importance import smoothed_weights
from bayesgp.plots.canvas import shown_rows
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.leave_one_out import log_densities

_DRAWS = 100


@dataclass(frozen=True)
class Spread:
    """The mean left-out variance in three parts, and what the best single draw would claim."""

    noise: float
    function: float
    hyperparameters: float
    plug_in: float

    @property
    def total(self) -> float:
        """The sum of the three parts."""
        return self.noise + self.function + self.hyperparameters


def left_out_spread(posterior: Posterior) -> Spread:
    """Split the variance of each observation given all the others.

    A prediction at the training inputs would not do: it has seen the answers, and with little
    noise it claims almost no uncertainty.
    """
    rows, draws = shown_rows(len(posterior.data.y)), posterior.thinned(_DRAWS)
    noise_at = posterior.model.noise_at(posterior.data.X[rows])

    def at_draw(draw: int) -> Array:
        residuals, variances = posterior.given_y(draw).leave_one_out()
        noise = noise_at.floored(posterior.thetas[draw])
        return np.array(np.broadcast_arrays(residuals[rows], variances[rows], noise))

    batches = posterior.each(at_draw, draws, "Leaving one out", 2)
    residuals, variances, noise = np.stack(list(chain.from_iterable(batches)), axis=1)
    every = len(posterior.thetas) // len(draws)
    weights = np.exp(smoothed_weights(posterior, log_densities(residuals, variances), every)[0])

    def average(values: Array) -> float:
        return float((weights * values).sum(axis=0).mean())

    return Spread(
        noise=average(noise),
        function=average(np.maximum(variances - noise, 0)),
        hyperparameters=average((residuals - (weights * residuals).sum(axis=0)) ** 2),
        plug_in=float(at_draw(int(posterior.log_likelihood.argmax()))[1].mean()),
    )
