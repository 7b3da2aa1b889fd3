"""Many dense factorisations in one compiled call, so that threads never wait for the GIL."""

from typing import Any

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.solvers.compiled import compiled
from bayesgp.solvers.fused import Fused, Terms, fill
from bayesgp.solvers.lapack import pointer

_ROUTINES = pointer("dpftrf", 5), pointer("dtfsm", 11)
_LETTERS = np.frombuffer(b"NL", np.uint8)


def factorise_each(
    kernel: Fused, thetas: Array, noise: Array, R: Array, packed: Array, diagonal: Indices
) -> Array:
    """Return log |C| for each theta, and overwrite its vectors R with L⁻¹R.

    Where C is not positive definite, those are ∞ and zeros. `packed` is room for one matrix.
    """
    noise = np.array(np.broadcast_to(noise, (len(R), R.shape[2])), order="C")
    terms = kernel.terms(thetas)
    return np.asarray(_each(*_ROUTINES, _LETTERS, terms, kernel.runs, noise, R, packed, diagonal))


@compiled(error_model="numpy")
def _each(
    pftrf: Any,
    tfsm: Any,
    letters: Any,
    stacked: Any,
    runs: Any,
    noise: Any,
    R: Any,
    packed: Any,
    diagonal: Any,
) -> Any:
    numbers, one = np.array([R.shape[2], R.shape[1], 0], np.intc), np.ones(1)
    n, count, status = numbers.ctypes.data, numbers[1:].ctypes.data, numbers[2:].ctypes.data
    normal, lower, C = letters.ctypes.data, letters[1:].ctypes.data, packed.ctypes.data
    first, forms, groups, labels, variances, is_separable, z, rising, falling = stacked
    work, log_determinants = np.empty((3, z.shape[2])), np.zeros(len(R))
    for i in range(len(R)):
        terms = Terms(
            first, forms, groups, labels, variances[i], is_separable[i], z[i], rising[i], falling[i]
        )
        fill(terms, runs, work, packed)
        for site, place in enumerate(diagonal):
            packed[place] += noise[i, site]
        pftrf(normal, lower, n, C, status)
        for place in diagonal:
            log_determinants[i] += 2 * np.log(packed[place])
        if numbers[2] or not np.isfinite(log_determinants[i]):
            log_determinants[i] = np.inf
            R[i].fill(0.0)
        else:
            vectors = R[i].ctypes.data
            tfsm(normal, lower, lower, normal, normal, n, count, one.ctypes.data, C, vectors, n)
    return log_determinants
