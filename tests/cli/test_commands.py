import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.cli.main import main

pytestmark = pytest.mark.filterwarnings("default::UserWarning")
RESULTS = {"fit.nc", "summary.csv", "predictions.csv", "report.html"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, wave):
    monkeypatch.chdir(tmp_path)
    wave.to_csv("data.csv", index=False)

    def command(line):
        return main(line.split()), *capsys.readouterr()

    return command


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_the_demo_forecasts_co2(run, tmp_path):
    status, out, _ = run("demo")
    assert status == 0
    assert names_in(tmp_path / "demo") == RESULTS
    assert "a cycle each year" in out
    forecast = pd.read_csv("demo/predictions.csv", index_col="date")
    assert (forecast.index[0], len(forecast)) == ("2002-01-01", 120)
    # The record ends at 371 ppm, rising by about 1.6 a year, with a peak each May.
    assert forecast["mean"]["2002-12-01"] == pytest.approx(372.6, abs=0.7)
    assert forecast["mean"][:12].idxmax() == "2002-05-01"
    assert (forecast.y_lower_95 < forecast.lower_95).all()


def test_fit_then_predict_then_report(run, tmp_path, wave_fit):
    assert run("fit data.csv --y Y --seed 1 --out out")[0] == 0
    assert names_in(tmp_path / "out") == RESULTS
    assert_allclose(pd.read_csv("out/summary.csv", index_col=0), wave_fit.summary())
    (tmp_path / "new.csv").write_text("note;X\nfirst;2,5\nsecond;20\n")
    status, out, _ = run("predict out/fit.nc new.csv")
    table = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert_allclose(table.y_upper_95, wave_fit.predict_y([2.5, 20]).interval()[1])
    assert table.extrapolation.tolist() == [False, True]
    assert run("predict out/fit.nc new.csv --out p.csv")[0] == 0
    assert pd.read_csv("p.csv").equals(table)
    assert run("report out/fit.nc --out again.html")[0] == 0
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "out/report.html").read_bytes()


def test_forecast_from_a_table_and_from_a_saved_fit(run, tmp_path, seasons):
    data = seasons.assign(price=np.random.default_rng(0).random(96))
    data.to_csv("months.csv", index=False)
    model = "bg.GP(bg.Matern32('date', amplitude=9, lengthscale=99), mean=['price'], noise=noise)"
    (tmp_path / "m.py").write_text(f"import bayesgp as bg\nnoise = bg.Noise(sd=1)\ngp = {model}")
    (tmp_path / "prices.csv").write_text("Price\n0.5\n0.7\n")
    fit = eval(model, {"bg": bg, "noise": bg.Noise(sd=1)}).fit(data, "level")
    fit.save("fit.nc")
    for source in ("fit.nc", "months.csv --y level --model m.py"):
        status, out, _ = run(f"forecast {source} --horizon 2 --at prices.csv")
        table = pd.read_csv(io.StringIO(out))
        assert (status, table.date.tolist()) == (0, ["2009-01-01", "2009-02-01"])
        assert_allclose(table.upper_95, fit.forecast(2, at={"price": [0.5, 0.7]}).interval()[1])
    assert run("forecast fit.nc --horizon 3 --backtest --out scores.csv")[0] == 0
    assert_allclose(pd.read_csv("scores.csv", index_col="step"), fit.backtest(3))
    status, _, err = run("forecast fit.nc --horizon 2")
    assert (status, "also depends on ['price']" in err) == (2, True)


def test_a_mean_function_comes_from_the_model_file(run, tmp_path, wave):
    wave.assign(z=np.arange(40) % 3, remark="none").to_csv("data.csv", index=False)
    (tmp_path / "m.py").write_text(
        "import bayesgp as bg\n"
        "mean = bg.Function(lambda X, a: 5 + a * X['z'], a=2)\n"
        "gp = bg.GP(bg.RBF('x', amplitude=1, lengthscale=1), mean=mean, noise=bg.Noise(sd=2))"
    )
    (tmp_path / "new.csv").write_text("x,z\n99,3\n")
    assert run("fit data.csv --y y --model m.py --out out")[0] == 0
    status, _, err = run("predict out/fit.nc new.csv")
    assert (status, "has a mean function" in err) == (2, True)
    out = run("predict out/fit.nc new.csv --model m.py")[1]
    assert_allclose(pd.read_csv(io.StringIO(out))["mean"], 11)
    assert run("forecast out/fit.nc --horizon 2 --along x --backtest --model m.py")[0] == 0


def test_a_model_file_chooses_its_columns(run, tmp_path, wave):
    wave.assign(remark=["1", "2", "x", "4"] * 10).to_csv("data.csv")
    (tmp_path / "model.py").write_text("import bayesgp as bg\ngp = bg.GP(bg.RBF('x', name='k'))")
    assert run("fit data.csv --y y --model model.py --seed 1 --out out")[0] == 0
    assert bg.load("out/fit.nc").components == ["mean", "k"]


