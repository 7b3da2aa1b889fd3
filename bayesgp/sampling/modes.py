"""The search for modes, and the normal approximation at each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.sampling.hints import Start
from bayesgp.sampling.mixture import Component
from bayesgp.sampling.target import Target

NEGLIGIBLE = 12.0
"""A mode whose log mass is this far below the best one's is dropped."""

MOST_MODES = 16
_MOST_STEPS = 200
_SHALLOW_VALLEY = 3.0
_SLOPES = 3.0


@dataclass(frozen=True, eq=False)
class Mode(Component):
    """A local maximum with its log density, and the spread that its curvature implies."""

    value: float

    @property
    def log_mass(self) -> float:
        """Laplace's estimate, up to a constant."""
        return self.value + float(np.linalg.slogdet(self.root).logabsdet)


def find_modes(
    target: Target,
    starts: list[Start],
    known: list[Mode],
    tick: Callable[[], object],
    margin: float = NEGLIGIBLE,
) -> list[Mode]:
    """Climb from the best candidate of each start. Return the modes, heaviest first.

    One whose log mass is more than `margin` below the best is dropped.
    """
    values = target.values(np.vstack([start.candidates for start in starts]))
    if not np.isfinite(values).any():
        if known:
            return known
        raise InputError(
            "The likelihood cannot be computed anywhere under these priors. Check that the fixed "
            "values and the priors are in the data's units. For a very short Periodic lengthscale, "
            'use solver="dense".'
        )
    groups = np.split(values, np.cumsum([len(start.candidates) for start in starts])[:-1])
    usable = [(s, group) for s, group in zip(starts, groups, strict=True) if group.max() > -np.inf]
    best = [
        replace(start, candidates=start.candidates[[group.argmax()]]) for start, group in usable
    ]
    summits = climb(target, best, known, tick)
    # A lower summit can still be the heavier, by being wider.
    lowest = max(mode.value for mode in known + summits) - NEGLIGIBLE - margin
    new = [
        summit
        for summit in summits[:MOST_MODES]
        if summit.value > lowest
        and all(m.distance(summit.centre) > 1 or summit.value > m.value + 1 for m in known)
    ]
    modes = sorted(
        _distinct(known + [_curvature(target, s) for s in new]), key=lambda m: -m.log_mass
    )
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - margin]


def climb(
    target: Target,
    starts: list[Start],
    known: list[Mode],
    tick: Callable[[], object],
    tolerance: float = 0.01,
) -> list[Mode]:
    """Run BFGS with a trust radius from every start at once, so that all cores are in use.

    Return the distinct summits, highest first, each within about `tolerance` of its greatest value.
    Their spreads are only BFGS's guesses.
    """
    u, scales = np.vstack([s.candidates for s in starts]), np.array([s.scale for s in starts])
    value, gradient = target.gradients(u)
    identity = np.eye(u.shape[1])
    covariance = np.array(
        [np.diag(s.scale**2) if s.covariance is None else s.covariance for s in starts]
    )
    radius, active = np.full(len(u), 0.5), np.isfinite(value)
    repeats = np.zeros(len(u), bool)
    for _ in range(_MOST_STEPS):
        if not (i := np.flatnonzero(active)).size:
            break
        step = np.matvec(covariance[i], gradient[i])
        promised, length = np.vecdot(step, gradient[i]) / 2, np.abs(step / scales[i]).max(axis=1)
        step *= (radius[i] / np.maximum(length, radius[i]))[:, None]
        new_value, new_gradient = target.gradients(u[i] + step)

        change = gradient[i] - new_gradient
        curvature = np.vecdot(step, change)
        bends = (curvature > 1e-10) & np.isfinite(new_value)
        scaled = step * (bends / np.where(bends, curvature, 1))[:, None]
        update = identity - scaled[:, :, None] * change[:, None]
        covariance[i] = update @ covariance[i] @ update.mT + scaled[:, :, None] * step[:, None]

        gain = new_value - value[i]
        up = gain > 0
        u[i[up]] += step[up]
        value[i[up]], gradient[i[up]] = new_value[up], new_gradient[up]
        radius[i] = np.where(up, np.minimum(2 * radius[i], 1), np.minimum(length, radius[i]) / 3)
        active[i] = ((promised > tolerance) | (gain > tolerance)) & (radius[i] > 1e-6)
        # A climber that has caught up with a higher one would only repeat its work.
        near = np.abs((u[i, None] - u) / scales[i, None]).max(axis=2) < 0.1
        repeats[i] = (near & (value > value[i, None])).any(axis=1)
        repeats[i] |= [any(_is_on(mode, u[k], value[k]) for mode in known) for k in i]
        active &= ~repeats
        tick()

    roots = [
        _root(c / np.outer(s, s), 1e-12, 4.0) * s for c, s in zip(covariance, scales, strict=True)
    ]
    found = np.flatnonzero(np.isfinite(value) & ~repeats)
    return _distinct([Mode(u[k], roots[k], value[k]) for k in found])


def _is_on(mode: Mode, u: Array, value: float) -> bool:
    """Say whether a point is near a mode, and as far below it as its curvature predicts."""
    distance = mode.distance(u)
    return distance < _SLOPES and mode.value - value > distance**2 / 4


def _root(covariance: Array, least: float, most: float) -> Array:
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray((directions * np.sqrt(np.clip(variances, least, most))).T)


def _distinct(modes: list[Mode]) -> list[Mode]:
    """Drop each mode that lies within about one sd of a higher one, by both their measures."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.value):
        if all(max(k.distance(mode.centre), mode.distance(k.centre) / 3) > 1 for k in kept):
            kept.append(mode)
    return kept


def _curvature(target: Target, mode: Mode) -> Mode:
    """Measure the Hessian by differences along the directions in which it seems the identity."""
    root, step = mode.root, 0.2
    for _ in range(4):
        _, gradients = target.gradients(np.vstack([mode.centre, mode.centre + step * root]))
        hessian = (gradients[0] - gradients[1:]) @ root.T / step
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        root = (directions / np.sqrt(np.maximum(np.abs(curvatures), 0.01))).T @ root
        # No direction is much wider than the prior, however flat the summit.
        standard = root / target.spread
        root = _root(standard.T @ standard, 1e-24, 1.5) * target.spread
        if curvatures.max() < 25:
            break
    return Mode(mode.centre, root, mode.value)


def separate_hills(target: Target, modes: list[Mode]) -> list[list[Mode]]:
    """Group the modes that no deep valley separates, heaviest group first."""
    hills: list[list[Mode]] = []
    for mode in modes:
        for hill in hills:
            nearest = min(hill, key=lambda other: other.distance(mode.centre))
            path = np.linspace(nearest.centre, mode.centre, 7)[1:-1]
            close = max(nearest.distance(mode.centre), mode.distance(nearest.centre)) < 12
            if (
                close
                and target.values(path).min() > min(nearest.value, mode.value) - _SHALLOW_VALLEY
            ):
                hill.append(mode)
                break
        else:
            hills.append([mode])
    return sorted(hills, key=lambda hill: -max(mode.log_mass for mode in hill))
