"""What the default model can gain, how each gain is written, and what it is called in the notes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import reduce
from operator import add, mul

from bayesgp.model.families import Bernoulli, Family, NegativeBinomial, Normal, Poisson, StudentT
from bayesgp.model.kernels import (
    Elementary,
    Group,
    Kernel,
    Linear,
    Matern32,
    Matern52,
    Periodic,
    Trend,
)
from bayesgp.model.mean import MEAN
from bayesgp.model.noise import Noise
from bayesgp.model.priors import Prior, between
from bayesgp.model.specification import Specification

_MOST_CURVED = 2
"""With more numeric columns than this, labels differ by planes and not by curves."""
_DRIFTING_HARMONICS = 6


class Gain(Enum):
    """A kind of part, with its words and its price: the log odds against it before any data.

    A negative price keeps a part unless the evidence is against it, so that doubt about it stays
    in the intervals. A high one is for a part that was picked from many, or is slow to sample.
    """

    LABEL = "{0} as labels, not as a quantity", 3.0
    NESTED_LABEL = "{0} as labels, since it numbers groups of other labels", -3.0
    TREND = "a trend along {0}", -0.5
    CALENDAR = "a cycle each {name}", -1.0
    CYCLE = "a cycle of {period:.4g} along {0}", 4.0
    DRIFT = "a change in the {name}'s pattern over time", -1.0
    SHORT = "a short-term part", 2.5
    LINE = "straight-line effects of the other columns", 0.0
    DECADES = "a warp of {0}, which spans decades", -2.0
    WARP = "a warp of {0}", 0.5
    OWN = "a term in {0} alone", 0.5
    CURVES = "a curve for each {all}", -1.0
    FAN = "a slope for each {all}, from the start", 0.0
    CELLS = "a shift for each {all}", 0.0
    BOXCOX = "a Box–Cox transform", 2.0
    GROWTH = "a Box–Cox transform, so that changes may be in proportion to the level", -2.0
    POISSON = "Poisson counts", -2.0
    OVERDISPERSED = "negative binomial counts", -1.0
    YES_OR_NO = "a Bernoulli response", 0.0
    OUTLIERS = "Student-t noise, for outliers", 6.0
    UNEVEN = "noise that changes with {0}", 5.0

    def __init__(self, words: str, price: float) -> None:
        self.words, self.price = words, price


_FAMILIES: dict[Gain, Family] = {
    Gain.BOXCOX: Normal(transform="boxcox"),
    # A power near zero would let a short run of growth explode in the forecast.
    Gain.GROWTH: Normal(transform="boxcox", power=between(0.08, 1)),
    Gain.POISSON: Poisson(),
    Gain.OVERDISPERSED: NegativeBinomial(),
    Gain.YES_OR_NO: Bernoulli(),
    Gain.OUTLIERS: StudentT(),
}


@dataclass(frozen=True)
class Cycle:
    """A period that is known to within the ratio `doubt`, and the harmonics that data can show.

    `price` adds to that of its kind.
    """

    name: str
    period: float
    harmonics: int
    doubt: float = 1.0
    price: float = 0.0


@dataclass(frozen=True)
class Part:
    """One thing that the plain model lacks.

    Its `size`, if it has one, is the bend that a warp leans to, or a term's lengthscale as a share
    of its column's width.
    """

    gain: Gain
    columns: tuple[str, ...] = ()
    cycle: Cycle | None = None
    size: float = 0.0

    @property
    def price(self) -> float:
        """The log odds against it before any data."""
        own = self.cycle.price if self.cycle and self.gain is Gain.CYCLE else 0.0
        return self.gain.price + own

    @property
    def words(self) -> str:
        """What it is."""
        names = [repr(name) for name in self.columns]
        cycle = vars(self.cycle) if self.cycle else {}
        return self.gain.words.format(*names, all=" and ".join(names), **cycle)


type Parts = frozenset[Part]


def of_kind(parts: Parts, *gains: Gain) -> list[Part]:
    """Return some of the parts, in an order that depends only on what they are."""

    def key(part: Part) -> tuple[int, tuple[str, ...], float]:
        return list(Gain).index(part.gain), part.columns, -part.cycle.period if part.cycle else 0

    return sorted((part for part in parts if part.gain in gains), key=key)


def in_words(parts: Parts) -> str:
    """List some parts. Those that are the same but for their column are said once."""
    phrases = []
    for gain in Gain:
        alike = of_kind(parts, gain)
        if len(alike) > 1 and gain in (Gain.DECADES, Gain.WARP, Gain.OWN):
            names = ", ".join(repr(part.columns[0]) for part in alike)
            phrases.append(gain.words.format(f"each of {names}"))
        else:
            phrases += [part.words for part in alike]
    return "; ".join(phrases)


def families(parts: Parts) -> list[Part]:
    """Return the part that sets the family, as a list of none or one."""
    return of_kind(parts, *_FAMILIES)


@dataclass(frozen=True)
class Recipe:
    """Writes the plain model on some `numbers` and `labels`, with parts added.

    `widths` are those that the numbers fill, and `step` is the spacing of a series.
    """

    asked: Specification
    numbers: tuple[str, ...]
    labels: tuple[str, ...]
    widths: Mapping[str, float]
    step: float

    def columns(self, parts: Parts) -> tuple[list[str], list[str]]:
        """Return the numbers and the labels, once `parts` have moved some across."""
        moved = [part.columns[0] for part in of_kind(parts, Gain.LABEL, Gain.NESTED_LABEL)]
        return [name for name in self.numbers if name not in moved], [*self.labels, *moved]

    def write(self, parts: Parts) -> Specification:
        """Return the model as a user would write it."""
        family = next((_FAMILIES[part.gain] for part in families(parts)), self.asked.family)
        uneven = [part.columns[0] for part in of_kind(parts, Gain.UNEVEN)]
        noise = Noise(varies_with=uneven) if uneven else self.asked.noise
        kernel = reduce(add, [*self._series(parts), *self._surface(parts), *self._groups(parts)])
        return replace(self.asked, kernel=_named_apart(kernel), family=family, noise=noise)

    def _series(self, parts: Parts) -> Iterator[Kernel]:
        for part in of_kind(parts, Gain.TREND):
            yield Trend(part.columns, name="trend")
        for part in of_kind(parts, Gain.CALENDAR, Gain.CYCLE):
            yield from _season(part, drifts=replace(part, gain=Gain.DRIFT) in parts)
        for part in of_kind(parts, Gain.SHORT):
            yield Matern32(part.columns, name="short", lengthscale=_range(self.step, 1, 30))

    def _surface(self, parts: Parts) -> Iterator[Kernel]:
        numbers, _ = self.columns(parts)
        timed = [part.columns[0] for part in of_kind(parts, Gain.TREND)]
        if of_kind(parts, Gain.LINE):
            yield Linear([name for name in numbers if name not in timed])
        elif numbers and numbers != timed:
            yield _smooth(numbers, parts)
        for part in of_kind(parts, Gain.OWN):
            (name,), width = part.columns, self.widths[part.columns[0]]
            reach = _short(width * part.size) if part.size else _range(width, 1 / 20, 3)
            yield replace(_smooth([name], parts, name), lengthscale=reach)

    def _groups(self, parts: Parts) -> Iterator[Kernel]:
        numbers, labels = self.columns(parts)
        for name in labels:
            yield Group(name, name=f"{name}_group" if name == MEAN else name)
        for part in of_kind(parts, Gain.CELLS, Gain.FAN, Gain.CURVES):
            name = "_".join(part.columns)
            if part.gain is Gain.CELLS:
                first: Kernel = Group(part.columns[0], name=name)
            elif part.gain is Gain.FAN:
                first = Linear(numbers, name=f"{name}_slope", origin="start")
            elif len(numbers) <= _MOST_CURVED:
                first = _smooth(numbers, parts, f"{name}_curve")
            else:
                first = Linear(numbers, name=f"{name}_slopes")
            others = part.columns[1:] if part.gain is Gain.CELLS else part.columns
            # With every other kernel named, the joint one keeps the plain model's names.
            yield reduce(mul, (Group(label, name=f"each_{label}") for label in others), first)


def _smooth(columns: list[str], parts: Parts, name: str | None = None) -> Matern52:
    chosen = {part.columns[0]: _bend(part) for part in of_kind(parts, Gain.DECADES, Gain.WARP)}
    warps = [chosen.get(column, False) for column in columns]
    return Matern52(columns, name=name, warp=warps if len(set(warps)) > 1 else warps[0])


def _bend(part: Part) -> Prior | bool:
    """Lean towards the bend that evens out a column's values, and still allow none."""
    if not part.size:
        return True
    return Prior("Normal", mu=round(0.7 * part.size, 1), sigma=round(max(1.5, part.size / 3), 1))


