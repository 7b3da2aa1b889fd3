"""Chains over theta and f, for the families that are not a Gaussian regression.

The glides and jumps are those trained on the stand-in. They are accepted on the exact density,
with f's white noise held still, and then the noise moves with theta held still.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.inference.density import Density
from bayesgp.inference.latent import Field
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.pseudo_data import Match, PseudoData
from bayesgp.sampling.chains import Draws, glide_statistics
from bayesgp.sampling.warmup import WarmUp

HELD = 16_000_000
"""Past this many values of F, only some draws of it are kept."""

_FEWEST_KEPT = 400
_TRACED = 500
_JUDGED = 5
_ANGLES = (1.3, 1.9)
"""Either side of a quarter turn, after which a standard normal has forgotten where it started."""
_MOST_KICKS = 48
_GOOD_ACCEPTANCE = 0.85
_ROUND = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentDraws(Draws):
    """Here `latent` holds F at the sites, and only for the draws numbered `kept`.

    Every draw has the mean's `coefficients`, and F at the sites `traced` as `trace`.
    """

    kept: Indices
    coefficients: Array
    traced: Indices
    trace: Array

    def slowest(self) -> Indices:
        """Return the places in `trace` that seem to mix worst, in their values or their spread.

        This is a quick sieve, by the variance of the means of stretches of each chain.
        """
        chains, draws, sites = self.trace.shape
        centred = self.trace - self.trace.mean(axis=(0, 1))
        found = []
        for values in (centred, np.abs(centred)):
            for count in (min(2, draws), max(1, draws // 12)):
                stretches = values[:, : draws // count * count].reshape(chains * count, -1, sites)
                share = stretches.mean(axis=1).var(axis=0) / (values.var(axis=(0, 1)) + 1e-300)
                found.append(np.argsort(-share)[:_JUDGED])
        return np.unique(found)

    def followed_by(self, other: Draws) -> "LatentDraws":
        assert isinstance(other, LatentDraws) and self.latent is not None
        joined = super().followed_by(other)
        kept = np.concatenate([self.kept, other.kept + self.u.shape[1]])
        assert joined.latent is not None
        every = _spacing(*joined.latent.shape)
        return LatentDraws(
            joined.u,
            joined.statistics,
            joined.latent[:, ::every].copy(),
            kept=kept[::every],
            coefficients=np.hstack([self.coefficients, other.coefficients]),
            traced=self.traced,
            trace=np.hstack([self.trace, other.trace]),
        )


def _spacing(chains: int, draws: int, sites: int) -> int:
    """Return how many draws there are for each one whose F is kept."""
    return max(1, min(-(-chains * draws * sites // HELD), chains * draws // _FEWEST_KEPT))


def _quick_pseudo_data(likelihood: Likelihood) -> Callable[[Array], PseudoData]:
    """Return pseudo-data as a function of theta, with no integral where that can be spared.

    Any would leave the draws exact. For counts, z is nearly linear too, and so is the log of its
    noise over the family's guess of that, which has the bend that comes with a dispersion.
    """
    model, cavities = likelihood.model, likelihood.cavities
    if cavities is None or cavities.is_frozen or not model.family.is_discrete:
        return likelihood.pseudo_data

    def guessed_noise(theta: Array) -> Array | float:
        if not model.family.parameters:
            return 1.0
        return model.family.guess(likelihood.cell_y, likelihood.given(theta))[1]

    def values(theta: Array) -> Array:
        match = likelihood.match(theta, *likelihood.cavities_at(theta))
        return np.array([match.z, np.log(match.noise / guessed_noise(theta))])

    planes = cavities.tabulating(model, values)

    def at(theta: Array) -> PseudoData:
        z, noise = planes.at(model, theta)
        noise = np.maximum(noise * guessed_noise(theta), likelihood.noise.floor(theta))
        return likelihood.standing_for(Match(z, noise, 0 * z, z))

    return at


class _Chain:
    """One chain's state. `stand_in` is the part of its log density that is free of f."""

    def __init__(
        self,
        density: Density,
        data_at: Callable[[Array], PseudoData],
        u: Array,
        rng: np.random.Generator,
    ) -> None:
        self.likelihood, self.data_at, self.rng, self.u = density.likelihood, data_at, rng, u
        theta = density.prior.theta(u[None])[0]
        self.field = Field(self.likelihood, theta, data_at(theta))
        self.latent = self.field.latent(np.zeros(self.field.size))
        self.stand_in = (
            density.prior.log_density(u[None])[0] + self.field.conditioned.log_likelihood
        )

    def consider(self, u: Array, theta: Array, log_prior: float, asymmetry: float) -> float:
        """Offer a move, and return its log acceptance ratio. `asymmetry` is the proposal's part."""
        if not np.isfinite(asymmetry):
            return -np.inf
        try:
            field = Field(self.likelihood, theta, self.data_at(theta))
        except np.linalg.LinAlgError:
            return -np.inf
        latent = field.latent(self._white(field.size))
        stand_in = log_prior + field.conditioned.log_likelihood
        log_ratio = stand_in + latent.log_ratio - self.stand_in - self.latent.log_ratio + asymmetry
        if -log_ratio < self.rng.standard_exponential():
            self.u, self.field, self.latent, self.stand_in = u, field, latent, stand_in
        return float(np.fmax(log_ratio, -np.inf))

    def _white(self, size: int) -> Array:
        """Return the white noise, with fresh values for any entries that no theta has used yet."""
        if (more := size - len(self.latent.white)) > 0:
            white = np.append(self.latent.white, self.rng.standard_normal(more))
            self.latent = replace(self.latent, white=white)
        return self.latent.white

    def move_f(self, kicks: int) -> float:
        """Move the white noise, and return the chance that the move had."""
        # Shorter steps now and then let a chain leave a steep place.
        kicks *= 1 if self.rng.random() < 0.9 else 3
        self.latent, chance = self.field.move(
            self.latent, self.rng.uniform(*_ANGLES), kicks, self.rng
        )
        return chance


