"""The textbook formulas in 70-digit decimals, for posteriors that float64 would cancel away.

It shares no code with the package. A kernel is a function of two decimals, and anything linear in
f is a list of (weight, point) pairs, so that a slope is a difference over a tiny step.
"""

from decimal import Decimal, getcontext
from functools import cache, cached_property

import numpy as np

getcontext().prec = 70
_STEP = Decimal("1e-18")
_PI = Decimal("3.141592653589793238462643383279502884197169399375105820974944592307816")


def matern(levels, lengthscale, amplitude):
    """The Matérn kernel with ν = levels − ½."""
    rate, variance = Decimal(2 * levels - 1).sqrt() / Decimal(lengthscale), Decimal(amplitude) ** 2
    decay = cache(lambda point: (-rate * point).exp())

    def k(a, b):
        u = rate * abs(a - b)
        return variance * sum([1, u, u * u / 3][:levels]) * decay(max(a, b)) / decay(min(a, b))

    return k


def periodic(lengthscale, period, amplitude):
    @cache
    def cosine_and_sine(point):
        angle, terms = _PI * (point / Decimal(period) % 2), [Decimal(1)]
        for j in range(1, 120):
            terms.append(terms[-1] * angle / j)
        return sum(terms[::4]) - sum(terms[2::4]), sum(terms[1::4]) - sum(terms[3::4])

    def k(a, b):
        (cos_a, sin_a), (cos_b, sin_b) = cosine_and_sine(a), cosine_and_sine(b)
        distance = (sin_a * cos_b - cos_a * sin_b) / Decimal(lengthscale)
        return Decimal(amplitude) ** 2 * (-2 * distance**2).exp()

    return k


def linear(centre, sd, amplitude):
    centre, scale = Decimal(centre), Decimal(amplitude) / Decimal(sd)
    return lambda a, b: scale**2 * (a - centre) * (b - centre)


def constant(amplitude):
    return lambda a, b: Decimal(amplitude) ** 2


def plus(*kernels):
    return lambda a, b: sum(k(a, b) for k in kernels)


def times(first, second):
    return lambda a, b: first(a, b) * second(a, b)


def value(x):
    return [(1, Decimal(x))]


def slope(x):
    return [(sign / (2 * _STEP), Decimal(x) + sign * _STEP) for sign in (1, -1)]


def weighted(weights, points):
    return [(Decimal(w), Decimal(x)) for w, x in zip(weights, points, strict=True)]


def _covariances(k, rows, columns):
    return np.array(
        [[sum(v * w * k(a, b) for v, a in r for w, b in c) for c in columns] for r in rows]
    )


class Regression:
    """y = centre + f + noise, where f has the kernel k and the noise has the variance `noise`."""

    def __init__(self, k, x, y, noise, centre=0.0):
        self.k, self._sites, self._centre = k, list(map(value, x)), Decimal(centre)
        L = self._L = np.zeros((len(x), len(x)), object)
        for j, site in enumerate(self._sites):
            column = _covariances(k, self._sites[j:], [site])[:, 0] - L[j:, :j] @ L[j, :j]
            column[0] += Decimal(noise)
            L[j:, j] = column / column[0].sqrt()
        self._whitened = self._whiten(np.array([Decimal(each) - self._centre for each in y]))

    def _whiten(self, B):
        for i, row in enumerate(self._L):
            B[i] = (B[i] - row[:i] @ B[:i]) / row[i]
        return B

    @property
    def log_likelihood(self):
        log_determinant = sum((2 * _PI * pivot**2).ln() for pivot in self._L.diagonal())
        return -float(log_determinant + self._whitened @ self._whitened) / 2

    def simulate(self, rng):
        """A draw of y from the model."""
        return self._L.astype(float) @ rng.normal(size=len(self._L))

    def conditional(self, functionals):
        """The mean and covariance of functionals of f."""
        centres = [self._centre * sum(w for w, _ in each) for each in functionals]
        V = self._whiten(_covariances(self.k, self._sites, functionals))
        covariance = _covariances(self.k, functionals, functionals) - V.T @ V
        return (centres + V.T @ self._whitened).astype(float), covariance.astype(float)

    @cached_property
    def leave_one_out(self):
        """Each y's residual from its mean given the others, and its variance."""
        inverse = self._whiten(np.eye(len(self._L), dtype=int).astype(object))
        diagonal = (inverse * inverse).sum(axis=0)
        return (self._whitened @ inverse / diagonal).astype(float), (1 / diagonal).astype(float)
