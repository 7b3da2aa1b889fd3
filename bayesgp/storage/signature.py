"""A mean function is never saved. Its values at some points are, and by those it is known again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.function import Function
from bayesgp.model.signal import Signal, SignalAt
from bayesgp.model.signal_setup import usual_values

type Code = Callable[..., Any] | Function
type Codes = Code | Sequence[Code] | None

_TRIALS = 3
_REACHES = (0.0, -0.37, 0.37, -1.9, 1.9)
"""How far the training rows are moved, in spans, so that forecasts are compared too."""
_MOVED_ROWS = 12


def signature(signal: Signal) -> dict[str, Any]:
    """Return some values of the parameters, and the signal's own at each."""
    thetas = [list(signal.typical), *usual_values(signal.settings, _TRIALS)[1:].tolist()]
    values = [[_values(at, theta) for at in _probes(signal)] for theta in thetas]
    return {"thetas": thetas, "values": values}


def _probes(signal: Signal) -> list[SignalAt]:
    points = np.array(signal.probes)
    spans = np.array([0 if column.levels else column.span for column in signal.columns])
    few = points[:: 1 + len(points) // _MOVED_ROWS]
    return [SignalAt(signal, few + reach * spans if reach else points) for reach in _REACHES]


def _values(at: SignalAt, theta: Sequence[float]) -> list[float] | None:
    try:
        return list(at(np.array(theta)).tolist())
    except InputError:  # It need not be defined beyond the data.
        return None


def require_same(signal: Signal, saved: dict[str, Any]) -> None:
    """Refuse a signal that does not give the `saved` values."""
    for theta, own in zip(saved["thetas"], saved["values"], strict=True):
        for at, values in zip(_probes(signal), own, strict=True):
            if values is not None and not _agree(_values(at, theta), np.array(values)):
                raise InputError(
                    f"The function {signal.name} is not the one that was fitted: it gives other "
                    "values for the same inputs and parameters. Pass the original, or fit again."
                )


def _agree(found: list[float] | None, saved: Array) -> bool:
    rounding = 1e-6 * np.ptp(saved) + 1e-10 * np.abs(saved).max()
    return found is not None and bool(np.abs(found - saved).max() <= rounding)


def supplied(codes: Codes, names: Sequence[str]) -> list[Callable[..., Any]]:
    """Return the user's callables, if there is one for each of the saved functions' `names`."""
    given = [] if codes is None else list(codes) if isinstance(codes, list | tuple) else [codes]
    if given and not names:
        raise InputError("This fit has no mean function, so leave out `function`.")
    if len(given) != len(names):
        shown = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
        raise InputError(
            f"This fit has a mean function, and a file holds no code. Pass it again, as in "
            f"bg.load(path, function={shown}), or on the command line with --model."
        )
    callables: list[Any] = [c.function if isinstance(c, Function) else c for c in given]
    return callables
