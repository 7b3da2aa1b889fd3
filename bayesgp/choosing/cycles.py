"""The cycles that a series could show: the calendar's, and the clearest other one."""

import math
from dataclasses import replace

import numpy as np

from bayesgp.arrays import Array
from bayesgp.choosing.parts import Cycle
from bayesgp.data.periodogram import periodogram
from bayesgp.data.spacing import Spacing

CALENDAR = {"year": 365.25, "week": 7.0, "day": 1.0}
_FEWEST_CALENDAR_CYCLES, _FEWEST_OTHER_CYCLES = 1.5, 3.0
_MOST_HARMONICS = 12
_LONGEST_WHOLE_PERIOD = 200
_USUAL_STEPS = (4, 7, 12, 24, 52)
"""The calendar's cycles, as a series shows them whose times are only numbered."""
_CHANCE = 24.0
"""A cycle's price is this over its number of repeats: a few booms and slumps soon look regular."""
_CLEAR = 3.0
"""The log likelihood that a pattern must gain, beyond what searching so many periods would."""


def calendar_cycles(spacing: Spacing) -> list[Cycle]:
    """Return the calendar's cycles that are long enough for the spacing and fit in the span."""
    column, cycles = spacing.column, []
    for name, period in CALENDAR.items() if column.kind == "date" else ():
        harmonics = _harmonics(period, spacing)
        if harmonics and column.span + spacing.step >= _FEWEST_CALENDAR_CYCLES * period:
            most = _MOST_HARMONICS if name == "year" else harmonics
            cycles.append(Cycle(name, period, min(harmonics, most)))
    return cycles


def other_cycles(spacing: Spacing, t: Array, z: Array, known: list[Cycle]) -> list[Cycle]:
    """Return the best whole number of steps and the best other period, where they are clear.

    Each is sought in the changes from one time to the next, which a trend does not swamp.
    """
    t, places, counts = np.unique(t, return_inverse=True, return_counts=True)
    z = np.bincount(places, z) / counts
    changes = _without(known, t[1:], np.diff(z))
    found = [_whole_period(spacing, t[1:], changes)] if spacing.is_regular else []
    found += [_any_period(spacing, t[1:], changes), _any_period(spacing, t, _without(known, t, z))]
    cycles: list[Cycle] = []
    for cycle in filter(None, found):
        taken = [*known, *(replace(other, harmonics=1) for other in cycles)]
        if not any(_is_harmonic(cycle, other) for other in taken):
            cycles.append(cycle)
    return cycles


def _harmonics(period: float, spacing: Spacing) -> int:
    return int(period / spacing.step / 2 + 0.05)


def _is_harmonic(cycle: Cycle, other: Cycle) -> bool:
    ratio = other.period / cycle.period
    doubt = 4 * math.log(max(cycle.doubt, other.doubt, 1.005))
    return 1 <= round(ratio) <= other.harmonics and abs(math.log(ratio / round(ratio))) < doubt


def _without(cycles: list[Cycle], t: Array, z: Array) -> Array:
    rates = [2 * np.pi * j / c.period for c in cycles for j in range(1, 1 + min(c.harmonics, 24))]
    design = np.exp(1j * np.outer(t - t[0], [0.0, *rates])).view(float)
    return np.asarray(z - design @ np.linalg.lstsq(design, z, rcond=1e-3)[0])


def _whole_period(spacing: Spacing, t: Array, changes: Array) -> Cycle | None:
    """Fold the changes at each number of steps, and judge the gain by Schwarz's criterion."""
    steps, n, total = np.round(spacing.positions(t)).astype(int), len(t), changes @ changes
    longest = int(min(np.ptp(steps) / 2, n / 2, _LONGEST_WHOLE_PERIOD))
    gains = {}
    for period in range(2, longest + 1) if total else ():
        sums, counts = (np.bincount(steps % period, weights) for weights in (changes, None))
        explained = min(float(np.sum(sums**2 / np.maximum(counts, 1)) / total), 1 - 1e-9)
        charge = (period - 1) / 2 * math.log(1 + n / period)
        gains[period] = -(n - period) / 2 * math.log1p(-explained) - charge
    if not gains or gains[best := max(gains, key=gains.__getitem__)] < _CLEAR:
        return None
    is_usual = best in _USUAL_STEPS and spacing.column.kind != "date"
    price = -_CLEAR if is_usual else _CHANCE * best / np.ptp(steps)
    length = float(f"{best * spacing.step:.10g}")
    return Cycle("cycle", length, min(best // 2, _MOST_HARMONICS), price=float(price))


def _any_period(spacing: Spacing, t: Array, z: Array) -> Cycle | None:
    span = float(np.ptp(t))
    peaks, _ = periodogram(t, z, spacing.step, 0.5 / spacing.step)
    cycles = peaks.frequencies * span
    usable = (cycles >= _FEWEST_OTHER_CYCLES) & (peaks.frequencies <= 0.45 / spacing.step)
    gains = np.where(usable, peaks.gains, 0)
    if not len(gains) or gains.max() < _CLEAR + math.log(len(t)):
        return None
    period = float(1 / peaks.frequencies[gains.argmax()])
    repeats = float(cycles[gains.argmax()])
    return Cycle(
        "cycle", period, min(_harmonics(period, spacing), 4), 1 + 0.5 / repeats, _CHANCE / repeats
    )
