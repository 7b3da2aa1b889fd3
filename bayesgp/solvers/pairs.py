"""K over a fixed list of pairs of points, and its gradient."""

from collections.abc import Callable

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.covariance import Covariance, Separations
from bayesgp.solvers.replicates import distinct_rows

BLOCK = 1 << 16
"""Pairs evaluated at once: few enough for the cache, and enough to hide Python's overhead."""

_REPEATS = 3
"""Each distinct pair must occur this often on average to be worth looking up."""


class Pairs:
    """The pairs (X[rows], X[columns]), with everything computed that does not depend on theta.

    On a grid, or among groups, most pairs look like some other pair. The kernel is then
    evaluated once for each distinct one.
    """

    def __init__(self, covariance: Covariance, X: Array, rows: Indices, columns: Indices) -> None:
        self._covariance = covariance

        def blocks(which: Indices) -> list[tuple[slice, Separations]]:
            spans = (slice(start, start + BLOCK) for start in range(0, len(which), BLOCK))
            take = [(span, rows[which[span]], columns[which[span]]) for span in spans]
            return [(span, covariance.separations(X[a], X[b])) for span, a, b in take]

        self._blocks, self.distinct = blocks(np.arange(len(rows))), len(rows)
        self._lookup: Indices | None = None
        if (
            not covariance.moves
            and _may_repeat(covariance, X, rows, columns)
            and (repeated := _find_repeats([separations for _, separations in self._blocks]))
        ):
            examples, self._lookup = repeated
            self._blocks, self.distinct = blocks(examples), len(examples)

    def evaluate(self, theta: Array, out: Array) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        evaluate = self._covariance.evaluate
        values = out if self._lookup is None else np.empty(self.distinct)
        *earlier, (last_span, last) = self._blocks
        for span, separations in earlier:
            evaluate(separations, theta, values[span])
        last_pullback = evaluate(last, theta, values[last_span])
        if self._lookup is not None:
            values.take(self._lookup, out=out, mode="clip")  # "raise" would buffer the output.

        def pullback(weights: Array) -> Array:
            if self._lookup is not None:
                weights = np.bincount(self._lookup, weights).astype(float, copy=False)
            gradient = last_pullback(weights[last_span])
            # Evaluating a block again is quicker than keeping its intermediates out of cache.
            for span, separations in earlier:
                gradient += evaluate(separations, theta, np.empty(BLOCK))(weights[span])
            return gradient

        return pullback


def _may_repeat(covariance: Covariance, X: Array, rows: Indices, columns: Indices) -> bool:
    """Judge from a sample whether enough pairs repeat. Sorting them all can take many seconds."""
    size = int(30 * len(rows) ** 0.5)
    if 4 * size > len(rows):
        return True
    some = np.random.default_rng(0).choice(len(rows), size, replace=False)
    features = np.vstack(list(covariance.separations(X[rows[some]], X[columns[some]]).values()))
    expected = (_REPEATS - 1) * size**2 / (2 * len(rows))
    return size - len(distinct_rows(features.T)[0]) > expected / 2


def _find_repeats(blocks: list[Separations]) -> tuple[Indices, Indices] | None:
    """Return one example of each distinct pair and each pair's number, if there are few."""
    codes: Indices | int = 0
    for key, separation in blocks[0].items():
        for feature in range(len(separation)):
            values = np.concatenate([block[key][feature] for block in blocks])
            distinct = np.unique(values)
            if _REPEATS * len(distinct) > len(values):
                return None
            combined = codes * len(distinct) + distinct.searchsorted(values)
            distinct_codes = np.unique(combined)
            if _REPEATS * len(distinct_codes) > len(values):
                return None
            codes = distinct_codes.searchsorted(combined)
    examples = np.empty(len(distinct_codes), np.intp)
    examples[codes] = np.arange(len(values))
    return examples, np.asarray(codes)
