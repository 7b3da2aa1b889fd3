"""Everything that adapts: the modes, a surrogate for each hill, and the jump proposal."""

from collections.abc import Callable
from itertools import compress

import numpy as np
from scipy.special import softmax

from bayesgp.arrays import Array
from bayesgp.sampling.chains import BLOCK, SurrogateChains
from bayesgp.sampling.crowd import Crowd
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.jumps import ridge_components, tune_jump
from bayesgp.sampling.mixture import Component, Mixture
from bayesgp.sampling.modes import Mode, separate_hills
from bayesgp.sampling.moves import Glide, Jump, Momentum
from bayesgp.sampling.search import Search
from bayesgp.sampling.target import Target
from bayesgp.sampling.training import MOST_ROUNDS, Hill

MOST_SURROGATES = 4
_WORTH_A_SURROGATE = 0.02
_COVERED = 3.0
"""A mode within this many sds of a hill's centre needs no proposal of its own."""
_HOT_SHARE = 0.15
_HEAT = 3.0
_TRAPS = 6
_PEN_MARGIN, _PEN_HEAT = 0.8, 0.5
"""In sds, and for each unit of acceptance that the surrogate lacks."""
_MOST_SEARCHES = 4
_UNLISTED = 1000.0
_UNLISTED_JUMPS = 8.0
"""Where teeth are too many to list, only jumps move a chain, and most fall between teeth.

So their envelope gets this weight beside the listed ones, and there are this many jumps a draw.
"""
_SURPRISE = 2.0
"""A point this far above every known mode belongs to one that the search missed."""


class WarmUp:
    """Builds `glide`, which crosses each hill, and `jump`, which goes between them."""

    def __init__(
        self,
        target: Target,
        landmarks: Landmarks,
        rng: np.random.Generator,
        tick: Callable[[], object],
        rounds: int = MOST_ROUNDS,
    ) -> None:
        self.target, self.rng, self.tick, self.rounds = target, rng, tick, rounds
        self._search, self._searches = Search(target, landmarks, tick), 0
        self.hills: list[Hill] = []
        self._extras = [
            c for r in landmarks.ridges for c in ridge_components(target, self.modes[0], r)
        ]
        self._build(np.empty((0, len(target.centre))))

    @property
    def modes(self) -> list[Mode]:
        """The modes found so far, heaviest first."""
        return self._search.modes

    def search_again_from(self, u: Array) -> bool:
        """If the point `u` is above every known mode, climb on from it, rebuild, and say so."""
        surprising = self.target.values(u[None])[0] > self._search.highest + _SURPRISE
        if not surprising or self._searches == _MOST_SEARCHES:
            return False
        self._searches += 1
        self._climb_from(u[None])
        self._build(np.empty((0, len(u))))
        return True

    def starts(self, chains: int) -> Array:
        """Return starting points that are spread over the hills, and more widely than draws."""
        pools = [self.rng.permutation(hill.walkers.u) for hill in self.hills]
        turns = (divmod(chain, len(pools)) for chain in range(chains))
        return np.array([pools[hill][turn % len(pools[hill])] for turn, hill in turns])

    def chains(self, starts: Array) -> SurrogateChains:
        """Return chains that trade with a crowd, if there is one hill and a crowd can cross it."""
        hill, crowd = self.hills[0], None
        if self.glide.borders is None:
            pen = hill.pen(_PEN_MARGIN, 1 + _PEN_HEAT * (1 - hill.acceptance))
            crowd = Crowd.gather(pen, hill.walkers.u, (BLOCK, len(starts)), self.rng)
        return SurrogateChains(self.target, self.glide, self.jump, starts, self.rng, crowd)

    def learn_from(self, u: Array, stays: Array) -> None:
        """Mend the moves, given the points of a run and how many draws it stayed at each."""
        traps = u[np.argsort(-stays)[:_TRAPS]]
        root = self.hills[0].shape.root
        self._climb_from(traps)
        self._extras += [Component(trap, root) for trap in traps[:3]]
        typical = self.rng.choice(u, 2 * len(root), p=stays**2 / (stays @ stays))
        self._build(np.vstack([traps, traps, typical]))

    def _climb_from(self, points: Array) -> None:
        sds = np.linalg.norm(self.hills[0].shape.root, axis=0)
        scale = np.minimum(self.target.spread, 3 * sds)
        self._search.resume([Start(point[None], scale) for point in points])

    def _build(self, visited: Array) -> None:
        echoes = self._search.echoes
        shares = softmax([mode.log_mass + np.log(echoes(mode).total) for mode in self.modes])
        weight = dict(zip(self.modes, shares, strict=True))
        groups = separate_hills(self.target, self.modes)
        heavy = [sum(map(weight.__getitem__, group)) > _WORTH_A_SURROGATE for group in groups]
        groups = list(compress(groups, heavy))[:MOST_SURROGATES] or groups[:1]
        self._train(groups, visited)

        # Each echo of a hill borrows its surrogate and its shape.
        surrogates, shapes, masses = [], [], []
        for hill, group in zip(self.hills, groups, strict=True):
            copies = echoes(group[0])
            surrogates += copies.of(hill.surrogate)
            shapes += copies.of(hill.shape)
            masses += list(sum(map(weight.__getitem__, group)) * copies.shares)
        momentum = Momentum(_HOT_SHARE, 1 + _HEAT / len(self.target.centre) ** 0.5)
        borders = _borders(shapes) if len(shapes) > 1 else None
        self.glide = Glide(tuple(surrogates), momentum, borders)

        for mode in self.modes:
            if min(hill.shape.distance(mode.centre) for hill in self.hills) > _COVERED:
                shapes += echoes(mode).of(mode)
                masses += list(weight[mode] * echoes(mode).shares)
            shapes += echoes(mode).envelopes
            masses += [_UNLISTED * weight[mode]] * len(echoes(mode).envelopes)
        masses += [0.2] * len(self._extras)
        self.jump = tune_jump(
            self.target, self.glide, shapes + self._extras, np.array(masses), self.rng, self.tick
        )
        if any(echoes(hill.summit).envelopes for hill in self.hills):
            self.jump = Jump(self.jump.mixture, _UNLISTED_JUMPS)

    def _train(self, groups: list[list[Mode]], visited: Array) -> None:
        trained = {hill.summit: hill for hill in self.hills}
        self.hills = [
            trained.get(group[0]) or Hill(self.target, group, self.rng) for group in groups
        ]
        copies = [self._search.echoes(hill.summit).of(hill.shape) for hill in self.hills]
        shapes = [shape for own in copies for shape in own]
        regions = _borders(shapes).weighted_log_densities(visited).argmax(axis=0)
        for hill, (home, *_) in zip(self.hills, copies, strict=True):
            hill.include(visited[regions == shapes.index(home)])
            hill.train(self.rounds, self.tick)


def _borders(shapes: list[Component]) -> Mixture:
    return Mixture(list(shapes), np.ones(len(shapes)))
