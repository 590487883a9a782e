"""Properties that hold over the whole registry, and the result of fitstat."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pseudor2 as pr
from pseudor2.measures.registry import MEASURES

MODELS = [("vote", "binary"), ("party", "ordinal"), ("party", "multinomial")]


def everything(outcome, family, data, **options):
    model = pr.fit(f"{outcome} ~ selfLR + educ", data, family=family, **options)
    return pr.fitstat(model, measures="all").to_frame()


@pytest.fixture
def registry():
    before = dict(MEASURES)
    yield
    MEASURES.clear()
    MEASURES.update(before)


@pytest.mark.parametrize(("outcome", "family"), MODELS)
def test_order_and_weights_change_nothing(anes, outcome, family):
    weighted = everything(outcome, family, anes, weights="w", weight_type="frequency")
    repeated = everything(
        outcome, family, anes.loc[anes.index.repeat(anes.w)].sample(frac=1, random_state=0)
    )
    pd.testing.assert_frame_equal(weighted, repeated, rtol=1e-7)
    for row in weighted.itertuples():
        low, high = MEASURES[row.measure].range
        assert low <= row.estimate <= high, row.measure


@pytest.mark.parametrize(("outcome", "family"), MODELS)
def test_sampling_weights_have_no_scale(anes, outcome, family):
    small, large = (
        everything(outcome, family, anes, weights=anes.w * scale, weight_type="sampling")
        for scale in (1e-6, 1e6)
    )
    pd.testing.assert_frame_equal(small, large, rtol=1e-7)
    assert (small.estimate.isna() == (small.note != "")).all()


def test_two_categories_are_one_model_in_every_family(anes):
    frames = [everything("vote", family, anes).set_index("measure") for _, family in MODELS]
    for other in frames[1:]:
        shared = other.index.intersection(frames[0].index).drop("brier")
        np.testing.assert_allclose(other.estimate[shared], frames[0].estimate[shared], rtol=1e-6)


def test_auc_with_ties_and_weights():
    rng = np.random.default_rng(0)
    for _ in range(20):
        p, y, w = rng.integers(1, 6, 30) / 6, np.arange(30) % 2, rng.random(30)
        for weights in (None, w):
            found = pr.fitstat_from_predictions(y, p, weights=weights).auc
            assert found == pytest.approx(roc_auc_score(y, p, sample_weight=weights))


def test_a_reversed_model_keeps_its_sign():
    assert pr.fitstat_from_predictions([0, 0, 1, 1], [0.8, 0.6, 0.4, 0.2]).tjur == pytest.approx(
        -0.4
    )


def test_any_base_without_a_refit(anes):
    formula = "party ~ selfLR + age"
    model = pr.fit(formula, anes, family="multinomial")
    pairs = pr.fitstat(model).pairwise()
    for base in ("ind", "rep"):
        moved = pr.fitstat(model, base=base, measures="all")
        refitted = pr.fitstat(
            pr.fit(formula, anes, family="multinomial", base=base), measures="all"
        )
        pd.testing.assert_frame_equal(moved.to_frame(), refitted.to_frame(), rtol=1e-6)
        np.testing.assert_allclose(pairs[base].dropna(), moved.mckelvey_zavoina)
        assert f"against {base}" in str(moved)


def test_the_result(anes):
    stats = pr.fitstat(pr.fit("party ~ selfLR", anes, family="multinomial"))
    assert list(stats.to_frame()) == ["measure", "equation", "estimate", "lower", "upper", "note"]
    assert next(iter(stats)) == "mckelvey_zavoina"
    assert json.loads(json.dumps(stats.to_dict()))["mckelvey_zavoina"].keys() == {"ind", "rep"}
    assert "tjur" not in stats
    assert not hasattr(stats, "tjur")
    assert "<table" in stats._repr_html_()
    with pytest.raises(KeyError, match="Did you mean 'mcfadden'"):
        stats["mcfaden"]
    asked = pr.fitstat(pr.fit("party ~ selfLR", anes, family="ordinal"), measures=["tjur"])
    assert list(asked) == ["tjur"]
    assert "binary" in asked.reason("tjur")


def test_a_users_measure_reaches_everything(anes, registry):
    @pr.register_measure("mae", families=["binary"], better="lower", range=(0, 1))
    def mae(fits):
        return fits.mean(abs(fits.y - fits.probability))

    model = pr.fit("vote ~ selfLR", anes)
    stats = pr.fitstat(model, ci=0.9, draws=50, rng=0)
    assert stats.mae == pytest.approx((anes.vote - model.predict()[1]).abs().mean())
    assert stats.interval("mae")[0] < stats.mae < stats.interval("mae")[1]
    assert pr.cross_validate(model, rng=0)["mae"] > stats.mae
    assert "mae" in set(pr.list_measures().name)
    with pytest.raises(pr.OptionError, match="exists"):
        pr.register_measure("mae")
    pr.register_measure("rows")(lambda fits: fits.y)
    with pytest.raises(pr.ModelError, match="one value for each fit"):
        pr.fitstat(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": [0.6, 0.4], "lr_chi2": 1}, "Multiply shares"),
        ({"counts": [60, 40], "lr_chi2": 500}, "cannot be right"),
        ({"counts": [60, 40]}, "lr_chi2 or loglik"),
    ],
)
def test_impossible_summaries(options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fitstat_from_summary(**options)
