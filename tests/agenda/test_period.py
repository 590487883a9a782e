"""Medians are those of the legislators who sat during the roll calls judged."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import pseudor2 as pr
from pseudor2.agenda.period import Period
from pseudor2.agenda.reading import read_votes

PARTIES = np.repeat(["D", "R"], 14)


@pytest.fixture(scope="module")
def votes():
    """Two terms of 30 votes. Between them, seven seats pass from the left to the right."""
    rng = np.random.default_rng(0)
    x = np.linspace(-1.5, 1.5, 28)[:, None]
    yea = rng.choice([-3, 3], 60) * (x - rng.uniform(-1, 1, 60)) > rng.normal(size=(28, 60))
    votes = pd.DataFrame(yea * 1.0)
    votes.iloc[21:, :30] = votes.iloc[:7, 30:] = np.nan
    votes.iloc[10, 40:45] = np.nan
    return votes


@pytest.fixture(scope="module")
def wide(votes):
    return pr.fit_ideal_points(votes, parties=PARTIES, positive="R", draws=200, rng=0)


@pytest.fixture(scope="module")
def long(votes):
    table = votes.stack().dropna().rename_axis(["icpsr", "number"]).reset_index(name="yea")
    table["congress"], table["rollnumber"] = divmod(table["number"] + 30 * 103, 30)
    table["cast_code"] = np.where(table["yea"] == 1, 1, 6)
    parties = dict(enumerate(PARTIES))
    return pr.fit_ideal_points(table, parties=parties, positive="R", draws=200, rng=0)


@pytest.mark.parametrize(
    ("table", "choice"),
    [
        ("long", {"congress": 104}),
        ("long", {"roll_calls": [(104, 11), (104, 12)]}),
        ("wide", {"roll_calls": range(30, 60)}),
        ("wide", {"roll_calls": [41, 42]}),
    ],
)
def test_a_term_has_its_own_medians(request, table, choice):
    scale = request.getfixturevalue(table)
    sat = list(range(7, 28))
    for options, named in [
        ({"majority": "R"}, (sat, sat[7:])),
        ({"pivots": ("floor", "D")}, (sat, sat[:7])),
        ({"committee": [20, 21, 22]}, (sat, [20, 21, 22])),
    ]:
        found = scale.agenda_control(**options, **choice)
        assert found.to_frame().equals(scale.agenda_control(pivots=named, **choice).to_frame())
    x = scale.to_frame().set_index("legislator")["mean"]
    expected = [x[members].median() for members in (sat, sat[7:], sat[:7])]
    assert scale.medians(**choice)["estimate"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("table", "cure"), [("long", "congress="), ("wide", "roll_calls=")])
def test_several_terms_have_no_one_floor(request, table, cure):
    scale = request.getfixturevalue(table)
    for ask in (scale.medians, lambda: scale.agenda_control(pivots=(0.4, 0.6))):
        with pytest.raises(pr.OptionError, match=cure):
            ask()
    assert len(scale.agenda_control(pivots=([10], [18])).probability) == scale.n_scaled
    assert "Floor median" not in scale.plot().get_legend_handles_labels()[1]
    pyplot.close("all")


def test_a_congress_must_be_in_the_table(wide, long):
    with pytest.raises(pr.OptionError, match="Unknown congress 105"):
        long.medians(congress=105)
    with pytest.raises(pr.OptionError, match="needs a long table"):
        wide.medians(congress=104)


def test_poor_attendance_is_not_turnover():
    rng = np.random.default_rng(0)
    votes = np.where(rng.random((200, 12)) < 0.4, rng.integers(2, size=(200, 12)), np.nan)
    chamber = read_votes(votes, None, None, None, None, None)
    assert Period.of(chamber, chamber.scalable(2)).floor().all()


def test_frequent_absence_does_not_prolong_a_term(votes):
    absent = np.random.default_rng(0).random(votes.shape) < 0.4
    chamber = read_votes(votes.mask(absent), None, None, None, None, None)
    floor = Period.of(chamber, chamber.scalable(2), range(30, 60)).floor()
    assert np.flatnonzero(floor).tolist() == list(range(7, 28))


@pytest.mark.filterwarnings("error")
def test_a_plot_with_nothing_to_label_has_no_legend(votes):
    ax = pr.fit_ideal_points(votes, positive=27, draws=200, rng=0).plot()
    assert ax.get_legend() is None
    pyplot.close("all")


def test_tallies_are_those_of_the_record(scale, chamber):
    found = scale.roll_calls().set_index("roll_call")
    assert found["yeas"].tolist() == (chamber.votes[found.index] == 1).sum().tolist()
    assert found["nays"].tolist() == (chamber.votes[found.index] == 0).sum().tolist()


@pytest.mark.parametrize("kind", ["numbered", "ordered", "in no order"])
def test_text_labels_seat_the_same_members(votes, kind):
    names = [f"Vote {j}" for j in range(60)]
    if kind != "numbered":
        names = np.random.default_rng(0).permutation(names).tolist()
    long = votes.set_axis(names, axis=1).rename_axis("legislator").reset_index()
    long = long.melt("legislator", var_name="roll_call", value_name="vote")
    if kind == "ordered":
        long["roll_call"] = pd.Categorical(long["roll_call"], names, ordered=True)
    chamber = read_votes(long, None, None, None, None, None)
    assert kind == "in no order" or chamber.roll_calls.tolist() == names
    period = Period.of(chamber, chamber, names[:30])
    assert period.members.tolist() == [True] * 21 + [False] * 7
