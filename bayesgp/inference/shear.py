"""Coordinates in which a mean function's period is not tied to its phase.

Far from the origin of time, the data fix little but period and phase together: the posterior is a
very thin ridge, which a phase's logit also bends. Measuring the period from the ridge's crest makes
it straight and wide. That is a shear, whose Jacobian is one, so the density keeps its values.
"""

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.inference.density import Density
from bayesgp.inference.guide import Guide
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.signal_hints import SignalHints
from bayesgp.model.function import FunctionError
from bayesgp.model.signal import SignalAt

_THIN = 12.0
"""A ridge is sheared if it is this many times as long as it is wide."""
_ALIKE = 0.99
"""The correlation between the effects of two parameters that lie along a ridge."""


class ShearedPrior(Hyperprior):
    """The `plain` prior, with u[place] measured from `rates` · (the `others`' values − `home`)."""

    is_as_in_pymc = False

    def __init__(
        self, plain: Hyperprior, place: int, others: Indices, rates: Array, home: Array
    ) -> None:
        self.model, self.size = plain.model, plain.size
        self.centre, self.spread = plain.centre, plain.spread
        self._plain, self._place, self._partners = plain, place, others
        self._rates, self._home = rates, home

    def _crest(self, theta: Array) -> Array:
        return np.asarray((theta[:, self.model.free[self._partners]] - self._home) @ self._rates)

    def _as_plain(self, u: Array) -> Array:
        plain = u.copy()
        plain[:, self._place] += self._crest(self._plain.theta(u))
        return plain

    def theta(self, u: Array) -> Array:
        return self._plain.theta(self._as_plain(u))

    def unconstrained(self, theta: Array) -> Array:
        u = self._plain.unconstrained(theta)
        u[:, self._place] -= self._crest(theta)
        return u

    def log_density(self, u: Array) -> Array:
        return self._plain.log_density(self._as_plain(u))

    def slopes(self, u: Array) -> tuple[Array, Array]:
        """Return the plain prior's, at the same theta. `gradient` allows for the shear."""
        return self._plain.slopes(self._as_plain(u))

    def gradient(self, u: Array, by_theta: Array) -> Array:
        stretch, gradient = self.slopes(u)
        gradient += stretch * by_theta[:, self.model.free]
        along = stretch[:, self._partners] * self._rates
        gradient[:, self._partners] += gradient[:, self._place, None] * along
        return gradient

    def interval(self) -> Array:
        return self._plain.interval()

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        u = self._plain.draw(count, rng)
        u[:, self._place] -= self._crest(self._plain.theta(u))
        return u


def _has_twins(at: SignalAt) -> bool:
    """Say whether two parameters change the signal in nearly the same way. A search costs more."""
    theta = np.array(at.signal.typical)
    try:
        rows = at.jacobian(theta, at(theta), at.signal.free)
    except FunctionError:
        return False
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    return bool((np.abs(np.triu(rows @ rows.T, 1)) > _ALIKE).any())


def sheared(prior: Hyperprior, likelihood: Likelihood) -> Hyperprior:
    """Return the prior in coordinates that straighten the best fit's ridge, if it has one."""
    if likelihood.signal_at is None or not _has_twins(likelihood.signal_at):
        return prior
    with np.errstate(all="ignore"):
        guide = Guide(Density(prior, likelihood))
        hints = SignalHints(guide)
        combed = [comb.place for comb in hints.combs]
    if (best := hints.best) is None or not combed:
        return prior
    own = best.precision.diagonal()
    stretch = prior.slopes(guide.centre[None])[0][0, : len(own)]
    place = int((own * (stretch * prior.spread[: len(own)]) ** 2).argmax())
    others = np.delete(np.arange(len(own)), place)
    correlations = best.precision[place, others] / np.sqrt(own[place] * own[others])
    others = others[np.abs(correlations) > _ALIKE]
    if best.sds[place] ** 2 * own[place] < _THIN**2 or place not in combed or not len(others):
        return prior
    rates = -best.precision[place, others] / (own[place] * stretch[place])
    return ShearedPrior(prior, place, others, rates, best.values[others])
