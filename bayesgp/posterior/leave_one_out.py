"""p(yᵢ | the other y, theta) for each observation and draw: the family under f's cavity."""

from itertools import chain

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.conditioned import Conditioned
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.families import Marginals
from bayesgp.posterior.draws import Posterior

HELD = 20_000_000
"""The most draws times observations for which the whole table is built."""


def left_out(likelihood: Likelihood, conditioned: Conditioned) -> Marginals:
    """Return each row's distribution given all the others, at one theta."""
    cells = likelihood.replicates.cell_of_row
    given = likelihood.given(conditioned.theta).apply(lambda v: v if len(v) == 1 else v[cells])
    return Marginals(likelihood.model.family, *conditioned.cavities(), given)


def stacked(posterior: Posterior, thetas: Array, cavities: Array, X: Array) -> Marginals:
    """Return them at the rows X for several thetas, given the (thetas, 2, rows) cavities."""
    given = posterior.model.given_at(X)(thetas)
    return Marginals(posterior.model.family, cavities[:, 0], cavities[:, 1], given)


def held(posterior: Posterior) -> Marginals | None:
    """Return them for every draw and row, or None if that is too many."""
    shape = len(posterior.thetas), len(posterior.data.y)
    if shape[0] > 1 and shape[0] * shape[1] > HELD:
        return None
    if "cavities" not in posterior.memo:
        distinct, index = posterior.distinct
        batches = posterior.each(
            lambda draw: posterior.given_y(draw).cavities(), distinct, "Leaving one out", 2
        )
        posterior.memo["cavities"] = np.array(list(chain.from_iterable(batches)))[index]
    return stacked(posterior, posterior.thetas, posterior.memo["cavities"], posterior.data.X)
