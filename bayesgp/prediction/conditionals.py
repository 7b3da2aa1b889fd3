"""One normal distribution for each posterior draw, at the rows of a functional."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from weakref import WeakValueDictionary

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.errors import InputError
from bayesgp.inference.conditioned import Conditional
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.mixture import NormalMixture, Summary
from bayesgp.runtime.cores import parallel_map
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.functional import Functional

HELD = 16_000_000
"""The most means (and as many sds) kept at once: 256 MB."""

_MOST_FULL_FACTORS = 400
"""Joint draws may cost this many factorisations of as many points as an exact solver takes."""
_MOST_JOINT_VALUES = 400_000_000
_BLOCK = 1 << 15
_LEAST_SD = 1e-140
_PREVIEW_WORK = 5e7
"""The most covariances that a display may evaluate: about half a second's worth."""


@dataclass(frozen=True, eq=False)
class Conditionals:
    """The conditionals of `functional`'s rows `index` (which may repeat), over `draws`.

    With `noisy_at`, the inputs of each row, they are those of y* and not of f*.
    """

    posterior: Posterior
    functional: Functional
    index: Indices
    draws: Indices
    noisy_at: Array | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def at_best_draw(self) -> "Conditionals":
        """Keep only the posterior draw with the highest likelihood, conditioned on y."""
        best = self.posterior.log_likelihood.argmax(keepdims=True)
        posterior = (
            self.posterior
            if self.posterior.latent is None
            else replace(self.posterior, latent=None)
        )
        return replace(self, posterior=posterior, draws=best)

    def noise(self, rows: slice = slice(None)) -> Callable[[int], Array]:
        """Return the noise variance at `rows` as a function of the draw."""
        if self.noisy_at is None:
            return lambda draw: np.zeros(1)
        noise = self.posterior.model.noise_at(self.noisy_at[rows])
        return lambda draw: noise.floored(self.posterior.thetas[draw])

    def mixtures(self) -> Iterator[tuple[slice, NormalMixture]]:
        """Yield the rows a chunk at a time, each with its mixture."""
        # Each chunk factorises again, so one with fewer rows than there are sites would waste time.
        step = max(HELD // len(self.draws), len(self.posterior.likelihood.replicates.sites))
        if step >= len(self.index):
            yield slice(None), self._whole
            return
        for start in range(0, len(self.index), step):
            yield slice(start, start + step), self._mixture(slice(start, start + step))

    def preview(self, rows: int) -> NormalMixture | None:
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
    def _whole(self) -> NormalMixture:
        return self._mixture(slice(None))

    def _moments(self, functional: Functional, draw: int) -> Array:
        conditional = self.posterior.given_all(draw).conditional(functional)
        return np.array([conditional.mean, conditional.variance])

    @cached_property
    def _noise_free(self) -> Array:
        """Means and variances, (2, draws, rows), which f* and y* at the same points share."""
        functional = self.functional.take(np.unique(self.index))
        known = self.posterior.memo.setdefault("noise-free", WeakValueDictionary())
        key = functional.key, self.draws.tobytes()
        if (table := known.get(key)) is None:
            table = np.empty((2, len(self.draws), functional.size))
            each = self._each(partial(self._moments, functional), self.draws, functional.size)
            for i, moments in enumerate(each):
                table[:, i] = moments
            known[key] = table
        return np.asarray(table)

    def _mixture(self, rows: slice) -> NormalMixture:
        distinct, index = np.unique(self.index[rows], return_inverse=True)
        functional, noise = self.functional.take(distinct), self.noise(rows)

        def spread(draw: int, mean: Array, variance: Array) -> tuple[Array, Array]:
            return mean[index], np.maximum(np.sqrt(variance[index] + noise(draw)), _LEAST_SD)

        def normal(draw: int) -> tuple[Array, Array]:
            return spread(draw, *self._moments(functional, draw))

        def stream(summary: Summary) -> Iterator[Array]:
            def one(draw: int) -> Array:
                mean, sd = normal(draw)
                return summary(mean[None], sd[None])

            return self._each(one, self.draws, functional.size, batch=1)

        if len(index) * len(self.draws) > HELD:
            return NormalMixture(stream, len(self.draws))
        means, sds = np.empty((2, len(self.draws), len(index)))
        if rows == slice(None) and 2 * means.size <= HELD:
            normals: Iterator[tuple[Array, Array]] = map(
                spread, self.draws.tolist(), *self._noise_free
            )
        else:
            normals = self._each(normal, self.draws, functional.size)
        for i, pair in enumerate(normals):
            means[i], sds[i] = pair
        step, cores = max(16, _BLOCK // len(index)), self.posterior.likelihood.cores
        blocks = [(means[i : i + step], sds[i : i + step]) for i in range(0, len(means), step)]
        seconds = 1e-8 * blocks[0][0].size

        def visit(summary: Summary) -> list[Array]:
            return parallel_map(lambda block: summary(*block), blocks, cores, seconds)

        return NormalMixture(visit, len(self.draws))

    def _each[R](
        self, function: Callable[[int], R], draws: Indices, rows: int, batch: int = 32
    ) -> Iterator[R]:
        work = 1 + 3 * rows / len(self.posterior.likelihood.replicates.sites)
        return chain.from_iterable(self.posterior.each(function, draws, "Predicting", work, batch))

    def _conditional(self, draw: int) -> Conditional:
        return self.posterior.given_all(draw).conditional(self.functional)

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

        total, means = np.zeros((size, size)), []
        for mean, covariance in self._each(one, self.draws, size, batch=1 + (1 << 22) // size**2):
            total += covariance
            means.append(mean)
        centred = np.array(means) - np.mean(means, axis=0)
        total += centred.T @ centred
        return np.asarray((total + total.T)[np.ix_(self.index, self.index)] / (2 * len(means)))

    def require_joint_draws(self, count: int) -> None:
        """Refuse joint draws that would take hours."""
        solver = self.posterior.likelihood.solver
        share = 0 if solver.grain else self.functional.size / solver.most_nodes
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
        self.require_joint_draws(count)
        # Every posterior draw is used equally often, as far as the count allows.
        chosen = np.resize(rng.permutation(self.draws), count)
        used, repeats = np.unique(chosen, return_counts=True)
        plan = dict(
            zip(
                used.tolist(),
                zip(
                    repeats,
                    np.random.default_rng(rng.integers(2**62)).spawn(len(used)),
                    strict=True,
                ),
                strict=True,
            )
        )
        noise = self.noise()

        def one(draw: int) -> Array:
            repeat, own = plan[draw]
            f = self._conditional(draw).draws(repeat, own)[:, self.index]
            return summary(f if self.noisy_at is None else own.normal(f, np.sqrt(noise(draw))))

        stacked = np.concatenate(list(self._each(one, used, self.functional.size)))
        return np.asarray(stacked[rng.permutation(count)])
