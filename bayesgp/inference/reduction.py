"""A model and its data, reduced to what a solver sees: distinct sites and a zero mean."""

from typing import Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.model import Model
from bayesgp.solvers.choice import beyond_cap, choose_solver
from bayesgp.solvers.linear import LinearTerms
from bayesgp.solvers.replicates import Collapsed, Replicates
from bayesgp.solvers.vecchia.grain import Grain


class ReducedLikelihood:
    """The replicates, the linear terms and the solver: all that comes before a factorisation."""

    def __init__(
        self, model: Model, X: Array, y: Array, solver: str | Grain, cores: int = 1
    ) -> None:
        self.model, self.X, self.cores = model, X, cores
        self.replicates = Replicates(X, model.function_places)
        self.noise = model.noise_at(self.replicates.cells)
        self._choose(solver)
        self._observe(y)

    def _choose(self, solver: str | Grain) -> None:
        model, self.choice = self.model, solver
        self.solver = choose_solver(solver, model, self.replicates, self.cores)
        left_out = [t for t in model.covariance.terms if t not in self.solver.covariance.terms]
        self.linear = LinearTerms(model.mean, tuple(left_out), self.replicates.sites)

    @property
    def grain(self) -> Grain | None:
        """How fine the solver's approximation is, or None if it is exact."""
        return self.solver.grain

    def beyond_cap(self, theta: Array) -> str | None:
        """Return the reason, if the solver would need too many harmonics or states at `theta`."""
        states = self.solver.covariance.terms if self.solver.name == "statespace" else ()
        return beyond_cap(self.model.covariance.only([*self.linear.terms, *states]), theta)

    def _observe(self, y: Array) -> None:
        # Taking out the least-squares fit, and moving b's prior mean to match, changes nothing
        # but keeps the Woodbury identity from cancelling when the mean explains nearly all of y.
        H = self.linear.mean_design[self.replicates.site_of_row]
        self.y, centred = y, y - self.model.mean.centre
        ridge = 1e-9 * self.model.mean.width**2 * np.eye(H.shape[1])
        self.shift = np.linalg.solve(H.T @ H + ridge, centred @ H)
        self.z = centred - H @ self.shift
        self.cell_means, self.cell_squares = self.replicates.summarise(self.z)
        self._usual_vectors: Array | None = None

    def observing(self, y: Array) -> Self:
        """Return the likelihood of other responses at the same inputs, sharing the solver."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._observe(y)
        return other

    def solved_by(self, solver: str | Grain) -> Self:
        """Return the same likelihood with another solver."""
        other = self.observing(self.y)
        other._choose(solver)
        return other

    def vectors(self, theta: Array, z: Array) -> Array:
        """Return what the solver is asked about, (k + 1, n): the linear terms' columns, then z."""
        if self.linear.terms or z is not self.cell_means:
            return self.linear.beside(z, theta).T
        if self._usual_vectors is None:
            self._usual_vectors = self.linear.beside(z, theta).T
        return self._usual_vectors

    def collapsed(self, noise: Array) -> Collapsed:
        """Return one observation for each site, given each cell's noise variance."""
        return self.replicates.collapse(self.cell_means, self.cell_squares, noise)
