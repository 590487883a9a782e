"""Data files, as people really save them, give the clean file's result or a clear refusal."""

import datetime
import decimal
import gzip
import itertools
import sys
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from pseudor2.errors import DataError, DataNote, MissingExtraError, OptionError
from pseudor2.files import read_data

SHARED = Path(__file__).parents[3] / "shared" / "reference" / "data"
NAN = np.nan


def sample(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "région": rng.choice(["Côte", "north east", "south"], n),
            "vote": rng.choice(["no", "yes"], n),
            "age": rng.integers(18, 90, n),
            "net income": rng.normal(0, 3000, n).round(2),
        }
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path, **options)

    return read


@pytest.fixture
def column(read):
    """Read cells as column x of a semicolon file."""

    def column(cells, **options):
        lines = [f"r{row};{cell}" for row, cell in enumerate(cells)]
        return read("\n".join(["id;x", *lines]), **options)["x"]

    return column


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def grouped(frame):
    return frame.assign(**{"net income": frame["net income"].map("{:,.2f}".format)})


SAVED = {
    "plain": csv,
    "semicolons": lambda f: csv(f, sep=";", decimal=","),
    "semicolons with points": lambda f: csv(f, sep=";"),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "pipes": lambda f: csv(f, sep="|"),
    "sep line": lambda f: "\ufeffsep=;\n" + csv(f, sep=";"),
    "windows": lambda f: "\ufeff" + csv(f).replace("\n", "\r\n"),
    "old mac": lambda f: csv(f).replace("\n", "\r"),
    "all quoted": lambda f: csv(f, quoting=1),
    "title": lambda f: "Survey, wave 2\n\n" + csv(f),
    "padded title": lambda f: "Survey,,,\nRows,200,,\n,,,\n" + csv(f),
    "group names": lambda f: "Who,,What,\n" + csv(f),
    "empty rows": lambda f: csv(f).replace("\n", "\n\n,,,\n  \n", 3) + ",,,\n\n",
    "empty columns": lambda f: "\n".join(f",{line},," for line in csv(f).splitlines()),
    "trailing separators below": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator above": lambda f: csv(f).replace("\n", ",\n", 1),
    "padding": lambda f: csv(f).replace(",", " , ").replace("\n", "\xa0\n"),
    "decomposed accents": lambda f: unicodedata.normalize("NFD", csv(f)),
    "letter case": lambda f: csv(f).replace("yes", "YES", 2).replace("yes", "Yes ", 1),
    "unicode minus": lambda f: csv(f).replace("-", "−"),
    "thousands": lambda f: csv(grouped(f)),
    "german thousands": lambda f: csv(grouped(f), sep=";").translate(str.maketrans(".,", ",.")),
}


@pytest.mark.parametrize("n", [12, 300])
@pytest.mark.parametrize("way", SAVED)
def test_saved_files_give_the_clean_result(read, way, n):
    frame = sample(n).replace({"north east": "North east", "south": "South"})
    assert_frame_equal(read(SAVED[way](frame)), frame)
    assert_frame_equal(read(SAVED[way](frame), columns=["age"]), frame[["age"]])


@pytest.mark.skipif(not SHARED.exists(), reason="the reference data are not in this checkout")
def test_reference_data_read_as_in_pandas():
    for path in SHARED.iterdir():
        assert_frame_equal(read_data(path), pd.read_csv(path), check_exact=True)


def test_suffixes_compression_and_encodings(read):
    frame = sample(9)
    assert_frame_equal(read(gzip.compress(csv(frame).encode()), "D.CSV.GZ"), frame)
    assert_frame_equal(read(csv(frame, sep=" "), "d.txt"), frame)
    for encoding in ["cp1252", "utf-16"]:
        assert_frame_equal(read(csv(frame).encode(encoding), encoding=encoding), frame)
        with pytest.raises(DataError, match="--encoding"):
            read(csv(frame).encode(encoding))


