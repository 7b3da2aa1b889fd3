"""Polars and xarray inputs give what the same table gives in pandas."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import bayesgp as bg

NOISE = bg.Noise(sd=0.3)


def fixed(*columns, group=None):
    """A model that needs no sampling."""
    kernel = bg.Matern52(list(columns) or None, amplitude=1, lengthscale=5)
    return bg.GP(kernel + bg.Group(group, amplitude=1) if group else kernel, noise=NOISE)


def assert_same(prediction, expected):
    assert_array_equal([prediction.mean, prediction.sd], [expected.mean, expected.sd])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    days = rng.permutation(30)
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2020-03-15") + pd.to_timedelta(days, "D"),
            "dose": rng.integers(0, 9, 30),
            "site": ["north", "south", "east"] * 10,
            "yield": np.sin(days / 4) + rng.normal(0, 0.2, 30),
        }
    )


def as_polars(table):
    return pl.DataFrame(table.to_dict("list")).with_columns(pl.col("date").cast(pl.Date))


def as_dataset(table):
    return xr.Dataset({name: ("row", column.to_numpy()) for name, column in table.items()})


KINDS = {
    "polars": as_polars,
    "lazy": lambda table: as_polars(table).lazy(),
    "categorical": lambda table: as_polars(table).cast({"site": pl.Categorical}),
    "enum": lambda table: as_polars(table).cast({"site": pl.Enum(["south", "x", "north", "east"])}),
    "decimal": lambda table: as_polars(table).cast({"dose": pl.Decimal(8, 2)}),
    "arrow": pa.Table.from_pandas,
    "dataset": as_dataset,
    "indexed": lambda table: table.set_index("date").to_xarray(),
    "stacked": lambda table: as_dataset(table).set_index(row=["date", "site"]),
    "array": lambda table: as_dataset(table).set_coords(["date", "dose", "site"])["yield"],
}
each_kind = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)


@each_kind
def test_fit_predict_and_loo_agree(table, convert):
    gp = fixed("date", "dose", group="site")
    fit, expected = gp.fit(convert(table), "yield"), gp.fit(table, "yield")
    assert_same(fit.predict_y(convert(table)), expected.predict_y(table))
    assert_same(expected.predict(convert(table[:4])), fit.predict(table[:4]))
    assert fit.loo(groups="site").elpd == expected.loo(groups="site").elpd


@each_kind
def test_fit_many_agrees(table, convert):
    fits, expected = (
        bg.fit_many(data, "yield", by="site", gp=fixed("date", "dose"), cores=1)
        for data in (convert(table), table)
    )
    assert list(fits) == ["north", "south", "east"]
    for site, fit in fits.items():
        assert_same(fit.predict(table), expected[site].predict(table))


@pytest.mark.parametrize("convert", [as_polars, as_dataset])
def test_the_default_model_gives_the_same_draws(table, convert):
    fit, expected = (bg.fit(data, "yield", seed=1) for data in (convert(table), table))
    xr.testing.assert_equal(fit.posterior, expected.posterior)


@pytest.mark.parametrize("convert", [as_polars, as_dataset, KINDS["indexed"]])
def test_single_columns_serve_as_inputs_response_and_groups(table, convert):
    data = convert(table)
    fit, expected = fixed().fit(data["date"], data["yield"]), fixed("date").fit(table, "yield")
    assert (fit.name, fit.columns) == ("yield", ["date"])
    assert_same(fit.predict(data["date"]), expected.predict(table))
    assert fit.loo(groups=data["site"]).elpd == expected.loo(groups="site").elpd


@pytest.mark.parametrize("convert", [pl.Series, xr.DataArray])
def test_unnamed_columns_go_by_position(wave, convert):
    x, y = wave.to_numpy().T
    fit = fixed().fit(convert(x), convert(y))
    assert (fit.name, fit.columns) == ("y", ["x0"])
    assert_same(fixed().fit(wave, "y").predict(convert(x)), fit.predict(x))


@pytest.mark.parametrize("site", [pl.String, pl.Categorical])
def test_nulls_of_every_type_are_missing(table, site):
    data = as_polars(table).cast({"site": site}).with_columns(wet=pl.col("dose") > 4)
    row = pl.int_range(pl.len())
    holed = data.with_columns(pl.when(row != i).then(name) for i, name in enumerate(data.columns))
    gp = fixed("date", "dose", "wet", group="site")
    with pytest.warns(bg.DataWarning, match="Left out 5 of 30 rows"):
        fit = gp.fit(holed, "yield")
    complete = table.assign(wet=table.dose > 4)[5:]
    assert_same(fit.predict(data[5:]), gp.fit(complete, "yield").predict(complete))


def test_polars_zones_and_durations_are_kept(table):
    zoned = table.assign(
        date=table.date.dt.tz_localize("Europe/Paris"), age=table.date - table.date[0]
    )
    data = as_polars(table).with_columns(
        pl.col("date").cast(pl.Datetime).dt.replace_time_zone("Europe/Paris"),
        age=pl.col("date") - pl.col("date").first(),
    )
    new = {"date": [dt.datetime(2020, 4, 1, 12)], "age": [dt.timedelta(days=2)]}
    fit, expected = (fixed("date", "age").fit(frame, "yield") for frame in (data, zoned))
    assert_same(fit.predict(pl.DataFrame(new)), expected.predict(new))


def test_columns_that_are_not_used_may_hold_anything(table):
    data = as_polars(table).with_columns(
        nested=pl.concat_list("dose"), record=pl.struct("site"), price=Decimal("1.5"), empty=None
    )
    expected = fixed("date").fit(table, "yield").predict(table)
    assert_same(fixed("date").fit(data, "yield").predict(data), expected)
    with pytest.raises(bg.InputError, match="'nested' has cells that hold several values"):
        fixed("nested").fit(data, "yield")


@pytest.fixture(scope="module")
def grid():
    """A map whose latitudes descend, with a variable stored the other way round."""
    rng = np.random.default_rng(1)
    return xr.Dataset(
        {
            "height": (("lon", "lat"), rng.uniform(0, 9, (4, 5))),
            "heat": (("lat", "lon"), rng.normal(size=(5, 4))),
            "edges": (("lat", "side"), np.zeros((5, 2))),
        },
        {"lon": [0.0, 2, 4, 6], "lat": [54.0, 53, 52, 51, 50]},
    )


@pytest.fixture(scope="module")
def cells(grid):
    return grid[["heat", "height"]].to_dataframe(["lat", "lon"]).reset_index()


@pytest.mark.parametrize(
    ("split", "columns"),
    [
        (lambda grid: (grid, "heat"), ["lat", "lon", "height"]),
        (lambda grid: (grid, grid.heat), ["lat", "lon", "height"]),
        (lambda grid: (grid[["height"]], grid.heat), ["lat", "lon", "height"]),
        (lambda grid: (grid.heat, "heat"), ["lat", "lon"]),
        (lambda grid: (grid.heat.coords, grid.heat), ["lat", "lon"]),
        (lambda grid: (grid.height, grid.heat), ["height"]),
        (lambda grid: (grid.lon, grid.heat), ["lon"]),
    ],
)
def test_a_grid_has_one_row_for_each_value_of_the_response(grid, cells, split, columns):
    fit, expected = fixed().fit(*split(grid)), fixed(*columns).fit(cells, "heat")
    assert (fit.n_obs, sorted(fit.columns)) == (20, sorted(columns))
    # The order of the columns is that of a sum, so the last digits may differ.
    assert fit.predict(grid).mean == pytest.approx(expected.predict(cells).mean, rel=1e-12)


def test_masked_cells_are_left_out_and_then_filled_in(grid):
    masked = grid.heat.where(grid.height > 2)
    with pytest.warns(bg.DataWarning, match="rows with missing values"):
        fit = fixed().fit(masked, "heat")
    assert fit.n_obs == masked.count() < 20
    assert masked.fillna(fit.predict(masked).to_xarray()["mean"]).count() == 20


def test_groups_of_a_grid(grid, cells):
    gp = fixed("lon")
    fit, expected = gp.fit(grid, "heat"), gp.fit(cells, "heat")
    assert fit.loo(groups="lat").elpd == expected.loo(groups="lat").elpd
    fits = bg.fit_many(grid, "heat", by="lat", gp=gp, cores=1)
    assert {lat: fit.n_obs for lat, fit in fits.items()} == dict.fromkeys(range(50, 55), 4)


def test_arrays_on_the_grid_serve_as_groups_and_values(grid, cells):
    fit = fixed().fit(grid.heat, "heat")
    assert fit.loo(groups=grid.lon).elpd == fit.loo(groups="lon").elpd
    assert fit.loo(groups=grid.height // 3).elpd == fit.loo(groups=cells.height // 3).elpd
    both = {"map": fit, "line": fixed("lat").fit(grid, "heat")}
    assert bg.compare(both, groups=grid.lon).equals(bg.compare(both, groups=cells.lon))
    prediction = fit.predict_y(grid)
    assert_array_equal(prediction.log_density(grid.heat.T), prediction.log_density(cells.heat))
    with pytest.raises(bg.InputError, match="'lat' differs"):
        prediction.prob_above(grid.heat.sortby("lat"))


def test_predictions_return_to_their_grid(grid, cells, tmp_path):
    fit = fixed("lat", "lon", "height").fit(grid, "heat")
    result = fit.predict(grid).to_xarray(0.9)
    expected = fit.predict(cells).to_dataframe(0.9).set_index(["lat", "lon"]).to_xarray()
    xr.testing.assert_equal(result, expected.reindex_like(grid).set_coords("height"))
    assert result.attrs == {"quantity": "heat", "interval_probability": 0.9}
    result.to_netcdf(tmp_path / "map.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "map.nc"), result)


def test_a_new_grid_a_slice_and_a_single_cell(grid):
    fit = fixed().fit(grid.heat, "heat")
    new = xr.Dataset(coords={"lat": [50.5, 51.5, 52.5], "lon": [1.0, 3.0]})
    whole = fit.predict(new).to_xarray()
    assert whole["mean"].sizes == {"lat": 3, "lon": 2}
    for where in ({"lat": 51.5}, {"lat": 51.5, "lon": 3.0}):
        xr.testing.assert_allclose(fit.predict(new.sel(where)).to_xarray(), whole.sel(where))
    assert fit.contrast(new, {"lat": 50, "lon": 0}).to_xarray().sizes == {"point": 6}


def test_stations_through_time(table):
    times = pd.date_range("2020-01-01", periods=10, tz="Europe/Paris")
    data = xr.Dataset(
        {"flow": (("station", "time"), table["yield"].to_numpy().reshape(3, 10))},
        {"station": ["a", "b", "c"], "time": times, "height": ("station", [1, 5, 3])},
    )
    gp, rows = fixed("time", "height", group="station"), data.to_dataframe().reset_index()
    prediction = gp.fit(data, "flow").predict(data)
    assert_same(prediction, gp.fit(rows, "flow").predict(rows))
    xr.testing.assert_equal(prediction.to_xarray().coords, data.coords)
    assert_array_equal(prediction.prob_above(data.flow), prediction.prob_above(rows.flow))


def test_other_predictions_lie_along_point(table):
    data = table.assign(site=table.site.astype("category")).rename(columns={"dose": "mean"})
    prediction = fixed("date", "mean", group="site").fit(data, "yield").predict(data[::-1])
    result = prediction.to_xarray()
    assert list(result.coords) == ["date", "mean_input", "site", "point"]
    assert_array_equal(result["mean"], prediction.mean)
    assert_array_equal(result.date, table.date[::-1])
    assert_array_equal(result.site, table.site[::-1])


def test_a_matrix_has_its_columns_along_the_second_dimension(cells):
    names = ["lat", "height"]
    matrix = xr.DataArray(cells[names].to_numpy(), {"input": names}, ["cell", "input"])
    y, expected = xr.DataArray(cells.heat.to_numpy(), dims="cell"), fixed(*names).fit(cells, "heat")
    for X in (matrix, matrix.T):
        assert_same(fixed().fit(X, y).predict(matrix), expected.predict(cells))
    assert expected.predict(matrix).to_xarray().sizes == {"cell": 20}


def test_a_shifted_coordinate_counts_by_its_values(grid):
    fit = fixed("lon").fit(grid, "heat")
    assert_same(fit.predict(grid.lon + 1), fit.predict([1, 3, 5, 7]))


def test_what_is_ambiguous_is_refused(grid):
    with pytest.raises(bg.InputError, match="different coordinates"):
        fixed().fit(grid.height, grid.heat.sortby("lat"))
    with pytest.raises(bg.InputError, match="values and its coordinate could be 'lon'"):
        fixed("lon").fit(grid, "heat").predict(xr.DataArray([7, 8], {"lon": [1, 2]}))
    with pytest.raises(bg.InputError, match="no column 'cold'"):
        fixed().fit(grid, "cold")
