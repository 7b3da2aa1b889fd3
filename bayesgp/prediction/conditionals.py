"""One distribution for each posterior draw, at the rows of a functional."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from weakref import WeakValueDictionary

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.errors import InputError
from bayesgp.inference.conditioned import Conditional
from bayesgp.model.families import Family, Given, Marginals, Normal
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.selection import Selection
from bayesgp.prediction.mixture import Mixture, Summary
from bayesgp.runtime.cores import parallel_map
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.functional import Functional

HELD = 16_000_000
"""The most means (and as many sds) kept at once: 256 MB."""

_MOST_FULL_FACTORS = 400
"""Joint draws may cost this many factorisations of as many points as an exact solver takes."""
_MOST_JOINT_VALUES = 400_000_000
_BLOCK = 1 << 15
_AS_IT_IS = Normal()
_PREVIEW_WORK = 5e7
"""The most covariances that a display may evaluate: about half a second's worth."""


@dataclass(frozen=True, eq=False)
class Conditionals:
    """The conditionals of `functional`'s rows `index` (which may repeat), over a `selection`.

    Each is a normal for f, which `family` turns into what is predicted. With `noisy_at`, the
    inputs of each row, that is a new observation. `offsets`, with a row for each posterior draw or
    one for all, are added to f.
    """

    posterior: Posterior
    functional: Functional
    index: Indices
    selection: Selection
    family: Family = _AS_IT_IS
    noisy_at: Array | None = None
    offsets: Array | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __len__(self) -> int:
        return len(self.index)

    @property
    def draws(self) -> Indices:
        """The numbers of the draws that are mixed, among those of `mixed`."""
        return self.selection.draws

    @cached_property
    def mixed(self) -> Posterior:
        """The posterior whose draws are mixed."""
        return self.selection.within(self.posterior)

    @property
    def is_noisy(self) -> bool:
        """Whether these are new observations."""
        return self.noisy_at is not None

    @property
    def is_linear(self) -> bool:
        """Whether what is predicted is f itself, plus any noise."""
        return self.family.link.name is None

    def given_y(self, selection: Selection) -> "Conditionals":
        """Keep some posterior draws, conditioned on y and not on any F."""
        return replace(self, posterior=self.posterior.without_latent(), selection=selection)

    def _given(self, rows: slice = slice(None)) -> Callable[[Indices | int], Given]:
        """Return what the family needs at `rows`, as a function of one draw or several."""
        model, thetas = self.posterior.model, self.mixed.thetas
        at = model.given if self.noisy_at is None else model.given_at(self.noisy_at[rows])
        return lambda draws: at(thetas[draws])

    def _shifted(self, f: Array, draws: Indices | int, rows: slice = slice(None)) -> Array:
        """Add the offsets of one draw or several to values of f at `rows`."""
        if self.offsets is None:
            return f
        offsets = np.broadcast_to(self.offsets, (len(self.posterior.thetas), len(self.index)))
        return np.asarray(f + offsets[draws, rows])

    def mixtures(self) -> Iterator[tuple[slice, Mixture]]:
        """Yield the rows a chunk at a time, each with its mixture."""
        # Each chunk factorises again, so one with fewer rows than there are sites would waste time.
        step = max(HELD // len(self.draws), len(self.posterior.likelihood.replicates.sites))
        if step >= len(self.index):
            yield slice(None), self._whole
            return
        for start in range(0, len(self.index), step):
            yield slice(start, start + step), self._mixture(slice(start, start + step))

    def preview(self, rows: int) -> Mixture | None:
        """Return the mixture at the first rows, unless finding it would keep a display waiting."""
        posterior, parts = self.posterior, self.functional.parts
        nodes = sum(min(rows, len(part.points)) * part.points.shape[1] for part in parts)
        # A draw costs Python's overhead, however few its points are.
        pairs = max(len(posterior.data.y) + nodes, 100) ** 2
        work = len(self.draws) * pairs * posterior.model.size / 3
        # The other solvers may have to compile first.
        if posterior.record.solver != "dense" or work > _PREVIEW_WORK:
            return None
        return self._mixture(slice(rows))

    @cached_property
    def _whole(self) -> Mixture:
        return self._mixture(slice(None))

    def _moments(self, functional: Functional, draw: int) -> Array:
        conditional = self.mixed.given_all(draw).conditional(functional)
        return np.array([conditional.mean, conditional.variance])

    @cached_property
    def _noise_free(self) -> Array:
        """Means and variances, (2, draws, rows), which f* and y* at the same points share."""
        functional = self.functional.take(np.unique(self.index))
        known = self.posterior.memo.setdefault("noise-free", WeakValueDictionary())
        key = functional.key, self.draws.tobytes(), self.mixed.thetas[self.draws].tobytes()
        if (table := known.get(key)) is None:
            table = np.empty((2, len(self.draws), functional.size))
            each = self._each(partial(self._moments, functional), self.draws, functional.size)
            for i, moments in enumerate(each):
                table[:, i] = moments
            known[key] = table
        return np.asarray(table)

    def _mixture(self, rows: slice) -> Mixture:
        distinct, index = np.unique(self.index[rows], return_inverse=True)
        functional, given = self.functional.take(distinct), self._given(rows)
        # A cycle through self would keep the table alive.
        family, draws, shares = self.family, self.draws, self.selection.shares
        count = len(draws)

        def moments(draw: int) -> Array:
            return self._moments(functional, draw)[:, index]

        def stream(summary: Summary) -> Iterator[Array]:
            def one(draw: int) -> Array:
                mean, variance = moments(draw)
                mean = self._shifted(mean, draw, rows)
                marginals = Marginals(family, mean[None], variance[None], given(draw))
                return summary(marginals, shares[draws == draw])

            return self._each(one, self.draws, functional.size, batch=1)

        if len(index) * count > HELD:
            return Mixture(family, stream)
        if rows == slice(None) and 2 * len(index) * count <= HELD:
            table = self._noise_free[..., index]
        else:
            table = np.empty((2, count, len(index)))
            for i, pair in enumerate(self._each(moments, self.draws, functional.size)):
                table[:, i] = pair
        table[0] = self._shifted(table[0], self.draws, rows)
        step, cores = max(16, _BLOCK // len(index)), self.posterior.likelihood.cores
        spans = [slice(start, start + step) for start in range(0, count, step)]
        seconds = 1e-8 * table[0, :step].size

        def visit(summary: Summary) -> list[Array]:
            def block(span: slice) -> Array:
                mean, variance = table[:, span]
                return summary(Marginals(family, mean, variance, given(draws[span])), shares[span])

            return parallel_map(block, spans, cores, seconds)

        return Mixture(family, visit)

    def _each[R](
        self, function: Callable[[int], R], draws: Indices, rows: int, batch: int = 32
    ) -> Iterator[R]:
        work = 1 + 3 * rows / len(self.posterior.likelihood.replicates.sites)
        return chain.from_iterable(self.posterior.each(function, draws, "Predicting", work, batch))

    def _conditional(self, draw: int) -> Conditional:
        return self.mixed.given_all(draw).conditional(self.functional)

    def covariance(self) -> Array:
        """Return the mean conditional covariance plus that of the means, without noise."""
        size, cores = self.functional.size, self.posterior.likelihood.cores
        needed = 8 * (len(self.index) ** 2 + (4 * cores + 1) * size**2)
        require_memory(
            needed, f"The covariance of {len(self.index):,} points", "Use .sd, or fewer points."
        )

        def one(draw: int) -> tuple[Array, Array]:
            conditional = self._conditional(draw)
            return conditional.mean, conditional.covariance()

        total, means, shares = np.zeros((size, size)), [], self.selection.shares
        each = self._each(one, self.draws, size, batch=1 + (1 << 22) // size**2)
        for (mean, covariance), share in zip(each, shares, strict=True):
            total += share * covariance
            means.append(mean)
        centred = self._shifted(np.array(means)[:, self.index], self.draws)
        centred -= shares @ centred
        total = total[np.ix_(self.index, self.index)]
        total += (centred.T * shares) @ centred
        return np.asarray((total + total.T) / 2)

    def require_joint_draws(self, count: int) -> None:
        """Refuse joint draws that would take hours."""
        solver = self.posterior.likelihood.solver
        share = self.functional.size / solver.most_nodes if solver.is_exact else 0
        factors = min(count, len(self.draws)) * share**3
        if factors > _MOST_FULL_FACTORS or count * len(self.index) > _MOST_JOINT_VALUES:
            raise InputError(
                f"{count:,} joint draws at {len(self.index):,} points are past the limit. Ask at "
                "fewer points: a few to each lengthscale describe the whole curve."
            )

    def joint_draws(
        self, count: int, rng: np.random.Generator, summary: Callable[[Array], Array]
    ) -> Array:
        """Make `count` joint draws, and return `summary` of each (draws, m) block, stacked."""
        given = self._given()

        def observed(f: Array, draw: int, rng: np.random.Generator) -> Array:
            return summary(self.family.draw(f, given(draw), rng))

        return self.draws_of_f(count, rng, observed)[rng.permutation(count)]

    def draws_of_f(
        self,
        count: int,
        rng: np.random.Generator,
        use: Callable[[Array, int, np.random.Generator], Array],
    ) -> Array:
        """Draw f `count` times, and stack what `use` makes of each posterior draw's share."""
        self.require_joint_draws(count)
        used, repeats = np.unique(self.selection.repeated(count, rng), return_counts=True)
        streams = np.random.default_rng(rng.integers(2**62)).spawn(len(used))

        def one(draw: int) -> Array:
            place = used.searchsorted(draw)
            f = self._conditional(draw).draws(repeats[place], streams[place])
            return use(self._shifted(f[:, self.index], draw), draw, streams[place])

        return np.concatenate(list(self._each(one, used, self.functional.size)))
