import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesgp.cli.tables import formats, read_table, write_table
from bayesgp.errors import DataWarning, InputError


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", columns=("y",), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns, **options)

    return read


def column(*cells):
    return "x,y\n" + "".join(f'{i},"{cell}"\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x,y\n1.5,-2\n3,4.25", [2, 3]),
        ("\ufeffx,y\r\n1.5,-2\r\n3,4.25\r\n", [2, 3]),
        ("x,y\r1.5,-2\r3,4.25\r", [2, 3]),
        ("x;y\n1,5;-2\n3;4,25\n", [2, 3]),
        ("x\ty\n1.5\t−2\n3\t4.25\n", [2, 3]),
        ("  x   y\n1.5  -2 \n  3\t4.25\n", [2, 3]),
        (' x , "y" \n 1.5 , -2\n3 , "4.25" \n', [2, 3]),
        ('# a, "b\n#\nx,y\n1.5,-2\n# recalibrated\n3,4.25\n', [4, 6]),
        ("# x y\n1.5 -2\n3 4.25\n", [2, 3]),
        ("Survey, north\n\nx,y\n1.5,-2\n3,4.25\n", [4, 5]),
        ("Survey, north\nx,y\n1.5,-2\n3,4.25\n", [3, 4]),
        ("Survey,,\nMade,2024-01-01,\nx,y,\n1.5,-2,\n,,\n\n3,4.25,,\n", [4, 7]),
        ("Survey data\nx y\n1.5 -2\n# moved in 2020\n3 4.25\n", [3, 5]),
        ("Our y at 3 depths\n# by hand\nx y\n1.5 -2\n3 4.25\n", [4, 5]),
        ("y\nMade,2024-01-01\nx,y\n1.5,-2\n#moved\n3,4.25\n", [4, 6]),
        ("Station,12\nLatitude,45.2\n\nx,y\n1.5,-2\n3,4.25\n", [5, 6]),
        ("Station;12\nLatitude;45,2\nx;y\n1,5;-2\n3;4,25\n", [4, 5]),
        ("Variable,y\nx,y\n1.5,-2\n3,4.25\n", [3, 4]),
        ("Place,Result\nx,y\n1.5,-2\n3,4.25\n", [3, 4]),
        ("sep=;\nx;y\n1,5;-2\n3;4,25\n", [3, 4]),
        ("# x,y\n# m,s\n#\n1.5,-2\n3,4.25\n", [4, 5]),
        ("x\ty\n1.5\t\t-2\n3\t4.25\n", [2, 3]),
        ("x y\n1.5\t-2\n3\t4.25\n", [2, 3]),
        ("x , Y\n1.5,-2\n3,4.25\n", [2, 3]),
    ],
)
def test_layouts_give_the_same_values_and_their_own_line_numbers(read, text, lines):
    expected = pd.DataFrame({"x": [1.5, 3], "y": [-2, 4.25]}, index=lines)
    pd.testing.assert_frame_equal(read(text), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sea level\n1\n2\n", {"sea level": [1, 2]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("x,y\n1,5\n2,5\n", {"x": [1, 2], "y": [5, 5]}),
        ("site\nPlot 1\nPlot 2\n", {"site": ["Plot 1", "Plot 2"]}),
        ("x,2020\n1,2\n3,4\n", {"x": [1, 3], "2020": [2, 4]}),
        ("x,note\n1,a;b\n2,c;d\n", {"x": [1, 2], "note": ["a;b", "c;d"]}),
        ("site,y\n#a,1\n#b,2\n", {"site": ["#a", "#b"], "y": [1, 2]}),
        ("x;y\n0,5;1,234\n1;2,345\n", {"x": [0.5, 1], "y": [1.234, 2.345]}),
        ("site name\ty\nPlot 1\t2\n", {"site name": ["Plot 1"], "y": [2]}),
        ("g,y\ny,1\nz,2\ny,3\n", {"g": ["y", "z", "y"], "y": [1, 2, 3]}),
        ("Survey\n2020,y\n1,2\n3,4\n", {"2020": [1, 3], "y": [2, 4]}),
        ("g,2020,y\ny,1,2\nz,3,4\n", {"g": ["y", "z"], "2020": [1, 3], "y": [2, 4]}),
        ("# g y\ny 1\nz 2\n", {"g": ["y", "z"], "y": [1, 2]}),
        ("sep=,\ndate\n2020-01-02\n", {"date": [pd.Timestamp("2020-01-02")]}),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', {"Unnamed: 0": [1, 2], "x": [5, 7], "y": [6, 8]}),
        (",Unnamed: 0,y\n0,1,2\n", {"Unnamed: 0.1": [0], "Unnamed: 0": [1], "y": [2]}),
        (
            "g,y\nTotal,1\na,1\nb,1\nTotal,3\n",
            {"g": ["Total", "a", "b", "Total"], "y": [1, 1, 1, 3]},
        ),
    ],
)
def test_tables_that_resemble_other_layouts(read, text, expected):
    assert read(text, columns=list(expected)[-1:]).to_dict("list") == expected


