"""xarray's grids as tables with a row for each cell, and results put back on them."""

import math
import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_ROW = "the row"
_SIZES, _DIMS = "bayesgp_sizes", "bayesgp_dims"
"""Keys of a frame's `attrs`: the grid that its rows came from, and each column's dimensions."""


def is_xarray(X: Any, kinds: Sequence[str] = ("DataArray", "Dataset", "Coordinates")) -> bool:
    """Say whether X is one of xarray's `kinds`, without the cost of importing it."""
    xarray = sys.modules.get("xarray")
    return any(isinstance(X, getattr(xarray, kind, ())) for kind in kinds)


def as_rows(X: Any) -> pd.DataFrame:
    """Return a Dataset's variables and coordinates, or a DataArray's values, as columns.

    A DataArray with two dimensions is a table whose second dimension runs over the columns.
    """
    if not is_xarray(X, ["DataArray"]):
        return _cells(X.to_dataset() if is_xarray(X, ["Coordinates"]) else X)
    if X.ndim > 2:
        raise ValueError(f"they have {X.ndim} dimensions")
    frame = pd.DataFrame(X.to_pandas()).reset_index(drop=True) if X.ndim == 2 else _values(X)
    frame.attrs = {_SIZES: [(str(name), X.sizes[name]) for name in X.dims[:1]]}
    return frame


def _values(array: "xr.DataArray") -> pd.DataFrame:
    column = _cells(array.drop_vars(list(array.coords)).to_dataset(name="the values"))
    return column.set_axis([0 if array.name is None else array.name], axis="columns")


def _cells(dataset: "xr.Dataset") -> pd.DataFrame:
    dims = _dimensions([*dataset.data_vars.values(), *dataset.coords.values()])
    # Without indexes, every coordinate is an ordinary column, and a bare dimension is none.
    aliases = {name: f"dimension {place}" for place, name in enumerate(dims)}
    plain = dataset.reset_index(list(dataset.xindexes)).rename_dims(aliases)
    plain = plain.assign_coords({_ROW: [0]})  # A single cell has no dimension to make rows of.
    frame = plain.to_dataframe([_ROW, *aliases.values()]).reset_index(drop=True)
    frame = frame[[name for name in (*dataset.coords, *dataset.data_vars) if name in frame]]
    frame.attrs = {
        _SIZES: [(str(name), dataset.sizes[name]) for name in dims],
        _DIMS: {str(name): list(map(str, dataset[name].dims)) for name in frame},
    }
    return frame


def _dimensions(arrays: Sequence["xr.DataArray"]) -> list[Hashable]:
    """List dimensions in the order of the array that has the most, which its cells follow too."""
    widest_first = sorted(arrays, key=lambda array: -array.ndim)
    return list(dict.fromkeys(dim for array in widest_first for dim in array.dims))


def around(X: Any, response: str) -> Any:
    """Keep the part of an xarray object that has one value for each value of `response`.

    A variable with a further dimension, such as a time's two bounds, would repeat every row.
    """
    if is_xarray(X, ["DataArray"]) and (X.name == response or response in X.coords):
        X = _with_coordinates(X)
    if not is_xarray(X, ["Dataset"]) or response not in X.variables:
        return X
    return _on(X, X[response].dims)


def paired(X: Any, y: Any) -> tuple[Any, Any]:
    """Lay out inputs and a response cell for cell, if both are from xarray."""
    if not (is_xarray(X) and is_xarray(y, ["DataArray"])):
        return X, y
    import xarray as xr

    X = X.to_dataset() if is_xarray(X, ["Coordinates"]) else X
    try:
        xr.align(X, y, join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            "X and y have different coordinates. Use xarray.align(X, y) to pair them by label."
        ) from error
    if not set(X.dims) & set(y.dims):
        return X, y
    if is_xarray(X, ["Dataset"]):
        bare = y.drop_vars(list(y.coords))
        cells = _cells(_on(X.assign({"the response": bare}), y.dims))
        return cells.drop(columns="the response"), _values(y)
    if set(X.dims) <= set(y.dims):
        return _values(X.broadcast_like(y).transpose(*y.dims)), _values(y)
    return X.transpose(*(name for name in y.dims if name in X.dims), ...), y


def _on(dataset: "xr.Dataset", dims: Sequence[Hashable]) -> "xr.Dataset":
    return dataset.drop_dims(set(dataset.dims) - set(dims)).transpose(*dims)


def offering(X: Any, names: Sequence[str], optional: Sequence[str]) -> Any:
    """Keep the dimensions of an xarray object on which the columns `names` and `optional` lie."""
    if is_xarray(X, ["DataArray"]) and names and set(names) <= {X.name, *X.coords}:
        if X.name is None and X.ndim == len(names) == 1:
            raise InputError(
                f"Both the array's values and its coordinate could be {names[0]!r}. Pass X.coords "
                f"for the coordinate, or X.rename({names[0]!r}) for the values."
            )
        X = _with_coordinates(X)
    X = X.to_dataset() if is_xarray(X, ["Coordinates"]) else X
    if not (is_xarray(X, ["Dataset"]) and names and set(names) <= set(X.variables)):
        return X
    present = [X[name] for name in (*optional, *names) if name in X.variables]
    used = {dim for variable in present for dim in variable.dims}
    X = X.drop_dims(set(X.dims) - used)
    return X.transpose(*_dimensions([*present, *X.data_vars.values()]))


def _with_coordinates(array: "xr.DataArray") -> "xr.Dataset":
    # After arithmetic on a coordinate, as in `x + 1`, the values are new and the coordinate is not.
    name = "the values" if array.name is None else array.name
    return (
        array.drop_vars([name], errors="ignore").coords.to_dataset().assign({name: array.variable})
    )


def on_rows(values: Any, frame: pd.DataFrame | None) -> Any:
    """Spread a DataArray over the rows of `frame`, if those came from a grid that it lies on."""
    if frame is None or not is_xarray(values, ["DataArray"]):
        return values
    sizes = dict(frame.attrs.get(_SIZES, []))
    if math.prod(sizes.values()) != len(frame) or not values.sizes.items() <= sizes.items():
        return values
    for dim, labels in values.indexes.items():
        if (
            dim in sizes
            and dim in frame
            and not labels.unique().equals(pd.Index(frame[dim].unique()))
        ):
            raise InputError(
                f"The array's {dim!r} differs from that of the inputs. Match it with reindex_like."
            )
    return values.variable.set_dims(sizes).to_numpy().ravel()


def as_dataset(table: pd.DataFrame, inputs: pd.DataFrame) -> "xr.Dataset":
    """Put a table that starts with the columns of `inputs` on the grid that those came from."""
    import xarray as xr

    point = "point_index" if "point" in table else "point"
    sizes = dict(inputs.attrs.get(_SIZES, [(point, len(table))]))
    rows = np.arange(len(table)).reshape(list(sizes.values()))
    flat = table.reset_index(drop=True).rename_axis(_ROW).to_xarray().drop_vars(_ROW)
    given, variables = table.columns[: inputs.shape[1]], {}
    for name, column in flat.variables.items():
        own = inputs.attrs.get(_DIMS, {}).get(name, sizes) if name in given else sizes
        # An input such as a latitude is repeated along the dimensions that are not its own.
        cells = rows[tuple(slice(None) if dim in own else 0 for dim in sizes)]
        values = column.data if cells.ndim == 1 else column.to_numpy()
        variables[name] = xr.Variable([dim for dim in sizes if dim in own], values[cells])
    dataset = xr.Dataset(variables).set_coords(given)
    return dataset if _SIZES in inputs.attrs else dataset.assign_coords({point: rows})
