"""Where the parameters of a mean function may lie, given what the kernel and the noise explain."""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.guide import Guide
from bayesgp.model.function import FunctionError
from bayesgp.model.signal import SignalAt
from bayesgp.model.signal_search import Optimum, SignalSearch
from bayesgp.sampling.hints import Start

_HOME = 4096.5
"""The cell that a comb starts from, which leaves room to count downwards."""
_TURN_STEPS = 400
_MOST_ROWS = 1000


class SignalHints:
    """Starts and combs for a mean function's free parameters, which come first in u.

    Making them moves the guide's centre to the best fit, so that every other start begins there.
    """

    def __init__(self, guide: Guide) -> None:
        self._guide, signal = guide, guide.model.mean.signal
        self._own = slice(len(signal.free) if signal else 0)
        self._optima = self._search(guide.centre) if self._own.stop else []
        if self._optima:
            guide.centre_signal(self._optima[0].values, self._optima[0].sds)

    @property
    def best(self) -> Optimum | None:
        """The best fit, if there are parameters to fit."""
        return self._optima[0] if self._optima else None

    def completing(self, starts: list[Start]) -> list[Start]:
        """Put the best fit into each start, and add a start for each other fit."""
        if not self._optima:
            return starts
        starts = [self._placed(start, self._optima[0]) for start in starts]
        every = Start(np.vstack([start.candidates for start in starts]), self._guide.spread)
        best = Start(
            every.candidates[[self._guide.density.values(every.candidates).argmax()]], every.scale
        )
        return starts + [self._placed(best, optimum) for optimum in self._optima[1:]]

    def rivals(self, u: Array) -> list[Start]:
        """Return starts at the other fits that the errors at the mode `u` allow."""
        if not self._own.stop:
            return []
        guide = self._guide
        here = guide.density.prior.theta(u[None])[0, guide.model.free[self._own]]
        # The kernel may have taken on the signal's work, and must have the chance to give it up.
        longer = guide.lengthscales * guide.spread
        backgrounds = Start(
            np.array([u, u + longer, guide.centre, guide.centre + longer]), guide.spread
        )
        return [
            self._placed(backgrounds, optimum)
            for optimum in self._search(u, here[None])
            if not optimum.is_near(here)
        ]

    @property
    def combs(self) -> list["Turns"]:
        """A comb for each parameter along which the best fit comes round again."""
        at = self._guide.density.likelihood.signal_at
        if at is None or not self._optima:
            return []
        theta, combs = np.array(at.signal.typical), []
        theta[at.signal.free] = values = self._optima[0].values
        at = SignalAt(at.signal, at.points[:: 1 + len(at.points) // _MOST_ROWS])
        for place, slot in enumerate(at.signal.free):
            if turn := _turn(at, theta, slot):
                combs.append(Turns(self._guide, place, float(values[place]), turn))
        return combs

    def _search(self, u: Array, known: Array | None = None) -> list[Optimum]:
        likelihood, prior = self._guide.density.likelihood, self._guide.density.prior
        assert likelihood.signal_at is not None
        try:
            conditioned = likelihood.condition(prior.theta(u[None])[0])
        except np.linalg.LinAlgError:
            return []
        search = SignalSearch(likelihood.signal_at, conditioned.sites.z, conditioned.solve_rows)
        return search.optima(known)

    def _placed(self, start: Start, optimum: Optimum) -> Start:
        candidates, scale = start.candidates.copy(), start.scale.copy()
        placed = self._guide.signal_positions(optimum.values, optimum.sds)
        candidates[:, self._own], scale[self._own] = placed
        return Start(np.unique(candidates, axis=0), scale)


@dataclass
class Turns:
    """As a `Comb`: the parameter at u[place], which gives much the same signal after each `turn`.

    A phase does so, and so does a period if the data lie far from the origin of time.
    """

    guide: Guide
    place: int
    home: float
    turn: float
    crowded: bool = False

    def cells(self, positions: Array) -> Array:
        return _HOME + (self.guide.values(self.place, positions) - self.home) / self.turn

    def positions(self, cells: Array) -> Array:
        return self.guide.positions(self.place, self.home + (cells - _HOME) * self.turn)

    def likely_cells(self, u: Array) -> Array:
        return np.asarray(self.cells(u[[self.place]]) + np.array([1, -1, 2, -2]))


def _turn(at: SignalAt, theta: Array, slot: int) -> float | None:
    """Return how far a parameter must rise before the signal comes back, if its prior allows it."""
    prior, moved, distances = at.signal.priors[slot], theta.copy(), [0.0]
    room = float(np.diff(prior.value(np.array([-3.0, 3.0])))[0])
    try:
        here = at(theta)
        size, rate = here.std(), at.jacobian(theta, here, np.array([slot]))[0].std()
        step = size / (4 * rate) if rate else np.inf
        for count in range(1, int(min(_TURN_STEPS, room / step if step else 0))):
            moved[slot] = theta[slot] + count * step
            distances.append((at(moved) - here).std() / size)
            if distances[-1] > 4:
                break
            if max(distances) > 1 and distances[-2] < min(0.6, distances[-1]):
                return float((count - 1) * step)
    except FunctionError:
        pass
    return None
