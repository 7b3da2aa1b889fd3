"""The state of a sum of terms, each a Markov kernel alone or times some basis functions.

A term with c basis functions is c independent processes, each multiplied by one of them. Its state
has c entries for each level, and the process is the last level. For a `Cascade`, A is exp(−x) times
the Jordan block [1; x 1; x²/2 x 1] over the levels, where x is the gap times its rate.

Groups that every term keeps apart cost no state: they follow each other, with endless gaps between.
"""

import itertools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance, Factor, Term
from bayesgp.model.kernels.base import LARGEST_EXPONENT
from bayesgp.model.kernels.markov import Cascade, Damped, Markov

MOST_STATES = 600
"""Time grows with the square of this."""

DAMPED = 4
"""In a pattern's digit, this is added to the levels of a `Damped` process."""


class Split(NamedTuple):
    """A term's factors. Without a `markov` one, its process is constant within each group."""

    markov: Factor | None
    basis: Factor | None

    def size(self, theta: Array) -> int:
        """Return the number of states."""
        levels = self.markov.state_levels if self.markov else 1
        return levels * (self.basis.rank(theta) if self.basis else 1)

    def process(self, theta: Array) -> Markov:
        """Return the process that each basis function multiplies."""
        if self.markov is None:
            return Cascade(1, 0.0)
        return self.markov.kernel.state_process(theta[self.markov.slots])


def split(term: Term, groups: Collection[int] = ()) -> Split | None:
    """Return a term's factors within the `groups`, or None if it has no state-space form."""
    within = [f for f in term.factors if not (f.kernel.separates and f.places[0] in groups)]
    markov = [f for f in within if f.state_levels]
    others = [f for f in within if not f.state_levels]
    if len(markov) > 1 or len(others) > 1 or not (markov or groups):
        return None
    if others and not others[0].has_basis:
        return None
    return Split(markov[0] if markov else None, others[0] if others else None)


class Form:
    """A covariance's state-space form at one theta.

    Attributes
    ----------
    layout
        A row for each term: where its state starts, its copies, its levels, and if it is `Damped`.
    intensities
        For each term, the multiple of Q. For a `Cascade`, that is the variance of the white noise
        that drives it, for each unit of x.
    is_lone
        Whether f is the last level of a single process. If not, the state has one more entry,
        which repeats f: the data can fix a sum far better than they fix its terms.
    pattern
        The constant that the sweeps are compiled for. See `steps`.
    """

    def __init__(self, covariance: Covariance, theta: Array) -> None:
        self.theta, self.terms, self.size = theta, covariance.terms, 0
        self._splits = [s for term in self.terms if (s := split(term, covariance.groups))]
        self._processes = [each.process(theta) for each in self._splits]
        self._warps = [f.warp_of(f.places[0]) if f else None for f, _ in self._splits]
        rows, intensities, self.variance = [], [], 0.0
        for term, (_, basis), process in zip(
            self.terms, self._splits, self._processes, strict=True
        ):
            copies, levels = basis.rank(theta) if basis else 1, process.levels
            is_damped = isinstance(process, Damped)
            rows.append((self.size, copies, levels, is_damped))
            variance = theta[term.amplitude] ** 2 * process.variance
            driving = 1 if is_damped else 4**levels / math.comb(2 * levels - 2, levels - 1) / 2
            intensities.append(variance * driving)
            self.size += copies * levels
            self.variance += variance
        if self.size > MOST_STATES:
            raise np.linalg.LinAlgError(
                f"The kernel needs {self.size} states, and the limit is {MOST_STATES}."
            )
        self.layout, self.intensities = (
            np.array(rows, np.intp).reshape(-1, 4),
            np.array(intensities),
        )
        self.is_uniform = all(basis is None for _, basis in self._splits)
        self.is_lone = self.is_uniform and len(rows) == 1
        self.size += not self.is_lone
        digits = [levels + DAMPED * is_damped for _, _, levels, is_damped in rows]
        is_plain = self.is_uniform and len(rows) <= 3
        self.pattern = sum(digit * 8**i for i, digit in enumerate(digits)) if is_plain else 0

    def transitions(self, gaps: Array, times: Array) -> Array:
        """Return a table for each term, with a column for each of the `gaps` between `times`.

        A `Cascade` has the rows x and exp(−x). See `damped` for the others.
        """
        from bayesgp.solvers.statespace import damped

        tables = np.empty(
            (len(self.terms), damped.ROWS if self.layout[:, 3].any() else 2, len(gaps))
        )
        for process, warp, table in zip(self._processes, self._warps, tables, strict=True):
            own = gaps
            if warp:
                own = np.where(gaps < np.inf, np.abs(np.diff(warp(times, self.theta))), gaps)
            if isinstance(process, Damped):
                damped.fill_table(process, own, table)
                continue
            x = (
                np.multiply(own, process.rate, out=table[0])
                if process.rate
                else 1e3 * np.isinf(own)
            )
            np.negative(np.minimum(x, LARGEST_EXPONENT, out=table[0]), out=table[1])
            np.exp(table[1], out=table[1])
        return tables

    def alike(self, along: tuple[int, ...]) -> bool:
        """Say whether a derivative is read off the state in the same way at every point."""
        return self.is_uniform and not (along and any(self._warps))

    def loadings(
        self, points: Array, terms: Collection[Term], along: tuple[int, ...] = (), sign: int = 1
    ) -> Array:
        """Return the vectors that read some `terms`, differentiated `along` columns, off the state.

        There is one for each point, or one for all if they are `alike`. `sign` is −1 for a
        state that runs against its column.
        """
        result = np.zeros((1 if self.alike(along) else len(points), self.size))
        for number, term in enumerate(self.terms):
            factors = markov, basis = self._splits[number]
            start, copies, _, _ = self.layout[number].tolist()
            takers = [[f for f in factors if f and place in f.places] for place in along]
            for taken in itertools.product(*takers) if term in terms else ():  # The product rule.
                in_basis = tuple(place for place, f in zip(along, taken, strict=True) if f is basis)
                functions = basis.basis(points, self.theta, in_basis) if basis else 1.0
                weights = self._level_weights(number, points, taken.count(markov), sign)
                for level, weight in enumerate(weights):
                    first = start + level * copies
                    if np.ndim(weight) or weight:
                        result[:, first : first + copies] += weight * functions
        return result

    def _level_weights(self, term: int, points: Array, order: int, sign: int) -> list[Any]:
        """Return each level's weight in a derivative of a term's process."""
        process, warp, markov = self._processes[term], self._warps[term], self._splits[term].markov
        if not (markov and warp and order):
            return [sign**order * weight for weight in process.derivative(order)]
        chain = np.array(warp.chain_rule(points[:, markov.places[0]], self.theta, order))
        each = np.array([np.multiply(process.derivative(j), sign**j) for j in range(order + 1)])
        return list((each.T @ chain)[..., None])
