"""The design options of the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main

DESIGN = ["--weights", "w", "--strata", "stratum"]


@pytest.fixture
def run(people, tmp_path):
    def invoke(*arguments):
        people.to_csv(tmp_path / "people.csv", index=False)
        return CliRunner().invoke(main, ["fit", str(tmp_path / "people.csv"), *arguments])

    return invoke


def value(result, measure):
    assert result.exit_code == 0, result.output
    frame = pd.read_csv(io.StringIO(result.stdout))
    return frame.estimate[frame.measure == measure].iloc[-1]


@pytest.mark.parametrize("option", ["--cluster", "--clusters", "--psu"])
def test_design_and_subpopulation(run, people, option):
    found = run("y ~ z", *DESIGN, option, "psu", "--where", "age >= 18", "--format", "csv")
    survey = pr.Survey(weights="w", strata="stratum", clusters="psu")
    model = pr.fit("y ~ z", people, survey=survey, where="age >= 18")
    assert value(found, "lr_p") == pytest.approx(pr.fitstat(model).lr_p)


def test_common_rows_keep_the_design_whole(run, people):
    people.loc[people.g.isin([0, 1]), "z"] = np.nan  # dropping these would leave a lonely cluster
    arguments = ["y ~ x", "y ~ x + z", *DESIGN, "--psu", "psu", "--where", "x > -2", "--compare"]
    survey = pr.Survey(weights="w", strata="stratum", clusters="psu")
    large = pr.fit("y ~ x + z", people, survey=survey, where="x > -2")
    wanted = pr.compare(large.refit(drop=["z"]), large).tests.lr_p[0]
    assert value(run(*arguments, "--format", "csv"), "lr_test_p") == pytest.approx(wanted)


def test_replicate_weights_by_pattern(run, people):
    for r in range(36):
        people[f"w{r}"] = people.w * (people.g != r) * 36 / 35
    given = ["--replicates", "w*", "--replicate-scale", str(35 / 36)]
    built = ["--replicates", "jackknife", "--clusters", "g"]
    first, second = (run("y ~ z", "--weights", "w", *o, "--format", "csv") for o in (given, built))
    assert value(first, "lr_p") == pytest.approx(value(second, "lr_p"))


def test_details_need_a_design(run):
    assert "--strata" in run("y ~ x", "--lonely", "adjust").output
