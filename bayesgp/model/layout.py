"""Give each of a kernel's parameters a place in theta, and tie its terms to those places."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance, Factor, Term
from bayesgp.model.kernels import Elementary, Kernel
from bayesgp.model.kernels.warp import BEND, Warp, fixed_warp
from bayesgp.model.names import identifiers
from bayesgp.model.parameters import IN_UNIT, Parameter, Role
from bayesgp.model.priors import Prior
from bayesgp.model.reported import Variable

_AMPLITUDE = Role.AMPLITUDE, f"typical size of the term, {IN_UNIT}"
_WARP = "above zero, f changes faster at a column's low end; below zero, at its high end"


class Layout:
    """The parameters of theta, in the order in which they are added."""

    def __init__(self) -> None:
        self.parameters: list[Parameter] = []
        self.implied: dict[Variable, tuple[Callable[[Array], Array], slice]] = {}
        """What else is reported, each with its function of a part of theta."""

    @property
    def size(self) -> int:
        """The length of theta so far."""
        return self.parameters[-1].slots.stop if self.parameters else 0

    def add(
        self,
        name: str,
        role: Role,
        meaning: str,
        settings: tuple[Any, ...],
        columns: tuple[Column, ...] = (),
        *,
        signed: bool = False,
        elements: tuple[str, ...] = (),
    ) -> Parameter:
        """Append a parameter."""
        parameter = Parameter(name, role, meaning, settings, self.size, columns, signed, elements)
        self.parameters.append(parameter)
        return parameter

    def add_kernel(
        self, kernel: Kernel, schema: Schema, visible: Callable[[Factor, Array], float]
    ) -> Covariance:
        """Append a resolved kernel's parameters. `visible` is as for `Factor`."""
        factors, amplitudes = [], {}
        companions: dict[int, list[tuple[int, Factor]]] = {}
        names = iter(identifiers([leaf.name for leaf in kernel.leaves() if leaf.name]))
        for number, leaf in enumerate(kernel.leaves()):
            prefix = f"{next(names)}_" if leaf.name else ""
            places = tuple(schema.index(name) for name in leaf.columns or ())
            columns = tuple(schema.columns[place] for place in places)
            if leaf.amplitude is not None:
                role, meaning = leaf.roles.get("amplitude", _AMPLITUDE)
                amplitudes[number] = self.add(
                    f"{prefix}amplitude", role, meaning, (leaf.amplitude,)
                )
            start = self.size
            for name in leaf.shape:
                self.add(
                    prefix + leaf.reported_as(name),
                    *leaf.roles.get(name, (Role.SHAPE, name)),
                    leaf.settings(name),
                    leaf.as_seen(columns) if name in leaf.in_column_units else (),
                    signed=name in leaf.signed,
                    elements=leaf.elements(name, columns),
                )
            for implied in leaf.implied(columns):
                variable = Variable(prefix + implied.name, implied.meaning, implied.levels)
                self.implied[variable] = implied.of, slice(start, self.size)
            factors.append(Factor(leaf, columns, places, slice(start, self.size), visible))
            companions[number] = [
                (
                    self.add(prefix + name, *leaf.roles[name], leaf.settings(name)).start,
                    Factor(companion, columns, places, slice(start, start), visible),
                )
                for name, companion in leaf.companions().items()
            ]

        factors, terms = self._add_warps(factors), []
        for monomial in kernel.expand():
            product = tuple(factors[number] for number in monomial.factors)
            name = component_name(product[0].kernel)
            terms.append(Term(name, amplitudes[monomial.owner].start, product))
            terms += [
                Term(name, amplitude, tuple(companion if f is factor else f for f in product))
                for number, factor in zip(monomial.factors, product, strict=True)
                for amplitude, companion in companions[number]
            ]
        return Covariance(tuple(terms))

    def _add_warps(self, factors: list[Factor]) -> list[Factor]:
        """Append one bend for each column whose warp is learnt, and give the factors their maps."""
        priors: dict[Column, Prior] = {}
        for factor in factors:
            for column, prior in zip(factor.columns, factor.kernel.warps, strict=True):
                if isinstance(prior, Prior) and priors.get(column, BEND) == BEND:
                    priors[column] = prior
                elif isinstance(prior, Prior) and prior not in (BEND, priors[column]):
                    raise InputError(
                        f"Kernels share the learnt warp of {column.name!r}, but two of them give "
                        "it different priors. Give one prior, and warp=True to the others."
                    )
        learnt = {column: Warp(column, slot) for slot, column in enumerate(priors, self.size)}
        if priors:
            self.add("warp", Role.WARP, _WARP, tuple(priors.values()), tuple(priors))

        def maps(factor: Factor) -> tuple[Warp | None, ...]:
            pairs = zip(factor.columns, factor.kernel.warps, strict=True)
            return tuple(learnt[c] if isinstance(w, Prior) else fixed_warp(c, w) for c, w in pairs)

        return [replace(f, warps=maps(f)) if any(f.kernel.warps) else f for f in factors]


def component_name(leaf: Elementary) -> str:
    """Return the name of the component that starts with `leaf`."""
    return leaf.name or type(leaf).__name__.lower()
