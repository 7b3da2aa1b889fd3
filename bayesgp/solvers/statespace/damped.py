"""A and Q of a damped oscillator over each gap, to full precision however it is damped."""

from typing import Any

from bayesgp.arrays import Array
from bayesgp.model.kernels.markov import Damped
from bayesgp.solvers.compiled import compiled

ROWS = 6
"""With v = f′/ω, a table's rows are A's fv, ff and vv, and then Q's vv, fv and ff."""

_SHORT = 0.25
"""Up to this gap, in units of the fastest rate, f's share of Q is a series."""
_TERMS = 14


def fill_table(process: Damped, gaps: Array, table: Array) -> None:
    """Write A, and Q for a variance of one. A's vf is minus its fv."""
    t = process.within_memory(gaps)
    fastest = process.frequency if process.swings else process.damping + process.split
    rates = process.damping, process.frequency, process.split, process.slowest, fastest
    series = _series(process.damping / fastest, (process.frequency / fastest) ** 2)
    _fill(t, *process.motion(t), rates, series, table)


def _series(g: float, w2: float) -> tuple[float, ...]:
    """Return the series of f's share of Q, highest power first, given γ and ω² in the fastest rate.

    That share is 4γω² ∫ kick². With y = kick², y‴ + 6γy″ + (8γ² + 4ω²)y′ + 8γω²y = 0.
    """
    older, old, latest, factorial, terms = 0.0, 0.0, 8 * g * w2, 6.0, []
    for order in range(_TERMS):
        terms.append(float(latest / factorial))
        following = -6 * g * latest - (8 * g * g + 4 * w2) * old - 8 * g * w2 * older
        older, old, latest, factorial = old, latest, following, factorial * (order + 4)
    return tuple(reversed(terms))  # A tuple stays in registers, so its loop is vectorised.


@compiled(error_model="numpy", fastmath={"contract", "nnan", "nsz"}, _nrt=False)
def _fill(t: Any, faded: Any, even: Any, kick: Any, rates: Any, series: Any, table: Any) -> None:
    damping, frequency, split, slow, fast = rates
    own = table[5]
    if fast > 4 * slow and damping > frequency:
        # The kick is a difference of two exponentials, so its square is three.
        scale = damping * (frequency / split) ** 2 / 2
        a, b, c = scale / slow, 2 * scale / damping, scale / fast
        for i in range(len(t)):
            first = -faded[i] * (2 + faded[i])
            second = first + 2 * split * kick[i] * (1 + faded[i])
            third = second + 2 * split * kick[i] * (even[i] - split * kick[i])
            own[i] = a * first - b * second + c * third
    else:
        excess = 2 * (damping - slow)
        for i in range(len(t)):
            lost = excess * kick[i] * (1 + faded[i]) - faded[i] * (2 + faded[i])
            own[i] = lost - 2 * damping * kick[i] * (even[i] + damping * kick[i])
    for i in range(len(t)):
        z, total = min(t[i] * fast, _SHORT), 0.0
        for coefficient in series:
            total = total * z + coefficient
        own[i] = total * z * z * z if z < _SHORT else own[i]
    for i in range(len(t)):
        table[0, i] = frequency * kick[i]
        table[1, i] = even[i] + damping * kick[i]
    for i in range(len(t)):
        table[2, i] = even[i] - damping * kick[i]
        table[3, i] = own[i] + 4 * damping * kick[i] * even[i]
        table[4, i] = 2 * damping * kick[i] * frequency * kick[i]
