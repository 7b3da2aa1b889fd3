"""K** − K*ᵀC⁻¹K*, where the data are so precise that nearly all of it cancels.

With weights W = K*ᵀC⁻¹, it is WNWᵀ, the noise that the prediction takes in, plus
K** − 2WK* + WKWᵀ, the error of interpolating f itself. The first cancels nothing. In the second,
rounding in W counts only by its square, and that in K averages out over the weights.
"""

from collections.abc import Callable

import numpy as np

from bayesgp.arrays import Array

SHARP = 1e-12
"""Below this share of the prior's variance, the plain formula may lose the third digit."""

_SITES_AT_ONCE = 256
_BITS = 19
"""Products of such numbers add up exactly, over as many as 32,768 sites."""


def two_parts(
    prior: Array, cross: Array, K: Array, noise: Array, solve: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the error of interpolation, and W√N. `prior` is K**, or for the diagonal its own."""
    W = solve(cross)
    some = range(0, len(K), _SITES_AT_ONCE)
    missed = np.hstack(
        [_less_products(cross[:, i : i + some.step], W, K[i : i + some.step]) for i in some]
    )
    correction = solve(missed - W * noise)
    W, missed = W + correction, missed - correction @ K
    error = _less_products(prior, W, cross) - _inner(prior)(missed, W)
    return error, W * np.sqrt(noise)


def _inner(like: Array) -> Callable[[Array, Array], Array]:
    """Return the inner product of each row with its own partner, or with every row."""
    return np.vecdot if like.ndim == 1 else np.inner


def _less_products(total: Array, a: Array, b: Array) -> Array:
    """Return `total` less the inner products of rows of a and b, with six more digits."""
    inner, a_high, b_high = _inner(total), _leading_bits(a), _leading_bits(b)
    return (total - inner(a_high, b_high)) - (inner(a_high, b - b_high) + inner(a - a_high, b))


def _leading_bits(rows: Array) -> Array:
    """Round each row to multiples of one power of two."""
    _, exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
    return np.asarray(np.ldexp(np.rint(np.ldexp(rows, _BITS - exponent)), exponent - _BITS))
