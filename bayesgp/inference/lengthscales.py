"""A second look at a mode's lengthscales: each column gets its own turn at being short.

A climb cannot find such a mode from afar. With every column short the data look like noise, and
with the right one long they still do, so nothing slopes towards it.
"""

from collections.abc import Iterable
from itertools import combinations, permutations

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.guide import Guide
from bayesgp.inference.leftovers import structure_across, structure_along
from bayesgp.model.defaults import width
from bayesgp.sampling.hints import Start

type Turn = tuple[int, ...]
"""Places in u: a lengthscale to make short, then any to make moderate beside it."""

_RUNGS = 5
_LONGEST = 0.5
_MODERATE = 0.2
"""Both as shares of the width that a column fills."""
_TIGHTER = 0.5
"""Three columns that act together are tried at this much below moderate, in u."""
_STRUCTURE = {1: 2.5, 2: 3.0}
"""The z-score of residual structure that earns a climb, by the number of columns."""
_UNMISTAKABLE = 5.0
"""Above this z-score every rung does, however poor a start it seems."""
_NO_LOSS = 3.0
"""The shortest rung is climbed from only if its log likelihood is this near the mode's."""
_WITHIN_REACH = 15.0
_REACH_A_ROW = 0.15
"""Any other start may be this far below, and this much more for each row, since it is rough."""
_RULED_OUT = 50.0
"""A rung whose log prior density is this far below the centre's is not tried."""
_CLIMBS = 3
"""The most for each kind of start."""
_MOST_PAIRS = 400
_MOST_IN_TRIPLES = 12


def other_lengthscales(guide: Guide, u: Array, scale: Array) -> list[Start]:
    """Return starts that may lead above the mode at `u`."""
    mode = _Variations(guide, u)
    if not mode.columns:
        return []
    singles: list[Turn] = [(place,) for place in mode.columns]
    reach = _WITHIN_REACH + _REACH_A_ROW * len(guide.density.likelihood.y)
    points = mode.best(map(mode.added, singles), reach)
    points += mode.best(map(mode.removed, mode.columns), 0)
    signalled: list[Array] = []
    for turn, score in mode.structured()[:_CLIMBS]:
        groups = [mode.added(turn), mode.alone(turn)]
        if score > _UNMISTAKABLE:
            signalled += [*groups[0], *mode.best(groups[1:], np.inf)]
        else:
            signalled += mode.best(groups, 2 * reach)
    if lone := mode.best(map(mode.alone, singles), reach):
        # One column does about as well as the mode, so a few that only act together may do better.
        pairs = mode.best(map(mode.alone, mode.pairs), reach, 2 * _CLIMBS)
        triples = mode.best((third for pair in pairs for third in mode.joined(pair)), reach)
        points += lone + pairs + triples + mode.best(map(mode.together, mode.triples), reach)
    return [
        Start(point[None], scale, is_subtle=any((point == other).all() for other in signalled))
        for point in np.unique(points + signalled, axis=0)
    ]


