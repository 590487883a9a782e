"""Words agree with the numbers beside them, and only like is set against like."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main


def test_the_sd_of_a_trait_counts_each_chooser_once():
    rng = np.random.default_rng(0)
    income = rng.normal(size=200)
    rows = [
        {"id": i, "mode": mode, "income": own, "cost": rng.normal(), "chosen": int(j == chosen)}
        for i, own in enumerate(income)
        for offered in ["abcd" if own > 0 else "ab"]
        for chosen in [rng.integers(len(offered))]
        for j, mode in enumerate(offered)
    ]
    data = pd.DataFrame(rows).sample(frac=1, random_state=0)
    options = {"groups": "id", "alternative": "mode", "case_specific": "~ income"}
    model = pr.fit("chosen ~ cost", data, family="conditional", **options)
    sizes = {"income": income.std(ddof=1), "cost": data["cost"].std()}
    found, wanted = (pr.marginal_effects(model, change=c).to_frame() for c in ("sd", sizes))
    np.testing.assert_allclose(found["estimate"], wanted["estimate"], rtol=1e-8)


def test_two_kinds_of_concordance_are_not_subtracted(anes):
    kinds = ["ordinal", "adjacent_category", "multinomial"]
    models = [pr.fit("PID ~ selfLR", anes, family=kind) for kind in kinds]
    result = pr.compare(models, measures=["concordance", "brier"])
    subtracted = [{entry.measure for entry in step.differences} for step in result.steps]
    assert subtracted == [{"concordance", "brier"}, {"brier"}]
    assert "Hand and Till" in " ".join(result.notes)


def test_a_report_on_new_rows_keeps_the_intervals_of_the_coefficients(anes):
    model, new = pr.fit("vote ~ selfLR", anes[:600]), anes[600:]
    own = model.to_frame().set_index("term").loc["selfLR"]
    for given in ([(model, new)], [model, new]):
        text = str(pr.report(*given, sections="coefficients"))
        assert f"[{own.lower:.3f}, {own.upper:.3f}]" in text
        assert "judged on 344 new" in text


def test_unequal_new_rows_are_not_blamed_on_the_fits(anes):
    model = pr.fit("vote ~ selfLR", anes[:600])
    with pytest.raises(pr.DataError, match=r"judged on different rows.*Pair every model"):
        pr.compare((model, anes[600:]), (model, anes[700:]))


def test_a_report_says_that_only_the_comparison_is_missing(anes):
    models = [pr.fit("vote ~ age", anes), pr.fit("vote ~ age", anes[:600])]
    text = str(pr.report(models, sections="fit", measures="aic"))
    assert "The comparison is left out" in text
    assert "This part is left out" not in text


@pytest.mark.parametrize("family", ["binary", "linear"])
def test_a_summary_credits_no_predictor_with_a_fit_that_is_not_there(anes, family):
    anes[["a", "b"]] = np.random.default_rng(0).normal(size=(len(anes), 2))
    options = {"sections": ["fit", "importance"], "draws": 20}
    noise, empty = (
        pr.report(pr.fit(formula, anes, family=family), **options).summary[0]
        for formula in ("vote ~ a + b", "vote ~ 1")
    )
    assert "do not beat chance" in noise
    assert "no predictors" in empty


def test_importance_shows_the_labels_that_the_summary_uses(anes):
    anes.attrs["variable_labels"] = {"selfLR": "Ideology", "educ": "Schooling"}
    result = pr.importance(pr.fit("vote ~ selfLR + C(educ)", anes))
    assert {"Ideology", "Schooling"} <= set(str(result).split())
    assert list(result.to_frame()["term"]) == ["selfLR", "C(educ)"]


def test_advice_on_changes_names_the_option(anes, tmp_path):
    anes.to_csv(path := tmp_path / "anes.csv", index=False)
    command = ["effects", str(path), "vote ~ I(age > 65) + C(educ)"]
    assert "change=" not in CliRunner().invoke(main, command).output
    assert "out of --change" in CliRunner().invoke(main, [*command, "--change", "educ=1"]).output
