"""A mixture of Student-t distributions, from which chains take independent proposals."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.sampling.hints import Ridge


@dataclass(frozen=True, eq=False)
class Component:
    """centre + t @ root for a spherical Student-t; along a ridge, in straightened coordinates."""

    centre: Array
    root: Array
    ridge: Ridge | None = field(default=None, kw_only=True)

    def distance(self, v: Array) -> float:
        """Return how many sds from the centre the point `v` is."""
        return float(np.linalg.norm(np.linalg.solve(self.root.T, v - self.centre)))


def straighten(u: Array, ridge: Ridge | None) -> Array:
    """Replace signal and noise by their log ratio and their log total. The Jacobian is |power|."""
    if ridge is None:
        return u
    signal, noise, v = u[:, ridge.signal], ridge.power * u[:, ridge.noise], u.copy()
    v[:, ridge.signal], v[:, ridge.noise] = signal - noise, np.logaddexp(2 * signal, 2 * noise) / 2
    return v


def bend(v: Array, ridge: Ridge | None) -> Array:
    """Undo `straighten`."""
    if ridge is None:
        return v
    ratio, u = v[:, ridge.signal], v.copy()
    noise = v[:, ridge.noise] - np.logaddexp(0, 2 * ratio) / 2
    u[:, ridge.signal], u[:, ridge.noise] = noise + ratio, noise / ridge.power
    return u


class Mixture:
    """Components with weights proportional to `weights`."""

    def __init__(self, components: list[Component], weights: Array) -> None:
        self.components, self.weights = components, weights / weights.sum()
        self._centres = np.array([c.centre for c in components])[:, None]
        self._inverses = np.linalg.inv([c.root for c in components])
        self._bent = [k for k, component in enumerate(components) if component.ridge]
        d = self.dimension = self._centres.shape[-1]
        # Tails as heavy in many dimensions as in few would miss the typical set.
        nu = self.freedom = 3.0 + d
        normaliser = (
            math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        )
        jacobians = [abs(c.ridge.power) if c.ridge else 1.0 for c in components]
        volumes = np.linalg.slogdet(self._inverses).logabsdet
        self._constants = (normaliser + volumes + np.log(self.weights * jacobians))[:, None]

    def weighted_log_densities(self, u: Array) -> Array:
        """Return log(weight × density) for each component and each row of `u`."""
        offsets = u - self._centres
        for k in self._bent:
            offsets[k] = straighten(u, self.components[k].ridge) - self._centres[k]
        z = offsets @ self._inverses
        falloff = np.log1p(np.vecdot(z, z) / self.freedom)
        return np.asarray(self._constants - (self.freedom + self.dimension) / 2 * falloff)

    def log_density(self, u: Array) -> Array:
        """Return the whole mixture's log density."""
        return np.asarray(np.logaddexp.reduce(self.weighted_log_densities(u)))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        u = rng.standard_normal((count, self.dimension))
        u /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        return self.placed(u, rng.choice(len(self.weights), count, p=self.weights))

    def placed(self, u: Array, chosen: Indices) -> Array:
        """Move each standard Student-t point `u`, in place, to its `chosen` component."""
        for k in np.unique(chosen):
            component = self.components[k]
            u[chosen == k] = bend(
                component.centre + u[chosen == k] @ component.root, component.ridge
            )
        return u

    def refit(self, u: Array, weights: Array) -> tuple[list[Component], Array]:
        """Move each component towards its share of weighted points. Also return those shares."""
        densities = self.weighted_log_densities(u)
        shares = weights * np.exp(densities - np.logaddexp.reduce(densities)) + 1e-100
        components = []
        for component, share in zip(
            self.components, shares / shares.sum(axis=1)[:, None], strict=True
        ):
            effective = 1 / (share @ share) - 1
            trust = effective / (effective + 2 * self.dimension + self.dimension**2)
            v = straighten(u, component.ridge)
            centre = (1 - trust) * component.centre + trust * share @ v
            covariance = trust * ((v - centre).T * share) @ (v - centre)
            covariance += (1 - trust) * component.root.T @ component.root
            components.append(replace(component, centre=centre, root=upper_root(covariance)))
        return components, shares.sum(axis=1) / shares.sum()


def upper_root(covariance: Array) -> Array:
    """Return R with RᵀR = covariance, which rounding may have left just short of definite."""
    return np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()), upper=True)
