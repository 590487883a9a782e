"""Survey designs against R's survey package."""

import numpy as np
import pytest
from reference import cases, data

import pseudor2 as pr
from pseudor2.core import hypotheses

CASES = cases("survey.json", lambda case: "design" in case["model"])


def fitted(case):
    spec, frame = case["model"], data(case["data"])
    design = dict(spec["design"])
    where = design.pop("subpopulation", None)
    if replicates := design.pop("replicates", None):
        design |= {"centre": replicates["centre"], "replicates": "jackknife"}
        if "prefix" in replicates:
            names = [name for name in frame if name.startswith(replicates["prefix"])]
            design |= {"replicates": names, "scale": replicates["scale"]}
    family = {"logit": "binary"}.get(spec["family"], spec["family"])
    options = {name: spec[name] for name in ("categories", "base") if name in spec}
    return pr.fit(
        spec["formula"], frame, family=family, survey=pr.Survey(**design), where=where, **options
    )


def near(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_estimates_and_errors(case):
    model, values = fitted(case), case["values"]
    assert (model.nobs, model.variance.df) == (values["nobs"], values["design_df"])
    assert model.loglik == pytest.approx(values["loglik"], abs=1e-4)
    frame = model.to_frame()
    names = frame.term if model.base is None else frame.equation.map(str) + ":" + frame.term
    names = names.where(frame.kind != "cut", "cut:" + names.str.replace("/", "|"))
    assert dict(zip(names, frame.estimate, strict=True)) == near(values["coef"])
    assert dict(zip(names, frame.se, strict=True)) == near(values["se"])


@pytest.mark.parametrize("case", CASES)
def test_wald_and_rao_scott(case):
    model, values, terms = fitted(case), case["values"], case["model"]["test"]
    places = [j for name in terms for j in model.terms[name].columns]
    restrictions = model.basis.restore(np.eye(model.fits.n_params))[:, places].T
    wald, wanted = hypotheses.wald(model.fits, restrictions), values["wald"]
    if "chi2" in wanted:
        assert wald.statistic * wald.df == near(wanted["chi2"])
        return
    assert np.ravel(wald) == near(list(wanted.values()))
    assert pr.wald_test(model, terms).p == near(wanted["p"])
    chi2, wanted = 2 * (model.loglik - model.refit(drop=terms).loglik), values["rao_scott"]
    effects = hypotheses.design_effects(model.fits, restrictions)[0, ::-1]
    assert effects == near(wanted["eigenvalues"])
    test = hypotheses.rao_scott(model.fits, restrictions, chi2)
    assert (chi2, test.denominator_df[0]) == near((wanted["chi2"], wanted["df2"]))
    assert test.p == pytest.approx(wanted["p_saddlepoint"], rel=1e-4)
    (whole,) = pr.anova(model, terms=[terms]).tests.values()
    assert whole.p == pytest.approx(wanted["p_saddlepoint"], rel=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_fit_statistics_and_comparison(case):
    model, values = fitted(case), case["values"]
    stats = pr.fitstat(model)
    wanted = {name: value for name, value in values.items() if np.isscalar(value)}
    assert {name: stats[name] for name in wanted} == near(wanted)
    small = model.refit(drop=case["model"]["test"])
    found = pr.compare(small, model, measures=["effective_params", "aic", "bic"])
    if "rao_scott" in values:
        assert found.tests.lr_chi2[0] == near(values["rao_scott"]["chi2"])
        assert found.tests.lr_p[0] == pytest.approx(values["rao_scott"]["p_saddlepoint"], rel=1e-4)
    if "reduced" in values:
        assert found.stats["(1)"].to_dict() == near(values["reduced"])
        assert found.tests.bic_difference[0] == near(values["bic"] - values["reduced"]["bic"])
