"""p(y | X, theta) with F and the mean integrated out, for one data set and many thetas."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.inference.conditioned import Conditioned, Evaluated, log_density
from bayesgp.inference.differences import gradient_by_differences, gradient_through_linear_terms
from bayesgp.inference.process import Process
from bayesgp.inference.pseudo_data import Cavities, Match, PseudoData, matched
from bayesgp.model.families import Given, Marginals
from bayesgp.model.mean_setup import tamed
from bayesgp.model.model import Model
from bayesgp.solvers.base import Differentiable, quickest
from bayesgp.solvers.linear import integrate_out
from bayesgp.solvers.replicates import Replicates
from bayesgp.solvers.vecchia.grain import Grain

_BATCH_ENTRIES = 1 << 22
_MOST_REMEMBERED = 32
_STEP = 3e-4
"""Relative. The log density of a count of a billion has only six decimals."""


class Likelihood(Process):
    """A model's likelihood at inputs `X` (n, d) and responses `y` (n,).

    It is exact for normal noise. For any other family it is that of a Gaussian stand-in, which
    `cavities` define: crude ones until `inference.anchors` has fitted them to the posterior.
    With normal noise, g(y) may hold a known `extra` (n,) beside f and the noise.
    """

    def __init__(
        self,
        model: Model,
        X: Array,
        y: Array,
        solver: str | Grain,
        cores: int = 1,
        cavities: Cavities | None = None,
        extra: Array | float = 0.0,
    ) -> None:
        self.X, self.extra = X, extra
        super().__init__(model, _replicates(model, X, y), solver, cores)
        self._observe(y)
        self._use(cavities)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        data = self.model, self.X, self.y
        return type(self), (*data, self.recipe, self.cores, self.cavities, self.extra)

    def _observe(self, y: Array) -> None:
        model, replicates, self.y = self.model, self.replicates, y
        self.noise = model.noise_at(replicates.cells)
        self.given = model.given_at(replicates.cells)
        self.cell_y = y[replicates.examples]
        column = None if model.family_place is None else self.X[:, model.family_place]
        self.on_link = model.family.on_link(y, Given(column=column))
        self._centre()

    def _centre(self) -> None:
        """Take the mean's least-squares fit out of the data, and move b's prior mean to match.

        That changes nothing, but keeps the Woodbury identity from cancelling when the mean explains
        nearly all of y.
        """
        mean, sites = self.model.mean, self.replicates.site_of_row
        H = self.linear.mean_design[sites]
        ridge = 1e-9 * mean.width**2 * np.eye(H.shape[1])
        typical = self.signal(np.array(mean.signal.typical)) if mean.signal else 0.0
        z = self.on_link - self.extra - (self.expected + typical)[sites]
        usual = tamed(z, H, self.model.family) if mean.places else z
        self.shift = np.linalg.solve(H.T @ H + ridge, usual @ H)
        self.unexplained = z - H @ self.shift
        """Roughly what the mean leaves of each observation, on the scale of f."""
        self.offset = self.expected + self.linear.mean_design @ self.shift

    def _use(self, cavities: Cavities | None) -> None:
        """Take these cavities, and work out the pseudo-data now if theta cannot change them."""
        model, cells = self.model, len(self.cell_y)
        if cavities is None and not model.family.is_conjugate:
            centre = np.full(cells, model.scale.centre)
            if model.mean.places:
                centre = (self.on_link - self.unexplained)[self.replicates.examples]
            cavities = Cavities.frozen(centre, np.full(cells, model.scale.sd**2))
        self.cavities = cavities
        self.remembered: dict[bytes, tuple[Array, Array]] = {}
        """The mean and the precision of the mean's coefficients, at each theta seen."""
        self._fixed: PseudoData | None = None
        self._fixed_vectors: Array | None = None
        if not len(self.moving_slots) and (cavities is None or cavities.is_frozen):
            self._fixed = self.pseudo_data(np.where(np.isnan(model.fixed), 1e-20, model.fixed))

    def _copy(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def standing_in(self, cavities: Cavities | None) -> Self:
        """Return the same likelihood with other cavities, sharing the solver."""
        other = self._copy()
        other._use(cavities)
        return other

    def observing(self, y: Array) -> Self:
        """Return the likelihood of other responses at the same inputs, sharing the solver."""
        other = self._copy()
        if self.cavities:
            other.replicates = _replicates(self.model, self.X, y)
        other._observe(y)
        other._use(None)
        return other

    def offset_by(self, extra: Array) -> Self:
        """Return the likelihood of g(y) = `extra` + f + normal noise, sharing the solver."""
        assert self.model.family.is_conjugate
        other = self._copy()
        other.extra = extra
        other._centre()
        other._use(None)
        return other

    def solved_by(self, solver: str | Grain) -> Self:
        """Return the same likelihood with another solver."""
        other = self._copy()
        other._choose(solver)
        other._use(self.cavities)
        return other

    def of_rows(self, rows: Indices | Mask) -> Self:
        """Return the likelihood of some rows, under the same priors and cavities."""
        extra = np.broadcast_to(self.extra, self.y.shape)[rows]
        data = self.model, self.X[rows], self.y[rows]
        part = type(self)(*data, self.recipe, self.cores, None, extra)
        if self.cavities:
            cells = self.replicates.cell_of_row[rows][part.replicates.examples]
            part._use(replace(self.cavities, table=self.cavities.table[..., cells]))
        return part

    @property
    def needs_latent(self) -> bool:
        """Whether f is sampled too. An approximate solver stops at the stand-in."""
        return self.cavities is not None and self.solver.is_exact

    @property
    def remembers(self) -> bool:
        """Whether the mean's coefficients are few enough to keep their precision at every theta."""
        return self.model.mean.size <= _MOST_REMEMBERED

    @property
    def moving_slots(self) -> Indices:
        """The free elements of theta that change the pseudo-data, other than as a plain noise."""
        model = self.model
        if self.cavities:
            return model.observation_slots
        return np.array([s for s in model.family_slots.values() if s in model.free], np.intp)

    def pseudo_data(self, theta: Array, near: Array | None = None) -> PseudoData:
        """Return the Gaussian regression for theta, with any cavities taken at `near` instead.

        If `_is_batched`, theta may have a row for each of several, and so may what is returned.
        """
        if self.cavities and self._fixed:
            return self._fixed
        if self.cavities:
            return self.standing_for(self.match(theta, *self.cavities_at(theta, near)))
        noise = self.noise.floored(theta)
        if self._fixed:
            return self._fixed._replace(noise=noise)
        link, given = self.model.family.link, self.model.given(theta)
        z = link.forward(self.y, given) - self.extra
        return self.regression(z, noise, link.log_jacobian(self.y, given))

    @property
    def _is_batched(self) -> bool:
        """Whether the pseudo-data of many thetas can be found at once."""
        return self.cavities is None or self._fixed is not None

    def cavities_at(self, theta: Array, near: Array | None = None) -> tuple[Array, Array]:
        """Return the mean and the variance of each cell's cavity."""
        assert self.cavities is not None
        near = theta if near is None else near
        mean, variance = self.cavities.at(self.model, near)
        mean = mean + self._drift(near)
        for _ in range(self.cavities.sweeps):
            mean, variance = self.cavities_given(near, self.match(near, mean, variance), variance)
        return mean + self._drift(theta) - self._drift(near), variance

    def cavities_given(self, theta: Array, match: Match, before: Array) -> tuple[Array, Array]:
        """Return the cavities that a match leads to. `before` are the variances so far."""
        conditioned = self.condition(theta, self.standing_for(match))
        mean, variance = (values[self.replicates.examples] for values in conditioned.cavities())
        # An approximate solver can leave a cell no variance at all.
        return mean, np.where(variance > 1e-11 * match.noise, variance, before)

    def frozen_at(self, theta: Array, mean: Array, variance: Array) -> Self:
        """Return the likelihood whose cavities are these at `theta`, and do not follow it."""
        assert self.cavities is not None
        mean = mean - self._drift(theta)
        return self.standing_in(Cavities.frozen(mean, variance, self.cavities.nodes))

    def _drift(self, theta: Array) -> Array | float:
        """Return how far a transform's own parameter moves each cell. Its cavity goes with it."""
        link = self.model.family.link
        if link.axis is link:
            return 0.0
        moved = link.forward(self.cell_y, self.model.given(theta))
        return np.asarray(moved - self.on_link[self.replicates.examples])

    def regression(self, z: Array, noise: Array, log_ratios: Array | float = 0.0) -> PseudoData:
        """Return the pseudo-data for a value of z in each row, and a noise in each cell."""
        replicates = self.replicates
        z, each = z - self.offset[replicates.site_of_row], np.broadcast_to(log_ratios, z.shape)
        if len(replicates.cells) == z.shape[-1]:
            means, squares = z[..., replicates.examples], np.zeros(z.shape[-1])
        elif z.ndim == 1:
            means, squares = replicates.summarise(z)
        else:
            means, squares = np.stack(list(map(replicates.summarise, z)), axis=1)
        return PseudoData(z, means, squares, noise, each, each.sum(axis=-1), slice(None))

    def match(self, theta: Array, mean: Array, variance: Array) -> Match:
        """Match a normal likelihood to each cell's, given its cavity."""
        assert self.cavities is not None
        cavities = Marginals(self.model.family, mean, variance, self.given(theta))
        return matched(cavities, self.cell_y, self.cavities.nodes, self.noise.floor(theta))

    def standing_for(self, match: Match) -> PseudoData:
        """Return the pseudo-data for a match in each cell."""
        replicates = self.replicates
        z, total = (
            match.z - self.offset[replicates.site_of_cell],
            replicates.counts @ match.log_ratios,
        )
        return PseudoData(z, z, 0 * z, match.noise, match.log_ratios, total, replicates.cell_of_row)

    def vectors(self, theta: Array, z: Array) -> Array:
        """Return what the solver is asked about, (k + 1, n).

        That is the linear terms' columns, and then z less any mean function.
        """
        if self.signal_at:
            return self.linear.beside(z - self.signal(theta), theta).T
        if self.linear.terms or not self._fixed or z is not self._fixed.means:
            return self.linear.beside(z, theta).T
        if self._fixed_vectors is None:
            self._fixed_vectors = self.linear.beside(z, theta).T
        return self._fixed_vectors

    def condition(self, theta: Array, data: PseudoData | None = None) -> Conditioned:
        """Factorise for one theta. `data` replaces the model's own pseudo-data."""
        return Conditioned(self, theta, data or self.pseudo_data(theta))

    def evaluate(self, theta: Array) -> Evaluated:
        """Factorise for no more than the log likelihood and a rough gradient."""
        return Evaluated(self, theta, self.pseudo_data(theta), quickest(self.solver))

    def value(self, theta: Array) -> float:
        """Return the log likelihood; −∞ where it cannot be computed."""
        try:
            conditioned = self.condition(theta)
            if self.remembers:
                self.remembered[theta.tobytes()] = conditioned.b.leading(self.model.mean.size)
        except np.linalg.LinAlgError:
            return -np.inf
        return value if np.isfinite(value := conditioned.log_likelihood) else -np.inf

    def values(self, thetas: Array) -> Array:
        """Return `value` for each row of `thetas`.

        On small data Python's overhead rivals the factorisation, so all the rest is one batch.
        """
        size = self.model.mean.size + 1
        entries = len(thetas) * (len(self.cell_y if self._fixed else self.y) + size**2)
        if not self._is_batched or self.linear.terms or not 0 < entries <= _BATCH_ENTRIES:
            return np.array(self.map(self.value, list(thetas)))
        data = self.pseudo_data(thetas)
        noise = np.tile(data.noise, (len(thetas), 1)) if self.cavities else data.noise
        collapsed = self.replicates.collapse(data.means, data.squares, noise)

        def vectors(i: int) -> Array:
            return self.vectors(thetas[i], collapsed.z if collapsed.z.ndim == 1 else collapsed.z[i])

        log_determinants, grams = self.factorise_each(thetas, collapsed.noise, vectors)
        try:
            b = integrate_out(grams, -self.shift)
        except np.linalg.LinAlgError:  # One wild theta must not spoil the others.
            return np.array(list(map(self.value, thetas)))
        values = log_density(log_determinants, b, collapsed) + data.log_ratio
        known = np.isfinite(values)
        for i in known.nonzero()[0] if self.remembers else ():
            self.remembered[thetas[i].tobytes()] = b.mean[i], b.precision[i]
        return np.where(known, values, -np.inf)

    def value_and_gradient(self, theta: Array, *, rough: bool = False) -> tuple[float, Array]:
        """Return the log likelihood and its gradient; −∞ and zeros where there is none.

        A `rough` gradient is cheaper, and good enough to steer a sampler by.
        """
        factorise = self.evaluate if rough else self.condition
        if (found := self._with_gradient(factorise, theta, rough)) is None:
            return -np.inf, np.zeros_like(theta)
        return found[0].log_likelihood, found[1]

    def value_and_gradients(self, theta: Array) -> tuple[float, Array, Array]:
        """Return what `value_and_gradient` does, and then the gradient in `extra`."""
        if (found := self._with_gradient(self.condition, theta, rough=False)) is None:
            return -np.inf, np.zeros_like(theta), np.zeros(len(self.y))
        conditioned, gradient = found
        return conditioned.log_likelihood, gradient, conditioned.by_offset

    def _with_gradient[T: Evaluated](
        self, factorise: Callable[[Array], T], theta: Array, rough: bool
    ) -> tuple[T, Array] | None:
        try:
            conditioned = factorise(theta)
            gradient = self.gradient(conditioned, rough=rough)
        except np.linalg.LinAlgError:
            return None
        is_finite = np.isfinite(conditioned.log_likelihood) and np.isfinite(gradient).all()
        return (conditioned, gradient) if is_finite else None

    def gradient(self, conditioned: Evaluated, *, rough: bool = False) -> Array:
        """Return the gradient in theta, with any cavities held still: they add almost nothing."""
        theta = conditioned.theta

        def data_at(moved: Array) -> PseudoData:
            same = self.cavities and (moved == theta)[self.model.observation_slots].all()
            return conditioned.data if same else self.pseudo_data(moved, near=theta)

        if isinstance(conditioned.factorisation, Differentiable):
            gradient = self._closed_gradient(conditioned)
            gradient += gradient_through_linear_terms(conditioned)
        else:
            gradient = gradient_by_differences(conditioned, data_at, rough=rough)
        if self.signal_at:
            gradient += self.signal_pullback(theta, conditioned.alpha)
            gradient[self.signal_at.signal.free] += self._tilt_slopes(theta)
        return gradient

    def _tilt_slopes(self, theta: Array) -> Array | float:
        """Return the gradient, in the signal's parameters, of an approximation's correction."""
        if not (self.signal_at and self.grain and (tilt := self.grain.tilt)):
            return 0.0
        slots = self.signal_at.signal.free  # These come first in theta, and so in the tilt.
        sizes = 1e-4 * (tilt.width * np.where(tilt.positive, theta[tilt.slots], 1))[: len(slots)]
        steps = np.eye(len(theta))[slots] * sizes[:, None]
        return np.asarray(np.divide([tilt(theta + h) - tilt(theta - h) for h in steps], 2 * sizes))

    def _closed_gradient(self, conditioned: Evaluated) -> Array:
        theta, (gradient, by_noise) = conditioned.theta, conditioned.gradient()
        if not self.cavities:
            gradient += self.noise.pullback(theta, conditioned.noise, by_noise)
        for slot in () if self._fixed else self.moving_slots:
            step = np.zeros_like(theta)
            step[slot] = _STEP * (1 if self.model.signed[slot] else theta[slot])
            up, down = (
                conditioned.change_towards(self.pseudo_data(moved, near=theta), by_noise)
                for moved in (theta + step, theta - step)
            )
            gradient[slot] += (up - down) / (2 * step[slot])
        return gradient

    def simulate(self, theta: Array, rng: np.random.Generator, f: Array | None = None) -> Array:
        """Draw y at the training inputs given theta, and given f unless that is to be drawn too."""
        f = self.draw_f(theta, rng) if f is None else f
        return self.model.family.draw(f + self.extra, self.model.given_at(self.X)(theta), rng)


def _replicates(model: Model, X: Array, y: Array) -> Replicates:
    """Rows share a stand-in only if they share their response too."""
    return Replicates(X, model.function_places, None if model.family.is_conjugate else y)
