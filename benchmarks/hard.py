"""How often a default fit misses the main mode, on problems made to hide it.

python -m benchmarks.hard [--seed 1] [--problems 200] [--seconds 60]

The reference is SciPy's optimiser, started at the truth, on a density written here from the
textbook. Only the priors come from the library. The search is tuned on seed 1 alone: to judge a
change, use another.
"""

import argparse
import signal
import time
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

import bayesgp as bg
from benchmarks.timing import finish

MISS = 10.0
"""Nats below the reference."""


@dataclass(frozen=True)
class Problem:
    """Data, and the true parameters of a Matérn 5/2 term, a periodic term or both.

    `smooth` is an amplitude and a lengthscale for each column. `cycle` is an amplitude, a
    lengthscale and a period. An absent term is empty.
    """

    description: str
    X: np.ndarray
    y: np.ndarray
    smooth: list[float]
    cycle: list[float]
    noise: float

    @property
    def gp(self):
        if self.smooth and self.cycle:
            return bg.GP(bg.Matern52() + bg.Periodic())
        return bg.GP(bg.Periodic() if self.cycle else bg.Matern52())

    @property
    def truth(self):
        """The logarithms of the parameters, in the model's order."""
        return np.log([*self.smooth, *self.cycle, self.noise**-2])


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def surface(rng, rows, cycles, noise):
    """A wave along one column, gentler effects of up to two more, and the rest irrelevant."""
    columns = rng.integers(1, 11)
    X = rng.random((rows, columns))
    lengths = np.full(columns, np.inf)
    first, *others = rng.permutation(columns)[: rng.integers(1, 4)]
    f, lengths[first] = np.sin(2 * np.pi * (cycles * X[:, first] + rng.random())), 0.7 / cycles
    effects = rng.choice(["line", "wave", "product"], len(others)).tolist()
    for column, effect in zip(others, effects, strict=True):
        turns = rng.uniform(0.5, 2)
        wave = np.sin(2 * np.pi * (turns * X[:, column] + rng.random()))
        lengths[column] = 4 if effect == "line" else 0.7 / turns
        if effect == "product":
            f = f * wave
        else:
            f = f + log_uniform(rng, 0.3, 3) * (2 * X[:, column] if effect == "line" else wave)

    layout = rng.choice(["even", "even", "clusters", "strays"])
    if layout == "clusters":
        count, moved = rng.integers(2, 5), rng.permutation(columns)[: rng.integers(1, columns + 1)]
        centres = rng.normal(0, log_uniform(rng, 3, 1000), (count, len(moved)))
        X[:, moved] += centres[rng.integers(count, size=rows)]
    elif layout == "strays":
        for row, column in enumerate([first, *rng.integers(columns, size=rng.integers(3))]):
            X[row, column] = rng.choice([-1, 1]) * log_uniform(rng, 10, 1e4)
    lengths = np.where(np.isinf(lengths), 50 * np.ptp(X, axis=0), lengths)
    units, sd = log_uniform(rng, 0.01, 1000, columns), noise * f.std()
    description = f"{columns} columns, {' + '.join(['wave', *effects])}, {layout}"
    y = f + rng.normal(0, sd, rows)
    return Problem(description, X * units, y, [2 * f.std(), *(lengths * units)], [], sd)


def series(rng, rows, cycles, noise):
    """A pattern of up to three harmonics whose period is free, on a trend in a third of cases."""
    layout = rng.choice(["regular", "even", "clusters", "strays", "nights"])
    t = np.linspace(0, cycles, rows) if layout == "regular" else rng.uniform(0, cycles, rows)
    if layout == "clusters":
        count = rng.integers(2, 4)
        t += rng.uniform(0, cycles * log_uniform(rng, 5, 200), count)[np.arange(rows) % count]
    elif layout == "strays":
        t[0] = cycles * log_uniform(rng, 3, 300)
    elif layout == "nights":
        # One visit on some nights only, so that most gaps are longer than the period.
        nights = rng.choice(rows * rng.integers(2, 10), rows, replace=False)
        t = (nights + rng.uniform(-0.15, 0.15, rows)) / log_uniform(rng, 0.3, 5)
        cycles = np.ptp(t)
    harmonics = np.arange(1, rng.integers(2, 5))
    sizes = log_uniform(rng, 0.3, 1, len(harmonics))
    f = np.sin(2 * np.pi * (np.outer(t, harmonics) + rng.random(len(harmonics)))) @ sizes
    unit, sd = log_uniform(rng, 0.01, 1000), noise * f.std()
    smooth, cycle = [], [2 * f.std(), 2 / len(harmonics), unit]
    if rng.random() < 1 / 3:
        size, reach = log_uniform(rng, 0.3, 5), max(cycles, 4) * rng.uniform(0.5, 2)
        f = f + size * np.sin(2 * np.pi * (t / reach + rng.random()))
        smooth = [2 * size, 0.7 * reach * unit]
    description = f"free period, {len(harmonics)} harmonics{' + trend' * bool(smooth)}, {layout}"
    return Problem(description, t[:, None] * unit, f + rng.normal(0, sd, rows), smooth, cycle, sd)


def generate(seed, number):
    """Return one problem. Every fourth has a free period."""
    rng = np.random.default_rng([seed, number])
    rows, cycles = int(log_uniform(rng, 60, 300)), log_uniform(rng, 1, 30)
    kind = series if number % 4 == 3 else surface
    return kind(rng, rows, cycles, log_uniform(rng, 0.001, 0.5))


