"""The state-space solver, behind the interface of `bayesgp.solvers.base`."""

from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance
from bayesgp.solvers.base import Projection
from bayesgp.solvers.functional import Functional, values_at
from bayesgp.solvers.normal import ROOT_JITTER
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.new_groups import WithNewGroups, in_new_groups
from bayesgp.solvers.statespace.prior import StatePrior
from bayesgp.solvers.statespace.projection import StateProjection
from bayesgp.solvers.statespace.smoother import Smoother, whiten
from bayesgp.solvers.statespace.track import Track


class StateSpace:
    """The sites X in order of the column at `time`, within any groups."""

    name = "statespace"
    grain = None
    is_exact, has_cap = True, True
    most_nodes = 4_000_000
    splits_across_threads, takes_turns = False, False

    def __init__(self, covariance: Covariance, X: Array, time: int, seconds: float) -> None:
        self.covariance, self.time, self.seconds = covariance, time, seconds
        self.sites = values_at(X, covariance)
        self.track = Track([self.sites], time, covariance.groups)
        self._merged: WeakKeyDictionary[Functional, Track] = WeakKeyDictionary()

    def merged(self, functional: Functional) -> Track:
        """Return the track of the sites and a functional's nodes, which every draw shares."""
        if functional not in self._merged:
            parts = [self.sites, *functional.parts]
            self._merged[functional] = Track(parts, self.time, self.covariance.groups)
        return self._merged[functional]

    def factorise(self, theta: Array, noise: Array, R: Array) -> "StateFactorisation":
        return StateFactorisation(self, Form(self.covariance, theta), noise, R)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Array:
        prior = StatePrior(self.track, Form(self.covariance, theta))
        return self.track.restored(prior.draws(1, rng))[:, 0]

    def prior_root(self, theta: Array) -> "StateRoot":
        return StateRoot(self.track, Form(self.covariance, theta))


class StateRoot:
    """The Cholesky factor of K and a jitter, in the track's order. See `PriorRoot`."""

    def __init__(self, track: Track, form: Form) -> None:
        self._track, self.size = track, track.size
        self._smoother = Smoother(track, form, np.array([ROOT_JITTER * form.variance + 1e-300]))

    def apply(self, white: Array) -> Array:
        return self._track.restored(self._smoother.colour(white[:, None]))[:, 0]

    def transpose(self, g: Array) -> Array:
        return self._smoother.colour(self._track.arranged(g)[:, None], transposed=True)[:, 0]


class StateFactorisation:
    """One pass of the filter, which keeps nothing of size n unless more is asked for."""

    def __init__(self, solver: StateSpace, form: Form, noise: Array, R: Array) -> None:
        self._solver, self._track, self._form = solver, solver.track, form
        self._noise, self._R = noise, R
        self.log_determinant, self.gram = 0.0, np.zeros((len(R), len(R)))
        for pivots, E in self._filter():
            self.log_determinant += float(np.log(pivots, out=pivots).sum())
            self.gram += E.T @ E
        if not np.isfinite(self.log_determinant + self.gram.trace()):
            raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")

    def _filter(self) -> Iterator[tuple[Array, Array]]:
        track = self._track
        return whiten(track, self._form, track.arranged(self._noise), track.arranged(self._R.T))

    def whitened_rows(self) -> Iterator[Array]:
        return (E for _, E in self._filter())

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self._track, self._form, self._track.arranged(self._noise))

    @property
    def solved(self) -> Array:
        return self.solve(self._R)

    def solve(self, R: Array) -> Array:
        return self._track.restored(self._smoother.smooth(self._track.arranged(R.T))).T

    def inverse_diagonal(self) -> Array:
        return self._track.restored(self._smoother.variances())

    def inverse_block(self, sites: Indices) -> Array:
        return self._smoother.inverse_block(self._track.places[sites])

    def project(self, functional: Functional) -> Projection:
        track = self._solver.merged(functional)
        known = StateProjection(track, self._form, functional, self._noise, self._R)
        new = in_new_groups(self._solver.covariance, functional)
        return WithNewGroups(known, new, self._form.theta) if new else known
