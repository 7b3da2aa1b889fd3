"""Predictive sds from 6 to 40 rows, against numerical integration over the parameters.

python -m benchmarks.quadrature [first seed]
"""

import itertools
import sys

import numpy as np
import pandas as pd

import bayesgp as bg
from bayesgp.inference.hyperprior import Hyperprior
from benchmarks.timing import finish
from tests import oracle

SIZES = (6, 9, 14, 25, 40)
SHAPES = {
    "wave": lambda x, rng: np.sin(x) + rng.normal(0, 0.2, len(x)),
    "line": lambda x, rng: x / 3 + rng.normal(0, 0.3, len(x)),
    "noise": lambda x, rng: rng.normal(0, 1, len(x)),
    "precise growth": lambda x, rng: np.exp(x / 5) + rng.normal(0, 0.02, len(x)),
}
KERNELS = {bg.Matern52: oracle.matern52, bg.RBF: oracle.rbf}
INSIDE, BEYOND = np.linspace(0, 10, 21), np.array([-10.0, -3, -1, 11, 13, 16, 20])


def errors(x, y, kernel, seed):
    """Return the worst relative error in an sd of f or of y: inside, beyond, and from 400 draws."""
    fit, new = bg.GP(kernel()).fit(x, y, seed=seed, progress=False), np.append(INSIDE, BEYOND)
    prior, priors = Hyperprior(fit._draws.model), oracle.default_priors(x, y)
    priors[0] = prior.centre[1], prior.spread[1]  # Clustered inputs move the lengthscale's.
    ranges = [(mean - 6 * sd, mean + 6 * sd) for mean, sd in priors]
    _, *exact = oracle.Grid(x, y, KERNELS[kernel], priors, 10 * y.std(), ranges).predictive(new)

    def off(draws):
        sds = fit.predict(new, draws=draws).sd, fit.predict_y(new, draws=draws).sd
        return np.abs(np.divide(sds, exact) - 1).max(axis=0)

    inside, beyond = np.split(off(None), [len(INSIDE)])
    return {"inside": inside.max(), "beyond": beyond.max(), "400 thinned": off(400).max()}


def main(first: str = "100") -> None:
    rows = {}
    for seed, (n, shape, kernel) in enumerate(
        itertools.product(SIZES, SHAPES, KERNELS), int(first)
    ):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.uniform(0, 10, n))
        rows[n, shape, kernel.__name__] = errors(x, SHAPES[shape](x, rng), kernel, seed)
    table = pd.DataFrame(rows).T
    print((100 * table).round(1).to_string(), (100 * table.median()).round(1), sep="\n")
    worst = table.max()
    finish({f"sds within 3% {k}: {worst[k]:.1%}": worst[k] < 0.03 for k in ("inside", "beyond")})


if __name__ == "__main__":
    main(*sys.argv[1:])
