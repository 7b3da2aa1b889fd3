"""The Gaussian process at the training inputs, prepared for a solver. It never sees y."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.errors import InputError
from bayesgp.model.function import FunctionError
from bayesgp.model.model import Model
from bayesgp.runtime.cores import parallel_map
from bayesgp.solvers.base import Batching, quickest
from bayesgp.solvers.choice import CAP_REMEDY, beyond_cap, choose_solver
from bayesgp.solvers.linear import LinearTerms
from bayesgp.solvers.replicates import Replicates
from bayesgp.solvers.vecchia.grain import Grain


class Process:
    """The distinct sites, the linear terms and the solver: all that precedes a factorisation."""

    def __init__(
        self, model: Model, replicates: Replicates, solver: str | Grain, cores: int = 1
    ) -> None:
        self.model, self.replicates, self.cores = model, replicates, cores
        mean, sites = model.mean, replicates.sites
        self.expected = mean.centre + mean.tilt(sites)
        """The prior mean of the mean's linear part, at the sites."""
        self.signal_at = mean.signal.at(sites) if mean.signal else None
        self._choose(solver)

    def _choose(self, solver: str | Grain) -> None:
        model, self.choice = self.model, solver
        self.solver = choose_solver(solver, model, self.replicates, self.cores)
        left_out = [t for t in model.covariance.terms if t not in self.solver.covariance.terms]
        self.linear = LinearTerms(model.mean, tuple(left_out), self.replicates.sites)

    @property
    def grain(self) -> Grain | None:
        """How fine the solver's approximation is, or None if it is exact."""
        return self.solver.grain

    @property
    def recipe(self) -> str | Grain:
        """What makes the same solver again."""
        return self.grain or self.solver.name

    def signal(self, theta: Array) -> Array | float:
        """Return the user's mean functions at the sites, or raise `FunctionError`."""
        if self.signal_at is None:
            return 0.0
        try:
            return self.signal_at(theta)
        except FunctionError:
            try:
                self.signal_at(np.array(self.signal_at.signal.typical))
            except FunctionError as error:  # It no longer works anywhere, so sampling must stop.
                raise InputError(str(error)) from error
            raise

    def signal_pullback(self, theta: Array, weights: Array) -> Array:
        """Return ∇θ Σ weights · signal, given a weight for each site."""
        gradient, at = np.zeros_like(theta), self.signal_at
        if at is not None:
            gradient[at.signal.free] = at.jacobian(theta, at(theta), at.signal.free) @ weights
        return gradient

    def beyond_cap(self, theta: Array) -> str | None:
        """Return the reason, if the solver would need too many harmonics or states at `theta`."""
        states = self.solver.covariance.terms if self.solver.has_cap else ()
        return beyond_cap(self.model.covariance.only([*self.linear.terms, *states]), theta)

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], work: float = 1) -> list[R]:
        """Apply a function that costs about `work` factorisations to each item, on all cores."""
        solver, cores = self.solver, 1 if self.solver.takes_turns else self.cores
        return parallel_map(
            function, items, cores, work * solver.seconds, solver.splits_across_threads
        )

    def factorise_each(
        self, thetas: Array, noise: Array, vectors: Callable[[int], Array]
    ) -> tuple[Array, Array]:
        """Return each theta's log |C| and the Gram matrix of its `vectors`, or else ∞ and zeros."""
        solver, factorise, size = self.solver, quickest(self.solver), self.model.mean.size + 1
        log_determinants, grams = np.full(len(thetas), np.inf), np.zeros((len(thetas), size, size))

        def one(i: int) -> None:
            try:
                factorisation = factorise(thetas[i], noise[i], vectors(i))
            except np.linalg.LinAlgError:
                return
            log_determinants[i], grams[i] = factorisation.log_determinant, factorisation.gram

        def several(rows: Indices) -> None:
            assert isinstance(solver, Batching)
            R = np.array([vectors(i) for i in rows.tolist()], order="C")
            log_determinants[rows], grams[rows] = solver.grams(thetas[rows], noise[rows], R)

        # A mean function may fail at some thetas, which only `one` allows for.
        if isinstance(solver, Batching) and solver.batch > 1 and not self.signal_at:
            count = self.cores * math.ceil(len(thetas) / (self.cores * solver.batch))
            batches = np.array_split(np.arange(len(thetas)), min(count, len(thetas)))
            self.map(several, batches, len(batches[0]))
        else:
            self.map(one, range(len(thetas)))
        return log_determinants, grams

    def draw_f(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw f at the training rows from its prior given theta."""
        if reason := self.beyond_cap(theta):
            raise InputError(f"{reason} {CAP_REMEDY}")
        H = self.linear.beside(np.zeros(len(self.replicates.sites)), theta)[:, :-1]
        mean = self.expected + self.signal(theta) + H @ rng.standard_normal(H.shape[1])
        return np.asarray(mean + self.solver.simulate(theta, rng))[self.replicates.site_of_row]
