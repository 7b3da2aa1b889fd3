"""A mean of the user's own, and the checked way to call it."""

import inspect
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.priors import Duration, Prior, as_number, is_duration

_WHAT_X_HOLDS = (
    "X[name] is a NumPy array, in which dates are days since 1970 and booleans are 0.0 and 1.0. "
)


class FunctionError(InputError, np.linalg.LinAlgError):
    """A mean function has no value at some parameters.

    A sampler rejects those as it does a covariance that cannot be factorised. Anywhere else this
    reaches the user.
    """


class Columns:
    """What a mean function gets as X. `X[name]` is a column, and `len(X)` the number of rows."""

    def __init__(self, columns: Sequence[Column], values: Array) -> None:
        self._rows = len(values)
        self._arrays = {c.name: decoded(c, x) for c, x in zip(columns, values.T, strict=True)}

    @property
    def names(self) -> list[str]:
        """The columns that have been read."""
        return list(self._arrays)

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[str]:
        raise InputError("A mean function must ask for each column by name, as in X['dose'].")

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise InputError(
                f"A mean function takes one column at a time, by name, not X[{name!r}]. An "
                "array's columns are X['x0'], X['x1'] and so on."
            )
        if name not in self._arrays:
            self._arrays[name] = self._missing(name)
        return self._arrays[name]

    def _missing(self, name: str) -> Any:
        raise InputError(
            f"The mean function reads X[{name!r}], which it did not read when the model was set "
            "up. Read every column that it may need at the top of the function."
        )


def decoded(column: Column, codes: Array) -> Any:
    """Return a column as a mean function sees it: numbers, days since 1970, or labels."""
    values: Any = np.array(codes)
    if column.kind == "label":
        require_seen(column, codes, "the mean function")
        labels = np.array(column.levels)
        whole = all(text.removeprefix("-").isdecimal() for text in column.levels)
        if whole and all(str(int(text)) == text for text in column.levels):
            labels = np.array(list(map(int, column.levels)))
        values = labels[codes.astype(np.intp)]
    values.flags.writeable = False  # It is used again in the next call.
    return values


def require_seen(column: Column, codes: Array, user: str) -> None:
    """Refuse a label that was not in the training data."""
    if codes.max(initial=0) >= len(column.levels):
        raise InputError(
            f"Column {column.name!r} has a label that was not in the training data, which {user} "
            f"knows nothing about. To predict new groups, use bg.Group({column.name!r}) instead."
        )


@dataclass(frozen=True, init=False, repr=False)
class Function:
    """A mean of your own, whose parameters are sampled along with the kernel's.

    Parameters
    ----------
    function
        `function(X, **parameters)` in NumPy. `X[name]` is a column: an array of numbers, of days
        since 1970, or of labels. It returns one value for each row, which depends on that row
        alone, on the scale of f.
    **parameters
        A number or a prior for each. A parameter takes whatever values its prior allows.

    Examples
    --------
    >>> def decay(X, height, time):
    ...     return height * np.exp(-X["t"] / time)
    >>> Function(decay, height=Prior("Normal", mu=0, sigma=5), time=3)
    Function(decay, height=Prior('Normal', mu=0, sigma=5), time=3)
    """

    function: Callable[..., Any]
    parameters: tuple[tuple[str, Prior | float], ...]

    def __init__(
        self, function: Callable[..., Any], **parameters: Prior | float | Duration
    ) -> None:
        if not callable(function):
            raise InputError(
                f"bg.Function needs a function(X, **parameters) first, not {function!r}."
            )
        object.__setattr__(self, "function", function)
        settings = tuple((name, _setting(name, value)) for name, value in parameters.items())
        object.__setattr__(self, "parameters", settings)
        try:
            inspect.signature(function).bind(None, **parameters)
        except TypeError as error:
            raise InputError(
                f"Cannot call {self.name}({', '.join(['X', *parameters])}): {error}. It must take "
                "X first, and bg.Function needs a prior or a number for each other argument."
            ) from error
        except ValueError:  # Compiled code may have no signature. Its first call will tell.
            pass

    def __repr__(self) -> str:
        settings = "".join(f", {name}={setting!r}" for name, setting in self.parameters)
        return f"Function({self.name}{settings})"

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # Unlike pickle, it takes lambdas and the functions of a notebook.

        return _unpickled, (cloudpickle.dumps(self.function), dict(self.parameters))

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @property
    def name(self) -> str:
        """What the Python function is called."""
        return str(getattr(self.function, "__name__", "function"))

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        return {name: value for name, value in self.parameters if not isinstance(value, Prior)}

    def evaluate(self, X: Columns, values: Array) -> Array:
        """Call it with a value for each parameter, and check what it returns."""
        pairs = zip(self.parameters, values, strict=True)
        keywords = {name: value for (name, _), value in pairs} | self._fixed
        try:
            result = self.function(X, **keywords)
        except InputError:
            raise
        except Exception as error:
            is_misuse = isinstance(error, AttributeError | TypeError)
            hint = _WHAT_X_HOLDS * is_misuse
            raise FunctionError(
                f"The mean function {self._call(keywords)} raised {type(error).__name__}: {error}. "
                f"{hint}Mend the function, or keep the priors to where it is defined."
            ) from error
        array = np.asarray(result)
        if array.dtype.kind not in "fiub" or array.shape != (len(X),):
            is_real = array.dtype.kind in "fiub"
            found = f"shape {array.shape}" if is_real else f"{array.dtype} values"
            raise InputError(
                f"The mean function {self.name} returned {'None' if result is None else found}, "
                f"but must return a real number for each row of X, so shape ({len(X)},) here."
            )
        if not np.isfinite(array).all():
            bad = np.flatnonzero(~np.isfinite(array))
            row = "".join(f", {name} = {X[name][bad[0]]}" for name in X.names)
            raise FunctionError(
                f"The mean function {self._call(keywords)} returned "
                f"{'NaN' if np.isnan(array[bad[0]]) else 'infinity'} in {len(bad)} of {len(X)} "
                f"rows{row.replace(',', ', first at', 1)}. Mend the function, or keep the priors "
                "and the inputs to where it is defined."
            )
        return array.astype(float)

    def _call(self, keywords: dict[str, Any]) -> str:
        return f"{self.name}(X{''.join(f', {k}={v:.6g}' for k, v in keywords.items())})"


def _setting(name: str, value: Any) -> Prior | float:
    if isinstance(value, Prior):
        return value
    if not (isinstance(value, Real) or is_duration(value)):
        raise InputError(
            f"The mean function's {name} must be a number, bg.between(low, high) or "
            f"bg.Prior(...), not {value!r}. It has no default prior."
        )
    number = as_number(value, f"The mean function's {name}")
    is_whole = isinstance(value, Integral) and not is_duration(value)
    return int(value) if is_whole else number


def _unpickled(code: bytes, parameters: dict[str, Any]) -> Function:
    return Function(pickle.loads(code), **parameters)
