"""Mixtures and non-nested tests against flexmix, pscl, clarkeTest and lmtest."""

import pytest
import reference
import statsmodels.formula.api as smf

import pseudor2 as pr

FAMILIES = {"logit": "binary", "ols": "linear"}


def load(case):
    data = reference.data(case["data"])
    for name, rule in (case["model"]["derive"] or {}).items():
        data[name] = data.eval(rule).astype(int)
    return data


def by_equation(values, first):
    mixing = {f"Mixing: {name} against {first}": v for name, v in values["mixing"].items()}
    equations = {**{name: v for name, v in values.items() if name != "mixing"}, **mixing}
    return {(e, term): v for e, terms in equations.items() for term, v in terms.items()}


@pytest.mark.parametrize("case", reference.cases("mixture.json", lambda c: "coef" in c["values"]))
def test_mixture(case):
    model, values, tolerance = case["model"], case["values"], case["tolerance"]
    mix = pr.fit_mixture(
        model["theories"],
        load(case),
        family=FAMILIES[model["family"]],
        groups=model["group"],
        mixing=model["mixing"],
        starts=20,
        rng=0,
    )
    assert mix.loglik == pytest.approx(values["loglik"], abs=tolerance["loglik_abs"])
    for size in ("nobs", "n_units", "n_params"):
        assert getattr(mix, size) == values[size]
    stats = pr.fitstat(mix)
    assert (stats.aic, stats.bic) == pytest.approx((values["aic"], values["bic_rows"]), abs=2e-4)

    first = next(iter(model["theories"]))
    estimates, errors = by_equation(values["coef"], first), by_equation(values["se"], first)
    assert mix.se.to_dict() == pytest.approx(errors, rel=tolerance["se_rel"])
    for key, estimate in mix.params.items():
        assert estimate == pytest.approx(estimates[key], abs=0.01 * errors[key])

    near = tolerance["share_abs"]
    assert mix.shares.to_dict() == pytest.approx(values["share_units"], abs=near)
    assert mix.row_shares.to_dict() == pytest.approx(values["share_rows"], abs=near)
    likeliest = mix.posterior.idxmax(axis=1).value_counts()
    assert likeliest.to_dict() == values["units_by_largest_posterior"]
    for ours, theirs in zip(mix.posterior.values, values["posterior_first_10_units"], strict=False):
        assert ours == pytest.approx(theirs, abs=tolerance["posterior_abs"])
    for row in mix.consistent(fdr=0.05, exclusive=False).to_frame().itertuples():
        expected = values["fdr_005"][row.theory]
        assert row.n_selected == expected["n_selected"]
        smallest = expected["smallest_selected_posterior"]
        assert row.smallest_posterior == pytest.approx(smallest, abs=tolerance["posterior_abs"])


@pytest.mark.parametrize("library", ["pseudor2", "statsmodels"])
@pytest.mark.parametrize("case", reference.cases("mixture.json", lambda c: "vuong" in c["values"]))
def test_nonnested(case, library):
    model, values, data = case["model"], case["values"], load(case)
    rel, p_rel = case["tolerance"]["rel"], case["tolerance"]["p_rel"]
    formulas = model["first"], model["second"]
    if library == "pseudor2":
        pair = [pr.fit(f, data, family=FAMILIES[model["family"]]) for f in formulas]
    else:
        pair = [getattr(smf, model["family"])(f, data).fit(disp=0) for f in formulas]

    vuong, expected = pr.nonnested_test(*pair).to_frame(), values["vuong"]
    z = [expected["z_raw"], expected["z_aic"], expected["z_bic"]]
    assert list(vuong["statistic"]) == pytest.approx(z, rel=rel)
    assert vuong["p_one_sided"][0] == pytest.approx(expected["p_one_sided_raw"], rel=p_rel, abs=0)

    clarke, expected = pr.nonnested_test(*pair, test="clarke"), values["clarke"]
    assert clarke.statistic == expected["statistic"]
    textbook = clarke.to_frame()["p_textbook"][2]
    assert textbook == pytest.approx(expected["p_two_sided"], rel=p_rel, abs=0)
    assert clarke.to_frame()["statistic"][0] == expected["statistic_uncorrected"]

    for fitted in ("link", "response"):
        expected = values.get(f"j_test_{fitted}") or values["j_test"]
        rows = pr.nonnested_test(*pair, test="j", fitted=fitted).to_frame().to_dict("records")
        for ours, theirs in zip(rows, expected.values(), strict=True):
            ours["p"] = ours["p_textbook"]
            for key, value in theirs.items():
                assert ours[key] == pytest.approx(value, rel=p_rel if key == "p" else rel, abs=0)
