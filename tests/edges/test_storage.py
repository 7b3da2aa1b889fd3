import os
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import bayesgp as bg
from tests.cases import cases

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(wave_fit, tmp_path):
    wave_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@settings(max_examples=12)
@given(cases())
def test_any_model_survives_a_round_trip(tmp_path_factory, case):
    fit, path = case.gp.fit(case.train, "y"), tmp_path_factory.mktemp("fit") / "fit.nc"
    fit.save(path)
    assert bg.load(path)._draws.model.kernel == fit._draws.model.kernel
    assert_array_equal(
        bg.load(path).predict_y(case.new).interval(), fit.predict_y(case.new).interval()
    )


def test_everything_is_restored(saved, wave_fit):
    loaded = bg.load(saved)
    assert loaded.idata.identical(wave_fit.idata)
    assert repr(loaded) == repr(wave_fit)
    loaded.save(saved)  # The file was closed.
    with az.from_netcdf(saved) as tree:
        assert_array_equal(tree.posterior["lengthscale"], wave_fit.posterior.lengthscale)


def test_a_version_1_file_still_opens():
    fit, expected = bg.load(FIXTURES / "version_1.nc"), pd.read_csv(FIXTURES / "version_1.csv")
    prediction = fit.predict_y(expected)
    assert_allclose([prediction.mean, prediction.sd], [expected["mean"], expected["sd"]], rtol=1e-9)
    assert fit.components == ["mean", "field", "season", "site"]
    assert (fit.n_obs, fit.seed, fit.sampler, fit.converged) == (23, 1, "surrogate_hmc", False)
    assert fit.posterior.field_lengthscale.shape == (2, 10, 2)
    assert "1 in 'y'" in fit.notes[0]


def test_a_version_2_file_keeps_its_approximation():
    fit, expected = bg.load(FIXTURES / "version_2.nc"), pd.read_csv(FIXTURES / "version_2.csv")
    prediction = fit.predict(expected)
    # Ties among patches may be broken differently elsewhere, within the approximation's error.
    assert (abs(prediction.mean - expected["mean"]) < 0.1 * expected["sd"]).all()
    assert_allclose(prediction.sd, expected["sd"], rtol=0.05)
    assert (fit.n_obs, fit.solver, fit._draws.likelihood.grain.pivots) == (500, "vecchia", 16)
    assert list(fit.approximation_error) == ["parameters", "predictions", "cross-validation"]


@pytest.mark.filterwarnings("ignore::bayesgp.ReliabilityWarning")
def test_a_version_3_file_keeps_its_family():
    fit, expected = bg.load(FIXTURES / "version_3.nc"), pd.read_csv(FIXTURES / "version_3.csv")
    prediction = fit.predict_y(expected)
    assert_allclose([prediction.mean, prediction.sd], [expected["mean"], expected["sd"]], rtol=1e-6)
    assert_allclose(fit.loo(refits=0).elpd_i[::4], expected["elpd"], rtol=1e-4)
    assert fit.posterior["F"].shape == (2, 10, 16)


def test_unused_columns_are_not_saved(wave, tmp_path):
    fit = bg.GP(bg.RBF("x")).fit(wave.assign(patient_name="Confidential"), "y", seed=1)
    fit.save(tmp_path / "fit.nc")
    fit.report(tmp_path / "report.html")
    for file in tmp_path.iterdir():
        assert b"patient_name" not in file.read_bytes()
        assert b"Confidential" not in file.read_bytes()


def test_damage_is_detected(saved, wave):
    whole = saved.read_bytes()
    inside_y = whole.index(wave.y.to_numpy().tobytes()) + 9
    for spoilt in (
        b"",
        b"a,b\n1,2\n",
        whole[: len(whole) // 2],
        whole[:inside_y] + b"?" + whole[inside_y + 1 :],
    ):
        saved.write_bytes(spoilt)
        with pytest.raises(bg.InputError, match="damaged or is not a bayesgp fit"):
            bg.load(saved)


def test_missing_foreign_and_newer_files(saved, tmp_path):
    with pytest.raises(bg.InputError, match="no file"):
        bg.load(tmp_path / "absent.nc")
    xr.Dataset({"a": ("i", np.arange(3))}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(bg.InputError, match="netCDF file but not a bayesgp fit"):
        bg.load(tmp_path / "other.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(bg.InputError, match=r"newer bayesgp.*Upgrade"):
        bg.load(saved)


def test_an_interrupted_save_leaves_the_old_file(saved, seasons_fit, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        seasons_fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_an_impossible_path_is_an_input_error(saved, wave_fit):
    for path in (saved / "below_a_file.nc", saved.parent):
        with pytest.raises(bg.InputError, match="Cannot write"):
            wave_fit.save(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("write", [bg.Fit.save, bg.Fit.report])
def test_a_pipe_is_refused_and_left_in_place(wave_fit, tmp_path, write):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with pytest.raises(bg.InputError, match="not a file"):
        write(wave_fit, pipe)
    assert pipe.is_fifo()
    assert list(tmp_path.iterdir()) == [pipe]


def test_a_loaded_fit_repeats_none_of_its_checks(seasons_fit, tmp_path, monkeypatch):
    def results(fit):
        return fit.loo().elpd_i.to_numpy(), fit.diagnose(), fit.backtest(12), fit.loo_pit()

    elpd, diagnosis, backtest, pit = results(seasons_fit)
    seasons_fit.report(tmp_path / "before.html")
    seasons_fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    monkeypatch.delattr("bayesgp.inference.conditioned.Conditioned.cavities")
    monkeypatch.delattr("bayesgp.checks.afresh.sketch")
    again = results(loaded)
    assert_array_equal([again[0], again[3]], [elpd, pit])
    assert again[1] == diagnosis
    pd.testing.assert_frame_equal(again[2], backtest)
    loaded.report(tmp_path / "after.html")
    assert (tmp_path / "after.html").read_bytes() == (tmp_path / "before.html").read_bytes()


def test_the_checks_of_another_release_are_made_again(wave_fit, tmp_path, monkeypatch):
    wave_fit.loo()
    with monkeypatch.context() as patch:
        patch.setattr("bayesgp.storage.results.__version__", "0.0.1")
        wave_fit.save(tmp_path / "fit.nc")
    assert not bg.load(tmp_path / "fit.nc")._draws.memo
