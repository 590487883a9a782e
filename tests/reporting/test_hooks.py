"""`summary` and the table makers, each against the real library."""

import csv
import io

import lxml.html
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary import Summary

import pseudor2 as pr

MAKECELL = (  # maketables' LaTeX asks this much of makecell and threeparttable
    r"\newcommand{\cellalign}{}\usepackage{tabularx}\newenvironment{threeparttable}{}{}"
    r"\newcommand{\makecell}[2][c]{\begin{tabular}{@{}#1@{}}#2\end{tabular}}"
)


def html_rows(page):
    rows = lxml.html.fromstring(page).iter("tr")
    found = [[cell.text_content().strip() for cell in row] for row in rows]
    return {row[0].replace("R2", "R²"): row[1:] for row in found if row}


RENDERERS = {
    "summary_col": lambda t: (t.to_summary_col().as_html(), t.to_summary_col().as_latex()),
    "stargazer": lambda t: (t.to_stargazer().render_html(), t.to_stargazer().render_latex()),
    "maketables": lambda t: (t.to_maketables().make("html"), t.to_maketables().make("tex")),
}


@pytest.mark.parametrize("maker", RENDERERS)
def test_table_makers_take_every_family(voters, three, awkward, compile_latex, maker):
    glm = smf.glm("vote ~ I(popul * 100)", voters, family=sm.families.Binomial()).fit()
    table = pr.regression_table([*three, glm], labels=awkward, stars=True, title="A & B")
    page, latex = RENDERERS[maker](table)
    rows = html_rows(page)
    assert rows["<b>x</b>"][3].startswith(f"{three[2].params.loc['selfLR', 1]:.3f}***")
    latent = pr.fitstat(three[2]).mckelvey_zavoina
    assert rows["McKelvey-Zavoina R²"][2:4] == [f"{value:.3f}" for value in latent]
    assert rows["McFadden R²"][4] == f"{glm.pseudo_rsquared('mcf'):.3f}"
    cut = rows["Cut-point: ind/rep"][1]
    assert cut.startswith(f"{three[1].model.transform_threshold_params(three[1].params)[2]:.3f}")
    assert "*" not in cut
    assert float(rows["popul*100"][4].split("*")[0].split("(")[0]) < 0
    assert "nan" not in "".join(cell for row in rows.values() for cell in row)
    typeset = compile_latex(latex, MAKECELL)
    assert all(part in typeset for part in ("R&D", "50%", "<b>x</b>", "a|b", "=1+1", "clustered"))


def test_the_makers_keep_their_own_options(three):
    table = pr.regression_table(three, measures=["nobs", "aic"])
    made = table.to_summary_col(float_format="%.1f", info_dict={"Mine": lambda result: "x"})
    assert list(made.tables[0].index[-3:]) == ["Mine", "Observations", "AIC"]
    assert made.tables[0].loc["selfLR"].iloc[0] == f"{three[0].params['selfLR']:.1f}"
    stargazer = table.to_stargazer()
    stargazer.covariate_order(["selfLR"])
    assert "age" not in html_rows(stargazer.render_html())
    assert "age" not in html_rows(table.to_maketables(keep=["selfLR"]).make("html"))


@pytest.mark.parametrize("which", range(5))
def test_summary_appends_in_every_format(voters, three, compile_latex, which):
    glm = smf.glm("vote ~ age", voters, family=sm.families.Binomial()).fit()
    model = [*three, glm, pr.fit("party ~ age", voters, family="multinomial")][which]
    made = pr.summary(model)
    assert isinstance(made, Summary)
    value = f"{np.ravel(pr.fitstat(model).mckelvey_zavoina)[-1]:.4f}"
    latex = compile_latex(made.as_latex()) if which in (1, 4) else made.as_latex()
    for text in (str(made), made.as_html(), made.as_csv(), latex):
        assert "McKelvey-Zavoina" in text
        assert value in text
    if hasattr(model, "summary"):
        assert str(model.summary().tables[1]) in str(made)
    rows = [[field.strip() for field in row] for row in csv.reader(io.StringIO(made.as_csv()))]
    assert ["McFadden R², adjusted", f"{pr.fitstat(model).mcfadden_adj:.4f}"] in rows


def test_summary_gives_the_true_cut_points(three):
    true = three[1].model.transform_threshold_params(three[1].params)[2]
    assert f"{true:.4f}" in str(pr.summary(three[1]).tables[-2])


def test_summary_keeps_labels_as_text(voters, compile_latex):
    X = sm.add_constant(voters[["age", "educ"]].set_axis(["R&D_50%", "=1+1"], axis=1))
    y = voters["party"].cat.rename_categories(["a|b", "<b>x</b>", "#3"])
    made = pr.summary(sm.MNLogit(y, X).fit(disp=0), alpha=0.1)
    assert "[0.05" in made.as_text()
    assert "McKelvey-Zavoina R²: <b>x</b> vs. a|b" in html_rows(made.as_html())
    assert "<b>x" not in made.as_html()
    assert not any(line.startswith("=") for line in made.as_csv().splitlines())
    assert "<b>x</b>vs.a|b" in compile_latex(made.as_latex())


@pytest.mark.filterwarnings("ignore")
def test_summary_keeps_the_separation_note(voters):
    voters["sure"] = voters["vote"] * (voters["PID"] == 6)
    text = " ".join(str(pr.summary(smf.logit("vote ~ age + sure", voters).fit(disp=0))).split())
    assert "Possibly complete quasi-separation" in text
    assert "separation by 'sure'" in text
