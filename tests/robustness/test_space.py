from itertools import combinations
from math import comb

import numpy as np
import pytest

from pseudor2.robustness.space import Space


def listed(space, length=7, drawn=None):
    blocks = space.blocks(length, drawn)
    return [tuple(sorted(terms)) for block in blocks for terms in space.terms(block).T.tolist()]


@pytest.mark.parametrize("seed", range(40))
def test_space_equals_a_filtered_list_of_combinations(seed):
    rng = np.random.default_rng(seed)
    n_terms = int(rng.integers(4, 10))
    n_focus = int(rng.integers(1, n_terms + 1))
    sizes = sorted({0, *rng.integers(0, 6, size=3).tolist()})
    exclusive = [
        set(rng.choice(n_terms, rng.integers(2, 4), False).tolist()) for _ in range(seed % 5)
    ]
    expected = [
        terms
        for size in sizes
        for terms in combinations(range(n_terms), size + 1)
        if terms[0] < n_focus and all(len(rivals.intersection(terms)) < 2 for rivals in exclusive)
    ]
    space = Space(n_terms, n_focus, sizes, exclusive)
    assert space.total == len(expected)
    assert sorted(listed(space)) == sorted(expected)
    sample = listed(space, 3, space.draw(space.total // 2 + 1, rng))
    assert len(set(sample)) == len(sample) == space.total // 2 + 1
    assert set(sample) <= set(expected)


def test_a_space_beyond_64_bits_is_counted_and_sampled_evenly():
    space = Space(201, 1, [2, 40], [{1, 2}])
    assert space.total == sum(comb(200, k) - comb(198, k - 2) for k in (2, 40))
    sample = listed(space, 500, space.draw(2000, np.random.default_rng(0)))
    assert {len(set(terms)) for terms in sample} == {41}
    assert not any({1, 2} <= set(terms) for terms in sample)
    shares = np.bincount(np.ravel(sample))[3:] / 2000
    assert np.abs(shares - 0.2).max() < 0.04  # 4.5 standard errors
