"""Leave-one-out distributions at many draws, from a few where each draw is costly.

A row's cavity changes smoothly with theta. So it is found exactly at some well-spread draws and
interpolated to the others, and the interpolation is checked by leaving each of those draws out.
"""

from itertools import chain

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.model.families import Marginals
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.posterior.leave_one_out import stacked
from bayesgp.posterior.selection import balanced_draws, coordinates
from bayesgp.runtime.cores import one_blas_thread

FINE, ROUGH = 0.022, 0.1
"""The error allowed in a mean over the draws, as a share of the sd over them: about the Monte Carlo
error of 2,000 draws, and of 100."""

_COSTLY = 2.5e-4
"""Seconds a factorisation."""
_COUNTS = (32, 64, 128, 256)
_OUTERMOST = 3
_NUGGET = 1e-4
_NEGLIGIBLE = 0.05
"""In one row's log density."""
_MOST_KEPT_ROWS = 25_000


def can_interpolate(posterior: Posterior) -> bool:
    """Say whether draws are costly, and differ in nothing but theta."""
    is_costly = posterior.likelihood.solver.seconds > _COSTLY
    return is_costly and posterior.offsets is None and len(posterior.model.free) > 0


def left_out_at(
    posterior: Posterior, draws: Indices, tolerance: float, rows: Indices | slice = slice(None)
) -> Marginals:
    """Return the distributions of some rows, each given all the others, at `draws`."""
    known: dict[int, Array] = {}
    for count in _COUNTS if can_interpolate(posterior) else ():
        if 2 * count > len(draws):
            break
        nodes = _nodes(posterior, count)
        known |= _exact(posterior, np.setdiff1d(nodes, list(known)), rows, keep=True)
        with one_blas_thread():
            marginals, error = _interpolated(posterior, known, draws, rows)
        if error / np.sqrt(count) < tolerance:
            return marginals
    moves, places = posterior.distinct
    known |= _exact(posterior, np.setdiff1d(moves[places[draws]], list(known)), rows, keep=False)
    cavities = np.array([known[draw] for draw in moves[places[draws]]])
    return stacked(posterior, posterior.thetas[draws], cavities, posterior.data.X[rows])


def _nodes(posterior: Posterior, count: int) -> Indices:
    """Return balanced draws, one on each hill, and the outermost few."""
    moves, places = posterior.distinct
    some = evenly(moves, 4000)
    points = coordinates(posterior, posterior.thetas[some])
    outermost = some[np.argsort(-np.vecdot(points, points))[:_OUTERMOST]]
    on_each_hill = np.unique(posterior.statistics.get("mode", 0), return_index=True)[1]
    nodes = np.concatenate([balanced_draws(posterior, count).draws, outermost, on_each_hill])
    return np.unique(moves[places[nodes]])


def _exact(
    posterior: Posterior, draws: Indices, rows: Indices | slice, keep: bool
) -> dict[int, Array]:
    kept: dict[int, Array] = posterior.memo.setdefault("cavities at draws", {})

    def one(draw: int) -> Array:
        if (cavities := kept.get(draw)) is None:
            cavities = np.array(posterior.given_y(draw).cavities())
        if keep and len(posterior.data.y) <= _MOST_KEPT_ROWS:
            kept[draw] = cavities
        return cavities[:, rows]

    results = chain.from_iterable(posterior.each(one, draws, "Leaving one out", 2))
    return dict(zip(draws.tolist(), results, strict=True))


def _interpolated(
    posterior: Posterior, known: dict[int, Array], draws: Indices, rows: Indices | slice
) -> tuple[Marginals, float]:
    """Return the distributions at `draws`, and their error as a share of the sd over the draws."""
    nodes, exact = np.array(list(known)), np.array(list(known.values()))
    X, y, thetas = posterior.data.X[rows], posterior.data.y[rows], posterior.thetas
    points = coordinates(posterior, thetas[np.append(nodes, draws)])
    points /= 2 * np.sqrt(max(points.shape[1], 1))
    products, halves = points @ points[: len(nodes)].T, np.vecdot(points, points) / 2
    K = 10 * (1 + products) + np.exp(products - halves[:, None] - halves[: len(nodes)])
    inverse = np.linalg.inv(K[: len(nodes)] + _NUGGET * np.eye(len(nodes)))
    values = np.hstack([exact[:, 0], np.log(exact[:, 1])])
    centre = values.mean(axis=0)
    coefficients = inverse @ (values - centre)

    def marginals(values: Array, draws: Indices) -> Marginals:
        cavities = values.reshape(len(draws), 2, -1).copy()
        cavities[:, 1] = np.exp(cavities[:, 1])
        return stacked(posterior, thetas[draws], cavities, X)

    true, guessed = (
        marginals(each, nodes).log_density(y)
        for each in (values, values - coefficients / inverse.diagonal()[:, None])
    )
    errors, sds = np.sqrt(np.mean((guessed - true) ** 2, axis=0)), true.std(axis=0) + 1e-12
    overall = np.linalg.norm(errors) / np.linalg.norm(sds)
    worst = np.max((errors - _NEGLIGIBLE) / (2 * sds))
    return marginals(centre + K[len(nodes) :] @ coefficients, draws), float(max(overall, worst))
