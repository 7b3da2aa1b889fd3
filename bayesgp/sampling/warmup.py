"""Everything that adapts: the modes, a surrogate for each hill, and the jump proposal."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayesgp.arrays import Array
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.jumps import ridge_components, tune_jump
from bayesgp.sampling.mixture import Component, Mixture
from bayesgp.sampling.modes import Mode, find_modes, separate_hills
from bayesgp.sampling.moves import Glide, Momentum
from bayesgp.sampling.target import Target
from bayesgp.sampling.training import MOST_ROUNDS, Hill

MOST_SURROGATES = 4
_WORTH_A_SURROGATE = 0.02
_COVERED = 3.0
"""A mode within this many sds of a hill's centre needs no proposal of its own."""
_HOT_SHARE = 0.15
_HEAT = 3.0
_TRAPS = 6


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
        self.modes = find_modes(target, landmarks.starts, [], tick)
        self.hills: list[Hill] = []
        self._extras = [
            c for r in landmarks.ridges for c in ridge_components(target, self.modes[0], r)
        ]
        self._build(np.empty((0, len(target.centre))))

    def starts(self, chains: int) -> Array:
        """Return starting points that are spread over the hills, and more widely than draws."""
        pools = [self.rng.permutation(hill.walkers.u) for hill in self.hills]
        turns = (divmod(chain, len(pools)) for chain in range(chains))
        return np.array([pools[hill][turn % len(pools[hill])] for turn, hill in turns])

    def learn_from(self, u: Array, stays: Array) -> None:
        """Mend the moves, given the points of a run and how many draws it stayed at each."""
        traps = u[np.argsort(-stays)[:_TRAPS]]
        root = self.hills[0].shape.root
        scale = np.minimum(self.target.spread, 3 * np.linalg.norm(root, axis=0))
        starts = [Start(trap[None], scale) for trap in traps]
        self.modes = find_modes(self.target, starts, self.modes, self.tick)
        self._extras += [Component(trap, root) for trap in traps[:3]]
        typical = self.rng.choice(u, 2 * len(root), p=stays**2 / (stays @ stays))
        self._build(np.vstack([traps, traps, typical]))

    def _build(self, visited: Array) -> None:
        weight = dict(zip(self.modes, softmax([mode.log_mass for mode in self.modes]), strict=True))

        def mass(modes: list[Mode]) -> float:
            return float(sum(weight[mode] for mode in modes))

        groups = separate_hills(self.target, self.modes)[:MOST_SURROGATES]
        groups = [group for group in groups if mass(group) > _WORTH_A_SURROGATE]
        trained = {hill.summit: hill for hill in self.hills}
        self.hills = [
            trained.get(group[0]) or Hill(self.target, group, self.rng) for group in groups
        ]
        regions = self._borders().weighted_log_densities(visited).argmax(axis=0)
        for number, hill in enumerate(self.hills):
            hill.include(visited[regions == number])
            hill.train(self.rounds, self.tick)

        surrogates = tuple(hill.surrogate for hill in self.hills)
        momentum = Momentum(_HOT_SHARE, 1 + _HEAT / len(self.target.centre) ** 0.5)
        self.glide = Glide(surrogates, momentum, self._borders() if len(groups) > 1 else None)
        shapes = [hill.shape for hill in self.hills]
        loose = [
            m for m in self.modes if min(shape.distance(m.centre) for shape in shapes) > _COVERED
        ]
        masses = [
            *map(mass, groups),
            *(weight[mode] for mode in loose),
            *(0.2 for _ in self._extras),
        ]
        components = [*shapes, *loose, *self._extras]
        self.jump = tune_jump(
            self.target, self.glide, components, np.array(masses), self.rng, self.tick
        )

    def _borders(self) -> Mixture:
        return Mixture([hill.shape for hill in self.hills], np.ones(len(self.hills)))
