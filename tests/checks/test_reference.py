"""Values from R and Stata."""

import numpy as np
import pytest
import reference

import pseudor2 as pr

ROW_KEYS = {
    "pearson_residual",
    "deviance_residual",
    "std_pearson_residual",
    "std_deviance_residual",
    "probability_scale_residual",
    "leverage",
    "cooks_distance",
}
ELSEWHERE = {"nobs", "loglik", "term_lr", "term_wald", "combine", "delong", "net_benefit"}


def fitted(case):
    options = {k: v for k, v in case["model"].items() if k != "failures"}
    return pr.fit(options.pop("formula"), reference.data(case["data"]), **options)


def by_term(test, values):
    """The expected values of each (test, term) that one key of the file stands for."""
    if test == "link_test":
        return {
            (test, ""): values["hat_squared"] | {"hat": values["hat"]},
            ("link_test_lr", ""): values["lr"],
        }
    if test == "stukel":
        return {(test, ""): values["score"], ("stukel_lr", ""): values["lr"]}
    if test == "heteroskedasticity":
        return {(test, ""): values["lr"], (f"{test}_score", ""): values["score"]}
    if test == "pulkstenis_robinson":
        return {(test, ""): values["pearson"], (f"{test}_deviance", ""): values["deviance"]}
    if "terms" in values:
        values = {"": values.get("omnibus") or values["lr"], **values["terms"]}
    elif "p" in values:
        values = {"": values}
    return {(test, term): own for term, own in values.items()}


def assert_rows(column, expected, tolerance):
    values = column.to_numpy()
    extreme = int(np.argmax(np.round(abs(values), 12)))
    found = [*values[:5], np.square(values).sum(), extreme, values[extreme]]
    wanted = [*expected["first"], *(expected[key] for key in ("sum_sq", "argmax", "at_argmax"))]
    assert found == pytest.approx(wanted, **tolerance)


@pytest.mark.parametrize("case", reference.cases("checks.json"))
def test_reference_values(case):
    model, settings = fitted(case), case.get("settings", {})
    focus = {"box_tidwell": "box_tidwell", "heteroskedasticity": "scale_terms"}
    for key, values in case["values"].items():
        rel = case["tolerance"].get("rel_by_key", {}).get(key, case["tolerance"]["rel"])
        tolerance = {"rel": rel, "abs": case["tolerance"]["abs"]}
        if key in ROW_KEYS:
            assert_rows(pr.residuals(model).to_frame()[key], values, tolerance)
        elif key == "dfbeta":
            for term, own in values.items():
                assert_rows(pr.residuals(model).dfbeta[term], own, tolerance)
        elif key not in ELSEWHERE:
            expected = by_term(key, values)
            names = [test for test, _ in expected]
            found = pr.check(model, tests=names, terms=settings.get(focus.get(key)))
            frame = found.to_frame().set_index(["test", "term"])
            for place, own in expected.items():
                row = frame.loc[place]
                ours = {**found.details[place], **row, "z": row.statistic, "gvif": row.statistic}
                wanted = {name: np.nan if v is None else v for name, v in own.items()}
                ours = {name: ours[name] for name in own}
                assert ours == pytest.approx(wanted, nan_ok=True, **tolerance), place
