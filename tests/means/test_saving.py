"""A file holds no code, so a fit is given its mean function again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesgp as bg
from tests.means.waves import KERNEL, NOISE, QUIETLY, normal, sine, table, wave

FRAME = table()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    gp = bg.GP(KERNEL, mean=["g", {"t": 0.01}, wave(height=normal(0, 2))], noise=NOISE)
    fit, path = gp.fit(FRAME, "y", **QUIETLY), tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return fit, path


def rewritten(X, *, phase, period, height):
    return height * np.cos(X["t"] * (2 * np.pi / period) + phase - np.pi / 2)


def test_the_same_function_gives_the_same_fit(saved):
    fit, path = saved
    again = bg.load(path, function=sine)
    assert_array_equal(again.predict(FRAME[:3]).mean, fit.predict(FRAME[:3]).mean)
    assert again.posterior.equals(fit.posterior)
    assert again.gp == fit.gp
    assert b"np.sin" not in path.read_bytes()
    for same in (rewritten, wave(), [sine]):
        assert bg.load(path, function=same).n_obs == 60


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (None, r"bg.load\(path, function=sine\)"),
        ([sine, sine], "Pass it again"),
        ("sine", "not the function sine"),
        (lambda X, height, period: X["t"], "not the function sine"),
        (lambda X, height, period, phase: sine(X, height, period, -phase), "not the one"),
        (lambda X, height, period, phase: sine(X, 1.0001 * height, period, phase), "not the one"),
        (
            lambda X, height, period, phase: sine(X, height, period, 1) * (X["t"] < 31),
            "not the one",
        ),
        (lambda X, height, period, phase: X["other"], "not the one"),
    ],
)
def test_another_function_is_refused(saved, function, message):
    with pytest.raises(bg.InputError, match=message):
        bg.load(saved[1], function=function)


def test_a_function_for_a_fit_that_has_none_is_refused(tmp_path):
    bg.GP(KERNEL, noise=NOISE).fit(FRAME, "y").save(tmp_path / "fit.nc")
    with pytest.raises(bg.InputError, match="has no mean function"):
        bg.load(tmp_path / "fit.nc", function=sine)


def test_saved_groups_are_read_with_their_function_and_fitted_again_for_another(tmp_path):
    def run(power):
        gp = bg.GP(KERNEL, mean=bg.Function(lambda X, a: a * X["t"] ** power, a=0.1), noise=NOISE)
        return bg.fit_many(FRAME, "y", by="g", gp=gp, out=tmp_path, **QUIETLY)

    first = run(1)["B"].predict(FRAME[:2]).mean
    assert run(1).skipped == ["A", "B", "C"]
    assert_array_equal(run(1)["B"].predict(FRAME[:2]).mean, first)
    assert run(2).skipped == []


def test_the_report_describes_the_mean(saved, tmp_path):
    saved[0].report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "a level for each g plus the function sine" in page
    assert "height in the mean function sine" in page


def test_a_version_4_file_keeps_its_mean():
    folder = Path(__file__).parents[1] / "edges" / "fixtures"
    fit = bg.load(folder / "version_4.nc", function=sine)
    expected = pd.read_csv(folder / "version_4.csv")
    prediction = fit.predict_y(expected)
    assert_allclose([prediction.mean, prediction.sd], [expected["mean"], expected["sd"]], rtol=1e-8)
    assert fit.posterior["effect_g"].shape == (2, 10, 3)
