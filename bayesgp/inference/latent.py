"""The exact posterior of f for one theta, as a function of white noise.

    p(θ, f | y) ∝ p(θ) · N(z | 0, C) · q(f | θ) · r(f),    r(f) = Π p(y | f) / N(z | f, N)

holds for any pseudo-data z with noise N, where q is the Gaussian regression on them. A draw of q
is t − N·P(t − f₀), for a prior draw f₀ and t ~ N(z, N), so it is linear in white noise ε.
"""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.pseudo_data import PseudoData


@dataclass(frozen=True)
class Latent:
    """White noise, and what it gives: f less its mean under q, P(t − z − f₀), and log r."""

    white: Array
    departure: Array
    pull: Array
    log_ratio: float


class Field:
    """q and r at the sites, for one theta.

    ε has a part for t, then one for the solver's terms, and then the coefficients of the mean and
    of each linear term, interleaved. How many of those are used can depend on theta.
    """

    def __init__(
        self, likelihood: Likelihood, theta: Array, data: PseudoData | None = None
    ) -> None:
        self.likelihood, self._given = likelihood, likelihood.given(theta)
        self.conditioned = conditioned = likelihood.condition(theta, data)
        self._root, self._H = likelihood.solver.prior_root(theta), conditioned.vectors[:-1]
        self._noise, self._sd = conditioned.sites.noise, np.sqrt(conditioned.sites.noise)
        self.mean = likelihood.offset + conditioned.sites.z - self._noise * conditioned.alpha

        n, linear = len(self.mean), likelihood.linear
        ranks = [linear.mean.size, *(term.factors[0].rank(theta) for term in linear.terms)]
        self._own, start = slice(n, n + self._root.size), n + self._root.size
        self._linear = np.concatenate(
            [start + place + len(ranks) * np.arange(rank) for place, rank in enumerate(ranks)]
        )
        self.size = start + len(ranks) * max(ranks)

        data, replicates, y = conditioned.data, likelihood.replicates, likelihood.cell_y
        self._cells = replicates.site_of_cell if len(y) > n else slice(None)
        self._z = data.means + likelihood.offset[self._cells]
        constants = likelihood.model.family.log_constant(y, self._given)
        normalisers = np.log(2 * np.pi * data.noise) / 2
        self._constant = replicates.counts @ (constants + normalisers) - data.log_ratio

    def latent(self, white: Array) -> Latent:
        """Return the f that `white` stands for. It must have at least `size` entries."""
        departure, pull = self._apply(white)
        return Latent(white, departure, pull, self._log_ratio(departure))

    def coefficients(self, latent: Latent) -> Array:
        """Return the mean's coefficients that go with this f, in the data's units."""
        mean = self.likelihood.model.mean
        own = slice(mean.size)
        b = self.conditioned.b.mean[own] + latent.white[self._linear[own]]
        return mean.coefficients(b + self._H[own] @ latent.pull + self.likelihood.shift)

    def _apply(self, white: Array) -> tuple[Array, Array]:
        t = self._sd * white[: len(self._sd)]
        prior = self._root.apply(white[self._own]) + white[self._linear] @ self._H
        pull = self.conditioned.solve(t - prior)
        return t - self._noise * pull, pull

    def _log_ratio(self, departure: Array) -> float:
        likelihood, f = self.likelihood, (self.mean + departure)[self._cells]
        each = likelihood.model.family.log_kernel(likelihood.cell_y, f, self._given)
        each = each + (f - self._z) ** 2 / (2 * self.conditioned.noise)
        value = likelihood.replicates.counts @ each + self._constant
        return float(value) if np.isfinite(value) else -np.inf

    def _force(self, departure: Array) -> Array:
        """Return the gradient of log r in f."""
        likelihood, f = self.likelihood, (self.mean + departure)[self._cells]
        each = likelihood.model.family.slope(likelihood.cell_y, f, self._given)
        each = (each + (f - self._z) / self.conditioned.noise) * likelihood.replicates.counts
        return each if isinstance(self._cells, slice) else np.bincount(self._cells, each)

    def move(
        self, latent: Latent, angle: float, kicks: int, rng: np.random.Generator
    ) -> tuple[Latent, float]:
        """Make a Hamiltonian move in ε. Return the new state and the chance of accepting it.

        Under q alone the flow is a rotation, which is exact. Evenly spaced kicks by the gradient
        of log r add the rest. Only f is followed, at one solve a kick: with A the map from ε to
        f, a kick adds Aᵀg to ε's momentum and AAᵀg = N(g − PNg) to f's, and leaves `pull` alone.
        """
        momentum, step = rng.standard_normal(len(latent.white)), angle / kicks
        velocity, pull = self._apply(momentum)
        state, turn = latent.departure + 1j * velocity, np.exp(-0.5j * step)
        impulses, energy = np.zeros((2, len(velocity))), 0.0
        for kick in range(kicks):
            state *= turn
            force = step * self._force(state.real)
            solved = self.conditioned.solve(self._noise * force)
            change = self._noise * (force - solved)
            energy += force @ (state.imag + change / 2)
            state.imag += change
            state *= turn
            impulses += np.sin(angle - (kick + 0.5) * step) * np.array([change, solved])
        log_ratio = self._log_ratio(state.real)
        gain = log_ratio - latent.log_ratio - energy
        chance = float(np.exp(min(gain, 0))) if np.isfinite(gain) else 0.0
        if rng.random() >= chance:
            return latent, chance
        cos, sin = np.cos(angle), np.sin(angle)
        white = cos * latent.white + sin * momentum
        white[: len(velocity)] += impulses[0] / self._sd
        white[self._own] += self._root.transpose(impulses[1])
        white[self._linear] += self._H @ impulses[1]
        return Latent(white, state.real.copy(), cos * latent.pull + sin * pull, log_ratio), chance
