"""Training a surrogate for one hill of the density, by testing it wherever it leads."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayesgp.arrays import Array
from bayesgp.sampling.crowd import Pen
from bayesgp.sampling.mixture import Component, Mixture, upper_root
from bayesgp.sampling.modes import Mode
from bayesgp.sampling.moves import Walkers
from bayesgp.sampling.surrogate import Surrogate
from bayesgp.sampling.target import Target

_GOOD, _WEARINESS = 0.92, 0.02
"""The acceptance that ends the training. Each round gains less than the last, so less will do."""
MOST_ROUNDS = 8
_PROBE_DISTANCES = (3.0, 5.0, 8.0, 13.0, 20.0)
_PROBE_DROP = 9.0
_REACH, _GLIDES = 2.0, 4
"""How many sds beyond the known points a round explores, and by how many glides."""
_STEEPEST = 1e12
"""A point this far up a wall teaches nothing, and its gradient would overflow when squared."""


def prior_shape(target: Target) -> Component:
    """Return a component as wide as the prior."""
    return Component(target.centre, np.diag(target.spread))


class Hill:
    """Modes with no deep valley between them, and every exact gradient seen around them.

    After `train`, `surrogate` describes the hill, `shape` is its mean and covariance, and
    `walkers` are spread over it. `acceptance` is how well their last moves were foreseen.
    """

    surrogate: Surrogate
    acceptance = 0.0

    def __init__(self, target: Target, modes: list[Mode], rng: np.random.Generator) -> None:
        self.target, self.rng, self.summit = target, rng, modes[0]
        weights = softmax([mode.log_mass for mode in modes])
        centres = np.array([mode.centre for mode in modes])
        centre, d = weights @ centres, centres.shape[1]
        within = np.tensordot(weights, [mode.root.T @ mode.root for mode in modes], 1)
        between = ((centres - centre).T * weights) @ (centres - centre)
        self.shape = Component(centre, upper_root(within + between))
        self._points, self._gradients, self._plausible = np.empty((3, 0, d))
        self._lowest = self.summit.value - 1.5 * d - 8

        u = Mixture(list(modes), weights).draw(16 + 3 * d, rng)
        values = self.observe(u)
        # The normal approximation may put a point far up a wall. Start that walker on the summit.
        sound = values > self._lowest
        self.walkers = Walkers(
            np.where(sound[:, None], u, centres[0]), np.where(sound, values, self.summit.value)
        )
        self.include(self._plateaus())

    def pen(self, sds: float, heat: float) -> Pen:
        """Return the surrogate, up to so many sds beyond where the density is known to be high."""
        margin, known = sds * np.linalg.norm(self.shape.root, axis=0), self._plausible
        return Pen(self.surrogate, known.min(axis=0) - margin, known.max(axis=0) + margin, heat)

    def observe(self, u: Array) -> Array:
        """Add the gradients at `u` to the training set, and return the values."""
        values, gradients = self.target.gradients(u)
        known = np.isfinite(values) & (np.abs(gradients * self.target.spread) < _STEEPEST).all(
            axis=1
        )
        self._points = np.vstack([self._points, u[known]])
        self._gradients = np.vstack([self._gradients, gradients[known]])
        self._plausible = np.vstack([self._plausible, u[values > self._lowest], self.summit.centre])
        return values

    def include(self, u: Array) -> None:
        """Add walkers at `u`, so that training explores around them."""
        if len(u):
            values = np.concatenate([self.walkers.value, self.observe(u)])
            self.walkers = Walkers(np.vstack([self.walkers.u, u]), values)

    def _plateaus(self) -> Array:
        """Follow each parameter outwards while the density stays high, as when a term turns off."""
        covariance = self.summit.root.T @ self.summit.root
        rays = covariance / np.sqrt(covariance.diagonal())[:, None]
        rays, found = np.vstack([rays, -rays]), [np.empty((0, len(rays)))]
        for distance in _PROBE_DISTANCES:
            u = self.summit.centre + distance * rays
            drop = self.summit.value - self.target.values(u)
            found.append(u[drop < min(_PROBE_DROP, distance**2 / 3)])
            if not len(rays := rays[drop < _PROBE_DROP]):
                break
        return np.vstack(found)

    def train(self, rounds: int, tick: Callable[[], object]) -> None:
        """Alternate between fitting the surrogate and moving the walkers with it."""
        # Hot walkers reach the tails that thousands of draws will visit and a few dozen would not.
        temperature = 1 + 1.3 / np.sqrt(len(self.target.centre))
        for finished in range(rounds + 1):
            prior = prior_shape(self.target)
            seen = self._points, self._gradients
            self.surrogate = Surrogate.fit(prior, self.shape, *seen, self.rng)
            self.surrogate, self.shape = self.pen(0, 1).explore(self.walkers.u, self.rng)
            if finished == rounds or (
                finished > 1 and self.acceptance > _GOOD - _WEARINESS * finished
            ):
                return
            pen = self.pen(_REACH, temperature)
            before = pen.log_density(self.walkers.u)
            scouts = Walkers(self.walkers.u, before)
            for _ in range(_GLIDES):
                pen.glide(scouts, self.rng)
            values = self.observe(scouts.u)
            change = (values - self.walkers.value) / temperature - scouts.value + before
            log_ratio = np.fmax(change, -np.inf)
            self.walkers.consider(scouts.u, values, log_ratio, self.rng)
            self.acceptance = float(np.exp(-np.abs(log_ratio) * temperature / 2).mean())
            tick()
