"""A functional's conditional distribution, from sweeps in which its nodes are unobserved points."""

from collections.abc import Iterator

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.functional import Functional
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.track import Track

JITTER = 1e-11
"""Noise on a simulated value of f, relative to its prior variance. It keeps the filter stable."""

_BATCH_ENTRIES = 1 << 22


def prior_draws(
    track: Track, form: Form, noise: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return (points, count) joint prior draws: with `noise` where that is finite, else of f."""
    noise = noise.copy()
    for span in track.spans(form, 0):
        *_, p, q = track.generators(form, span)
        np.copyto(noise[span], JITTER * np.vecdot(p, q) + 1e-300, where=np.isinf(noise[span]))
    normals = rng.standard_normal((track.size, count))
    return np.concatenate([E for *_, E in track.forward(form, noise, normals, simulate=True)])


class StateProjection:
    """`track` holds the n sites, and then the nodes of each of the functional's parts."""

    def __init__(
        self, track: Track, form: Form, functional: Functional, noise: Array, R: Array
    ) -> None:
        self._track, self._form, self._functional = track, form, functional
        self._sites = track.places[: R.shape[1]]
        ends = np.cumsum([R.shape[1], *(part.weights.size for part in functional.parts)])
        self._nodes = [
            track.places[start:end].reshape(part.weights.shape)
            for part, start, end in zip(functional.parts, ends, ends[1:], strict=False)
        ]
        self._noise = np.full(track.size, np.inf)
        self._noise[self._sites] = noise

        # A part that every row shares takes one more column, and one that is a single point for
        # each row has the smoother's own variance. Anything else needs a column for each row.
        own = [i for i, nodes in enumerate(self._nodes) if len(nodes) > 1]
        shared = [i for i in range(len(self._nodes)) if i not in own]
        columns = np.zeros((track.size, len(R) + bool(shared)))
        columns[self._sites, : len(R)] = R.T
        for i in shared:
            columns[self._nodes[i], -1] = functional.parts[i].weights
        sweep = track.smooth(form, self._noise, columns, spread=True)
        self.means = self._read(sweep.E)[:, : len(R)]
        if len(own) > 1 or any(len(self._nodes[i][0]) > 1 for i in own):
            variance = np.concatenate(
                [block[rows, np.arange(len(rows))] for rows, block in self._columns()]
            )
        else:
            variance = np.full(functional.size, columns[:, -1] @ sweep.E[:, -1] if shared else 0.0)
            for i in own:
                nodes, weights = self._nodes[i][:, 0], functional.parts[i].weights[:, 0]
                variance += weights * (
                    weights * sweep.variance[nodes] + 2 * bool(shared) * sweep.E[nodes, -1]
                )
        self.variance = np.maximum(variance, 0)

    def _read(self, values: Array) -> Array:
        """Apply the functional to each column of `values`, given at the track's points."""
        sums = (
            np.einsum("rn,rnk->rk", part.weights, values[nodes])
            for part, nodes in zip(self._functional.parts, self._nodes, strict=True)
        )
        return self._functional.total(sums, values.shape[1])

    def _batches(self, count: int) -> list[Indices]:
        step = max(1, _BATCH_ENTRIES // self._track.size)
        return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]

    def _columns(self) -> Iterator[tuple[Indices, Array]]:
        """Yield some rows at a time, with every row's conditional covariance with them."""
        for rows in self._batches(self._functional.size):
            weights = np.zeros((self._track.size, len(rows)))
            for part, nodes in zip(self._functional.parts, self._nodes, strict=True):
                which = rows % len(nodes)
                weights[nodes[which], np.arange(len(rows))[:, None]] = part.weights[which]
            yield (
                rows,
                self._read(self._track.smooth(self._form, self._noise, weights, spread=False).E),
            )

    def covariance(self) -> Array:
        covariance = np.hstack([block for _, block in self._columns()])
        np.fill_diagonal(covariance, self.variance)
        return covariance

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        # Matheron's rule: a prior draw minus what its own noisy observations would predict.
        results = []
        for batch in self._batches(count):
            draws = prior_draws(self._track, self._form, self._noise, len(batch), rng)
            observed = draws * np.isfinite(self._noise)[:, None]
            predicted = self._track.smooth(self._form, self._noise, observed, spread=False).E
            results.append(self._read(draws - predicted).T)
        return np.vstack(results)