def _season(part: Part, *, drifts: bool) -> Iterator[Kernel]:
    """Yield a cycle. Only its first few harmonics drift, since each of those costs four states."""
    cycle = part.cycle
    assert cycle is not None
    period = _range(cycle.period, 1 / cycle.doubt, cycle.doubt) if cycle.doubt > 1 else cycle.period
    harmonics = cycle.harmonics
    pattern = Periodic(part.columns, name=cycle.name, period=period, harmonics=harmonics)
    slowly = Matern32(
        part.columns, name=f"{cycle.name}_drift", lengthscale=_range(cycle.period, 3, 300)
    )
    if not drifts:
        yield pattern
    elif harmonics <= _DRIFTING_HARMONICS or cycle.doubt > 1:
        yield replace(pattern, harmonics=min(harmonics, _DRIFTING_HARMONICS)) * slowly
    else:
        yield pattern
        yield replace(pattern, name=f"{cycle.name}_change", harmonics=3) * slowly


def _range(unit: float, low: float, high: float) -> Prior:
    """Return a prior whose ends have few enough digits for its `repr` to show them."""
    return between(_short(unit * low), _short(unit * high))


def _short(value: float) -> float:
    return float(f"{value:.9g}")


def _named_apart(kernel: Kernel) -> Kernel:
    """Number a name that is already taken. Columns can be called anything, even "trend"."""
    taken = {MEAN}

    def renamed(leaf: Elementary) -> Elementary:
        if leaf.name is None:
            return leaf
        choices = (f"{leaf.name}_{count}" if count > 1 else leaf.name for count in range(1, 999))
        taken.add(name := next(choice for choice in choices if choice not in taken))
        return replace(leaf, name=name)

    return kernel.with_leaves(map(renamed, kernel.leaves()))
