"""A comparison never subtracts one kind of BIC from another."""

import numpy as np
import pytest

import pseudor2 as pr


def test_a_survey_fit_beside_another_counts_design_effects_as_it_does(anes):
    anes["w"] = np.random.default_rng(0).lognormal(0, 1, len(anes))
    small = pr.fit("vote ~ age", anes, weights="w")
    formula = "vote ~ age + C(educ)"
    plain = pr.fit(formula, anes, weights="w")
    survey = pr.fit(formula, anes, survey=pr.Survey(weights="w"))
    found, expected = (pr.compare(small, m).tests["bic_difference"][0] for m in (survey, plain))
    assert found == pytest.approx(expected, abs=0.5)
    assert "use pr.compare" not in " ".join(str(pr.compare(small, survey)).split())