def test_line_numbers_count_the_lines_within_a_cell(read):
    assert list(read('y,note\n1,"a\nb"\n2,c\n').index) == [2, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("# only a comment\n\n", "is empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "Line 1 holds data"),
        ("a,2\nb,4\n", "Line 1 holds data"),
        ("y,y\n1,2\n", "'y' fits columns 1 .* and 2"),
        ("x,,y\n1,2,3\n", "Column 2 has a value on line 2"),
        ("x,y\n1,2\n3,4,5\n", "Line 3 has 3"),
        ("x,y\n1\n3,4\n5,6\n", "Line 2 has 1"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3: a quotation mark"),
        ("x,y\n1,é\n".encode("latin-1"), "--encoding cp1252"),
        ("x,y\n1,2\n".encode("utf-16"), "--encoding utf-16"),
        ("a;sea y\n1;2\n", "no column 'y'. The columns are 'a', 'sea y'"),
        ("g,value\nx,1\ny,2\nx,3\n", "no column 'y'. The columns are 'g', 'value'"),
        ("1,2\nx,y\n3,4\n", "Line 1 holds data, above the header"),
        ("g,y\na,1\nb,2\nc,4\nTotal,7\n", "Line 5 holds the totals"),
        ("x,y\n" + "1,2\n" * 6 + "6,12\n", "Line 8 holds the totals"),
        pytest.param(column(*range(20), *["trace"] * 30), "line 22: 'trace'", id="mostly trace"),
        ("g,y\na,lost\na,2\nb,4\n", "'y', line 2: 'lost'"),
        ("x;y\n1;1.234\n", "'1.234' may be in thousands"),
        (column(1, "oops", 3), "'y', line 3: 'oops' is not a plain number.*--na-values"),
        (column("5%", "6%"), "not a plain number"),
        (column(12, "1,234"), "'y', line 3: '1,234'.*--decimal"),
        (column(1.5, 2.5, "3,5"), "line 4: '3,5'.*--decimal"),
        (column("01/01/2020", "03/04/2020"), "'y', line 3: '03/04/2020'.*--date-order"),
        (column("13/01/2020", "01/13/2020"), "line 3.*not a date"),
        (column("2020-01-01", "2020-13-01"), "line 3.*not a date"),
        (column("2020-01-01", "soon"), "line 3.*not a date"),
        (column("2020-01-01 10:00 EST"), "line 2.*not a date"),
        (column("13/01/20"), "two-digit year.*--date-order"),
        (column("Mar-20"), "a day or a year"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_damaged_binary_files_are_refused(read, name):
    with pytest.raises(InputError, match=r"not (a )?readable"):
        read("x,y\n1,2\n", name)


def test_missing_and_oversized_files_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.csv.*cannot be read"):
        read_table(tmp_path / "absent.csv", ["y"])
    monkeypatch.setattr(formats, "LARGEST_FILE_MB", 1)
    with pytest.raises(InputError, match="over 1 MB"):
        read("1,2\n" * 300_000)
    monkeypatch.setattr(formats, "MOST_PARQUET_CELLS", 2)
    with pytest.raises(InputError, match="over 2 cells"):
        read(pd.DataFrame({"x": [1, 2, 3]}).to_parquet(), "data.parquet")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1,234", "0.5"], {}, [1234, 0.5]),
        (["1.234,5", "1 000"], {}, [1234.5, 1000]),
        (["1.234", "1e-3", ".5", 0.1 + 0.2], {}, [1.234, 0.001, 0.5, 0.1 + 0.2]),
        (["NA", "n/a", "***", "", "-", "None", 1], {}, [np.nan] * 6 + [1]),
        (["lost", 1], {"na_values": ["lost"]}, [np.nan, 1]),
        ([315, "-99.990", 420], {"na_values": ["-99.99"]}, [315, np.nan, 420]),
        ([315, -99.99, 420], {"na_values": ["keep:-99.99"]}, [315, -99.99, 420]),
        ([-99, -97, -96], {}, [-99, -97, -96]),
        ([10, 9999, 20000], {}, [10, 9999, 20000]),
    ],
)
def test_numbers(read, cells, options, expected):
    assert_array_equal(read(column(*cells), **options)["y"], expected)


@pytest.mark.parametrize(
    ("code", "others"),
    [(-99.99, [315, 420, -99.99]), (9999, [1, 2, -999]), (-99, range(0, 300, 3))],
)
def test_codes_for_missing_are_refused(read, code, others):
    with pytest.raises(InputError, match=f"line 2.*--na-values {code} .*keep:{code} "):
        read(column(code, *others))


@pytest.mark.parametrize(
    ("cell", "order", "expected"),
    [
        ("2020-03-14", None, "2020-03-14"),
        ("2020/3/4", "dmy", "2020-03-04"),
        ("2020-03", None, "2020-03-01"),
        ("03/2020", None, "2020-03-01"),
        ("Mar 2020", None, "2020-03-01"),
        ("14.03.2020", None, "2020-03-14"),
        ("3/14/2020 1:30 PM", None, "2020-03-14 13:30"),
        ("14-Mar-2020", None, "2020-03-14"),
        ("2020-Mar-14", None, "2020-03-14"),
        ("2020 Mar", None, "2020-03-01"),
        ("14. 3. 2020", None, "2020-03-14"),
        ("20200314T1330", None, "2020-03-14 13:30"),
        ("4. 3. 20", "dmy", "2020-03-04"),
        ("March 14, 2020", None, "2020-03-14"),
        ("2020-03-14T12:00:00+02:00", None, "2020-03-14 10:00Z"),
        ("14/03/2020 10:00 UTC+2", None, "2020-03-14 08:00Z"),
        ("14 Mar 2020 1:00 PM GMT-0330", None, "2020-03-14 16:30Z"),
        ("03/04/2020", "dmy", "2020-04-03"),
        ("03/04/58", "mdy", "1958-03-04"),
        ("14-Mar-20", "dmy", "2020-03-14"),
    ],
)
def test_dates(read, cell, order, expected):
    dates = read(column(cell, "NA"), date_order=order)["y"]
    assert list(dates) == [pd.Timestamp(expected), pd.NaT]


def test_one_date_settles_the_order_of_its_column(read):
    assert read(column("03/04/2020", "13/04/2020"))["y"][2] == pd.Timestamp("2020-04-03")


def test_labels_are_stripped_and_none_is_a_label(read):
    labels = read(column(" low ", "none", "NA"))["y"]
    assert list(labels.fillna("?")) == ["low", "none", "?"]


def test_workbooks_and_parquet_match_text(read, tmp_path):
    frame = pd.DataFrame(
        {"t": pd.to_datetime(["2020-03-04", "2020-03-05"]), "y": [1.234, np.nan], "g": ["a", "b"]}
    )
    expected = read(frame.to_csv(index=False))
    frame.to_excel(tmp_path / "data.xlsx", index=False, startrow=2, startcol=1)
    frame.set_index("t").to_parquet(tmp_path / "data.parquet")
    for name, lines in ("data.xlsx", [4, 5]), ("data.parquet", [1, 2]):
        for decimal in None, ",":
            found = read_table(tmp_path / name, ["y"], decimal=decimal)
            pd.testing.assert_frame_equal(found, expected.set_axis(lines))


def test_the_sheet_with_the_columns_is_read(tmp_path):
    path = tmp_path / "data.xlsx"
    sheets = {
        "Blank": {},
        "Cover": {"Column": ["y"]},
        "Sites": {"z": [8, 9]},
        "2023": {"y": [1, 2]},
        "Later": {"y": [3, 4]},
    }
    with pd.ExcelWriter(path) as book:
        for title, cells in sheets.items():
            pd.DataFrame(cells).to_excel(book, sheet_name=title, index=False)
    with pytest.warns(DataWarning, match=r"'2023', and not \['Later'\]. --sheet"):
        assert list(read_table(path, ["y"])["y"]) == [1, 2]
    assert list(read_table(path, ["y"], sheet="later")["y"]) == [3, 4]
    assert list(read_table(path, ["z"])["z"]) == [8, 9]
    with pytest.raises(InputError, match=r"no sheet 'Data'.*'Sites'"):
        read_table(path, ["y"], sheet="Data")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_named(read, encoding):
    table = read("°C\ty\r\n1\t2\r\n".encode(encoding), encoding=encoding)
    assert table.to_dict("list") == {"°C": [1], "y": [2]}


def test_accents_match_however_they_are_stored(read):
    table = read("e\u0301,y\no\u0302,1\n\u00f4,2\n", columns=["\u00c9"])
    assert list(table["\u00c9"]) == ["\u00f4"] * 2


def test_numbers_are_dates_where_asked(read):
    dates = read(column(20200314, 43904.5, "NA"), dates=["Y"])["y"]
    assert list(dates) == [pd.Timestamp("2020-03-14"), pd.Timestamp("2020-03-14 12:00"), pd.NaT]
    for number in 2020, 20201301:
        with pytest.raises(InputError, match=r"line 2.*is neither a date"):
            read(column(number), dates=["y"])


def test_a_row_of_means_draws_a_warning(read):
    with pytest.warns(DataWarning, match="Line 5 .* seems to average"):
        read("g,y\na,1\nb,2\nc,6\nMean,3\n", optional=[])


def test_codes_match_in_single_precision(read):
    content = pd.DataFrame({"y": np.float32([315, -99.99, 420])}).to_parquet()
    with pytest.raises(InputError, match=r"--na-values -99\.99 "):
        read(content, "data.parquet")
    assert read(content, "data.parquet", na_values=["-99.99"])["y"].count() == 2


def test_faults_in_unused_columns_are_no_error(read):
    frame = read(" CO2 ,z,z,\n1,2,3,4\n5,oops,6,\n", columns=["co2"], optional=["absent"])
    assert frame.to_dict("list") == {"co2": [1, 5]}


def test_an_exact_name_comes_before_another_case(read):
    table = read("t,T,CO2\n1,2,3\n", columns=["T", "co2"])
    assert table.to_dict("list") == {"t": [1], "T": [2], "co2": [3]}


def test_written_text_cannot_become_a_formula():
    frame = pd.DataFrame(
        {"=a": pd.Categorical(["=1+1", " @b"]), "y": [-1.5, 2], "z": ["-3", "c\r=1;+d"]},
        index=pd.Index(["-e", "f"], name="+g"),
    )
    before, stream = frame.copy(), io.StringIO()
    write_table(frame, stream, index=True)
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [
        ["'+g", "'=a", "y", "z"],
        ["'-e", "'=1+1", "-1.5", "-3"],
        ["f", "' @b", "2.0", "c\n'=1;'+d"],
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_written_numbers_read_back_exactly(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["x", "β"])
    write_table(frame, tmp_path / "out.csv")
    assert_array_equal(read_table(tmp_path / "out.csv", ["x"]), frame)


@pytest.mark.parametrize(("low", "high", "stray"), [(0.3, 6, -150), (-8, 560, 300)])
def test_other_values_do_not_hide_a_code_that_fills_many_rows(low, high, stray):
    from bayesgp.cli.tables.values import _without_codes

    others = [*np.random.default_rng(0).uniform(low, high, 40).round(2), stray]
    with pytest.raises(InputError, match="--na-values -200"):
        _without_codes(pd.Series([*others, *[-200] * 9], name="y"), [])
    for honest in (0, min(others[:-1]), max(others[:-1])):  # No rain, and limits of detection.
        assert _without_codes(pd.Series([*others[:-1], *[honest] * 9], name="y"), []).notna().all()
