"""The prior along a track, as a linear map of the white noise that drives the state.

It needs no jitter, and its rounding is a share of the prior's sd and not of its variance.
"""

from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.solvers.compiled import compiled
from bayesgp.solvers.statespace.form import Form
from bayesgp.solvers.statespace.steps import OPTIONS, add_outer, carry, combine, disturbance
from bayesgp.solvers.statespace.track import Track

_CHUNK_ENTRIES = 1 << 17


class StatePrior:
    """K = SSᵀ at the points of a track, in its order."""

    def __init__(self, track: Track, form: Form) -> None:
        self._steps, self._loadings = track.steps(form), track.loadings(form)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return (points, count) joint draws."""
        n, s = self._loadings.shape
        result, state = np.empty((n, count)), np.zeros(s * count)
        step = max(1, _CHUNK_ENTRIES // (s * count))
        for start in range(0, n, step):
            white = rng.standard_normal((min(step, n - start), s * count))
            _drive(self._steps, self._loadings, start, white, False, state, result)
        return result

    def times(self, weights: Array) -> Array:
        """Return K times (points, k) weights, precisely even if they nearly cancel."""
        (n, s), k = self._loadings.shape, weights.shape[1]
        pulls, result = np.empty((n, s * k)), np.empty((n, k))
        _gather(self._steps, self._loadings, weights, np.zeros(s * k), pulls)
        _drive(self._steps, self._loadings, 0, pulls, True, np.zeros(s * k), result)
        return result


@compiled(**OPTIONS)
def _gather(steps: Any, loadings: Any, weights: Any, G: Any, pulls: Any) -> None:
    """Write the gradient of Σ weights · f in each step's disturbance."""
    s, k = loadings.shape[1], weights.shape[1]
    for i in range(len(weights) - 1, -1, -1):
        add_outer(G, 1.0, loadings[i], weights[i], s, k)
        for j in range(s * k):
            pulls[i, j] = G[j]
        carry(G, k, False, steps, 0, i, True)


@compiled(**OPTIONS)
def _drive(
    steps: Any, loadings: Any, first: int, inputs: Any, whole: bool, Z: Any, out: Any
) -> None:
    """Run the state Z on from point `first`, adding `inputs` times Q's root or the `whole` of Q."""
    s, k = loadings.shape[1], out.shape[1]
    for i in range(first, first + len(inputs)):
        carry(Z, k, False, steps, 0, i, False)
        w = inputs[i - first]
        for term in range(len(steps.layout)):
            start, count = steps.layout[term, 0] * k, steps.layout[term, 1] * k
            levels = steps.layout[term, 2]
            q00, q10, q11, q20, q21, q22 = disturbance(steps, 0, term, i)
            q01, q02, q12 = (q10, q20, q21) if whole else (0.0, 0.0, 0.0)
            if not whole:
                q00 = np.sqrt(q00 + 1e-300)
                q10, q20 = q10 / q00, q20 / q00
                q11 = np.sqrt(max(q11 - q10 * q10, 1e-300))
                q21 = (q21 - q20 * q10) / q11
                q22 = np.sqrt(max(q22 - q20 * q20 - q21 * q21, 0.0))
            for a in range(start, start + count):
                b, c = a + count, a + 2 * count
                wa, wb, wc = w[a], w[b] if levels >= 2 else 0.0, w[c] if levels == 3 else 0.0
                Z[a] += q00 * wa + q01 * wb + q02 * wc
                if levels >= 2:
                    Z[b] += q10 * wa + q11 * wb + q12 * wc
                if levels == 3:
                    Z[c] += q20 * wa + q21 * wb + q22 * wc
        combine(loadings[i], Z, s, k, out[i])
