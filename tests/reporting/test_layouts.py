"""Stacked tables, variable labels, and columns that are no models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr
from pseudor2.inference.estimates import Estimates
from pseudor2.tables import Section


@pytest.fixture
def nominal(voters):
    names = ["Outside", "Christian Democrats", "Social Democrats", "Liberals"]
    voters["choice"] = np.array(names)[voters["PID"].astype(int) % 4]
    formulas = ["choice ~ age", "choice ~ age + educ", "choice ~ age + educ + selfLR"]
    return [pr.fit(f, voters, family="multinomial", base="Outside") for f in formulas]


def blocks(table):
    """The rows of a table by their section's title and their label."""
    found, title = {}, ""
    for row in table.table().rows:
        if isinstance(row, Section):
            title = row.title
        else:
            found.setdefault(title, {}).setdefault(row[0], list(row[1:]))
    return found


def test_equations_are_stacked_when_they_would_not_fit(nominal, tmp_path):
    table = pr.regression_table(nominal)
    assert table.table().columns == ("", "(1)", "(2)", "(3)")
    assert table.to_text().count("Outside") == 1
    found = blocks(table)
    for equation, estimate in (
        nominal[2].to_frame().query("term == 'educ'")[["equation", "estimate"]].to_numpy()
    ):
        assert found[equation]["educ"][::2] == ["", f"{estimate:.3f}"]
    latent = [f"{pr.fitstat(model).mckelvey_zavoina['Liberals']:.3f}" for model in nominal]
    assert found[""]["  Liberals"] == latent
    table.save(tmp_path / "t.docx")
    document = pytest.importorskip("docx").Document(tmp_path / "t.docx")
    assert document.sections[0].page_width.inches == 8.5
    assert document.styles["Normal"].font.size.pt == 10


def test_the_layout_can_be_chosen(nominal, three):
    wide = pr.regression_table(nominal, layout="wide")
    assert len(wide.table().columns) == 10
    assert wide.to_text().count("Outside") == 1
    pd.testing.assert_frame_equal(wide.to_frame(), pr.regression_table(nominal).to_frame())
    found = blocks(pr.regression_table(three, layout="stacked"))
    assert [bool(cell) for cell in found[""]["age"]] == [True, True, False]
    assert [bool(cell) for cell in found["rep"]["age"]] == [False, False, True]
    with pytest.raises(pr.OptionError, match="Did you mean 'stacked'"):
        pr.regression_table(three, layout="stack")


def test_equations_against_different_bases_share_no_block(voters):
    models = [pr.fit("party ~ age", voters, family="multinomial", base=b) for b in ("dem", "rep")]
    found = blocks(pr.regression_table(models, layout="stacked"))
    assert [bool(cell) for cell in found["ind vs. dem"]["age"]] == [True, False]
    assert [bool(cell) for cell in found["ind vs. rep"]["age"]] == [False, True]


@pytest.mark.parametrize("fit", [pr.fit, lambda *given: smf.logit(*given).fit(disp=0)])
def test_variable_labels_come_from_the_data(voters, fit):
    voters.attrs["variable_labels"] = {
        **{"vote": "Voted Dole", "age": "Age", "g": "Group", "income": "Income"},
        **{"selfLR": "Placement", "ClinLR": "Placement", "educ": None, "nobs": "No measure"},
    }
    formula = "vote ~ age + I(age**2) + C(g) + np.log(income) + educ + selfLR + ClinLR"
    model = fit(formula, voters)
    table = pr.regression_table(model, labels={"g": "Mine"})
    assert set(table.terms.values()) == {
        *("Age", "Age²", "Mine: b", "Mine: c", "log(Income)", "educ", "Intercept"),
        *("Placement (selfLR)", "Placement (ClinLR)"),
    }
    assert table.measures["nobs"] == "Observations"
    assert "logit of Voted Dole" in table.to_text()
    assert "Age" not in pr.regression_table(model, variable_labels=False).to_text()


