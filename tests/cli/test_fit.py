import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main

TWO = "'vote ~ age' 'vote ~ age + educ'"


@pytest.fixture
def run(anes, tmp_path, monkeypatch):
    """Run the command on a file in which ten values of educ are missing."""
    monkeypatch.chdir(tmp_path)
    anes.loc[:9, "educ"] = np.nan
    anes.to_csv("anes.csv", index=False)
    return lambda line: CliRunner().invoke(main, ["fit", "anes.csv", *shlex.split(line)])


def tidy(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_one_formula_prints_its_fit_statistics(run, anes):
    expected = smf.logit("vote ~ age + educ", anes).fit(disp=0).prsquared
    assert "McKelvey-Zavoina" in run("'vote ~ age + educ'").stdout
    rows = json.loads(run("'vote ~ age + educ' --format json --measures mcfadden,aic").stdout)
    assert [row["measure"] for row in rows] == ["mcfadden", "aic"]
    assert rows[0]["estimate"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "line", "options"),
    [
        ("vote ~ age", "--link probit --robust", {"link": "probit", "cov_type": "robust"}),
        ("vote ~ age", "--cluster income", {"cluster": "income"}),
        ("vote ~ age", "--absorb educ,TVnews", {"absorb": ["educ", "TVnews"]}),
        ("vote ~ age", "--firth --categories 1,0", {"penalty": "firth", "categories": [1, 0]}),
        ("vote ~ I(age - k)", "--define k=40 --offset w", {"context": {"k": 40}, "offset": "w"}),
        (
            "vote ~ age",
            "--weights w --weight-type sampling",
            {"weights": "w", "weight_type": "sampling"},
        ),
        (
            "party ~ age",
            "--family ordinal --categories rep,ind,dem",
            {"family": "ordinal", "categories": ["rep", "ind", "dem"]},
        ),
        ("PID ~ age", "--family multinomial --base 3", {"family": "multinomial", "base": 3}),
        ("income ~ age", "--family weibull --event vote", {"family": "weibull", "event": "vote"}),
    ],
)
def test_options_reach_the_fit(run, anes, formula, line, options):
    found = tidy(run(f"'{formula}' {line} --table --format csv"))
    expected = pr.regression_table(pr.fit(formula, anes, **options)).to_frame()
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-8)


def test_several_formulas_share_one_sample(run):
    assert (
        tidy(run(f"{TWO} --format csv")).query("term == 'nobs'")["estimate"].tolist() == [934] * 2
    )
    assert "934 of 944 rows" in run(TWO).stdout
    with_log = tidy(run("'vote ~ age' 'vote ~ np.sqrt(age - 20)' --format csv"))
    assert with_log.query("term == 'nobs'")["estimate"].tolist() == [941, 941]


def test_compare(run, anes):
    small, large = (smf.logit(f, anes.dropna()).fit(disp=0) for f in shlex.split(TWO))
    found = tidy(run(f"{TWO} --compare --format csv")).set_index("measure")["estimate"]
    assert found["lr_test_chi2"] == pytest.approx(2 * (large.llf - small.llf))


def test_families_side_by_side_with_table_options(run):
    text = run(
        "'vote ~ age' 'party ~ age' --family binary,multinomial --base rep --odds-ratios --stars "
        "--name Vote --name Party --label 'age==1+1' --omit Intercept --title T --note Mine"
    ).stdout
    for part in (
        "base category: rep",
        "Party: Estimates are relative-risk ratios",
        "\n=1+1 ",
        "\nMine",
    ):
        assert part in text


def test_intervals_are_repeatable(run, anes):
    found = tidy(run("'vote ~ selfLR' --measures tjur --ci 0.9 --seed 1 --ddof 1 --format csv"))
    expected = pr.fitstat(pr.fit("vote ~ selfLR", anes), measures="tjur", ci=0.9, rng=1)
    assert tuple(found.loc[0, ["lower", "upper"]]) == pytest.approx(expected.interval("tjur"))


def test_every_format(run, tmp_path):
    for format, mark in {"markdown": "| age", "latex": r"\toprule", "html": "<table"}.items():
        assert mark in run(f"{TWO} --format {format}").stdout
    for name in ("t.docx", "t.xlsx", "t.tex"):
        assert run(f"{TWO} --out {name}").exit_code == 0
        assert (tmp_path / name).stat().st_size > 500
    assert run(f"{TWO} --compare --plot p.png").exit_code == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "FORMULA"),
        ("'vote ~ agee'", "age"),
        ("'vote ~ age +'", "formula"),
        ("vote", "~"),
        ("'party ~ age'", "3 categories"),
        ("'vote ~ age' --family ordered", "ordinal"),
        ("'vote ~ age' --weights ww", "ww"),
        ("'vote ~ age' --measures mcfaden", "mcfadden"),
        ("'vote ~ age' --ci 95", "0.95"),
        ("'vote ~ age' --compare", "two formulas"),
        ("'vote ~ age' --label age", "NAME=TEXT"),
        ("'vote ~ age' --define k=a", "float"),
        ("'vote ~ age' --out t.pdf", ".docx"),
        ("'vote ~ age' --plot p.doc", "png"),
        ("'vote ~ age' --link probit --odds-ratios", "no ratio"),
        (f"{TWO} --compare --stars", "no table options"),
        (f"{TWO} --family binary,binary,binary", "one for each"),
    ],
)
def test_a_mistake_gives_one_line(run, line, message):
    result = run(line)
    assert result.exit_code != 0
    assert isinstance(result.exception, SystemExit)
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr


def test_column_names_match_in_any_letter_case(run, anes):
    line = "'vote ~ np.log(age) + C(educ)' --weights w --weight-type sampling --format csv"
    expected = tidy(run(line))
    anes.rename(columns=str.upper).assign(NP=1, c=2, LOG=3).to_csv("anes.csv", index=False)
    pd.testing.assert_frame_equal(tidy(run(line)), expected)


def test_the_data_file_is_never_overwritten(run):
    assert "would overwrite" in run("'vote ~ age' --out anes.csv").stderr
    assert run("'vote ~ age'").exit_code == 0


def test_layout_reaches_the_table(run, anes):
    model = pr.fit("party ~ age", anes, family="multinomial")
    for layout in ("wide", "stacked"):
        found = run(f"'party ~ age' --family multinomial --layout {layout}").stdout
        assert found.strip() == pr.regression_table(model, layout=layout).to_text().strip()


def test_a_plugin_runs_before_the_command(run, tmp_path):
    (tmp_path / "mine.py").write_text("print('plugged in')")
    assert run("'vote ~ age' --plugin mine.py").stdout.startswith("plugged in")
    listed = CliRunner().invoke(main, ["measures", "--plugin", "mine.py"])
    assert listed.stdout.startswith("plugged in")
