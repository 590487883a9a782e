"""What is left out and reported, what is refused, and how runs scale."""

import tracemalloc
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pseudor2 as pr
from pseudor2.robustness import analysis


def run(data, formula="linear ~ k", **options):
    defaults = {"focus": "x", "candidates": list("abcd"), "size": 2}
    return pr.extreme_bounds(formula, data, **{**defaults, **options})


def noise(n_rows, n_columns):
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns + 1))
    return pd.DataFrame(values, columns=["y", *(f"v{j}" for j in range(n_columns))])


def test_the_common_sample_names_the_variables_to_blame(survey):
    survey.loc[:29, "a"] = survey.loc[25:34, "d"] = np.nan
    with pytest.warns(
        pr.FitWarning, match="35 of 300 rows were left out: 'a' misses 30, 'd' misses 10"
    ):
        result = run(survey)
    assert result.nobs == 265
    assert result.missing.to_numpy().tolist() == [["a", 30, 25], ["d", 10, 5]]
    assert_frame_equal(result.to_frame(), run(survey.dropna()).to_frame())


def test_a_transformation_without_a_value_costs_rows_too(survey):
    options = {"candidates": ["root(a)", "b", "g"], "context": {"root": np.sqrt}}
    with pytest.warns(pr.FitWarning, match=rf"'root\(a\)' misses {(survey.a < 0).sum()}"):
        result = run(survey, **options)
    clean = run(survey[survey.a >= 0], **options)
    assert_frame_equal(result.to_frame(), clean.to_frame())


@pytest.mark.parametrize("family", ["linear", "binary", "ordinal"])
def test_collinear_specifications_are_counted_and_never_averaged(survey, family):
    survey = survey.assign(sum=survey.x + survey.a, flat=0.1, zero=0, again=2 * survey.k + 1)
    model = {"formula": f"{family} ~ k", "family": family}
    with pytest.warns(pr.FitWarning, match="16 of 21 specifications were left out .collinear"):
        result = run(survey, **model, candidates=["a", "b", "d", "sum", "flat", "zero", "again"])
    sound = run(survey, **model, candidates=["a", "b", "d", "sum"], exclusive=[["a", "sum"]])
    assert (result.n_collinear, result["x"].n_models, result["x"].n_used) == (16, 21, 5)
    numbers = slice("min_coef", "share_significant")
    assert_frame_equal(
        result.to_frame().loc[:, numbers], sound.to_frame().loc[:, numbers], rtol=1e-4
    )
    left = result.specifications("x").query("status == 'collinear'")
    assert len(left) == 16 and left.coef.isna().all() and not left.weight.any()


@pytest.mark.parametrize(
    ("family", "link"),
    [("binary", "logit"), ("binary", "probit"), ("binary", "cloglog"), ("ordinal", "logit")],
)
def test_separation_by_one_term_or_by_two_together(survey, family, link):
    top = survey[family] == survey[family].max()
    survey = survey.assign(rare=1.0 * (top & (survey.site < 3)))
    survey["joint"] = survey.d + (top & (survey.site > 20))
    with pytest.warns(pr.FitWarning, match="4 of 6 .* separated.*'rare'"):
        result = run(
            survey,
            f"{family} ~ k",
            candidates=["a", "d", "rare", "joint"],
            family=family,
            link=link,
        )
    assert result.n_separated == 4 and result["x"].n_used == 6 and not result["x"].n_separated
    for row in result.specifications("x").itertuples():
        with warnings.catch_warnings(action="ignore"):
            fit = pr.fit(f"{family} ~ k + {row.terms}", survey, family=family, link=link)
        assert row.status == "ok" and row.loglik == pytest.approx(fit.loglik)
        assert (row.coef, row.se) == pytest.approx((fit.params["x"], fit.se["x"]), rel=1e-5)


@pytest.mark.parametrize("missing", ["common", "each"])
@pytest.mark.parametrize("core", ["k", "k + rare"])
def test_only_infinite_estimates_are_left_out(survey, core, missing):
    survey["rare"] = 1.0 * ((survey.binary == 0) & (survey.site < 3))
    survey.loc[:4, "a"] = np.nan
    pool = ["x", "a"] if "rare" in core else ["x", "a", "rare"]
    options = {"family": "logit", "cluster": "site", "weight_by": "tjur", "missing": missing}
    with pytest.warns(pr.FitWarning, match="only the infinite estimates"):
        result = pr.extreme_bounds(f"binary ~ {core}", survey, candidates=pool, size=1, **options)
    rare, each = result["rare"], result.specifications("x")
    assert rare.n_separated == rare.n_models and rare.verdict == "no usable estimate"
    assert (result.specifications("rare").status == "separated").all()
    assert each.weight.sum() == pytest.approx(1) and (each.weight > 0).all()
    with pytest.warns(pr.FitWarning, match="separation"):
        fit = pr.fit(
            f"binary ~ {core} + {each.terms.iloc[-1]}",
            survey.dropna(subset="a") if missing == "common" else survey,
            cluster="site",
        )
    assert (each.coef.iloc[-1], each.se.iloc[-1]) == pytest.approx(
        (fit.params["x"], fit.se["x"]), rel=1e-5
    )


