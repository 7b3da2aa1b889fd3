"""The frequencies at which a series may repeat."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayesgp.arrays import Array

_OVERSAMPLING = 8
_BINS_A_CYCLE = 4
_HARMONICS = 3
_USUAL_CYCLES = 1 << 16
_MOST_CYCLES = 1 << 20
"""The second bounds the time and memory that a long series takes."""


@dataclass(frozen=True)
class Peaks:
    """Frequencies, and about how much log likelihood a pattern at each would gain."""

    frequencies: Array
    gains: Array


def periodogram(x: Array, y: Array, gap: float, highest: float) -> tuple[Peaks, Peaks]:
    """Return the peaks for a sinusoid, and for a pattern with harmonics, up to about `highest`.

    The points are binned finely so that an FFT does the work, even for a million of them.
    """
    x, y = _resolvable(x, y, gap)
    span = float(np.ptp(x))
    position = (x - x.min()) / span
    trend = np.polynomial.legendre.legvander(2 * position - 1, min(3, len(x) // 8))
    residual = y - trend @ np.linalg.lstsq(trend, y)[0]
    affordable = np.clip(span / gap, _USUAL_CYCLES, _MOST_CYCLES)
    bins = _BINS_A_CYCLE * int(np.clip(highest * span, 16, affordable))
    size = fft.next_fast_len(_OVERSAMPLING * bins + 1, real=True)
    binned = np.bincount(np.rint(position * bins).astype(int), residual)
    power = np.abs(fft.rfft(binned, size)[: size // _BINS_A_CYCLE]) ** 2
    single = 2 * power / (len(y) * (residual @ residual) or 1)
    summed = single.copy()
    for harmonic in range(2, _HARMONICS + 1):
        overtone = single[::harmonic]
        summed[: len(overtone)] += overtone

    def peaks(explained: Array) -> Peaks:
        middle = explained[1:-1]
        found = 1 + np.flatnonzero((middle > explained[:-2]) & (middle >= explained[2:]))
        # Sinusoids at uneven times are not orthogonal, so their shares can add to more than one.
        shares = explained[found] / max(1, explained.max() / 0.99)
        return Peaks(found * bins / (size * span), -len(y) / 2 * np.log1p(-shares))

    return peaks(single), peaks(summed)


def _resolvable(x: Array, y: Array, gap: float) -> tuple[Array, Array]:
    """Leave out what lies across a void too wide for the grid, keeping the side with more rows."""
    while np.ptp(x) > gap * _USUAL_CYCLES / 2:
        distinct = np.unique(x)
        widest = np.diff(distinct).argmax()
        below = x <= distinct[widest]
        kept = below if below.mean() > 0.5 else ~below
        if np.diff(distinct)[widest] < np.ptp(x) / 4 or not np.ptp(x[kept]):
            break
        x, y = x[kept], y[kept]
    return x, y
