"""Small problems for each family, solved by weighting draws from the prior.

Nothing here is shared with the package: the densities are SciPy's, and the priors are restated.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesgp as bg
from tests import oracle

X = np.array([0.0, 0.4, 1.1, 1.1, 2.0, 2.7, 3.5, 4.6])
NEW = pd.DataFrame({"x": [0.7, 3.0, 5.5], "size": [3.0, 5.0, 4.0]})
SIZE = np.array([2.0, 4, 3, 3, 5, 1, 2, 4])
SIDE = np.array([0, -1, 0, 0, 0, 0, 1, 0])
GROUPS = np.array([0, 0, 1, 1, 2, 2, 3, 3])
REAL = np.array([0.3, -0.2, 0.9, 1.4, 2.6, 0.6, 0.1, -0.7])
COUNTS = np.array([1, 0, 4, 6, 9, 1, 0, 1])
RANGES = {
    "amplitude": (0.4, 2),
    "lengthscale": (0.6, 4),
    "noise_sd": (0.5, 1.4),
    "nu": (2.5, 15),
    "alpha": (1, 20),
    "power": (0.1, 0.9),
}


def prior(name):
    return bg.between(*RANGES[name])


@dataclass(frozen=True)
class Shifted:
    """g(Y) has the distribution `noise`."""

    noise: object
    g: Callable
    slope: Callable

    def logpdf(self, y):
        return self.noise.logpdf(self.g(y)) + np.log(self.slope(y))

    def cdf(self, y):
        return self.noise.cdf(self.g(y))


def box_cox(p, m=np.exp(REAL.mean())):  # noqa: B008
    """Return g, its slope and its inverse."""
    power = p["power"]
    return (
        lambda y: np.log(m) + special.boxcox(y / m, power),
        lambda y: (y / m) ** power / y,
        lambda f: m * np.maximum(1 + power * (f - np.log(m)), 0) ** (1 / power),
    )


@dataclass
class Problem:
    """`distribution(f, parameters, size)` is y's, and `value(f, parameters)` is in y's units."""

    family: bg.Family
    y: np.ndarray
    own: tuple
    distribution: Callable
    value: Callable = field(default=lambda f, p: f)

    @property
    def frame(self):
        return pd.DataFrame({"x": X, "size": SIZE, "side": SIDE, "y": self.y})

    @property
    def gp(self):
        kernel = bg.Matern52("x", amplitude=prior("amplitude"), lengthscale=prior("lengthscale"))
        noise = bg.Noise(sd=prior("noise_sd")) if "noise_sd" in self.own else None
        return bg.GP(kernel, mean="zero", noise=noise, family=self.family)

    def log_density(self, y, f, p, size):
        distribution = self.distribution(f, p, size)
        return distribution.logpmf(y) if self.family.is_discrete else distribution.logpdf(y)

    def solved(self, count=600_000):
        return Solution(self, count)


class Solution:
    def __init__(self, problem, count):
        self.problem, rng = problem, np.random.default_rng(0)
        self.p = {}
        for name in ("amplitude", "lengthscale", *problem.own):
            low, high = np.log(RANGES[name])
            self.p[name] = rng.lognormal((low + high) / 2, (high - low) / 3.919928, (count, 1))
        # Twenty curves share each lengthscale, and so each factorisation.
        self.p["lengthscale"] = self.p["lengthscale"][::20].repeat(20, axis=0)
        x = np.concatenate([X, NEW.x])
        K = oracle.matern(2.5, np.abs(x[:, None] - x) / self.p["lengthscale"][::20, None])
        roots = np.linalg.cholesky(K + 1e-10 * np.eye(len(x)))
        f = (rng.standard_normal((len(roots), 20, len(x))) @ roots.mT).reshape(count, -1)
        self.f, self.new = np.split(self.p["amplitude"] * f, [len(X)], axis=1)
        self.each = problem.log_density(problem.y, self.f, self.p, SIZE)
        if problem.family.column == "side":
            below = problem.distribution(self.f, self.p, SIZE).cdf(problem.y)
            beyond = np.log(np.where(SIDE < 0, below, 1 - below) + 1e-300)
            self.each = np.where(SIDE == 0, self.each, beyond)

    @cached_property
    def weights(self):
        return special.softmax(self.each.sum(axis=1))

    @property
    def ess(self):
        return 1 / (self.weights @ self.weights)

    def moments(self, values):
        mean = self.weights @ values
        return mean, np.sqrt(self.weights @ (values - mean) ** 2)

    def left_out(self, groups):
        whole = special.logsumexp(self.each.sum(axis=1))
        rests = (self.each[:, groups != group].sum(axis=1) for group in np.unique(groups))
        return whole - np.array(list(map(special.logsumexp, rests)))

    def shares_below(self, values, prediction, probabilities=(0.1, 0.5, 0.9)):
        """Return how far from those probabilities the prediction's quantiles truly are."""
        quantiles = prediction.quantile(probabilities)
        return np.array([self.weights @ (values <= q) for q in quantiles]).T - probabilities


def normal(f, p, size):
    return stats.norm(f, p["noise_sd"])


def student(f, p, size):
    return stats.t(p["nu"], f, p["noise_sd"])


def exp(f, p):
    return np.exp(f)


def expit(f, p):
    return special.expit(f)


NOISE, HEAVY = ("noise_sd",), ("noise_sd", "nu")
PROBLEMS = {
    "log": Problem(
        bg.Normal("log"),
        np.exp(REAL),
        NOISE,
        lambda f, p, _: stats.lognorm(p["noise_sd"], scale=np.exp(f)),
        exp,
    ),
    "logit": Problem(
        bg.Normal("logit"),
        special.expit(REAL),
        NOISE,
        lambda *given: Shifted(normal(*given), special.logit, lambda y: 1 / (y * (1 - y))),
        expit,
    ),
    "boxcox": Problem(
        bg.Normal("boxcox", power=prior("power")),
        np.exp(REAL),
        (*NOISE, "power"),
        lambda f, p, size: Shifted(normal(f, p, size), *box_cox(p)[:2]),
        lambda f, p: box_cox(p)[2](f),
    ),
    "censored": Problem(bg.Normal(censored="side"), REAL, NOISE, normal),
    "student": Problem(bg.StudentT(prior("nu")), REAL, HEAVY, student),
    "student, log, censored": Problem(
        bg.StudentT(prior("nu"), "log", "side"),
        np.exp(REAL),
        HEAVY,
        lambda *given: Shifted(student(*given), np.log, np.reciprocal),
        exp,
    ),
    "poisson": Problem(
        bg.Poisson("size"), COUNTS, (), lambda f, p, size: stats.poisson(size * np.exp(f)), exp
    ),
    "negative binomial": Problem(
        bg.NegativeBinomial(prior("alpha")),
        COUNTS,
        ("alpha",),
        lambda f, p, _: stats.nbinom(p["alpha"], p["alpha"] / (p["alpha"] + np.exp(f))),
        exp,
    ),
    "bernoulli": Problem(
        bg.Bernoulli(),
        np.array([0, 0, 1, 1, 1, 0, 1, 0]),
        (),
        lambda f, p, _: stats.bernoulli(special.expit(f)),
        expit,
    ),
    "binomial": Problem(
        bg.Binomial("size"),
        np.array([0, 1, 3, 2, 5, 1, 0, 0]),
        (),
        lambda f, p, size: stats.binom(size.astype(int), special.expit(f)),
        expit,
    ),
}
