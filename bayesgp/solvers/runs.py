"""K over runs of pairs: in one compiled pass for the terms that gain by it, and else in NumPy."""

from collections.abc import Callable
from functools import reduce
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance, Term
from bayesgp.solvers.pairs import Pairs

if TYPE_CHECKING:
    from bayesgp.solvers.fused import Fused

_WORTH_COMPILING = 128
"""Sites. From here, a kernel that can be compiled whole samples over twice as fast on two cores."""


def fused_terms(covariance: Covariance, sites: int = 0) -> Covariance:
    """Return the terms to compile. There are none unless they repay the loading of Numba."""
    able = covariance.only(filter(can_fuse, covariance.terms))
    curves = [factor for factor in able.factors if not factor.kernel.separates]
    is_wide = len(curves) > 2 and len({factor.places for factor in curves}) > 1
    is_whole = sites >= _WORTH_COMPILING and curves and len(able.terms) == len(covariance.terms)
    return able if able.moves or is_wide or is_whole else Covariance(())


def can_fuse(term: Term) -> bool:
    """Say whether the compiled pass can take a term."""
    curves = [factor for factor in term.factors if not factor.kernel.separates]
    return len(curves) < 2 and all(factor.kernel.exponential for factor in curves)


def _is_stationary(term: Term) -> bool:
    return all(factor.kernel.is_stationary and not factor.warps for factor in term.factors)


class Runs:
    """Each row of `runs` holds a point of X, the first of its partners, and their number.

    `compiled` is the one pass, if that covers every term.
    """

    def __init__(self, covariance: Covariance, X: Array, runs: Indices) -> None:
        fused = fused_terms(covariance, int(runs[:, 2].max(initial=0)))
        others = [term for term in covariance.terms if term not in fused.terms]
        self._parts = []
        self.compiled: Fused | None = None
        if fused.terms:
            from bayesgp.solvers import fused as loops

            one_pass = loops.Fused(fused, X, runs)
            self._parts.append(one_pass.evaluate)
            self.compiled = None if others else one_pass
        # Apart from the rest, stationary terms are evaluated once for each distinct difference.
        for terms in (filter(_is_stationary, others), filterfalse(_is_stationary, others)):
            if (part := covariance.only(terms)).terms:
                self._parts.append(Pairs(part, X, *_pairs(runs)).evaluate)

    def evaluate(self, theta: Array, out: Array) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        first, *others = self._parts
        pullbacks = [first(theta, out)]
        for part in others:
            own = np.empty_like(out)
            pullbacks.append(part(theta, own))
            out += own
        return lambda weights: reduce(np.add, [pullback(weights) for pullback in pullbacks])


def _pairs(runs: Indices) -> tuple[Indices, Indices]:
    points, first, lengths = runs.T
    before = lengths.cumsum() - lengths
    return points.repeat(lengths), np.arange(lengths.sum()) + (first - before).repeat(lengths)
