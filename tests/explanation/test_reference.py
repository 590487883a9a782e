"""Values from R and Stata, through our own fits and through statsmodels'."""

import pandas as pd
import pytest
import reference
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

KEYS = {"dominance", "khb", "standardized", "standardized_ddof1"}


def ours(options, data):
    return pr.fit(options.pop("formula"), data, **options)


def theirs(options, data):
    formula, categories = options["formula"], options["categories"]
    if "weights" in options:
        data = data.loc[data.index.repeat(data[options["weights"]])].reset_index(drop=True)
    if "base" in options:
        categories = sorted(categories, key=lambda category: category != options["base"])
    outcome = formula.split()[0]
    data = data.assign(**{outcome: pd.Categorical(data[outcome], categories).codes})
    if options["family"] == "ordinal":
        model = OrderedModel.from_formula(formula, data, distr=options["link"])
        return model.fit(method="bfgs", maxiter=500, disp=0)
    kind = options["link"] if options["family"] == "binary" else "mnlogit"
    return getattr(smf, kind)(formula, data).fit(disp=0)


@pytest.mark.parametrize("route", [ours, theirs])
@pytest.mark.parametrize("case", reference.cases("explain.json", lambda c: KEYS & {*c["values"]}))
def test_reference_values(case, route):
    model, values = route(dict(case["model"]), reference.data(case["data"])), case["values"]

    def near(expected):
        return pytest.approx(expected, rel=case["tolerance"]["rel"], abs=case["tolerance"]["abs"])

    for measure, expected in values.get("dominance", {}).items():
        found = pr.importance(model, measure=measure)
        frame, expected = found.to_frame().set_index("term"), expected | values["drop_one"][measure]
        assert found.total == near(expected.pop("total"))
        for column, each in expected.items():
            assert frame[column].to_dict() == near(each)
    for ddof, key in enumerate(["standardized", "standardized_ddof1"]):
        if key in values:
            found = pr.standardized(model, ddof=ddof)
            assert found.latent_sd == near(values[key]["latent_sd"])
            for column in ("x", "y", "xy"):
                each = found.to_frame().set_index("term")[column]
                assert each.to_dict() == near(values[key][column])
    for term, expected in values.get("khb", {}).items():
        found = pr.khb(model, **case["settings"]["khb"])
        effects = found.to_frame().set_index(["term", "effect"]).loc[term]
        for effect in ("total", "direct", "indirect"):
            assert effects.loc[effect, ["estimate", "se"]].to_dict() == near(expected[effect])
        parts = found.by_mediator().set_index(["term", "mediator"]).loc[term]
        for mediator, own in expected["by_mediator"].items():
            assert parts.loc[mediator, ["estimate", "se"]].to_dict() == near(own)
        for ratio in ("share_mediated", "rescaling"):
            assert found.summary().set_index("term").loc[term, ratio] == near(expected[ratio])
