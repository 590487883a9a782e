"""Amounts, counts and durations: the families, and statsmodels' fits of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import pseudor2 as pr
from pseudor2.adapters.registry import as_model
from pseudor2.core.design import Design
from pseudor2.core.sample import Sample
from pseudor2.families import Linear, NegativeBinomial, Poisson, Weibull
from pseudor2.families.negative_binomial import KnownDispersion

FORMULA = "TVnews ~ age + educ"
QUIET = {"disp": 0, "maxiter": 500}
FAMILIES = ["linear", "poisson", "negative_binomial", "weibull"]


def law(family, eta, ancillary):
    mu, scale = (
        np.exp(eta),
        np.exp(ancillary[0]) if len(ancillary) else getattr(family, "alpha", None),
    )
    if isinstance(family, NegativeBinomial):
        return stats.nbinom(1 / scale, 1 / (1 + scale * mu))
    if isinstance(family, Poisson):
        return stats.poisson(mu)
    if isinstance(family, Linear):
        return stats.norm(eta, scale)
    return stats.weibull_min(1 / scale, scale=mu)


@pytest.mark.parametrize(
    ("family", "params"),
    [
        (Linear(), [1, 0.5, -0.3]),
        (Poisson(), [1, 0.5]),
        (Poisson(), [11, 0.5]),
        (NegativeBinomial(), [1, 0.5, 1.5]),
        (NegativeBinomial(), [1, 0.5, -4.5]),
        (NegativeBinomial(), [1, 0.5, -5.0]),
        (NegativeBinomial(), [11, 0.5, -1]),
        (KnownDispersion(0.7), [1, 0.5]),
        (Weibull(), [1, 0.5, -0.3]),
    ],
)
def test_likelihood_derivatives_and_draws(family, params):
    rng, n, params = np.random.default_rng(0), 3000, np.array([params], dtype=float)
    X = np.stack([np.ones(n), rng.normal(size=n)])[None]
    eta, ancillary = params[:, None, :2] @ X, params[:, 2:]
    y, truth = family.draw(eta, ancillary, rng).astype(float), law(family, eta[0, 0], ancillary[0])
    assert abs(np.mean((y - truth.mean()) / truth.std())) < 4 / np.sqrt(n)
    np.testing.assert_allclose(family.mean(eta, ancillary)[0, 0], truth.mean())
    np.testing.assert_allclose(family.survival(eta, ancillary, 3)[0, 0], truth.sf(3), atol=1e-12)
    np.testing.assert_allclose(family.quantile(eta, ancillary, 0.3)[0, 0], truth.ppf(0.3))
    event = rng.random((1, n)) < 0.7 if isinstance(family, Weibull) else None
    sample = Sample(
        y, Design(X), rng.uniform(0.5, 2, (1, n)), side={} if event is None else {"event": event}
    )
    expected = (truth.logpmf if isinstance(family, Poisson) else truth.logpdf)(y)
    expected = expected if event is None else np.where(event, expected, truth.logsf(y))
    np.testing.assert_allclose(family.loglik(sample, eta, ancillary), expected, rtol=1e-9)
    steps = 1e-5 * np.eye(params.shape[1])
    here, up, down = (family.derivatives(sample, params + step) for step in (0, steps, -steps))
    np.testing.assert_allclose((up.value - down.value) / 2e-5, here.gradient[0], rtol=1e-4)
    bend = (down.gradient - up.gradient) / 2e-5
    np.testing.assert_allclose(bend, here.information[0], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_offsets_and_units(anes, family):
    anes["TVnews"] += 1
    options = {"family": family} | ({"event": "vote"} if family == "weibull" else {})
    weighted = pr.fit(FORMULA, anes, weights="w", weight_type="frequency", **options)
    repeated = pr.fit(FORMULA, anes.loc[anes.index.repeat(anes["w"])], **options)
    np.testing.assert_allclose(weighted.params, repeated.params, rtol=1e-7)
    np.testing.assert_allclose(weighted.se, repeated.se, rtol=1e-5)
    assert pr.fitstat(weighted).to_dict() == pytest.approx(pr.fitstat(repeated).to_dict())
    plain = pr.fit(FORMULA, anes, **options)
    shifted = pr.fit(FORMULA, anes, offset=30 + 0.5 * anes["age"], **options)
    np.testing.assert_allclose(shifted.params[:2], plain.params[:2] - [30, 0.5], rtol=1e-7)
    odd = anes.assign(age=anes["age"] * 1e9, educ=1e6 + anes["educ"])
    assert pr.fit(FORMULA, odd, **options).loglik == pytest.approx(plain.loglik, abs=1e-6)
    assert "age" in pr.regression_table([plain, weighted]).to_text()


@pytest.mark.parametrize("n", [30, 3000])
def test_without_overdispersion_the_negative_binomial_is_the_poisson(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.binomial(6, 0.5, n)})
    found, poisson = (pr.fit("y ~ x", data, family=f) for f in ("negative_binomial", "poisson"))
    assert found.loglik == pytest.approx(poisson.loglik, abs=1e-8)
    np.testing.assert_allclose(found.params[:2], poisson.params, rtol=1e-6)
    np.testing.assert_allclose(found.se[:2], poisson.se, rtol=1e-5)


@pytest.mark.parametrize(("level", "alpha"), [(20, 0), (20, 0.5), (12, 20), (15, 1e-5), (-2, 2)])
def test_large_rare_and_wild_counts(level, alpha):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    mu = np.exp(level + x) * (rng.gamma(1 / alpha, alpha, 2000) if alpha else 1)
    family = "negative_binomial" if alpha else "poisson"
    model = pr.fit("y ~ x", {"x": x, "y": rng.poisson(mu)}, family=family)
    truth = [level, 1, np.log(alpha)] if alpha else [level, 1]
    assert (np.abs(model.params - truth) < 4 * model.se).all()


def glm(family, **options):
    return lambda d: smf.glm(
        FORMULA, d, family=family, **{k: d[v] for k, v in options.items()}
    ).fit()


FITS = {
    "ols": lambda d: smf.ols(FORMULA, d).fit(),
    "ols robust": lambda d: smf.ols(FORMULA, d).fit(cov_type="HC3"),
    "ols clustered": lambda d: (
        smf.ols(FORMULA, d).fit().get_robustcov_results("cluster", groups=d["PID"].astype(int))
    ),
    "ols arrays": lambda d: sm.OLS(d["TVnews"].to_numpy(), d[["age", "educ"]].to_numpy()).fit(),
    "poisson": lambda d: smf.poisson(FORMULA, d, exposure=d["w"].to_numpy()).fit(**QUIET),
    "nb2": lambda d: smf.negativebinomial(FORMULA, d).fit(**QUIET),
    "geometric": lambda d: smf.negativebinomial(FORMULA, d, loglike_method="geometric").fit(
        **QUIET
    ),
    "nbp": lambda d: sm.NegativeBinomialP.from_formula(FORMULA, d).fit(**QUIET),
    "glm gaussian": glm(sm.families.Gaussian(), freq_weights="w"),
    "glm poisson": glm(sm.families.Poisson(), freq_weights="w", exposure="income"),
    "glm negative binomial": glm(sm.families.NegativeBinomial(alpha=0.4)),
}


@pytest.mark.parametrize("name", FITS)
def test_statsmodels_fits_keep_their_numbers(anes, name):
    result = FITS[name](anes)
    record, measures = as_model(result), pr.fitstat(result)
    table, k = record.to_frame(), len(record.columns)
    assert measures["loglik"] == pytest.approx(result.llf, abs=1e-4)
    np.testing.assert_allclose(table["estimate"][:k], np.asarray(result.params)[:k], atol=1e-4)
    np.testing.assert_allclose(table["se"][:k], np.asarray(result.bse)[:k], rtol=1e-6)
    if name in ("poisson", "glm poisson", "glm negative binomial"):
        assert measures["loglik_null"] == pytest.approx(result.llnull, abs=1e-3)
    if name in ("nb2", "nbp"):
        assert table["se"][k] == pytest.approx(result.bse.iloc[k] / result.params.iloc[k])


def test_precision_weights(anes):
    for result in (
        smf.wls(FORMULA, anes, weights=anes["w"]).fit(),
        glm(sm.families.Gaussian(), var_weights="w")(anes),
    ):
        record = as_model(result)
        assert record.nobs == len(anes)
        np.testing.assert_allclose(record.to_frame()["se"][:3], result.bse)
        sigma = np.exp(pr.simulate(result, draws=2).to_frame()["estimate"][3])
        assert sigma**2 == pytest.approx(result.scale / anes["w"].mean())


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda d: smf.negativebinomial(FORMULA, d, loglike_method="nb1").fit(**QUIET), "NB1"),
        (lambda d: sm.NegativeBinomialP.from_formula(FORMULA, d, p=1).fit(**QUIET), "NB1"),
        (glm(sm.families.Poisson(sm.families.links.Sqrt())), "Sqrt link"),
        (
            lambda d: smf.glm(
                "age ~ educ", d, family=sm.families.Gamma(sm.families.links.Log())
            ).fit(),
            "Gamma",
        ),
        (
            glm(sm.families.Gaussian(), freq_weights="w", var_weights="age"),
            "both",
        ),
        (lambda d: smf.poisson("I(age / 7) ~ educ", d).fit(**QUIET), "whole counts"),
    ],
)
def test_what_cannot_be_expressed_is_refused(anes, fit, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fitstat(fit(anes))
