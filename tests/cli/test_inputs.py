"""Files as people save them, through whole commands."""

import io
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.cli.main import main

pytestmark = pytest.mark.filterwarnings("always::UserWarning")
FIXED = "bg.Matern52({}lengthscale=30, amplitude=1)"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # Drawing the report is most of the cost of a fit whose parameters are fixed.
    monkeypatch.setattr(bg.Fit, "report", lambda _, path: path.write_text(""))
    kernels = {
        "any.py": FIXED.format(""),
        "sites.py": FIXED.format("'date', ") + " + bg.Group('site', amplitude=1)",
    }
    for name, kernel in kernels.items():
        write(name, f"import bayesgp as bg\ngp = bg.GP({kernel}, noise=bg.Noise(sd=0.5))")
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def sites():
    dates = pd.date_range("2020-03-04", periods=8, freq="5D")
    y = [1.5, 2.25, 1, 3, 2.5, 4, 2, None]
    return pd.DataFrame({"date": dates, "site": ["=North", "Côte"] * 4, "y": y})


@pytest.fixture
def fitted(run, sites):
    sites.to_csv("sites.csv", index=False)
    assert run("fit sites.csv --y y --model sites.py --out out")[0] == 0
    return bg.load("out/fit.nc")


def write(name, text):
    Path(name).write_text(text, "utf-8")


def test_an_untidy_file_gives_the_same_results(run, fitted, sites):
    body = sites.rename(columns=str.upper).assign(**{"": None})
    text = body.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y", na_rep=" ")
    write("untidy.csv", f"\ufeffStation;12\nHeight;4,5\n{text};;;\n".replace("\n", "\r\n"))
    status, out, _ = run("fit untidy.csv --y y --model sites.py --out again")
    assert (status, fitted.notes[0] in out) == (0, True)
    assert Path("again/predictions.csv").read_bytes() == Path("out/predictions.csv").read_bytes()
    assert pd.read_csv("again/predictions.csv").site[0] == "'=North"


@pytest.mark.parametrize(
    ("date", "option"),
    [("03/04/2020", "--date-order dmy"), ("20200403", "--dates date"), ("43924", "--dates date")],
)
def test_new_dates_that_are_ambiguous_name_their_option(run, fitted, date, option):
    write("new.csv", f"SITE,Date\nCo\u0302te,{date}\n")
    status, _, err = run("predict out/fit.nc new.csv")
    assert (status, option in err) == (2, True)
    _, out, err = run(f"predict out/fit.nc new.csv {option}")
    expected = fitted.predict({"date": "2020-04-03", "site": "Côte"}).mean
    assert_allclose(pd.read_csv(io.StringIO(out))["mean"], expected)
    assert err == f"note: {fitted.notes[0]}\n"


def test_new_data_with_an_unseen_label_or_without_a_column(run, fitted):
    write("new.csv", "site,date\nCÔTE,2020-04-03\n")
    status, _, err = run("predict out/fit.nc new.csv")
    assert (status, "resembles 'Côte'" in err) == (2, True)
    write("new.csv", "place,day\na,2020-04-03\n")
    assert "The columns are 'place', 'day'" in run("predict out/fit.nc new.csv")[2]


def test_known_errors_are_optional_in_new_data(run, wave):
    noise = bg.Noise(sd=0, known_sd="se")
    gp = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=noise)
    gp.fit(wave.assign(se=0.2), "y").save("fit.nc")
    for text, se in ("x\n5\n", 0), ("x,SE\n5,3\n", 3):
        write("new.csv", text)
        row = pd.read_csv(io.StringIO(run("predict fit.nc new.csv")[1])).iloc[0]
        assert row.y_sd**2 == pytest.approx(row.sd**2 + se**2)


