"""What statsmodels lets pass, though its user meant something else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

ANES = sm.datasets.anes96.load_pandas().data.astype(int)


@pytest.mark.parametrize(
    ("terms", "words"), [("age + I(age^2)", "exclusive or"), ("age + age**2", "no such power")]
)
def test_a_power_that_was_not_fitted(terms, words):
    with pytest.warns(pr.FitWarning, match=words):
        stats = pr.fitstat(smf.logit(f"vote ~ {terms}", ANES).fit(disp=0))
    assert any(words in note for note in stats.notes)


def test_true_powers_pass():
    result = smf.logit("vote ~ (age + educ)**2 + I(np.log(age)**2) + I(age**2)", ANES).fit(disp=0)
    assert not pr.fitstat(result).notes


def test_a_code_for_no_answer_in_an_ordinal_outcome():
    def measured(y):
        return pr.fitstat(OrderedModel(y, ANES[["selfLR"]]).fit(method="newton", disp=0))

    y = (ANES["PID"] // 3).mask(ANES.index % 20 == 0, 99)
    with pytest.warns(pr.FitWarning, match="holds 99"):
        measured(y)
    assert not measured(y.astype(pd.CategoricalDtype(ordered=True))).notes


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_a_summary_adds_the_errors_of_sampling_weights():
    weights = np.random.default_rng(0).uniform(500, 5000, len(ANES))
    model = smf.glm("vote ~ selfLR", ANES, family=sm.families.Binomial(), freq_weights=weights)
    text = pr.summary(model.fit(cov_type="HC1")).as_text()
    right = pr.fit("vote ~ selfLR", ANES, weights=weights).se["selfLR"]
    assert f"{right:.4f}" in text.partition("design-based errors")[2]
