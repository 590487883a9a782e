"""The list rule keeps its false discovery rate."""

import numpy as np

from pseudor2.mcmc.discoveries import discoveries


def test_the_share_of_false_entries_is_the_rate_asked_for():
    rng = np.random.default_rng(0)
    probability = rng.beta(0.4, 0.4, 50_000)
    true = rng.random(50_000) < probability
    assert abs(1 - true[discoveries(probability, 0.1)].mean() - 0.1) < 0.006


def test_weights_count_as_repeats_and_barred_cases_stay_out():
    probability = np.array([0.8, 0.99, np.nan, 1.0])
    assert list(discoveries(probability, 0.05)) == [False, True, False, True]
    assert list(discoveries(probability, 0.05, np.array([1, 9, 1, 1.0]))) == [1, 1, 0, 1]
    assert list(discoveries(probability, 0.05, eligible=probability < 1)) == [0, 1, 0, 0]
