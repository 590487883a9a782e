"""A separated fit's tests are those of its limit, whichever level is the base."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
OUTCOMES = {"binary": "y", "ordinal": "grade", "multinomial": "choice", "poisson": "count"}
SURVEY = {"survey": pr.Survey(weights="w", clusters="site")}


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice([*"abc"], n)})
    frame["w"], frame["site"] = rng.lognormal(0, 0.4, n), np.arange(n) % 41
    latent = frame.x / 3 + rng.logistic(size=n)
    frame["y"], frame["grade"] = (latent > 0) * 1, np.digitize(latent, [-1, 1])
    frame["choice"], frame["count"] = frame.grade, rng.poisson(np.exp(frame.x / 3))
    frame.loc[::20, ["g", "y", "grade", "count"]] = ["z", 0, 0, 0]
    frame.loc[::20, "choice"] = 1 + np.arange(30) % 2
    return frame


def on_both_bases(data, family, **options):
    for levels in ("abcz", "zabc"):
        coded = data.assign(g=pd.Categorical(data.g, [*levels]))
        yield pr.fit(f"{OUTCOMES[family]} ~ x + g", coded, family=family, **options)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("options", [{}, SURVEY])
def test_checks_do_not_depend_on_the_base(data, family, options):
    models = on_both_bases(data, family, **options)
    a, b = (pr.check(model).to_frame().set_index(["test", "term"])[["df", "p"]] for model in models)
    assert a.p.notna().sum() >= 4
    pd.testing.assert_frame_equal(a, b, rtol=2e-3)


def test_certain_rows_add_nothing_to_a_check(data):
    models = [*on_both_bases(data, "binary"), pr.fit("y ~ x + g", data[data.g != "z"])]
    tests = ["link", "link_test", "interaction"]
    found = [pr.check(model, tests=tests).to_frame()[["statistic", "df"]] for model in models]
    for each in found[:2]:
        pd.testing.assert_frame_equal(each, found[2], rtol=5e-3)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("options", [{"cluster": "site"}, SURVEY])
def test_design_effects_do_not_depend_on_the_base(data, family, options):
    found = []
    for model in on_both_bases(data, family, **options):
        stats, both = pr.fitstat(model), pr.compare(model.refit(drop=["g"]), model)
        found.append([stats.effective_params, stats.bic_prime, *both.tests.bic_difference])
    assert found[0] == pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize("family", ["binary", "ordinal", "poisson"])
def test_the_link_tests_agree_under_an_offset(data, family):
    data["noise"] = np.random.default_rng(1).normal(size=len(data))
    model = pr.fit(f"{OUTCOMES[family]} ~ x", data, family=family, offset="noise")
    z, lr = pr.check(model, tests=["link_test", "link_test_lr"]).to_frame().statistic
    eta = data.noise + model.params["x"] * data.x
    line, curve = (
        pr.fit(f"{OUTCOMES[family]} ~ {terms}", data.assign(eta=eta), family=family)
        for terms in ("eta", "eta + I(eta**2)")
    )
    assert lr == pytest.approx(2 * (curve.loglik - line.loglik), abs=1e-5)
    assert lr == pytest.approx(z**2, rel=0.2)
