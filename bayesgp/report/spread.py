"""How uncertain a prediction is for an observation that the fit has not seen."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.checks.importance import smoothed_weights
from bayesgp.model.families import Marginals
from bayesgp.plots.canvas import shown_rows
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.leave_one_out import stacked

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


def left_out_spread(posterior: Posterior) -> Spread | None:
    """Split the variance of each observation given all the others, if it has one.

    A prediction at the training inputs would not do: it has seen the answers, and with little
    noise it claims almost no uncertainty.
    """
    rows, draws = shown_rows(len(posterior.data.y)), posterior.thinned(_DRAWS)
    X, y = posterior.data.X[rows], posterior.data.y[rows]

    def at_draw(draw: int) -> Array:
        return np.array([values[rows] for values in posterior.given_y(draw).cavities()])

    def at_draws(draws: Indices) -> Marginals:
        cavities = chain.from_iterable(posterior.each(at_draw, draws, "Leaving one out", 2))
        return stacked(posterior, posterior.thetas[draws], np.array(list(cavities)), X)

    marginals, every = at_draws(draws), len(posterior.thetas) // len(draws)
    means, variances = marginals.moments()
    if not np.isfinite(variances).all():
        return None
    weights = np.exp(smoothed_weights(posterior, marginals.log_density(y), every)[0])

    def average(values: Array) -> float:
        return float((weights * values).sum(axis=0).mean())

    noise = marginals.noise()
    return Spread(
        noise=average(noise),
        function=average(np.maximum(variances - noise, 0)),
        hyperparameters=average((means - (weights * means).sum(axis=0)) ** 2),
        plug_in=float(at_draws(posterior.log_likelihood.argmax(keepdims=True)).moments()[1].mean()),
    )
