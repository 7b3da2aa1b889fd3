"""A model with nothing left to decide: every column, name and prior is explicit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.columns import Column
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.covariance import Covariance, Factor, Term
from bayesgp.model.kernels import Elementary, Kernel
from bayesgp.model.mean import Mean
from bayesgp.model.names import identifiers
from bayesgp.model.noise import SPLINE_STEPS, VARIANCE_POWER, Noise, NoiseAt, step_basis
from bayesgp.model.priors import Prior

NOISE_NAMES = {"beta": "beta", "variance": "noise_variance", "sd": "noise_sd"}


@dataclass(frozen=True)
class Parameter:
    """A named part of theta, with a prior or a fixed value for each element.

    `role` is a kernel's keyword (such as "lengthscale"), "noise" or "noise_step". `columns` are
    those along which it is measured: it has their unit.
    """

    name: str
    role: str
    settings: tuple[Prior | float, ...]
    start: int
    columns: tuple[Column, ...] = ()

    @property
    def slots(self) -> slice:
        """Its place in theta."""
        return slice(self.start, self.start + len(self.settings))

    @property
    def is_free(self) -> bool:
        """Whether any element is sampled."""
        return any(isinstance(setting, Prior) for setting in self.settings)

    @property
    def is_signed(self) -> bool:
        """Whether it can be negative. Every other parameter is positive."""
        return self.role == "noise_step"

    @property
    def dimension(self) -> str | None:
        """The name of its dimension, if it has an element for each of several columns."""
        return f"{self.name}_column" if len(self.settings) > 1 else None

    @property
    def labels(self) -> list[str]:
        """A name for each element, as in ArviZ's tables."""
        return [f"{self.name}[{c.name}]" for c in self.columns] if self.dimension else [self.name]


class Model:
    """The layout of theta, and K, the mean and the noise as functions of it.

    Parameters
    ----------
    schema, kernel, noise, mean
        As `bayesgp.model.resolve` leaves them.
    step_offsets
        The training mean of each function that log β is built from.
    """

    def __init__(
        self,
        schema: Schema,
        kernel: Kernel,
        noise: Noise,
        mean: Mean,
        step_offsets: Sequence[float],
    ) -> None:
        self.schema, self.kernel, self.noise, self.mean = schema, kernel, noise, mean
        self.step_offsets = tuple(step_offsets)
        self.parameters: list[Parameter] = []
        self.covariance = self._lay_out_kernel()
        self.noise_parameter = self._add(NOISE_NAMES[noise.quantity], "noise", (noise.setting,))
        self.noise_places = [schema.index(name) for name in noise.varies_with or ()]
        for place, name in zip(
            self.noise_places, identifiers(noise.varies_with or ()), strict=True
        ):
            for step in range(len(schema.columns[place].levels) or SPLINE_STEPS):
                self._add(f"noise_{name}_{step + 1}", "noise_step", (defaults.NOISE_STEP,))
        self.known_place = None if noise.known_sd is None else schema.index(noise.known_sd)
        slopes = [f"slope_{name}" for name in identifiers([column.name for column in mean.columns])]
        self.coefficients = ["intercept", *slopes][: mean.size]
        names = [parameter.name for parameter in self.parameters] + self.coefficients
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise InputError(
                f"Two parameters would be called {clash!r}. Rename a kernel or column."
            )

    def _add(
        self, name: str, role: str, settings: tuple[Any, ...], columns: tuple[Column, ...] = ()
    ) -> Parameter:
        self.parameters.append(Parameter(name, role, settings, self.size, columns))
        return self.parameters[-1]

    def _lay_out_kernel(self) -> Covariance:
        factors, amplitudes = [], {}
        names = iter(identifiers([leaf.name for leaf in self.kernel.leaves() if leaf.name]))
        for number, leaf in enumerate(self.kernel.leaves()):
            prefix = f"{next(names)}_" if leaf.name else ""
            places = tuple(self.schema.index(name) for name in leaf.columns or ())
            columns = tuple(self.schema.columns[place] for place in places)
            if leaf.amplitude is not None:
                amplitudes[number] = self._add(f"{prefix}amplitude", "amplitude", (leaf.amplitude,))
            start = self.size
            for role in leaf.shape:
                along = columns if role in leaf.in_column_units else ()
                self._add(prefix + role, role, leaf.settings(role), along)
            factors.append(Factor(leaf, columns, places, slice(start, self.size)))
        return Covariance(
            tuple(
                Term(
                    component_name(factors[monomial.factors[0]].kernel),
                    amplitudes[monomial.owner].start,
                    tuple(factors[number] for number in monomial.factors),
                )
                for monomial in self.kernel.expand()
            )
        )

    @property
    def size(self) -> int:
        """The length of theta."""
        return self.parameters[-1].slots.stop if self.parameters else 0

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
        """The labels along each parameter dimension."""
        return {p.dimension: [c.name for c in p.columns] for p in self.parameters if p.dimension}

    @property
    def function_places(self) -> list[int]:
        """The columns of X that f depends on."""
        return sorted({*self.covariance.places, *self.mean.places})

    def noise_at(self, X: Array) -> NoiseAt:
        """Prepare the noise variance at the points X."""
        columns, level = self.schema.columns, self.noise_parameter
        bases = [step_basis(columns[place], X[:, place]) for place in self.noise_places]
        return NoiseAt(
            slot=level.start,
            power=VARIANCE_POWER[self.noise.quantity],
            steps=slice(level.start + 1, self.size),
            amplitudes=np.array([term.amplitude for term in self.covariance.terms]),
            basis=np.hstack(bases) - self.step_offsets if bases else None,
            known=None if self.known_place is None else X[:, self.known_place] ** 2,
        )

    def derived(self, noise: Any) -> dict[str, Any]:
        """Restate the noise parameter, an array or a PyTensor variable, as β and as an sd."""
        power = VARIANCE_POWER[self.noise.quantity]
        wanted = ["sd"] if self.noise.setting == 0 else ["beta", "sd"]
        others = [quantity for quantity in wanted if quantity != self.noise.quantity]
        return {NOISE_NAMES[q]: noise ** (power / VARIANCE_POWER[q]) for q in others}


def component_name(leaf: Elementary) -> str:
    """Return the name of the component that starts with `leaf`."""
    return leaf.name or type(leaf).__name__.lower()
