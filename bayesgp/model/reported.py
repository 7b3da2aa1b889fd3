"""The names of the mean's parameters and coefficients, as a user meets them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bayesgp.model.function import Function
from bayesgp.model.mean import MEAN, Mean
from bayesgp.model.names import identifiers
from bayesgp.model.parameters import IN_UNIT

RESERVED = ("F", "F_white", "Y", "chain", "draw", "observation", "fingerprint", "summary")
"""Names that the posterior or the PyMC model has for other things."""


@dataclass(frozen=True)
class Variable:
    """A reported quantity besides the parameters: one number, or one for each of some `levels`."""

    name: str
    meaning: str
    levels: tuple[str, ...] = ()

    @property
    def dimension(self) -> str | None:
        """The name of its dimension, if it has levels."""
        return f"{self.name}_label" if self.levels else None

    @property
    def labels(self) -> list[str]:
        """A name for each element, as in ArviZ's tables."""
        return [f"{self.name}[{level}]" for level in self.levels] or [self.name]


def term_names(mean: Mean) -> list[str]:
    """Return what the slope or the effects of each column of the linear term are called."""
    names = identifiers([column.name for column in mean.columns])
    pairs = zip(mean.columns, names, strict=True)
    return [f"{'effect' if column.levels else 'slope'}_{name}" for column, name in pairs]


def coefficient_variables(mean: Mean) -> list[Variable]:
    """Describe the mean's coefficients, in their order."""
    if not mean.size:
        return []
    beside = ", apart from its function" if mean.signal else ""
    variables = [Variable("intercept", f"the mean at the inputs' centre{beside}, {IN_UNIT}")]
    for term, name in zip(mean.terms, term_names(mean), strict=True):
        meaning = f"change in the mean per {term.column.unit}"
        if term.column.levels:
            meaning = f"shift of the mean for this {term.column.name}, from the rows' average"
        if term.size:
            variables.append(Variable(name, f"{meaning}, {IN_UNIT}", term.column.levels))
    return variables


def parameter_names(functions: Sequence[Function], taken: Collection[str]) -> list[str]:
    """Name the functions' parameters as the user did, unless a name is taken or is used twice.

    Those get their function's name in front.
    """
    own = [name for function in functions for name, _ in function.parameters]
    prefixes = identifiers([f.name if len(functions) > 1 else MEAN for f in functions])
    return [
        f"{prefix}_{name}" if name in (*taken, *RESERVED) or own.count(name) > 1 else name
        for prefix, function in zip(prefixes, functions, strict=True)
        for name, _ in function.parameters
    ]
