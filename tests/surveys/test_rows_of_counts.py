"""The successes and the failures of a row were sampled together."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pseudor2 as pr

FORMULA = "yes + no ~ x"


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 80
    frame = pd.DataFrame({"x": rng.normal(size=n), "w": rng.lognormal(0, 0.5, n), "row": range(n)})
    frame["yes"] = rng.binomial(12, 1 / (1 + np.exp(-frame.x - rng.normal(size=n))))
    return frame.assign(no=12 - frame.yes, share=frame.yes / 12)


@pytest.mark.parametrize("formula", [FORMULA, "share ~ x"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}])
def test_a_weighted_row_is_one_unit(data, formula, options):
    model = pr.fit(formula, data, weights="w", **options)
    X, p = np.column_stack([np.ones(80), data.x]), model.predict()[1].to_numpy()
    bread = np.linalg.inv((X.T * (data.w * p * (1 - p)).to_numpy()) @ X)
    scores = X * (data.w * (data.share - p)).to_numpy()[:, None]
    assert np.allclose(model.covariance, bread @ scores.T @ scores @ bread * 80 / 79)
    assert np.allclose(model.se, pr.fit(formula, data, survey=pr.Survey(weights="w")).se)
    assert model.nobs == 80 and model.refit(rows=data.row < 50).nobs == 50
    new = pr.fitstat(model, data[:40], measures=["brier", "nobs"], ci=0.95, draws=20, rng=0)
    assert new.nobs == 40 and np.isfinite(new.interval("brier")).all()


def test_too_few_weighted_rows_are_refused(data):
    with pytest.raises(pr.DataError, match="one sampled unit"):
        pr.fit(FORMULA, data[:4], weights="w")


def test_robust_errors_ask_what_is_independent(data):
    with pytest.raises(pr.OptionError, match="cluster="):
        pr.fit(FORMULA, data, cov_type="robust")
    long = pd.concat(
        [data.loc[data.index.repeat(data[c])].assign(y=c == "yes") for c in ("yes", "no")]
    )
    tallied = pr.fit(FORMULA, data, cov_type="robust", weight_type="frequency")
    assert np.allclose(tallied.se, pr.fit("y ~ x", long, cov_type="robust").se)


def test_intervals_follow_the_robust_errors_of_statsmodels(data):
    theirs = smf.glm(FORMULA, data, family=sm.families.Binomial()).fit(cov_type="HC0")
    found = [
        pr.fitstat(model, measures="mcfadden", ci=0.95).interval("mcfadden")
        for model in (theirs, pr.fit(FORMULA, data, cluster="row"))
    ]
    assert found[0] == pytest.approx(found[1], rel=1e-4)


def test_fractions_on_new_rows_are_no_frequencies(data):
    data = data.assign(y=data.yes > 6, f=1 + data.row % 3)
    model = pr.fit("y ~ x", data, weights="f", weight_type="frequency")
    assert pr.fitstat(model, data.assign(f=data.w)).nobs == 80