class LatentChains:
    """Each draw is some jumps and a glide in theta, and then a move in f."""

    name = "surrogate_hmc"

    def __init__(
        self,
        density: Density,
        plan: WarmUp | None,
        starts: Array,
        rng: np.random.Generator,
        tick: Callable[[], object],
    ) -> None:
        self.density, self.plan, self.rng = density, plan, rng
        chain = partial(_Chain, density, _quick_pseudo_data(density.likelihood))
        self.chains = list(map(chain, starts, rng.spawn(len(starts))))
        conditioned = self.chains[0].field.conditioned
        # Where one observation says most about f, the stand-in is furthest from the truth.
        sites = conditioned.replicates.site_of_row
        telling = sites[np.argsort(-conditioned.cavities()[1] / conditioned.sites.noise[sites])]
        spread = np.linspace(0, sites.max(), _TRACED).astype(np.intp)
        self.traced = np.union1d(telling[: _TRACED // 2], spread)
        self.kicks = 2
        self._tune(tick)

    def _tune(self, tick: Callable[[], object]) -> None:
        """Add kicks until f moves freely. These draws are also the burn-in."""
        calm = 0
        while calm < 4:
            chance = self.advance(_ROUND, tick).statistics["F_acceptance_rate"].mean()
            calm += 1
            if chance < _GOOD_ACCEPTANCE and self.kicks < _MOST_KICKS:
                self.kicks, calm = min(-(-self.kicks * 7 // 5), _MOST_KICKS), min(calm, 2)

    def advance(self, draws: int, tick: Callable[[], object]) -> LatentDraws:
        """Continue every chain by `draws` draws."""
        shape = len(self.chains), draws, len(self.chains[0].field.mean)
        every, rows = _spacing(*shape), []
        kept = np.arange(0, draws, every)
        latent = np.empty((shape[0], len(kept), shape[2]))
        for draw in range(draws):
            if self.plan:
                statistics = self._move_theta()
            else:
                chances = self._each(lambda chain: chain.move_f(self.kicks), self.chains)
                statistics = {"F_acceptance_rate": np.array(chances)}
            F = np.array([chain.field.mean + chain.latent.departure for chain in self.chains])
            if draw % every == 0:
                latent[:, draw // every] = F
            coefficients = [chain.field.coefficients(chain.latent) for chain in self.chains]
            rows.append((self._positions(), coefficients, F[:, self.traced], *statistics.values()))
            tick()
        u, b, trace, *columns = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
        named = dict(zip(statistics, columns, strict=True))
        return LatentDraws(
            u, named, latent, kept=kept, coefficients=b, traced=self.traced, trace=trace
        )

    def _positions(self) -> Array:
        return np.array([chain.u for chain in self.chains])

    def _each[T, R](self, function: Callable[[T], R], items: list[T]) -> list[R]:
        # Much of a step is Python, so threads pay only from larger data than they usually do.
        return self.density.likelihood.map(function, items, 0.7)

    def _offer(self, u: Array, asymmetry: Array, kicks: int) -> Array:
        """Offer each chain its row of `u`, then move its f if there are `kicks`.

        Return rows of log acceptance ratios, of whether each moved, and of the chances for f.
        """
        thetas, log_priors = self.density.prior.theta(u), self.density.prior.log_density(u)

        def one(i: int) -> tuple[float, float, float]:
            chain, before = self.chains[i], self.chains[i].field
            log_ratio = chain.consider(u[i], thetas[i], log_priors[i], asymmetry[i])
            return log_ratio, chain.field is not before, chain.move_f(kicks) if kicks else 0.0

        return np.array(self._each(one, list(range(len(u))))).T

    def _move_theta(self) -> dict[str, Array]:
        assert self.plan is not None
        jump, count = self.plan.jump, len(self.chains)
        jumped = np.zeros(count, bool)
        for _ in range(int(jump.rate + self.rng.random())):
            u = jump.mixture.draw(count, self.rng)
            here, there = jump.mixture.log_density(np.vstack([self._positions(), u])).reshape(2, -1)
            jumped |= self._offer(u, here - there, 0)[1] > 0
        flight = self.plan.glide.propose(self._positions(), self.rng)
        log_ratio, moved, chances = self._offer(flight.u, flight.before - flight.after, self.kicks)
        lp = np.array([chain.stand_in + chain.latent.log_ratio for chain in self.chains])
        kinetic = np.where(moved > 0, flight.after, flight.before)
        statistics = glide_statistics(lp, log_ratio, kinetic, np.full(count, flight.steps), jumped)
        return statistics | {"F_acceptance_rate": chances}
