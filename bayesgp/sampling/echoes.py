"""Copies of a mode, which can share all that is learnt about its shape."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from bayesgp.arrays import Array
from bayesgp.sampling.mixture import Component, upper_root
from bayesgp.sampling.modes import NEGLIGIBLE, Mode
from bayesgp.sampling.surrogate import Surrogate
from bayesgp.sampling.teeth import Teeth

MOST_ECHOES = 600
_FEW_ECHOES = 24
"""Of a row too long to list, only the teeth that stand out are worth a proposal of their own."""
_SAME = 3.0
"""A mode within this many sds of an echo is that echo."""


@dataclass(frozen=True)
class Echoes:
    """A mode, then its copies: each moved to a centre, stretched, and higher by a gain.

    `envelopes` cover the rows of teeth that were too long to list.
    """

    mode: Mode
    centres: Array
    stretches: Array
    gains: Array
    envelopes: list[Component]

    @classmethod
    def along(cls, mode: Mode, rows: list[Teeth]) -> Self:
        """Return the heaviest combinations of one tooth from each row."""
        centres, gains, envelopes = mode.centre[None], np.zeros(1), []
        stretches = np.ones_like(centres)
        for teeth in rows:
            count, place = 1 + len(teeth.gains), teeth.place
            positions = np.append(mode.centre[place], teeth.positions)
            centres, stretches = np.tile(centres, (count, 1)), np.tile(stretches, (count, 1))
            centres[:, place] = positions.repeat(len(gains))
            stretches[:, place] = np.append(1, teeth.stretches).repeat(len(gains))
            gains = np.add.outer(np.append(0, teeth.gains), gains).ravel()
            masses = gains + np.log(stretches).sum(axis=1)
            heaviest = np.argsort(-masses)[: MOST_ECHOES if teeth.complete else _FEW_ECHOES]
            kept = np.union1d([0], heaviest[masses[heaviest] > masses.max() - NEGLIGIBLE])
            centres, stretches, gains = centres[kept], stretches[kept], gains[kept]
            if not teeth.complete:
                envelopes.append(_envelope(mode, teeth))
        return cls(mode, centres, stretches, gains, envelopes)

    @property
    def shares(self) -> Array:
        """Each one's share of their mass."""
        return np.asarray(softmax(self.gains + np.log(self.stretches).sum(axis=1)))

    @property
    def total(self) -> float:
        """Their mass, as a multiple of the mode's own."""
        return float(1 / max(self.shares[0], 1e-100))

    def of[T: (Component, Surrogate)](self, shape: T) -> list[T]:
        """Return something that describes the mode, moved to each echo."""
        centres = self.centres + (shape.centre - self.mode.centre) * self.stretches
        copies = [shape]
        for centre, stretch in zip(centres[1:], self.stretches[1:], strict=True):
            copies.append(replace(shape, centre=centre, root=shape.root * stretch))
        return copies

    def include(self, other: Mode) -> bool:
        """Say whether another mode is one of the copies, listed or not."""
        offsets = (other.centre - self.centres[1:]) / self.stretches[1:]
        distances = np.linalg.norm(offsets @ np.linalg.inv(self.mode.root), axis=1)
        enveloped = (envelope.distance(other.centre) < _SAME for envelope in self.envelopes)
        return bool((distances < _SAME).any()) or any(enveloped)


def _envelope(mode: Mode, teeth: Teeth) -> Component:
    """Widen a mode along a row of teeth, until it falls off no faster than they do."""
    offsets = teeth.positions - mode.centre[teeth.place]
    drops = teeth.gains.max(initial=0) - teeth.gains
    covariance = mode.root.T @ mode.root
    covariance[teeth.place, teeth.place] += (offsets**2 / (1 + 2 * drops)).max(initial=0)
    return Component(mode.centre, upper_root(covariance))
