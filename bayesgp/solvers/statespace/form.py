"""The vectors p and q, and the transition A, of a sum of (basis functions ×) Matérn terms.

A term with c basis functions is c independent Matérn processes, each multiplied by one of them.
Its state has c entries for each level, and A is exp(−x) times the Jordan block [1; x 1; x²/2 x 1]
over the levels, where x is the gap in units of lengthscale / √(2ν).
"""

import itertools
from collections.abc import Collection

import numpy as np

from bayesgp.arrays import Array
from bayesgp.model.covariance import Covariance, Factor, Term
from bayesgp.model.kernels import Matern
from bayesgp.model.kernels.base import LARGEST_EXPONENT

MOST_STATES = 600
"""Time grows with the square of this."""


def split(term: Term) -> tuple[Factor, Factor | None] | None:
    """Return a term's Matérn factor and its basis factor, or None if it has no such form."""
    matern = [f for f in term.factors if isinstance(f.kernel, Matern) and len(f.places) == 1]
    others = [f for f in term.factors if f not in matern]
    if len(matern) != 1 or len(others) > 1:
        return None
    if others and (others[0].kernel.takes_labels or not others[0].has_basis):
        return None
    return matern[0], others[0] if others else None


class Form:
    """A covariance's state-space form at one theta.

    `layout` has a row for each term: where its state starts, its copies, and its levels.
    """

    def __init__(self, covariance: Covariance, theta: Array) -> None:
        self.theta, self.terms, self.size = theta, covariance.terms, 0
        self._factors = [factors for factors in map(split, self.terms) if factors]
        self._polynomials, rows, rates = [], [], []
        for matern, basis in self._factors:
            assert isinstance(matern.kernel, Matern)
            self._polynomials.append(matern.kernel.polynomial)
            rows.append((self.size, basis.rank(theta) if basis else 1, len(self._polynomials[-1])))
            rates.append(matern.kernel.stretch**0.5 / theta[matern.slots][0])
            self.size += rows[-1][1] * rows[-1][2]
        if self.size > MOST_STATES:
            raise np.linalg.LinAlgError(
                f"The Matérn terms need {self.size} states, and the limit is {MOST_STATES}."
            )
        self.layout, self.rates = np.array(rows, np.intp).reshape(-1, 3), np.array(rates)
        self.is_uniform = all(basis is None for _, basis in self._factors)
        self._uniform: dict[object, tuple[Array, Array]] = {}

    def uniform_loadings(
        self, terms: tuple[Term, ...], along: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Return `loadings` as single rows, when they are the same at every point."""
        if (terms, along) not in self._uniform:
            self._uniform[terms, along] = self.loadings(np.empty((1, 0)), terms, along)
        return self._uniform[terms, along]

    def transitions(self, gaps: Array) -> tuple[Array, Array]:
        """Return x and exp(−x) for each term and gap."""
        x = np.multiply.outer(self.rates, gaps)
        decay = np.negative(np.minimum(x, LARGEST_EXPONENT, out=x))
        return x, np.exp(decay, out=decay)

    def loadings(
        self, points: Array, terms: Collection[Term], along: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Return p and q of some `terms`, differentiated `along` columns, at m points."""
        p, q = np.zeros((2, len(points), self.size))
        for number, term in enumerate(self.terms):
            matern, basis = self._factors[number]
            start, copies, levels = self.layout[number]
            takers = [[f for f in term.factors if place in f.places] for place in along]
            # The product rule. On the Matérn's side, a derivative applies A's generator.
            for taken in itertools.product(*takers) if term in terms else ():
                generator = self.rates[number] * (np.eye(levels, k=-1) - np.eye(levels))
                power = np.linalg.matrix_power(generator, taken.count(matern))
                late, early = (
                    self._polynomials[number] @ power,
                    (-1) ** taken.count(matern) * power[:, 0],
                )
                own = tuple(place for place, f in zip(along, taken, strict=True) if f is basis)
                functions = basis.basis(points, self.theta, own) if basis else 1.0
                for level in range(levels):
                    block = np.s_[:, start + level * copies : start + (level + 1) * copies]
                    p[block] += self.theta[term.amplitude] ** 2 * late[level] * functions
                    q[block] += early[level] * functions
        return p, q