@pytest.mark.parametrize(
    "content",
    [
        "y\n0\n1\n",
        "a,b\nx,u\n\ny,v\n",
        ",a,b\nr1,x,u\nr2,y,v\n",
        "a,,c\n1,2,3\n4,5,6\n",
        "a,b,c\n1,,\n2,,\n3,,4\n",
        "id,age,2020\n1,30,5\n2,40,7\n",
        'a,b\n1,"x, y"\n2,5\'11"\n3,z\n',
        "a,b\n1.234,1\n2.345,5\n",
        "a,b\nx,1\ny,2\nZimbabwe,\n",
        "a,b\nAverage,1\nGood,5\nAverage,2\n",
    ],
)
def test_odd_but_clean_files_read_as_in_pandas(read, tmp_path, content):
    assert_frame_equal(read(content), pd.read_csv(tmp_path / "data.csv"))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "", "NA", "n/a", ".", "#N/A", "NULL", "NaN ", ".a", "#DIV/0!"], {}, [1] + [NAN] * 9),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "2,345"], {"decimal": ","}, [1.234, 2.345]),
        (["1,234", "2,345"], {"decimal": "."}, [1234, 2345]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["1.234", "0.987"], {}, [1.234, 0.987]),
        (["1\u202f234,5", "1'000", "1.000.000"], {}, [1234.5, 1000, 1e6]),
        (["12%", "7,5 %"], {}, [0.12, 0.075]),
        (["$1,200.50", "-$3", "$-4"], {}, [1200.5, -3, -4]),
        (["1", "-99.0", "Refused", "2"], {"missing": [-99, "refused"]}, [1, NAN, NAN, 2]),
        (["1", "-99", "2"], {"missing": "-99"}, [1, NAN, 2]),
        (["0", "1", "2", "3+"], {}, ["0", "1", "2", "3+"]),
        (["0", "1", "2 or more"], {}, ["0", "1", "2 or more"]),
        (["01", "2", "x", "NA"], {"text": ["x"]}, ["01", "2", "x", NAN]),
        (["Golf", "911", "Polo"], {}, ["Golf", "911", "Polo"]),
        (["None", "Some", "NA", ""], {}, ["None", "Some", NAN, NAN]),
        (["EU", "NA", "AS", ""], {"text": "x"}, ["EU", "NA", "AS", NAN]),
        (["EU", "NA", "AS"], {"missing": ["NA"]}, ["EU", NAN, "AS"]),
        (["AA", "Aa", "aa"], {}, ["AA", "Aa", "aa"]),
        (["USA", "usa", "Norway"], {}, ["USA", "USA", "Norway"]),
        (["TRUE", "false", " True "], {}, [True, False, True]),
    ],
)
def test_cells(column, cells, options, expected):
    pd.testing.assert_series_equal(column(cells, **options), pd.Series(expected, name="x"))


def test_booleans_with_gaps(column):
    assert column(["TRUE", "NA", "false"]).tolist() == [True, pd.NA, False]


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1.234;2,5\n987;3\n", columns=["a"])["a"].tolist() == [1234, 987]
    assert read('a,b\n"1,234",2.5\n987,3\n')["a"].tolist() == [1234, 987]


