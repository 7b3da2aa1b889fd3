"""Kernels of distance that are rotated, or measured on the globe."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesgp as bg
from tests import oracle
from tests.cases import fixed

GLOBE = ["lon", "lat"]


@pytest.fixture
def pacific():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"lon": rng.uniform(170, 192, 60), "lat": rng.uniform(-30, -10, 60)})
    return frame.assign(y=np.sin(frame.lon / 3) + np.cos(frame.lat / 4) + rng.normal(0, 0.1, 60))


def test_longitudes_a_turn_apart_are_the_same(pacific, tmp_path):
    gp = bg.GP(bg.Matern52(GLOBE, geographic=True), mean=["lon"])
    signed = pacific.assign(lon=(pacific.lon + 180) % 360 - 180)
    fits = [gp.fit(frame, "y", seed=0, cores=1) for frame in (pacific, signed)]
    assert fits[0].posterior.equals(fits[1].posterior)
    assert 500 < fits[0].posterior["lengthscale"].median() < 3000
    fits[1].save(tmp_path / "fit.nc")
    for fit in (fits[0], bg.load(tmp_path / "fit.nc")):
        prediction = fit.predict({"lon": [182, -178, 542, 0], "lat": [-20] * 4})
        assert_allclose(prediction.mean[:3], prediction.mean[0], rtol=1e-12)
        assert_array_equal(prediction.extrapolation, [False, False, False, True])


def test_an_integral_may_go_all_the_way_around(pacific):
    kernel = bg.Matern52(GLOBE, geographic=True, lengthscale=3000, amplitude=1)
    fit, grid = fixed(kernel).fit(pacific, "y"), np.arange(-180, 180, 0.5)
    values = fit.predict({"lon": grid, "lat": 0 * grid - 20}).mean
    assert_allclose(
        fit.integral("lon", -180, 180, at={"lat": [-20]}).mean, values.sum() / 2, rtol=1e-3
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {"geographic": True, "lengthscale": 900},
        {"rotate": True, "lengthscale": [9, 4], "angle": 25},
    ],
    ids=["geographic", "rotated"],
)
@pytest.mark.parametrize("kind", [bg.Matern52, bg.RBF])
def test_slopes_of_slopes_equal_differences(pacific, kind, keywords):
    view = fixed(kind(GLOBE, amplitude=1, **keywords)).fit(pacific, "y")
    new = pd.concat([pacific[GLOBE].head(2), pd.DataFrame({"lon": [181], "lat": [-33]})])
    for column in GLOBE:
        up, down = (new.assign(**{column: new[column] + step}) for step in (0.01, -0.01))
        change, view = view.contrast(up, down), view.derivative(column)
        slope = view.predict(new)
        assert_allclose([slope.mean, slope.sd], [50 * change.mean, 50 * change.sd], rtol=0.01)


@pytest.mark.parametrize("degrees", [0, 45, -70])
def test_the_direction_of_a_ridge_is_learnt(degrees):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (100, 2))
    r = oracle.distances(oracle.turned(X, degrees), oracle.turned(X, degrees), [8, 1.5])
    y = np.linalg.cholesky(oracle.matern52(r) + 0.01 * np.eye(100)) @ rng.normal(size=100)
    posterior = bg.GP(bg.Matern52(rotate=True)).fit(X, y, seed=0, cores=1).posterior
    along, across = posterior["lengthscale"].median(["chain", "draw"])
    assert along > 3 * across
    assert abs(posterior["angle"].mean() - degrees) < 3 * posterior["angle"].std() < 10


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        (["lat", "lon"], {"geographic": True}, "longitude first"),
        (["lon"], {"geographic": True}, "longitude and latitude"),
        (GLOBE, {"geographic": True, "lengthscale": [1, 2]}, "single lengthscale"),
        (GLOBE, {"geographic": True, "rotate": True}, "cannot be rotated"),
        (["lon"], {"rotate": True}, "two columns"),
        (GLOBE, {"rotate": True, "ard": False}, "no effect"),
        (GLOBE, {"angle": 30}, "needs rotate"),
    ],
)
def test_what_has_no_meaning_is_refused(pacific, columns, keywords, message):
    with pytest.raises(bg.InputError, match=message):
        bg.GP(bg.Matern52(columns, **keywords)).resolve(pacific, "y")
