"""What a model can tell a sampler in advance about where its mass may be."""

from dataclasses import dataclass

from bayesgp.arrays import Array, Indices


@dataclass(frozen=True)
class Start:
    """Points of which the best is worth climbing from, and the size of a safe step in each u."""

    candidates: Array
    scale: Array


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


@dataclass(frozen=True)
class Landmarks:
    """What the model can tell a sampler in advance."""

    starts: list[Start]
    ridges: list[Ridge]
