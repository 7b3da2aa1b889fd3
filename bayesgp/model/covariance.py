"""A kernel expression tied to columns of X and to places in theta: K as a sum of products."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from bayesgp.arrays import Array, Mask
from bayesgp.data.columns import Column
from bayesgp.model.kernels import Elementary
from bayesgp.model.kernels.warp import Warp

type Separations = dict[Hashable, Any]
"""What each factor's `separation` says about some pairs of points. Factors may share one."""

type Accumulator = Callable[[Array, float, Array], None]
"""Takes weights w, a multiple m and a gradient, to which it adds m ∇θ Σ w·k."""

_NO_THETA = np.empty(0)


@dataclass(frozen=True, eq=False)
class Factor:
    """An elementary kernel on the columns of X at `places`, with its shape at `theta[slots]`."""

    kernel: Elementary
    columns: tuple[Column, ...]
    places: tuple[int, ...]
    slots: slice
    visible: Callable[["Factor", Array], float] | None = None
    """Gives, for a theta, the least share of a factor's variance that the data could show."""
    warps: tuple[Warp | None, ...] = ()
    """Each column's map. It is empty if none has one."""

    @cached_property
    def key(self) -> Hashable:
        """Equal for factors whose separations are the same."""
        return self.kernel.separation_key, self.places, self.warps

    @cached_property
    def moves(self) -> bool:
        """Whether a warp is learnt, so that separations depend on theta."""
        return any(warp and warp.slot is not None for warp in self.warps)

    def warp_of(self, place: int) -> Warp | None:
        """Return the map of a column of X."""
        return self.warps[self.places.index(place)] if self.warps else None

    def take(self, points: Array) -> Array:
        """Pick this factor's columns from (..., d) points, as (columns, ...)."""
        return points.transpose(-1, *range(points.ndim - 1)).take(self.places, axis=0)

    def warped(self, points: Array, theta: Array) -> Array:
        """Return `take`, as the kernel sees it."""
        taken = self.take(points)
        for column, warp in enumerate(self.warps):
            if warp:
                taken[column] = warp(taken[column], theta)
        return taken

    def coordinates(self, points: Array, theta: Array) -> Array:
        """Place (m, d) points so that a lengthscale is a distance of one, as (features, m)."""
        return self.kernel.coordinates(self.warped(points, theta), self.columns, theta[self.slots])

    def detail(self, thetas: Array, place: int) -> Array:
        """Return the size of the finest features along a column of X, for each theta."""
        size = self.kernel.detail(thetas[:, self.slots], self.places.index(place))
        return size / warp.steepest(thetas) if (warp := self.warp_of(place)) else size

    @property
    def has_basis(self) -> bool:
        """Whether `basis` can stand in for this factor."""
        return self.kernel.has_basis(self.columns)

    @cached_property
    def rescales(self) -> Mask:
        """Which of its parameters change the basis functions' sds, and not their form."""
        kernel = self.kernel
        each = [kernel.only_rescales(name) for name in kernel.shape for _ in kernel.settings(name)]
        return np.array(each, bool)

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

    def separation(self, a: Array, b: Array) -> Any:
        """Describe the pairs that points `a` and `b` broadcast to, as far as theta is not needed.

        That is a (features, pairs) array, or if the factor `moves`, only the points themselves.
        """
        return (a, b) if self.moves else self._separation(a, b, _NO_THETA)

    def _separation(self, a: Array, b: Array, theta: Array) -> Array:
        features = self.kernel.separation(
            self.warped(a, theta), self.warped(b, theta), self.columns
        )
        return features.reshape(len(features), -1)

    def correlation(self, separation: Any, theta: Array) -> tuple[Array, Accumulator]:
        """Return the correlation of each pair in a `separation`, and what gives its gradient."""
        features = (
            self._separation(separation[0], separation[1], theta) if self.moves else separation
        )
        k, pullback = self.kernel.correlation(features, theta[self.slots])

        def accumulate(weights: Array, multiple: float, gradient: Array) -> None:
            gradient[self.slots] += multiple * pullback(weights)
            for slot, change in self._by_bends(separation, theta) if self.moves else ():
                gradient[slot] += multiple * (weights @ change.ravel())

        return k, accumulate

    def _by_bends(self, points: tuple[Array, Array], theta: Array) -> Iterator[tuple[int, Array]]:
        """Yield each learnt bend's place in theta, and the correlation's derivative in it."""
        a, b = points
        ends = self.warped(a, theta), self.warped(b, theta)
        for column, (place, warp) in enumerate(zip(self.places, self.warps, strict=True)):
            if warp and warp.slot is not None:
                # A kernel of distance changes with one end as it does with minus the other.
                slope = self.kernel.slopes(*ends, self.columns, theta[self.slots], (column,), ())
                shift = warp.by_bend(a[..., place], theta) - warp.by_bend(b[..., place], theta)
                yield warp.slot, slope * shift

    def chain_rule(
        self, points: Array, theta: Array, along: tuple[int, ...]
    ) -> list[tuple[tuple[int, ...], Any]]:
        """Restate a derivative along columns of X as weighted ones along the kernel's columns."""
        choices: list[list[tuple[tuple[int, ...], Any]]] = []
        for place, order in Counter(along).items():
            own = (self.places.index(place),)
            if warp := self.warp_of(place):
                weights = warp.chain_rule(points[..., place], theta, order)
                choices.append([(own * j, weights[j]) for j in range(1, order + 1)])
            else:
                choices.append([(own * order, 1.0)])
        return [
            (sum((own for own, _ in chosen), ()), math.prod(weight for _, weight in chosen))
            for chosen in itertools.product(*choices)
        ]

    def between(
        self, a: Array, b: Array, theta: Array, left: tuple[int, ...], right: tuple[int, ...]
    ) -> Array:
        """Return the correlation of points `a` and `b`, differentiated along columns of X."""
        values = theta[self.slots]
        if not left and not right:
            k, _ = self.kernel.correlation(self._separation(a, b, theta), values)
            return k.reshape(np.broadcast_shapes(a.shape, b.shape)[:-1])
        ends = self.warped(a, theta), self.warped(b, theta)
        pieces = (
            at_a * at_b * self.kernel.slopes(*ends, self.columns, values, own_left, own_right)
            for own_left, at_a in self.chain_rule(a, theta, left)
            for own_right, at_b in self.chain_rule(b, theta, right)
        )
        return np.asarray(reduce(np.add, pieces))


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

    @cached_property
    def moves(self) -> bool:
        """Whether any factor `moves`."""
        return any(factor.moves for factor in self.factors)

    @cached_property
    def groups(self) -> tuple[int, ...]:
        """The columns of X whose labels every term keeps apart."""
        each = [{f.places[0] for f in term.factors if f.kernel.separates} for term in self.terms]
        return tuple(sorted(set.intersection(*each))) if each else ()

    def only(self, terms: Iterable[Term]) -> "Covariance":
        """Keep those of this covariance's terms that are among `terms`."""
        wanted = set(terms)
        return Covariance(tuple(term for term in self.terms if term in wanted))

    def separations(self, a: Array, b: Array) -> Separations:
        """Describe the pairs that points `a` and `b`, each (..., d), broadcast to."""
        distinct = {factor.key: factor for factor in self.factors}
        return {key: factor.separation(a, b) for key, factor in distinct.items()}

    def evaluate(
        self, separations: Separations, theta: Array, out: Array
    ) -> Callable[[Array], Array]:
        """Write k for each pair to `out`. Return the map from weights w to ∇θ Σ w·k."""
        parts = {f: f.correlation(separations[f.key], theta) for f in self.factors}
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
                    parts[factor][1](reduce(np.multiply, others, weights), amplitude**2, gradient)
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
