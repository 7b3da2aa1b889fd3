"""Files as they are published give the fit that the clean file gives, or are refused."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import bayesgp as bg
from bayesgp.cli.main import main

pytestmark = pytest.mark.filterwarnings("always::UserWarning")
CLEAN = pd.DataFrame({"x": [0.5, 1.5, 2, 4], "site": list("aabb"), "y": [1.25, 2, 1.5, 3]})
TOP, BOTTOM = "0.5,a,1.25\n1.5,a,2\n", "2,b,1.5\n4,b,3\n"
MODEL = """import bayesgp as bg
kernel = bg.Matern52("x", lengthscale=1, amplitude=1) + bg.Group("site", amplitude=1)
gp = bg.GP(kernel, noise=bg.Noise(sd=0.1))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bg.Fit, "report", lambda _, path: path.write_text(""))
    Path("model.py").write_text(MODEL)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def fit(run):
    """Fit a file, and return the inputs and the response that were used."""

    def fit(name, options=""):
        status, _, err = run(f"fit {name} --y y --model model.py --out out {options}")
        assert status == 0, err
        y = bg.load("out/fit.nc").idata.observed_data["Y"].to_numpy()
        return pd.read_csv("out/predictions.csv")[["x", "site"]].assign(y=y)

    return fit


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"x,site,y\nm,,mg/l\n{TOP}{BOTTOM}", ""),
        (f"x,site,y\n[m],-,%\nSmp,Smp,Avg\n{TOP}{BOTTOM}", ""),
        (f"x,site,y\n{TOP}\ufeffx,site,y\n{BOTTOM}", ""),
        (f"x,site,y\ns,name,ppm\n{TOP}x,site,y\ns,name,ppm\n{BOTTOM}", ""),
        (f'% made, "by us\nx,site,y\n{TOP}% moved\n{BOTTOM}', ""),
        (f"% a title\n% x,site,y\n{TOP}% moved in 2020\n{BOTTOM}".replace(",", " "), ""),
        (TOP + BOTTOM, "--names x site y"),
        (f"# a note\n{TOP}{BOTTOM}".replace(",", "  "), "--names x,site,y"),
        (f"depth,place,value\n{TOP}{BOTTOM}", "--names x site y"),
        pytest.param(CLEAN.assign(note="z" * 200_000).to_csv(index=False), "", id="long cells"),
    ],
)
def test_layouts(fit, text, options):
    Path("data.txt").write_text(text, "utf-8")
    pd.testing.assert_frame_equal(fit("data.txt", options), CLEAN)


def test_a_row_of_dashes_for_units_is_no_point_to_predict(run, fit):
    Path("data.csv").write_text(f"x,site,y\n-,,-\n{TOP}{BOTTOM}")
    fit("data.csv")
    status, out, _ = run("predict out/fit.nc data.csv")
    assert (status, list(pd.read_csv(io.StringIO(out)).x)) == (0, list(CLEAN.x))


def test_a_name_may_start_with_a_comment_mark(run):
    Path("data.csv").write_text(f"% x,site,y\n{TOP}{BOTTOM}")
    Path("model.py").write_text(MODEL.replace('"x"', '"% x"'))
    assert run("fit data.csv --y y --model model.py --out out")[0] == 0


def test_no_header_names_the_option(run):
    Path("data.csv").write_text(TOP + BOTTOM)
    status, _, err = run("fit data.csv --y y --out out")
    assert (status, "--names" in err) == (2, True)
    status, _, err = run("fit data.csv --y y --names x y --out out")
    assert (status, "Line 1 has 3" in err) == (2, True)


@pytest.mark.parametrize("codes", [[-200], [-1], [77], [888, 777], [-200, 1e30]])
def test_a_repeated_value_that_stands_apart_is_named(run, fit, codes):
    y = np.append(np.linspace(0.3, 6, 82), codes * 9)
    pd.DataFrame({"x": np.linspace(0, 9, len(y)), "site": "a", "y": y}).to_csv(
        "data.csv", index=False
    )
    status, _, err = run("fit data.csv --y y --model model.py --out out")
    assert (status, f"--na-values {codes[0]} if" in err) == (2, True)
    assert len(fit("data.csv", " ".join(f"--na-values={code}" for code in codes))) == 82


@pytest.mark.parametrize("x", [[0, 1], [-1, 0, 1], [0, 0.1, 1, 10, 100], [1, 2, 3, 7, 28, 365]])
def test_the_levels_of_a_design_are_not_codes(fit, x):
    pd.DataFrame({"x": x * 3, "site": "a"}).reset_index(names="y").to_csv("data.csv", index=False)
    assert list(fit("data.csv").x) == x * 3


def test_parquet_columns_that_are_not_used_may_hold_anything(run, fit):
    extras = {"geometry": [b"\x01\xff\xfe"] * 4, "tags": [[1, 2]] * 4, "more": [{"a": 1}] * 4}
    CLEAN.assign(**extras).to_parquet("data.parquet")
    pd.testing.assert_frame_equal(fit("data.parquet"), CLEAN)
    _, _, err = run("fit data.parquet --y y --draws 20 --seed 1 --out all")
    assert "Left out column 'geometry'" in err
    assert bg.load("all/fit.nc").columns == ["x", "site"]


def test_long_identifiers_in_parquet_stay_apart(fit):
    ids = [2**53, 2**53 + 1, 2**53, None]
    CLEAN.assign(site=pd.Series(ids, dtype=object)).to_parquet("data.parquet")
    assert list(fit("data.parquet").site) == ids[:3]


def workbook(frame):
    book = openpyxl.Workbook()
    for row in [[], [None, *frame], *([None, *row] for row in frame.to_numpy().tolist())]:
        book.active.append(row)
    return book


def test_a_merged_label_belongs_to_each_of_its_rows(fit):
    book = workbook(CLEAN)
    for cells in ("C3:C4", "C5:C6"):
        book.active.merge_cells(cells)
    book.save("data.xlsx")
    pd.testing.assert_frame_equal(fit("data.xlsx"), CLEAN)


def test_a_hidden_sheet_is_read_only_if_named(fit):
    book = workbook(CLEAN)
    book.copy_worksheet(book.active)
    book.active["D3"], book.active.sheet_state = 9, "hidden"
    book.active = 1
    book.save("data.xlsx")
    pd.testing.assert_frame_equal(fit("data.xlsx"), CLEAN)
    assert fit("data.xlsx", "--sheet Sheet").y[0] == 9


def test_day_counts_start_where_the_workbook_says(fit):
    book = workbook(CLEAN.assign(x=[42442, 42443, 42444, 42445]))
    book.epoch = CALENDAR_MAC_1904
    book.save("data.xlsx")
    assert fit("data.xlsx", "--dates x").x[0] == "2020-03-14"


def test_zones_and_labels_in_files_are_read_as_in_python(run, fit):
    CLEAN.assign(x=[f"2020-01-01 1{h}:00 UTC+2" for h in range(4)]).to_csv("data.csv", index=False)
    assert fit("data.csv").x[0] == "2020-01-01 08:00:00+00:00"
    Path("new.csv").write_text("x,site\n2020-01-01 10:00,a\n2020-01-01T08:00Z,a\n2020-01-02,c\n")
    _, out, err = run("predict out/fit.nc new.csv")
    expected = bg.load("out/fit.nc").predict({"x": "2020-01-01 17:00+09:00", "site": "a"}).mean
    assert_allclose(pd.read_csv(io.StringIO(out))["mean"][:2], expected[0])
    assert err.count("line 4: 'c' was not in the training data") == 1
