import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.figures.reading import estimates, first_sentence, page_of


def height(frame):
    return np.sin(frame.y / 600)


@pytest.fixture(scope="module")
def soil():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.uniform(0, 2000, 150), "x": rng.uniform(0, 1500, 150)})
    frame = frame.assign(height=height, depth=rng.random(150))
    peak = 5 * np.exp(-((frame.x - 700) ** 2) / 2e5)
    return frame.assign(zinc=peak + 3 * frame.height + frame.depth + rng.normal(0, 0.1, 150))


@pytest.fixture(scope="module")
def fit(soil):
    field = bg.Matern52(["x", "y"], lengthscale=[600, 20_000], amplitude=3)
    return bg.GP(field, mean=["height", "depth"], noise=bg.Noise(sd=0.1)).fit(soil, "zinc")


def shade(axes, places):
    """The limits of the filled contour in which each place lies."""
    filled = axes.collections[0]
    limits = np.concatenate([[-np.inf], filled.levels, [np.inf]])
    limits = limits if filled.extend == "both" else limits[1:-1]
    inside = [
        # A path may have holes, so count the outlines around each place.
        sum(type(path)(ring).contains_points(places) for ring in path.to_polygons()) % 2
        + np.zeros(len(places))
        for path in filled.get_paths()
    ]
    band = np.argmax(inside, axis=0)
    return limits[band], limits[band + 1]


PLACES = pd.DataFrame(np.random.default_rng(1).uniform(300, 1200, (40, 2)), columns=["x", "y"])


def assert_shows(axes, values, slack):
    lower, upper = shade(axes, PLACES.to_numpy())
    assert ((lower - slack <= values) & (values <= upper + slack)).all()


def test_a_map_comes_first_to_scale_with_the_covariates_that_belong_to_the_place(fit, soil):
    figure = fit.plot()
    axes = figure.axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_aspect()) == ("x", "y", 1)
    assert figure.get_suptitle().startswith("At depth = 0.5")
    assert "height interpolated" in figure.get_suptitle()
    assert_shows(
        axes, fit.predict(PLACES.assign(height=height, depth=soil.depth.median())).mean, 0.3
    )


def test_a_map_takes_covariates_from_a_grid_and_shows_the_chance_of_exceeding(fit):
    x, y = np.meshgrid(np.linspace(0, 1500, 60), np.linspace(0, 2000, 60))
    grid = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "height": y.ravel() / 100})
    estimate, chance, *_ = fit.plot(above=25, covariates=grid, at={"depth": 0}).axes
    expected = fit.predict(PLACES.assign(height=PLACES.y / 100, depth=0))
    assert_shows(estimate, expected.mean, 0.3)
    is_settled = np.abs(expected.mean - 25) > 3
    lower, upper = shade(chance, PLACES.to_numpy()[is_settled])
    assert_allclose((lower + upper) / 2, expected.prob_above(25)[is_settled], atol=0.1)
    assert 0 < np.mean(lower > 0.5) < 1


def test_degrees_are_drawn_as_at_the_middle_latitude():
    lon, lat = np.meshgrid(np.linspace(10, 30, 6), np.linspace(50, 70, 6))
    frame = pd.DataFrame({"lat": lat.ravel(), "lon": lon.ravel()})
    gp = bg.GP(bg.Matern52(lengthscale=20, amplitude=9), noise=bg.Noise(sd=1))
    axes = gp.fit(frame, frame.lat.rename("z") + 1).plot().axes[0]
    assert axes.get_aspect() == pytest.approx(2)
    assert axes.get_xlim() == pytest.approx((10, 30), abs=1)


def test_the_report_opens_with_the_map(fit, soil, tmp_path):
    sentence = first_sentence(page_of(fit, tmp_path))
    assert sentence.startswith("Among the data, the estimate of zinc is highest near x = ")
    assert estimates(sentence)[0, 0] == pytest.approx(5 + 3 + soil.depth.median(), abs=0.2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"above": "high"}, "one number"),
        ({"above": np.nan}, "one number"),
        ({"columns": "x", "above": 1}, "apply to a map"),
        ({"limits": (0, 1)}, "along one column"),
        ({"covariates": PLACES}, "none of the inputs"),
        ({"covariates": pd.DataFrame({"height": [1.0]})}, "'x'"),
    ],
)
def test_what_a_map_cannot_use_is_refused(fit, options, words):
    with pytest.raises(bg.InputError, match=words):
        fit.plot(**options)


def test_a_map_of_one_group_shows_only_its_own_observations(soil):
    soil = soil.assign(bank=np.where(soil.index < 50, "left", "right"))
    kernel = bg.Matern52(["x", "y"], lengthscale=600, amplitude=3) * bg.Group("bank")
    fit = bg.GP(kernel, noise=bg.Noise(sd=0.3)).fit(soil, "zinc")
    dots = fit.plot(at={"bank": "left"}).axes[0].collections[-1]
    assert_allclose(dots.get_offsets(), soil[["x", "y"]][:50])
    assert_allclose(dots.get_array(), soil.zinc[:50])


def test_a_geographic_map_is_in_one_piece_across_the_date_line():
    east, north = np.meshgrid(np.linspace(170, 190, 6), np.linspace(50, 70, 6))
    frame = pd.DataFrame({"p": (east.ravel() + 180) % 360 - 180, "q": north.ravel()})
    kernel = bg.Matern52(["p", "q"], geographic=True, lengthscale=2000, amplitude=9)
    axes = bg.GP(kernel, noise=bg.Noise(sd=1)).fit(frame, frame.q.rename("z") + 1).plot().axes[0]
    assert axes.get_aspect() == pytest.approx(2)
    assert np.ptp(axes.get_xlim()) == pytest.approx(20, abs=1)
