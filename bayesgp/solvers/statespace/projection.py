"""A functional's conditional distribution, from sweeps in which its nodes are unobserved points."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.prior import StatePrior
from bayesgp.solvers.statespace.smoother import Smoother
from bayesgp.solvers.statespace.track import Track

_BATCH_ENTRIES = 1 << 22
_MOST_SHRINKAGE = 1e4
"""If later data shrink a variance by more than this, the smoother's subtraction is not trusted."""
_MOST_INFORMATION = 1e9
"""If the data's total precision is more times the prior's than this, the posterior is *sharp*."""


class StateProjection:
    """`track` holds the n sites, and then the nodes of each of the functional's parts."""

    def __init__(
        self, track: Track, form: Form, functional: Functional, noise: Array, R: Array
    ) -> None:
        self._track, self._form, self._functional = track, form, functional
        self._sites = track.places[: R.shape[1]]
        ends = np.cumsum([R.shape[1], *(part.weights.size for part in functional.parts)])
        self._nodes: list[Indices] = [
            track.places[start:end].reshape(part.weights.shape)
            for part, start, end in zip(functional.parts, ends, ends[1:], strict=False)
        ]
        self._noise = np.full(track.size, np.inf)
        self._noise[self._sites] = noise
        self._smoother = Smoother(track, form, self._noise)
        columns = np.zeros((track.size, len(R)))
        columns[self._sites] = R.T
        self._is_sharp = form.variance * (1 / self._noise).sum() > _MOST_INFORMATION
        means = self._smoother.smooth(columns)
        if self._is_sharp and self._from_other_end:
            other, order, better = self._from_other_end
            means[order[better]] = other.smooth(columns[order])[better]
        self.means = self._read(means)

    @cached_property
    def variance(self) -> Array:
        # A part that every row shares takes one column, and one that is a single point for each
        # row has the smoother's own variance. Anything else needs a column for each row.
        parts = list(zip(self._functional.parts, self._nodes, strict=True))
        own = [(part, nodes) for part, nodes in parts if len(nodes) > 1]
        if len(own) > 1 or any(nodes.shape[1] > 1 for _, nodes in own):
            each = [block[rows, np.arange(len(rows))] for rows, block in self._columns()]
            return np.asarray(np.maximum(np.concatenate(each), 0))
        shared = np.zeros((self._track.size, 1))
        for part, nodes in parts:
            if len(nodes) == 1:
                shared[nodes[0], 0] = part.weights[0]
        with_shared = self._covariances(shared)[:, 0] if len(own) < len(parts) else shared[:, 0]
        variance = np.full(self._functional.size, shared[:, 0] @ with_shared)
        for part, nodes in own:
            places, weights = nodes[:, 0], part.weights[:, 0]
            variance += weights * (weights * self._pointwise()[places] + 2 * with_shared[places])
        return np.asarray(np.maximum(variance, 0))

    @cached_property
    def _smoothed_variances(self) -> Array:
        return self._smoother.variances()

    @cached_property
    def _from_other_end(self) -> tuple[Smoother, Indices, Mask] | None:
        """The reversed track's smoother, its points' places here, and which of them need it.

        A smoother takes what later data explain from the variance given earlier ones. Where the
        data begin, that is nearly all of it, but from the other end it is nearly none.
        """
        predicted = self._smoother.predicted
        # With sharp data, a variance that has been spoilt may itself look larger than it is.
        most = _MOST_SHRINKAGE**0.25 if self._is_sharp else _MOST_SHRINKAGE
        shrunk = most * self._smoothed_variances < predicted
        doubtful = np.isinf(self._noise) & shrunk
        if not doubtful.any():
            return None
        order = self._track.places[self._track.reversed.order]
        other = Smoother(self._track.reversed, self._form, self._noise[order])
        return other, order, doubtful[order] & (other.predicted < predicted[order])

    def _pointwise(self) -> Array:
        """Return the conditional variance at each node."""
        variances = self._smoothed_variances.copy()
        if self._from_other_end:
            other, order, better = self._from_other_end
            variances[order[better]] = other.variances()[better]
        return variances

    @cached_property
    def _prior(self) -> StatePrior:
        return StatePrior(self._track, self._form)

    def _covariances(self, weights: Array) -> Array:
        """Return each node's conditional covariance with some weighted sums of the nodes."""
        result = self._smoother.smooth(weights)
        if not self._is_sharp:
            return result
        # A sum's error of prediction is itself a sum, over the nodes, the sites and their noise.
        # Its covariances are small from the start, so conditioning them cancels nothing.
        sites, error = self._sites, weights.copy()
        error[sites] = result[sites]
        return self._unexplained(self._prior.times(error), self._noise[sites, None] * error[sites])

    def _unexplained(self, f: Array, noise: Array) -> Array:
        """Return values of f at the nodes, less what those at the sites plus `noise` predict."""
        observed = np.zeros_like(f)
        observed[self._sites] = f[self._sites] + noise
        return f - self._smoother.smooth(observed)

    def _read(self, values: Array) -> Array:
        """Apply the functional to each column of `values`, given at the track's points."""
        sums = (
            np.einsum("rn,rnk->rk", part.weights, values[nodes])
            for part, nodes in zip(self._functional.parts, self._nodes, strict=True)
        )
        return self._functional.total(sums, values.shape[1])

    def _batches(self, count: int) -> list[Indices]:
        step = max(1, _BATCH_ENTRIES // (self._track.size * self._form.size))
        return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]

    def _columns(self) -> Iterator[tuple[Indices, Array]]:
        """Yield some rows at a time, with every row's conditional covariance with them."""
        for rows in self._batches(self._functional.size):
            weights = np.zeros((self._track.size, len(rows)))
            for part, nodes in zip(self._functional.parts, self._nodes, strict=True):
                which = rows % len(nodes)
                weights[nodes[which], np.arange(len(rows))[:, None]] = part.weights[which]
            yield rows, self._read(self._covariances(weights))

    def covariance(self) -> Array:
        return np.hstack([block for _, block in self._columns()])

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        # Matheron's rule: a prior draw minus what its own noisy observations would predict.
        results, sd = [], np.sqrt(self._noise[self._sites, None])
        for batch in self._batches(count):
            noise = sd * rng.standard_normal((len(sd), len(batch)))
            results.append(self._read(self._unexplained(self._prior.draws(len(batch), rng), noise)))
        return np.hstack(results).T