def test_level_order_does_not_depend_on_spelling(column):
    spellings = ["no", "No", "NO", "yes", "Yes", "YES"]
    for cells in itertools.combinations(spellings, 3):
        if len({cell.lower() for cell in cells}) == 2:
            results = {tuple(sorted(set(column([*cells, cell, cell])))) for cell in cells}
            assert [[level.lower() for level in levels] for levels in results] == [["no", "yes"]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345"], r"'1,234' on line 2.*1\.234 or 1234.*--decimal ,"),
        (["987", "2.345"], r"'2\.345' on line 3.*--decimal"),
        (["1,5", "2,5", "3.5"], r"'3\.5' on line 4.*decimal mark"),
        (["0", "1", "0", "refused"], "'refused' on line 5.*--missing refused.*--text x"),
        (["0", "1", "None", "2"], "'None' on line 4"),
        (["0", "1", "0", "1", "a", "b", "c", "1"], "'a' on line 6"),
        ([*range(300), "1O", 3], "'1O' on line 302"),
        ([*range(18, 89), "89+", 20], r"'89\+'"),
        (["1", "2", "3"] + ["not asked"] * 9, "--missing 'not asked'"),
        (["12%", "15%", "0,3"], "'0,3' on line 4.*one unit"),
        (["0,2", "0,3", "<0,1"], "'<0,1' on line 4"),
        ([f"{kg} kg" for kg in range(50, 70)], "'50 kg' on line 2.*unit"),
        (["EU", "NA", "AS"], "'NA' on line 3.*--text x.*--missing NA"),
    ],
)
def test_ambiguous_cells_are_refused(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no data"),
        ("a,b\n1,x\0y\n", "Line 2 holds a zero"),
        ("1,2\n3,4\n", "Line 1.*--header"),
        ("Title\nx,2,3\ny,4,5\n", "Line 2.*--header"),
        ("x,u\ny,v\nx,u\n", "Line 1.*--header"),
        ("a,b,a\n1,2,3\n", "1 and 3 are both named 'a'"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3.*1 field"),
        ("a,b\n1,2\n3,4,5\n6\n7,8\n9,1\n", "Line 3.*3 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2.*3 fields"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "quotation mark on line 2"),
        ("a,b\nkg,cm\n1,2\n3,4\n5,7\n", "Line 2.*'kg'.*--header 2"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "Line 4.*'Total'.*--text a"),
        ("a,b\n" + "x,2\n" * 500 + "Mean,2\n", "Line 502.*'Mean'"),
        ("a,b\nx,2\ny,3\nz,4\n,9\n", "Line 5.*total of 'b'"),
        ("a,b\nx,2\ny,3\nSource: census,\n", "Line 4.*Source"),
        ("a,b\nx,2\ny,3\n\nProvisional\n", "Line 5.*Provisional"),
        ('T\n\na,b\n1,"x\ny"\n\n2,z\noops,z\n3,z\n', "'oops' on line 8"),
    ],
)
def test_ambiguous_layouts_are_refused(read, content, message):
    with pytest.raises(DataError, match=f"^data.csv: .*{message}"):
        read(content)


def test_options_settle_the_layout(read):
    assert list(read("Title\nland,1990,1991\nx,1,2\n", header=2)) == ["land", "1990", "1991"]
    assert read("a:b\n1:2\n", sep=":").to_dict("list") == {"a": [1], "b": [2]}
    assert len(read("firm,b\nShell,2\nBP,3\nTotal,4\n", text=["firm"])) == 3


def test_only_needed_columns_are_checked(read):
    content = "y,note,x,note\n0,1,5,a\n,oops,,b\n1,2,6,c\n"
    seen = []
    frame = read(content, columns=lambda names: seen.extend(names) or ["x", "y"])
    assert seen == ["y", "note", "x"]
    assert_frame_equal(frame, pd.DataFrame({"y": [0, NAN, 1], "x": [5, NAN, 6]}))
    with pytest.raises(DataError, match="Did you mean 'x'"):
        read(content, columns=["X"])


@pytest.mark.parametrize(
    "options", [{"sep": ";;"}, {"decimal": ";"}, {"header": 0}, {"encoding": "klingon"}]
)
def test_bad_options(read, options):
    with pytest.raises(OptionError, match=f"--{next(iter(options))}"):
        read("a,b\n1,2\n", **options)


@pytest.mark.parametrize("name", ["d.dta", "d.sav", "d.xlsx", "d.parquet", "d.csv.gz", "d.rds"])
def test_damaged_and_absent_files(read, tmp_path, name):
    with pytest.raises(DataError, match=name):
        read_data(tmp_path / name)
    with pytest.raises(DataError, match=name):
        read("a,b\n1,2\n", name)


def test_missing_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(MissingExtraError, match="files"):
        read("", "d.xlsx")


