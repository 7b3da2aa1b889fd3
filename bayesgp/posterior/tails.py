"""More points of a small fit's posterior, weighted, which reach far into its tails.

With few rows, much of a prediction's variance comes from rare, large amplitudes, which a few
thousand draws meet too seldom. So the draws are joined by evenly spread points from a wider
distribution, and all are weighted by the exact density, as one sample from the mixture of the two.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, gammaincinv, ndtri
from scipy.stats import qmc

from bayesgp.arrays import Array
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import landmarks
from bayesgp.posterior.balance import resampled
from bayesgp.posterior.draws import Posterior
from bayesgp.sampling.jumps import ridge_components
from bayesgp.sampling.mixture import Component, Mixture, upper_root
from bayesgp.sampling.modes import Mode
from bayesgp.sampling.training import prior_shape

_DRAWS, _WORTH = 1000, 100
"""So many draws are used, and count as so many of the evenly spread points."""
_ROUNDS = (0.2, 0.2, 0.6)
_COMPONENTS, _FITTED_POINTS, _REFITS = 6, 512, 4
_WIDENING, _WIDE_SHARE = 1.1, 0.15
_FAR_SHARE = 3.0
"""In the first round, beside a share of one for what covers the draws."""
_TEMPERING, _MOST_LOG = 0.7, 10.0
_NEGLIGIBLE = 1e-10


def with_tails(
    posterior: Posterior, far_variance: Callable[[Array], Array], count: int
) -> tuple[Array, Array, Array]:
    """Return the thetas of some draws and of at most `count` more points, their weights and sizes.

    A size is a guess at a theta's predictive variance, and the new points favour large ones.
    """
    prior, draws = Hyperprior(posterior.model), posterior.thinned(_DRAWS)
    density, u = Density(prior, posterior.likelihood), prior.unconstrained(posterior.thetas[draws])
    heights = posterior.log_likelihood[draws] + prior.log_density(u)
    weights, rng = np.full(len(u), 1 / len(u)), np.random.default_rng(0)
    components: list[Component] = []
    counts: list[float] = []

    def sizes() -> Array:
        # Near the rows, the variance is great where the likelihood is low.
        misfit = prior.log_density(u) - heights
        near = np.exp(np.minimum(_TEMPERING * (misfit - misfit[: len(draws)].mean()), _MOST_LOG))
        far = far_variance(prior.theta(u))
        return np.asarray(near / (weights @ near) + far / (weights @ far)) / 2

    for share in _ROUNDS:
        proposal = _covering(u, weights * (1 + sizes()), rng)
        if not components:
            mode = Mode(u[heights.argmax()], proposal.components[-1].root / 2, heights.max())
            far = _far_shapes(density, mode, rng)
            shares = np.append(proposal.weights, np.full(len(far), _FAR_SHARE / len(far)))
            proposal = Mixture([*proposal.components, *far], shares)
        added = _spread_over(proposal, int(share * count), rng)
        components += proposal.components
        counts += list(len(added) * proposal.weights)
        with np.errstate(all="ignore"):
            u, heights = np.vstack([u, added]), np.append(heights, density.values(added))
        log_ratios = heights - Mixture(components, np.array(counts)).log_density(u)
        weights = _pooled_weights(log_ratios, len(draws))
    kept = weights > _NEGLIGIBLE
    return prior.theta(u[kept]), weights[kept] / weights[kept].sum(), sizes()[kept]


def _far_shapes(density: Density, mode: Mode, rng: np.random.Generator) -> list[Component]:
    """Cover what the draws may have missed: the prior, and where signal and noise look alike."""
    with np.errstate(all="ignore"):
        ridges = landmarks(density, rng).ridges
        shapes = [shape for ridge in ridges for shape in ridge_components(density, mode, ridge)]
    return [prior_shape(density), *(replace(shape, root=1.5 * shape.root) for shape in shapes)]


def _pooled_weights(log_ratios: Array, draws: int) -> Array:
    """Weight the first `draws` points, which are the posterior's, and the proposal's others.

    As in bridge sampling, the evidence is that at which the posterior's shares of all the points
    add up to what its draws are worth.
    """
    worth = np.where(np.arange(len(log_ratios)) < draws, _WORTH / draws, 1.0)
    odds = log_ratios - np.median(log_ratios[:draws])
    for _ in range(40):
        weights = worth * expit(odds)
        odds -= np.log(weights.sum() / _WORTH)
    return np.asarray(weights / weights.sum())


def _covering(u: Array, weights: Array, rng: np.random.Generator) -> Mixture:
    """Fit a mixture to weighted points, widen it, and add one component that is wider still."""
    u = u[resampled(weights, _FITTED_POINTS)]
    centre = u.mean(axis=0)
    root = upper_root(np.atleast_2d(np.cov(u.T)))
    z = (u - centre) @ np.linalg.inv(root)
    seeds = [np.vecdot(z, z).argmin()]
    while len(seeds) < _COMPONENTS:
        squares = ((z[:, None] - z[seeds]) ** 2).sum(axis=-1).min(axis=1)
        seeds.append(rng.choice(len(z), p=squares / squares.sum()))
    mixture = Mixture([Component(u[seed], root / 2) for seed in seeds], np.ones(len(seeds)))
    for _ in range(_REFITS):
        mixture = Mixture(*mixture.refit(u, np.full(len(u), 1 / len(u))))
    widened = [replace(each, root=_WIDENING * each.root) for each in mixture.components]
    shares = np.sqrt(mixture.weights) * (1 - _WIDE_SHARE) / np.sqrt(mixture.weights).sum()
    return Mixture([*widened, Component(centre, 2 * root)], np.append(shares, _WIDE_SHARE))


def _spread_over(mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
    """Return Sobol's points of a mixture."""
    sobol = qmc.Sobol(mixture.dimension + 2, seed=rng)
    levels = sobol.random_base2(count.bit_length())[:count].clip(1e-12, 1 - 1e-12)
    squares = 2 * gammaincinv(mixture.freedom / 2, levels[:, -1:]) / mixture.freedom
    u = ndtri(levels[:, 1:-1]) / np.sqrt(squares)
    return mixture.placed(u, mixture.weights.cumsum()[:-1].searchsorted(levels[:, 0]))
