"""The lists keep their rate where the cutpoints are not spread as the prior spreads them."""

import numpy as np
import pytest

import pseudor2 as pr
from pseudor2.agenda.crowding import Crowding, expected_share
from pseudor2.mcmc.discoveries import discoveries


def test_the_expected_share_is_that_of_votes_drawn_from_the_prior(scale):
    rng, draws = np.random.default_rng(0), scale.draws
    ends = np.quantile(draws.x, [0.2, 0.6], axis=-1, keepdims=True)
    x, (low, high) = ((values - draws.origin) / draws.unit for values in (draws.x, ends))
    b, a = rng.normal(0, 5, (2, 500, *low.shape))
    yea = b * x - a > rng.normal(size=(500, *x.shape))
    divided = yea.any(axis=-1) & ~yea.all(axis=-1)
    inside = ((low < a / b) & (a / b < high))[..., 0]
    assert expected_share(draws, ends, 5) == pytest.approx(inside[divided].mean(), abs=0.006)


@pytest.mark.parametrize("share", [0, 0.03, 0.2, 0.6, 1])
def test_the_rate_holds_whatever_share_is_inside(share):
    """Each vote has a normal signal, and its probability wrongly supposes that 20% are inside."""
    rng, errors = np.random.default_rng(1), []
    for _ in range(150):
        inside = rng.random(80) < share
        odds = np.exp(2.5 * rng.normal(2.5 * inside - 1.25)) / 4
        low, high = Crowding(odds / (1 + odds), 2000, 0.2).probability_limits()
        wrong = ~inside[discoveries(low, 0.05)], inside[discoveries(1 - high, 0.05)]
        errors.append([listed.sum() / max(len(listed), 1) for listed in wrong])
    limit = 0.05 + 2 * np.std(errors, axis=0) / np.sqrt(len(errors))
    assert (np.mean(errors, axis=0) <= limit).all()


def test_only_the_list_in_danger_is_shortened():
    p = np.repeat([0.02, 0.5, 0.92], [400, 20, 100])
    low, high = Crowding(p, 2000, expected=0.05).probability_limits()
    assert (low == p).all()
    assert (high > p).all()
    low, high = Crowding(p, 2000, expected=0.5).probability_limits()
    assert (low < p).all()
    assert (high == p).all()


def test_weak_evidence_does_not_rule_out_an_empty_interval():
    weak, strong = (Crowding(np.repeat([p, 0.05], [6, 74]), 2000, 0.2) for p in (0.72, 0.95))
    assert weak.share(0.025, empty=0.5) == 0 < weak.share(0.025)
    assert strong.share(0.025, empty=0.5) > 0.01


def test_a_crowded_narrow_interval():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 41)
    cutpoints = np.append(rng.uniform(0, 0.1, 48), rng.uniform(0.1, 1, 32) * np.tile([-1, 1], 16))
    votes = 4 * (x[:, None] - cutpoints) > rng.normal(size=(41, 80))
    scale = pr.fit_ideal_points(votes, positive=40, draws=200, chains=2, rng=rng)
    agenda = scale.agenda_control(pivots=(0.5, 0.55))
    assert agenda.mean_probability < 0.3
    assert agenda.share_limits[0] < 0.6 < agenda.share_limits[1]
    assert len(agenda.outside) > 20
    assert (agenda.outside < 48).mean() < 0.1
    assert "allows for more cutpoints" in str(agenda)
