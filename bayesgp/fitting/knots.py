"""Placing an `Interpolated` likelihood's knots across the posterior, until it is accurate there."""

import math

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.conditioned import Evaluated
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.interpolated import Interpolated, Knot
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.smooth import Frame, Smooth
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.modes import Mode
from bayesgp.solvers.vecchia.cells import CellsFactorisation
from bayesgp.solvers.vecchia.polished import Polished

POOL = 300
"""Draws to judge by, and to choose knots from."""
_KNOTS_A_PARAMETER, _PROBES_A_PARAMETER = 6, 3
_SETTLED = 0.5
"""With a greater error, the draws may yet move, so only a poor correction earns probes."""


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


def probed(cells: Likelihood, theta: Array) -> tuple[Knot, Array]:
    """Return a knot, and an estimate of how much greater the exact likelihood's gradient is."""
    rough = cells.evaluate(theta)
    factorisation = rough.factorisation
    assert isinstance(factorisation, CellsFactorisation)
    exact = Evaluated(cells, theta, rough.data, lambda *_: Polished(factorisation))
    knot = Knot.of(cells, rough)
    return knot, cells.gradient(exact) - knot.gradient


def normal_draws(prior: Hyperprior, mode: Mode, rng: np.random.Generator) -> Array:
    """Return a pool of thetas from the normal approximation at a mode."""
    white = rng.standard_normal((POOL, len(mode.root)))
    return prior.theta(mode.centre + white @ mode.root)


class Knots:
    """The likelihood `costly` at a growing set of knots, placed among rough posterior `draws`.

    Attributes
    ----------
    likelihood
        The one to sample, once there are knots.
    correction
        What is added to `costly` to bring it nearer to the exact likelihood, once some are probed.
    """

    def __init__(self, costly: Likelihood, draws: Array, guide: Likelihood | None = None) -> None:
        self.costly, self.draws, self._guide = costly, draws, guide
        self._knots, self._gaps = list[tuple[Knot, Knot | None]](), list[tuple[Array, Array]]()
        self.correction: Smooth | None = None
        self._size = len(costly.model.free)

    def __len__(self) -> int:
        return len(self._knots)

    @property
    def has_room(self) -> bool:
        """Whether more knots may yet help."""
        return len(self.draws) > POOL // 2 and len(self) < _KNOTS_A_PARAMETER * (self._size + 2)

    @property
    def error(self) -> float:
        """An estimate of the interpolation's error over the draws."""
        return self.likelihood.smooth.error(self.draws)

    @property
    def level_error(self) -> float:
        """The same for the correction."""
        return self.correction.error(self.draws) if self.correction else 0.0

    def tested_at(self, *pair: Array) -> float:
        """Pool that with the correction's misses in the gradient at a pair of fresh draws.

        Under a standard normal, a quadratic's variance is half the mean square of its gradient, and
        that of a plane, which both misses share, is the whole.
        """

        def miss(theta: Array) -> Array:
            assert self.correction is not None
            gap = probed(self.costly, theta)[1] - self.correction.gradient(theta)
            return self.correction.frame.by_z(theta, gap)

        first, second = self.costly.map(miss, pair, 3)
        pooled = (first @ first / 2 + second @ second / 2 + self.level_error**2) / 3
        return math.sqrt(pooled + max(float(first @ second), 0) / 2)

    def add(self, thetas: Array, *, probe: bool = False) -> None:
        """Add knots there. To `probe` is to estimate the exact gradient too, which needs cells."""

        def one(theta: Array) -> tuple[Knot, Array | None] | None:
            try:
                if probe:
                    return probed(self.costly, theta)
                return Knot.of(self.costly, self.costly.evaluate(theta)), None
            except np.linalg.LinAlgError:  # A rough draw may lie where a sampler would never stay.
                self.draws = self.draws[(self.draws != theta).any(axis=1)]
                return None

        if not (found := list(filter(None, self.costly.map(one, list(thetas), 3)))):
            return
        knots = [knot for knot, _ in found]
        self._gaps += [(knot.theta, gap) for knot, gap in found if gap is not None]
        guides = [Knot.of(g, g.evaluate(k.theta)) if (g := self._guide) else None for k in knots]
        self._knots += zip(knots, guides, strict=True)
        self._refit()

    def extend(self, count: int, *, probe: bool = False) -> None:
        """Add knots where they tell most."""
        smooth = self.likelihood.smooth
        self.add(smooth.most_telling(np.unique(self.draws, axis=0), count), probe=probe)

    def extend_towards(self, aim: float) -> bool:
        """Add some knots, unless both errors together are below `aim`, or cannot be. Say if so."""
        size, error, level_error = self._size, self.error, self.level_error
        probe = level_error > aim / 2**0.5 and len(self._gaps) < _PROBES_A_PARAMETER * (size + 2)
        # With fewer, a knot could not be foretold from the others, which is what gives the error.
        if len(self) >= (size + 3 if self._guide else 2 * size + 2) or not self.has_room:
            is_futile = not probe and error < aim / 2
            if not self.has_room or is_futile or math.hypot(error, level_error) < aim:
                return False
        probe = probe and (error < _SETTLED or level_error > 2 * aim)
        self.extend(2 * (1 + size // 10), probe=probe)
        return True

    @property
    def is_direct(self) -> bool:
        """Whether `costly` is its own guide."""
        return self._guide is self.costly

    def go_direct(self) -> None:
        """Make `costly` its own guide, so that only the correction is interpolated."""
        self._guide, self._knots = self.costly, [(knot, knot) for knot, _ in self._knots]
        self._refit()

    def _refit(self) -> None:
        frame = Frame.around(self.costly.model, self.draws)
        knots = [k.plus(-g.value, -g.gradient) if g else k for k, g in self._knots]
        if self._gaps:
            thetas, gaps = map(np.array, zip(*self._gaps, strict=True))
            self.correction = more = Smooth(frame, thetas, None, gaps)
            knots = [k.plus(more.values(k.theta[None])[0], more.gradient(k.theta)) for k in knots]
        self.likelihood = Interpolated(self.costly, self._guide, frame, knots)
