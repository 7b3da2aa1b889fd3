"""What each coordinate of a density means, and where on the data's own scale to search it."""

from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.inference.density import Density
from bayesgp.model import defaults
from bayesgp.model.covariance import Term
from bayesgp.model.noise import VARIANCE_POWER
from bayesgp.model.parameters import Parameter, Role

_WIDEST_STEP = 4.5
_FORBIDDEN = 15.0
"""The guide stays where the prior's log density is within this of its centre's."""


class Guide:
    """A centre and a spread to search by: the default prior's, wherever the prior allows.

    A vague prior says nothing about where the data are, and its own centre may be a false summit.
    So may that of a default prior, if it reaches across the void to a stray value.

    Attributes
    ----------
    lengthscales, amplitudes, noise, coherences
        Which coordinates have each role. There may be none.
    noise_power
        The noise sd is the noise parameter raised to this.
    columns
        For each lengthscale that has a unit, by its place in u, the columns that share it.
    """

    def __init__(self, density: Density) -> None:
        self.density, self.model = density, density.prior.model
        model = self.model
        elements = [(p, element) for p in model.parameters for element in range(len(p.settings))]
        free = [elements[slot] for slot in model.free]
        roles = np.array([parameter.role for parameter, _ in free])
        self.lengthscales, self.amplitudes, self.noise, self.coherences = (
            roles == role for role in (Role.LENGTHSCALE, Role.AMPLITUDE, Role.NOISE, Role.COHERENCE)
        )
        self.noise_power = VARIANCE_POWER[model.noise.quantity] / 2 if model.noise else 1.0
        self.columns = {
            place: (p.columns[element],) if p.dimension else p.columns
            for place, (p, element) in enumerate(free)
            if self.lengthscales[place] and p.columns
        }
        self.centre, self.spread = density.centre.copy(), np.minimum(density.spread, _WIDEST_STEP)
        for place, (parameter, _) in enumerate(free):
            self._follow_the_data(place, parameter)
        if (signal := model.mean.signal) and signal.sds:
            self.centre_signal(np.array(signal.typical)[signal.free], np.array(signal.sds))

    def centre_signal(self, values: Array, sds: Array) -> None:
        """Search around one fit of a mean function's free parameters, which come first in u."""
        self.centre[: len(sds)], self.spread[: len(sds)] = self.signal_positions(values, sds)

    def signal_positions(self, values: Array, sds: Array) -> tuple[Array, Array]:
        """Return such a fit in u, and steps that stay near it."""
        prior, own = self.density.prior, slice(len(sds))
        theta = prior.theta(prior.centre[None])
        theta[0, self.model.free[own]] = values
        u = prior.unconstrained(theta)
        u = np.where(np.isfinite(u), u, prior.centre)
        steps = 5 * sds / np.abs(prior.slopes(u)[0][0, own])
        return u[0, own], np.fmin(steps, np.minimum(prior.spread[own], _WIDEST_STEP))

    def positions(self, place: int, values: Array) -> Array:
        """Return u[place] for values in the data's units; NaN outside the prior's support."""
        prior = self.density.prior
        theta = np.repeat(prior.theta(prior.centre[None]), len(values), axis=0)
        theta[:, self.model.free[place]] = values
        return prior.unconstrained(theta)[:, place]

    def values(self, place: int, positions: Array) -> Array:
        """Invert `positions`."""
        return self.density.prior.theta(self._along(place, positions))[:, self.model.free[place]]

    def log_prior(self, place: int, positions: Array) -> Array:
        """Return the log prior density of values of u[place], relative to that of its centre."""
        u = self._along(place, np.append(self.density.centre[place], positions))
        densities = self.density.prior.log_density(u)
        return np.asarray(np.fmax(densities[1:] - densities[0], -np.inf))

    def level(self, noise: float, amplitude: float) -> Array:
        """Return a shift, in spreads, that raises the noise and the amplitudes by so many."""
        shift = noise * np.sign(self.noise_power) * self.noise + amplitude * self.amplitudes
        return np.asarray(shift)

    def shape_of(self, term: Term) -> Indices:
        """Return the places in u of a term's free parameters, apart from its amplitude."""
        slots = np.r_[tuple(factor.slots for factor in term.factors)]
        return np.flatnonzero(np.isin(self.model.free, slots))

    def data(self, column: Column) -> Array:
        """Return a column's value in each row."""
        return self.density.likelihood.X[:, self.model.schema.index(column.name)]

    def residuals(self, u: Array) -> Array:
        """Return each row's leave-one-out residual at `u`, in sds; zero where there is none."""
        likelihood = self.density.likelihood
        try:
            errors, variances = likelihood.condition(
                self.density.prior.theta(u[None])[0]
            ).leave_one_out()
        except np.linalg.LinAlgError:
            return np.zeros(len(likelihood.y))
        return np.nan_to_num(errors / np.sqrt(variances), posinf=0, neginf=0)

    def _along(self, place: int, positions: Array) -> Array:
        u = np.tile(self.density.centre, (len(positions), 1))
        u[:, place] = positions
        return u

    def _follow_the_data(self, place: int, parameter: Parameter) -> None:
        scale, slack = self.model.scale.sd, 1.5 * self.spread[place]
        if self.amplitudes[place]:
            usual = scale
        elif self.noise[place] and scale:
            usual = (scale / 5) ** (1 / self.noise_power)
        elif columns := [c for c in self.columns.get(place, ()) if not c.is_constant]:
            dimensions = len(parameter.columns)
            usual = max(map(defaults.width, columns)) * dimensions / 5
            if any(defaults.width(column) < column.span for column in columns):
                packed = [replace(c, low=0.0, high=defaults.width(c)) for c in columns]
                without_voids = dict(defaults.lengthscale(packed, dimensions).keywords)
                usual, slack = np.exp(without_voids["mu"]), 0.0
                self.spread[place] = min(self.spread[place], without_voids["sigma"])
        else:
            return
        position = self.positions(place, np.array([usual]))
        far = abs(position[0] - self.centre[place]) > slack
        if far and self.log_prior(place, position)[0] > -_FORBIDDEN:
            self.centre[place] = position[0]
