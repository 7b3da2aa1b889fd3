"""Nodes and weights that integrate the posterior's curves along one column."""

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance
from bayesgp.posterior.draws import Posterior

_ORDER = 4
_LEAST_PANELS = 32
_PANELS_PER_FEATURE = 2


def finest_detail(posterior: Posterior, covariance: Covariance, place: int) -> float:
    """Return the size of the smallest features along a column, in nine draws out of ten."""
    sizes = (
        factor.kernel.detail(posterior.thetas[:, factor.slots], factor.places.index(place))
        for factor in covariance.factors
        if place in factor.places
    )
    return float(min((np.quantile(size, 0.1, method="lower") for size in sizes), default=np.inf))


def quadrature(
    posterior: Posterior, covariance: Covariance, place: int, low: float, high: float, order: int
) -> tuple[Array, Array]:
    """Return a composite Gauss–Legendre rule that resolves nearly every draw's finest detail.

    The integrand is made of `covariance`'s terms, differentiated `order` times.
    """
    column, width = posterior.model.schema.columns[place], abs(high - low)
    factors = [factor for factor in covariance.factors if place in factor.places]
    needed = width / finest_detail(posterior, covariance, place)
    most = posterior.likelihood.solver.most_nodes // _ORDER
    if needed > most:
        raise InputError(
            f"The range of the integral is {needed:,.0f} times the size of the function's finest "
            f"features, and the limit is {most:,}. Use a shorter range or a smoother component."
        )
    panels = max(_LEAST_PANELS, _PANELS_PER_FEATURE * needed)
    if any(factor.kernel.smoothness <= order for factor in factors) and column.gap:
        # A jagged curve has detail at every scale, and its uncertainty lies between the points.
        panels = max(panels, 2 * width / column.gap)
    edges = np.linspace(low, high, min(int(panels), most) + 1)
    nodes, weights = np.polynomial.legendre.leggauss(_ORDER)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
