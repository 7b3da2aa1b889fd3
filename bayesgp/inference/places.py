"""A coordinate in which the sampled place of a jump is nearly normal.

The likelihood is flat between neighbouring values of the column and leaps at each, so it has no
gradient to steer by. A scan of those cells gives their rough shares of the posterior instead, and
the coordinate gives each cell that share of a standard normal. Its Jacobian then cancels most of
each leap. This only changes variables: moves are still judged on the exact density.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, softmax

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.inference.density import Density
from bayesgp.inference.guide import Guide
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.parameters import Role
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import Mode, find_modes

_LOGISTIC = 0.6
"""A logistic of this scale has about the spread of a standard normal."""
_EDGE = 1e-15
_COARSE = 160
"""With more cells than this, a scan starts from so many and splits those that matter."""
_SPLITS, _ROUNDS = 16, 24
_RIVALS = 4
"""The places at which the other parameters are fitted."""
_APART = 0.03
"""Rivals are this share of the prior apart."""
_MOST_SCANS = 6
_SPARE = 0.03
"""The share that follows the prior, so that no place is out of reach."""


@dataclass(frozen=True, eq=False)
class Ruler:
    """A map from a normal's distribution function to roughly the prior's, straight in each cell."""

    edges: Array
    cumulative: Array

    @classmethod
    def of(cls, edges: Array, shares: Array) -> "Ruler":
        """Give each cell between `edges` its share."""
        return cls(edges, np.append(0, shares.cumsum()) / shares.sum())

    def level(self, v: Array) -> Array:
        """Return the level in the prior, within (0, 1)."""
        return np.clip(np.interp(ndtr(v), self.cumulative, self.edges), _EDGE, 1 - _EDGE)

    def position(self, level: Array) -> Array:
        """Invert `level`."""
        return np.asarray(
            ndtri(np.clip(np.interp(level, self.edges, self.cumulative), _EDGE, 1 - _EDGE))
        )

    def log_slope(self, v: Array) -> Array:
        """Return the log of the derivative of `level`."""
        cell = self.cumulative[1:-1].searchsorted(ndtr(v))
        ratios = np.diff(self.edges)[cell] / np.diff(self.cumulative)[cell]
        return np.asarray(np.log(ratios) - (v**2 + np.log(2 * np.pi)) / 2)


class RuledPrior(Hyperprior):
    """The `plain` prior, with a `Ruler` at some places of u."""

    is_as_in_pymc = False

    def __init__(self, plain: Hyperprior, rulers: dict[int, Ruler]) -> None:
        self.model, self.size = plain.model, plain.size
        self._plain, self._rulers, self._places = plain, rulers, list(rulers)
        self.centre, self.spread = plain.centre.copy(), plain.spread.copy()
        self.centre[self._places], self.spread[self._places] = 0, 1

    def _as_plain(self, u: Array) -> Array:
        plain = u.copy()
        for place, ruler in self._rulers.items():
            plain[:, place] = _at_level(self._plain, place, ruler.level(u[:, place]))
        return plain

    def _as_ruled(self, u: Array) -> Array:
        for place, ruler in self._rulers.items():
            u[:, place] = ruler.position(_level(self._plain, place, u[:, place]))
        return u

    def theta(self, u: Array) -> Array:
        return self._plain.theta(self._as_plain(u))

    def unconstrained(self, theta: Array) -> Array:
        return self._as_ruled(self._plain.unconstrained(theta))

    def log_density(self, u: Array) -> Array:
        density = self._plain.log_density(self._as_plain(u))
        for place, ruler in self._rulers.items():
            level, scale = ruler.level(u[:, place]), _LOGISTIC * self._plain.spread[place]
            density += ruler.log_slope(u[:, place]) + np.log(scale / (level * (1 - level)))
        return density

    def slopes(self, u: Array) -> tuple[Array, Array]:
        """Return them with a standard normal's in place of each ruled coordinate's own."""
        stretch, gradient = self._plain.slopes(self._as_plain(u))
        stretch[:, self._places], gradient[:, self._places] = 0, -u[:, self._places]
        return stretch, gradient

    def interval(self) -> Array:
        return self._plain.interval()

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return draws from the prior, but with each ruled coordinate at its centre."""
        u = self._plain.draw(count, rng)
        u[:, self._places] = 0
        return u


def _level(prior: Hyperprior, place: int, u: Array) -> Array:
    return np.asarray(expit((u - prior.centre[place]) / (_LOGISTIC * prior.spread[place])))


def _at_level(prior: Hyperprior, place: int, level: Array) -> Array:
    return np.asarray(prior.centre[place] + _LOGISTIC * prior.spread[place] * logit(level))


def sampling_prior(likelihood: Likelihood) -> Hyperprior:
    """Return the hyperprior in the coordinates that the fast sampler should use."""
    plain, model = Hyperprior(likelihood.model), likelihood.model
    guide = None
    scans = []
    for parameter in (p for p in model.parameters if p.role is Role.PLACE and p.is_free):
        guide = guide or Guide(Density(plain, likelihood))
        scans.append(
            _Scan(guide, int(model.free.searchsorted(parameter.start)), *parameter.columns)
        )
    if not scans:
        return plain
    with np.errstate(all="ignore"):
        # Each jump in turn, with the others held where they last did best.
        held = {
            scan.place: scan.holding((i + 1) / (len(scans) + 1)) for i, scan in enumerate(scans)
        }
        rulers = {}
        for scan in scans * min(len(scans), 2):
            rulers[scan.place], held[scan.place] = scan.ruled(held)
    return RuledPrior(plain, rulers)


