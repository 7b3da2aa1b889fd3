"""Climbing, then doubting the result, until no doubt leads any higher."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from bayesgp.arrays import Array
from bayesgp.sampling.echoes import Echoes
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.modes import NEGLIGIBLE, Mode, find_modes
from bayesgp.sampling.target import Target
from bayesgp.sampling.teeth import find_teeth

_MOST_ROUNDS = 12
_PROGRESS = 1.0
"""A gain in log density that earns another round."""
_SAME_ROW = 0.1
"""Modes whose counts of cells differ by less than this share are teeth of one row."""
_MOST_ROWS = 5
_MOST_COMBED = 3
_WORTH_COMBING = 5.0
_UNDERRATED = 3.0


class Search:
    """The `modes` within `margin` of the heaviest, heaviest first, and the echoes of each."""

    def __init__(
        self,
        target: Target,
        landmarks: Landmarks,
        tick: Callable[[], object],
        margin: float = NEGLIGIBLE,
    ) -> None:
        self._target, self._landmarks, self._tick, self._margin = target, landmarks, tick, margin
        self.modes: list[Mode] = []
        self._echoes: dict[Mode, Echoes] = {}
        self._rough_modes: list[Mode] = []
        self._doubted = -np.inf
        self.resume(landmarks.starts)

    @property
    def highest(self) -> float:
        """The greatest log density at any mode."""
        return max(mode.value for mode in self.modes)

    def echoes(self, mode: Mode) -> Echoes:
        """Return where a mode recurs. The first place is its own."""
        return self._echoes.get(mode) or Echoes.along(mode, [])

    def resume(self, starts: list[Start]) -> None:
        """Climb from `starts`, and from wherever the best mode then leaves room for a better."""
        # A mode on the wrong tooth can be any distance below its neighbour on the right one.
        crowded = any(comb.crowded for comb in self._landmarks.combs)
        margin, rows = (np.inf, _MOST_ROWS) if crowded else (self._margin, 1)
        for _ in range(_MOST_ROUNDS):
            self._climb(starts, margin)
            starts = [
                start for mode in self._leaders()[:rows] for start in self._higher_teeth(mode)
            ]
            if not (starts := starts or self._second_look()):
                break
        self.modes = [m for m in self.modes if m.log_mass > self.modes[0].log_mass - self._margin]
        self._merge_echoes()

    def _climb(self, starts: list[Start], margin: float) -> None:
        """Climb on any rough density first, and on the true one from wherever that leads."""
        plain = [start for start in starts if not start.is_subtle]
        if plain and (rough := self._landmarks.rough):
            known = self._rough_modes
            self._rough_modes = find_modes(rough, plain, known, self._tick, 2 * margin)
            near = [
                Start(mode.centre[None], self._target.spread, mode.root.T @ mode.root)
                for mode in self._rough_modes
                if mode not in known
            ]
            if near:
                self.modes = find_modes(self._target, near, self.modes, self._tick, margin)
            starts = [start for start in starts if start.is_subtle] + self._misjudged(rough, plain)
        if starts:
            self.modes = find_modes(self._target, starts, self.modes, self._tick, margin)

    def _misjudged(self, rough: Target, starts: list[Start]) -> list[Start]:
        """Return the starts above every mode, or not half as far below as `rough` has them."""
        points = [s.candidates[rough.values(s.candidates).argmax()] for s in starts]
        u = np.array([*points, self.modes[0].centre])
        values = self._target.values(u)
        rough_values = rough.values(u)
        doubtful = 2 * (values[-1] - values) < rough_values[-1] - rough_values - _UNDERRATED
        doubtful |= values > self.highest
        return list(compress(starts, doubtful))

    def _leaders(self) -> list[Mode]:
        """Return the heaviest mode of each row of teeth, heaviest first."""
        leaders: dict[Mode, Array] = {}
        for mode in self.modes:
            cells = np.log(
                [comb.cells(mode.centre[[comb.place]]) for comb in self._landmarks.combs]
            )
            if all((np.abs(cells - other) > _SAME_ROW).any() for other in leaders.values()):
                leaders[mode] = cells
        return list(leaders)

    def _second_look(self) -> list[Start]:
        best = max(self.modes, key=lambda mode: mode.value)
        if not self._landmarks.second_look or best.value < self._doubted + _PROGRESS:
            return []
        self._doubted = best.value
        return self._landmarks.second_look(best.centre)

    def _higher_teeth(self, mode: Mode) -> list[Start]:
        """Comb around a mode, once. Return a start at its highest echo, if that is higher."""
        if mode in self._echoes or not self._landmarks.combs:
            return []
        rows = [find_teeth(self._target, mode, comb, self._tick) for comb in self._landmarks.combs]
        echoes = self._echoes[mode] = Echoes.along(mode, rows)
        top = echoes.gains.argmax()
        if echoes.gains[top] < _PROGRESS:
            return []
        sds = np.linalg.norm(mode.root, axis=0) * echoes.stretches[top]
        return [Start(echoes.centres[top, None], np.minimum(self._target.spread, 5 * sds))]

    def _merge_echoes(self) -> None:
        """Drop each mode that is an echo of a heavier one, and comb around the heaviest others."""
        kept: list[Mode] = []
        for mode in self.modes:
            if not any(self.echoes(other).include(mode) for other in kept):
                heavy = mode.log_mass > self.modes[0].log_mass - _WORTH_COMBING
                if heavy and len(kept) < _MOST_COMBED:
                    self._higher_teeth(mode)
                kept.append(mode)
        self.modes = kept
