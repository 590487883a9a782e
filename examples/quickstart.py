"""Fit statistics for a binary, an ordinal and a multinomial model of the 1996 US election.

The data are from the American National Election Studies, as shipped with statsmodels.
"""

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pseudor2 as pr

data = sm.datasets.anes96.load_pandas().data
data["party"] = pd.cut(data["PID"], [-1, 1, 4, 6], labels=["Democrat", "Independent", "Republican"])

binary = smf.logit("vote ~ selfLR + age + educ", data).fit(disp=0)
ordinal = pr.fit("party ~ selfLR + age + educ", data, family="ordinal")
multinomial = sm.MNLogit(data["party"], sm.add_constant(data[["selfLR", "age", "educ"]])).fit(
    disp=0
)

for model in (binary, ordinal, multinomial):
    print(pr.fitstat(model), end="\n\n")
