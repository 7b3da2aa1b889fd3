"""A model with nothing left to decide: every column, name and prior is explicit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.covariance import Factor
from bayesgp.model.families import Family, Given, LinkScale
from bayesgp.model.kernels import Kernel
from bayesgp.model.kernels.coregion import output_columns
from bayesgp.model.layout import Layout
from bayesgp.model.mean import Mean
from bayesgp.model.names import identifiers
from bayesgp.model.noise import SPLINE_STEPS, VARIANCE_POWER, Noise, NoiseAt, step_basis
from bayesgp.model.parameters import IN_UNIT, Parameter, Role
from bayesgp.model.priors import Prior
from bayesgp.model.quantiles import quantiles
from bayesgp.model.reported import Variable, coefficient_variables, parameter_names, term_names
from bayesgp.model.specification import Specification

NOISE_NAMES = {"beta": "beta", "variance": "noise_variance", "sd": "noise_sd"}
NOISE_MEANINGS = {
    "beta": "noise precision: one over the noise variance",
    "noise_variance": "variance of the noise",
    "noise_sd": f"typical size of the noise, {IN_UNIT}",
}
_STEP = "a step in the logarithm of the noise precision"


class Model:
    """The layout of theta, and K, the mean and the noise as functions of it.

    Parameters
    ----------
    schema, kernel, noise, mean, family, scale
        As `bayesgp.model.resolve` leaves them. `noise` is None if the family has none.
    step_offsets
        The training mean of each function that log β is built from.
    written, asked
        The model with its default priors still unset, and what the user gave before any of it
        was chosen.
    """

    def __init__(
        self,
        schema: Schema,
        kernel: Kernel,
        noise: Noise | None,
        mean: Mean,
        step_offsets: Sequence[float],
        family: Family,
        scale: LinkScale,
        written: Specification,
        asked: Specification,
    ) -> None:
        in_mean = [schema.columns[p].name for p in mean.places if schema.columns[p].levels]
        self.schema = replace(schema, closed=(*in_mean, *output_columns(kernel)))
        self.kernel, self.noise, self.mean = kernel, noise, mean
        self.step_offsets, self.family, self.scale = tuple(step_offsets), family, scale
        self.written, self.asked = written, asked
        self.coefficient_variables = coefficient_variables(mean)
        self.coefficients = [label for v in self.coefficient_variables for label in v.labels]
        layout = Layout()
        self._lay_out_signal(layout)
        self.signal_slots = np.arange(layout.size)
        self.covariance = layout.add_kernel(kernel, schema, self._visible)
        self.family_slots = {
            name: layout.add(
                name, Role.FAMILY, family.meanings[name], (getattr(family, name),)
            ).start
            for name in family.parameters
        }
        self.family_place = None if family.column is None else schema.index(family.column)
        self.noise_parameter: Parameter | None = None
        self.noise_places: list[int] = []
        self.known_place: int | None = None
        self.noise_variables: dict[Variable, slice] = {}
        if noise:
            self._lay_out_noise(noise, layout)
        self.parameters, self.size = layout.parameters, layout.size
        self._implied = layout.implied
        names = [p.name for p in self.parameters] + [v.name for v in self.variables]
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise InputError(
                f"Two parameters would be called {clash!r}. Rename a kernel or column."
            )

    def _lay_out_signal(self, layout: Layout) -> None:
        functions = self.mean.signal.functions if self.mean.signal else ()
        taken = [*NOISE_MEANINGS, *self.family.parameters, *term_names(self.mean)]
        names = iter(parameter_names(functions, taken + self.coefficients))
        for function in functions:
            for name, setting in function.parameters:
                is_positive = isinstance(setting, Prior) and quantiles(setting).is_positive
                setting = setting if isinstance(setting, Prior) else float(setting)
                meaning = f"{name} in the mean function {function.name}"
                layout.add(next(names), Role.MEAN, meaning, (setting,), signed=not is_positive)

    def _lay_out_noise(self, noise: Noise, layout: Layout) -> None:
        schema, varying = self.schema, noise.varies_with or ()
        level = NOISE_NAMES[noise.quantity]
        self.noise_parameter = layout.add(
            level, Role.NOISE, NOISE_MEANINGS[level], (noise.setting,)
        )
        self.noise_places = list(map(schema.index, varying))
        for place, name in zip(self.noise_places, identifiers(varying), strict=True):
            column, start = schema.columns[place], layout.size
            if column.levels:
                meaning = f"size of the noise for this {column.name}, {IN_UNIT}"
                variable = Variable(f"noise_sd_{name}", meaning, column.levels)
                self.noise_variables[variable] = slice(start, start + len(column.levels))
            for step in range(len(column.levels) or SPLINE_STEPS):
                layout.add(
                    f"noise_{name}_{step + 1}", Role.NOISE_STEP, _STEP, (defaults.NOISE_STEP,)
                )
        self.known_place = None if noise.known_sd is None else schema.index(noise.known_sd)

    def _visible(self, factor: Factor, theta: Array) -> float:
        """Return a share of a factor's variance that is lost in the noise, even over all rows."""
        noise = self.scale.noise
        if self.noise and self.noise_parameter:
            noise = theta[self.noise_parameter.start] ** VARIANCE_POWER[self.noise.quantity]
        if self.known_place is not None:
            noise += self.schema.columns[self.known_place].low ** 2
        signal = sum(theta[t.amplitude] ** 2 for t in self.covariance.terms if factor in t.factors)
        return float(0.01 * noise / (signal * factor.columns[0].distinct))

    @cached_property
    def settings(self) -> list[Prior | float]:
        """The prior or value of each element of theta."""
        return [setting for parameter in self.parameters for setting in parameter.settings]

    @cached_property
    def labels(self) -> list[str]:
        """The name of each element of theta."""
        return [label for parameter in self.parameters for label in parameter.labels]

    @cached_property
    def free(self) -> Indices:
        """The elements of theta that are sampled."""
        return np.flatnonzero([isinstance(setting, Prior) for setting in self.settings])

    @cached_property
    def signed(self) -> Mask:
        """Whether each element of theta can be negative."""
        return np.array([p.is_signed for p in self.parameters for _ in p.settings])

    @cached_property
    def fixed(self) -> Array:
        """Theta with its fixed values in place, and NaN elsewhere."""
        return np.array([np.nan if isinstance(s, Prior) else s for s in self.settings])

    @property
    def coordinates(self) -> dict[str, list[str]]:
        """The labels along each dimension."""
        own = {p.dimension: p.coordinates for p in self.parameters if p.dimension}
        return own | {v.dimension: list(v.levels) for v in self.variables if v.dimension}

    @property
    def variables(self) -> list[Variable]:
        """What is reported besides the parameters: what they imply, and the coefficients."""
        return [*self._implied, *self.noise_variables, *self.coefficient_variables]

    @property
    def dimensions(self) -> dict[str, str]:
        """The dimension of each parameter or other variable that has one."""
        named: list[Parameter | Variable] = [*self.parameters, *self.variables]
        return {each.name: each.dimension for each in named if each.dimension}

    def named_coefficients(self, coefficients: Any) -> dict[str, Any]:
        """Split the mean's coefficients (..., size), an array or a PyTensor variable, by name."""
        named, start = {}, 0
        for variable in self.coefficient_variables:
            own = slice(start, start + len(variable.levels)) if variable.levels else start
            named[variable.name], start = coefficients[..., own], start + len(variable.labels)
        return named

    def implied(self, theta: Array) -> dict[str, Array]:
        """Return what the kernel's parameters imply, given theta (..., size)."""
        return {v.name: of(theta[..., slots]) for v, (of, slots) in self._implied.items()}

    def noise_by_label(self, theta: Any, exp: Any = np.exp) -> dict[str, Any]:
        """Return the noise's sd for each label that it varies with, given theta (..., size).

        Any other column that it varies with is at its typical value. Known errors are left out.
        """
        if not (self.noise and (level := self.noise_parameter)):
            return {}
        sd = theta[..., level.start, None] ** (VARIANCE_POWER[self.noise.quantity] / 2)
        shares = np.pad(self.step_offsets, (level.start + 1, 0))
        return {
            variable.name: sd * exp((theta[..., own] @ shares[own, None] - theta[..., own]) / 2)
            for variable, own in self.noise_variables.items()
        }

    @property
    def function_places(self) -> list[int]:
        """The columns of X that f depends on."""
        return sorted({*self.covariance.places, *self.mean.places})

    def free_slots(self, *roles: Role) -> list[int]:
        """Return where in theta the free parameters with these roles start."""
        return [p.start for p in self.parameters if p.role in roles and p.is_free]

    @cached_property
    def observation_slots(self) -> Indices:
        """The free elements of theta that belong to the family or the noise."""
        own = [p.start for p in self.parameters if p.is_observational]
        return np.intersect1d(self.free, own).astype(np.intp)

    def noise_at(self, X: Array) -> NoiseAt:
        """Prepare the noise variance at the points X, or without noise, what stands in for it."""
        columns, level = self.schema.columns, self.noise_parameter
        amplitudes = np.array([term.amplitude for term in self.covariance.terms])
        if self.noise is None or level is None:
            return NoiseAt(None, 1.0, slice(0), amplitudes, None, np.array([self.scale.noise]))
        bases = [step_basis(columns[place], X[:, place]) for place in self.noise_places]
        return NoiseAt(
            slot=level.start,
            power=VARIANCE_POWER[self.noise.quantity],
            steps=slice(level.start + 1, self.size),
            amplitudes=amplitudes,
            basis=np.hstack(bases) - self.step_offsets if bases else None,
            known=None if self.known_place is None else X[:, self.known_place] ** 2,
        )

    def given(self, theta: Any, noise: Any = 0.0, X: Array | None = None) -> Given:
        """Return what the family needs besides f, for one theta or a (draws, size) array."""
        own = {
            name: theta[slot] if theta.ndim == 1 else theta[:, slot, None]
            for name, slot in self.family_slots.items()
        }
        column = None if X is None or self.family_place is None else X[:, self.family_place]
        return Given(noise, column, own, self.scale.centre)

    def given_at(self, X: Array) -> Callable[[Array], Given]:
        """Prepare `given` for observations at the points X."""
        if self.noise is None:
            return lambda theta: self.given(theta, 0.0, X)
        noise = self.noise_at(X)
        return lambda theta: self.given(theta, noise.floored(theta), X)

    def derived(self, noise: Any) -> dict[str, Any]:
        """Restate the noise parameter, an array or a PyTensor variable, as β and as an sd."""
        assert self.noise is not None
        power = VARIANCE_POWER[self.noise.quantity]
        wanted = ["sd"] if self.noise.setting == 0 else ["beta", "sd"]
        others = [quantity for quantity in wanted if quantity != self.noise.quantity]
        return {NOISE_NAMES[q]: noise ** (power / VARIANCE_POWER[q]) for q in others}
