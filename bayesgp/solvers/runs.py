"""K over runs of pairs: in one compiled pass for the terms that gain by it, and else in NumPy."""

from collections.abc import Callable

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance, Term
from bayesgp.solvers.pairs import Pairs


def fused_terms(covariance: Covariance) -> Covariance:
    """Return the terms to compile. There are none unless they repay the loading of Numba."""
    able = covariance.only(filter(_can_fuse, covariance.terms))
    curves = [factor for factor in able.factors if not factor.kernel.separates]
    is_wide = len(curves) > 2 and len({factor.places for factor in curves}) > 1
    return able if able.moves or is_wide else Covariance(())


def _can_fuse(term: Term) -> bool:
    curves = [factor for factor in term.factors if not factor.kernel.separates]
    return len(curves) < 2 and all(factor.kernel.exponential for factor in curves)


class Runs:
    """Each row of `runs` holds a point of X, the first of its partners, and their number."""

    def __init__(self, covariance: Covariance, X: Array, runs: Indices) -> None:
        fused = fused_terms(covariance)
        others = covariance.only(set(covariance.terms) - set(fused.terms))
        self._parts = []
        if fused.terms:
            from bayesgp.solvers.fused import Fused

            self._parts.append(Fused(fused, X, runs).evaluate)
        if others.terms:
            points, first, lengths = runs.T
            partners = np.arange(lengths.sum()) + np.repeat(
                first - lengths.cumsum() + lengths, lengths
            )
            self._parts.append(Pairs(others, X, points.repeat(lengths), partners).evaluate)

    def evaluate(self, theta: Array, out: Array) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        pullback = self._parts[0](theta, out)
        if len(self._parts) == 1:
            return pullback
        rest = np.empty_like(out)
        other_pullback = self._parts[1](theta, rest)
        out += rest
        return lambda weights: pullback(weights) + other_pullback(weights)
