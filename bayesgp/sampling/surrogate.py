"""A cheap stand-in for the log density, which steers proposals but never judges them.

It is a normal version of the prior, plus a small network for the likelihood. Away from its
training points the network's force levels off, so the stand-in's tails are not too light:
a chain would stick wherever they were.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.sampling.mixture import Component
from bayesgp.sampling.network import Network, fit_network

TRAJECTORY = (1.3, 2.4)
"""Lengths either side of π/2, after which a standard normal has forgotten where it started."""


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The stand-in in whitened coordinates z, where u = centre + z @ root.

    The prior's gradient there is `pull` − z @ `stiffness`. Trajectories take steps of `step`.
    """

    centre: Array
    root: Array
    pull: Array
    stiffness: Array
    network: Network
    step: float = 0.35

    @classmethod
    def fit(
        cls,
        prior: Component,
        shape: Component,
        u: Array,
        gradients: Array,
        rng: np.random.Generator,
    ) -> Self:
        """Fit to exact gradients at the points `u`, whitened by `shape`."""
        z = np.linalg.solve(shape.root.T, (u - shape.centre).T).T
        relative = np.linalg.solve(prior.root.T, shape.root.T).T
        pull = relative @ np.linalg.solve(prior.root.T, prior.centre - shape.centre)
        stiffness, whitened = relative @ relative.T, gradients @ shape.root.T
        axes = shape.root / np.linalg.norm(shape.root, axis=0)
        network = fit_network(z, whitened - pull + z @ stiffness, whitened + z, axes, rng)
        return cls(shape.centre, shape.root, pull, stiffness, network)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.root)

    @cached_property
    def _integrator(self) -> tuple[Array, Array, Array]:
        """Matrices for one step on the state (z, momentum, 1).

        A standard normal's flow is solved exactly, as a rotation, for half a step either side of
        a kick from the rest of the force. Like leapfrog this is reversible and keeps volume.
        """
        d, network = len(self.centre), self.network
        cos, sin = np.cos(self.step / 2), np.sin(self.step / 2)
        half, linear = np.eye(2 * d + 1), np.eye(2 * d + 1)
        half[:-1, :-1] = np.kron([[cos, -sin], [sin, cos]], np.eye(d))
        linear[:d, d:-1] = self.step * (np.eye(d) - self.stiffness)
        linear[-1, d:-1] = self.step * (self.pull + network.tilt)
        read = half[:, :d] @ network.directions + np.outer(half[:, -1], network.offsets)
        kick = self.step * (network.directions * network.weights).T @ half[d:-1]
        return half @ linear @ half, read, kick

    def steps(self, length: float) -> int:
        """Return the number of steps in a trajectory of this length."""
        return round(length / self.step)

    def glide(self, u: Array, momentum: Array, steps: int) -> tuple[Array, Array]:
        """Follow the Hamiltonian flow from each row. Return the end positions and momenta."""
        d, (linear, read, kick) = len(self.centre), self._integrator
        state = np.ones((len(u), 2 * d + 1))
        state[:, :d], state[:, d:-1] = (u - self.centre) @ self._inverse, momentum
        for _ in range(steps):
            state = state.dot(linear) + np.tanh(state.dot(read)).dot(kick)
        return self.centre + state[:, :d] @ self.root, state[:, d:-1]

    def log_density(self, u: Array) -> Array:
        """Return the stand-in's own log density, up to a constant."""
        z = (u - self.centre) @ self._inverse
        return np.asarray(self.network.value(z) + np.vecdot(z, self.pull - z @ self.stiffness / 2))
