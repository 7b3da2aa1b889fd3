"""Which layout of the approximation to try first, and which next."""

from collections.abc import Callable, Iterator

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.by_patches import PatchRefinement
from bayesgp.fitting.discrepancy import Normals, normal_errors
from bayesgp.fitting.refinement import Refinement
from bayesgp.inference.likelihood import Likelihood
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.sampling.hints import Start
from bayesgp.solvers.vecchia.grain import ALL_NEIGHBOURS, Grain

_MAP_COLUMNS = 3
_TRIED_LEVELS = (1, 3)


class Layouts:
    """Patches come first for a map, and cells for a table, unless that is a map in disguise."""

    def __init__(self, pilot: Likelihood, seed: int) -> None:
        self._pilot, self._seed, self._starts = pilot, seed, list[Start]()
        self._patches: Refinement | None = None
        self._each = self._in_turn()

    def next(self, tick: Callable[[], object]) -> Refinement | None:
        """Return the next layout, refined and ready to sample unless it is hopeless."""
        self._tick = tick
        return next(self._each, None)

    def patches(self, tick: Callable[[], object]) -> Refinement:
        """Return the patches, however poor they are."""
        if self._patches is None:
            self._patches = patches = PatchRefinement(self._pilot, self._seed, tick, self._starts)
            patches.interpolate()
        return self._patches

    def _in_turn(self) -> Iterator[Refinement]:
        pilot = self._pilot
        columns = [pilot.model.schema.columns[place] for place in pilot.solver.covariance.places]
        is_map = sum(column.kind != "label" for column in columns) <= _MAP_COLUMNS
        if is_map or len(pilot.replicates.sites) <= ALL_NEIGHBOURS:
            yield self.patches(self._tick)
            self._starts = self.patches(self._tick).starts
        from bayesgp.fitting.by_cells import CellRefinement

        cells = CellRefinement(pilot, self._seed, self._tick, self._starts)
        self._starts = cells.starts
        if not (self._patches or cells.is_quick) and _patches_agree(pilot, cells.theta):
            yield self.patches(self._tick)
        if not cells.is_hopeless:
            cells.tick = self._tick
            cells.correct()
        yield cells
        if cells.is_quick and not self._patches and _patches_agree(pilot, cells.theta):
            yield self.patches(self._tick)


def _patches_agree(likelihood: Likelihood, theta: Array) -> bool:
    """Say whether few neighbours and many predict nearly every left-out row alike, at `theta`."""
    sites = len(likelihood.replicates.sites)

    def left_out(level: int) -> Normals:
        return likelihood.solved_by(Grain.at(level, theta, sites)).condition(theta).cavities()

    errors = normal_errors(*likelihood.map(left_out, _TRIED_LEVELS, 10))
    return bool(np.quantile(errors, 0.99) < 3 * TOLERANCE)
