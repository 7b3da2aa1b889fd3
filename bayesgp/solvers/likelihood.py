"""p(y | X, theta) with F and the mean integrated out, for one data set and many thetas."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.resolved import Model
from bayesgp.solvers.choice import choose_solver
from bayesgp.solvers.conditioned import Conditioned, log_density
from bayesgp.solvers.cores import parallel_map
from bayesgp.solvers.linear import integrate_out
from bayesgp.solvers.replicates import Replicates

_BATCH_ENTRIES = 1 << 21


class Likelihood:
    """A model's likelihood at inputs `X` (n, d) and responses `y` (n,)."""

    def __init__(self, model: Model, X: Array, y: Array, solver: str, cores: int = 1) -> None:
        self.model, self.X, self.cores = model, X, cores
        self.replicates = Replicates(X, model.function_places)
        self.noise = model.noise_at(self.replicates.cells)
        self.design = model.mean.design(self.replicates.sites).T
        self.solver = choose_solver(solver, model, self.replicates.sites, cores)
        self._observe(y)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.model, self.X, self.y, self.solver.name, self.cores)

    def _observe(self, y: Array) -> None:
        # Taking out the least-squares fit, and moving b's prior mean to match, changes nothing
        # but keeps the Woodbury identity from cancelling when the mean explains nearly all of y.
        H = self.design.T[self.replicates.site_of_row]
        self.y, centred = y, y - self.model.mean.centre
        self.shift = np.linalg.solve(H.T @ H + 1e-9 * np.diag((H * H).sum(axis=0)), centred @ H)
        self.z = centred - H @ self.shift
        self.cell_means, self.cell_squares = self.replicates.summarise(self.z)
        self._grams: dict[bytes, Array] = {}

    def observing(self, y: Array) -> Self:
        """Return the likelihood of other responses at the same inputs, sharing the solver."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._observe(y)
        return other

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], work: float = 1) -> list[R]:
        """Apply a function that costs about `work` factorisations to each item, on all cores."""
        return parallel_map(function, items, self.cores, work * self.solver.seconds)

    def vectors(self, z: Array) -> Array:
        """Stack what the solver is asked about: the linear terms' columns, then `z`."""
        return np.concatenate([self.design, z[None]])

    def condition(self, theta: Array, noise: Array | None = None) -> Conditioned:
        """Factorise for one theta. `noise` replaces the model's own noise variance."""
        return Conditioned(self, theta, self.noise.floored(theta) if noise is None else noise)

    def values(self, thetas: Array) -> Array:
        """Return the log likelihood of each row of `thetas`; −∞ where it cannot be computed."""
        step = max(self.cores, _BATCH_ENTRIES // len(self.cell_means))
        if len(thetas) > step:
            return np.concatenate(
                list(map(self.values, np.split(thetas, range(step, len(thetas), step))))
            )
        noise = self.noise.floored(thetas)
        collapsed = self.replicates.collapse(self.cell_means, self.cell_squares, noise)
        size = len(self.design) + 1
        log_determinants, grams = np.full(len(thetas), np.inf), np.zeros((len(thetas), size, size))
        shared = self.vectors(collapsed.z) if collapsed.z.ndim == 1 else None

        def factorise(i: int) -> None:
            R = self.vectors(collapsed.z[i]) if shared is None else shared
            try:
                factorisation = self.solver.factorise(thetas[i], collapsed.noise[i], R)
            except np.linalg.LinAlgError:
                return
            log_determinants[i], grams[i] = factorisation.log_determinant, factorisation.gram
            self._grams[thetas[i].tobytes()] = factorisation.gram

        self.map(factorise, range(len(thetas)))
        values = log_density(log_determinants, integrate_out(grams, -self.shift), collapsed)
        return np.where(np.isfinite(values), values, -np.inf)

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """Return the log likelihood and its gradient; −∞ and zeros where there is none."""
        try:
            conditioned = self.condition(theta)
            value, gradient = conditioned.log_likelihood, conditioned.gradient()
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros_like(theta)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return value, gradient
        return -np.inf, np.zeros_like(theta)

    def draw_coefficients(self, thetas: Array, rng: np.random.Generator | None) -> Array:
        """Draw the mean's coefficients given y and each theta, in the data's units.

        Without `rng`, return their means. A theta that `values` has seen is not factorised again.
        """
        keys = [theta.tobytes() for theta in thetas]
        if unseen := [i for i, key in enumerate(keys) if key not in self._grams]:
            self.values(np.unique(thetas[unseen], axis=0))
        if not all(key in self._grams for key in keys):
            raise InputError(
                "The covariance cannot be factorised at these parameter values. Check that they "
                "are positive and in the data's units, or allow more noise."
            )
        b = integrate_out(np.array([self._grams[key] for key in keys]), -self.shift)
        draws = b.mean + self.shift
        if rng is not None:
            draws += np.vecmat(rng.standard_normal(b.mean.shape), b.root())
        means, sds = self.model.mean.prior
        return np.asarray(means + sds * draws)

    def simulate(self, theta: Array, rng: np.random.Generator, *, noisy: bool = True) -> Array:
        """Draw y, or without noise f, at the training inputs from the model given theta."""
        mean = self.model.mean.centre + rng.standard_normal(len(self.design)) @ self.design
        f = (mean + self.solver.simulate(theta, rng))[self.replicates.site_of_row]
        if not noisy:
            return np.asarray(f)
        noise = np.broadcast_to(self.noise.floored(theta), self.cell_means.shape)
        return rng.normal(f, np.sqrt(noise)[self.replicates.cell_of_row])
