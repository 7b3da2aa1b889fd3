"""Slopes, contrasts, integrals and averages in y's units, where those are not linear in f.

They have no closed form, so they are summarised from joint draws of f and its derivatives.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NoReturn

import numpy as np

from bayesgp.arrays import Array, Indices, starts_run
from bayesgp.errors import InputError
from bayesgp.model.families import Family
from bayesgp.model.families.transforms import Transform
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.selection import Selection
from bayesgp.prediction.conditionals import Conditionals
from bayesgp.solvers.functional import Functional, Part

SAMPLES = 8000
_FEWEST_NODES = 128


@dataclass(frozen=True)
class Sample:
    """(count, m) values that stand for a distribution. See `Mixture`.

    Those from one posterior draw lie together, and `starts` has the first row of each draw.
    """

    values: Array
    starts: Indices

    @cached_property
    def moments(self) -> Array:
        """Three rows: the mean, and the variance within and between the posterior draws."""
        values, repeats = self.values, np.diff(self.starts, append=len(self.values))
        means = np.add.reduceat(values, self.starts) / repeats[:, None]
        squares = ((values - means.repeat(repeats, axis=0)) ** 2).sum(axis=0)
        total = values.var(axis=0)
        within = np.minimum(squares / (len(values) - len(repeats)), total)
        return np.array([values.mean(axis=0), within, total - within])

    def noise(self) -> Array:
        """Return zeros."""
        return np.zeros(self.values.shape[-1])

    def above(self, threshold: Array) -> Array:
        """Return the share of the values that exceed `threshold`."""
        return np.asarray((self.values > threshold).mean(axis=0))

    def log_density(self, y: Array) -> NoReturn:
        """Refuse."""
        raise InputError(
            "This result is known only through draws, so it has no density. Use .prob_above or "
            ".draws, or ask the same of fit.link."
        )

    def quantiles(self, probabilities: Array) -> Array:
        """Return (probabilities, m) quantiles."""
        return np.asarray(np.quantile(self.values, probabilities, axis=0))


def stacked(values: Part, along: tuple[int, ...]) -> Functional:
    """Return f at every node of `values`, with each derivative that the chain rule needs."""
    channels = [(), *((place,) for place in along), *([along] if len(along) == 2 else [])]
    points = values.points.reshape(-1, 1, values.points.shape[-1]).repeat(len(channels), axis=0)
    picks = np.tile(np.eye(len(channels)), (len(points) // len(channels), 1))
    parts = (
        replace(values, points=points, weights=picks[:, [number]], along=channel)
        for number, channel in enumerate(channels)
    )
    return Functional(tuple(parts), len(points))


@dataclass(frozen=True, eq=False)
class Derived:
    """Σ weights · (g⁻¹(f), differentiated `order` times), for each row of `weights` (m, nodes).

    g is `link`, and `of_f` holds the conditionals of `stacked`. See `Conditionals` for the methods.
    """

    of_f: Conditionals
    weights: Array
    order: int
    link: Transform

    is_noisy = False
    is_linear = False

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def posterior(self) -> Posterior:
        return self.of_f.posterior

    @property
    def selection(self) -> Selection:
        return self.of_f.selection

    @property
    def family(self) -> Family:
        return self.of_f.family

    def given_y(self, selection: Selection) -> "Derived":
        return replace(self, of_f=self.of_f.given_y(selection))

    def preview(self, rows: int) -> None:
        return None

    def mixtures(self) -> Iterator[tuple[slice, Sample]]:
        # Joint draws cost the cube of their number, so take as many as cost one factorisation.
        nodes = max(_FEWEST_NODES, len(self.posterior.likelihood.replicates.sites) // 2)
        used = np.count_nonzero(self.weights, axis=1) * (len(self.of_f) // self.weights.size)
        batches = (np.cumsum(used) - used) // min(nodes, 2048)
        starts = np.flatnonzero(starts_run(batches[:, None])).tolist()
        for start, end in pairwise([*starts, len(self)]):
            rows = slice(start, end)
            if start not in self._held:
                sample = self._sample(rows)
                if len(self) * SAMPLES > 16_000_000:
                    yield rows, sample
                    continue
                self._held[start] = sample
            yield rows, self._held[start]

    @cached_property
    def _held(self) -> dict[int, Sample]:
        return {}

    def _sample(self, rows: slice) -> Sample:
        wanted = self.of_f.index.reshape(len(self), -1)[rows].ravel()
        nodes, index = np.unique(wanted, return_inverse=True)
        functional, weights = self.of_f.functional.take(nodes), self.weights[rows]
        of_f = replace(self.of_f, functional=functional, index=index)
        count = len(self.selection) * max(2, SAMPLES // len(self.selection))

        def numbered(f: Array, draw: int, _: np.random.Generator) -> Array:
            return np.insert(self._combined(f, draw, weights), 0, draw, axis=1)

        values = of_f.draws_of_f(count, np.random.default_rng(0), numbered)
        return Sample(values[:, 1:], np.flatnonzero(starts_run(values[:, :1])))

    def _combined(self, drawn: Array, draw: int, weights: Array) -> Array:
        link, given = self.link, self.posterior.model.given(self.of_f.mixed.thetas[draw])
        f, *slopes = np.moveaxis(drawn.reshape(len(drawn), *weights.shape, -1), -1, 0)
        if self.order == 0:
            return np.asarray(np.vecdot(link.inverse(f, given), weights))
        first, second = link.derivatives(f, given)
        values = first * slopes[-1] + (second * slopes[0] * slopes[1] if self.order == 2 else 0)
        return np.asarray(np.vecdot(values, weights))

    def require_joint_draws(self, count: int) -> None:
        self.of_f.require_joint_draws(count)

    def joint_draws(
        self, count: int, rng: np.random.Generator, summary: Callable[[Array], Array]
    ) -> Array:
        def derived(f: Array, draw: int, _: np.random.Generator) -> Array:
            return summary(self._combined(f, draw, self.weights))

        return self.of_f.draws_of_f(count, rng, derived)[rng.permutation(count)]
