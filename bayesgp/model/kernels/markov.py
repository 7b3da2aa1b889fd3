"""The processes that a kernel can give the state-space solver. Each ends its state with f."""

import math
from dataclasses import dataclass

import numpy as np

from bayesgp.arrays import Array

_FORGOTTEN = 40.0
"""exp(−x) is lost beside one from here on."""


@dataclass(frozen=True)
class Cascade:
    """White noise through one to three exponential filters in a row, which forget at one `rate`."""

    levels: int
    rate: float
    variance: float = 1.0

    def derivative(self, order: int) -> list[float]:
        """Return the weights that read a derivative of f off the state."""
        # A level's derivative is the rate times (the level before − itself).
        backs = range(self.levels - 1, -1, -1)
        return [(-self.rate) ** order * (-1) ** back * math.comb(order, back) for back in backs]


@dataclass(frozen=True)
class Damped:
    """f″ + 2γ f′ + ω² f = white noise, for γ = `damping` and ω = `frequency`.

    Its state is (f′/ω, f), and both entries have the same `variance`.
    """

    damping: float
    frequency: float
    variance: float = 1.0

    levels = 2

    def derivative(self, order: int) -> list[float]:
        """Return the weights that read f, or its slope, off the state."""
        return [self.frequency, 0.0] if order else [0.0, 1.0]

    @property
    def swings(self) -> bool:
        """Whether it is underdamped."""
        return self.frequency > self.damping

    @property
    def split(self) -> float:
        """√|γ² − ω²|: the frequency if it swings, or else half the difference of its two rates."""
        gap = math.sqrt(abs(self.damping - self.frequency)) * math.sqrt(
            self.damping + self.frequency
        )
        return max(gap, 1e-20 * self.frequency)

    @property
    def slowest(self) -> float:
        """The rate at which it forgets in the end."""
        if self.swings:
            return self.damping
        return self.frequency * (self.frequency / (self.damping + self.split))

    def within_memory(self, gaps: Array) -> Array:
        """Shorten the gaps after which nothing is remembered, endless ones among them."""
        return np.minimum(gaps, _FORGOTTEN / max(self.slowest, 1e-300))

    def motion(self, t: Array) -> tuple[Array, Array, Array]:
        """Return exp(−slowest·t) − 1, e·cosh(δt) and e·sinh(δt)/δ, for times `within_memory`.

        Here e = exp(−γt) and δ² = γ² − ω². The last is the response to a kick, and the correlation
        is the second plus γ times the last. None of them cancels, however the process is damped.
        """
        # In place, because fresh arrays would cost more than the arithmetic.
        faded, even, kick = np.empty((3, *t.shape))
        np.expm1(np.multiply(t, -self.slowest, out=faded), out=faded)
        if self.swings:
            # NumPy vectorises tan but not sin, and one tangent gives both the sine and the cosine.
            np.tan(np.multiply(t, self.split / 2, out=kick), out=kick)
            scale = (1 + faded) / (1 + np.square(kick, out=even))
            np.subtract(1, even, out=even)
            even *= scale
            kick *= scale
            kick *= 2 / self.split
        else:
            np.maximum(np.multiply(t, -2 * self.split, out=kick), -_FORGOTTEN, out=kick)
            np.expm1(kick, out=kick)
            kick *= np.add(faded, 1, out=even)
            kick *= 0.5
            even += kick
            kick *= -1 / self.split
        return faded, even, kick


type Markov = Cascade | Damped
