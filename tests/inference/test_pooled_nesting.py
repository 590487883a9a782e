import numpy as np
import pytest

import pseudor2 as pr
from pseudor2.inference.pooled_tests import pooled_ratio


@pytest.mark.parametrize("option", ["nonparallel", "scale"])
def test_pooled_surveys_test_an_ordinal_model_against_its_extensions(anes, option):
    settings = {"family": "ordinal", "survey": pr.Survey(weights="w", strata="educ")}
    plain, wider = (
        pr.fit("party ~ selfLR + age", anes, **settings, **more) for more in ({}, {option: "~ age"})
    )
    contrast = np.array([la.term == "age" and la.equation != "location" for la in wider.labels]) * 1
    contrast[np.flatnonzero(contrast)[1:]] = -1
    f = (contrast @ wider.estimates) ** 2 / (contrast @ wider.vcov @ contrast)
    test = pooled_ratio(pr.pool([plain] * 3), pr.pool([wider] * 3))
    assert (test.chi2, test.df) == pytest.approx((f, 1))
