"""Every measure against Stata and R, through pr.fit and through statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

CASES = reference.cases("fitstat.json", lambda case: "groups" not in case)


def own_fit(case, data):
    options = ("family", "link", "categories", "base", "weights", "weight_type", "offset")
    return pr.fit(case["formula"], data, **{key: case[key] for key in options if key in case})


def statsmodels_fit(case, data):
    outcome, link = case["outcome"], case["link"]
    if case["family"] in ("binary", "binomial"):
        options = {"offset": data[case["offset"]]} if "offset" in case else {}
        if "weights" in case:
            kind = {"frequency": "freq_weights", "sampling": "var_weights"}[case["weight_type"]]
            options[kind] = data[case["weights"]]
        if not options and link != "cloglog" and case["family"] == "binary":
            return getattr(smf, link)(case["formula"], data).fit(disp=0)
        links = {"logit": sm.families.links.Logit, "cloglog": sm.families.links.CLogLog}
        family = sm.families.Binomial(links[link]())
        return smf.glm(case["formula"], data, family=family, **options).fit()
    if "weights" in case:
        data = data.loc[data.index.repeat(data[case["weights"]])].reset_index(drop=True)
    data[outcome] = pd.Categorical(data[outcome], case["categories"], ordered=True)
    if case["family"] == "ordinal":
        return OrderedModel.from_formula(case["formula"], data, distr=link).fit(disp=0, maxiter=40)
    design = smf.ols(f"np.zeros(len({outcome})) ~ {case['predictors']}", data).data.orig_exog
    return sm.MNLogit(data[outcome], design).fit(disp=0)


@pytest.mark.parametrize("fit", [own_fit, statsmodels_fit])
@pytest.mark.parametrize("case", CASES)
def test_reference_values(case, fit):
    with warnings.catch_warnings(action="ignore"):
        model = fit(case, reference.data(case["data"]))
        stats = [pr.fitstat(model, base=case.get("base"), ddof=d, measures="all") for d in (0, 1)]
    renamed = {
        "mckelvey_zavoina_separate_logits": "mckelvey_zavoina_separate",
        "brier_summed_over_categories": "brier",
        "efron_summed_over_categories": "efron",
    }
    variants = {renamed[k]: v for k, v in case.get("variants", {}).items() if k in renamed}
    tolerance = case["tolerance"]
    for key, expected in (case["values"] | variants).items():
        found = stats[key.endswith("_ddof1")][key.removesuffix("_ddof1")]
        if isinstance(expected, dict):
            found, expected = found[list(expected)], list(expected.values())
        absolute = tolerance.get("abs_by_key", {}).get(key, tolerance["abs"])
        np.testing.assert_allclose(found, expected, tolerance["rel"], absolute, err_msg=key)


def test_langer_from_his_printed_figures():
    stats = pr.fitstat_from_summary([888, 370, 238, 58, 130, 210], lr_chi2=452.2916, lr_df=50)
    assert stats.mcfadden == pytest.approx(0.0813, abs=5e-5)
    assert (stats.nobs, stats.n_params) == (1894, 55)
    assert "predictions" in stats.reason("mckelvey_zavoina")