def test_a_fit_that_did_not_converge_exits_with_3(run):
    status, out, err = run("fit data.csv --y y --seed 1 --draws 20 --out out")
    assert (status, "Do not rely" in out, "did not converge" in err) == (3, True, True)
    assert run("predict out/fit.nc data.csv")[0] == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --y y --out out", "absent.csv"),
        ("fit data.csv --y z --out out", "'z'"),
        ("fit data.csv --y y --x z --out out", "'z'. The columns are 'x', 'y'"),
        ("fit data.csv --y y --model data.csv --out out", "model file data.csv failed"),
        ("fit data.csv --y y --out data.csv", "Cannot write"),
        ("fit numbered.csv --y y --out out", "only numbers the rows"),
        ("fit data.csv --y y --x Y --out out", "is the response"),
        ("fit data.csv --y y --sheet a --out out", "Only a workbook"),
        ("fit data.csv --y y --encoding klingon --out out", "unknown encoding"),
        ("fit data.csv --y y --dates z --out out", "--dates names 'z'"),
        ("predict fit.nc data.csv --out .", "not a file"),
        ("fit coded.csv --y y --out out", "--na-values -99.99"),
        ("predict data.csv data.csv", "not a bayesgp fit"),
        ("fit summary.csv --y y --out .", "would overwrite summary.csv"),
        ("forecast data.csv --horizon 3", "Name its response with --y"),
        ("forecast fit.nc --horizon 3 --seed 0", "--seed is for fitting"),
        ("forecast fit.nc --horizon 3 --y y", "drop --y"),
        ("forecast data.csv --y y --horizon 0", "--horizon must be"),
        ("forecast data.csv --y y --horizon 3 --out data.csv", "would overwrite"),
        ("report fit.nc --out fit.nc", "would overwrite"),
    ],
)
def test_bad_input_exits_with_2(run, tmp_path, wave, line, message):
    wave.y.to_csv("numbered.csv")
    wave.to_csv("summary.csv", index=False)
    wave.assign(y=wave.y.mask(wave.index < 7, -99.99)).to_csv("coded.csv", index=False)
    status, _, err = run(line)
    assert (status, message in err) == (2, True)
    assert not list(tmp_path.glob("out/*"))


def test_earlier_results_survive_a_failure(run, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.csv").write_text("earlier")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(bg.Fit, "report", interrupt)
    assert run("fit data.csv --y y --seed 1 --out out")[0] == 130
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_fit_by_group(run, wave):
    labels = np.repeat(["=1+1", "b", "flat"], 40)
    pd.concat([wave, wave, wave.assign(y=1)]).assign(site=labels).to_csv("data.csv", index=False)
    status, _, err = run("fit data.csv --y y --by site --seed 1 --out out")
    groups = pd.read_csv("out/groups.csv")
    assert (status, "flat: The response 'y' is constant" in err) == (2, True)
    assert groups.status.tolist() == ["converged", "converged", "failed"]
    assert not groups.group[0].startswith("=")
    assert bg.load(f"out/{groups.file[1]}").n_obs == 40
    assert "2 were up to date" in run("fit data.csv --y y --by site --seed 1 --out out")[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayesgp", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert "numpy" not in result.stderr


def test_labels_that_look_like_numbers_stay_labels(run, tmp_path, wave):
    labels = ["1.1", "1.10", "007", "7"]
    frame = pd.concat([wave.assign(g=label, y=wave.y + 10 * i) for i, label in enumerate(labels)])
    frame.to_csv("data.csv", index=False)
    assert run("fit data.csv --y y --by g --seed 1 --out by")[0] == 0
    assert pd.read_csv("by/groups.csv", dtype=str).group.tolist() == labels
    (tmp_path / "m.py").write_text("import bayesgp as bg\ngp = bg.GP(bg.RBF() + bg.Group('g'))")
    assert run("fit data.csv --y y --x x --model m.py --seed 1 --out out")[0] == 0
    (tmp_path / "new.csv").write_text("x,g\n3.14,1.10\n3.14,007\n")
    predicted = pd.read_csv(io.StringIO(run("predict out/fit.nc new.csv")[1]))
    assert_allclose(predicted["mean"], [15, 25], atol=0.3)


def test_an_input_that_the_model_would_ignore_is_refused(run, tmp_path):
    (tmp_path / "m.py").write_text("import bayesgp as bg\ngp = bg.GP(bg.RBF('x'))")
    assert "does not use 'w'" in run("fit data.csv --y y --x w --model m.py --out out")[2]
