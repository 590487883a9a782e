"""Nesting through the design operator, against the rank of the written-out columns."""

import numpy as np
import pytest

from pseudor2.core.design import Design, Factor
from pseudor2.core.sample import Sample
from pseudor2.families import get_family
from pseudor2.inference.nesting import spans


def test_spans_agrees_with_the_rank_and_expands_no_factor(monkeypatch):
    rng, n = np.random.default_rng(0), 600
    fine, other = rng.integers(60, size=n), rng.integers(20, size=n)
    x, z = rng.normal(size=(2, n))
    parts = [
        *(
            np.ones(n),
            x,
            1e6 * z + 1e7,
            x + z,
            rng.normal(size=60)[fine],
            1.0 * (np.arange(n) == 7),
        ),
        *(Factor(fine, 60), Factor(fine, 59), Factor(fine // 3, 20), Factor(other, 19)),
        *(Factor(fine, 60, x), Factor(fine // 3, 20, x)),
    ]

    def rank(*designs):
        X = np.vstack([design.dense()[0] for design in designs])
        return np.linalg.matrix_rank(X / np.linalg.norm(X, axis=1, keepdims=True), 1e-9)

    def some(count):
        return Design.of([parts[i] for i in rng.choice(len(parts), count, replace=False)], n)

    pairs = [(some(rng.integers(2, 9)), some(rng.integers(1, 3))) for _ in range(120)]
    expected = [rank(outer, inner) == rank(outer) for outer, inner in pairs]
    monkeypatch.setattr(Factor, "dense", lambda self: pytest.fail("a factor was expanded"))
    family, y = get_family("poisson"), np.zeros((1, n))
    assert [spans(family, Sample(y, outer), inner) for outer, inner in pairs] == expected
    assert 30 < sum(expected) < 90
