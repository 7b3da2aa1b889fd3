"""Random models with fixed parameters, each with its covariance written out independently."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import bayesgp as bg
from tests import oracle

NUMERIC = ["a", "b", "c"]
MATERNS = {bg.Matern12: 0.5, bg.Matern32: 1.5, bg.Matern52: 2.5}
SMOOTH = [bg.RBF, bg.Matern52, bg.RationalQuadratic, bg.Periodic, bg.Linear]
KINDS = [*SMOOTH, bg.Matern12, bg.Matern32, bg.Group, bg.Oscillator, bg.Step, bg.Coregion]
BASES = [bg.Periodic, bg.Linear, bg.Group, bg.Step, bg.Coregion]
OUTPUTS = "uvw"


def table(rng, rows, labels="pqr"):
    frame = pd.DataFrame(rng.uniform(-2, 3, (rows, 3)), columns=NUMERIC)
    return frame.assign(g=rng.choice(list(labels), rows), error=rng.uniform(0.05, 0.5, rows))


def leaf(kind, rng, train, columns=None):
    """A kernel without its amplitude, and its correlation as a function of two frames."""
    columns = columns or list(map(str, rng.permutation(NUMERIC)[: rng.integers(1, 4)]))
    scales, alpha, period = rng.uniform(0.6, 3, len(columns)), *rng.uniform(0.6, 3, 2)
    if kind is bg.Group:
        return bg.Group(
            "g"
        ), lambda p, q: np.equal.outer(p.g.to_numpy(object), q.g.to_numpy(object)) * 1.0
    if kind is bg.Linear:
        centre, sd = train[columns].mean(), train[columns].std(ddof=0)
        return bg.Linear(
            columns
        ), lambda p, q: ((p[columns] - centre) / sd).values @ ((q[columns] - centre) / sd).values.T
    if kind is bg.Periodic:

        def periodic(p, q):
            d = oracle.distances(p[columns[0]], q[columns[0]], 1)
            return np.exp(-2 * np.sin(np.pi * d / period) ** 2 / scales[0] ** 2)

        return bg.Periodic(columns[0], lengthscale=scales[0], period=period), periodic
    if kind is bg.Oscillator:
        quality = np.exp(rng.uniform(-2, 2))
        return kind(columns[0], period=period, quality=quality), lambda p, q: oracle.oscillator(
            oracle.distances(p[columns[0]], q[columns[0]], 1), period, quality
        )
    if kind is bg.Step:
        return kind(
            columns[0], at=period - 1
        ), lambda p, q: 1.0 * np.outer(p[columns[0]] >= period - 1, q[columns[0]] >= period - 1)
    if kind is bg.Coregion:
        sizes, correlations = rng.uniform(0.3, 2, 3), np.corrcoef(rng.normal(size=(3, 6)))
        B = pd.DataFrame(np.outer(sizes, sizes) * correlations, list(OUTPUTS), list(OUTPUTS))
        kernel = kind("o", scale=sizes, correlations=correlations.clip(-1, 1))
        return kernel, lambda p, q: B.loc[p.o, q.o].to_numpy()
    extra = {"alpha": alpha} if kind is bg.RationalQuadratic else {}
    keywords, distances = _metric(rng, train, columns, scales)

    def radial(p, q):
        r = distances(p[columns], q[columns])
        if kind in MATERNS:
            return oracle.matern(MATERNS[kind], r)
        return oracle.rbf(r) if kind is bg.RBF else (1 + r**2 / (2 * alpha)) ** -alpha

    return kind(columns, **keywords, **extra), radial


def _metric(rng, train, columns, scales):
    """The keywords of a kernel of distance, and r as a function of two frames."""
    luck, angle = rng.random(), rng.uniform(-200, 200)
    if len(columns) == 2 and luck < 0.3:
        keywords = {"lengthscale": 100 * scales[0], "geographic": True}
        return keywords, lambda p, q: oracle.chords(p, q) / (100 * scales[0])
    rotate, ard = len(columns) == 2 and luck < 0.6, luck < 0.7
    bends = [rng.choice([0, rng.normal(0, 0.7)], p=[0.7, 0.3]) for _ in columns]

    def placed(frame):
        points = np.column_stack(
            [
                oracle.warped(frame[c], train[c].min(), train[c].max(), bend) if bend else frame[c]
                for c, bend in zip(columns, bends, strict=True)
            ]
        )
        return oracle.turned(points, angle) if rotate else points

    keywords = {"lengthscale": scales if ard else scales[0], "ard": ard, "warp": bends}
    keywords |= {"rotate": True, "angle": angle} if rotate else {}
    return keywords, lambda p, q: oracle.distances(placed(p), placed(q), keywords["lengthscale"])


def scaled(pair, rng):
    (kernel, k), amplitude = pair, rng.uniform(0.4, 2)
    return replace(kernel, amplitude=amplitude), lambda p, q: amplitude**2 * k(p, q)


def plus(*pairs):
    return reduce(add, [kernel for kernel, _ in pairs]), lambda p, q: sum(k(p, q) for _, k in pairs)


def times(first, second):
    return first[0] * second[0], lambda p, q: first[1](p, q) * second[1](p, q)


@dataclass
class Case:
    gp: bg.GP
    train: pd.DataFrame
    new: pd.DataFrame
    kernel: object
    centre: float

    def noise(self, frame):
        return self.gp.noise.sd**2 + (
            frame.error.to_numpy() ** 2 if self.gp.noise.known_sd else np.zeros(len(frame))
        )

    def k(self, p, q):
        """The covariance, with the mean's linear term as one more part of it."""
        if self.gp.mean == "zero":
            return self.kernel(p, q)
        trend = [] if self.gp.mean == "constant" else list(self.gp.mean)
        centre, sd = self.train[trend].mean(), self.train[trend].std(ddof=0)
        slopes = ((p[trend] - centre) / sd).values @ ((q[trend] - centre) / sd).values.T
        return self.kernel(p, q) + 100 * self.train.y.var(ddof=0) * (1 + slopes)

    def conditional(self, train, new):
        blocks = self.k(train, train), self.k(train, new), self.k(new, new)
        mean, covariance = oracle.conditional(
            *blocks, self.noise(train), train.y.to_numpy() - self.centre
        )
        return self.centre + mean, covariance

    def log_likelihood(self, train):
        return oracle.log_likelihood(
            self.k(train, train), self.noise(train), train.y.to_numpy() - self.centre
        )

    def freed(self, **noise):
        """The same model with a prior in place of every fixed value."""

        def free(kernel):
            names = [
                name for name in ("amplitude", *kernel.shape) if getattr(kernel, name) is not None
            ]
            if isinstance(kernel, bg.Coregion):
                kernel = replace(kernel, correlations=None)
            if isinstance(kernel, bg.Step):  # The likelihood has no gradient in its place.
                names.remove("at")
            if any(kernel.warps):
                kernel = replace(kernel, warp=list(map(bool, kernel.warps)))
            return replace(kernel, **dict.fromkeys(names, bg.between(0.7, 2.5)))

        kernel = self.gp.kernel.with_leaves(map(free, self.gp.kernel.leaves()))
        return replace(
            self.gp, kernel=kernel, noise=replace(self.gp.noise, sd=bg.between(0.2, 0.6), **noise)
        )


