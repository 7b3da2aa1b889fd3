from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesgp.cli.model_file import read_model

MODELS = Path(__file__).parents[2] / "models"


def test_trend_and_season(seasons):
    fit = read_model(MODELS / "trend_and_season.py").fit(seasons, "level", seed=1)
    assert_allclose(
        fit.component("season").predict(["2005-04-02", "2005-10-01"]).mean, [3, -3], atol=0.3
    )


def test_spatial_trend():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 100, (80, 2)), columns=["x", "y"])
    height = 0.2 * frame.x + np.sin(frame.x / 8) * np.cos(frame.y / 8) + rng.normal(0, 0.1, 80)
    fit = read_model(MODELS / "spatial_trend.py").fit(frame, height.rename("height"), seed=1)
    assert_allclose(fit.summary()["mean"][["slope_x", "slope_y"]], [0.2, 0], atol=0.015)


def test_grouped_curves():
    rng, time = np.random.default_rng(0), np.tile(np.arange(10.0), 6)
    group = np.repeat(np.arange(6), 10)
    y = np.sin(time / 2) + (group - 2.5) * time / 20 + rng.normal(0, 0.05, 60)
    fit = read_model(MODELS / "grouped_curves.py").fit({"time": time, "group": group}, y, seed=1)
    known, unseen = (fit.predict({"time": [9], "group": [label]}) for label in (5, 99))
    assert known.mean == pytest.approx(np.sin(4.5) + 2.5 * 9 / 20, abs=0.1)
    assert unseen.sd > 5 * known.sd


def test_changing_noise():
    time = np.linspace(0, 10, 120)
    y = np.sin(time) + np.random.default_rng(0).normal(0, np.where(time < 5, 0.05, 0.5))
    fit = read_model(MODELS / "changing_noise.py").fit({"time": time}, y, seed=1)
    assert_allclose(
        fit.predict_y({"time": [2, 8]}).variance_parts().noise ** 0.5, [0.05, 0.5], rtol=0.4
    )


def test_counts():
    time, exposure = np.linspace(0, 10, 60), np.tile([20.0, 200.0], 30)
    y = np.random.default_rng(0).poisson(exposure * np.exp(np.sin(time / 2)))
    fit = read_model(MODELS / "counts.py").fit({"time": time, "exposure": exposure}, y, seed=1)
    assert_allclose(fit.predict({"time": [np.pi, 2 * np.pi]}).mean, [np.e, 1], rtol=0.1)


def test_outliers(wave):
    spoilt = wave.assign(y=wave.y.mask(wave.index == 20, 99))
    fit = read_model(MODELS / "outliers.py").fit(spoilt, "y", seed=1)
    assert fit.predict(wave[20:21]).mean == pytest.approx(5 + np.sin(wave.x[20]), abs=0.25)


def test_detection_limit():
    time = np.linspace(0, 10, 60)
    level = np.exp(np.sin(time) + np.random.default_rng(0).normal(0, 0.2, 60))
    frame = {"time": time, "censored": -1 * (level < 0.6), "level": np.maximum(level, 0.6)}
    fit = read_model(MODELS / "detection_limit.py").fit(frame, "level", seed=1)
    assert fit.predict({"time": [1.5 * np.pi]}).prob_above(0.6) < 0.05
