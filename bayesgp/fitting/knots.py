"""Placing the knots of an `Interpolant` across the posterior, until it is accurate there."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.anchors import start_at
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import Frame, Interpolant, Interpolated, Knot, Plane
from bayesgp.inference.likelihood import Likelihood
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.modes import Mode, find_modes

_KNOTS_A_PARAMETER = 5
_ASTRAY = 10.0
"""With this error, its draws say nothing of where more knots belong."""
_POOL = 300
"""Draws to judge by, and to choose knots from."""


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


def knots_at(likelihood: Likelihood, thetas: Array) -> list[Knot]:
    """Find the value and the gradient at each of `thetas`."""
    return likelihood.map(partial(Knot.of, likelihood), list(thetas), 3)


class Knots:
    """The likelihood `costly` at a growing set of knots, and its interpolant.

    The `first` knots must outnumber the free parameters, and lie around the `modes`.

    Attributes
    ----------
    likelihood
        The one to sample.
    modes
        Its modes.
    draws
        Rough draws from its posterior.
    plane
        What is added to `costly` to bring it nearer to the exact likelihood.
    """

    def __init__(
        self,
        costly: Likelihood,
        first: list[Knot],
        modes: list[Mode],
        rng: np.random.Generator,
        tick: Callable[[], object],
        plane: Plane | None = None,
    ) -> None:
        self.costly, self._knots = costly, first
        self.modes, self._rng, self.tick = modes, rng, tick
        self._prior = Hyperprior(costly.model)
        self._normal = self._prior.theta(_normal_points(modes[0]))
        self.tilt(plane or Plane(self._frame(), np.zeros(self._prior.size)))

    def __len__(self) -> int:
        return len(self._knots)

    @property
    def centre(self) -> Array:
        """Theta at the heaviest mode."""
        return np.asarray(self._prior.theta(self.modes[0].centre[None])[0])

    @property
    def error(self) -> float:
        """An estimate of the interpolant's error over the posterior."""
        return self.likelihood.interpolant.error(self.draws)

    def extend_until(self, aim: float) -> bool:
        """Add knots until the error is below `aim`, or there are too many. Say whether it is."""
        size = self._prior.size
        while not (error := self.error) < aim or len(self) < 2 * size + 2:
            if len(self) >= _KNOTS_A_PARAMETER * (size + 2) or not error < _ASTRAY:
                return False
            self.extend(2 * (1 + size // 8))
        return True

    def extend(self, count: int, thetas: Array | None = None) -> None:
        """Add knots where they tell most, among posterior draws."""
        thetas = self.draws if thetas is None else thetas
        self._knots += knots_at(
            self.costly, self.likelihood.interpolant.most_telling(thetas, count)
        )
        self._refit()

    def tilt(self, plane: Plane) -> None:
        """Replace the plane."""
        self.plane = plane
        self._refit()

    def _refit(self) -> None:
        knots = list(map(self.plane.added_to, self._knots))
        self.likelihood = Interpolated(self.costly, Interpolant(self._frame(), knots))
        density = Density(self._prior, self.likelihood)
        starts = [start_at(mode, self._prior) for mode in self.modes]
        self.modes = find_modes(density, starts, [], self.tick)
        self.draws = self._rng.permutation(plausible(density, self.modes, _POOL, self._rng, 10))

    def _frame(self) -> Frame:
        """Pool the knots with the first mode's normal. Either alone can miss a direction."""
        thetas = np.vstack([self._normal, *(knot.theta for knot in self._knots)])
        return Frame.around(self.costly.model, thetas)


def _normal_points(mode: Mode) -> Array:
    """Return points with the mean and the covariance of the normal approximation at a mode."""
    return np.asarray(mode.centre + np.sqrt(len(mode.root)) * np.vstack([mode.root, -mode.root]))
