"""Stata, SPSS and SAS files keep their values, their labels and their codes."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import pseudor2 as pr
from pseudor2.errors import DataError, DataNote

SAMPLES = Path(__file__).parent / "samples"
WRITERS = {
    "d.dta": pyreadstat.write_dta,
    "d.sav": pyreadstat.write_sav,
    "d.por": pyreadstat.write_por,
    "d.xpt": pyreadstat.write_xport,
}
if hasattr(pyreadstat, "write_sas7bdat"):
    WRITERS["d.sas7bdat"] = pyreadstat.write_sas7bdat


@pytest.fixture
def saved(tmp_path):
    def saved(name, columns, **details):
        WRITERS[name](pd.DataFrame(columns), str(tmp_path / name), **details)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_values_and_variable_labels(saved, name):
    frame = pd.DataFrame({"Y": [0.0, 1, np.nan], "LAND": ["NA", "DE", "NULL"]})
    data = pr.read_data(saved(name, frame, column_labels=["Voted", None]))
    assert_frame_equal(data, frame)
    assert data.attrs == {"value_labels": {}, "variable_labels": {"Y": "Voted"}}


@pytest.mark.skipif("d.sas7bdat" not in WRITERS, reason="this pyreadstat cannot write the format")
@pytest.mark.parametrize("compress", [False, True])
def test_a_sas_data_set(saved, compress):
    days = [datetime.date(2020, 1, 2), datetime.date(1950, 3, 4), None]
    columns = {"y": [0.5, 1, np.nan], "town": ["Köln", "NA", ""], "day": days}
    path = saved("d.sas7bdat", columns, row_compress=compress)
    data = pr.read_data(path)
    assert data.iloc[:2].to_numpy().tolist() == [
        [0.5, "Köln", pd.Timestamp(days[0])],
        [1, "NA", pd.Timestamp(days[1])],
    ]
    assert data.iloc[2].isna().all()
    assert list(pr.read_data(path, columns=["town"])) == ["town"]
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(DataError, match="damaged"):
        pr.read_data(path)


@pytest.mark.parametrize("name", ["d.dta", "d.sav"])
def test_labels_and_codes_travel_with_the_frame(saved, name):
    columns = {"k": [8, 1, 7, np.nan], "age": [20, 89, 45, 30]}
    labels = {"k": {1: "Left", 2: "Unused", 7: "Other", 8: "Other"}, "age": {89: "89 or older"}}
    data = pr.read_data(saved(name, columns, variable_value_labels=labels))
    levels = {1: "Left", 7: "Other (7)", 8: "Other (8)"}
    assert data.dropna().attrs["value_labels"] == {"k": levels, "age": {89: "89 or older"}}
    assert list(data["k"].cat.categories) == list(levels.values())
    assert {type(code) for code in data.attrs["value_labels"]["k"]} == {int}
    assert data["age"].tolist() == columns["age"]


@pytest.mark.parametrize(("code", "label"), [(99, "Refused"), (-1, "Keine Angabe")])
def test_non_response_among_numbers_is_pointed_out(saved, code, label):
    path = saved("d.sav", {"age": [20, code, 45]}, variable_value_labels={"age": {code: label}})
    with pytest.warns(DataNote, match=f"{label}.*--missing age={code}"):
        pr.read_data(path)
    for missing in (f"age={code}", label.upper(), code):
        with pytest.warns(DataNote, match=f"{code} '{label}': 1 in 'age'") as notes:
            assert pr.read_data(path, missing=missing)["age"].mean() == 32.5
        assert len(notes) == 1


@pytest.mark.filterwarnings("error")
def test_labelled_ends_and_top_codes_need_no_note(saved):
    labels = {"scale": {0: "Left", 3: "Right"}, "age": {99: "99 or older"}}
    columns = {"scale": [0, 1, 2, 3], "age": [20, 30, 40, 99]}
    data = pr.read_data(saved("d.sav", columns, variable_value_labels=labels))
    assert data.to_dict("list") == columns


def test_old_stata_files_follow_their_encoding():
    assert pr.read_data(SAMPLES / "labels_cp1252.dta")["ans"].cat.categories[0] == "Don’t know"
    data = pr.read_data(SAMPLES / "labels_cp1251.dta", encoding="cp1251")
    assert data["ans"].cat.categories[0] == "Не знаю"
    with pytest.raises(DataError, match="--encoding"):
        pr.read_data(SAMPLES / "labels_cp1251.dta", encoding="utf-8")


def test_files_that_r_saves():
    stata, text = (pr.read_data(SAMPLES / name) for name in ("format_110.dta", "row_names.txt"))
    assert text["Unnamed: 0"][0] == "case 1"
    assert_frame_equal(text[["y", "x"]], stata)


def test_a_trailing_newline_is_harmless(tmp_path):
    path = SAMPLES / "trailing_newline.dta"
    (tmp_path / "d.dta").write_bytes(path.read_bytes().removesuffix(b"\n"))
    assert_frame_equal(pr.read_data(path), pr.read_data(tmp_path / "d.dta"))


def test_codes_match_the_file():
    data = pr.read_data(SAMPLES / "codes.dta")
    codes = {label: code for code, label in data.attrs["value_labels"]["k"].items()}
    stored = pd.read_stata(SAMPLES / "codes.dta", convert_categoricals=False)
    assert data["k"].map(codes).tolist() == stored["k"].tolist()


@pytest.mark.parametrize(("name", "style"), [("d.dta", "%td"), ("d.sav", "DATE11")])
@pytest.mark.parametrize("far", [5e6, 1e12, -1e12, 1e300])
def test_a_date_out_of_range(saved, name, style, far):
    far *= 86400 if name == "d.sav" else 1
    columns = {"y": [0.0, 1], "born": [1e4, far], "day": [datetime.date(2020, 1, 2)] * 2}
    path = saved(name, columns, variable_format={"born": style})
    assert pr.read_data(path, columns=["y", "day"])["day"][0] == pd.Timestamp("2020-01-02")
    try:
        assert len(pr.read_data(path)) == 2
    except DataError as error:
        assert "'born' holds a date" in str(error)


def test_an_ordered_categorical_saved_from_arrow_columns(tmp_path):
    pytest.importorskip("pyarrow")
    level = pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True)
    pd.DataFrame({"y": level}).to_parquet(tmp_path / "d.parquet")
    pd.read_parquet(tmp_path / "d.parquet", dtype_backend="pyarrow").to_parquet(tmp_path / "d.pq")
    assert pr.read_data(tmp_path / "d.pq")["y"].dtype == level.dtype


def test_a_transport_file_of_several_data_sets_is_refused(saved):
    path = saved("d.xpt", {"Y": [0.0, 1]})
    content = path.read_bytes()
    path.write_bytes(content + content[240:])  # the library's header takes three records of 80
    with pytest.raises(DataError, match="several data sets"):
        pr.read_data(path)