def test_a_huge_value_is_not_separation_and_a_latent_weight_needs_finite_fits(survey):
    survey.loc[survey.binary.idxmax(), "a"] = -1e10
    result = run(survey, "binary ~ k", candidates=["a"], size=1, family="logit")
    fit = pr.fit("binary ~ k + x + a", survey)
    assert result["x"].mean_coef == pytest.approx(fit.params["x"], rel=1e-5)
    survey["rare"] = 1.0 * ((survey.binary == 0) & (survey.site < 3))
    options = {"family": "logit", "weight_by": "mckelvey_zavoina", "size": 1}
    with pytest.warns(pr.FitWarning, match="this weight is undefined"):
        result = run(survey, "binary ~ k", candidates=["b", "rare"], **options)
    assert result["x"].n_used == result["x"].n_separated == 1


def test_a_copy_of_the_outcome_is_a_perfect_fit(survey):
    with pytest.warns(pr.FitWarning, match="a perfect fit.*'copy'"):
        result = run(survey.assign(copy=3 * survey.linear), candidates=["a", "b", "copy"])
    assert result["x"].n_used == 1


def test_verdicts(survey):
    survey["proxy"] = survey.x + 0.05 * survey.d
    many = {f"n{j}": np.random.default_rng(j).normal(size=300) for j in range(40)}
    result = run(survey.assign(**many), focus=["x", "a", "n0"], candidates=["proxy", *many], size=1)
    assert [result[name].verdict for name in ("x", "a", "n0")] == [
        "positive by CDF(0) only",
        "robustly negative",
        "fragile",
    ]
    capped = run(survey, focus=["x", "a"], max_vif=1)
    assert capped["x"].verdict == "no usable estimate" and np.isnan(capped["x"].cdf0_generic)
    assert "variance inflation factor above 1" in str(capped)