CODED = pd.DataFrame({"warm": [3, 1, 2, 9], "age": [20, 89, 45, 30], "zip": ["01", "02", "", "01"]})
LABELS = {
    "warm": {1: "low", 2: "mid", 3: "high", 4: "unused", 9: "Refused"},
    "age": {89: "89 or older"},
}


def test_stata(tmp_path):
    path = tmp_path / "d.DTA"
    frame = CODED.astype({"warm": "int8", "age": "int8"}).assign(twice=[1, 2, 3, 3])
    frame.to_stata(
        path, write_index=False, value_labels=LABELS | {"twice": {1: "a", 2: "a", 3: "b"}}
    )
    data = read_data(path, missing=["refused"])
    assert data["warm"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert data["warm"].cat.codes.tolist() == [2, 0, 1, -1]
    assert (data["age"] ** 2).tolist() == [400, 7921, 2025, 900]
    assert data["zip"].fillna("gap").tolist() == ["01", "02", "gap", "01"]
    assert data["twice"].tolist() == ["a (1)", "a (2)", "b", "b"]
    ages = read_data(path, columns=["age"], text=["age"])["age"]
    assert list(ages.cat.categories) == ["20", "30", "45", "89 or older"]


def test_stata_extended_missing(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"y": [2, "a", 1, "z"]}),
        str(tmp_path / "d.dta"),
        variable_value_labels={"y": {1: "yes", 2: "no", "a": "refused"}},
        missing_user_values={"y": ["a", "z"]},
    )
    y = read_data(tmp_path / "d.dta")["y"]
    assert list(y.cat.categories) == ["yes", "no"]
    assert y.cat.codes.tolist() == [1, -1, 0, -1]


@pytest.mark.parametrize("name", ["d.sav", "d.zsav"])
def test_spss(tmp_path, name):
    pyreadstat.write_sav(
        CODED,
        str(tmp_path / name),
        compress=name == "d.zsav",
        variable_value_labels=LABELS | {"zip": {"01": "Town"}},
        missing_ranges={"warm": [9], "age": [{"lo": 40, "hi": 50}]},
    )
    data = read_data(tmp_path / name)
    assert data["warm"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert data["warm"].cat.codes.tolist() == [2, 0, 1, -1]
    np.testing.assert_array_equal(data["age"], [20, 89, NAN, 30])
    assert data["zip"].fillna("gap").tolist() == ["Town", "02", "gap", "Town"]


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = sample(3).assign(
        level=pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True),
        group=pd.Categorical([3, 1, 3]),
        price=[decimal.Decimal("1.5")] * 3,
    )
    frame.set_axis([7, 3, 5]).to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(read_data(tmp_path / "d.parquet"), frame.assign(price=1.5))


def workbook(path, **sheets):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel(tmp_path):
    frame = sample(20)
    rows = [[None, *row] for row in [list(frame), *frame.to_numpy().tolist()]]
    rows[3][3] = f" {rows[3][3]}"
    rows = [["Survey"], [], *rows[:5], [], *rows[5:]]
    assert_frame_equal(read_data(workbook(tmp_path / "d.xlsx", data=rows)), frame)

    day = datetime.date(2020, 1, 2)
    other = [["x", "on", "day"], [1.234, True, day], ["?", False, day], [2.345, True, day]]
    path = workbook(tmp_path / "two.xlsx", data=rows, other=other)
    with pytest.raises(DataError, match=r"'data', 'other'.*--sheet"):
        read_data(path)
    with pytest.raises(DataError, match=r"'\?' on row 3"):
        read_data(path, sheet="other")
    data = read_data(path, sheet=3, missing="?", decimal=",")
    np.testing.assert_array_equal(data["x"], [1.234, NAN, 2.345])
    assert [dtype.kind for dtype in data.dtypes] == ["f", "b", "M"]


def test_excel_numbers_typed_as_text(tmp_path):
    path = workbook(tmp_path / "d.xlsx", data=[["a", "b"], ["1.234", 2.5], [987, 1]])
    with pytest.raises(DataError, match=r"'1\.234' on row 2.*--decimal"):
        read_data(path)
    assert read_data(path, decimal=",").to_dict("list") == {"a": [1234, 987], "b": [2.5, 1]}


