"""Where a GP's posterior mass may hide, stated so that a sampler need know no kernel."""

import numpy as np
from scipy import fft

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.inference.density import Density
from bayesgp.model.model import Model, Parameter
from bayesgp.model.noise import VARIANCE_POWER
from bayesgp.sampling.hints import Landmarks, Ridge, Start

LENGTHSCALE_RUNGS = (-2.4, -1.6, -0.8, 0.0, 1.0)
"""In prior sds from the prior's centre, as are the next two."""
NOISE_RUNGS = (-2.0, -0.5, 0.8)
AMPLITUDE_RUNGS = (-1.0, 0.3)
PERIODOGRAM_PEAKS = 6
_WIDEST_STEP = 4.5
_LARGEST_GRID = 1 << 22


def landmarks(density: Density, rng: np.random.Generator) -> Landmarks:
    """Lay out a ladder of lengthscales, the periodogram's peaks, random starts and the ridges."""
    model, (centre, spread) = density.prior.model, _guide(density)
    roles = np.array([p.role for p in model.parameters for _ in p.settings])[model.free]
    lengthscales, noise, amplitudes = (roles == r for r in ("lengthscale", "noise", "amplitude"))
    power = VARIANCE_POWER[model.noise.quantity] / 2
    levels = np.array(
        [n * np.sign(power) * noise + a * amplitudes for n in NOISE_RUNGS for a in AMPLITUDE_RUNGS]
    )
    rungs = [rung * lengthscales for rung in LENGTHSCALE_RUNGS]
    if len(model.covariance.terms) > 1:
        # Terms can trade roles, so each must also get its turn as the short one and the long one.
        for term in model.covariance.terms:
            own = _places(model.free, [factor.slots for factor in term.factors])
            contrast = lengthscales * np.where(np.isin(np.arange(len(centre)), own), 1.2, -1.2)
            rungs += [contrast, -contrast]
    frames = (centre, spread), (density.centre, density.spread)
    groups = [
        np.vstack([c + s * (rung + levels) for c, s in frames]) for rung in np.unique(rungs, axis=0)
    ]
    groups += list(density.prior.draw(8 * (2 + len(centre) // 4), rng).reshape(-1, 8, len(centre)))
    starts = [Start(np.unique(group, axis=0), spread) for group in groups]

    for parameter in model.parameters:
        if parameter.role == "period" and parameter.is_free:
            place = int(model.free.searchsorted(parameter.start))
            grid = centre + spread * np.vstack([levels, levels - 1.2 * lengthscales])
            starts += _period_starts(density, place, parameter.columns[0], grid)
    periods = roles == "period"
    if periods.sum() > 1:
        starts += _joint_period_starts(density, np.flatnonzero(periods), starts)

    ridges = []
    for term in model.covariance.terms if noise.any() else ():
        if term.amplitude in model.free:
            own = _places(model.free, [factor.slots for factor in term.factors])
            signal, width = (
                model.free.searchsorted(term.amplitude),
                len(density.likelihood.y) ** -0.5,
            )
            ridges.append(
                Ridge(int(signal), int(noise.argmax()), power, own[lengthscales[own]], width)
            )
    return Landmarks(starts, ridges)


def _guide(density: Density) -> tuple[Array, Array]:
    """Return a centre and a spread to search by: the default prior's, wherever the prior allows.

    A vague prior says nothing about where the data are, and its own centre may be a false summit.
    """
    prior, model = density.prior, density.prior.model
    centre, spread = density.centre.copy(), np.minimum(density.spread, _WIDEST_STEP)
    for parameter in model.parameters:
        for slot, usual in enumerate(_usual_values(model, parameter), start=parameter.start):
            if slot in model.free:
                place, u = model.free.searchsorted(slot), density.centre[None].copy()
                theta = prior.theta(u)
                theta[0, slot] = usual
                u[0, place] = prior.unconstrained(theta)[0, place]
                far = abs(u[0, place] - centre[place]) > 1.5 * spread[place]
                if (
                    far
                    and prior.log_density(u)[0] > prior.log_density(density.centre[None])[0] - 15
                ):
                    centre[place] = u[0, place]
    return centre, spread


def _usual_values(model: Model, parameter: Parameter) -> list[float]:
    """Return a value of the data's own scale for each element, where there is one."""
    scale = model.schema.response.sd
    if parameter.role == "amplitude" and scale:
        return [scale]
    if parameter.role == "noise" and scale:
        return [(scale / 5) ** (2 / VARIANCE_POWER[model.noise.quantity])]
    if parameter.role == "lengthscale":
        columns = parameter.columns[: len(parameter.settings)]
        return [column.span * len(parameter.columns) / 5 or np.nan for column in columns]
    return []


def _places(free: Indices, slots: list[slice]) -> Indices:
    """Return the places in u of those of theta's `slots` that are free."""
    return np.flatnonzero(np.isin(free, np.r_[tuple(slots)]))


def _period_starts(density: Density, place: int, column: Column, grid: Array) -> list[Start]:
    likelihood, prior = density.likelihood, density.prior
    if column.is_constant:
        return []
    periods, gains = _periodogram(
        likelihood.X[:, prior.model.schema.index(column.name)], likelihood.y, column
    )

    def points(candidates: Array) -> Array:
        theta = np.repeat(prior.theta(density.centre[None]), len(candidates), axis=0)
        theta[:, prior.model.free[place]] = candidates
        u = np.tile(density.centre, (len(candidates), 1))
        u[:, place] = prior.unconstrained(theta)[:, place]
        return u

    # A peak's mass is its height times its width, which in log period grows with the period.
    scores = np.nan_to_num(
        gains + np.log(periods) + prior.log_density(points(periods)), nan=-np.inf
    )
    best = periods[np.argsort(-scores)[:PERIODOGRAM_PEAKS]]
    # A pattern also repeats at multiples of its period, and its strongest peak may be a harmonic.
    chosen = np.concatenate([best, *(best[:1] * multiple for multiple in (2, 3, 4))])
    here, nearby = points(chosen), points(chosen * (1 + np.minimum(chosen / column.span, 1) / 8))
    starts = []
    for u, step in zip(here[:, place], np.abs(nearby - here)[:, place], strict=True):
        if np.isfinite(u):
            candidates, scale = grid.copy(), density.spread.copy()
            candidates[:, place], scale[place] = u, np.fmin(step, scale[place])
            starts.append(Start(candidates, scale))
    return starts


def _joint_period_starts(density: Density, places: Indices, starts: list[Start]) -> list[Start]:
    """Pair the strongest peaks of each free period with those of each other one."""
    strongest = {p: [s for s in starts if s.scale[p] < density.spread[p]][:3] for p in places}
    combined = []
    for first, second in ((a, b) for a in places for b in places if a < b):
        for one, other in ((a, b) for a in strongest[first] for b in strongest[second]):
            candidates = one.candidates.copy()
            candidates[:, second] = other.candidates[0, second]
            combined.append(Start(candidates, np.minimum(one.scale, other.scale)))
    return combined


def _periodogram(x: Array, y: Array, column: Column) -> tuple[Array, Array]:
    """Return the periods at the peaks, and about how much log likelihood a sinusoid there gains.

    The points are binned finely so that an FFT does the work, even for a million of them.
    """
    position = (x - column.low) / column.span
    trend = np.polynomial.legendre.legvander(2 * position - 1, min(3, column.distinct // 8))
    residual = y - trend @ np.linalg.lstsq(trend, y)[0]
    bins = int(min(16 * column.span / column.gap, _LARGEST_GRID))
    size = fft.next_fast_len(8 * bins + 1, real=True)
    binned = np.bincount(np.rint(position * bins).astype(int), residual)
    power = np.abs(fft.rfft(binned, size)[: size // 6]) ** 2
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    explained = np.minimum(2 * power[peaks] / (len(y) * (residual @ residual)), 0.99)
    return column.span * size / (bins * peaks), -len(y) / 2 * np.log1p(-explained)
