"""Fit, checks and effects of models of the 1996 US election.

The data are from the American National Election Studies, as shipped with statsmodels.
"""

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pseudor2 as pr


def show(question, answer):
    print(f"== {question}\n\n{answer}\n")


data = sm.datasets.anes96.load_pandas().data
data["party"] = pd.cut(data["PID"], [-1, 1, 4, 6], labels=["Democrat", "Independent", "Republican"])

model = pr.fit("vote ~ selfLR + age + educ", data)
measures = ["mckelvey_zavoina", "mcfadden", "nagelkerke", "tjur", "auc", "lr_chi2", "lr_p", "bic"]
show("How well does it fit?", pr.fitstat(model, measures=measures, ci=0.95, rng=0))
show("Is the model wrong, and where?", pr.check(model, rng=0))

mended = pr.fit("vote ~ selfLR * educ + age", data)
show("How large are the effects, with that interaction added?", pr.marginal_effects(mended))

models = {
    "Probit (statsmodels)": smf.probit("vote ~ selfLR + age + educ", data).fit(disp=0),
    "Ordinal": pr.fit("party ~ selfLR + age + educ", data, family="ordinal"),
    "Multinomial": pr.fit("party ~ selfLR + age + educ", data, family="multinomial"),
}
show("How do I publish several models?", pr.regression_table(models, stars=True))

print('For all of this on one page, with plots: pr.report(model).save("report.html")')