class _Scan:
    """The cells of the jump at u[place], whose edges are levels in its prior."""

    def __init__(self, guide: Guide, place: int, column: Column) -> None:
        self.guide, self.place = guide, place
        self.prior, self.likelihood = guide.density.prior, guide.density.likelihood
        values, self._rows = np.unique(guide.data(column), return_inverse=True)
        self._levels = _level(self.prior, place, guide.positions(place, values))
        self._edges = np.unique([0, 1, *self._levels[np.isfinite(self._levels)]])
        self._centres = (self._edges[1:] + self._edges[:-1]) / 2
        self._slot = self.prior.model.free[place]

    def holding(self, level: float) -> Ruler:
        """Return a ruler that stays within one cell, where the density is smooth."""
        cell = self._edges[1:-1].searchsorted(level)
        return Ruler.of(self._edges[cell : cell + 2], np.ones(1))

    def ruled(self, held: dict[int, Ruler]) -> tuple[Ruler, Ruler]:
        """Return a ruler for the posterior, and one that holds the jump at its best place."""
        fits = self._fits(held, held[self.place])
        shares = [self._shares(theta) for _, theta in fits[:2]]
        fits = [
            fit
            for level in self._rivals(np.sum(shares, axis=0))
            for fit in self._fits(held, self.holding(level))
        ]
        fits.sort(key=lambda fit: -fit[0].log_mass)
        scans = [(mode, theta, self._shares(theta)) for mode, theta in fits[:_MOST_SCANS]]
        # A fit held in one cell stands for all the cells that the same parameters suit.
        weights = softmax(
            [mode.log_mass - np.log(s[self._cell(theta)]) for mode, theta, s in scans]
        )
        likely = weights @ np.array([shares for *_, shares in scans])
        # Doubt about the other parameters widens the posterior, so the shares are flattened.
        widths = np.diff(self._edges)
        wider = likely**0.6 * widths**0.4
        total = (1 - _SPARE) * (likely + wider / wider.sum()) / 2 + _SPARE * widths
        return Ruler.of(self._edges, total), self.holding(self._rivals(likely)[0])

    def _cell(self, theta: Array) -> int:
        u = self.prior.unconstrained(theta[None])[:, self.place]
        return int(self._edges[1:-1].searchsorted(_level(self.prior, self.place, u)[0]))

    def _fits(self, held: dict[int, Ruler], own: Ruler) -> list[tuple[Mode, Array]]:
        """Return the modes of the other parameters, each with its theta."""
        density = Density(RuledPrior(self.prior, held | {self.place: own}), self.likelihood)
        starts: list[Start] = landmarks(density, np.random.default_rng(0)).starts
        modes = find_modes(density, starts, [], lambda: None)
        return [(mode, density.prior.theta(mode.centre[None])[0]) for mode in modes]

    def _rivals(self, shares: Array) -> list[float]:
        """Return the levels of the likeliest cells that are not close together."""
        chosen: list[float] = []
        while len(chosen) < _RIVALS and shares.any():
            chosen.append(float(self._centres[shares.argmax()]))
            shares = shares * (np.abs(self._centres - chosen[-1]) > _APART)
        return chosen

    def _shares(self, theta: Array) -> Array:
        """Return each cell's share of the posterior, given the other parameters."""
        centres, count = self._centres, len(self._centres)
        u = np.tile(self.prior.unconstrained(theta[None]), (count, 1))
        u[:, self.place] = _at_level(self.prior, self.place, centres)
        values, cells = np.full(count, np.nan), np.arange(count)
        wanted = np.linspace(0, count - 1, _COARSE).astype(int)
        if count > _COARSE:
            wanted = np.append(wanted, self._suspects(theta))
        for _ in range(_ROUNDS):
            wanted = np.unique(wanted)
            if not len(wanted := wanted[np.isnan(values[wanted])]):
                break
            values[wanted] = np.fmax(self.guide.density.values(u[wanted]), -1e300)
            known = np.flatnonzero(~np.isnan(values))
            heights, unknown = np.maximum(values[known[1:]], values[known[:-1]]), np.diff(known) - 1
            doubts = heights + np.log(unknown)
            split = np.argsort(-doubts)[:_SPLITS]
            split = split[doubts[split] > heights.max(initial=-np.inf) - 8]
            wanted = (known[split] + known[split + 1]) // 2
        logs = np.interp(cells, known, values[known])
        widths_in_u = np.diff(self._edges) / (centres * (1 - centres))
        return np.asarray(np.maximum(softmax(logs + np.log(widths_in_u)), 1e-300))

    def _suspects(self, theta: Array) -> Array:
        """Return the cells after which the residuals' sum is largest, with the jump left out.

        Beside a flexible term, a jump improves the fit only in or next to its own cell.
        """
        without = theta.copy()
        without[self._slot] = np.inf
        try:
            errors, variances = self.likelihood.condition(without).leave_one_out()
        except np.linalg.LinAlgError:
            return np.empty(0, int)
        pulls = np.bincount(self._rows, np.nan_to_num(errors / variances))
        after = np.abs(pulls[::-1].cumsum()[::-1]) * np.isfinite(self._levels)
        levels = self._levels[np.argsort(-after)[:_SPLITS]]
        return np.asarray(self._edges[1:-1].searchsorted(levels))
