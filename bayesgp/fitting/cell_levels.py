"""How many pivots a table's cells must share, and where the modes lie.

The pivots must outnumber the fit's degrees of freedom, and those depend on the mode.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.fitting.refinement import Refinement
from bayesgp.inference.density import Density
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.stand_in import density_of
from bayesgp.posterior.answering import MOST_EXACT_SITES
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import NEGLIGIBLE, climb
from bayesgp.sampling.search import Search
from bayesgp.solvers.choice import dense_is_affordable
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.vecchia.cells import Cells
from bayesgp.solvers.vecchia.grain import RANKS, Grain

_FIRST_LEVEL = 2
_PIVOTS_A_FREEDOM, _CHEAP_RANK = 2.0, 1024
"""Past that rank, one pivot for each will do, since correcting it costs less than more would."""
_BEYOND_HOPE = 1.3
"""Degrees of freedom for each pivot of the last level, as a coarse one counts them."""
_MOST_ENTRIES = 1.6e8
"""Sites times pivots. The reference for results holds four times as many numbers."""
_SEARCHED_SITES, _DOUBTED_SITES = 1000, 8000
_RIVALS = 3
_NEAR_ENOUGH = 0.3
"""How far below a summit a costly climb may end."""
_MOST_LAYOUTS, _SIMILAR = 3, 0.5
"""A layout serves for a mode whose parameters are within so many prior sds of its own."""


class CellLevels(Refinement):
    """Finds the modes and the level that they need.

    The level after the last is the exact solver, if that is affordable. `starts` replaces the
    search.

    Attributes
    ----------
    freedom
        The effective number of parameters in f, at the mode.
    """

    def __init__(
        self,
        pilot: Likelihood,
        seed: int,
        tick: Callable[[], object],
        starts: list[Start] | None = None,
    ) -> None:
        super().__init__(pilot, seed, tick, starts)
        self._plain = pilot
        self._may_be_exact = dense_is_affordable(
            pilot.model, self._sites, pilot.cores, MOST_EXACT_SITES
        )
        dense = Dense.cost(pilot.model.covariance, self._sites) if self._may_be_exact else np.inf
        usable = [
            rank * self._sites <= _MOST_ENTRIES
            and Cells.cost(self._sites, Grain.of_cells(rank, self.theta)) < dense / 2
            for rank in RANKS
        ]
        self._last_level = max(_FIRST_LEVEL, sum(usable) - 1)
        if self._prior.size:
            self._search()
        self._choose_level()

    def _grain(self, level: int) -> Grain:
        return Grain.of_cells(RANKS[min(level, self._last_level)], self.theta)

    def _at(self, level: int) -> Likelihood:
        is_exact = level > self._last_level and self._may_be_exact
        return self._plain.solved_by("dense" if is_exact else self._grain(level))

    def _search(self) -> None:
        """Find the modes of a few sites, and doubt them on more."""
        if not self.starts:
            density = Density(self._prior, self._sample(_SEARCHED_SITES).solved_by("dense"))
            self._start_from(Search(density, landmarks(density, self._rng), self.tick).modes)
        self.theta = self._prior.theta(self.starts[0].candidates)[0]
        density = Density(self._prior, self._sample(_DOUBTED_SITES).solved_by(self._grain(0)))
        marks = landmarks(density, self._rng)

        def second_look(u: Array) -> list[Start]:
            """Keep the best starts that the residuals suggest. The rest have had their turn."""
            assert marks.second_look is not None
            starts = [start for start in marks.second_look(u) if start.is_subtle or marks.combs]
            return sorted(starts, key=lambda s: -density.values(s.candidates).max())[:_RIVALS]

        fewer = replace(marks, starts=self.starts[:_RIVALS], second_look=second_look)
        self._modes = Search(density, fewer, self.tick, 4 * NEGLIGIBLE).modes[:_RIVALS]
        self._centre_on(self._modes[0])
        self._start_from(self._modes)

    def _sample(self, sites: int) -> Likelihood:
        some = self._rng.permutation(self._sites)[:sites]
        return self._plain.of_rows(np.isin(self._plain.replicates.site_of_row, some))

    def _choose_level(self) -> None:
        """Climb ever finer levels, until one has pivots enough for the degrees of freedom."""
        self._level, most = _FIRST_LEVEL, RANKS[self._last_level]
        while True:
            if self._plain.cavities and (self._level == _FIRST_LEVEL or not self._prior.size):
                self._stand_in_anew()
            self._lay_out()
            # With fewer pivots than that, a level is another model, and its modes tell nothing.
            if self._prior.size and self.freedom < RANKS[self._level]:
                self._settle()
            wanted = max(self.freedom, min(_PIVOTS_A_FREEDOM * self.freedom, _CHEAP_RANK))
            needed = int(np.searchsorted(RANKS, wanted))
            if min(needed, self._last_level) <= self._level or self.freedom > _BEYOND_HOPE * most:
                break
            self._level = min(needed, self._level + 3, self._last_level)
        if self.freedom > most and self._may_be_exact:
            self._level = self._last_level + 1
        elif self.freedom > most:
            self._expected_error = np.inf

    def _lay_out(self) -> None:
        """Lay the level out at `theta`, and count the degrees of freedom there."""
        self._costly = self._at(self._level)
        conditioned = self._costly.condition(self.theta)
        noise, diagonal = conditioned.sites.noise, conditioned.factorisation.inverse_diagonal()
        counted = float(np.sum(1 - noise * diagonal))
        # With too few pivots, each cell counts again what the cells have in common.
        self.freedom = counted / (1 + 0.2 * math.log(max(1, counted / RANKS[self._level])))
        self.tick()

    def _settle(self) -> None:
        """Climb the level, and lay it out again for its best mode while that moves far."""
        for _ in range(_MOST_LAYOUTS):
            before, density = self.starts[0].candidates, density_of(self._prior, self._costly)
            modes = climb(density, self.starts, [], self.tick, _NEAR_ENOUGH)
            self._modes = [m for m in modes if m.value > modes[0].value - 2 * NEGLIGIBLE]
            self._centre_on(modes[0])
            self._start_from(self._modes)
            moved = np.abs(modes[0].centre - before) / self._prior.spread
            if moved.max() < _SIMILAR:
                return
            self._lay_out()

    def _stand_in_anew(self) -> None:
        self._anchor(min(self._level, self._last_level))
        self._plain = self.likelihood

    @property
    def is_quick(self) -> bool:
        """Whether so few pivots serve that patches could not be much quicker."""
        return self._level <= min(self._last_level, _FIRST_LEVEL + 4)

    @property
    def obstacle(self) -> str:
        """Why it is hopeless."""
        if np.isfinite(self._expected_error):
            return super().obstacle
        return (
            f"the function has about {self.freedom:,.0f} degrees of freedom, in too many columns "
            "for neighbourhoods. The approximation would need more pivots than that, and can "
            f"afford {RANKS[self._last_level]:,} pivots"
        )

    def _go_finer(self) -> bool:
        """Move to the next level, if there is one."""
        if has_next := self._level < self._last_level + self._may_be_exact:
            self._level += 1
            self._costly = self._at(self._level)
        return has_next