class _Variations:
    """Groups of points that differ from the mode at `u` in which lengthscales are short."""

    def __init__(self, guide: Guide, u: Array) -> None:
        self.guide, self.u = guide, u
        fullest = {place: max(shared, key=width) for place, shared in guide.columns.items()}
        self.columns = {place: c for place, c in fullest.items() if not c.is_constant}
        terms = [
            [place for place in guide.shape_of(term).tolist() if place in self.columns]
            for term in guide.model.covariance.terms
        ]
        self._beside = {place: own for own in terms for place in own}
        # Among very many columns, those that the mode makes least use of are paired last.
        pairs: set[Turn] = {pair for own in terms for pair in permutations(own, 2)}
        length = (u - guide.centre) / guide.spread
        self.pairs = sorted(pairs, key=lambda pair: (length[list(pair)].sum(), pair))[:_MOST_PAIRS]
        triples = {triple for own in terms for triple in combinations(own[:_MOST_IN_TRIPLES], 3)}
        self.triples = sorted(triples)
        self._long = guide.density.centre + 2 * guide.density.spread
        self._ladders = {place: self._ladder(place) for place in self.columns}
        self._moderate = {
            place: self._allowed(place, np.array([_MODERATE * width(column)]))[0]
            for place, column in self.columns.items()
        }
        self._own_fit = self._fit(u[None])[0]

    def best(self, groups: Iterable[Array], reach: float, most: int = _CLIMBS) -> list[Array]:
        """Return the best point of each of the best groups, if it is within reach of the mode."""
        tried = [(self._fit(group) - self._own_fit, group) for group in filter(len, groups)]
        tried.sort(key=lambda each: -each[0].max())
        points: list[Array] = []
        for gains, group in tried[:most]:
            if gains.max() > -reach:
                # The shortest rung imitates noise, so it often wins where a climb from it fails.
                if gains.argmax() > 0 or len(group) == 1:
                    points.append(group[gains.argmax()])
                else:
                    points += list(group[:2] if gains[0] > -_NO_LOSS else group[1:2])
        return points

    def structured(self) -> list[tuple[Turn, float]]:
        """Return the turns along which residuals still have structure, by falling z-score."""
        residuals = self.guide.residuals(self.u)
        x = {place: self.guide.data(column) for place, column in self.columns.items()}
        scores: dict[Turn, float] = {(p,): structure_along(x[p], residuals) for p in x}
        for pair in self.pairs:
            if max(scores[place,] for place in pair) < _STRUCTURE[1]:
                scores[pair] = structure_across(x[pair[0]], x[pair[1]], residuals)
        found = [(turn, z) for turn, z in scores.items() if z > _STRUCTURE[len(turn)]]
        return sorted(found, key=lambda each: -each[1])

    def added(self, turn: Turn) -> Array:
        """Give a turn to explain some of the noise, and leave the other lengthscales."""
        quieter = self.u + self.guide.spread * self.guide.level(-0.3, 0)
        modest = np.where(self.guide.amplitudes, np.minimum(self.u, self.guide.centre), quieter)
        return self._shortened(modest, turn)

    def alone(self, turn: Turn) -> Array:
        """Give a turn with the term's other lengthscales long, if it has any."""
        if len(self._beside[turn[0]]) == 1:
            return np.empty((0, len(self.u)))
        return self._shortened(self._fresh(turn[0]), turn)

    def _fresh(self, place: int) -> Array:
        """Return a point that is half noise, with all of one term's lengthscales long."""
        guide, beside = self.guide, self._beside[place]
        fresh = np.where(guide.amplitudes | guide.noise, guide.centre, self.u)
        fresh += guide.spread * guide.level(0.95, 0)
        fresh[beside] = self._long[beside]
        return np.asarray(fresh)

    def together(self, places: Turn) -> Array:
        """Make several equally short, with the term's other lengthscales long."""
        u = self._fresh(places[0])
        u[list(places)] = [self._moderate[place] - _TIGHTER for place in places]
        return u[None]

    def joined(self, point: Array) -> list[Array]:
        """Make each lengthscale that is long at `point` moderate, in turn."""
        places = np.arange(len(point))
        return [
            np.where(places == place, moderate, point)[None]
            for place, moderate in self._moderate.items()
            if point[place] == self._long[place]
        ]

    def removed(self, place: int) -> Array:
        """Make one so long that its column has no effect, unless it is nearly that already."""
        u = self.u[None].copy()
        u[:, place] = self._long[place]
        return u if u[0, place] > self.u[place] + 1.5 * self.guide.density.spread[place] else u[:0]

    def _fit(self, u: Array) -> Array:
        """Return the log likelihood. The prior would count against every start that is bold."""
        density = self.guide.density
        return np.asarray(np.fmax(density.values(u) - density.prior.log_density(u), -np.inf))

    def _ladder(self, place: int) -> Array:
        column = self.columns[place]
        shortest = min(1.5 * column.gap, 0.01 * width(column))
        lengths = np.geomspace(shortest, _LONGEST * width(column), _RUNGS)
        # Along one column alone, close pairs of points show a lengthscale below the median gap.
        return self._allowed(place, np.append(shortest / 3, lengths))

    def _allowed(self, place: int, lengths: Array) -> Array:
        """Return the positions of the lengths that the prior allows, or else its own centre."""
        rungs = self.guide.positions(place, lengths)
        allowed = rungs[self.guide.log_prior(place, rungs) > -_RULED_OUT]
        return allowed if len(allowed) else self.guide.centre[[place]]

    def _shortened(self, base: Array, turn: Turn) -> Array:
        """Return `base` at each rung of a turn's ladder that is not about where the mode is."""
        first, *others = turn
        rungs = self._ladders[first][-_RUNGS:-1] if others else self._ladders[first]
        u = np.tile(base, (len(rungs), 1))
        u[:, first] = rungs
        u[:, others] = [self._moderate[place] for place in others]
        lengthscales = self._beside[first]
        return np.asarray(u[np.abs(u - self.u)[:, lengthscales].max(axis=1) > 1])
