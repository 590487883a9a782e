import json

import pandas as pd
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main


@pytest.fixture
def bounds(survey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey.to_csv("survey.csv", index=False)
    return lambda *words: CliRunner().invoke(main, ["bounds", "survey.csv", *words])


def test_the_command_equals_the_function(bounds, survey):
    done = bounds(
        "binary ~ k", "--focus", "x", "--candidates", "a,poly(b, 2),g", "--candidates", "d",
        "--size", "0-2", "--family", "probit", "--weight-by", "tjur", "--exclusive", "a,d",
        "--cluster", "site", "--format", "json", "--specifications", "each.csv", "--curve", "c.svg",
    )  # fmt: skip
    result = pr.extreme_bounds(
        "binary ~ k", survey, focus="x", candidates=["a", "poly(b, 2)", "g", "d"], size=[0, 1, 2],
        family="probit", weight_by="tjur", exclusive=[["a", "d"]], cluster="site",
    )  # fmt: skip
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(done.stdout)), result.to_frame())
    assert pd.read_csv("each.csv").coef.to_numpy() == pytest.approx(result.specifications().coef)
    assert "Saved c.svg" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--focus"),
        (["--focus", "x", "--size", "two"], "a range"),
        (["--focus", "x", "--plot", "plot.doc"], "must end in"),
        (["--focus", "x", "--out", "absent/table.md"], "does not exist"),
        (["--focus", "x", "--specifications", "./survey.csv"], "would overwrite"),
        (["--focus", "x", "--candidates", "aa"], "Did you mean 'a'"),
    ],
)
def test_mistakes_get_one_line(bounds, words, message):
    done = bounds("linear ~ k", *words)
    assert done.exit_code and message in done.stderr and len(done.stderr.splitlines()) == 1