def test_new_rows_give_the_fit_and_leave_the_coefficients(voters):
    train, test = voters.iloc[:600], voters.iloc[600:]
    model = pr.fit("vote ~ selfLR", train)
    table = pr.regression_table({"Training": model, "Test": (model, test)})
    assert blocks(table)[""]["Observations"] == ["600", "344"]
    assert table.to_frame().query("term == 'selfLR'")["se"].tolist() == [model.se["selfLR"]] * 2


@dataclass
class Doubled:
    model: object

    def as_estimates(self, level):
        frame = self.model.to_frame().query("term != 'Intercept'")
        frame = frame[["equation", "term"]].assign(estimate=2 * frame["estimate"])
        return Estimates(
            frame=frame,
            heading="2b",
            description="Twice the slope.",
            model=self.model,
            notes=["N."],
        )


def test_a_result_that_is_no_model_becomes_a_column(voters, nominal):
    model = pr.fit("vote ~ C(g) + selfLR", voters)
    table = pr.regression_table([model, Doubled(model)], stars=True, rows={"Own": [1, 2]})
    slope, found = model.params["selfLR"], blocks(table)[""]
    assert found["selfLR"] == [f"{slope:.3f}***", f"{2 * slope:.3f}"]
    assert all(found["g: b"])
    assert (found["Observations"], found["Own"]) == (["944", ""], ["1", "2"])
    assert {"(2): Twice the slope.", "(2): N."} <= set(table.table().notes)
    alone = pr.regression_table(Doubled(nominal[0]), layout="stacked")
    assert set(blocks(alone)) == set(nominal[0].to_frame()["equation"])


def test_tables_name_the_weights_and_count_the_clusters(voters):
    model = pr.fit("vote ~ age", voters, weights="w", weight_type="sampling", cluster="income")
    notes = " ".join(pr.regression_table(model).table().notes)
    assert "with sampling weights (w)" in notes
    assert "clustered by income (24 clusters)" in notes


def test_an_own_order_of_measures_repeats_no_heading(three):
    mixed = pr.fitstat(three[1], measures=["mcfadden", "aic", "nagelkerke", "bic"]).table()
    assert [row[0] for row in mixed.rows] == ["McFadden R²", "AIC", "Nagelkerke R²", "BIC"]
    grouped = pr.fitstat(three[1], measures=["aic", "bic", "mcfadden"]).table()
    assert sum(isinstance(row, Section) for row in grouped.rows) == 2


def test_pairwise_values_print_as_a_table_and_stay_a_frame(voters, tmp_path):
    stats = pr.fitstat(pr.fit("PID ~ selfLR", voters.astype({"PID": int}), family="multinomial"))
    pairs = stats.pairwise()
    assert isinstance(pairs, pd.DataFrame)
    assert pairs.loc[0, 6] == pytest.approx(stats.mckelvey_zavoina[6])
    assert pairs.table().rows[0][:2] == ("0", "")
    assert f"{pairs.loc[0, 6]:.3f}" in str(pairs)
    assert "NaN" not in str(pairs) + pairs._repr_html_()
    assert type(pairs.round(2)) is type(pairs.to_frame()) is pd.DataFrame
    pairs.save(tmp_path / "pairs.txt")
    assert (tmp_path / "pairs.txt").read_text("utf-8") == f"{pairs}\n"


def test_parallel_slopes_share_their_rows_with_the_plain_model(anes):
    plain, partial = (
        pr.fit("party ~ selfLR + age", anes, family="ordinal", **options)
        for options in ({}, {"nonparallel": "~ age"})
    )
    rows = pr.regression_table([plain, partial], layout="stacked").table().rows
    listed = [row for row in rows if isinstance(row, list | tuple) and row and row[0]]
    slopes = [f"{plain.params['selfLR']:.3f}", f"{partial.params['parallel', 'selfLR']:.3f}"]
    assert list(listed[0]) == ["selfLR", *slopes]
    firsts = [row[0] for row in listed]
    assert firsts.index("Cut-point: dem/ind") > max(i for i, t in enumerate(firsts) if t == "age")
