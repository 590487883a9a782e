"""An estimate that rests on one cluster, or on one row, keeps that unit's variance."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


def simulate(rng):
    site = np.repeat(np.arange(30), 25)
    data = pd.DataFrame({"site": site, "x": rng.normal(size=750), "t": (site == 3) * 1})
    data["y"] = data.x / 2 + rng.normal(0, 0.7, 30)[site] + rng.logistic(size=750) > 0
    return data.assign(count=rng.poisson(np.exp(2 + data.x / 3)), first=(data.index == 0) * 1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + t", {"cluster": "site"}),
        ("y ~ x + t", {"survey": pr.Survey(clusters="site")}),
        ("count ~ x + first", {"family": "poisson", "cov_type": "robust"}),
    ],
)
@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_a_lone_unit_is_not_found_significant(formula, options):
    rng, term, p = np.random.default_rng(0), formula.split()[-1], []
    for _ in range(300):
        model = pr.fit(formula, simulate(rng), **options)
        p.append([model.to_frame().p[2], pr.anova(model, terms=[term])[term].p])
    assert (np.mean(np.array(p) < 0.05, axis=0) <= 0.08).all()


def test_only_the_lone_estimate_leaves_the_usual_formula():
    data = simulate(np.random.default_rng(1))
    ours = pr.fit("y ~ x + t", data, cluster="site")
    usual = pr.fit("y ~ x + t", data, survey=pr.Survey(clusters="site", small_sample=False))
    assert np.allclose(ours.se[:2], usual.se[:2])
    assert "bears on 't'" in ours.notes[0] and not usual.notes
    assert ours.se["t"] > pr.fit("y ~ x + t", data).se["t"] > 2 * usual.se["t"]
