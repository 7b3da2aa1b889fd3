"""What a fit has computed so far, such as its checks, in a form that a file can hold.

It is JSON, in which an array is a span of one long vector. Only listed classes are rebuilt.
"""

import json
import math
from collections.abc import Hashable
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from bayesgp import __version__
from bayesgp.arrays import Array
from bayesgp.checks.findings import Diagnosis, Finding
from bayesgp.checks.scores import LeaveOneOut, Scores
from bayesgp.posterior.selection import Selection

_SAVED = (
    *("draws needed", "selection", "importance"),
    *("loo", "rough loo", "spread", "backtest", "no backtest", "diagnosis"),
)
"""The first words of the keys in `Posterior.memo` that are worth saving."""
_CLASSES = {each.__name__: each for each in (Diagnosis, Finding, LeaveOneOut, Scores, Selection)}
_CONTAINERS = {"tuple": tuple, "list": list, "dict": dict}
_TYPES = {"b": bool, "i": np.intp, "f": float}


def as_group(memo: dict[Hashable, Any]) -> xr.Dataset | None:
    """Return the results that are worth saving, if there are any."""
    kept = {
        key: value
        for key, value in list(memo.items())
        if (key[0] if isinstance(key, tuple) else key) in _SAVED
    }
    if not kept:
        return None
    arrays: list[Array] = [np.zeros(1)]  # A netCDF dimension of length zero means something else.
    layout = json.dumps(_encoded(kept, arrays))
    attributes = {"bayesgp": __version__, "layout": layout}
    return xr.Dataset({"numbers": ("number", np.concatenate(arrays))}, attrs=attributes)


def from_group(group: xr.Dataset) -> dict[Hashable, Any]:
    """Return the results, or none if another release, whose checks may differ, computed them."""
    if group.attrs["bayesgp"] != __version__:
        return {}
    return dict(_decoded(json.loads(group.attrs["layout"]), group["numbers"].values))


def _encoded(value: Any, arrays: list[Array]) -> Any:
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        start = sum(map(len, arrays))
        arrays.append(value.astype(float).ravel())
        return ["array", value.dtype.kind, start, value.shape]
    if kind in _CLASSES:
        return [kind, *(_encoded(getattr(value, field.name), arrays) for field in fields(value))]
    if kind in _CONTAINERS:
        items = value.items() if isinstance(value, dict) else value
        return [kind, *(_encoded(item, arrays) for item in items)]
    return value.item() if isinstance(value, np.generic) else value


def _decoded(plain: Any, numbers: Array) -> Any:
    if not isinstance(plain, list):
        return plain
    kind, *parts = plain
    if kind == "array":
        letter, start, shape = parts
        return numbers[start : start + math.prod(shape)].astype(_TYPES[letter]).reshape(shape)
    parts = [_decoded(part, numbers) for part in parts]
    return _CLASSES[kind](*parts) if kind in _CLASSES else _CONTAINERS[kind](parts)