def test_excel_cells_merged_downward(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["group", "x"], ["a", 1], [None, 2], ["b", 7]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "d.xlsx")
    assert read_data(tmp_path / "d.xlsx")["group"].tolist() == ["a", "a", "b"]


def test_opendocument(tmp_path):
    pytest.importorskip("python_calamine")
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    cells = [cell("string", "string-value", "x"), cell("float", "value", 2.5)]
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile(tmp_path / "d.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read_data(tmp_path / "d.ods").to_dict("list") == {"x": [2.5]}


@pytest.mark.parametrize("quoting", [0, 1])
def test_faults_far_into_a_large_file(read, quoting):
    frame = sample(20_000)
    lines = csv(frame, quoting=quoting).splitlines()
    assert_frame_equal(read("\n".join([*lines[:15_000], ",,,", *lines[15_000:]])), frame)
    lines[15_000], lines[15_001] = "south,no,30", "south,no,30,1,5"
    with pytest.raises(DataError, match=r"Line 15001.*3 fields"):
        read("\n".join(lines), columns=["vote"])


def test_missing_code_in_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([1.5, 99.9])}).to_stata(tmp_path / "d.dta")
    np.testing.assert_array_equal(read_data(tmp_path / "d.dta", missing=[99.9])["x"], [1.5, NAN])


@pytest.mark.parametrize(
    "content",
    [
        "y x\tz\n0 1.5\t3\n1 2.5\t4\n0 3.5\t5\n",
        "y\tx\tz\n0 1.5 3\n1\t2.5  4\n0\t\t3.5 \t5\n",
        "y x z\n0\t1.5\t3\n1\t2.5\t4\n0\t3.5\t5\n",
        " y   x z\n 0 1.5 3\n\t1 2.5 4\n 0 3.5 5\n",
        "Survey of households\ny\tx\tz\n0\t1.5\t3\n1\t2.5\t4\n0\t3.5\t5\n",
    ],
)
def test_tabs_and_spaces_mixed(read, content):
    expected = {"y": [0, 1, 0], "x": [1.5, 2.5, 3.5], "z": [3, 4, 5]}
    assert read(content, "d.txt").to_dict("list") == expected


def test_spaces_within_tabbed_cells_stay(read):
    frame = read("full name\tage\nAnn Lee\t30\nBo Park\t41\n", "d.txt")
    assert frame.to_dict("list") == {"full name": ["Ann Lee", "Bo Park"], "age": [30, 41]}


@pytest.mark.parametrize("sep", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", [["7", "2", "5", "9"], ["ab", "cd", "ef", "gh"]])
@pytest.mark.parametrize("columns", [["vote"], ["région", "vote"], ["vote", "age", "net income"]])
def test_row_names_as_r_writes_them(read, sep, names, columns):
    frame = sample(4)[columns]
    content = frame.set_axis(names).to_csv(sep=sep, index_label=False, quoting=2)
    assert_frame_equal(read(content, "d.txt")[columns], frame)


def test_bare_row_names_are_reported(read):
    with pytest.warns(DataNote, match="one name fewer"):
        assert read("y x\n1 0 2.5\n2 1 3.5\n", "d.txt")["x"].tolist() == [2.5, 3.5]


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["mW", "MW", "kW"], "'mW', 'MW' as .*--text x"),
        (["yes", "yes ", "no"], "'yes', 'yes ' as 'yes'"),
        (["Dr.", "Dr", "Ms"], r"'Dr\.', 'Dr' as 'Dr'"),
        (["TRUE", "true", "false"], "'TRUE', 'true' as True"),
    ],
)
def test_every_merge_of_spellings_is_reported(column, cells, note):
    with pytest.warns(DataNote, match=note):
        assert column(cells).nunique() == 2


@pytest.mark.filterwarnings("error")
def test_text_keeps_spellings_apart(column):
    assert column(["mW", "MW", "kW"], text="X").tolist() == ["mW", "MW", "kW"]
