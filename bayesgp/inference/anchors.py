"""Fitting the Gaussian stand-in to the posterior, before any draw is kept.

Crude cavities make the stand-in an ordinary regression, whose modes can be searched for. Those are
climbed again with the cavities settled at every step. Around each mode that matters, the cavities
are then made linear in the parameters, and the search is repeated.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.propagation import ROUGHLY, settled
from bayesgp.inference.pseudo_data import Cavities, coordinates, planes
from bayesgp.inference.stand_in import SettledDensity, density_of
from bayesgp.sampling.hints import Start
from bayesgp.sampling.modes import NEGLIGIBLE, Mode, find_modes
from bayesgp.sampling.search import Search

MOST_ANCHORS = 3
_CRUDE_MARGIN = 3 * NEGLIGIBLE
_NODES = (12, 18, 28, 48)


def anchored(
    likelihood: Likelihood,
    rng: np.random.Generator,
    tick: Callable[[], object],
    starts: list[Start] | None = None,
    prior: Hyperprior | None = None,
) -> tuple[Likelihood, list[Start]]:
    """Return the likelihood with good cavities, and its modes. `starts` replaces the search.

    Both are in the coordinates of `prior`, which are PyMC's by default.
    """
    prior = prior or Hyperprior(likelihood.model)
    if not prior.size:
        return settled(likelihood, likelihood.model.fixed, 1e-3), []
    anchors: dict[Mode, Cavities] = {}
    is_discrete = likelihood.model.family.is_discrete

    def anchor_at(modes: list[Mode]) -> list[Start]:
        nonlocal likelihood
        for rough in modes[:MOST_ANCHORS]:
            if _is_new(rough, anchors):
                near = settled(likelihood, prior.theta(rough.centre[None])[0], ROUGHLY)
                exact = SettledDensity(prior, near)
                mode = find_modes(exact, [start_at(rough, prior)], [], tick)[0]
                best = max((other.log_mass for other in anchors), default=-np.inf)
                if _is_new(mode, anchors) and mode.log_mass > best - NEGLIGIBLE:
                    anchors[mode] = _linear(prior, near, mode)
        kept = sorted(anchors, key=lambda mode: -mode.log_mass)[:MOST_ANCHORS]
        kept = [mode for mode in kept if mode.log_mass > kept[0].log_mass - NEGLIGIBLE]
        theta = prior.theta(kept[0].centre[None])[0]
        likelihood = _joined(likelihood, [anchors[mode] for mode in kept], theta)
        return [start_at(mode, prior) for mode in kept]

    density = density_of(prior, likelihood)
    if starts:
        found = anchor_at(find_modes(density, starts, [], tick))
        return likelihood, found
    # The ladder is climbed once. Counts have much the same stand-in everywhere, so any crude mode
    # gives one to climb on. With noise, each mode has its own outliers and needs its own.
    ladder = landmarks(density, rng).starts
    if is_discrete:
        ladder = [max(ladder, key=lambda start: density.values(start.candidates).max())]
    found = anchor_at(find_modes(density, ladder, [], tick, _CRUDE_MARGIN))
    density = density_of(prior, likelihood)
    marks = landmarks(density, rng)
    marks = replace(marks, starts=found + (marks.starts if is_discrete else []))
    modes = Search(density, marks, tick).modes
    found = anchor_at(modes)
    return likelihood, found + [start_at(mode, prior) for mode in modes if _is_new(mode, anchors)]


def start_at(mode: Mode, prior: Hyperprior) -> Start:
    """Return a start for climbing a density that is much like the one that `mode` belongs to."""
    return Start(mode.centre[None], np.minimum(prior.spread, 5 * np.linalg.norm(mode.root, axis=0)))


def _is_new(mode: Mode, anchors: dict[Mode, Cavities]) -> bool:
    return all(anchor.distance(mode.centre) > 3 for anchor in anchors)


def _linear(prior: Hyperprior, likelihood: Likelihood, mode: Mode) -> Cavities:
    """Settle the cavities at the mode, and one sd either side in each direction."""
    theta = prior.theta(mode.centre[None])[0]
    middle, d = settled(likelihood, theta), prior.size
    thetas = prior.theta(mode.centre + np.vstack([mode.root, -mode.root]))

    def table(likelihood: Likelihood) -> Array:
        assert likelihood.cavities is not None
        return np.asarray(likelihood.cavities.table[0, 0])

    around = np.array(likelihood.map(lambda each: table(settled(middle, each)), list(thetas), 0.7))
    v = coordinates(prior.model, thetas)
    return Cavities(
        planes(np.concatenate([table(middle)[None], around]))[None],
        coordinates(prior.model, theta)[None],
        np.linalg.pinv((v[:d] - v[d:]) / 2)[None],
        _NODES[-1],
    )


def _joined(likelihood: Likelihood, anchors: list[Cavities], theta: Array) -> Likelihood:
    """Use all the anchors, and integrate with no more nodes than are needed at `theta`."""
    parts = [(anchor.table, anchor.centres, anchor.whitening) for anchor in anchors]
    table, centres, whitening = map(np.concatenate, zip(*parts, strict=True))
    cavities = Cavities(table, centres, whitening, _NODES[-1])
    true = likelihood.standing_in(cavities).pseudo_data(theta)
    for nodes in _NODES:
        likelihood = likelihood.standing_in(replace(cavities, nodes=nodes))
        if np.abs(likelihood.pseudo_data(theta).noise / true.noise - 1).max() < 0.02:
            break
    return likelihood
