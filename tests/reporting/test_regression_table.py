import csv
import io
import re
import subprocess
import sys

import lxml.html
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import t
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr


def cells(table, label, below=0):
    """The cells of the row with this label, or of a row under it."""
    rows = [row for row in table.table().rows if isinstance(row, tuple)]
    return list(rows[[row[0] for row in rows].index(label) + below][1:])


def labels_of(table):
    return list(table.terms.values())


def notes(table):
    return " ".join(table.table().notes)


def test_three_families_stand_side_by_side(three):
    logit, ordered, multinomial = three
    table = pr.regression_table(three)
    assert table.table().columns == ("", "vote", "party", "ind", "rep")
    slopes = [logit.params["selfLR"], ordered.params["selfLR"], *multinomial.params.loc["selfLR"]]
    errors = [logit.bse["selfLR"], ordered.bse["selfLR"], *multinomial.bse.loc["selfLR"]]
    assert cells(table, "selfLR") == [f"{value:.3f}" for value in slopes]
    assert cells(table, "selfLR", 1) == [f"({value:.3f})" for value in errors]
    assert [bool(cell) for cell in cells(table, "Intercept")] == [True, False, True, True]
    variance = np.var(multinomial.model.exog @ multinomial.params.to_numpy(), axis=0)
    latent = variance / (variance + np.pi**2 / 3)
    assert cells(table, "McKelvey-Zavoina R²")[2:] == [f"{value:.3f}" for value in latent]
    assert cells(table, "McFadden R²")[2:] == [f"{multinomial.prsquared:.3f}", ""]
    assert "base category: dem" in notes(table)
    assert re.search(r"\(1\): Standard errors are clustered.* \(24 clusters\)", notes(table))


def test_cut_points_are_the_true_ones(three):
    ordered = three[1]
    table = pr.regression_table(ordered, exponentiate=True, stars=True, show="z")
    cuts = table.to_frame().query("kind == 'cut'")
    true = ordered.model.transform_threshold_params(ordered.params)[1:-1]
    np.testing.assert_allclose(cuts["estimate"], true, rtol=1e-5)
    gradient = np.array([1, np.exp(ordered.params.iloc[-1])])
    se = np.sqrt(gradient @ ordered.cov_params().to_numpy()[2:, 2:] @ gradient)
    assert cells(table, "Cut-point: ind/rep") == [f"{true[1]:.3f}"]
    assert cells(table, "Cut-point: ind/rep", 1) == [f"({se:.3f})"]


def test_what_stands_under_an_estimate(three):
    logit = three[0]
    slope, se = logit.params["selfLR"], logit.bse["selfLR"]
    low, high = t.interval(0.9, 23, slope, se)  # 24 clusters

    def under(**options):
        return cells(pr.regression_table(logit, **options), "selfLR", 1)[0]

    assert under(show="z") == f"({logit.tvalues['selfLR']:.2f})"
    assert under(show="p") == "(<0.001)"
    assert under(show="interval", level=0.9) == f"[{low:.3f}, {high:.3f}]"
    assert under(exponentiate=True, level=0.9) == f"[{np.exp(low):.3f}, {np.exp(high):.3f}]"
    delta = np.exp(logit.params["selfLR"]) * logit.bse["selfLR"]
    assert under(exponentiate=True, show="se") == f"({delta:.3f})"
    assert under(show="none") == cells(pr.regression_table(logit), "Intercept")[0]


def test_stars_follow_their_thresholds(three):
    assert 0.05 < three[1].pvalues["age"] < 0.1
    assert "*" not in pr.regression_table(three).to_text()
    assert cells(pr.regression_table(three[1], stars=True), "age") == ["-0.008"]
    table = pr.regression_table(three[1], stars=[0.01, 0.1])
    assert cells(table, "age") == ["-0.008*"]
    assert "* p < 0.1, ** p < 0.01." in notes(table)


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("vote ~ age", "binary", "odds ratios"),
        ("party ~ age", "multinomial", "relative-risk ratios"),
        ("TVnews ~ age", "poisson", "incidence-rate ratios"),
        ("TVnews ~ age", "negative_binomial", "incidence-rate ratios"),
        ("income ~ age", "weibull", "time ratios"),
    ],
)
def test_ratios_get_their_proper_name(voters, formula, family, name):
    model = pr.fit(formula, voters, family=family)
    table = pr.regression_table(model, exponentiate=True)
    assert f"Estimates are {name}." in notes(table)
    ratios = table.to_frame().query("term == 'age'")["estimate"]
    np.testing.assert_allclose(ratios, np.exp(model.to_frame().query("term == 'age'")["estimate"]))