def test_defaults_and_awkward_names(survey):
    data = survey[["linear", "k", "x", "a", "b", "g"]].rename(
        columns={"a": "GDP (log)", "b": "a.b"}
    )
    result = pr.extreme_bounds("linear ~ k", data, focus="x", size=1)
    assert_frame_equal(result.to_frame(), run(survey, candidates=["a", "b"], size=1).to_frame())
    assert "leaves out 'g'" in str(result)
    every = pr.extreme_bounds("linear ~ 1", data, candidates=["GDP (log)", "g"], size=range(2))
    assert list(every.to_frame().variable) == ["GDP (log)", "g[T.south]", "g[T.west]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": "xx"}, "Did you mean 'x'"),
        ({"focus": None, "candidates": None}, "Name the terms"),
        ({"focus": []}, "no focus term"),
        ({"focus": "k"}, "in every specification"),
        ({"candidates": ["a", "linear"]}, "cannot explain itself"),
        ({"candidates": [1, 2]}, "list of terms"),
        ({"size": 5}, "4 to choose from"),
        ({"size": -1}, "size must be"),
        ({"exclusive": [["a", "g"]]}, "term in exclusive"),
        ({"exclusive": [["a"]]}, "two terms or more"),
        ({"formula": "linear ~ k - 1"}, "needs an intercept"),
        ({"formula": "linear ~ k + I(2 * k)"}, "collinear with the terms before"),
        ({"formula": "binary ~ linear", "family": "logit"}, "separate the outcome"),
        ({"family": "logit", "link": "probit"}, "conflicts"),
        ({"family": "multinomial"}, "Unknown family"),
        ({"max_vif": 0.5}, "at least 1"),
        ({"level": 95}, "between 0 and 1"),
        ({"weight_by": "aic"}, "rises with the fit"),
        ({"weight_by": "tjur"}, "cannot weigh linear"),
        ({"weight_by": "likelihood", "weights": "share"}, "no scale"),
        ({"weight_by": "likelihood", "missing": "each"}, "different rows"),
        ({"weight_by": "mcfadden", "formula": "I(linear / 1000) ~ k"}, "weight, because.*units"),
        (
            {"weight_by": "mcfadden_adj", "formula": "I(site > 9) ~ 1", "family": "logit"},
            "negative",
        ),
        (
            {
                "weight_by": "mckelvey_zavoina",
                "formula": "binary ~ k",
                "family": "binary",
                "link": "cauchit",
            },
            "no variance",
        ),
        ({"max_models": 5}, "has 6 specifications"),
        ({"candidates": ["I(2 * x)"], "size": 1}, "No specification could be estimated"),
        ({"candidates": ["C(share)"], "size": 1}, "only 300 rows"),
    ],
    ids=str,
)
def test_refusals(survey, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        run(survey, **options)


def test_a_vast_space_is_refused_or_sampled():
    data, options = noise(50, 88), {"focus": "v0", "size": 10}
    with pytest.raises(pr.OptionError, match=r"4,000,751,045,226 specifications.*sample="):
        pr.extreme_bounds("y ~ 1", data, **options)
    first, same, other = (
        pr.extreme_bounds("y ~ 1", data, **options, sample=200, rng=seed) for seed in (1, 1, 2)
    )
    assert first.specifications().terms.nunique() == first.n_regressions == 200
    assert first.to_frame().equals(same.to_frame())
    assert not first.to_frame().equals(other.to_frame())
    assert "drawn at random from 4,000,751,045,226" in str(first)


def test_workers_change_no_digit(survey, monkeypatch):
    monkeypatch.setattr(analysis, "_block_length", lambda *design: 4)
    for model in ({"weight_by": "likelihood"}, {"formula": "binary ~ k", "family": "logit"}):
        one, two = (run(survey, size=[1, 2, 3], n_jobs=n, **model) for n in (1, 2))
        assert_frame_equal(one.to_frame(), two.to_frame(), check_exact=True)
        assert_frame_equal(one.specifications(), two.specifications(), check_exact=True)


def test_a_large_run_keeps_no_estimates_and_refits_them_on_request(monkeypatch):
    data = noise(100, 60)
    kept = pr.extreme_bounds("y ~ 1", data, focus="v0", size=2)
    monkeypatch.setattr(analysis, "MOST_KEPT", 0)
    streamed = pr.extreme_bounds("y ~ 1", data, focus="v0", size=2)
    assert_frame_equal(streamed.specifications(), kept.specifications())

    def peak(n_terms):
        tracemalloc.start()
        pr.extreme_bounds("y ~ 1", data.iloc[:, : n_terms + 1], focus="v0", size=4)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(60)[0] < 1.2 * peak(35)[0]  # ten times the specifications


def test_influence_finds_the_confounder(survey):
    result = run(survey)
    top, rows = result.influence().iloc[0], result.specifications("x")
    means = rows.groupby(rows.terms.str.contains("a")).coef.mean()
    assert (top.control, top["shift"]) == ("a", pytest.approx(means[True] - means[False]))


def test_plots(survey):
    result = run(
        survey.rename(columns={"d": "$d$"}),
        focus=["x", "$d$"],
        candidates=list("abc"),
        weight_by="r_squared",
    )
    _, (left, right) = plt.subplots(1, 2)
    assert result.plot(ax=left) is left and result.plot_curve("x", ax=right) is right
    density, edges, _ = left.patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1)
    assert list(right.lines[0].get_ydata()) == sorted(result.specifications("x").coef)
    _, _, second, strips = left.figure.axes
    assert second.get_title().startswith(r"\$d\$")
    assert strips.get_yticklabels()[0].get_text().startswith("a (+")
    left.figure.canvas.draw()
    single = run(survey, size=0)
    assert len(single.plot().figure.axes) == len(single.plot_curve().figure.axes) == 1
    plt.close("all")


@pytest.mark.parametrize("family", ["binary", "ordinal"])
@pytest.mark.parametrize("empty", [0, 3])
def test_a_core_level_without_events_costs_only_its_rows(family, empty):
    data = noise(400, 3).assign(state=np.arange(400) % 5)
    data["y"] = np.digitize(data["y"] + data["v0"], [0] if family == "binary" else [0, 1])
    data.loc[data["state"] == empty, "y"] = 0
    options = {"focus": "v0", "candidates": ["v1", "v2"], "size": 1, "family": family}
    with pytest.warns(pr.FitWarning, match="80 rows were left out .* level of 'state'"):
        found = pr.extreme_bounds("y ~ C(state)", data, **options).to_frame()
    with pytest.warns(pr.FitWarning, match="separation"):
        slopes = [
            pr.fit(f"y ~ C(state) + v0 + {v}", data, family=family).params["v0"]
            for v in ("v1", "v2")
        ]
    assert found["min_coef"].iloc[-1] == pytest.approx(min(slopes), abs=1e-6)
