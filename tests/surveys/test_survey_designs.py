"""Designs, subpopulations and replicates. Figures are from R's survey 4.5 on the same rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.chain import Scores
from pseudor2.inference.bootstrap import bootstrap_params

FORMULA = "y ~ x + z"
DESIGN = pr.Survey(weights="w", strata="stratum", clusters="psu")


def errors(data, survey=DESIGN, **options):
    return pr.fit(FORMULA, data, survey=survey, **options).se.to_numpy()


@pytest.fixture
def designs(people):
    rng, names = np.random.default_rng(1), [f"r{r}" for r in range(40)]
    for name in names:
        people[name] = people.w * rng.choice([0.5, 1.5], 36)[people.g]
    people["id"], people["M"] = people.index, 40
    return {
        "stratified": DESIGN,
        "rows": replace(DESIGN, clusters=()),
        "two stages": replace(DESIGN, clusters=["psu", "id"], fpc=["N", "M"]),
        "jackknife": replace(DESIGN, replicates="jackknife"),
        "supplied": pr.Survey(weights="w", replicates=names, scale=4 / 40),
    }


@pytest.mark.parametrize(
    ("lonely", "expected"),
    [
        ("adjust", [0.1335434852, 0.1233924579, 0.1977483745]),
        ("average", [0.1394617281, 0.1266598715, 0.2064032372]),
        ("certainty", [0.1335244389, 0.1212675945, 0.1976160544]),
    ],
)
def test_a_stratum_with_one_cluster(people, lonely, expected):
    with pytest.raises(pr.DataError, match=rf"stratum is 0.*'{lonely}'"):
        errors(people[people.g > 1])
    assert errors(people[people.g > 1], replace(DESIGN, lonely=lonely)) == pytest.approx(expected)


def test_weights_follow_from_the_population_sizes(people):
    survey, expected = replace(DESIGN, weights=None, fpc="N"), [0.1194326, 0.1038355, 0.1916168]
    assert errors(people, survey) == pytest.approx(expected, rel=1e-5)
    assert errors(people.assign(N=3 / people.N), survey) == pytest.approx(expected, rel=1e-5)


def test_labels_order_and_scale_do_not_matter(people):
    other = people.assign(psu="c" + people.g.astype(str), w=people.w / 7).sample(frac=1)
    assert errors(other) == pytest.approx(errors(people))


def test_one_stratum_gives_the_clustered_errors(people):
    plain = pr.fit(FORMULA, people, cluster="g")
    assert errors(people, pr.Survey(clusters="g")) == pytest.approx(plain.se.to_numpy())
    corrected = pr.fit(FORMULA, people, survey=pr.Survey(clusters="g", small_sample=True))
    assert pr.fitstat(corrected).lr_p == pytest.approx(pr.fitstat(plain).lr_p)


def test_rows_as_units_match_clusters_of_one_and_a_coded_factor_its_dummies(people):
    people["id"], formula = people.index, "y ~ x + C(age // 4)"
    survey = replace(DESIGN, clusters=())
    model = pr.fit(formula, people, survey=survey)
    totals = model.scores().mul(model.sample.row_weights, axis=0)
    centred = (totals - totals.groupby(people.stratum).transform("mean")).to_numpy()
    bread = pr.fit(
        formula, people.assign(w=model.sample.row_weights), weights="w", weight_type="frequency"
    ).vcov
    assert model.vcov == pytest.approx(bread @ centred.T @ centred @ bread * 45 / 44, abs=1e-8)


def test_a_subpopulation_keeps_the_design(people):
    inside = people.g > 1
    by_text = pr.fit(FORMULA, people, survey=DESIGN, where="g > 1")
    assert "30 of 540 rows left out as not meeting g > 1" in str(by_text)
    assert "12 strata by stratum" in str(by_text)
    for same in (
        errors(people, where=inside[::-1]),
        errors(people.assign(w=people.w * inside)),
        errors(people.assign(x=people.x.where(inside))),
        pr.fit(FORMULA, people, survey=DESIGN).refit(rows=inside).se.to_numpy(),
    ):
        assert same == pytest.approx(by_text.se.to_numpy())


def test_conditions_on_gaps_and_labels(people):
    people["k"] = np.where(people.g < 6, np.nan, people.g % 2)
    people["sex"] = pd.Categorical.from_codes(people.g % 2, ["man", "woman"])
    people["text"] = people.sex.astype(object).where(people.g >= 6)
    people.attrs["value_labels"] = {"sex": {1: "man", 2: "woman"}}
    counts = {"k != 1": 225, "k == 1 or g < 6": 315, "k.isna()": 90, "text != 'man'": 225}
    counts |= {"sex != 2": 270, "sex == 'woman' and g >= 6": 225, "sex in [1]": 270}
    counts |= {"k not in [1, 5]": 225, "text == 'man' or g < 6": 315}
    assert {where: pr.fit(FORMULA, people, where=where).nobs for where in counts} == counts


@pytest.mark.parametrize("name", ["stratified", "rows", "two stages", "jackknife", "supplied"])
def test_resamples_vary_as_the_design_says(people, designs, name):
    model, rng = pr.fit(FORMULA, people, survey=designs[name]), np.random.default_rng(0)
    variance, sample, values = model.variance, model.sample, model.fits.scores.dense()
    expected = np.diag(variance.of_total(Scores(values), sample)[0])
    gentle = variance.reweight(sample, 3000, rng, 4)
    assert gentle.min() > 0
    assert 4 * np.var(gentle @ values[0].T, axis=0) == pytest.approx(expected, rel=0.15)
    if name != "supplied":
        drawn = variance.resample(sample, 3000, rng)
        assert np.var(drawn @ values[0].T, axis=0) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("name", ["rows", "supplied"])
def test_bootstrap_draws_match_the_errors(people, designs, name):
    model = pr.fit(FORMULA, people, survey=designs[name])
    spread = bootstrap_params(model, draws=400, rng=0).std(axis=0)
    assert spread == pytest.approx(model.se.to_numpy(), rel=0.2)


def test_a_replicate_may_lose_a_level(people, designs):
    model = pr.fit("y ~ x + I(g == 3)", people, survey=designs["jackknife"])
    linearised = pr.fit("y ~ x + I(g == 3)", people, survey=DESIGN)
    assert model.se.to_numpy() == pytest.approx(linearised.se.to_numpy(), rel=0.25)


@pytest.mark.parametrize("name", ["stratified", "supplied"])
def test_new_rows_bring_their_weights_and_design(people, designs, name):
    model, test = pr.fit(FORMULA, people[::2], survey=designs[name]), people[1::2].iloc[15:]
    stats = pr.fitstat(model, test, ci=0.95, draws=50, rng=0)
    squares = (test.y - model.predict(test)[1]) ** 2
    assert stats.brier == pytest.approx(np.average(squares, weights=test.w))
    assert "survey's sampling units" in " ".join(stats.notes)


def test_more_slopes_than_the_design_can_test(people):
    with pytest.warns(pr.Pseudor2Warning, match="Leave small_sample out"):
        assert pr.fit("y ~ C(age // 2)", people, survey=replace(DESIGN, small_sample=False)).df == 1
    assert pr.fit("y ~ C(age // 2)", people, survey=replace(DESIGN, df=24)).df == 24


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"clusters": "psu"}, {}, "name the strata"),
        ({"strata": "g", "clusters": "stratum"}, {}, "right way round"),
        ({"strata": "stratun"}, {}, "stratum"),
        ({"clusters": "g", "fpc": "N"}, {}, "varies"),
        ({"strata": "stratum", "fpc": "N"}, {}, "smaller than its sample"),
        ({"weights": [1.0]}, {}, "name of one column"),
        ({"replicates": "bootstrap"}, {}, "jackknife"),
        ({"weights": "w", "replicates": ["x", "z"]}, {}, "scale"),
        ({"weights": "w", "replicates": ["g", "psu", "N", "y", "age"], "scale": 1}, {}, "multipl"),
        ({}, {"weights": "w"}, "weights"),
        ({}, {"cluster": "g"}, "clusters"),
        ({}, {"where": "agee > 1"}, "agee"),
        ({}, {"where": "age"}, "true or false"),
        ({}, {"where": "age > 200"}, "No rows"),
    ],
)
def test_bad_input(people, design, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        errors(people, pr.Survey(**design), **options)
