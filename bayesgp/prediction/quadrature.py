"""Nodes and weights that integrate the posterior's curves along one column."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.inference.conditioned import Conditioned
from bayesgp.model.covariance import Covariance
from bayesgp.posterior.answering import answering
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.solvers.functional import Functional, values_at

TOLERANCE = 0.005
"""The change in an integral's mean and sd, in its sds, at which finer nodes are not needed."""
TOLERANCE_AT_LIMIT = 0.05

_ORDER = 4
_LEAST_PANELS = 8
_HALVINGS = 80

type Map = Callable[[Array], Array]


def finest_detail(posterior: Posterior, covariance: Covariance, place: int) -> float:
    """Return the size of the smallest features along a column, in nine draws out of ten."""
    sizes = (
        factor.detail(posterior.thetas, place)
        for factor in covariance.factors
        if place in factor.places
    )
    return float(min((np.quantile(size, 0.1, method="lower") for size in sizes), default=np.inf))


def jumps(posterior: Posterior, covariance: Covariance, place: int) -> Array:
    """Return where along a column the curves jump, in a few of the draws."""
    thetas = evenly(posterior.thetas, 2 * _LEAST_PANELS)
    own = (factor for factor in covariance.factors if place in factor.places)
    return np.unique([at for factor in own for at in factor.kernel.jumps(thetas[:, factor.slots])])


def gradation(posterior: Posterior, covariance: Covariance, place: int) -> Map | None:
    """Return the most bent of a column's warps, at the median draw, if it has any."""
    theta = np.median(posterior.thetas, axis=0)
    own = (factor for factor in covariance.factors if place in factor.places)
    warps = filter(None, (factor.warp_of(place) for factor in own))
    warp = max(warps, key=lambda each: abs(each.bend_at(theta)), default=None)
    return partial(warp, theta=theta) if warp else None


def quadrature(
    posterior: Posterior,
    functional: Callable[[Array, Array], Functional],
    ends: tuple[float, float],
    detail: float,
    scale: float,
    past_link: bool,
    breaks: Array,
    warp: Map | None,
) -> tuple[Array, Array]:
    """Return a composite Gauss–Legendre rule, refined until the integral no longer changes.

    `functional` turns nodes and weights into the integral. Resolving the kernel's `detail` is only
    the start: among dense data, the posterior's uncertainty varies on a much finer scale.
    `scale` is about the integral's size when f is of size one. If it is `past_link`, that of
    g⁻¹(f) must settle too, which a straight f does not ensure. No panel spans any of the
    `breaks`. With a `warp`, half of the panels are evenly spaced under it.
    """
    posterior = answering(posterior, functional(*_gauss_legendre(ends, 1, breaks[:0])))
    most = posterior.likelihood.solver.most_nodes // _ORDER
    panels = max(_LEAST_PANELS, int(min(abs(ends[1] - ends[0]) / detail, most)))
    if warp:  # The finest detail is at one end only, where the panels will crowd.
        panels = min(panels, max(_LEAST_PANELS, most // 16))
    # Given F, a curve is all but certain, and the rule need only be finer than y leaves it.
    given = posterior.given_y if posterior.cavities else posterior.given_all
    conditioned, previous = given(len(posterior.thetas) // 2), None
    # Below the noise floor, differences are rounding.
    rounding = float(posterior.likelihood.noise.floor(conditioned.theta)[0]) ** 0.5 * scale
    while panels <= most:
        graded = _evenly_under(warp, ends, panels // 2) if warp else breaks[:0]
        rule = _gauss_legendre(ends, panels - len(graded), np.append(breaks, graded))
        conditional = conditioned.conditional(functional(*rule))
        result = np.array([conditional.mean, conditional.variance**0.5])
        if past_link:
            result = np.hstack([result, _past_link(conditioned, functional(*rule))])
        if previous is not None:
            tolerance = TOLERANCE if 2 * panels <= most else TOLERANCE_AT_LIMIT
            if (np.abs(result - previous) <= tolerance * result[1] + rounding).all():
                return rule
        previous, panels = result, 2 * panels
    raise InputError(
        f"This integral needs more than the solver's limit of {most * _ORDER:,} nodes. "
        "Use a shorter range or a smoother component."
    )


def _evenly_under(warp: Map, ends: tuple[float, float], panels: int) -> Array:
    """Return the inner edges of panels that are of equal width once warped, by bisection."""
    first, last = warp(np.sort(ends))
    targets = np.linspace(first, last, panels + 1)[1:-1]
    low, high = (np.full(len(targets), end) for end in sorted(ends))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_short = warp(middle) < targets
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return low


def _past_link(conditioned: Conditioned, integral: Functional) -> Array:
    """Return the integral of g⁻¹ of f's mean, and its sd to first order."""
    model, (part,) = conditioned.likelihood.model, integral.parts
    link, given = model.family.link, model.given(conditioned.theta)
    points = part.points.reshape(-1, part.points.shape[-1])
    values = Functional((values_at(points, part.covariance, part.mean),), len(points))
    f = conditioned.conditional(values).mean.reshape(part.weights.shape)
    linear = replace(part, weights=part.weights * link.derivatives(f, given)[0], along=())
    variance = conditioned.conditional(Functional((linear,), integral.size)).variance
    return np.array([np.vecdot(link.inverse(f, given), part.weights), np.sqrt(variance)])


def _gauss_legendre(ends: tuple[float, float], panels: int, breaks: Array) -> tuple[Array, Array]:
    edges = np.append(
        np.linspace(*ends, panels + 1), breaks[(min(ends) < breaks) & (breaks < max(ends))]
    )
    edges = np.sort(edges)[:: 1 if ends[0] <= ends[1] else -1]
    nodes, weights = np.polynomial.legendre.leggauss(_ORDER)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
