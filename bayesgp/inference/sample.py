"""Choose a sampler, and run it until the draws are good."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import MOST_ASKED, InputError, require_count
from bayesgp.inference.density import Density
from bayesgp.inference.interpolated import Interpolated
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.latent_chains import LatentChains
from bayesgp.model.model import Model
from bayesgp.runtime.progress import progress_bar
from bayesgp.sampling.chains import BLOCK, Draws
from bayesgp.sampling.hints import Landmarks, Start
from bayesgp.sampling.training import MOST_ROUNDS
from bayesgp.sampling.warmup import WarmUp

SAMPLERS = ("auto", "nuts")
FIRST_DRAWS = 500
MOST_CHAINS = 256
MOST_DRAWS = {"surrogate_hmc": 16_000, "nuts": 4_000}
"""For each chain. NUTS's draws cost twenty times as much, so it stops sooner."""
POOR_ACCEPTANCE = 0.2
_CHEAP_SECONDS = 0.5
_FEWEST_DRAWS = 600
"""In all the chains. Fewer hardly ever meet the criteria, even if they are independent."""
_LATENT_ROUNDS = 3
_BURN_IN = 25
_SHORT_RUN = 100
_STICKY = 0.04
"""A chain that stays put for this share of a run is stuck."""
_MOST_LESSONS = 3


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to sample. See `GP.fit`."""

    draws: int | None = None
    chains: int = 4
    sampler: str = "auto"
    latent: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        if self.draws is not None:
            require_count(self.draws, "draws", most=MOST_ASKED)
        require_count(self.chains, "chains", most=MOST_CHAINS)
        require_count(self.chains * (self.draws or 1), "chains × draws", most=4 * MOST_ASKED)
        if self.sampler not in SAMPLERS:
            raise InputError(f"sampler must be one of {SAMPLERS}, not {self.sampler!r}.")

    def has_latent_model(self, model: Model) -> bool:
        """Say whether NUTS is to run on the PyMC model that has F."""
        return self.latent or (self.sampler == "nuts" and not model.family.is_conjugate)

    def solver(self, name: str, model: Model) -> str:
        """Return the solver to prepare when `name` is asked for."""
        latent = self.has_latent_model(model)
        if latent and name in ("statespace", "vecchia"):
            raise InputError('The latent model needs the whole of K. Use solver="dense" or "auto".')
        return "dense" if latent and name == "auto" else name

    def changed(self) -> dict[str, Any]:
        """Return the options that affect the draws and are not at their defaults."""
        given = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if getattr(self, f.name) != f.default
        }
        return {
            name: np.asarray(value).item() for name, value in given.items() if name != "progress"
        }


class Chains(Protocol):
    """Warmed-up chains that can be continued."""

    name: str

    def advance(self, draws: int, tick: Callable[[], object]) -> Draws:
        """Continue every chain by `draws` draws, calling `tick` after each."""


@dataclass(frozen=True)
class Outcome:
    """The draws, the name of what made them, and notes on how."""

    draws: Draws
    sampler: str
    notes: list[str]


def sample(
    density: Density,
    options: Options,
    rng: np.random.Generator,
    good: Callable[[Draws], bool],
    starts: list[Start] | None = None,
) -> Outcome:
    """Draw from the posterior. Unless `options.draws` is set, go on until the run is `good`.

    If a run rises above every known mode, or fails with chains sticking, it becomes part of the
    warm-up: the moves are mended and its draws are discarded. So the draws returned always come
    from moves that never change. `starts` replaces the first search, if one has been made already.
    """
    lessons = 0
    with progress_bar("Finding modes", None, options.progress) as bar, np.errstate(all="ignore"):

        def tick() -> None:
            bar.update(0)

        plan = None
        if len(density.centre):
            marks = landmarks(density, rng)
            marks, rounds = replace(marks, starts=starts or marks.starts), MOST_ROUNDS
            if density.likelihood.needs_latent:
                # Its search is done, and f's noise limits the acceptance before a surrogate does.
                marks, rounds = replace(marks, second_look=None), _LATENT_ROUNDS
            if isinstance(
                density.likelihood, Interpolated
            ):  # It knows only the modes it was given.
                marks = replace(marks, second_look=None, ridges=[])
            plan = WarmUp(density, marks, rng, tick, rounds)
        chains, notes = _start(density, plan, options, rng, tick)
        bar.set_description("Sampling", refresh=False)
        bar.total = 0

        def advance(length: int) -> Draws:
            bar.total += length
            return chains.advance(length, bar.update)

        draws = advance(options.draws or _next_length(density, options, chains, 0))
        while True:
            length = draws.u.shape[1]
            if plan and plan.search_again_from(draws.highest):
                chains, notes = _start(density, plan, options, rng, tick)
                draws = advance(length)
                continue
            is_long_enough = options.draws or length >= MOST_DRAWS[chains.name]
            may_learn = lessons < _MOST_LESSONS and chains.name != "nuts"
            u, stays = draws.stays() if plan and may_learn else (draws.u, np.zeros(1))
            is_stuck = stays.max() > _STICKY * max(length, FIRST_DRAWS)
            if (is_long_enough and not is_stuck) or good(draws):
                break
            if plan and is_stuck:
                plan.learn_from(u, stays)
                chains, notes = _start(density, plan, options, rng, tick)
                draws, lessons = advance(length), lessons + 1
            else:
                draws = draws.followed_by(advance(_next_length(density, options, chains, length)))
    if plan:
        blocks = np.array_split(np.vstack(list(draws.u)), 1 + length // FIRST_DRAWS)
        regions = np.array(np.concatenate([plan.glide.region(block) for block in blocks]))
        draws.statistics["mode"] = regions.reshape(draws.u.shape[:2])
    return Outcome(draws, chains.name, notes)


def _next_length(density: Density, options: Options, chains: Chains, made: int) -> int:
    """Return how many draws each chain makes before the run, so far `made` long, is judged again.

    Cheap runs double. Costly ones start at the least that could pass, and grow by an eighth.
    """
    most = min(made, MOST_DRAWS[chains.name] - made) or FIRST_DRAWS
    if chains.name == "nuts":
        return most
    least = made / 8 if made else max(_FEWEST_DRAWS / options.chains, _SHORT_RUN)
    cheap = _CHEAP_SECONDS / (options.chains * density.likelihood.solver.seconds)
    return min(BLOCK * math.ceil(max(least, cheap) / BLOCK), most)


def sample_nearby(
    density: Density, near: Array, ess: float, rng: np.random.Generator
) -> Draws | None:
    """Make a short run on a posterior close to the points `near`, if that soon reaches `ess`."""
    from arviz_stats.base import array_stats

    starts = [Start(point[None], np.minimum(density.spread, 1)) for point in near]
    with np.errstate(all="ignore"):
        plan = WarmUp(density, Landmarks(starts, []), rng, lambda: None, rounds=4)
        chains = plan.chains(plan.starts(4))
        chains.advance(_BURN_IN // 2, lambda: None)
        draws = chains.advance(_SHORT_RUN, lambda: None)
        while not array_stats.ess(draws.u.transpose(2, 0, 1), method="bulk").min() >= ess:
            if draws.u.shape[1] >= FIRST_DRAWS:
                return None
            draws = draws.followed_by(chains.advance(_SHORT_RUN, lambda: None))
    return draws


def _start(
    density: Density,
    plan: WarmUp | None,
    options: Options,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[Chains, list[str]]:
    """Return chains that are ready to draw, and a note if NUTS had to take over."""
    starts = plan.starts(options.chains) if plan else np.empty((options.chains, 0))
    notes: list[str] = []
    latent = options.has_latent_model(density.likelihood.model)
    if density.likelihood.needs_latent and not latent:
        return LatentChains(density, plan, starts, rng, tick), notes
    if plan and options.sampler == "auto" and not latent:
        chains = plan.chains(starts)
        burn_in = chains.advance(_BURN_IN // 3 if chains.crowd else _BURN_IN, tick)
        if plan.search_again_from(burn_in.highest):
            return _start(density, plan, options, rng, tick)
        statistics = burn_in.statistics
        moving = np.maximum(statistics["acceptance_rate"], statistics["jumped"]).mean()
        if moving >= POOR_ACCEPTANCE or not density.prior.is_as_in_pymc:
            return chains, notes
        notes = [
            f"NUTS took over, because the fast sampler accepted only {moving:.0%} of its moves."
        ]

    from bayesgp.inference.nuts import NutsChains
    from bayesgp.inference.pymc_model import latent_model, marginal_model

    model = (latent_model if latent else marginal_model)(density.likelihood)
    return NutsChains(model, density, plan, starts, density.likelihood.cores, rng), notes
