"""Points in a space where near means correlated, and how to divide it."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.model.covariance import Covariance, Term


def spaces(covariance: Covariance, X: Array, theta: Array) -> list[Array]:
    """Return the points X in (m, features) coordinates in which each lengthscale is one.

    The first space is that of all the terms together. A term that depends on fewer columns has
    neighbours that are far apart there, so it adds a space of its own.
    """

    def columns(terms: Sequence[Term]) -> tuple[int, ...]:
        return tuple(covariance.only(terms).places)

    def coordinates(terms: Sequence[Term]) -> Array:
        features = [factor.coordinates(X, theta) for factor in covariance.only(terms).factors]
        return np.ascontiguousarray(np.concatenate(features or [np.zeros((1, len(X)))]).T)

    # Sorting by a label that merely shifts the level would tear the other terms' neighbours apart.
    curves = [t for t in covariance.terms if not all(f.kernel.takes_labels for f in t.factors)]
    main = curves or covariance.terms
    others: dict[tuple[int, ...], list[Term]] = {}
    for term in (term for term in covariance.terms if columns([term]) != columns(main)):
        others.setdefault(columns([term]), []).append(term)
    return [coordinates(terms) for terms in (main, *others.values())]


def halve(Z: Array, groups: Indices, unit: int) -> tuple[Indices, Indices]:
    """Cut each row of `groups` across its widest coordinate, at a multiple of `unit` points."""
    points = np.moveaxis(Z[groups], -1, 1)
    widest = points[np.arange(len(groups)), points.var(axis=2).argmax(axis=1)]
    ordered = np.take_along_axis(groups, widest.argsort(axis=1, kind="stable"), axis=1)
    cut = unit * (math.ceil(groups.shape[1] / unit) // 2)
    return ordered[:, :cut], ordered[:, cut:]


def by_size(groups: list[Indices]) -> list[Indices]:
    """Stack the (count, size) arrays that have the same size."""
    sizes = sorted({group.shape[1] for group in groups if len(group)}, reverse=True)
    return [np.vstack([group for group in groups if group.shape[1] == size]) for size in sizes]


def clusters(Z: Array, size: int) -> list[Indices]:
    """Divide the points into compact sets of at most `size`, with neighbouring sets in turn."""

    def divide(members: Indices) -> list[Indices]:
        if len(members) <= size:
            return [members]
        return [leaf for half in halve(Z, members[None], size) for leaf in divide(half[0])]

    return divide(np.arange(len(Z)))


def coarse_to_fine(Z: Array) -> Indices:
    """Order the points so that each is the one furthest from all before it.

    Early points then have distant neighbours, which carry the long-range dependence.
    """
    tree, order, gaps = KDTree(Z), np.empty(len(Z), np.intp), np.full(len(Z), np.inf)
    order[0] = tree.query(Z.mean(axis=0))[1]
    for turn in range(len(Z)):
        point = order[turn] = gaps.argmax() if turn else order[0]
        near = np.array(tree.query_ball_point(Z[point], gaps[point]))
        gaps[near] = np.minimum(gaps[near], np.linalg.norm(Z[near] - Z[point], axis=1))
        gaps[point] = -1
    return order


def first_distinct(candidates: Indices, usable: Mask, count: int) -> tuple[Indices, Mask]:
    """Return each row's first `count` distinct usable values, and which rows have that many."""
    order = np.where(usable, candidates, -1).argsort(axis=1, kind="stable")
    ordered = np.take_along_axis(np.where(usable, candidates, -1), order, axis=1)
    wanted = np.empty(candidates.shape, bool)
    np.put_along_axis(wanted, order, np.diff(ordered, prepend=-1) > 0, axis=1)
    wanted &= wanted.cumsum(axis=1) <= count
    enough = wanted.sum(axis=1) == count
    return candidates[enough][wanted[enough]].reshape(-1, count), enough


def nearest(tree: KDTree, points: Array, k: int) -> tuple[Array, Indices]:
    """Return the distances and the numbers of the k nearest, each (..., k)."""
    distances, numbers = tree.query(points, min(k, tree.n))
    shape = (*points.shape[:-1], min(k, tree.n))
    return np.reshape(distances, shape), np.reshape(numbers, shape)


def scattered(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Return points that fill the range of the sites X, with labels kept whole."""
    points = rng.uniform(X.min(axis=0), X.max(axis=0), (count, X.shape[1]))
    return np.where((X.round() == X).all(axis=0), points.round(), points)
