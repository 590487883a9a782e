from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr
from pseudor2.explanation import refits
from pseudor2.measures.registry import select_measures

NUMBERS = ["general", "share", "change", "partial"]


def value(model, measure):
    return pr.fitstat(model, measures=[measure]).to_frame()["estimate"].to_numpy()


def same(first, second, rel=1e-5):
    expected = second.to_frame()[NUMBERS].to_numpy()
    return first.to_frame()[NUMBERS].to_numpy() == pytest.approx(expected, rel, 1e-7, nan_ok=True)


def test_every_family_equals_its_plain_refits(fit, monkeypatch):
    model = fit("x + m + g")
    found = pr.importance(model)
    name, frame = found.measure.name, found.to_frame().set_index("term")
    assert found.total == pytest.approx(value(model, name)[0])
    assert frame.general.sum() == pytest.approx(found.total - found.baseline)
    assert frame.change["m"] == pytest.approx(found.total - value(fit("x + g"), name)[0], 1e-5)
    monkeypatch.setattr(refits, "_batchable", lambda *_: None)
    assert same(found, pr.importance(model))


def test_every_family_has_intervals(fit):
    frame = pr.importance(fit("x + m"), ci=0.9, draws=100).to_frame().set_index("term")
    assert (frame.lower <= frame.share).all()
    assert (frame.share <= frame.upper).all()
    assert 0.05 < frame.upper["x"] - frame.lower["x"] < 0.7


@pytest.mark.parametrize(
    "measure",
    [m.name for m in select_measures("all", ["binary", "categorical", "discrete"]) if m.better],
)
def test_every_measure_equals_its_plain_refits(data, measure, monkeypatch):
    model = pr.fit("y ~ x + m + z", data)
    found = pr.importance(model, measure, always="z")
    monkeypatch.setattr(refits, "_batchable", lambda *_: None)
    assert same(found, pr.importance(model, measure, always="z"))
    assert found.baseline == pytest.approx(value(pr.fit("y ~ z", data), measure)[0], abs=1e-7)


def test_each_equation_is_split_as_the_definition_says(data):
    def r2(terms):
        model = pr.fit(f"grade ~ {' + '.join(['1', *terms])}", data, family="multinomial")
        return value(model, "mckelvey_zavoina")

    terms = ["x", "m", "g"]
    gains = [
        [r2(order[: order.index(term) + 1]) - r2(order[: order.index(term)]) for term in terms]
        for order in permutations(terms)
    ]
    model = pr.fit("grade ~ x + m + g", data, family="multinomial")
    found = pr.importance(model, "mckelvey_zavoina")
    assert list(found.to_frame().equation) == [1, 1, 1, 2, 2, 2]
    assert found.to_frame().general.to_numpy() == pytest.approx(np.mean(gains, 0).T.ravel(), 1e-5)
    assert "2 against 0" in str(found)


@pytest.mark.parametrize("fit", [pr.fit, lambda *given: smf.logit(*given).fit(disp=0)])
def test_squares_and_interactions_follow_their_main_terms(data, fit):
    formula = "y ~ x * m + year + I(year**2) + C(wide)"
    moved = data.assign(x=data.x + 5, year=data.year - 2000)
    found = pr.importance(pr.fit(formula, data))
    frame, other = found.to_frame(), pr.importance(fit(formula, moved)).to_frame()
    assert list(frame.term) == ["x", "m", "year", "C(wide)"]
    assert other.set_index("term").general[frame.term].to_numpy() == pytest.approx(
        frame.general, 1e-5
    )
    without = value(pr.fit("y ~ m + year + I(year**2) + C(wide)", data), "mcfadden")[0]
    assert found["x"].change == pytest.approx(found.total - without)
    assert "x:m enters with x and m" in " ".join(found.notes)


def test_groups_and_controls(data):
    model = pr.fit("y ~ x + m + z + I(z**2) + C(g)", data)
    found = pr.importance(model, groups={"paths": ["x", "m"]}, always="z")
    assert list(found.to_frame().term) == ["paths", "C(g)"]
    assert found.baseline == pytest.approx(value(pr.fit("y ~ z + I(z**2)", data), "mcfadden")[0])
    assert same(found, pr.importance(model, groups={"paths": ["x", "m"], "G": "g"}, always=["z"]))


def test_collinear_terms_split_their_gain_and_a_separated_fit_keeps_its_likelihood(data):
    twins = pr.importance(pr.fit("y ~ x + twin + z", data.assign(twin=2 * data.x)))
    assert twins["x"].general == pytest.approx(twins["twin"].general)
    assert twins["x"].change == pytest.approx(0, abs=1e-10)
    with pytest.warns(pr.Pseudor2Warning):
        model = pr.fit("y ~ x + sure", data.assign(sure=(data.latent > 3) * 1))
    assert pr.importance(model).to_frame().general.sum() == pytest.approx(
        value(model, "mcfadden")[0]
    )
    with pytest.raises(pr.ModelError, match="mcfadden"):
        pr.importance(model, "mckelvey_zavoina")


def test_sampled_orders_are_within_their_error(data):
    model = pr.fit("y ~ x + m + z + g + year + w + count + stratum", data)
    exact, sampled = pr.importance(model), pr.importance(model, orders=60, rng=1)
    frame = sampled.to_frame()
    assert (abs(frame.general - exact.to_frame().general) < 4 * frame.mc_error).all()
    assert frame.general.sum() == pytest.approx(exact.total)
    assert frame.change.to_numpy() == pytest.approx(exact.to_frame().change, abs=1e-9)
    assert "60 random orders" in " ".join(str(sampled).split())