@pytest.mark.parametrize(
    ("name", "values", "warning", "used"),
    [
        ("", [0, 2, 3, 7], "Left out column 'Unnamed: 0', which only numbers", False),
        ("Row_ID", [4, 3, 2, 1], "only numbers the rows", False),
        ("notes", [""] * 4, "is empty", False),
        ("X", [1, 2, 3, 4], "may only number the rows", True),
        ("id", [1, 2, 5, 9], "may only number the rows", True),
        ("day", [20200130, 20200131, 20200201, 20200202], "--dates day", True),
        ("year", [2001, 2002, 2003, 2004], "", True),
    ],
)
def test_doubtful_columns_are_never_used_in_silence(run, name, values, warning, used):
    table = pd.DataFrame({name: values, "t": [0.5, 9, 3, 7], "y": [1, 3, 2, 5]})
    table.to_csv("data.csv", index=False)
    status, _, err = run("fit data.csv --y y --model any.py --out out")
    assert (status, warning in err, bool(err)) == (0, True, bool(warning))
    assert bg.load("out/fit.nc").columns == [name, "t"][not used :]


def test_labels_that_differ_only_in_case_draw_a_warning(run, sites):
    sites.assign(site=["a", "b", "A", "b"] * 2).to_csv("data.csv", index=False)
    status, _, err = run("fit data.csv --y y --model sites.py --out out")
    assert (status, "line 4: 'A' and 'a' are different groups" in err) == (0, True)


@pytest.mark.parametrize("solver", ["dense", "statespace", "vecchia"])
def test_the_solver_and_the_notes_of_groups(run, sites, solver):
    sites.query("site == 'Côte'").to_csv("data.csv", index=False)
    line = f"fit data.csv --y y --x DATE --model any.py --solver {solver} --out out"
    assert run(line)[0] == 0
    assert bg.load("out/fit.nc").solver == solver
    status, out, err = run(f"{line} --by Site")
    groups = pd.read_csv("out/groups.csv")
    assert (status, bg.load(f"out/{groups.file[0]}").solver) == (0, solver)
    assert groups.notes[0].startswith("Left out 1 of 4 rows")
    assert f"Côte: {groups.notes[0]}" in out
    assert "also holds fit.nc" in err


def test_an_input_in_another_case_than_the_models_is_one_input(run, sites):
    write("trend.py", "import bayesgp as bg\ngp = bg.GP(mean=['date'])")
    sites.to_csv("data.csv", index=False)
    run("fit data.csv --y y --x DATE --model trend.py --draws 20 --seed 1 --out out")
    assert bg.load("out/fit.nc").columns == ["date"]


def test_labels_that_the_kernel_cannot_take_name_the_option(run, sites):
    sites.to_csv("data.csv", index=False)
    status, _, err = run("fit data.csv --y y --model any.py --out out")
    assert (status, "'site' holds labels" in err, "--x" in err) == (2, True, True)


def test_an_empty_column_of_groups_is_refused(run, sites):
    sites.assign(site=None).to_csv("data.csv", index=False)
    status, _, err = run("fit data.csv --y y --by site --out out")
    assert (status, "'site' is empty" in err) == (2, True)


def test_no_result_is_replaced_if_one_cannot_be(run, fitted):
    Path("out/report.html").unlink()
    Path("out/report.html").mkdir()
    write("out/summary.csv", "earlier")
    assert run("fit sites.csv --y y --model sites.py --out out")[0] == 2
    assert Path("out/summary.csv").read_text() == "earlier"


def test_an_ascii_locale(run, sites, monkeypatch):
    sites.rename(columns={"y": "µ"}).to_csv("data.csv", index=False)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("fit data.csv --y µ --model sites.py --out out")[0] == 0
    assert run("predict out/fit.nc data.csv")[0] == 0
    assert b"Fit of \\xb5" in stream.buffer.getvalue()
    assert "Côte".encode() in stream.buffer.getvalue()


def test_a_closed_pipe_costs_no_results(run, sites, monkeypatch):
    sites.dropna().to_csv("data.csv", index=False)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert run("fit data.csv --y y --model sites.py --out out") == (141, "", "")
    assert bg.load("out/fit.nc").n_obs == 7
