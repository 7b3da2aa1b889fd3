"""The default sampler's chains, all advanced together so that each step is one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp.arrays import Array, starts_run
from bayesgp.sampling.moves import Glide, Jump, Walkers
from bayesgp.sampling.target import Target

DIVERGENCE = 1000.0
_BLOCK = 25
"""Draws whose jump proposals are evaluated in advance, which their independence allows."""


@dataclass(frozen=True)
class Draws:
    """Points (chain, draw, d), with the sampler's statistics and any draws of F."""

    u: Array
    statistics: dict[str, Array]
    latent: Array | None = None

    @property
    def highest(self) -> Array:
        """The point of highest density."""
        lp = self.statistics["lp"]
        return np.asarray(self.u[np.unravel_index(lp.argmax(), lp.shape)])

    def stays(self) -> tuple[Array, Array]:
        """Return each point that a chain moved to, and how many draws it stayed there."""
        u = self.u.reshape(-1, self.u.shape[-1])
        arrivals = np.flatnonzero(starts_run(u))
        return u[arrivals], np.diff(arrivals, append=len(u)).astype(float)

    def followed_by(self, other: "Draws") -> "Draws":
        """Append later draws of the same chains."""
        statistics = {k: np.hstack([v, other.statistics[k]]) for k, v in self.statistics.items()}
        latents = [part.latent for part in (self, other) if part.latent is not None]
        return Draws(
            np.hstack([self.u, other.u]), statistics, np.hstack(latents) if latents else None
        )


def glide_statistics(
    lp: Array, log_ratio: Array, kinetic: Array, steps: Any, jumped: Any
) -> dict[str, Array]:
    """Name what is recorded about each draw, as ArviZ does."""
    return {
        "lp": lp,
        "acceptance_rate": np.exp(np.minimum(log_ratio, 0)),
        "energy": kinetic - lp,
        "diverging": np.isfinite(log_ratio) & (log_ratio < -DIVERGENCE),
        "n_steps": steps,
        "jumped": jumped,
    }


class SurrogateChains:
    """Each draw is some jumps and then one glide, all judged on the exact density."""

    name = "surrogate_hmc"

    def __init__(
        self, target: Target, glide: Glide, jump: Jump, starts: Array, rng: np.random.Generator
    ) -> None:
        self.target, self.glide, self.jump, self.rng = target, glide, jump, rng
        self.walkers = Walkers(starts, target.values(starts))

    def advance(self, draws: int, tick: Callable[[], object]) -> Draws:
        """Continue every chain by `draws` draws."""
        rows = []
        for start in range(0, draws, _BLOCK):
            # How often a chain jumps is settled before anyone looks at where it is.
            counts = (self.jump.rate + self.rng.random(min(_BLOCK, draws - start))).astype(int)
            chains, d = self.walkers.u.shape
            u = self.jump.mixture.draw(counts.sum() * chains, self.rng)
            values = self.target.values(u) if len(u) else np.empty(0)
            offers = zip(u.reshape(-1, chains, d), values.reshape(-1, chains), strict=True)
            for count in counts:
                jumped = np.zeros(chains, bool)
                for _ in range(count):
                    jumped |= self.jump.apply(self.walkers, *next(offers), self.rng)
                rows.append((*self._glide(), jumped))
                tick()
        u, lp, log_ratio, kinetic, steps, jumped = (
            np.stack(column, axis=1) for column in zip(*rows, strict=True)
        )
        return Draws(u, glide_statistics(lp, log_ratio, kinetic, steps, jumped))

    def _glide(self) -> tuple[Array, ...]:
        flight = self.glide.propose(self.walkers.u, self.rng)
        values = self.target.values(flight.u)
        log_ratio = flight.log_ratio(self.walkers.value, values)
        moved = self.walkers.consider(flight.u, values, log_ratio, self.rng)
        kinetic, steps = (
            np.where(moved, flight.after, flight.before),
            np.full(len(moved), flight.steps),
        )
        return self.walkers.u, self.walkers.value, log_ratio, kinetic, steps