def _case(draw, build):
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    train = table(rng, draw(st.integers(6, 30)))
    if draw(st.booleans()):  # Rows that repeat exactly, and rows that differ only in their error.
        train = pd.concat(
            [train, train.head(3), train.head(2).assign(error=0.3)], ignore_index=True
        )
    if draw(st.booleans()):
        train["a"] = train.a.round()
    train["y"] = 3 + rng.normal(size=len(train))
    train["o"] = np.resize(list(OUTPUTS), len(train))
    kernel, k = build(rng, train)
    mean = draw(st.sampled_from(["zero", "constant", ["a"], ["c", "b"]]))
    if mean == "constant" and any(isinstance(leaf, bg.Coregion) for leaf in kernel.leaves()):
        mean = "zero"  # A constant would become a level for each output.
    noise = bg.Noise(sd=rng.uniform(0.1, 1), known_sd=draw(st.sampled_from([None, "error"])))
    new = pd.concat([table(rng, 6, "pqst"), train.head(1)], ignore_index=True)
    new["o"] = np.resize(list(OUTPUTS[::-1]), len(new))
    return Case(
        bg.GP(kernel, mean=mean, noise=noise), train, new, k, train.y.mean() * (mean != "zero")
    )


@st.composite
def cases(draw, kinds=tuple(KINDS)):
    """Sums of kernels, of products, and of products with a sum on either side."""

    def build(rng, train):
        def one():
            return leaf(draw(st.sampled_from(kinds)), rng, train)

        shapes = [
            lambda: scaled(one(), rng),
            lambda: times(scaled(one(), rng), one()),
            lambda: times(plus(scaled(one(), rng), scaled(one(), rng)), one()),
            lambda: times(one(), plus(scaled(one(), rng), scaled(one(), rng))),
        ]
        return plus(
            *(shapes[i]() for i in draw(st.lists(st.integers(0, 3), min_size=1, max_size=2)))
        )

    return _case(draw, build)


@st.composite
def series_cases(draw, materns=tuple(MATERNS)):
    """Models that the state-space solver takes, along the column "a"."""

    def build(rng, train):
        def on_a(kinds):
            return leaf(draw(st.sampled_from(kinds)), rng, train, ["a"])

        shapes = [
            lambda: scaled(on_a(materns), rng),
            lambda: times(scaled(on_a(BASES), rng), on_a(materns)),
            lambda: scaled(leaf(draw(st.sampled_from(BASES)), rng, train), rng),
        ]
        return plus(
            *(shapes[i]() for i in draw(st.lists(st.integers(0, 2), min_size=1, max_size=3)))
        )

    return _case(draw, build)


def likelihood_of(gp, frame, y="y", solver="dense"):
    from bayesgp.fitting.infer import prepare

    model, data, _ = gp.resolve(frame, y)
    return prepare(model, data, solver, 1)


def density_of(gp, frame, y="y", solver="dense"):
    from bayesgp.inference.density import Density
    from bayesgp.inference.hyperprior import Hyperprior

    likelihood = likelihood_of(gp, frame, y, solver)
    return Density(Hyperprior(likelihood.model), likelihood)


def fixed(kernel, sd=0.1, mean="zero"):
    return bg.GP(kernel, mean=mean, noise=bg.Noise(sd=sd))