class Reference:
    """A problem's log posterior density in the logarithms of its parameters."""

    def __init__(self, problem):
        self.problem = problem
        priors = [dict(p.keywords) for p in problem.gp.resolve(problem.X, problem.y)[0].settings]
        self.mu, self.sigma = (np.array([p[key] for p in priors]) for key in ("mu", "sigma"))
        self.differences = problem.X.T[:, :, None] - problem.X.T[:, None]

    def covariance(self, u):
        """Return the covariance without the intercept, and its derivative in each of u."""
        theta, terms, slopes, amplitudes = np.exp(u), [], [], []
        if self.problem.smooth:
            amplitude, *lengths = theta[: len(self.problem.smooth)]
            squares = 5 * (self.differences / np.array(lengths)[:, None, None]) ** 2
            r = np.sqrt(squares.sum(axis=0))
            decay = amplitude**2 * np.exp(-r)
            terms.append(decay * (1 + r + r**2 / 3))
            slopes += [2 * terms[-1], *(decay * (1 + r) / 3 * squares)]
            amplitudes.append(amplitude)
        if self.problem.cycle:
            amplitude, length, period = theta[-4:-1]
            phase = np.pi * self.differences[0] / period
            exponent = 2 * (np.sin(phase) / length) ** 2
            terms.append(k := amplitude**2 * np.exp(-exponent))
            slopes += [2 * k, 2 * exponent * k, 2 * phase * np.sin(2 * phase) / length**2 * k]
            amplitudes.append(amplitude)
        identity = np.eye(len(self.problem.y))
        noise = np.hypot(1 / theta[-1], 1e-12 * np.square(amplitudes).sum())
        return sum(terms) + noise * identity, [*slopes, -identity / theta[-1]]

    def __call__(self, u):
        """Return the log density, up to a constant, and its gradient."""
        y, (C, slopes) = self.problem.y, self.covariance(u)
        factor = linalg.cho_factor(C + 100 * y.var())
        alpha = linalg.cho_solve(factor, y - y.mean())
        weights = np.outer(alpha, alpha) - linalg.cho_solve(factor, np.eye(len(y)))
        z = (u - self.mu) / self.sigma
        value = -np.log(factor[0].diagonal()).sum() - (alpha @ (y - y.mean()) + z @ z) / 2
        return value, np.array([np.vdot(weights, slope) for slope in slopes]) / 2 - z / self.sigma

    def summit(self):
        """Return the log density at the mode that the truth leads to."""
        truth = self.problem.truth
        scale = np.ones(len(truth))
        if self.problem.cycle:
            scale[-2] = self.problem.noise * self.problem.cycle[2] / np.ptp(self.problem.X) / 10

        def loss(step):
            value, gradient = self(truth + scale * step)
            return -value, -gradient * scale

        bounds = [(-8, 8)] * len(truth)
        return -optimize.minimize(loss, 0 * truth, jac=True, bounds=bounds, tol=1e-6).fun


def best_draw(problem, fit):
    """Return the logarithms of the parameters at the fit's highest draw."""
    lp = fit.idata.sample_stats["lp"].values
    place = np.unravel_index(lp.argmax(), lp.shape)
    names = [parameter.name for parameter in problem.gp.resolve(problem.X, problem.y)[0].parameters]
    return np.log(np.hstack([fit.posterior[name].values[place] for name in names]))


def fit_within(problem, seconds):
    """Return the default fit, or None if it needs more than `seconds` of the processor."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            return problem.gp.fit(problem.X, problem.y, seed=1, cores=1, progress=False)
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def judge(problem, seconds):
    """Fit a problem, and return the words that describe what went wrong."""
    start, fit = time.process_time(), fit_within(problem, seconds)
    line = f"{time.process_time() - start:5.1f} s, {len(problem.y)} rows, {problem.description}"
    if fit is None:
        return {"unfinished"}, line
    reference = Reference(problem)
    below = reference.summit() - reference(best_draw(problem, fit))[0]
    faults = {
        "missed": below > MISS,
        "silent": below > MISS and fit.converged,
        "nuts": fit.sampler == "nuts",
        "unconverged": not fit.converged,
    }
    return {name for name, found in faults.items() if found}, f"{line}, {below:.1f} nats below"


def main(seed, problems, seconds):
    outcomes = []
    for number in range(problems):
        faults, line = judge(generate(seed, number), seconds)
        print(f"{number:3} {line} {' '.join(sorted(faults)).upper()}", flush=True)
        outcomes.append(faults)
    missed, silent, nuts, unconverged, unfinished = (
        sum(name in faults for faults in outcomes)
        for name in ("missed", "silent", "nuts", "unconverged", "unfinished")
    )
    print(f"{unconverged} of {problems} did not converge, and {unfinished} did not finish.")
    # An unfinished fit may have done either, so it counts against both limits.
    finish(
        {
            f"at least 200 problems ({problems})": problems >= 200,
            f"at most 1% end over {MISS:g} nats below ({missed}, and {unfinished} unfinished)": (
                missed + unfinished <= 0.01 * problems
            ),
            f"none of those says converged ({silent})": silent == 0,
            f"at most 2% fall back to NUTS ({nuts}, and {unfinished} unfinished)": (
                nuts + unfinished <= 0.02 * problems
            ),
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=60, help="processor time for one fit")
    main(**vars(parser.parse_args()))
