"""What a model can tell a sampler in advance about where its mass may be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from bayesgp.arrays import Array, Indices
from bayesgp.sampling.target import Target


@dataclass(frozen=True)
class Start:
    """Points of which the best is worth climbing from, and the size of a safe step in each u.

    `covariance` is a guess at that of the mode above them. If that mode `is_subtle`, no rough
    density can be trusted to show it.
    """

    candidates: Array
    scale: Array
    covariance: Array | None = None
    is_subtle: bool = False


@dataclass(frozen=True)
class Ridge:
    """Two coordinates of which only the total exp(2·u[signal]) + exp(2·power·u[noise]) matters.

    That happens when the coordinates in `shortened` are low: the signal then imitates noise.
    `width` is about the sd of the log of the total's square root.
    """

    signal: int
    noise: int
    power: float
    shortened: Indices
    width: float


class Comb(Protocol):
    """A coordinate along which a mode may recur as a row of narrow teeth.

    It is ruled into cells, numbered from zero, that hold about one tooth each.
    """

    place: int
    crowded: bool
    """Whether teeth stand so close that a climb is unlikely to start on the right one."""

    def cells(self, positions: Array) -> Array:
        """Return where values of the coordinate lie, counted in cells."""

    def positions(self, cells: Array) -> Array:
        """Invert `cells`. What the coordinate cannot reach gives NaN."""

    def likely_cells(self, u: Array) -> Array:
        """Return where the teeth of a mode at `u` may be, likeliest first."""


@dataclass(frozen=True)
class Landmarks:
    """What the model can tell a sampler in advance.

    `second_look` is given the best mode so far. It returns starts wherever that mode leaves room
    for a better one. `rough` is a much cheaper density whose modes are near the true ones.
    """

    starts: list[Start]
    ridges: list[Ridge]
    combs: Sequence[Comb] = ()
    second_look: Callable[[Array], list[Start]] | None = None
    rough: Target | None = None
