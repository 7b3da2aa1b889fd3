"""The state-space solver, behind the interface of `bayesgp.solvers.base`."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.functional import Functional, values_at
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.projection import StateProjection, prior_draws
from bayesgp.solvers.statespace.sweeps import inverse_rows
from bayesgp.solvers.statespace.track import Sweep, Track, within


class StateSpace:
    """The sites X in order of the column at `time`."""

    name = "statespace"
    grain = None
    most_nodes = 4_000_000
    splits_across_threads = False

    def __init__(self, covariance: Covariance, X: Array, time: int, seconds: float) -> None:
        self.covariance, self.time, self.seconds = covariance, time, seconds
        self.sites = values_at(X, covariance)
        self.track = Track([self.sites], time)
        self._merged: WeakKeyDictionary[Functional, Track] = WeakKeyDictionary()

    def merged(self, functional: Functional) -> Track:
        """Return the track of the sites and a functional's nodes, which every draw shares."""
        if functional not in self._merged:
            self._merged[functional] = Track([self.sites, *functional.parts], self.time)
        return self._merged[functional]

    def factorise(self, theta: Array, noise: Array, R: Array) -> "StateFactorisation":
        return StateFactorisation(self, Form(self.covariance, theta), noise, R)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        draws = prior_draws(
            self.track, Form(self.covariance, theta), np.full(self.track.size, np.inf), 1, rng
        )
        return self.track.restored(draws)[:, 0]


class StateFactorisation:
    """One pass of the filter, which keeps nothing of size n unless more is asked for."""

    def __init__(self, solver: StateSpace, form: Form, noise: Array, R: Array) -> None:
        self._solver, self._form, self._given = solver, form, (noise, R)
        self._noise, self._R = solver.track.arranged(noise), solver.track.arranged(R.T)
        self.log_determinant, self.gram = 0.0, np.zeros((len(R), len(R)))
        for span, pivots, E in solver.track.forward(form, self._noise, self._R):
            pivots += within(self._noise, span)
            self.log_determinant += float(np.log(pivots, out=pivots).sum())
            self.gram += E.T @ E
        if not np.isfinite(self.log_determinant + self.gram.trace()):
            raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")

    @cached_property
    def _sweep(self) -> Sweep:
        return self._solver.track.smooth(self._form, self._noise, self._R, spread=True, keep=True)

    @property
    def solved(self) -> Array:
        return self._solver.track.restored(self._sweep.E).T

    def inverse_diagonal(self) -> Array:
        return self._solver.track.restored(self._sweep.variance)

    def inverse_block(self, sites: Indices) -> Array:
        track, form, sweep = self._solver.track, self._form, self._sweep
        places = track.places[sites]
        span, k = slice(places.min(), places.max() + 1), len(sites)
        rank, row = places.argsort().argsort(), np.full(span.stop - span.start, -1)
        row[places - span.start] = rank
        x, decay, p, _ = track.generators(form, span)
        block, scratch = np.zeros((k, k)), (np.zeros(form.size * k), np.zeros(k))
        inverse_rows(
            form.layout,
            x,
            decay,
            p,
            sweep.U[span],
            sweep.M[span],
            sweep.pivots[span],
            row,
            *scratch,
            block,
        )
        block += block.T
        block[np.diag_indices(k)] /= 2
        return block if (np.diff(rank) > 0).all() else block[np.ix_(rank, rank)]

    def project(self, functional: Functional) -> StateProjection:
        return StateProjection(
            self._solver.merged(functional), self._form, functional, *self._given
        )
