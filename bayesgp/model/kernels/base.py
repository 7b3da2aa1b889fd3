"""What every kernel provides, and how kernels add and multiply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.kernels.markov import Markov
from bayesgp.model.kernels.warp import WarpSetting
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Setting, check_setting

type Pullback = Callable[[Array], Array]
"""Maps a weight w for each pair of points to the gradient of Σ w·k in a kernel's parameters."""

LARGEST_EXPONENT = 150.0
"""exp(−x) stops falling here, at 1e-65: subnormal numbers slow exp and LAPACK fiftyfold."""


class Kernel(ABC):
    """A covariance function. Kernels are immutable, and combine with `+` and `*`."""

    @abstractmethod
    def leaves(self) -> Iterator["Elementary"]:
        """Yield the elementary kernels from left to right."""

    @abstractmethod
    def with_leaves(self, leaves: Iterator["Elementary"]) -> "Kernel":
        """Return the same expression with its elementary kernels replaced in order."""

    @abstractmethod
    def expand(self, start: int = 0) -> list["Monomial"]:
        """Multiply out into a sum of products of leaves, numbered from `start`."""

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum((*_operands(self, Sum), *_operands(other, Sum)))

    def __mul__(self, other: "Kernel") -> "Product":
        return Product((*_operands(self, Product), *_operands(other, Product)))

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Monomial:
    """A product of the leaves numbered `factors`, scaled by the amplitude of leaf `owner`."""

    owner: int
    factors: tuple[int, ...]


@dataclass(frozen=True)
class Implied:
    """Numbers to report, one for each of `levels`, that `of` works out from (..., size) values."""

    name: str
    meaning: str
    levels: tuple[str, ...]
    of: Callable[[Array], Array]


