"""Which predictors of the 1996 presidential vote survive every choice of controls?

The data are the American National Election Study of 1996, as shipped with statsmodels.
Prints the bounds, and saves two plots in the current folder.
"""

import statsmodels.api as sm

import pseudor2 as pr

data = sm.datasets.anes96.load_pandas().data

bounds = pr.extreme_bounds(
    "vote ~ PID",  # party identification is in every specification
    data,
    focus=["selfLR", "income", "age"],
    candidates=["ClinLR", "DoleLR", "TVnews", "logpopul", "popul", "educ", "C(educ)"],
    exclusive=[["popul", "logpopul"], ["educ", "C(educ)"]],  # two ways to measure one thing
    size=[1, 2, 3, 4],
    family="logit",
    weight_by="mckelvey_zavoina",
)
print(bounds)

print("\nThe controls that move the coefficient of income most:")
print(bounds.influence("income").head().to_string(index=False))

bounds.plot().figure.savefig("extreme_bounds.png", dpi=150)
bounds.plot_curve("income").figure.savefig("specification_curve.png", dpi=150)
