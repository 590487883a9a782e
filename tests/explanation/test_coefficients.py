"""`standardized` and `khb`, beyond the reference values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr


def test_standardized_in_every_family_ignores_the_units(fit, data):
    found = pr.standardized(fit("x + m + g"))
    frame, other = (
        found.to_frame(),
        pr.standardized(fit("x + m + g", data.assign(x=3 * data.x + 1))),
    )
    columns = ["x", "xy", "x_se", "xy_se"]
    expected = other.to_frame()[columns].to_numpy()
    assert frame[columns].to_numpy() == pytest.approx(expected, rel=1e-4, nan_ok=True)
    assert (frame.x_se > 0).all()
    assert frame.xy_se.notna().all() or found.notes
    assert "Standardised" in str(found)
    assert "Standardised" in str(pr.regression_table([found.model, found]))


def test_least_squares_gives_the_beta_weights(data):
    scaled = (data[["latent", "x", "m"]] - data.mean(numeric_only=True)).dropna(axis=1)
    betas = smf.ols("latent ~ x + m", scaled / scaled.std()).fit().params[1:]
    for ddof in (0, 1):
        found = pr.standardized(pr.fit("latent ~ x + m", data, family="linear"), ddof=ddof)
        assert found.to_frame().xy.to_numpy() == pytest.approx(betas.to_numpy())
        assert found.latent_sd == pytest.approx(data.latent.std(ddof=ddof))
    alone = pr.standardized(pr.fit("latent ~ x", data, family="linear")).to_frame()
    assert alone.xy_se[0] == pytest.approx((1 - alone.xy[0] ** 2) / len(data) ** 0.5, rel=0.05)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_errors_match_the_jackknife(data, family):
    def frames(rows, **options):
        model = pr.fit("grade ~ x + m + z", rows, family=family, **options)
        return pr.standardized(model).to_frame(), pr.khb(model, "x", "m").to_frame()

    data = data.assign(fold=np.arange(len(data)) % 40)
    each = [frames(data[data.fold != fold]) for fold in range(40)]
    scaled, split = frames(data, cluster="fold")
    for column in ("x", "y", "xy"):
        jackknife = np.std([own[column] for own, _ in each], axis=0) * 39**0.5
        assert scaled[f"{column}_se"].to_numpy() == pytest.approx(jackknife, rel=0.15)
    jackknife = np.std([own.estimate for _, own in each], axis=0) * 39**0.5
    assert split.unconditional_se.to_numpy() == pytest.approx(jackknife, rel=0.2)


def test_weights_equal_repeated_rows(data):
    formula = "y ~ x + m + C(wide)"
    counted = pr.fit(formula, data, weights="count", weight_type="frequency")
    repeated = pr.fit(formula, data.loc[data.index.repeat(data["count"])])
    for method in (lambda model: pr.standardized(model, ddof=1), lambda m: pr.khb(m, "wide", "m")):
        pd.testing.assert_frame_equal(method(counted).to_frame(), method(repeated).to_frame())


def test_the_total_is_the_coefficient_beside_the_residuals(fit, data):
    model = fit("x + m + g")
    extra = ""
    extra += " + C(set)" if model.sample.sets is not None else ""
    extra += " + C(site)" if model.sample.absorbed else ""
    rows = data.iloc[model.source.positions].assign(weight=model.sample.row_weights)
    residuals = smf.wls(f"m ~ x + g{extra}", rows, weights=rows.weight).fit().resid
    reduced = fit("x + m + g", data.assign(m=residuals).fillna(0)).to_frame().query("term == 'x'")
    found = pr.khb(model, "x", "m")
    total = found.to_frame().query("effect == 'total'")
    assert total.estimate.to_numpy() == pytest.approx(reduced.estimate, rel=1e-4)
    assert total.se.to_numpy() == pytest.approx(reduced.se, rel=1e-4)
    assert (total.unconditional_se > total.se).all()
    assert "Share mediated" in str(found)


def test_imputations_follow_rubins_rules(data):
    copies = [pr.fit("y ~ x + m", data.assign(m=data.m + k * data.z)) for k in (0, 0.3, -0.3)]
    for method, estimate, se in [
        (pr.standardized, "xy", "xy_se"),
        (lambda model: pr.khb(model, "x", "m"), "estimate", "se"),
    ]:
        each, pooled = [method(copy).to_frame() for copy in copies], method(pr.pool(copies))
        values, errors = (np.array([own[name] for own in each]) for name in (estimate, se))
        variance = (errors**2).mean(axis=0) + 4 / 3 * values.var(axis=0, ddof=1)
        assert pooled.to_frame()[estimate].to_numpy() == pytest.approx(values.mean(axis=0))
        assert pooled.to_frame()[se].to_numpy() == pytest.approx(variance**0.5)


def test_multilevel_fits_count_their_groups(data):
    model = pr.fit_multilevel("y ~ x + m + (1 | site)", data, method="ml")
    stats, found = pr.fitstat(model, measures="all"), pr.standardized(model)
    assert found.latent_sd**2 == pytest.approx(stats["var_fixed"] / stats["r2_marginal"])
    assert found.to_frame().xy_se.isna().all()
    rows = data.assign(m=smf.ols("m ~ x", data).fit().resid)
    reduced = pr.fit_multilevel("y ~ x + m + (1 | site)", rows, method="ml")
    total = pr.khb(model, "x", "m").to_frame().iloc[0]
    assert (total.estimate, total.se) == pytest.approx((reduced.params["x"], reduced.se["x"]), 1e-3)


def test_a_separated_fit_keeps_its_finite_coefficients(data):
    with pytest.warns(pr.Pseudor2Warning):
        model = pr.fit("y ~ x + sure", data.assign(sure=(data.latent > 3) * 1))
    frame = pr.standardized(model).to_frame()
    assert list(frame.x) == [pytest.approx(model.params["x"] * data.x.std(ddof=0)), np.inf]
    assert frame.xy.isna().all()
    with pytest.raises(pr.ModelError, match="scale='x'"):
        pr.standardized(model, scale="xy")


@pytest.mark.parametrize(
    ("terms", "key", "mediators", "message"),
    [
        ("x + m", "x", "x", "both a key term and a mediator"),
        ("x + m", "x", [], "at least one"),
        ("x + m", "q", "m", "term in key"),
        ("x * m", "x", "m", "depends on the mediator"),
        ("x + I(x**2) + m", "x", "m", "also acts through"),
        ("x + m + I(m + z) + z", "x", "m", "collinear"),
    ],
)
def test_khb_refuses_what_it_cannot_split(data, terms, key, mediators, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.khb(pr.fit(f"y ~ {terms}", data), key, mediators)


def test_a_mediator_takes_its_square_along(data):
    assert pr.khb(pr.fit("y ~ x + m + I(m**2)", data), "x", "m").mediators[1].startswith("I(m")
    with pytest.raises(pr.ModelError, match="further equation"):
        pr.khb(pr.fit("y ~ x + m", data, scale="~ m"), "x", "m")