@dataclass(frozen=True, repr=False)
class Elementary(Kernel):
    """A kernel that is not a sum or a product: amplitude² times a correlation.

    A subclass is a frozen dataclass with a field for each name in `shape`. Its methods receive
    those parameters as one flat array, `values`, in that order.

    Parameters
    ----------
    columns
        A column name or a list of them. By default, every input column.
    name
        The prefix of this kernel's parameters, and the name of its component.
    amplitude
        The prior sd of the function, in the response's unit.
    """

    columns: str | Sequence[str] | None = None
    _: KW_ONLY
    name: str | None = None
    amplitude: Setting = None

    registry: ClassVar[dict[str, type["Elementary"]]] = {}
    shape: ClassVar[tuple[str, ...]] = ()
    """The parameters besides the amplitude."""
    in_column_units: ClassVar[tuple[str, ...]] = ()
    """Those of them that are measured along a column."""
    signed: ClassVar[tuple[str, ...]] = ()
    """Those of them that may be negative. The subclass checks their settings."""
    roles: ClassVar[dict[str, tuple[Role, str]]] = {
        "lengthscale": (Role.LENGTHSCALE, "distance over which the term changes"),
        "period": (Role.PERIOD, "length of one cycle"),
    }
    """What each of them does, and what it means. Any other is only a `Role.SHAPE`."""
    smoothness: ClassVar[float] = np.inf
    """How many derivatives the function has."""
    one_column: ClassVar[bool] = False
    takes_labels: ClassVar[bool] = False
    is_stationary: ClassVar[bool] = True
    """Whether it depends only on differences, so that on a grid many pairs are alike."""
    separates: ClassVar[bool] = False
    """Whether the correlation is one for the same label, and otherwise zero."""
    formula: ClassVar[str]
    """The correlation, as plain text."""
    meaning: ClassVar[str]
    """What such a function looks like, as words that column names can follow."""

    def __init_subclass__(cls) -> None:
        Elementary.registry[cls.__name__] = cls

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if self.columns is not None:
            object.__setattr__(self, "columns", column_names(self.columns, f"{kind}'s columns"))
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"{kind}'s name must be some text, not {self.name!r}.")
        for parameter in (name for name in ("amplitude", *self.shape) if name not in self.signed):
            for setting in self.settings(parameter):
                check_setting(setting, f"{kind}'s {parameter}")
            if isinstance(getattr(self, parameter), tuple) and not self.per_column(parameter):
                raise InputError(f"This {kind} has a single {parameter}. Give one, not a list.")

    def __repr__(self) -> str:
        columns = list(self.columns or ())
        shown = [repr(columns[0] if len(columns) == 1 else columns)] if columns else []
        given = [f for f in fields(self)[1:] if getattr(self, f.name) != f.default]
        shown += [f"{f.name}={getattr(self, f.name)!r}" for f in given]
        return f"{type(self).__name__}({', '.join(shown)})"

    def settings(self, parameter: str) -> tuple[Any, ...]:
        """Return a parameter's prior or value, as a tuple with an entry for each element."""
        setting = getattr(self, parameter)
        return setting if isinstance(setting, tuple) else (setting,)

    def per_column(self, parameter: str) -> bool:
        """Say whether `parameter` may have several elements, such as one for each column."""
        return False

    def elements(self, parameter: str, columns: Sequence[Column]) -> tuple[str, ...]:
        """Return names for those elements, if the columns' own will not do."""
        return ()

    def reported_as(self, parameter: str) -> str:
        """Return what a parameter is called in the posterior."""
        return parameter

    def implied(self, columns: Sequence[Column]) -> list[Implied]:
        """Return what else to report, which follows from the parameters."""
        return []

    def as_seen(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Describe the columns as the parameters in `in_column_units` measure them."""
        return tuple(columns)

    def with_data(self, columns: Sequence[Column], points: Array, z: Array) -> Self:
        """Fill in the priors that follow `z`, the response less its mean, at the rows `points`."""
        return self

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        """Fill in a default prior for each shape parameter that was left out."""
        return self

    @property
    def warps(self) -> tuple[WarpSetting, ...]:
        """How each column is warped. The methods below receive columns that already are."""
        return (False,) * len(self.columns or ())

    @property
    def longitudes(self) -> tuple[str, ...]:
        """The columns that are the same every 360 degrees."""
        return ()

    @property
    def separation_key(self) -> Hashable:
        """Equal for kernels whose `separation` is the same function."""
        return type(self).separation

    @property
    def exponential(self) -> tuple[float, float, float] | None:
        """(p, b, c) if the correlation is (1 + b·u + c·u²) exp(−u), which can be compiled.

        Here u is a Euclidean distance to the power p, with each column scaled as `scale_of` says.
        """
        return None

    def scale_of(self, column: int) -> tuple[int, float]:
        """Return i and m such that u measures a column in units of values[i] / m."""
        raise NotImplementedError

    def companions(self) -> dict[str, "Elementary"]:
        """Return kernels without parameters that add to this one, by their amplitudes' fields."""
        return {}

    @abstractmethod
    def separation(self, a: Array, b: Array, columns: Sequence[Column]) -> Array:
        """Describe pairs of points without reference to any parameter.

        `a` and `b` have shape (columns, ...) and broadcast. The result is (features, ...).
        """

    @abstractmethod
    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        """Return k / amplitude² for a (features, pairs) separation, and its pullback."""

    def has_basis(self, columns: Sequence[Column]) -> bool:
        """Say whether the correlation is Σ sd² φ(a) φ(b) over a modest number of functions φ."""
        return False

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        """Return those sds, or raise `np.linalg.LinAlgError` if `values` would need too many.

        An endless series may leave out variances below `visible`, which the data cannot show.
        """
        raise NotImplementedError

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        """Return the first `count` functions at `a`, (..., count), differentiated `along` columns.

        They do not depend on a parameter that `only_rescales` them.
        """
        raise NotImplementedError

    def only_rescales(self, parameter: str) -> bool:
        """Say whether a parameter changes the basis functions' sds, and not their form."""
        return parameter not in self.in_column_units

    def state_levels(self, columns: Sequence[Column]) -> int:
        """Return the size of the state of `state_process`, or zero if there is no such form."""
        return 0

    def state_process(self, values: Array) -> Markov:
        """Return the Markov process along the one column that has this correlation."""
        raise NotImplementedError

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        """Place the points `a` (columns, m) so that near ones are correlated, as (features, m).

        The Vecchia solver finds neighbours by this. A distance of one should be a lengthscale.
        """
        return np.array([(x - c.low) / (c.span or 1) for x, c in zip(a, columns, strict=True)])

    def detail(self, values: Array, column: int) -> Array:
        """Return the size of the finest features along a column, for each row of `values`."""
        return np.full(len(values), np.inf)

    def jumps(self, values: Array) -> Array:
        """Return where along its one column the function jumps, for the rows of `values`."""
        return np.empty(0)

    def slopes(
        self,
        a: Array,
        b: Array,
        columns: Sequence[Column],
        values: Array,
        left: tuple[int, ...],
        right: tuple[int, ...],
    ) -> Array:
        """Differentiate the correlation along the columns `left` of `a` and `right` of `b`."""
        raise InputError(f"{type(self).__name__} has no slope. Take that of another component.")

    def leaves(self) -> Iterator["Elementary"]:
        yield self

    def with_leaves(self, leaves: Iterator["Elementary"]) -> Kernel:
        return next(leaves)

    def expand(self, start: int = 0) -> list[Monomial]:
        return [Monomial(start, (start,))]


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    parts: tuple[Kernel, ...]

    def leaves(self) -> Iterator[Elementary]:
        for part in self.parts:
            yield from part.leaves()

    def with_leaves(self, leaves: Iterator[Elementary]) -> Kernel:
        return type(self)(tuple(part.with_leaves(leaves) for part in self.parts))

    def _expand_parts(self, start: int) -> Iterator[list[Monomial]]:
        for part in self.parts:
            yield part.expand(start)
            start += len(list(part.leaves()))


@dataclass(frozen=True, repr=False)
class Sum(_Combination):
    """Independent functions added together."""

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def expand(self, start: int = 0) -> list[Monomial]:
        return [monomial for part in self._expand_parts(start) for monomial in part]


@dataclass(frozen=True, repr=False)
class Product(_Combination):
    """Kernels multiplied together. The first factor, or the one sum, holds the amplitude."""

    def __post_init__(self) -> None:
        if sum(isinstance(part, Sum) for part in self.parts) > 1:
            raise InputError(
                "A product of two sums has amplitudes that cannot be told apart. "
                "Multiply it out and keep the terms you need."
            )
        for place, part in enumerate(self.parts):
            if (
                place != self._scaled
                and isinstance(part, Elementary)
                and part.amplitude is not None
            ):
                raise InputError(
                    f"The amplitude of {part!r} is redundant: in a product, only the first factor "
                    "(or the terms of a sum) has one. Move it there."
                )

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, Sum) else repr(p) for p in self.parts)

    @property
    def _scaled(self) -> int:
        return next((i for i, part in enumerate(self.parts) if isinstance(part, Sum)), 0)

    def expand(self, start: int = 0) -> list[Monomial]:
        parts = list(self._expand_parts(start))
        before = [part[0].owner for part in parts[: self._scaled]]
        after = [part[0].owner for part in parts[self._scaled + 1 :]]
        return [Monomial(m.owner, (*before, *m.factors, *after)) for m in parts[self._scaled]]


def _operands(kernel: object, operation: type[_Combination]) -> tuple[Kernel, ...]:
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"A kernel combines only with another kernel, not {kernel!r}. "
            "To scale one, set its amplitude."
        )
    return kernel.parts if isinstance(kernel, operation) else (kernel,)


def column_names(columns: Any, what: str) -> tuple[str, ...]:
    """Return one name, or a collection of distinct names, as a tuple."""
    if isinstance(columns, Mapping):
        raise InputError(
            f"{what} must be a list of names, such as {list(columns)}. A dict's values would go "
            "unused."
        )
    names = tuple(columns) if np.iterable(columns) and not isinstance(columns, str) else (columns,)
    if not names or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
        raise InputError(
            f"{what} must be a column name or a list of distinct names, not {columns!r}. "
            "An array's columns are called 'x0', 'x1' and so on."
        )
    return tuple(map(str, names))
