"""The study of a fit, against plain statsmodels loops."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main
from pseudor2.montecarlo import folder

FORMULA = "vote ~ selfLR + age + educ"


@pytest.fixture(scope="module")
def voters():
    data = sm.datasets.anes96.load_pandas().data.iloc[::3].reset_index(drop=True)
    rng = np.random.default_rng(0)
    extra = {"w": rng.uniform(0.5, 2, len(data)), "f": rng.integers(1, 3, len(data))}
    return data.assign(**extra, g=rng.integers(30, size=len(data)), party=data["PID"] // 2.5)


def test_it_agrees_with_a_statsmodels_loop(voters):
    X = sm.add_constant(voters[["selfLR", "age", "educ"]]).to_numpy()
    result, rng = sm.Logit(voters["vote"].to_numpy(), X).fit(disp=0), np.random.default_rng(1)
    refits = [sm.Logit(rng.binomial(1, result.predict()), X).fit(disp=0) for _ in range(150)]
    loop = pd.Series([refit.prsquared for refit in refits])
    rows = pr.run_study(result, replications=1000, rng=0).to_frame().set_index("measure")
    assert rows.loc["mcfadden", "mean"] == pytest.approx(loop.mean(), abs=3 * loop.sem())
    assert rows.loc["mcfadden", "sd"] == pytest.approx(loop.std(), rel=0.2)
    explained = result.fittedvalues.var()
    truth = rows.loc["mckelvey_zavoina", ["target", "limit"]].astype(float)
    np.testing.assert_allclose(truth, explained / (explained + np.pi**2 / 3), atol=1e-6)
    assert rows.loc["mcfadden", "limit"] == pytest.approx(result.prsquared, abs=1e-6)
    assert rows.loc[["mckelvey_zavoina", "mcfadden"], "coverage"].between(0.93, 0.98).all()


@pytest.mark.parametrize(
    ("outcome", "options", "again"),
    [
        ("party", {"family": "ordinal", "link": "probit"}, {}),
        ("party", {"family": "multinomial"}, {}),
        ("vote", {"penalty": "firth"}, {}),
        ("vote", {"offset": "w"}, {"offset": "offset"}),
        (
            "vote",
            {"weights": "f", "weight_type": "frequency"},
            {"weights": None, "weight_type": None},
        ),
        (
            "vote",
            {"weights": "w", "weight_type": "sampling", "cluster": "g"},
            {"weights": "weight", "cluster": "cluster"},
        ),
    ],
)
def test_each_replication_is_the_users_own_fit(outcome, options, again, voters):
    model = pr.fit(FORMULA.replace("vote", outcome), voters, **options)
    study = pr.run_study(model, replications=4, n=200, rng=0)
    assert study.cells()["n"].tolist() == [pr.fitstat(model)["nobs"], 200]
    for cell in (0, 1):
        refit = pr.fit("y ~ x1 + x2 + x3", study.data(cell, 3), **options | again)
        expected = pr.fitstat(refit)["mcfadden"]
        assert study.replications(cell)["mcfadden"][3] == pytest.approx(expected, abs=1e-4)
    assert "Report" in str(study)


def test_the_rows_needed_give_the_precision(voters):
    model = pr.fit(FORMULA, voters)
    study = pr.run_study(model, replications=200, rng=0)
    assert study.best.startswith("mckelvey_zavoina")
    rows = study.rows_needed(0.04)
    assert f"{rows:,} rows" in study.advice(0.04)
    there = pr.run_study(model, replications=50, n=rows, measures=study.best, rng=0).to_frame()
    assert there["width"][1] / 2 == pytest.approx(0.04, rel=0.08)


def test_a_measure_that_is_close_by_chance_is_not_advised(voters):
    several = pr.run_study(
        pr.fit("PID ~ selfLR + age", voters, family="multinomial"), replications=20, rng=0
    )
    assert several.best.startswith("mckelvey_zavoina")
    model = pr.fit(FORMULA, voters, link="cauchit")
    assert "most precise" in pr.run_study(model, replications=20, rng=0).advice()


def test_the_correlation_within_clusters_is_recovered():
    design = {"n": 3000, "clusters": 300, "icc": [0, 0.4]}
    source = pr.run_study({"replications": 1, "design": design}, rng=0)
    for cell, icc in enumerate(design["icc"]):
        model = pr.fit("y ~ x1 + x2 + x3", source.data(cell), cluster="cluster")
        found = pr.run_study(model, replications=2).cells()["icc"][0]
        assert found == pytest.approx(icc, abs=0.09)


def test_workers_and_folders_change_nothing(voters, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "figures", lambda study, formats: [])
    model, options = pr.fit(FORMULA, voters, cluster="g"), {"replications": 6, "n": 150, "rng": 0}
    expected = pr.run_study(model, **options).to_frame()
    for n_jobs in (2, 1):
        found = pr.run_study(model, out=tmp_path, n_jobs=n_jobs, **options)
        assert found.to_frame().equals(expected)
    with pytest.raises(pr.DataError, match=r"another study.*'fit'"):
        pr.run_study(pr.fit("vote ~ age", voters, cluster="g"), out=tmp_path, **options)


def test_fits_that_cannot_be_the_truth_are_refused(voters):
    with pytest.raises(pr.ModelError, match="binary, ordinal and multinomial"):
        pr.run_study(pr.fit("TVnews ~ age", voters, family="poisson"))
    with pytest.warns(pr.Pseudor2Warning):
        separated = pr.fit("vote ~ age + I(vote * (age > 60))", voters)
    with pytest.raises(pr.ModelError, match="separat"):
        pr.run_study(separated)
    with pytest.raises(pr.OptionError, match="study of a fit"):
        pr.run_study({"design": {}}, n=100)


def test_the_command_takes_a_file_and_a_formula(voters, tmp_path):
    voters.to_csv(tmp_path / "d.csv", index=False)
    options = ["--replications", "20", "--seed", "1", "--n", "100,200", "--precision", "0.03"]
    done = CliRunner().invoke(main, ["study", "fit", str(tmp_path / "d.csv"), FORMULA, *options])
    same = pr.run_study(
        pr.fit(FORMULA, voters), replications=20, rng=1, n=[100, 200], precision=0.03
    )
    assert done.stdout.strip() == same.to_text().strip() and "±0.03" in done.stdout
