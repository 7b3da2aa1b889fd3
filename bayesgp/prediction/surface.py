"""The posterior mean at one central draw: a cheap guide to where a quantity is high or low.

Answers that range over very many points take their broad shape from it. Only the departures from
it, which are small, need every posterior draw.
"""

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.inference.conditioned import Conditional
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.selection import Mixed
from bayesgp.prediction.conditionals import Conditionals
from bayesgp.prediction.quantity import Quantity
from bayesgp.solvers.replicates import distinct_rows

_AT_ONCE = 20_000


def central_draw(posterior: Posterior) -> Indices:
    """Return the number of the draw whose parameters are nearest their medians, in an array."""
    if "central draw" not in posterior.memo:
        ranks = pd.DataFrame(posterior.thetas[posterior.complete]).rank().to_numpy()
        nearest = ((ranks - ranks.mean(axis=0)) ** 2).sum(axis=1).argmin(keepdims=True)
        posterior.memo["central draw"] = posterior.complete[nearest]
    return np.asarray(posterior.memo["central draw"])


def values_at(quantity: Quantity, points: Array, draws: Mixed) -> Conditionals:
    """Return the conditionals at (m, d) coded points, on the scale of f."""
    functional = quantity.functional(points[:, None], np.ones(1))
    return quantity.conditionals(functional, np.arange(len(points)), draws)


class CentralSurface:
    """A quantity's conditional mean at the central draw, on the scale of f."""

    def __init__(self, quantity: Quantity) -> None:
        self.quantity = quantity
        posterior = values_at(quantity, quantity.posterior.data.X[:2], 1).posterior
        self.conditioned = posterior.without_latent().given_all(central_draw(quantity.posterior)[0])

    def conditional(self, points: Array) -> Conditional:
        """Return the whole conditional at (m, d) coded points."""
        return self.conditioned.conditional(self.quantity.functional(points[:, None], np.ones(1)))

    def __call__(self, points: Array) -> Array:
        """Return the mean there."""
        examples, index = distinct_rows(points)
        chunks = np.array_split(examples, 1 + len(examples) // _AT_ONCE)
        return np.concatenate([self.conditional(points[rows]).mean for rows in chunks])[index]


def in_units(quantity: Quantity, f: Array, thetas: Array) -> Array:
    """Take values of f, with a row for each of `thetas`, through any link that a quantity has."""
    if not quantity.is_past_link:
        return f
    model = quantity.posterior.model
    return np.asarray(model.family.link.inverse(f, model.given(thetas)))


def feature_sizes(quantity: Quantity) -> Array:
    """Return a distance along each of a quantity's columns over which it may change."""
    columns = [quantity.posterior.model.schema.columns[place] for place in quantity.places]
    spans = [column.span or 1.0 for column in columns]
    return np.minimum([quantity.detail(column.name) for column in columns], spans)