def test_many_terms_are_sampled():
    rng = np.random.default_rng(0)
    rows = {f"x{j}": rng.normal(size=200) for j in range(16)}
    rows["y"] = rows["x0"] + rng.logistic(size=200) > 0
    found = pr.importance(pr.fit(f"y ~ {' + '.join(list(rows)[:-1])}", rows))
    assert (found.n_orders, found.to_frame().general.idxmax()) == (500, 0)


def test_intervals_cover_and_reach_zero_for_noise():
    """benchmarks/level_importance.py has the full simulation."""
    rng, covered = np.random.default_rng(5), []
    for _ in range(30):
        X = rng.normal(size=(3, 200))
        rows = dict(zip("abc", X, strict=True)) | {"y": X[0] + X[1] + rng.logistic(size=200) > 0}
        frame = pr.importance(pr.fit("y ~ a + b + c", rows), ci=0.95, draws=100).to_frame()
        covered.append((frame.lower <= [0.5, 0.5, 0]) & (frame.upper >= [0.5, 0.5, 0]))
    assert np.mean(covered) > 0.88


def test_imputations_multilevel_fits_and_classifiers(data):
    copies = [pr.fit("y ~ x + m", data.assign(m=data.m + k * data.z)) for k in (0, 0.3, -0.3)]
    pooled = pr.importance(pr.pool(copies), ci=0.9, draws=100)
    assert pooled.to_frame().general.sum() == pytest.approx(value(pr.pool(copies), "mcfadden")[0])
    assert pooled["x"].lower < pooled["x"].share < pooled["x"].upper

    def mixed(terms):
        return pr.fit_multilevel(f"y ~ {terms} + (1 | site)", data, method="ml")

    found = pr.importance(mixed("x + m"))
    assert found["m"].change == pytest.approx(
        found.total - value(mixed("x"), "r2_marginal")[0], 1e-3
    )
    with pytest.raises(pr.ModelError, match="cluster="):
        pr.importance(found.model, ci=0.95)

    X = data[["x", "m"]]
    logit = LogisticRegression(C=np.inf, tol=1e-10).fit(X, data.y)
    assert same(pr.importance((logit, X, data.y)), pr.importance(copies[0]))
    with pytest.raises(pr.ModelError, match="no coefficients"):
        pr.importance((RandomForestClassifier(3).fit(X, data.y), X, data.y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "mcfaden"}, "mcfadden"),
        ({"measure": "r_squared"}, "defined only for"),
        ({"always": "q"}, "term in always"),
        ({"always": ["x", "m", "z"]}, "nothing is left"),
        ({"always": "x:m"}, "would enter without"),
        ({"groups": ["x", "m"]}, "Give groups as"),
        ({"groups": {"a": "x", "b": ["x", "z"]}}, "only one group"),
        ({"groups": {"z": "x"}}, "named after"),
        ({"groups": {"a": []}}, "no terms"),
        ({"ci": 95}, "ci"),
        ({"orders": 3}, "orders"),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.importance(pr.fit("y ~ x * m + z", data), **options)


def test_the_plot_shows_the_shares(data):
    found = pr.importance(pr.fit("y ~ z + x + m", data), ci=0.95, draws=100)
    ax = found.plot(labels={"m": "US$ and US$"})
    assert [bar.get_width() for bar in ax.patches] == sorted(found.to_frame().share)
    assert ax.get_yticklabels()[-1].get_text() == r"US\$ and US\$"
    plt.close("all")


def test_a_designs_replicates_give_the_same_intervals_as_its_clusters(data):
    rows = data.assign(**{f"r{j}": data.w * (data.site != j) * 30 / 29 for j in range(30)})
    columns = [f"r{j}" for j in range(30)]
    surveys = [
        pr.Survey(weights="w", clusters="site"),
        pr.Survey(weights="w", replicates=columns, scale=29 / 30),
    ]
    found = [pr.importance(pr.fit("y ~ x + m", rows, survey=s), ci=0.9)["m"] for s in surveys]
    widths = [row.general_upper - row.general_lower for row in found]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def test_errors_that_we_cannot_follow_are_refused(data):
    model = smf.ols("latent ~ x + m", data).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
    assert pr.importance(model).total == pytest.approx(model.rsquared)
    assert pr.standardized(model).to_frame().xy_se.isna().all()
    for method in (lambda: pr.importance(model, ci=0.95), lambda: pr.khb(model, "x", "m")):
        with pytest.raises(pr.ModelError, match="only its own library"):
            method()


@pytest.mark.parametrize("family", ["binary", "poisson"])
def test_absorbed_factors_alone_are_the_baseline(family):
    rng = np.random.default_rng(0)
    x, z, g = *rng.normal(size=(2, 400)), rng.integers(5, size=400)
    counts = rng.poisson(np.exp(0.4 * (x + 2) + 0.1 * g - 1))
    data = {"y": counts > 0 if family == "binary" else counts, "x": x + 2, "z": z, "g": g}
    options = {"ci": 0.95, "draws": 100}
    found = pr.importance(pr.fit("y ~ x + z", data, family=family, absorb="g"), **options)
    dummies = pr.fit("y ~ x + z + C(g)", data, family=family)
    expected = pr.importance(dummies, always="C(g)", **options)
    assert same(found, expected)
    limits = [own.to_frame()[["lower", "upper"]].to_numpy() for own in (found, expected)]
    assert limits[0] == pytest.approx(limits[1], abs=1e-3)
