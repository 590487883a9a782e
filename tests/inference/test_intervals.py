"""The bias correction and the intervals. The bundled small-sample study holds the full evidence."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.design import Design
from pseudor2.core.sample import Sample
from pseudor2.core.solver import solve
from pseudor2.families import get_family
from pseudor2.inference import intervals as machinery
from pseudor2.inference import resampling
from pseudor2.measures.registry import get_measure

VOTE = "vote ~ selfLR + age + educ"
# Population values for a logit with a latent R² of 0.3 and even shares, by quadrature.
TRUTH = {"mckelvey_zavoina": 0.3, "mcfadden": 0.174486, "nagelkerke": 0.286476, "tjur": 0.219879}


def replications(count, n=200, p=10):
    rng, family = np.random.default_rng(0), get_family("binary")
    X = np.concatenate([np.ones((count, 1, n)), rng.normal(size=(count, p, n))], axis=1)
    latent = np.sqrt(0.3 / 0.7 * np.pi**2 / 3) * X[:, 1] + rng.logistic(size=(count, n))
    sample = Sample((latent > 0).astype(np.int8), Design(X))
    return pr.Fits(family, sample, solve(family, sample).params)


def widths(stats):
    frame = stats.to_frame().dropna(subset="lower").set_index("measure")
    return frame.upper - frame.lower


def test_the_correction_removes_the_bias():
    fits = replications(1500)
    assert get_measure("mckelvey_zavoina")(fits).mean() > 0.35
    assert get_measure("mckelvey_zavoina_adj")(fits).mean() == pytest.approx(0.3, abs=0.008)


@pytest.mark.parametrize(
    ("name", "count"),
    [("mckelvey_zavoina", 1500), ("mcfadden", 1500), ("nagelkerke", 1500), ("tjur", 100)],
)
def test_coverage(name, count):
    found = machinery.intervals(replications(count), [get_measure(name)], 0.9, draws=60, rng=0)
    lower, upper = found[name]
    covered = np.mean((lower < TRUTH[name]) & (TRUTH[name] < upper))
    assert covered == pytest.approx(0.9, abs=3.5 * np.sqrt(0.09 / count))


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
def test_every_pseudo_r2_has_one_and_the_bootstrap_agrees(anes, family):
    outcome = "vote" if family == "binary" else "party"
    model = pr.fit(f"{outcome} ~ selfLR + age", anes, family=family)
    usual = pr.fitstat(model, ci=0.95, draws=300, rng=0)
    frame = usual.to_frame()
    groups = pr.list_measures().set_index("name").group[frame.measure].to_numpy()
    assert (frame.lower.notna() == np.isin(groups, ["latent", "likelihood", "prediction"])).all()
    resampled = pr.fitstat(model, ci=0.95, draws=300, rng=1, cluster=np.arange(944))
    np.testing.assert_allclose(widths(resampled), widths(usual), rtol=0.25)
    pd.testing.assert_frame_equal(frame, pr.fitstat(model, ci=0.95, draws=300, rng=0).to_frame())


def test_copies_in_a_cluster_add_no_precision(anes):
    copies = anes.assign(person=anes.index).loc[anes.index.repeat(4)].reset_index(drop=True)
    once = widths(pr.fitstat(pr.fit(VOTE, anes), ci=0.95, draws=300, rng=0))
    clustered = widths(
        pr.fitstat(pr.fit(VOTE, copies, cluster="person"), ci=0.95, draws=300, rng=0)
    )
    weighted = widths(
        pr.fitstat(
            pr.fit(VOTE, anes, weights=np.full(944, 4), weight_type="frequency"),
            ci=0.95,
            draws=300,
            rng=0,
        )
    )
    np.testing.assert_allclose(clustered, once, rtol=0.2)
    np.testing.assert_allclose(weighted, once / 2, rtol=0.25)


def test_resampling_a_part_of_many_rows(anes, monkeypatch):
    model = pr.fit(VOTE, anes.sample(12_000, replace=True, random_state=0))
    options = {"measures": ["tjur", "auc"], "ci": 0.95, "draws": 200, "rng": 0}
    whole = pr.fitstat(model, **options)
    monkeypatch.setattr(resampling, "_ENOUGH_ROWS", 3000)
    part = pr.fitstat(model, **options)
    assert not widths(part).equals(widths(whole))
    np.testing.assert_allclose(widths(part), widths(whole), rtol=0.2)
    np.testing.assert_allclose(part.interval("tjur"), whole.interval("tjur"), atol=0.004)


def test_useless_predictors_reach_zero(anes):
    stats = pr.fitstat(pr.fit("vote ~ w", anes), ci=0.95, draws=200, rng=0)
    for name in ("mckelvey_zavoina", "mcfadden", "tjur", "efron"):
        lower, upper = stats.interval(name)
        assert lower == 0 < upper < 0.02


def test_new_rows_hold_the_model_fixed(anes):
    model, test = pr.fit(VOTE, anes[::2]), anes[1::2]
    stats = pr.fitstat(model, test, ci=0.95, rng=0, null="training")
    errors = (test.vote - model.predict(test)[1]) ** 2
    assert widths(stats)["brier"] == pytest.approx(2 * 1.96 * errors.sem(), rel=0.1)
    assert "held fixed" in " ".join(stats.notes)


@pytest.mark.parametrize(
    "options",
    [{"ci": 95}, {"ci": True}, {"ci": 0.9, "draws": 3}, {"ci": 0.9, "rng": "a"}],
)
def test_bad_options(anes, options):
    with pytest.raises(pr.OptionError):
        pr.fitstat(pr.fit(VOTE, anes), **options)


def test_a_clear_gain_between_nested_models_excludes_zero(anes):
    small, large = (pr.fit(f, anes) for f in ("vote ~ selfLR", "vote ~ selfLR + income"))
    measures = [get_measure(name) for name in ("mcfadden", "tjur", "brier")]
    up, down = machinery.difference_intervals(
        [small, large, small], measures, 0.95, draws=200, rng=0
    )
    for measure in measures:
        lower, upper = up[measure.name]
        assert lower * upper > 0
        assert lower < (measure(large.fits) - measure(small.fits)) < upper
        np.testing.assert_allclose(down[measure.name], (-upper, -lower))
