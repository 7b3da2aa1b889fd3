"""The density of theta under a family's Gaussian stand-in."""

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import Interpolated
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.propagation import ROUGHLY, settled
from bayesgp.inference.pseudo_data import Cavities
from bayesgp.sampling.modes import NEGLIGIBLE

_NEAR = 4.0
"""In sds beyond the typical distance from a mode."""


class SettledDensity(Density):
    """With the cavities settled anew at each point, at about ten times the cost."""

    def __init__(self, prior: Hyperprior, likelihood: Likelihood, tolerance: float = 0.02) -> None:
        super().__init__(prior, likelihood)
        self._tolerance = tolerance

    def values(self, u: Array) -> Array:
        return self._each(u, gradient=False)[0]

    def gradients(self, u: Array) -> tuple[Array, Array]:
        return self._each(u, gradient=True)

    def _each(self, u: Array, gradient: bool) -> tuple[Array, Array]:
        def one(row: Array) -> tuple[Array, Array]:
            theta = self.prior.theta(row)[0]
            try:
                there = Density(self.prior, settled(self.likelihood, theta, self._tolerance))
            except np.linalg.LinAlgError:
                return np.array([-np.inf]), 0 * row
            return there.gradients(row) if gradient else (there.values(row), 0 * row)

        values, gradients = zip(*self.likelihood.map(one, list(u[:, None]), 0.7), strict=True)
        return np.concatenate(values), np.concatenate(gradients)


class AnchoredDensity(Density):
    """With linear cavities, which are only to be believed near their anchors.

    Elsewhere they can invent a mode, so a value that would matter is found with settled ones.
    """

    def __init__(self, prior: Hyperprior, likelihood: Likelihood, cavities: Cavities) -> None:
        super().__init__(prior, likelihood)
        self._cavities, self._settled = cavities, SettledDensity(prior, likelihood, ROUGHLY)
        anchors = prior.unconstrained(cavities.anchors(prior.model))
        self._least = super().values(anchors).max() - NEGLIGIBLE

    def _doubtful(self, u: Array, values: Array) -> Mask:
        x = self._cavities.whitened(self.prior.model, self.prior.theta(u))
        far = np.linalg.norm(x, axis=-1).min(axis=-1) > _NEAR + np.sqrt(u.shape[1])
        return np.asarray(far & (values > self._least))

    def values(self, u: Array) -> Array:
        values = super().values(u)
        if (doubtful := self._doubtful(u, values)).any():
            values[doubtful] = self._settled.values(u[doubtful])
        return values

    def gradients(self, u: Array) -> tuple[Array, Array]:
        values, gradients = super().gradients(u)
        if (doubtful := self._doubtful(u, values)).any():
            values[doubtful], gradients[doubtful] = self._settled.gradients(u[doubtful])
        return values, gradients


def density_of(prior: Hyperprior, likelihood: Likelihood) -> Density:
    """Return the density to search and to sample, for any family."""
    cavities = likelihood.cavities
    if cavities is None or cavities.is_frozen or isinstance(likelihood, Interpolated):
        return Density(prior, likelihood)
    return AnchoredDensity(prior, likelihood, cavities)
