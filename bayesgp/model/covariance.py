"""A kernel expression tied to columns of X and to places in theta: K as a sum of products."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.model.kernels import Elementary

type Separations = dict[Hashable, Array]
"""(features, pairs) arrays that describe some pairs of points, shared by the factors."""


@dataclass(frozen=True, eq=False)
class Factor:
    """An elementary kernel on the columns of X at `places`, with its shape at `theta[slots]`."""

    kernel: Elementary
    columns: tuple[Column, ...]
    places: tuple[int, ...]
    slots: slice
    visible: Callable[["Factor", Array], float] | None = None
    """Gives, for a theta, the least share of a factor's variance that the data could show."""

    @cached_property
    def key(self) -> Hashable:
        """Equal for factors whose separations are the same."""
        return type(self.kernel).separation, self.places

    def take(self, points: Array) -> Array:
        """Pick this factor's columns from (..., d) points, as (columns, ...)."""
        return points.transpose(-1, *range(points.ndim - 1)).take(self.places, axis=0)

    @property
    def has_basis(self) -> bool:
        """Whether `basis` can stand in for this factor."""
        return self.kernel.has_basis(self.columns)

    @cached_property
    def state_levels(self) -> int:
        """The size of its state, or zero if it has no state-space form."""
        return self.kernel.state_levels(self.columns)

    def basis_sds(self, theta: Array) -> Array:
        """Return the prior sd of each basis function's coefficient."""
        visible = self.visible(self, theta) if self.visible else np.inf
        return self.kernel.basis_sds(self.columns, theta[self.slots], visible)

    def rank(self, theta: Array) -> int:
        """Return the number of basis functions."""
        return len(self.basis_sds(theta))

    def unit_basis(self, points: Array, theta: Array, along: tuple[int, ...] = ()) -> Array:
        """Return the basis functions at (..., d) points, differentiated along columns of X."""
        own, values = tuple(map(self.places.index, along)), theta[self.slots]
        return self.kernel.basis(self.take(points), self.columns, values, own, self.rank(theta))

    def basis(self, points: Array, theta: Array, along: tuple[int, ...] = ()) -> Array:
        """Return them times their sds, so that inner products give the correlation."""
        return self.unit_basis(points, theta, along) * self.basis_sds(theta)

    def between(
        self, a: Array, b: Array, theta: Array, left: tuple[int, ...], right: tuple[int, ...]
    ) -> Array:
        """Return the correlation of points `a` and `b`, differentiated along columns of X."""
        a, b, values = self.take(a), self.take(b), theta[self.slots]
        if left or right:
            own = [tuple(map(self.places.index, side)) for side in (left, right)]
            return self.kernel.slopes(a, b, self.columns, values, *own)
        separation = self.kernel.separation(a, b, self.columns)
        k, _ = self.kernel.correlation(separation.reshape(len(separation), -1), values)
        return k.reshape(separation.shape[1:])


@dataclass(frozen=True, eq=False)
class Term:
    """theta[amplitude]² times a product of factors. It belongs to the component `name`."""

    name: str
    amplitude: int
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Covariance:
    """K, or the part of it that some terms make up."""

    terms: tuple[Term, ...]

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Each factor once, although a factor of a sum appears in several terms."""
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def places(self) -> list[int]:
        """The columns of X that K depends on."""
        return sorted({place for factor in self.factors for place in factor.places})

    def only(self, terms: Iterable[Term]) -> "Covariance":
        """Keep those of this covariance's terms that are among `terms`."""
        wanted = set(terms)
        return Covariance(tuple(term for term in self.terms if term in wanted))

    def separations(self, a: Array, b: Array) -> Separations:
        """Describe the pairs that points `a` and `b`, each (..., d), broadcast to."""
        result = {}
        for factor in {factor.key: factor for factor in self.factors}.values():
            separation = factor.kernel.separation(factor.take(a), factor.take(b), factor.columns)
            result[factor.key] = separation.reshape(len(separation), -1)
        return result

    def evaluate(
        self, separations: Separations, theta: Array, out: Array
    ) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        parts = {
            factor: factor.kernel.correlation(separations[factor.key], theta[factor.slots])
            for factor in self.factors
        }
        products = [reduce(np.multiply, [parts[f][0] for f in t.factors]) for t in self.terms]
        for place, (term, product) in enumerate(zip(self.terms, products, strict=True)):
            if place == 0:
                np.multiply(product, theta[term.amplitude] ** 2, out=out)
            else:
                out += product * theta[term.amplitude] ** 2

        def pullback(weights: Array) -> Array:
            gradient = np.zeros_like(theta)
            for term, product in zip(self.terms, products, strict=True):
                amplitude = theta[term.amplitude]
                gradient[term.amplitude] += 2 * amplitude * (weights @ product)
                for factor in term.factors:
                    others = [parts[f][0] for f in term.factors if f is not factor]
                    own = parts[factor][1](reduce(np.multiply, others, weights))
                    gradient[factor.slots] += amplitude**2 * own
            return gradient

        return pullback

    def among(self, a: Array, b: Array, theta: Array, out: Array | None = None) -> Array:
        """Return k at the pairs that points `a` and `b`, each (..., d), broadcast to."""
        a, b = (points[(None,) * (max(a.ndim, b.ndim) - points.ndim)] for points in (a, b))
        out = np.empty(np.broadcast_shapes(a.shape, b.shape)[:-1]) if out is None else out
        if self.terms:
            self.evaluate(self.separations(a, b), theta, out.reshape(-1))
        else:
            out.fill(0)
        return out

    def between(
        self,
        a: Array,
        b: Array,
        theta: Array,
        left: tuple[int, ...] = (),
        right: tuple[int, ...] = (),
    ) -> Array:
        """Return the covariance of f at points `a` and `b`, each (..., d), which broadcast.

        f is first differentiated along the columns `left` at `a`, and `right` at `b`.
        """
        if not left and not right:
            return self.among(a, b, theta)
        total = np.zeros(np.broadcast_shapes(a.shape[:-1], b.shape[:-1]))
        for term in self.terms:
            # The product rule: each derivative goes to each factor that has its column.
            takers = [[f for f in term.factors if place in f.places] for place in left + right]
            for taken in itertools.product(*takers):
                total += theta[term.amplitude] ** 2 * math.prod(
                    factor.between(
                        a,
                        b,
                        theta,
                        tuple(p for p, f in zip(left, taken, strict=False) if f is factor),
                        tuple(
                            p for p, f in zip(right, taken[len(left) :], strict=True) if f is factor
                        ),
                    )
                    for factor in term.factors
                )
        return total
