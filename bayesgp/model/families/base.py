"""What every family provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.families.given import Given
from bayesgp.model.families.transforms import Transform
from bayesgp.model.priors import Prior, check_setting

type Fault = tuple[Mask, str, str]
"""Rows that cannot be used, what is wrong with each, and the remedy."""


@dataclass(frozen=True)
class LinkScale:
    """The responses as seen on f's scale, which the default priors and the search go by.

    `noise` is the variance that one observation amounts to, for a family with no noise of its own.
    """

    centre: float
    sd: float
    noise: float = 0.0


class Tilted(NamedTuple):
    """A normal density of f times the likelihood of one observation.

    `log_mass` is the log of its integral, and `mean` its mean. A normal likelihood with this
    `precision`, and this `slope` of its log at that mean, would give it the same two moments.
    """

    log_mass: Array
    mean: Array
    slope: Array
    precision: Array


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """The distribution of an observation y, given the value f of the process.

    A subclass is a frozen dataclass with a field for each name in `parameters`. Its methods take
    flat arrays of one length, except that f may also have a first axis of nodes.
    """

    registry: ClassVar[dict[str, type["Family"]]] = {}
    has_noise: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False
    column_field: ClassVar[str] = ""
    """The field that may name a column: "exposure", "trials" or "censored"."""
    meanings: ClassVar[dict[str, str]] = {}
    """Its own parameters, which are all positive, and what each one is."""

    def __init_subclass__(cls) -> None:
        Family.registry[cls.__name__] = cls

    def __post_init__(self) -> None:
        kind = type(self).__name__
        for name in self.meanings:
            check_setting(getattr(self, name), f"{kind}'s {name}")
        if not isinstance(self.column, str | None):
            raise InputError(
                f"{kind}'s {self.column_field} is the name of a column. Add its values to X."
            )

    def __repr__(self) -> str:
        given = [f.name for f in fields(self) if getattr(self, f.name) is not None]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in given)})"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that it adds to theta."""
        return tuple(self.meanings)

    @property
    def column(self) -> str | None:
        """The name of its column, if it has one."""
        return getattr(self, self.column_field, None)

    @property
    def is_conjugate(self) -> bool:
        """Whether the data, perhaps transformed, are a Gaussian regression as they stand."""
        return False

    @property
    @abstractmethod
    def link(self) -> Transform:
        """The map from what `predict` returns to f."""

    @property
    @abstractmethod
    def equation(self) -> str:
        """How Y depends on F, as plain text."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """The same in a sentence, for a reader of the report."""

    def value_name(self, response: Column) -> str:
        """Say in words what `predict` returns."""
        return response.name

    # The data, and default priors.

    def faults(self, y: Array, given: Given) -> Iterator[Fault]:
        """Yield the ways in which responses can be unusable."""
        yield from ()

    def column_faults(self, column: Array) -> Iterator[Fault]:
        """Yield the ways in which the values of its column can be unusable."""
        yield from ()

    @abstractmethod
    def on_link(self, y: Array, given: Given) -> Array:
        """Return y roughly on f's scale, whatever the parameters are."""

    @abstractmethod
    def link_scale(self, y: Array, given: Given) -> LinkScale:
        """Summarise the responses on f's scale."""

    def with_defaults(self, y: Array) -> Self:
        """Fill in a default prior for each of its parameters that was left out."""
        return self

    def amplitude_prior(self, scale: float) -> Prior:
        """Return the default prior of a kernel's amplitude."""
        return defaults.amplitude(scale)

    def mean_width(self, scale: float) -> float:
        """Return the prior sd of the mean's coefficients."""
        return defaults.MEAN_WIDTH * scale

    def size(self, given: Given) -> Any:
        """Return how many times `predict`'s value an observation is: its exposure or trials."""
        return 1.0

    def is_mass(self, y: Array, given: Given) -> Mask:
        """Say which observations have a probability, and not a density."""
        return np.full(np.shape(y), self.is_discrete)

    # Given f.

    @abstractmethod
    def log_kernel(self, y: Array, f: Array, given: Given) -> Array:
        """Return log p(y | f), less `log_constant`."""

    @abstractmethod
    def log_constant(self, y: Array, given: Given) -> Array:
        """Return the part of log p(y | f) that is free of f."""

    @abstractmethod
    def slope(self, y: Array, f: Array, given: Given) -> Array:
        """Return the derivative of log p(y | f) in f."""

    @abstractmethod
    def guess(self, y: Array, given: Given) -> tuple[Array, Array]:
        """Return roughly the f that each observation alone suggests, and the variance of that."""

    @abstractmethod
    def draw(self, f: Array, given: Given, rng: np.random.Generator) -> Array:
        """Draw y."""

    @abstractmethod
    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        """Add the observed variable "Y" to the current PyMC model."""

    # Given that f is N(mean, variance).

    @abstractmethod
    def tilted(self, y: Array, mean: Array, variance: Array, given: Given, nodes: int) -> Tilted:
        """Multiply that normal by the likelihood of y, using about `nodes` nodes to integrate."""

    @abstractmethod
    def log_density(self, y: Array, mean: Array, variance: Array, given: Given) -> Array:
        """Return log p(y), which is −∞ for a value that cannot occur."""

    @abstractmethod
    def tail(self, y: Array, mean: Array, variance: Array, given: Given, sign: Any) -> Array:
        """Return P(Y ≤ y) where `sign` is 1, and P(Y > y) where it is −1."""

    @abstractmethod
    def outside(self, y: Array, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        """Return the probabilities of falling below, and above, what was observed."""

    @abstractmethod
    def moments(self, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        """Return the mean and the variance of y."""