def test_a_probit_is_never_exponentiated(voters):
    logit, probit = (pr.fit("vote ~ selfLR", voters, link=link) for link in ("logit", "probit"))
    with pytest.raises(pr.OptionError, match="no ratio in a binary probit"):
        pr.regression_table(probit, exponentiate=True)
    table = pr.regression_table([logit, probit], exponentiate=True)
    assert cells(table, "Estimate") == ["odds ratio", "coefficient"]
    assert cells(table, "selfLR")[1] == f"{probit.params['selfLR']:.3f}"


def test_each_model_shows_the_measures_that_it_has(voters):
    ols = smf.ols("TVnews ~ age", voters).fit()
    models = [pr.fit("TVnews ~ age", voters, family="linear"), pr.fit("vote ~ age", voters)]
    table = pr.regression_table(models, show="z")
    assert cells(table, "R²") == [f"{ols.rsquared:.3f}", ""]
    assert cells(table, "McKelvey-Zavoina R²")[0] == ""
    assert cells(table, "age", 1)[0] == f"({ols.tvalues['age']:.2f})"
    orphan = pr.regression_table(models[0], measures="tjur")
    assert cells(orphan, "Tjur R²") == ["n/a"]
    assert "only for binary" in notes(orphan)


def test_terms_of_different_libraries_share_a_row(voters):
    voters["my var"] = voters["educ"]
    patsy = "vote ~ C(g) * selfLR + I(age**2) + np.log(income) + Q('my var')"
    ours = "vote ~ selfLR * g + I(age ** 2) + log(income) + `my var`"
    table = pr.regression_table([smf.logit(patsy, voters).fit(disp=0), pr.fit(ours, voters)])
    assert set(labels_of(table)) == {
        *("g: b", "g: c", "selfLR", "g: b × selfLR", "g: c × selfLR"),
        *("age²", "log(income)", "my var", "Intercept"),
    }
    for label in labels_of(table):
        assert len(set(cells(table, label))) == 1
    assert "Reference levels: g = a." in notes(table)


def test_dummies_against_different_levels_do_not_share_a_row(voters):
    formulas = ["vote ~ C(g)", "vote ~ C(g, Treatment('b'))", "vote ~ 0 + g"]
    table = pr.regression_table([smf.logit(f, voters).fit(disp=0) for f in formulas])
    assert [bool(cell) for cell in cells(table, "g: c (vs. a)")] == [True, False, False]
    assert [bool(cell) for cell in cells(table, "g: c (vs. b)")] == [False, True, False]
    assert [bool(cell) for cell in cells(table, "g = c")] == [False, False, True]


def test_column_names_are_not_parsed(voters):
    X = voters[["age", "educ"]].set_axis(["ratio: a", "x[1]"], axis=1)
    table = pr.regression_table(sm.Logit(voters["vote"], sm.add_constant(X)).fit(disp=0))
    assert labels_of(table) == ["ratio: a", "x[1]", "Intercept"]


def test_terms_can_be_chosen_and_labelled(voters):
    model = pr.fit("vote ~ age + I(age**2) + C(g) + selfLR", voters)
    labels = {"age": "Age", "g": "Group", "C(g)[T.c]": "Third", "nobs": "N"}
    table = pr.regression_table(model, keep=["selfLR", "g", "age"], labels=labels)
    assert labels_of(table) == ["selfLR", "Group: b", "Third", "Age", "Age²"]
    assert cells(table, "N") == ["944"]
    table = pr.regression_table({"A": model}, omit="g", rows={"Groups": [True]})
    assert "Estimated but not shown: g." in notes(table)
    assert cells(table, "Groups") == ["Yes"]


def test_another_base_needs_no_refit(voters, three):
    refit = pr.fit("party ~ age + selfLR", voters, family="multinomial", base="rep")
    turned = pr.regression_table(three[2], base="rep")
    assert turned.to_text() == pr.regression_table(refit).to_text()


