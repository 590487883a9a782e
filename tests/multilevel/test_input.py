"""Formulas, awkward groups and bad options."""

import numpy as np
import pytest

import pseudor2 as pr
from pseudor2.multilevel.terms import GroupTerm, split_formula


@pytest.mark.parametrize(
    ("formula", "fixed", "terms"),
    [
        ("y ~ x + (1 | g)", "y ~ x", [("1", "g")]),
        ("y~(1+x|g)+x", "y~ 1 +x", [("1+x", "g")]),
        ("y ~ (1 | g) + (1 | h)", "y ~ 1", [("1", "g"), ("1", "h")]),
        ("y ~ x + (1 | a/b : C(c))", "y ~ x", [("1", "a"), ("1", "a", "b", "c")]),
        ("y ~ (1 | `a/b`:c) + x", "y ~ 1 + x", [("1", "a/b", "c")]),
        ("y ~ 0 + x + (0 + x | C(g)) - z", "y ~ 0 + x - z", [("0 + x", "g")]),
        ("y ~ I((a | b)) + (log(x) | `my (g|h)`)", "y ~ I((a | b))", [("log(x)", "my (g|h)")]),
        ("y ~ {a | b}", "y ~ {a | b}", []),
    ],
)
def test_splitting(formula, fixed, terms):
    assert split_formula(formula) == (fixed, [GroupTerm(term[0], term[1:]) for term in terms])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | g) + (x | g)", "cannot be told apart"),
        ("y ~ x + (1 + x || g)", "separate terms"),
        ("y ~ x + (1 | g/h)", "cannot be told apart"),
        ("y ~ x + (1 | g + h)", "a term each"),
        ("y ~ x + (1 | g/)", "a term each"),
        ("y ~ x * (1 | g)", "only be added"),
        ("y ~ x + 1 | g", "brackets"),
        ("y ~ x + (1 | g", "does not close"),
        ("y ~ x + ( | g)", "lacks one side"),
        ("y ~ x + (0 | g)", "0 columns"),
        ("y ~ x + (1 | gg)", "Did you mean 'g'"),
        ("y ~ x + (1 + xx | g)", "Did you mean 'x'"),
        ("x + (1 | g)", "must be text such as"),
        ("~ x + (1 | g)", "one outcome"),
        ("y ~ x + (1 | one)", "single group"),
        ("y ~ x + (1 | row)", "single row"),
        ("y ~ x + (1 + level | g)", "constant within each group"),
        ("y ~ x + (x + I(2 * x) | g)", "collinear"),
        ("y ~ C(g) + (1 | g)", "its own intercept"),
        ("I(level > 0) ~ x + (1 | g)", "never varies within"),
        ("one ~ x + (1 | g)", "one category"),
        ("h ~ x + (1 | g)", "3 categories"),
    ],
)
def test_refused_formulas(data, formula, message):
    data = data.assign(h=data["g"] % 3, one=1, row=np.arange(len(data)))
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fit_multilevel(formula, data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "reml"}, "Unknown method"),
        ({"family": "multinomial"}, "Unknown family"),
        ({"draws": 10}, "draws"),
        ({"draws": 10**6, "chains": 64}, "past the limit"),
        ({"chains": 0}, "chains"),
        ({"priors": {"coef_sd": 1}}, "pr.Priors"),
        ({"priors": pr.Priors(coef_sd={"z": 1})}, "term in the priors"),
        ({"priors": pr.Priors(wishart=(1, 1))}, "degrees of freedom"),
        ({"quadrature": 5}, "method='ml'"),
        ({"link": "probit"}, "method='ml'"),
        ({"link": "cauchit", "method": "ml"}, "Unknown link"),
        ({"weights": np.full(300, 2)}, "weight_type='frequency'"),
        ({"weights": np.full(300, 2), "weight_type": "sampling"}, "frequency weights only"),
        ({"weights": np.full(300, 0.5)}, "frequency weights only"),
        ({"weights": np.full(300, 1e9), "weight_type": "frequency"}, "past the limit"),
        ({"rng": "seed"}, "rng"),
    ],
)
def test_refused_options(data, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fit_multilevel("y ~ x + (x | g)", data, **options)


@pytest.mark.parametrize(
    "given",
    [
        {"coef_sd": 0},
        {"group_sd": {"x": -1}},
        {"sigma_sd": np.nan},
        {"lkj": "1"},
        {"wishart": 3},
        {"wishart": (3, 1), "group_sd": 1},
    ],
)
def test_refused_priors(given):
    with pytest.raises(pr.OptionError):
        pr.Priors(**given)


@pytest.mark.parametrize("method", ["bayes", "ml"])
def test_groups_of_one_no_events_missing_values_and_collinearity(data, method):
    data = data.assign(g=data["g"].astype(float), twice=2 * data["x"])
    data.loc[data["g"] == 0, "y"] = 0
    data.iloc[:3, 0] = [100, 101, np.nan]
    model = pr.fit_multilevel("y ~ x + twice + (1 | g)", data, method=method, draws=150, rng=0)
    effects = model.group_effects().set_index("group")
    assert model.nobs == len(data) - 1 and "left out: 'twice'" in str(model)
    assert list(model.params.index) == ["Intercept", "x", "sd_intercept"]
    assert -4 < effects.loc[0, "mean"] < 0 and effects.loc[100, "sd"] > effects["sd"].median()
    assert model.shrinkage().to_frame()["fixed_effect"][0] == -np.inf


def test_few_groups_warn_and_exact_fits_are_refused(clustered):
    data = clustered(3, 40, sd=2)
    with pytest.warns(pr.FitWarning, match="only 3 groups"):
        pr.fit_multilevel("w ~ x + (1 | g)", data, family="linear", method="ml")
    with pytest.raises(pr.DataError, match="exactly"):
        pr.fit_multilevel("I(2 * x + 1) ~ x + (1 | g)", data, family="linear")


def test_a_predictor_named_like_a_spread_keeps_its_name(data):
    data = data.rename(columns={"x": "sigma"})
    model = pr.fit_multilevel("w ~ sigma + (1 | g)", data, family="linear", method="ml")
    assert list(model.params.index) == ["Intercept", "sigma", "sd_intercept", "sigma_"]
