"""The state of a sum of terms, each a Markov kernel alone or times some basis functions.

A term with c basis functions is c independent processes, each multiplied by one of them. Its state
has c entries for each level, and the process is the last level. A is exp(−x) times the Jordan
block [1; x 1; x²/2 x 1] over the levels, where x is the gap times the kernel's rate.
"""

import itertools
import math
from collections.abc import Collection

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance, Factor, Term
from bayesgp.model.kernels.base import LARGEST_EXPONENT

MOST_STATES = 600
"""Time grows with the square of this."""


def split(term: Term) -> tuple[Factor, Factor | None] | None:
    """Return a term's Markov factor and its basis factor, or None if it has no such form."""
    markov = [f for f in term.factors if f.state_levels]
    others = [f for f in term.factors if f not in markov]
    if len(markov) != 1 or len(others) > 1:
        return None
    if others and (others[0].kernel.takes_labels or not others[0].has_basis):
        return None
    return markov[0], others[0] if others else None


class Form:
    """A covariance's state-space form at one theta.

    Attributes
    ----------
    layout
        A row for each term: where its state starts, its copies, and its levels.
    intensities
        The variance, for each unit of x, of the white noise that drives each term.
    is_lone
        Whether f is the last level of a single process. If not, the state has one more entry,
        which repeats f: the data can fix a sum far better than they fix its terms.
    pattern
        The constant that the sweeps are compiled for. See `steps`.
    """

    def __init__(self, covariance: Covariance, theta: Array) -> None:
        self.theta, self.terms, self.size = theta, covariance.terms, 0
        self._factors = [factors for factors in map(split, self.terms) if factors]
        rows, rates, intensities, self.variance = [], [], [], 0.0
        for term, (markov, basis) in zip(self.terms, self._factors, strict=True):
            copies, levels = basis.rank(theta) if basis else 1, markov.state_levels
            rows.append((self.size, copies, levels))
            rates.append(markov.kernel.state_rate(theta[markov.slots]))
            variance = theta[term.amplitude] ** 2
            intensities.append(variance * 4**levels / math.comb(2 * levels - 2, levels - 1) / 2)
            self.size += copies * levels
            self.variance += variance
        if self.size > MOST_STATES:
            raise np.linalg.LinAlgError(
                f"The Matérn terms need {self.size} states, and the limit is {MOST_STATES}."
            )
        self.layout = np.array(rows, np.intp).reshape(-1, 3)
        self.rates, self.intensities = np.array(rates), np.array(intensities)
        self.is_uniform = all(basis is None for _, basis in self._factors)
        self.is_lone = self.is_uniform and len(rows) == 1
        self.size += not self.is_lone
        is_plain = self.is_uniform and len(rows) <= 3
        self.pattern = sum(row[2] * 4**i for i, row in enumerate(rows)) if is_plain else 0

    def transitions(self, gaps: Array, times: Array) -> tuple[Array, Array]:
        """Return x and exp(−x) for each term, and each of the `gaps` between `times`."""
        x = np.multiply.outer(self.rates, gaps)
        for term, (markov, _) in enumerate(self._factors):
            if warp := markov.warp_of(markov.places[0]):
                warped = self.rates[term] * np.abs(np.diff(warp(times, self.theta)))
                np.copyto(x[term], warped, where=gaps < np.inf)
        decay = np.negative(np.minimum(x, LARGEST_EXPONENT, out=x))
        return x, np.exp(decay, out=decay)

    def alike(self, along: tuple[int, ...]) -> bool:
        """Say whether a derivative is read off the state in the same way at every point."""
        return self.is_uniform and not (along and any(markov.warps for markov, _ in self._factors))

    def loadings(
        self, points: Array, terms: Collection[Term], along: tuple[int, ...] = (), sign: int = 1
    ) -> Array:
        """Return the vectors that read some `terms`, differentiated `along` columns, off the state.

        There is one for each point, or one for all if they are `alike`. `sign` is −1 for a
        state that runs against its column.
        """
        result = np.zeros((1 if self.alike(along) else len(points), self.size))
        for number, term in enumerate(self.terms):
            markov, basis = self._factors[number]
            start, copies, levels = self.layout[number].tolist()
            takers = [[f for f in term.factors if place in f.places] for place in along]
            # The product rule. A level's derivative is the rate times (the level before − itself).
            for taken in itertools.product(*takers) if term in terms else ():
                own = tuple(place for place, f in zip(along, taken, strict=True) if f is basis)
                functions = basis.basis(points, self.theta, own) if basis else 1.0
                in_time = markov.places * taken.count(markov)
                for derivative, chain in markov.chain_rule(points, self.theta, in_time):
                    order = len(derivative)
                    scale = (-sign * self.rates[number]) ** order * np.reshape(chain, (-1, 1))
                    for back in range(min(order + 1, levels)):
                        first = start + (levels - 1 - back) * copies
                        weight = scale * (-1) ** back * math.comb(order, back)
                        result[:, first : first + copies] += weight * functions
        return result
