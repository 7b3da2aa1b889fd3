"""p(y | X, theta) with F and the mean integrated out, for one data set and many thetas."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.inference.conditioned import Conditioned, log_density
from bayesgp.inference.differences import gradient_by_differences
from bayesgp.inference.reduction import ReducedLikelihood
from bayesgp.runtime.cores import parallel_map
from bayesgp.solvers.choice import CAP_REMEDY
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.linear import covariance_root, integrate_out

_BATCH_ENTRIES = 1 << 22


class Likelihood(ReducedLikelihood):
    """A model's likelihood at inputs `X` (n, d) and responses `y` (n,)."""

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.model, self.X, self.y, self.grain or self.solver.name, self.cores)

    def _observe(self, y: Array) -> None:
        super()._observe(y)
        self._coefficients: dict[bytes, tuple[Array, Array]] = {}

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], work: float = 1) -> list[R]:
        """Apply a function that costs about `work` factorisations to each item, on all cores."""
        solver = self.solver
        return parallel_map(
            function, items, self.cores, work * solver.seconds, solver.splits_across_threads
        )

    def condition(self, theta: Array, noise: Array | None = None) -> Conditioned:
        """Factorise for one theta. `noise` replaces the model's own noise variance."""
        return Conditioned(self, theta, noise)

    def value(self, theta: Array) -> float:
        """Return the log likelihood; −∞ where it cannot be computed."""
        try:
            conditioned = self.condition(theta)
            self._coefficients[theta.tobytes()] = conditioned.b.leading(self.model.mean.size)
        except np.linalg.LinAlgError:
            return -np.inf
        return value if np.isfinite(value := conditioned.log_likelihood) else -np.inf

    def values(self, thetas: Array) -> Array:
        """Return `value` for each row of `thetas`.

        On small data Python's overhead rivals the factorisation, so all the rest is one batch.
        """
        if self.linear.terms or len(thetas) * len(self.cell_means) > _BATCH_ENTRIES:
            return np.array(self.map(self.value, list(thetas)))
        noise = self.noise.floored(thetas)
        collapsed = self.collapsed(noise)
        size = self.model.mean.size + 1
        log_determinants, grams = np.full(len(thetas), np.inf), np.zeros((len(thetas), size, size))

        def factorise(i: int) -> None:
            R = self.vectors(thetas[i], collapsed.z if collapsed.z.ndim == 1 else collapsed.z[i])
            try:
                factorisation = self.solver.factorise(thetas[i], collapsed.noise[i], R)
            except np.linalg.LinAlgError:
                return
            log_determinants[i], grams[i] = factorisation.log_determinant, factorisation.gram

        self.map(factorise, range(len(thetas)))
        try:
            b = integrate_out(grams, -self.shift)
        except np.linalg.LinAlgError:  # One wild theta must not spoil the others.
            return np.array(list(map(self.value, thetas)))
        values = log_density(log_determinants, b, collapsed)
        known = np.isfinite(values)
        for i in known.nonzero()[0]:
            self._coefficients[thetas[i].tobytes()] = b.mean[i], b.precision[i]
        return np.where(known, values, -np.inf)

    def value_and_gradient(self, theta: Array, *, rough: bool = False) -> tuple[float, Array]:
        """Return the log likelihood and its gradient; −∞ and zeros where there is none.

        A `rough` gradient is cheaper, and good enough to steer a sampler by.
        """
        try:
            conditioned = self.condition(theta)
            value = conditioned.log_likelihood
            gradient = (
                conditioned.gradient()
                if isinstance(self.solver, Dense)
                else gradient_by_differences(conditioned, rough=rough)
            )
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
        if unseen := [i for i, key in enumerate(keys) if key not in self._coefficients]:
            self.values(np.unique(thetas[unseen], axis=0))
        if not all(key in self._coefficients for key in keys):
            raise InputError(
                "The covariance cannot be factorised at these parameter values. Check that they "
                "are positive and in the data's units, or allow more noise."
            )
        self._coefficients = {key: self._coefficients[key] for key in keys}  # Forget rejections.
        b, precision = map(np.array, zip(*map(self._coefficients.__getitem__, keys), strict=True))
        if rng is not None:
            b += np.vecmat(rng.standard_normal(b.shape), covariance_root(precision))
        return self.model.mean.coefficients(b + self.shift)

    def simulate(self, theta: Array, rng: np.random.Generator, *, noisy: bool = True) -> Array:
        """Draw y, or without noise f, at the training inputs from the model given theta."""
        if reason := self.beyond_cap(theta):
            raise InputError(f"{reason} {CAP_REMEDY}")
        H = self.linear.beside(np.zeros(len(self.replicates.sites)), theta)[:, :-1]
        mean = self.model.mean.centre + H @ rng.standard_normal(H.shape[1])
        f = (mean + self.solver.simulate(theta, rng))[self.replicates.site_of_row]
        if not noisy:
            return np.asarray(f)
        noise = np.broadcast_to(self.noise.floored(theta), self.cell_means.shape)
        return rng.normal(f, np.sqrt(noise)[self.replicates.cell_of_row])
