"""A mixture that the data cannot support is named as such, and never tabled with confidence."""

import numpy as np
import pytest

import pseudor2 as pr

THEORIES = {"a": "y ~ x1", "b": "y ~ x2"}


def fit(data, theories=THEORIES, **options):
    return pr.fit_mixture(theories, data, **{"family": "linear", "starts": 12, "rng": 0, **options})


def assert_in_doubt(mix):
    assert mix.se.isna().all() and mix.share_intervals()["lower"].isna().all()
    assert "not to be trusted" in mix.to_text() and "Std. error" not in mix.to_text()
    with pytest.warns(pr.FitWarning, match="No unit is listed"):
        assert mix.consistent().shares.isna().all()


def test_a_theory_with_no_groups_is_emptied(draw):
    data = draw(units=30, size=30, odds=(-50, 0))
    with pytest.raises(pr.ModelError, match="'b' was emptied"):
        fit(data, groups="g")


def test_a_theory_that_fits_only_noise_is_as_good_as_empty(draw):
    with pytest.warns(pr.FitWarning, match="'b' is as good as empty"):
        mix = fit(draw("binary", odds=(-50, 0)), family="binary")
    assert_in_doubt(mix)
    assert "as good as empty" in " ".join(pr.regression_table([mix]).to_text().split())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_data_from_one_theory_never_give_a_confident_table(draw, family, seed):
    # The suite turns warnings into errors, so either diagnosis is caught here.
    with pytest.raises((pr.ModelError, pr.FitWarning), match=r"'b' (was|is as good as) empt"):
        fit(draw(family, units=200, odds=(-50, 0), seed=seed), family=family)


def test_a_spare_third_theory_is_named(draw):
    with pytest.warns(pr.FitWarning, match="'c' is as good as empty"):
        data = draw("binary", units=80, size=6)
        assert_in_doubt(fit(data, {**THEORIES, "c": "y ~ x3"}, family="binary", groups="g"))


@pytest.mark.parametrize("rival", ["y ~ x1", "y ~ I(3 * x1 - 2)"])
def test_equal_predictors_are_refused(draw, rival):
    with pytest.raises(pr.ModelError, match="indistinguishable"):
        fit(draw(), {"a": "y ~ x1", "b": rival})


def test_nearly_equal_predictors_are_indistinguishable(draw):
    data = draw(odds=(-50, 0)).assign(x2=lambda d: d["x1"] + 0.01 * d["x3"])
    with pytest.warns(pr.FitWarning, match="'a', 'b' are indistinguishable"):
        assert_in_doubt(fit(data))


@pytest.mark.parametrize("exact", [lambda d: 0 * d["x2"], lambda d: 1 + 2 * d["x2"]])
def test_rows_that_fit_exactly_collapse_the_variance(draw, exact):
    data = draw()
    with pytest.raises(pr.ModelError, match="collapses to zero"):
        fit(data.assign(y=data["y"].mask(data["truth"] == 1, exact(data))))


def test_a_spike_on_a_few_rows_is_never_the_best_maximum(draw):
    data = draw(units=60, seed=1)
    data.loc[:7, "y"] = 2 + data["x2"][:8]
    mix = fit(data, starts=96)
    assert "collapsed" in set(mix.maxima["status"])
    assert np.exp(mix.params[:, "log_sigma"]).min() > 0.1


def test_a_precise_theory_with_many_rows_is_not_a_spike(draw):
    data = draw()
    mix = fit(data.assign(y=data["y"].mask(data["truth"] == 1, data["x2"] + 1e-3 * data["x3"])))
    assert np.exp(mix.params["b", "log_sigma"]) == pytest.approx(1e-3, rel=0.2)


def test_a_mixing_variable_that_separates_the_theories(draw):
    with pytest.warns(pr.FitWarning, match="mixing coefficients have no finite"):
        assert_in_doubt(fit(draw(units=30, size=20), groups="g", mixing="~ truth"))


def test_theories_that_can_trade_classes_get_no_intervals(draw):
    data = draw("binary", units=40, size=5, seed=3)
    theories = {"a": "y ~ x1 + x2", "b": "y ~ x1 + x2 + x3"}  # only noise tells them apart
    with pytest.warns(pr.FitWarning, match="the data cannot choose"):
        mix = fit(data, theories, family="binary", groups="g")
    assert_in_doubt(mix)
    assert np.ptp(mix.maxima["loglik"][:2]) < 2


def test_huge_mixing_odds_leave_one_theorys_likelihood(draw):
    mix = fit(draw(units=30, size=20), groups="g")
    params = np.tile(mix.working, (2, 1))
    params[:, -1] = 1e4, 1e40
    large, huge = mix.specification.likelihood.expectation(params)[0]
    np.testing.assert_allclose(huge, large)


