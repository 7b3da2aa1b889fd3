"""The marginal PyMC model's log density, evaluated in batches without building its graph."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood


class Density:
    """log p(u) + log p(y | theta(u)): the same function as the PyMC model's `logp`."""

    def __init__(self, prior: Hyperprior, likelihood: Likelihood) -> None:
        self.prior, self.likelihood = prior, likelihood
        self.centre, self.spread = prior.centre, prior.spread

    def values(self, u: Array) -> Array:
        """Return the log density at each row of `u`."""
        values = self.prior.log_density(u) + self.log_likelihoods(self.prior.theta(u))
        return np.fmax(values, -np.inf)

    def gradients(self, u: Array) -> tuple[Array, Array]:
        """Return the log density and its gradient at each row of `u`, well enough to steer by."""
        results = self.likelihood.map(self.value_and_gradient, list(self.prior.theta(u)), 3)
        values, by_theta = map(np.array, zip(*results, strict=True))
        gradients = self.prior.gradient(u, by_theta)
        return np.fmax(values + self.prior.log_density(u), -np.inf), gradients

    def log_likelihoods(self, thetas: Array) -> Array:
        """Return the likelihood's part of `values`."""
        return self.likelihood.values(thetas)

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """Return the likelihood's part of `gradients`, at one theta."""
        return self.likelihood.value_and_gradient(theta, rough=True)