def test_only_the_infinite_estimates_are_marked(voters):
    voters["old_voter"] = (voters["vote"] == 1) & (voters["age"] > 70)
    with pytest.warns(pr.FitWarning):
        separated = pr.fit("vote ~ age + old_voter", voters)
    firth = pr.fit("vote ~ age + old_voter", voters, penalty="firth")
    table = pr.regression_table([separated, firth], stars=True)
    assert cells(table, "old_voter") == ["+∞", f"{firth.params['old_voter']:.3f}***"]
    assert cells(table, "McKelvey-Zavoina R²")[0] == "n/a"
    rest = smf.logit("vote ~ age", voters[~voters["old_voter"]]).fit(disp=0)
    assert cells(table, "age")[0].rstrip("*") == f"{rest.params['age']:.3f}"
    assert cells(table, "age", 1)[0] == f"({rest.bse['age']:.3f})"
    assert cells(pr.regression_table(separated, exponentiate=True), "old_voter") == ["+∞"]
    assert re.search("separation.*old_voter", notes(table))
    assert "(2): The fit is penalised" in notes(table)


@pytest.mark.filterwarnings("ignore")
def test_doubts_reach_the_notes(voters):
    stale = smf.logit("vote ~ age + selfLR", voters).fit(disp=0, maxiter=1)
    assert "stopped short" in notes(pr.regression_table(stale))
    collinear = pr.regression_table(pr.fit("vote ~ age + I(2*age)", voters))
    assert cells(collinear, "2*age") == ["omitted"]
    X, y = voters[["age", "selfLR"]], voters["vote"]
    table = pr.regression_table((LogisticRegression().fit(X, y), X, y), stars=True)
    assert "penalised" in notes(table)
    assert "*" not in table.to_text()


def test_intervals_stand_under_their_measures(three):
    table = pr.regression_table(three[2], measures="mckelvey_zavoina", ci=0.9, rng=0)
    stats = pr.fitstat(three[2], measures="mckelvey_zavoina", ci=0.9, rng=0)
    limits = zip(*stats.interval("mckelvey_zavoina"), strict=True)
    assert cells(table, "McKelvey-Zavoina R²", 1) == [f"[{a:.3f}, {b:.3f}]" for a, b in limits]
    assert "90% intervals" in notes(table)


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html", "csv"])
def test_no_nan_and_no_negative_zero(voters, three, format):
    tiny = pr.fit("vote ~ I(popul * 1000)", voters)
    text = getattr(pr.regression_table([*three, tiny]), f"to_{format}")()
    assert not re.search(r"\bnan\b|None|(-|−|\$-\$)0\.000(?!\d)", text)


def test_labels_stay_text(three, awkward, tmp_path, compile_latex):
    import docx
    import multimark
    import openpyxl

    table = pr.regression_table(three, labels=awkward | {"vote": "=1+1"}, stars=True)
    wanted = set(awkward.values())
    for page in (
        table.to_html(),
        multimark.markdown_to_html(table.to_markdown(), extensions=["table"]),
    ):
        tree = lxml.html.fromstring(page)
        assert not tree.findall(".//b")
        assert all(label in tree.text_content() for label in wanted)
    fields = {field for row in csv.reader(io.StringIO(table.to_csv())) for field in row}
    assert wanted - {"=1+1"} <= fields
    assert not any(field.startswith("=") for field in fields)
    table.save(tmp_path / "t.docx")
    assert wanted <= {c.text for c in docx.Document(tmp_path / "t.docx").tables[0]._cells}
    table.save(tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert wanted <= {c.value for row in sheet.iter_rows() for c in row if c.data_type == "s"}
    typeset = compile_latex(table.to_latex())
    assert all(part in typeset for part in ("R&D", "50%", "<b>x</b>", "a|b", "=1+1"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"show": "errors"}, "Unknown show"),
        ({"level": 95}, "between 0 and 1"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"names": ["a", "a"]}, "name of its own"),
        ({"keep": "agee"}, "Did you mean 'age'"),
        ({"measures": "mcfaden"}, "Did you mean 'mcfadden'"),
        ({"labels": ["Age"]}, "must be a dict"),
        ({"rows": {"Controls": ["Yes"]}}, "one for each"),
        ({"base": "dem"}, "multinomial"),
        ({"digits": -1}, "whole number"),
    ],
)
def test_bad_options_name_their_cure(voters, options, message):
    with pytest.raises(pr.OptionError, match=message):
        pr.regression_table([pr.fit("vote ~ age", voters)] * 2, **options)


def test_things_that_are_no_models_are_refused():
    with pytest.raises(pr.OptionError, match="fitted models"):
        pr.regression_table([])
    with pytest.raises(pr.ModelError, match="DataFrame"):
        pr.regression_table(pd.DataFrame({"a": [1]}))


def test_importing_loads_no_heavy_library():
    loaded = "{'matplotlib', 'statsmodels'} & set(sys.modules)"
    code = f"import sys, pseudor2.reporting; sys.exit({loaded} or 0)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