def test_separation_within_a_theory(draw):
    data = draw("binary", units=40, size=30)
    data["y"] = data["y"].mask(data["truth"] == 1, (data["x2"] > 0).astype(int))
    with pytest.warns(pr.FitWarning, match="coefficients of 'b' have no finite"):
        assert_in_doubt(fit(data, family="binary", groups="g"))


@pytest.mark.parametrize(
    ("family", "empty", "options"),
    [
        ("binary", 2, {"groups": "g"}),
        ("binary", 0, {"groups": "g", "cluster": "g"}),
        ("multinomial", 2, {"groups": "g"}),
        ("ordinal", 0, {}),
        ("poisson", 2, {}),
    ],
)
def test_a_level_without_events_leaves_the_other_estimates_whole(draw, family, empty, options):
    data = draw(family, units=40, size=30)
    data["f"] = np.random.default_rng(0).integers(3, size=len(data))
    data["y"] = data["y"].mask(data["f"] == empty, 0)
    theories = {"a": "y ~ x1 + C(f)", "b": "y ~ x2 + C(f)"}
    with pytest.warns(pr.FitWarning, match=r"no finite estimate of .*C\(f\)\[T.2\]"):
        mix = fit(data, theories, family=family, **options)
    rest = fit(data[data["f"] != empty], theories, family=family, **options)
    finite, levels = np.isfinite(mix.params), mix.params.xs("C(f)[T.2]", level="term")
    assert (levels == (-np.inf if empty else np.inf)).all() and mix.se[~finite].isna().all()
    assert not mix.doubt and finite.sum() >= 3 and "∞" in pr.regression_table([mix]).to_text()
    for ours, theirs in ((mix.params, rest.params), (mix.se, rest.se)):
        np.testing.assert_allclose(ours[finite], theirs[ours[finite].index], rtol=1e-3)
    assert mix.consistent().counts.notna().all()


def test_a_level_without_events_under_one_theory(draw):
    data = draw("binary", units=40, size=30)
    data["rare"] = (np.arange(len(data)) % 10 == 0) * 1
    data["y"] = data["y"].mask(data["rare"] & data["truth"] == 1, 0)
    with pytest.warns(pr.FitWarning, match="no finite estimate of 'b: rare',"):
        mix = fit(data, {"a": "y ~ x1 + rare", "b": "y ~ x2 + rare"}, family="binary", groups="g")
    assert mix.params["b", "rare"] == -np.inf and mix.se.isna().sum() == 1
    assert mix.mixing_curve("w", [0], smooth=True)["se"].notna().all()


def test_a_mixing_level_whose_units_all_follow_one_theory(draw):
    data = draw(units=40, size=10)
    data["k"] = data["truth"] * (data["g"] % 2)
    with pytest.warns(pr.FitWarning, match="no finite estimate of 'Mixing: b against a: k',"):
        mix = fit(data, groups="g", mixing="~ k")
    np.testing.assert_allclose(mix.se["a"], fit(data, groups="g").se["a"], rtol=0.01)
    curve = mix.mixing_curve()
    assert curve["lower"].isna().tolist() == (curve["k"] == 1).tolist()


def test_binary_rows_with_only_dummies_are_not_identified(draw):
    data = draw("binary", units=3000)
    with pytest.warns(pr.FitWarning, match="no finite, unique maximum"):
        assert_in_doubt(fit(data, {"a": "y ~ I(x1 > 0)", "b": "y ~ I(x2 > 0)"}, family="binary"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "g", "mixing": "~ w + x3"}, "'x3' varies within 20 of the 20 groups"),
        ({"groups": "gg"}, "Unknown variable 'gg'"),
        ({"groups": np.zeros(100)}, "single group"),
        ({"groups": "g", "mixing": "~ C(g)"}, "too few"),
        ({"mixing": "y ~ w"}, "takes no outcome"),
        ({"mixing": ["w"]}, "must be text"),
        ({"theories": {"a": "y ~ x1"}}, "2 to 12"),
        ({"theories": ["y ~ x1", "y ~ x2"]}, "must be a dict"),
        ({"theories": {"a": "y ~ x1", "b": "w ~ x2"}}, "same outcome"),
        ({"family": "weibull"}, "Unknown family"),
        ({"starts": 0}, "starts must be"),
        ({"weights": np.arange(100) + 500}, "weight_type"),
    ],
)
def test_bad_input_names_its_cause(draw, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        fit(draw(units=20, size=5), **options)
