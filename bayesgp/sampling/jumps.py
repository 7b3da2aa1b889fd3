"""Building the jump proposal: components along the ridges, and everyone's weight and shape."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayesgp.arrays import Array
from bayesgp.sampling.hints import Ridge
from bayesgp.sampling.mixture import Component, Mixture, bend, straighten, upper_root
from bayesgp.sampling.modes import NEGLIGIBLE, Mode
from bayesgp.sampling.moves import Glide, Jump
from bayesgp.sampling.target import Target
from bayesgp.sampling.training import prior_shape

RATES = {0.1: 2.0, 0.01: 1.0, 0.001: 0.3, 0.0: 0.08}
"""Jumps a draw, by the least share of the mass that lies beyond the reach of glides."""

_WIDE_SHARE = 0.05
_ROUNDS = 3
_MOST_TESTED = 48
"""Importance sampling affords eight points each for this many components."""


def ridge_components(target: Target, mode: Mode, ridge: Ridge) -> list[Component]:
    """Cover the ridge and the plain beside it where the signal is off, if they have any mass."""
    short = ridge.shortened
    totals = ridge.power * mode.centre[ridge.noise] + np.array([0, 0.05, 0.12, 0.25, 0.5, 1, 2])
    probes = np.repeat(straighten(mode.centre[None], ridge), len(totals) + 1, axis=0)
    probes[:-1, ridge.noise], probes[:, ridge.signal] = totals, -0.7
    probes[:, short] = target.centre[short] - 2.5 * target.spread[short]
    values = target.values(bend(probes, ridge))
    if values.max() < mode.value - 2 * NEGLIGIBLE:
        return []

    def component(ratio: tuple[float, float], lengthscale: tuple[float, float]) -> Component:
        """Each argument is a mean and an sd: of log(signal / noise), and in the prior's sds."""
        centre, covariance = probes[values.argmax()].copy(), mode.root.T @ mode.root
        centre[ridge.signal] = ratio[0]
        centre[short] = target.centre[short] + lengthscale[0] * target.spread[short]
        changed = [ridge.signal, ridge.noise, *short]
        covariance[changed] = covariance[:, changed] = 0
        sds = np.array([ratio[1], ridge.width, *(lengthscale[1] * target.spread[short])])
        covariance[changed, changed] = sds**2
        return Component(centre, upper_root(covariance), ridge=ridge)

    # The last is for a few close pairs that agree by chance, which can silence the noise.
    shapes = ((0.5, 1.5), (-2.3, 0.5)), ((-1.5, 1.0), (0.0, 1.0)), ((2.0, 1.0), (-3.4, 0.5))
    return [component(*shape) for shape in shapes]


def tune_jump(
    target: Target,
    glide: Glide,
    components: list[Component],
    masses: Array,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> Jump:
    """Fit the components to the density by importance sampling, and add one as wide as the prior.

    Jumps cost as much as glides, so they are frequent only if they reach mass that glides do not.
    """

    def mixture(power: float) -> Mixture:
        # A light component gets more than its share, so that a chain can also leave it quickly.
        weights = np.maximum(masses, 1e-4) ** power
        shares = np.append(weights / weights.sum() * (1 - _WIDE_SHARE), _WIDE_SHARE)
        return Mixture([*components, prior_shape(target)], shares)

    if len(components) == 1:
        return Jump(mixture(1), RATES[0])
    main, beyond = glide.surrogates[0], []
    usual_error = target.values(main.centre[None]) - main.log_density(main.centre[None])
    tested = min(len(components), _MOST_TESTED)
    trust = 2 * (tested / len(components)) ** 2
    for _ in range(_ROUNDS):
        proposal = mixture(0.3)
        u = proposal.draw(128 + 8 * tested, rng)
        values = np.fmax(target.values(u), -1e300)
        weights = softmax(values - proposal.log_density(u))
        refitted, shares = proposal.refit(u, weights)
        components, masses = (
            refitted[:-1],
            (masses / masses.sum() + trust * shares[:-1]) / (1 + trust),
        )
        underrated = values - main.log_density(u) > usual_error + 2
        beyond.append(weights @ (underrated | (glide.region(u) != 0)))
        tick()
        if max(beyond) < 1e-4:
            break
    share = 1.0 if glide.borders else np.mean(beyond)
    return Jump(mixture(0.6), next(rate for least, rate in RATES.items() if share >= least))
