"""Fit Σ wⱼ log cosh(aⱼ·z + bⱼ) + c·z to a function of which only gradients are known.

A GP's log likelihood bends along a few directions (a lengthscale meeting its wall, signal
trading against noise), so learning the aⱼ beats any number of random ones.
"""

from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array

_STEPS = 160
_LEARNING_RATE = 0.06
_CURVATURE_PENALTY = 2e-4
_AXIS_OFFSETS = (-1.5, 0.0, 1.5)


@dataclass(frozen=True)
class Network:
    """`directions` (d, M), `offsets` (M,), `weights` (M,) and `tilt` (d,): a, b, w and c."""

    directions: Array
    offsets: Array
    weights: Array
    tilt: Array

    def value(self, z: Array) -> Array:
        """Return the function at each row of `z`, up to a constant."""
        size = np.abs(z @ self.directions + self.offsets)
        return np.asarray((size + np.log1p(np.exp(-2 * size))) @ self.weights + z @ self.tilt)


def fit_network(
    z: Array, gradients: Array, surprises: Array, axes: Array, rng: np.random.Generator
) -> Network:
    """Fit to `gradients` at the points `z`, which are roughly standard normal.

    `surprises` are the parts of those gradients that a normal density would not have, and the
    columns of `axes` are the unit directions of the parameters.
    """
    d, sizes = z.shape[1], np.linalg.norm(surprises, axis=1) + 1e-12
    # Far up a wall the gradient is huge, and its exact size does not matter.
    trust = 1 / (1 + sizes**2 / (6 * d))
    chosen = rng.choice(len(z), 16 + 4 * d, p=sizes * trust**0.5 / (sizes @ trust**0.5))
    found = (surprises[chosen] / sizes[chosen, None]).T
    # Units start where the surprises are, along each axis, and wide enough to form a quadratic.
    directions = np.hstack([0.7 * found, 1.2 * axes.repeat(len(_AXIS_OFFSETS), 1), 0.2 * np.eye(d)])
    through = rng.normal(-0.7 * np.vecdot(z[chosen], found.T), 0.7)
    offsets = np.concatenate([through, np.tile(_AXIS_OFFSETS, d), np.zeros(d)])
    inputs, trust = np.column_stack([z, np.ones(len(z))]), trust / trust.sum()
    inner = np.vstack([directions, offsets])
    parameters = np.vstack(
        [inner, _least_squares(np.tanh(inputs @ inner), directions, gradients, trust)]
    )
    *_, offsets, weights = parameters = _descend(parameters, inputs, gradients, trust)
    directions = parameters[:d]
    fitted = np.tanh(z @ directions + offsets) @ (directions * weights).T
    return Network(directions, offsets, weights, trust @ (gradients - fitted))


def _least_squares(responses: Array, directions: Array, gradients: Array, trust: Array) -> Array:
    """Return the best weights for fixed units."""
    centred = responses - trust @ responses
    weighted = centred * trust[:, None]
    normal = (weighted.T @ centred) * (directions.T @ directions)
    normal += np.diag(0.3 * _CURVATURE_PENALTY * (directions**2).sum(axis=0) ** 2)
    return np.linalg.solve(normal, (weighted * (gradients @ directions)).sum(axis=0))


def _descend(*arrays: Array) -> Array:
    """Improve the rows (a, b, w) by Adam on a robust loss, in single precision for speed.

    The arguments are those rows, the inputs (z, 1), the gradients, and the trust in each.
    """
    parameters, inputs, gradients, trust = (array.astype(np.float32) for array in arrays)
    d = gradients.shape[1]
    directions, inner, weights = parameters[:d], parameters[:-1], parameters[-1]
    slope, momentum, square = np.zeros((3, *parameters.shape), parameters.dtype)
    for step in range(1, _STEPS + 1):
        responses, scaled = np.tanh(inputs @ inner), directions * weights
        errors = responses @ scaled.T - gradients
        errors -= trust @ errors
        errors *= (trust / np.sqrt(0.03 * d + np.vecdot(errors, errors)))[:, None]
        by_scaled, lengths = errors.T @ responses, (directions**2).sum(axis=0)
        by_scaled += _CURVATURE_PENALTY * scaled * lengths
        slope[:-1] = inputs.T @ ((errors @ scaled) * (1 - responses**2))
        slope[:d] += (by_scaled + _CURVATURE_PENALTY * scaled * lengths) * weights
        slope[-1] = (by_scaled * directions).sum(axis=0)
        momentum += 0.1 * (slope - momentum)
        square += 0.02 * (slope**2 - square)
        rate = _LEARNING_RATE * min(1, step / 20, 2 * (1.02 - step / _STEPS))
        parameters -= rate * momentum / (np.sqrt(square / (1 - 0.98**step)) + 1e-6)
    return parameters.astype(float)
