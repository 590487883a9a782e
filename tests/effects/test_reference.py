"""Every case of simulate.json, from statsmodels' fits and from our own."""

import numpy as np
import pytest
import reference
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

DRAWS = 20_000
OWN = {
    "logit": {},
    "ordered_probit": {"family": "ordinal", "link": "probit"},
    "multinomial_logit": {"family": "multinomial"},
    "ols": {"family": "linear"},
    "poisson": {"family": "poisson"},
    "negative_binomial": {"family": "negative_binomial"},
    "weibull": {"family": "weibull", "event": "ciep12"},
}
QUIET = {"disp": 0, "maxiter": 500}
FOREIGN = {
    "logit": lambda *given: smf.logit(*given).fit(**QUIET),
    "ordered_probit": lambda *given: OrderedModel.from_formula(*given).fit(method="bfgs", **QUIET),
    "multinomial_logit": lambda *given: smf.mnlogit(*given).fit(**QUIET),
    "ols": lambda *given: smf.ols(*given).fit(),
    "poisson": lambda *given: smf.poisson(*given).fit(**QUIET),
    "negative_binomial": lambda *given: smf.negativebinomial(*given).fit(**QUIET),
}


@pytest.fixture(params=["pseudor2", "statsmodels"])
def library(request):
    return request.param


def simulated(case, library, draws=DRAWS, **options):
    family, formula = case["model"]["family"], case["model"]["formula"]
    data = reference.data(case["data"])
    if library == "statsmodels" and family in FOREIGN:
        model = FOREIGN[family](formula, data)
    else:
        model = pr.fit(formula, data, **OWN[family])
    if "loglik" in case["values"]:
        assert pr.fitstat(model)["loglik"] == pytest.approx(case["values"]["loglik"], abs=1e-4)
    return pr.simulate(model, draws=draws, rng=1, **options)


def check(case, result, expected, row=0):
    found = result.to_frame(expected["level"]).iloc[row].to_dict()
    found["median"] = np.median(result.draws[:, row])
    reach = 4 * np.sqrt(1 / len(result.draws) + 1 / case["tolerance"]["reference_draws"])
    if "at_estimate" in expected:
        assert found["estimate"] == pytest.approx(expected["at_estimate"], rel=1e-4)
    for key, scale in expected["mc_scale"].items():
        # A scale of 0 marks a median of vote shares, which moves only by whole votes.
        tolerance = reach * scale if scale > 1e-12 else 1.01 / case["values"]["nobs"]
        assert found[key] == pytest.approx(expected[key], abs=tolerance), key
    assert found["sd"] == pytest.approx(expected["sd"], rel=4 * reach)


def check_all(case, sim, values, row=0):
    a, b = case["scenarios"]["a"], case["scenarios"]["b"]
    questions = {
        "ev_a": lambda: sim.expected(a),
        "ev_b": lambda: sim.expected(b),
        "pv_a": lambda: sim.predicted(a),
        "pv_b": lambda: sim.predicted(b),
        "first_difference": lambda: sim.first_difference(a, b),
        "risk_ratio": lambda: sim.risk_ratio(a, b),
        "prob_zero_a": lambda: sim.probability(a, at_most=0),
        "survival_at_12_a": lambda: sim.probability(a, above=12),
        "median_duration_a": lambda: sim.quantile(a),
    }
    asked = [key for key in questions if key in values]
    assert len(asked) >= 4
    for key in asked:
        check(case, questions[key](), values[key], row)


def named(*ids):
    return reference.cases("simulate.json", lambda case: case["id"] in ids)


SPECIAL = ("turnout_age_curve_99", "mexico_mock_elections", "infant_mortality_loglog")


@pytest.mark.parametrize("case", reference.cases("simulate.json", lambda c: c["id"] not in SPECIAL))
def test_two_scenarios(case, library):
    sim, values = (
        simulated(case, library, 3000 if "observed" in case["id"] else DRAWS),
        case["values"],
    )
    for row, part in enumerate(values.get("by_outcome", {"": values}).values()):
        check_all(case, sim, part, row)
    counts = sim.predicted(case["scenarios"]["a"]).draws
    for count, p in enumerate(values.get("pv_a_pmf_0_to_6", [])):
        reach = 4 * np.sqrt(p * (1 - p) / DRAWS) + 0.0003
        assert np.mean(counts == count) == pytest.approx(p, abs=reach)


@pytest.mark.parametrize("case", named("turnout_age_curve_99"))
def test_curve_at_the_means(case, library):
    grid = {"educate": [12, 16], "age": [18, 30, 45, 60, 75, 95]}
    result = simulated(case, library, others="mean").expected(grid)
    for row, expected in enumerate(case["values"]["curve"]):
        assert result.cells.loc[row, "age"] == expected["age"]
        check(case, result, expected, row)


@pytest.mark.parametrize("case", named("mexico_mock_elections"))
def test_mock_elections(case, library):
    sim = simulated(case, library, 1500)
    for side in "ab":
        at, values = case["scenarios"][side], case["values"][side]
        shares, elections = sim.expected(at), sim.whole_sample(at)
        for row, label in enumerate("123"):
            check(case, shares, values["expected_share"][label], row)
            check(case, elections, values["predicted_share"][label], row)
        wins = list(values["win_probability"].values())
        assert elections.wins()["wins"].tolist() == pytest.approx(wins, abs=0.001)


@pytest.mark.parametrize("case", named("infant_mortality_loglog"))
def test_logged_outcome(case, library):
    values = case["values"]["exact_t"]
    check_all(case, simulated(case, library), values["original_scale"])
    check_all(case, simulated(case, library, transform=None), values["log_scale"])
