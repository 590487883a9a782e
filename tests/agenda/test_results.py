"""The scale and the test of agenda control, against plain arithmetic on the draws."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special

import pseudor2 as pr


def test_the_scale_recovers_the_truth(scale, chamber):
    frame, truth = scale.to_frame(), chamber.x[:-1]
    truth = (truth - truth.mean()) / truth.std(ddof=1)
    assert ((frame["lower"] < truth) & (truth < frame["upper"])).mean() > 0.8
    assert frame["rank"].between(frame["rank_lower"], frame["rank_upper"]).all()
    assert scale.draws.x.mean(axis=-1) == pytest.approx(0, abs=1e-12)
    assert scale.draws.x.std(axis=-1, ddof=1) == pytest.approx(1)
    assert (scale.dropped_legislators.tolist(), scale.dropped_roll_calls.tolist()) == (
        ["m24"],
        ["v00"],
    )
    assert "Unanimous roll calls: 1" in str(scale)
    assert str(pickle.loads(pickle.dumps(scale))) == str(scale)


def test_the_other_side_mirrors_the_scale(scale, chamber):
    options = {"parties": chamber.parties, "positive": "m00", "draws": 200, "rng": 0}
    mirror = pr.fit_ideal_points(chamber.votes, **options)
    assert np.array_equal(mirror.draws.x, -scale.draws.x)
    assert np.array_equal(mirror.roll_calls()["cutpoint"], -scale.roll_calls()["cutpoint"])
    ours, theirs = (s.agenda_control(pivots=("R", q)) for s, q in [(scale, 0.25), (mirror, 0.75)])
    assert ours.probability.equals(theirs.probability)


def test_fitstat(scale, chamber):
    votes, items = chamber.votes.iloc[:-1, 1:].to_numpy(), scale.roll_calls()
    eta = np.outer(scale.to_frame()["mean"], items["discrimination"]) - items["difficulty"].values
    own = special.ndtr((2 * votes - 1) * eta)[~np.isnan(votes)]
    stats = pr.fitstat(scale)
    assert stats.classification_rate == pytest.approx(np.mean(own > 0.5))
    outvoted = np.minimum((votes == 1).sum(axis=0), (votes == 0).sum(axis=0)).sum()
    assert stats.apre == pytest.approx(1 - np.sum(own < 0.5) / outvoted)
    assert stats.gmp == pytest.approx(np.exp(np.log(own).mean()))
    with pytest.raises(pr.OptionError, match="their own votes"):
        pr.fitstat(scale, chamber.votes)


def test_chains_that_have_not_mixed_are_refused():
    noise = np.random.default_rng(0).integers(0, 2, (60, 60))
    with pytest.raises(pr.ModelError, match="not mixed"):
        pr.fit_ideal_points(noise, draws=50, max_thin=1, rng=0)


@pytest.mark.parametrize(
    ("options", "locate"),
    [
        ({"majority": "R"}, lambda x: np.median(x[10:])),
        ({"minority": "D"}, lambda x: np.median(x[:10])),
        ({"committee": ["m01", "m02", "m20"]}, lambda x: np.median(x[[1, 2, 20]])),
        ({"pivots": ("m03", "floor")}, lambda x: x[3]),
        ({"pivots": (0.5, 2 / 3)}, lambda x: np.sort(x)[15]),
    ],
)
def test_probabilities_and_lists(scale, options, locate):
    agenda, inside = scale.agenda_control(**options, fdr=0.1), []
    for x, b, a in zip(*(np.vstack(values) for values in scale.draws[:3]), strict=True):
        inside.append((b * np.median(x) - a) * (b * locate(x) - a) < 0)
    assert agenda.probability.tolist() == pytest.approx(np.mean(inside, axis=0))
    for listed, p in [
        (agenda.inside, agenda.probability_low),
        (agenda.outside, 1 - agenda.probability_high),
    ]:
        errors = (1 - p.sort_values(ascending=False, kind="stable")).expanding().mean()
        assert set(listed) == set(errors.index[errors <= 0.1])
    frame = agenda.to_frame()
    assert frame["probability"].between(frame["probability_low"], frame["probability_high"]).all()
    assert (~frame["inside"] & ~frame["outside"]).sum() == len(agenda.undecided)


def test_exclusive_lists_do_not_overlap(scale):
    assert "Votes on both lists" in str(scale.agenda_control("D", fdr=0.4))
    apart = scale.agenda_control("D", fdr=0.4, exclusive=True)
    assert apart.inside.intersection(apart.outside).empty


def test_roll_rates(scale, chamber):
    votes = chamber.votes
    passed, against = votes.mean() > 0.6, votes[:10].mean() < 0.5
    rates = scale.agenda_control("R", passed=passed[::-1]).roll_rates.loc["D"]
    assert rates["rate"] == pytest.approx((passed & against).mean())
    assert rates["rolls_by_tally"] == ((votes.mean() > 0.5) & against).sum()
    assert scale.agenda_control("R").roll_rates["rate"].isna().all()
    for first in (votes.columns[:20], np.arange(50) < 20):
        some = scale.agenda_control("R", passed=passed, roll_calls=first)
        assert some.roll_rates["rate"]["D"] == pytest.approx((passed & against)[:20].mean())
        assert some.probability.equals(scale.agenda_control("R").probability[:19])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"majority": "R", "minority": "D"}, "exactly one"),
        ({"majority": "r"}, "Did you mean 'R'"),
        ({"majority": "R", "fdr": 5}, "fdr"),
        ({"committee": "m01"}, "list of legislators"),
        ({"committee": ["m01", "nobody"]}, "Unknown legislator"),
        ({"committee": []}, "at least one"),
        ({"pivots": "R"}, "pair"),
        ({"pivots": ("floor", 0.5)}, "coincide"),
        ({"majority": "R", "passed": [True] * 49}, "50 values"),
        ({"majority": "R", "passed": ["yes"] * 50}, "True and False"),
        ({"majority": "R", "passed": [np.nan] * 50}, "True and False"),
        ({"majority": "R", "roll_calls": ["v00"]}, "no scaled"),
        ({"majority": "R", "roll_calls": ["v99"]}, "Unknown roll calls"),
    ],
)
def test_bad_questions_are_refused(scale, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        scale.agenda_control(**options)


def test_the_false_discovery_rate_in_chambers_of_forty():
    rng, errors = np.random.default_rng(3), []
    for _ in range(6):
        x, (b, a) = rng.normal(size=40), rng.normal(0, 5, (2, 60))
        parties = np.where(x + rng.normal(size=40) > -0.3, "R", "D")
        votes = b * x[:, None] - a > rng.normal(size=(40, 60))
        scale = pr.fit_ideal_points(votes, parties=parties, draws=100, chains=4, rng=rng)
        agenda = scale.agenda_control(minority="D", fdr=0.1)
        inside = (b * np.median(x) - a) * (b * np.median(x[parties == "D"]) - a) < 0
        wrong = ~inside[agenda.inside], inside[agenda.outside]
        errors.append([listed.sum() / max(len(listed), 1) for listed in wrong])
    errors = pd.DataFrame(errors)
    assert (errors.mean() < 0.1 + 2 * errors.sem()).all()


def test_plots_show_the_results(scale):
    frame, agenda = scale.to_frame(), scale.agenda_control("R")
    drawn = np.concatenate([line.get_xdata() for line in scale.plot().lines[:2]])
    assert drawn == pytest.approx(frame["mean"])
    heights = np.concatenate([line.get_ydata() for line in agenda.plot().lines])
    assert sorted(heights) == sorted(agenda.probability)
    marks = [line for line in scale.plot_vote("v01").lines if line.get_marker() == "|"]
    assert sum((line.get_ydata() > 1).sum() for line in marks) == scale.roll_calls()["yeas"][0]
    with pytest.raises(pr.OptionError, match="unanimous"):
        scale.plot_vote("v00")
    pyplot.close("all")
