import re
import shlex

import click
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main
from pseudor2.cli.messages import for_command
from pseudor2.cli.models import fit_models, model_options


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("fit", "Pass weight_type='frequency'.", "Pass --weight-type frequency."),
        ("fit", "Order them with categories=.", "Order them with --categories."),
        ("fit", "Use categories=['a b', 'c'].", "Use --categories 'a b,c'."),
        ("fit", "Use pr.fit(..., penalty='firth').", "Use --firth."),
        ("fit", "So give ci=0.95. The model's rng=1.", "So give --ci 0.95. The model's --seed 1."),
        (
            "fit",
            "draws must be whole; see weight_type.",
            "--draws must be whole; see --weight-type.",
        ),
        (
            "fit",
            "Use pr.fit(..., family='conditional', groups='g').",
            "Use --family conditional --groups g.",
        ),
        ("fit", "Use survey=pr.Survey(strata=, clusters=).", "Use --strata --clusters."),
        ("fit", "Use pr.fit(..., unheard_of=1), or context={...}.", None),
        ("bounds", "Use sample=100_000.", "Use --sample 100000."),
        ("bounds", "exclusive=[['a', 'b'], ['c', 'd']]", "--exclusive a,b --exclusive c,d"),
        ("study", "n_jobs must be whole.", "--jobs must be whole."),
        ("fit", "Column 'base=3' or 'weight_type'; --missing level=9; I(base == 2)", None),
        ("fit", "Pass new_data=True, or C(g, levels=[1]).", None),
    ],
)
def test_arguments_become_options(command, message, expected):
    assert for_command(message, main.commands[command]) == (expected or message)


def test_errors_and_notes_reach_the_user_reworded(anes, tmp_path):
    path = str(tmp_path / "d.csv")
    anes.to_csv(path, index=False)
    result = CliRunner().invoke(main, ["fit", path, "party ~ age", "--family", "ordinal"])
    assert "--categories" in result.stderr and "categories=" not in result.stderr
    result = CliRunner().invoke(main, ["fit", path, "vote ~ age + educ", "--missing", "educ=1,7"])
    assert "Note: d.csv: Values removed by the missing code 7: 127 in 'educ'." in result.stderr
    assert "804" in result.stdout


def test_the_suggested_mend_is_a_command_that_runs(anes, tmp_path):
    path = str(tmp_path / "d.csv")
    anes.to_csv(path, index=False)
    words = ["check", path, "PID ~ selfLR + age + educ", "--family", "ordinal"]
    line = re.search(r"Try: pseudor2 (.*)", CliRunner().invoke(main, words).stdout)[1]
    assert (
        line == "check DATA 'PID ~ selfLR + age + educ' --family ordinal --nonparallel '~ selfLR'"
    )
    words = [path if word == "DATA" else word for word in shlex.split(line)]
    assert CliRunner().invoke(main, words).exit_code == 0


def test_a_report_suggests_commands_too(anes, tmp_path):
    anes.to_csv(path := str(tmp_path / "d.csv"), index=False)
    words = ["report", path, "vote ~ selfLR + age + educ", "--sections", "checks"]
    assert "Try: pseudor2 report DATA 'vote ~" in CliRunner().invoke(main, words).stdout


def test_another_command_shares_the_model_options(anes, tmp_path):
    @click.command()
    @model_options
    def command(**given):
        (model,), _ = fit_models(str(tmp_path / "d.dta"), ["vote ~ AGE"], given, also=["educ"])
        click.echo(pr.fitstat(model)["mcfadden"])

    anes.to_stata(tmp_path / "d.dta")
    result = CliRunner().invoke(command, ["--link", "probit"], catch_exceptions=False)
    expected = pr.fitstat(pr.fit("vote ~ age", anes, link="probit"))["mcfadden"]
    assert float(result.stdout) == pytest.approx(expected)


def test_labels_follow_a_name_typed_in_another_case(anes, tmp_path):
    from pseudor2.cli.options import load

    anes.to_stata(tmp_path / "d.dta", variable_labels={"age": "Age in years"})
    frame = load(str(tmp_path / "d.dta"), ["vote ~ AGE"], [], {})
    assert frame.attrs["variable_labels"] == {"AGE": "Age in years"}
