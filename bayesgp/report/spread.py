"""How uncertain a prediction is for an observation that the fit has not seen."""

from dataclasses import asdict, dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.checks.importance import smoothed_weights
from bayesgp.plots.canvas import shown_rows
from bayesgp.posterior.cavities import ROUGH, left_out_at
from bayesgp.posterior.draws import Posterior

_DRAWS = 200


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
    if "spread" not in posterior.memo:
        spread = _spread(posterior)
        posterior.memo["spread"] = spread and asdict(spread)
    return Spread(**parts) if (parts := posterior.memo["spread"]) else None


def _spread(posterior: Posterior) -> Spread | None:
    rows, draws = shown_rows(len(posterior.data.y)), posterior.thinned(_DRAWS)
    marginals, every = (
        left_out_at(posterior, draws, ROUGH, rows),
        len(posterior.thetas) // len(draws),
    )
    means, variances = marginals.moments()
    if not np.isfinite(variances).all():
        return None
    densities = marginals.log_density(posterior.data.y[rows])
    weights = np.exp(smoothed_weights(posterior, densities, every, rough=True)[0])
    best = left_out_at(posterior, posterior.log_likelihood.argmax(keepdims=True), ROUGH, rows)

    def average(values: Array) -> float:
        return float((weights * values).sum(axis=0).mean())

    noise = marginals.noise()
    return Spread(
        noise=average(noise),
        function=average(np.maximum(variances - noise, 0)),
        hyperparameters=average((means - (weights * means).sum(axis=0)) ** 2),
        plug_in=float(best.moments()[1].mean()),
    )
