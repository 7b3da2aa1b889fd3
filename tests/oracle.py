"""Gaussian-process regression as a textbook writes it, sharing no code with the package."""

import numpy as np
from scipy import special, stats


def matern(nu, r):
    """The general Matérn correlation, through the Bessel function."""
    z = np.maximum(np.sqrt(2 * nu) * r, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)


def matern52(r):
    return (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)


def rbf(r):
    return np.exp(-(r**2) / 2)


def oscillator(d, period, quality):
    """Two complex exponentials, with the weights that make the slope zero at no distance."""
    first, second = np.roots([1, 2 * np.pi / period / quality, (2 * np.pi / period) ** 2])
    return np.real((second * np.exp(first * d) - first * np.exp(second * d)) / (second - first))


def chords(a, b):
    """Km between rows of longitude and latitude, by the haversine formula."""
    a, b = np.radians(np.asarray(a, float))[:, None], np.radians(np.asarray(b, float))[None]
    halves = np.sin((a - b) / 2) ** 2
    return (
        2
        * 6371.0088
        * np.sqrt(halves[..., 1] + np.cos(a[..., 1]) * np.cos(b[..., 1]) * halves[..., 0])
    )


def turned(points, degrees):
    """Coordinates along and across a direction."""
    z = np.asarray(points, float) @ [1, 1j] / np.exp(1j * np.radians(degrees))
    return np.column_stack([z.real, z.imag])


def warped(x, low, high, bend):
    """log(1 + (eᵃ − 1)u) / a, made odd about the end that it stretches."""
    if bend < 0:
        return high - low - warped(high + low - np.asarray(x, float), low, high, -bend)
    u = (np.asarray(x, float) - low) / (high - low)
    return (high - low) * np.sign(u) * np.log1p(np.expm1(bend) * np.abs(u)) / bend


def distances(a, b, lengthscales):
    a, b = (np.reshape(np.asarray(points, float), (len(points), -1)) for points in (a, b))
    return np.sqrt((((a[:, None] - b[None]) / lengthscales) ** 2).sum(axis=-1))


def conditional(K, cross, prior, noise, y):
    """The mean and covariance of f*, for a zero-mean process."""
    C = K + np.diag(np.broadcast_to(noise, len(y)))
    return cross.T @ np.linalg.solve(C, y), prior - cross.T @ np.linalg.solve(C, cross)


def log_likelihood(K, noise, y):
    C = K + np.diag(np.broadcast_to(noise, len(y)))
    return -(y @ np.linalg.solve(C, y) + np.linalg.slogdet(2 * np.pi * C)[1]) / 2


class Grid:
    """The posterior of log lengthscale, log amplitude and log noise sd, by numerical integration.

    `priors` holds each one's normal mean and sd on that scale. `level` is the prior sd of an
    intercept centred on y's mean, or 0 for a zero mean. One eigendecomposition serves each
    lengthscale. `floor` is the least noise variance relative to the amplitude's square.
    """

    names = ("lengthscale", "amplitude", "noise_sd")

    def __init__(self, x, y, correlation, priors, level, ranges=None, size=110, floor=1e-12):
        ranges = ranges or [(mean - 4.5 * sd, mean + 4.5 * sd) for mean, sd in priors]
        self.axes = [np.linspace(low, high, size) for low, high in ranges]
        signal, noise = np.exp(2 * self.axes[1])[:, None, None], np.exp(2 * self.axes[2])[:, None]
        z, planes = y - y.mean() * (level > 0), []
        self._problem = x, y, correlation, level, floor
        for lengthscale in np.exp(self.axes[0]):
            values, vectors = np.linalg.eigh(correlation(distances(x, x, lengthscale)))
            spectrum = signal * np.maximum(values, 0) + np.hypot(noise, floor * signal)
            u, h = z @ vectors, level * vectors.sum(axis=0)
            uu, uh, hh = ((1 / spectrum) @ v for v in (u * u, u * h, h * h))
            planes.append(-(np.log(spectrum).sum(-1) + np.log1p(hh) + uu - uh**2 / (1 + hh)) / 2)
        self.log_density = np.array(planes) - len(y) / 2 * np.log(2 * np.pi)
        self.mesh = dict(zip(self.names, np.meshgrid(*self.axes, indexing="ij"), strict=True))
        for values, prior in zip(self.mesh.values(), priors, strict=True):
            self.log_density += stats.norm(*prior).logpdf(values)
        self.mass = special.softmax(self.log_density)

    @property
    def log_evidence(self):
        cell = np.prod([axis[1] - axis[0] for axis in self.axes])
        return special.logsumexp(self.log_density) + np.log(cell)

    def predictive(self, new):
        """The mean and the sd of f at some points, and the sd of a new observation there."""
        x, y, correlation, level, floor = self._problem
        centre, totals = y.mean() * (level > 0), np.zeros((3, len(new)))
        signal, noise = (np.exp(2 * self.mesh[name][0]).reshape(-1, 1) for name in self.names[1:])
        for lengthscale, mass in zip(np.exp(self.axes[0]), self.mass, strict=True):
            values, vectors = np.linalg.eigh(correlation(distances(x, x, lengthscale)))
            P = 1 / (signal * np.maximum(values, 0) + np.hypot(noise, floor * signal))
            k = vectors.T @ correlation(distances(x, new, lengthscale))
            u, h = (y - centre) @ vectors, level * vectors.sum(axis=0)
            unexplained, precision = level - signal * (P * h @ k), 1 + P @ h[:, None] ** 2
            mean = signal * (P * u @ k) + unexplained * (P @ (u * h)[:, None]) / precision
            squares = mean**2 + signal - signal**2 * (P @ k**2) + unexplained**2 / precision
            totals += mass.ravel() @ np.array([mean, squares, squares + noise])
        return centre + totals[0], *np.sqrt(totals[1:] - totals[0] ** 2)

    def largest_gap(self, posterior):
        """The largest difference between a marginal distribution function and the draws'."""
        gaps = []
        for i, (name, axis) in enumerate(zip(self.names, self.axes, strict=True)):
            marginal = self.mass.sum(axis=tuple({0, 1, 2} - {i}))
            edges = axis + (axis[1] - axis[0]) / 2
            drawn = (np.log(posterior[name].values).reshape(-1, 1) <= edges).mean(axis=0)
            gaps.append(np.abs(drawn - marginal.cumsum()).max())
        return max(gaps)


def log_normal(low, high):
    """The mean and sd of the log of a log-normal with 95% of its mass between two values."""
    return np.log(low * high) / 2, np.log(high / low) / (2 * stats.norm.ppf(0.975))


def default_priors(x, y):
    """The default priors for one column, from their description in docs/model.md."""
    span, gap, scale = np.ptp(x), np.median(np.diff(np.unique(x))), y.std()
    return [
        log_normal(min(gap, span / 20), 5 * span),
        log_normal(scale / 20, 10 * scale),
        log_normal(scale / 100, 3 * scale),
    ]
