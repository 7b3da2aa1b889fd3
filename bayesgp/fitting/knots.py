"""Placing the knots of an `Interpolant`: first at the modes, then across the posterior."""

from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.anchors import start_at
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import Frame, Interpolant, Interpolated, Knot
from bayesgp.inference.likelihood import Likelihood
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.modes import Mode, find_modes

_MOST_APPROACHES = 12
_ARRIVED = 1.5
"""A mode that is this many sds from a knot needs no other."""
_MOST_MODES = 3
_KNOTS_A_PARAMETER = 5
_POOL, _SMALL_POOL = 300, 40
"""Draws to judge by and to choose knots from: fewer if each takes a factorisation."""
_UNLIKELY = 12.0
"""With the dimension, how far below the highest knot's log density the others may be."""


def plausible(
    density: Density,
    modes: list[Mode],
    count: int,
    rng: np.random.Generator,
    proposals: int,
) -> Array:
    """Return rough posterior draws of theta, by importance resampling around the modes."""
    weights = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    proposal = Mixture(list(modes), weights)
    u = proposal.draw(proposals * count, rng)
    log_weights = density.values(u) - proposal.log_density(u)
    return density.prior.theta(u[np.argsort(-log_weights - rng.gumbel(size=len(u)))[:count]])


class Knots:
    """The likelihood `costly` at a growing set of thetas, and its interpolant.

    Any `cheap` one gives that its shape until `reshape` says otherwise.

    Attributes
    ----------
    likelihood
        The one to sample.
    modes
        Its modes.
    slope
        Of a plane in `frame` that is added to `costly`, to bring it nearer to the exact likelihood.
    """

    def __init__(
        self,
        costly: Likelihood,
        cheap: Likelihood | None,
        modes: list[Mode],
        rng: np.random.Generator,
        tick: Callable[[], object],
    ) -> None:
        self.costly, self._cheap = costly, cheap or costly
        self.modes, self._rng, self.tick = modes, rng, tick
        self._prior, self._knots = Hyperprior(costly.model), list[Knot]()
        self._shapes: list[Knot] | None = [] if cheap else None
        self._pool: Array | None = None
        self.frame, self.slope = self._frame(), np.zeros(self._prior.size)
        self._approach()

    def __len__(self) -> int:
        return len(self._knots)

    def _approach(self) -> None:
        """Put a knot at each mode, and again wherever that moves it, until none moves."""
        prior, u = self._prior, np.empty((0, self._prior.size))
        for _ in range(_MOST_APPROACHES):
            modes = self.modes[:_MOST_MODES]
            new = [m.centre for m in modes if all(m.distance(known) > _ARRIVED for known in u)]
            if not new:
                break
            u = np.vstack([u, new])
            self.add(prior.theta(np.array(new)))
        # The way there says nothing of the posterior, and would only bend the interpolant.
        heights = prior.log_density(u) + [knot.value for knot in self._knots]
        near = heights > heights.max() - _UNLIKELY - prior.size
        self._knots = list(compress(self._knots, near))
        self._shapes = self._shapes and list(compress(self._shapes, near))
        self.frame = self._frame()

    def draws(self, count: int | None = None) -> Array:
        """Return rough posterior draws."""
        if self._pool is None:
            size, proposals = (_POOL, 10) if self._shapes is None else (_SMALL_POOL, 3)
            density = Density(self._prior, self.likelihood)
            self._pool = plausible(density, self.modes, size, self._rng, proposals)
        return np.asarray(self._rng.permutation(self._pool)[:count])

    @property
    def error(self) -> float:
        """An estimate of the interpolant's error over the posterior."""
        return self.likelihood.interpolant.error(self.draws())

    def extend_until(self, aim: float) -> bool:
        """Add knots until the error is below `aim`, or there are too many. Say whether it is."""
        size = self._prior.size
        while self.error > aim or len(self) < 2 * size + 2:
            if len(self) >= _KNOTS_A_PARAMETER * (size + 2):
                return False
            self.extend(2 * (1 + size // 8))
        return True

    def extend(self, count: int, thetas: Array | None = None) -> None:
        """Add knots where they tell most, among posterior draws."""
        thetas = self.draws() if thetas is None else thetas
        self.add(self.likelihood.interpolant.most_telling(thetas, count))

    def add(self, thetas: Array) -> list[Knot]:
        """Put knots at `thetas`, and return them."""
        knots = self._at(self.costly, thetas)
        self._knots += knots
        if self._shapes is not None:
            self._shapes += self._at(self._cheap, thetas)
        self.refit()
        return knots

    def reshape(self, cheap: Likelihood | None) -> None:
        """Take the shape from another likelihood, or from none."""
        thetas = np.array([knot.theta for knot in self._knots])
        self._cheap, self._shapes = cheap or self._cheap, self._at(cheap, thetas) if cheap else None
        self.refit()

    def plane(self, thetas: Array) -> Array:
        """Return what `slope` adds to `costly` at each of `thetas`."""
        return np.asarray(self.frame.z(thetas) @ self.slope)

    def refit(self) -> None:
        """Interpolate again, and find the modes."""
        knots = [knot.tilted(self.frame, self.slope) for knot in self._knots]
        self.likelihood = Interpolated(self._cheap, Interpolant(self._frame(), knots, self._shapes))
        starts = [start_at(mode, self._prior) for mode in self.modes]
        self.modes = find_modes(Density(self._prior, self.likelihood), starts, [], self.tick)
        self._pool = None

    def _at(self, likelihood: Likelihood, thetas: Array) -> list[Knot]:
        self.tick()
        return likelihood.map(partial(Knot.of, likelihood), list(thetas), 3)

    def _frame(self) -> Frame:
        """Return that of the normal approximation at the heaviest mode."""
        mode = self.modes[0]
        points = mode.centre + np.sqrt(len(mode.root)) * np.vstack([mode.root, -mode.root]) / 10
        return Frame.around(self.costly.model, self._prior.theta(points), widened=10)
