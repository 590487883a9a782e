"""Missing codes remove what was meant, say so, and never touch real values in silence."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pseudor2 import read_data
from pseudor2.errors import DataError, DataNote

SURVEY = pd.DataFrame(
    {
        "age": np.resize(np.arange(18, 91), 146),
        "educ": np.resize([1, 2, 3, 4, 66, 77, 77], 146),
        "kids": np.resize([0, 1, 2, 3, 66, -9], 146),
        "party": np.resize(["Left", "Right", "Refused", "No, never"], 146),
    }
)


@pytest.fixture(params=["csv", "dta", "parquet", "xlsx"])
def path(request, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"survey.{request.param}"
    if not path.exists():
        writer = {"dta": "stata", "xlsx": "excel"}.get(request.param, request.param)
        index = "write_index" if writer == "stata" else "index"
        getattr(SURVEY, f"to_{writer}")(path, **{index: False})
    return path


@pytest.mark.parametrize(
    "missing",
    [
        {"educ": [66, 77], "kids": 66},
        {("educ", "kids"): [66, 77]},
        "educ,kids=66,77",
        ["EDUC = 66, 77", "kids=66"],
    ],
)
def test_codes_for_named_columns(path, missing):
    with pytest.warns(DataNote) as notes:
        data = read_data(path, missing=missing)
    gaps = SURVEY.isin({"educ": [66, 77], "kids": [66]})
    assert_frame_equal(data, SURVEY.mask(gaps))
    assert [str(note.message).split("code ")[1] for note in notes] == [
        "66: 21 in 'educ', 24 in 'kids'.",
        "77: 41 in 'educ'.",
    ]


@pytest.mark.parametrize("missing", [[66, 77], "66,77"])
def test_a_bare_code_never_drops_real_ages(path, missing):
    with pytest.raises(DataError, match=r"66 looks like a real value of 'age'.*educ,kids=66"):
        read_data(path, missing=missing)
    assert read_data(path, columns=["educ"], missing=missing)["educ"].max() == 4


def test_words_lists_and_phrases(path):
    with pytest.warns(DataNote) as notes:
        data = read_data(path, missing=["refused,-9", "No, never"])
    assert set(data["party"].dropna()) == {"Left", "Right"}
    assert data["kids"].min() == 0
    assert any("'refused': 36 in 'party'" in str(note.message) for note in notes)


@pytest.mark.parametrize("columns", [None, ["age", "party"]])
@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("Refsued", "'Refsued' occurs nowhere in the file"),
        ("-9,-8", "'-8' occurs nowhere"),
        ("age=-9", "'-9' occurs nowhere in column 'age'"),
        (["kids=-9", "age=-9"], "'-9' occurs nowhere in column 'age'"),
        ("edcu=66", "Did you mean 'educ'"),
    ],
)
def test_a_code_that_occurs_nowhere_is_refused(path, columns, missing, message):
    with pytest.raises(DataError, match=message):
        read_data(path, columns=columns, missing=missing)


@pytest.mark.filterwarnings("error::pseudor2.errors.DataNote")
def test_one_list_serves_models_that_use_other_columns(path):
    data = read_data(path, columns=["age"], missing=[-9, "refused", "educ=77"])
    assert_frame_equal(data, SURVEY[["age"]])


@pytest.mark.parametrize(
    ("values", "code", "is_real"),
    [
        ([*range(1, 10)] * 3, 9, False),
        ([*range(1, 6)] * 3, 3, True),
        ([*range(18, 100)], 99, True),
        ([*range(18, 99)] + [99] * 20, 99, False),
        ([*range(18, 91), 99], 99, False),
        ([*np.arange(-200.25, 200), -99], -99, False),
    ],
)
def test_which_bare_codes_are_doubted(tmp_path, values, code, is_real):
    pd.DataFrame({"x": values}).to_csv(tmp_path / "d.csv", index=False)
    if is_real:
        with pytest.raises(DataError, match="real value"):
            read_data(tmp_path / "d.csv", missing=code)
    data = read_data(tmp_path / "d.csv", missing={"x": code} if is_real else code)
    assert data["x"].isna().sum() == values.count(code)


def test_a_code_with_a_decimal_comma(tmp_path):
    (tmp_path / "d.csv").write_text("x;y\n1,5;9\n-99,9;2\n2,5;3\n")
    data = read_data(tmp_path / "d.csv", missing="-99,9", decimal=",")
    assert data.isna().sum().tolist() == [1, 0]
