"""Fair verdicts, reports to publish, plugins, and names in any case."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.montecarlo.figures import figures
from pseudor2.montecarlo.report import report

PLUGIN = """
import pseudor2 as pr
from pseudor2.montecarlo import register_generator

SCALE = 2

@pr.register_measure("twice", families=["binary"], default=False)
def twice(fits):
    return SCALE * (1 - fits.loglik / fits.loglik_null)

@register_generator("One")
def one(rng, n, slope):
    x = rng.standard_normal(n)
    return x, slope * x + rng.logistic(size=n) > 0
"""


def test_errors_of_comparisons_allow_for_the_shared_replications():
    claim = {"text": "A", "measures": "efron", "at_most": 9}
    claims = [
        claim | {"statistic": "mean", "minus": "tjur"},
        claim | {"statistic": "rmse", "over": "mcfadden"},
        claim | {"statistic": "abs_bias", "minus": "mckelvey_zavoina"},
        claim
        | {"measures": "mckelvey_zavoina", "average": True, "where": {"family": "multinomial"}},
    ]
    design = {"n": 200, "true_r2": 0.3, "family": ["binary", "multinomial"]}
    study = pr.run_study({"replications": 500, "design": design, "claims": claims}, rng=0)
    v, several = study.replications(0), study.replications(1)
    a, b = (v["efron"] - 0.3) ** 2, (v["mcfadden"] - 0.3) ** 2
    expected = [
        (v["efron"] - v["tjur"]).sem(),
        np.sqrt(a.mean() / b.mean()) * (a / a.mean() - b / b.mean()).sem() / 2,
        (v["efron"] + v["mckelvey_zavoina"]).sem(),  # one is too low, and the other too high
        several.filter(like="mckelvey").mean(axis=1).sem(),
    ]
    found = [study.cases(number)["se"][0] for number in (1, 2, 3, 4)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert found[0] < v["efron"].sem() / 5


def test_a_verdict_names_the_factor_that_it_depends_on():
    design = {"family": "multinomial", "n": 1500, "predictors": 4, "shares": [0.4, 0.3, 0.2, 0.1]}
    claims = [{"text": "Low.", "measures": "nagelkerke", "at_most": -0.1}]
    spec = {"replications": 30, "seed": 0, "measures": "nagelkerke", "claims": claims}
    study = pr.run_study(spec | {"design": design | {"slopes": ["alternating", "equal"]}})
    assert study.to_frame()["bias"][0] > 0 > -0.1 > study.to_frame()["bias"][1]
    assert study.claims()["depends_on"][0] == "slopes"
    text = report(study, {})
    assert "fails at alternating" in text and "holds at equal" in text and "0.1" in text
    assert f"{study.claims()['highest'][0]:.3f} R²" in text
    assert (
        pr.run_study(spec | {"design": design}).to_frame()["mean"][0] == study.to_frame()["mean"][0]
    )


@pytest.mark.parametrize("also", [[], ["tjur"]])
def test_criteria_and_p_values_are_not_held_against_a_true_r2(also, tmp_path):
    spec = {"replications": 5, "measures": ["aic", "lr_p", "auc", *also], "design": {}}
    study = pr.run_study(spec, rng=0, out=tmp_path)
    assert study.ranking()["measure"].tolist() == study.regression()["measure"].tolist() == also
    results = study.to_frame().head(3)
    assert results["rmse"].isna().all() and results["mean"].notna().all()
    assert "Not ranked" in str(study)


def test_the_risk_benchmark_is_the_squared_correlation_with_fresh_outcomes():
    study = pr.run_study({"replications": 3, "design": {"n": 400, "omitted": 1}}, rng=0)
    data = study.data()
    fitted = np.asarray(pr.fit("y ~ x1 + x2 + x3", data).fits.probability[0])
    weights = np.r_[data["probability"], 1 - data["probability"]]
    c = np.cov(np.tile(fitted, 2), np.repeat([1, 0], 400), aweights=weights)
    assert study.replications()["risk_r2"][0] == pytest.approx(c[0, 1] ** 2 / c[0, 0] / c[1, 1])
    assert study.ranking(benchmark="risk")["measure"][0] != "mckelvey_zavoina"


def test_titles_name_what_varies_and_the_wrong_link_has_its_own_figure():
    design = {"link": ["logit", "probit"], "error": "normal", "true_r2": [0.2, 0.6]}
    study = pr.run_study({"replications": 5, "measures": "tjur", "design": design}, rng=0)
    drawn = {name: (title, files) for name, title, files in figures(study, ["pdf", "svg"])}
    assert drawn["bias"][0] == "Bias by true R², under the right link"
    files = drawn["wrong-link"][1]
    assert files["pdf"].startswith(b"%PDF") and b"logit on normal errors (wrong" in files["svg"]
    assert "## The wrong link" in report(study, {})


def test_names_match_in_any_case(tmp_path):
    text = """
    replications = 5
    seed = 1
    benchmark = "ols"
    measures = ["tjur", "efron"]
    [design]
    link = ["logit", "probit"]
    error = "probit"
    true_r2 = 0.3
    n = 100
    [[claims]]
    text = "1"
    measures = "tjur"
    statistic = "rmse"
    minus = "efron"
    where = { link = "logit" }
    at_most = 1
    """
    (tmp_path / "a.toml").write_text(text)
    (tmp_path / "b.toml").write_text(text.upper())
    a, b = (pr.run_study(tmp_path / name) for name in ("a.toml", "b.toml"))
    assert a.to_frame().equals(b.to_frame()) and a.claims().equals(b.claims())
    with pytest.raises(pr.OptionError, match="same name"):
        pr.run_study({"design": {"n": 100, "N": 200}})


def test_a_plugin_reaches_the_commands_workers(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    settings = 'generator = "one"\nreplications = 9\nmeasures = ["Twice", "mcfadden"]\n'
    (tmp_path / "s.toml").write_text(settings + "[design]\nslope = [1, 2]")
    command = [sys.executable, "-m", "pseudor2", "study", "run", tmp_path / "s.toml", "--jobs", "2"]
    subprocess.run(
        [*command, "--plugin", tmp_path / "mine.py", "--out", tmp_path / "o"], check=True
    )
    means = pd.read_csv(tmp_path / "o" / "results.csv")["mean"].to_numpy()
    np.testing.assert_allclose(means[::2], 2 * means[1::2])


def test_a_broken_or_missing_plugin_is_explained(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from pseudor2.cli import main

    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text("x = 1\nx / 0\n")
    command = ["study", "run", "langer-2016"]
    done = CliRunner().invoke(main, [*command, "--plugin", str(tmp_path / "mine.py")])
    assert "line 2: ZeroDivisionError" in done.stderr
    assert "--plugin" in CliRunner().invoke(main, [*command, "--generator", "one"]).stderr
