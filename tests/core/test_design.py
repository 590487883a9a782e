"""A design of codes against the same columns written out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.design import Design, Factor
from pseudor2.models.estimation import estimate

N = 200


def mixed(rng):
    plain, sloped = (Factor(rng.integers(n + 1, size=N), n) for n in (15, 20))
    sloped = replace(sloped, values=rng.normal(size=N))
    return Design.of([np.ones(N), sloped, rng.normal(size=(2, N)), plain, rng.normal(size=N)], N)


@pytest.mark.parametrize("seed", range(3))
def test_every_product_equals_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    design, other = mixed(rng), mixed(rng)
    if seed:
        kept, added = rng.permutation(design.n_columns)[:30], rng.normal(size=(1, 2, N))
        expected = np.hstack([design.dense()[:, kept], added])
        design = design.keep(kept).plus(added)
        np.testing.assert_array_equal(design.dense(), expected)
    X, Z, p = design.dense()[0], other.dense()[0], design.n_columns
    b, w, A = (rng.normal(size=(2, 3, *shape)) for shape in ([p], [N], [p, p]))
    np.testing.assert_allclose(design.times(b), b @ X)
    np.testing.assert_allclose(design.project(w), w @ X.T)
    np.testing.assert_allclose(design.gram(w), X * w[:, :, None] @ X.T, atol=1e-12)
    np.testing.assert_allclose(design.cross(other, w), X * w[:, :, None] @ Z.T, atol=1e-12)
    np.testing.assert_allclose(design.quadratic(A), (A @ X * X).sum(axis=2))


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial", "linear"])
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("C(g) + x + C(h) + year + I(year**2)", {}),
        ("x + of_g + C(g) + C(region)", {"cluster": "c"}),
        ("0 + C(g) + x:C(h)", {"weights": "w"}),
    ],
)
def test_a_fit_with_codes_equals_one_with_dummies(family, right, options):
    rng, n = np.random.default_rng(4), 6000
    data = pd.DataFrame(
        {name: rng.integers(k, size=n) for name, k in {"g": 45, "h": 15, "c": 90}.items()}
    )
    data = data.assign(
        x=rng.normal(size=n), year=rng.integers(2000, 2020, n), w=rng.uniform(1, 2, n)
    )
    data = data.assign(of_g=np.sin(data["g"]), region=data["g"] // 3)
    cuts = [0] if family == "binary" else [-0.7, 0.7]
    data["y"] = np.digitize(data["x"] + 0.5 * data["of_g"] + rng.logistic(size=n), cuts)
    coded = pr.fit(f"y ~ {right}", data, family=family, **options)
    assert coded.sample.design.factors
    dummies = replace(coded.sample, design=Design(coded.sample.design.dense()))
    plain = estimate(replace(coded.problem, sample=dummies))
    np.testing.assert_allclose(coded.params, plain.params, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(coded.se, plain.se, rtol=1e-5)
    a, b = (pr.fitstat(model).to_frame()["estimate"] for model in (coded, plain))
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-9)
