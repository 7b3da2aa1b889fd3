"""Where a GP's posterior mass may hide, stated so that a sampler need know no kernel."""

from itertools import combinations, product

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.density import Density
from bayesgp.inference.guide import Guide
from bayesgp.inference.lengthscales import other_lengthscales
from bayesgp.inference.periods import FreePeriod, free_periods, safe_steps
from bayesgp.inference.rough import rough_density
from bayesgp.inference.signal_hints import SignalHints
from bayesgp.sampling.hints import Comb, Landmarks, Ridge, Start

LENGTHSCALE_RUNGS = (-2.4, -1.6, -0.8, 0.0, 1.0)
"""In prior sds from the prior's centre, as are the next two."""
NOISE_RUNGS = (-2.0, -0.5, 0.8)
AMPLITUDE_RUNGS = (-1.0, 0.3)


def landmarks(density: Density, rng: np.random.Generator) -> Landmarks:
    """Lay out a ladder of lengthscales, the periodogram's peaks, random starts and the ridges."""
    guide, size = Guide(density), len(density.centre)
    signal = SignalHints(guide)
    groups = density.prior.draw(8 * (2 + size // 4), rng).reshape(-1, 8, size)
    starts = ladder(guide) + [Start(np.unique(group, axis=0), guide.spread) for group in groups]
    periods = free_periods(guide)

    def second_look(u: Array) -> list[Start]:
        others = [start for period in periods for start in period.rivals(u, periods)]
        others += signal.rivals(u)
        return other_lengthscales(guide, u, safe_steps(guide, u, periods)) + others

    starts = signal.completing(starts + _period_starts(periods))
    combs: list[Comb] = [*periods, *signal.combs]
    return Landmarks(starts, _ridges(guide), combs, second_look, rough_density(density))


def ladder(guide: Guide) -> list[Start]:
    """Return a start for each rung of lengthscales, with a few levels of noise and amplitude."""
    levels = np.array([guide.level(*pair) for pair in product(NOISE_RUNGS, AMPLITUDE_RUNGS)])
    frames = (guide.centre, guide.spread), (guide.density.centre, guide.density.spread)
    groups = [np.vstack([c + s * (rung + levels) for c, s in frames]) for rung in _rungs(guide)]
    return [Start(np.unique(group, axis=0), guide.spread) for group in groups]


def _rungs(guide: Guide) -> Array:
    lengthscales, terms = guide.lengthscales, guide.model.covariance.terms
    rungs = [rung * lengthscales for rung in LENGTHSCALE_RUNGS]
    if len(terms) > 1:
        # Terms can trade roles, so each must also get its turn as the short one and the long one.
        for term in terms:
            own = np.isin(np.arange(len(lengthscales)), guide.shape_of(term))
            contrast = lengthscales * np.where(own, 1.2, -1.2)
            rungs += [contrast, -contrast]
    return np.unique(rungs, axis=0)


def _period_starts(periods: list[FreePeriod]) -> list[Start]:
    """Return each period's own starts, and pair its strongest with those of each other one."""
    own = {period: period.starts() for period in periods}
    starts = [start for period in periods for start in own[period]]
    for first, second in combinations(periods, 2):
        for one, other in product(own[first][:3], own[second][:3]):
            candidates = one.candidates.copy()
            candidates[:, second.place] = other.candidates[0, second.place]
            starts.append(Start(candidates, np.minimum(one.scale, other.scale)))
    return starts


def _ridges(guide: Guide) -> list[Ridge]:
    model, width, ridges = guide.model, len(guide.density.likelihood.y) ** -0.5, []
    for term in model.covariance.terms if guide.noise.any() else ():
        if term.amplitude in model.free:
            signal, noise = int(model.free.searchsorted(term.amplitude)), int(guide.noise.argmax())
            own = guide.shape_of(term)
            shortened = own[guide.lengthscales[own]]
            ridges.append(Ridge(signal, noise, guide.noise_power, shortened, width))
    return ridges
