"""A named part of theta, which says what it is."""

from dataclasses import dataclass
from enum import Enum, auto

from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.priors import Prior

MOST_PARAMETERS = 200
"""The warm-up needs gradients in proportion to their number, and each costs as much again."""

IN_UNIT = "in the response's unit"
"""In a meaning, this stands for the scale of f."""


class Role(Enum):
    """What a parameter does, which tells the search for modes how to treat it."""

    AMPLITUDE = auto()
    LENGTHSCALE = auto()
    PERIOD = auto()
    COHERENCE = auto()
    PLACE = auto()
    ANGLE = auto()
    CORRELATION = auto()
    SHAPE = auto()
    WARP = auto()
    MEAN = auto()
    FAMILY = auto()
    NOISE = auto()
    NOISE_STEP = auto()


@dataclass(frozen=True)
class Parameter:
    """A named part of theta, with a prior or a fixed value for each element.

    `meaning` is for a reader of the report. `columns` are those along which it is measured: it has
    their unit, unless it is a warp. `signed` lets a parameter of any role be negative. `elements`
    names several settings that are not one for each column.
    """

    name: str
    role: Role
    meaning: str
    settings: tuple[Prior | float, ...]
    start: int
    columns: tuple[Column, ...] = ()
    signed: bool = False
    elements: tuple[str, ...] = ()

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
        return self.signed or self.role in (Role.WARP, Role.NOISE_STEP)

    @property
    def is_observational(self) -> bool:
        """Whether it describes how y depends on f, and not f itself."""
        return self.role in (Role.FAMILY, Role.NOISE, Role.NOISE_STEP)

    @property
    def dimension(self) -> str | None:
        """The name of its dimension, if it has several elements."""
        kind = "label" if self.elements else "column"
        return f"{self.name}_{kind}" if len(self.settings) > 1 else None

    @property
    def coordinates(self) -> list[str]:
        """The labels along that dimension."""
        return list(self.elements) or [column.name for column in self.columns]

    @property
    def labels(self) -> list[str]:
        """A name for each element, as in ArviZ's tables."""
        return [f"{self.name}[{c}]" for c in self.coordinates] if self.dimension else [self.name]


def require_few_parameters(count: int) -> None:
    """Refuse more free parameters than can be sampled."""
    if count > MOST_PARAMETERS:
        raise InputError(
            f"The model has {count:,} or more free parameters, and at most {MOST_PARAMETERS} can "
            "be sampled. Use fewer columns, or let them share a lengthscale with ard=False."
        )
