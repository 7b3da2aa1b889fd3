"""Any family's observations, restated for one theta as a Gaussian regression.

With normal noise that is exact. Otherwise each observation's likelihood is replaced by a normal
one that has the same effect on f's mean and variance (expectation propagation). What the other
observations say about f there is called the cavity.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.families import Marginals
from bayesgp.model.model import Model

_LEAST_PRECISION = 1e-5
"""Relative to that of the cavity and one observation. Less would only lose digits."""
_TRUSTED = 4.0
"""Cavities follow theta for about this many posterior sds, and then level off."""


class PseudoData(NamedTuple):
    """Observations `z` of f less the likelihood's `offset`, with `noise` in each cell.

    `means` and `squares` summarise z in each cell. Adding `log_ratios` to the log densities of z
    gives those of y, and `log_ratio` is their sum over the rows. `z[rows]` and `log_ratios[rows]`
    have an entry for each row.
    """

    z: Array
    means: Array
    squares: Array
    noise: Array
    log_ratios: Array
    log_ratio: Array | float
    rows: Indices | slice


class Match(NamedTuple):
    """Normal likelihoods N(z | f, noise) times exp(`log_ratios`), and the `mean` that they give."""

    z: Array
    noise: Array
    log_ratios: Array
    mean: Array


def matched(cavities: Marginals, y: Array, nodes: int, floor: Array) -> Match:
    """Replace each observation's likelihood by a normal one, with a noise of at least `floor`."""
    tilted = cavities.tilted(y, nodes)
    widest = (cavities.variance + cavities.family.guess(y, cavities.given)[1]) / _LEAST_PRECISION
    noise = np.maximum(1 / np.maximum(tilted.precision, 1 / widest), floor)
    z, total = tilted.mean + tilted.slope * noise, cavities.variance + noise
    deviance = (z - cavities.mean) ** 2 / total + np.log(2 * np.pi * total)
    return Match(z, noise, tilted.log_mass + deviance / 2, tilted.mean)


@dataclass(frozen=True, eq=False)
class Cavities:
    """Each cell's cavity as a fixed function of theta, which the exact sampler needs it to be.

    Attributes
    ----------
    table
        (anchors, 1 + d, 2, cells): the cavities' means and log variances at each anchor, then
        their slopes along the d whitened coordinates. With d = 0 they are frozen.
    centres, whitening
        (anchors, parameters) and (anchors, parameters, d): where each anchor is, on the scale of
        `coordinates`, and the map from there to the whitened coordinates.
    nodes
        How many nodes integrate over a cavity.
    sweeps
        How many updates follow at each theta, for when no exact sampler corrects the stand-in.
    """

    table: Array
    centres: Array
    whitening: Array
    nodes: int
    sweeps: int = 0

    @classmethod
    def frozen(cls, mean: Array, variance: Array, nodes: int = 32) -> "Cavities":
        """Return cavities that are the same for every theta."""
        table = np.array([[[mean, np.log(variance)]]])
        return cls(table, np.empty((1, 0)), np.empty((1, 0, 0)), nodes)

    @property
    def is_frozen(self) -> bool:
        """Whether they do not depend on theta."""
        return bool(self.table.shape[1] == 1)

    def anchors(self, model: Model) -> Array:
        """Return theta at each anchor."""
        return thetas_at(model, self.centres)

    def tabulating(self, model: Model, values: Callable[[Array], Array]) -> "Cavities":
        """Return planes through `values`, (2, cells), at each anchor and one sd either side."""
        tables = []
        for centre, steps in zip(self.centres, np.linalg.pinv(self.whitening), strict=True):
            thetas = thetas_at(model, np.vstack([centre, centre + steps, centre - steps]))
            tables.append(planes(np.array(list(map(values, thetas)))))
        return replace(self, table=np.array(tables))

    def whitened(self, model: Model, theta: Array) -> Array:
        """Return where theta (..., size) is from each anchor, in sds: (..., anchors, d)."""
        offsets = coordinates(model, theta)[..., None, :] - self.centres
        return np.asarray(np.vecmat(offsets, self.whitening))

    def at(self, model: Model, theta: Array) -> tuple[Array, Array]:
        """Return the means and variances, from the nearest anchor."""
        if self.is_frozen:
            return self.table[0, 0, 0], np.exp(self.table[0, 0, 1])
        x = self.whitened(model, theta)
        nearest = np.vecdot(x, x).argmin()
        table = self.table[nearest]
        change = levelled(x[nearest]) @ table[1:].reshape(len(table) - 1, -1)
        mean, log_variance = table[0] + change.reshape(2, -1)
        return mean, np.exp(log_variance)


def coordinates(model: Model, theta: Array) -> Array:
    """Return the free parameters, with the positive ones as logarithms."""
    values = theta[..., model.free]
    return np.asarray(np.log(values, out=values, where=~model.signed[model.free]))


def thetas_at(model: Model, points: Array) -> Array:
    """Invert `coordinates`, for each row."""
    thetas = np.tile(model.fixed, (len(points), 1))
    thetas[:, model.free] = np.exp(points, out=points.copy(), where=~model.signed[model.free])
    return thetas


def planes(values: Array) -> Array:
    """Return an anchor's table, from values at it, then one sd up each direction, then down."""
    up, down = np.split(values[1:], 2)
    return np.concatenate([values[:1], (up - down) / (2 * levelled(np.ones(1)))])


def levelled(x: Array) -> Array:
    """Hold whitened coordinates within the range where a straight line can be trusted."""
    return _TRUSTED * np.tanh(x / _TRUSTED)
