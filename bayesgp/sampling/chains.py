"""The default sampler's chains, all advanced together so that each step is one batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp.arrays import Array, starts_run
from bayesgp.sampling.crowd import Crowd, Pen
from bayesgp.sampling.moves import Glide, Jump, Walkers
from bayesgp.sampling.target import Target

DIVERGENCE = 1000.0
BLOCK = 25
"""Draws whose jumps and trades are evaluated in advance, which their independence allows."""
_CROSSING = 3
"""Trades for each glide that may leave the crowd's pen, or come back to it."""


@dataclass(frozen=True, eq=False)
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
    """Each draw is some jumps and then a trade with a crowd, or without one, a glide.

    All are judged on the exact density.
    """

    name = "surrogate_hmc"

    def __init__(
        self,
        target: Target,
        glide: Glide,
        jump: Jump,
        starts: Array,
        rng: np.random.Generator,
        crowd: Crowd | None = None,
    ) -> None:
        self.target, self.glide, self.jump, self.rng = target, glide, jump, rng
        self.walkers = Walkers(starts, target.values(starts))
        self.crowd = crowd

    def advance(self, draws: int, tick: Callable[[], object]) -> Draws:
        """Continue every chain by `draws` draws."""
        rows = []
        for start in range(0, draws, BLOCK):
            # How often a chain jumps is settled before anyone looks at where it is.
            counts = (self.jump.rate + self.rng.random(min(BLOCK, draws - start))).astype(int)
            chains, d = self.walkers.u.shape
            u = self.jump.mixture.draw(counts.sum() * chains, self.rng)
            values = self.target.values(u) if len(u) else np.empty(0)
            offers = zip(u.reshape(-1, chains, d), values.reshape(-1, chains), strict=True)
            trades = self._trades(self.crowd, len(counts)) if self.crowd else None
            for count in counts:
                jumped = np.zeros(chains, bool)
                for _ in range(count):
                    jumped |= self.jump.apply(self.walkers, *next(offers), self.rng)
                move = next(trades) if trades else self._glide()
                rows.append((*move, self.walkers.u, self.walkers.value, jumped))
                tick()
        log_ratio, kinetic, steps, u, lp, jumped = (
            np.array(column).swapaxes(0, 1).copy() for column in zip(*rows, strict=True)
        )
        return Draws(u, glide_statistics(lp, log_ratio, kinetic, steps, jumped))

    def _trades(self, crowd: Crowd, count: int) -> Iterator[tuple[Array, ...]]:
        crowd.stir(self.rng)
        values = self.target.values(np.concatenate(crowd.u[:count])).reshape(count, -1)
        steps = np.full(len(self.walkers.u), crowd.steps)
        for row, value in enumerate(values):
            if row % _CROSSING == 0:
                self._glide(crowd.pen)
            yield crowd.trade(row, self.walkers, value, self.rng), crowd.kinetic[row], steps

    def _glide(self, pen: Pen | None = None) -> tuple[Array, ...]:
        """Glide. A flight with both ends in a `pen`, where trades lead, is rejected unseen."""
        u = self.walkers.u
        flight, values = self.glide.propose(u, self.rng), np.full(len(u), -np.inf)
        wanted = ~(pen.holds(u) & pen.holds(flight.u)) if pen else np.ones(len(u), bool)
        if wanted.any():
            values[wanted] = self.target.values(flight.u[wanted])
        log_ratio = flight.log_ratio(self.walkers.value, values)
        moved = self.walkers.consider(flight.u, values, log_ratio, self.rng)
        kinetic = np.where(moved, flight.after, flight.before)
        return log_ratio, kinetic, np.full(len(u), flight.steps)
