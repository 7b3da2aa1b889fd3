"""How far a family's Gaussian stand-in is from the truth, where no exact sampler makes up for it.

It errs in two ways. Its cavities are linear in theta, which is measured by settling them. And even
settled ones match only two moments of each row's posterior. What the higher cumulants would add is
estimated by the first terms of the series of Opper, Paquet and Winther (2013), in which each pair
of rows contributes by its cumulants and a power of its posterior correlation.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.fitting.discrepancy import normal_errors
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.propagation import settled
from bayesgp.model.families import Marginals
from bayesgp.solvers.functional import Functional, values_at
from bayesgp.solvers.vecchia.geometry import spaces

_PATCH, _PATCHES = 450, 3
_MOST_SWEEPS = 2
_CLOSE = 0.03
_STEP = 0.5
_STENCILS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1], [-6, 12, 0, -12, 6]]) / 12
"""The first three derivatives, from five evenly spaced values."""


def with_enough_sweeps(likelihood: Likelihood, thetas: Array) -> Likelihood:
    """Update the cavities at each theta, if the posterior is too broad for linear ones."""
    assert likelihood.cavities is not None
    true = likelihood.map(lambda theta: settled(likelihood, theta).value(theta), list(thetas), 12)
    for sweeps in range(_MOST_SWEEPS + 1):
        updated = likelihood.standing_in(replace(likelihood.cavities, sweeps=sweeps))
        if np.std(true - updated.values(thetas)) < _CLOSE:
            break
    return updated


def stand_in_errors(likelihood: Likelihood, thetas: Array, rng: np.random.Generator) -> Array:
    """Return its error in the parameters and in f, in posterior sds, given some draws."""
    patches = _patches(likelihood, thetas[0], rng)
    gaps, errors = np.array(likelihood.map(partial(_at, likelihood, patches), list(thetas), 20)).T
    return np.array([gaps.std(ddof=int(len(gaps) > 1)), np.sqrt(np.mean(errors**2))])


def _patches(likelihood: Likelihood, theta: Array, rng: np.random.Generator) -> list[Indices]:
    """Return a few sets of neighbouring cells, each in order of distance from its centre."""
    cells = likelihood.replicates.cells
    if len(cells) <= _PATCH * _PATCHES:
        return [np.arange(len(cells))]
    Z, *_ = spaces(likelihood.model.covariance, cells, theta)
    return [np.linalg.norm(Z - z, axis=1).argsort()[:_PATCH] for z in rng.choice(Z, _PATCHES)]


def _at(likelihood: Likelihood, patches: list[Indices], theta: Array) -> tuple[float, float]:
    """Return what the log likelihood lacks at `theta`, and the largest error in f."""
    better = settled(likelihood, theta)
    given, true = likelihood.condition(theta), better.condition(theta)
    model, counts = likelihood.model, likelihood.replicates.counts
    cumulants, lacking, covered, error = _excess_cumulants(better, theta), 0.0, 0.0, 0.0
    for cells in patches:
        values = values_at(likelihood.replicates.cells[cells], model.covariance, model.mean)
        f, true_f = (each.conditional(Functional((values,), len(cells))) for each in (given, true))
        each, shifts = _corrections(true_f.covariance(), counts[cells], cumulants[:, cells])
        shifts += normal_errors((f.mean, f.variance), (true_f.mean, true_f.variance))
        # At a patch's edge, a cell lacks some of its partners.
        inner = slice(None if len(cells) == len(counts) else len(cells) // 3)
        lacking, covered = lacking + each[inner].sum(), covered + counts[cells[inner]].sum()
        error = max(error, shifts[inner].max())
    return true.log_likelihood - given.log_likelihood + lacking * counts.sum() / covered, error


def _excess_cumulants(likelihood: Likelihood, theta: Array) -> Array:
    """Return each cell's second to fourth cumulants, less the stand-in's, in units of its sd.

    They are the derivatives of the tilted mean in the cavity's natural parameter.
    """
    mean, wider = likelihood.cavities_at(theta)
    noise = likelihood.match(theta, mean, wider).noise
    sd, given = np.sqrt(wider * noise / (wider + noise)), likelihood.given(theta)
    moved = (mean + k * _STEP * wider / sd for k in range(-2, 3))
    cavities = (Marginals(likelihood.model.family, centre, wider, given) for centre in moved)
    means = np.array([each.tilted(likelihood.cell_y, 48).mean for each in cavities])
    cumulants = _STENCILS @ (means - means[2]) / (sd * _STEP ** np.arange(1, 4)[:, None])
    return np.asarray(cumulants - [[1], [0], [0]])


def _corrections(covariance: Array, counts: Array, cumulants: Array) -> tuple[Array, Array]:
    """Return each cell's share of what the log likelihood lacks, and the error of its f."""
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(sd, sd)
    partners = np.array(
        [
            (correlation**order @ (counts * own) - own) / math.factorial(order)
            for order, own in enumerate(cumulants, start=2)
        ]
    )
    shifts = correlation @ (counts * (cumulants[1:] * partners[:-1]).sum(axis=0))
    widenings = 2 * partners[0] + cumulants[0]
    lacking = counts * (cumulants * partners).sum(axis=0) / 2
    return lacking, np.maximum(np.abs(shifts), np.abs(widenings))
