"""Every layout of the votes gives the same chamber, and bad input gets a clear refusal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pseudor2 as pr
from pseudor2.agenda.reading import read_votes


def read(votes, parties=None, codes=None, legislator=None, roll_call=None, vote=None):
    return read_votes(votes, parties, codes, legislator, roll_call, vote)


def long_table(chamber):
    table = chamber.votes.rename_axis("legislator").reset_index()
    table = table.melt("legislator", var_name="roll_call", value_name="vote")
    return table.assign(party=table["legislator"].map(chamber.parties))


def test_every_layout_gives_the_same_chamber(chamber):
    votes, parties, long = chamber.votes, chamber.parties, long_table(chamber)
    named = votes.assign(party=parties).rename_axis("name").reset_index()
    voteview = long.assign(congress=109, cast_code=long["vote"].map({1: 2, 0: 5}).fillna(9))
    voteview = voteview.rename(columns={"legislator": "icpsr", "roll_call": "rollnumber"})
    renamed = long.set_axis(["who", "what", "how", "party"], axis=1)
    for found in [
        read(votes, parties[::-1]),
        read(votes, parties.reset_index(drop=True)),
        read(votes.to_numpy(), parties),
        read(votes.astype("boolean"), parties.astype("category")),
        read(votes.to_numpy().tolist(), parties.tolist()),
        read(pl.from_pandas(named), "party", legislator="name"),
        read(votes.replace({0: 6}).fillna(0), parties.to_dict(), "voteview"),
        read(votes.replace({1: "Y", 0: "N"}).fillna("?"), parties, {"Y": 1, "N": 0, "?": None}),
        read(long.dropna(), "party"),
        read(long, long["party"]),
        read(renamed, parties, None, "who", "what", "how"),
        read(voteview, parties),
    ]:
        assert np.array_equal(found.signs, (2 * votes - 1).fillna(0))
        assert found.parties.tolist() == parties.tolist()


def test_roll_numbers_start_again_in_each_congress():
    table = {"congress": [1, 1, 2, 2], "rollnumber": 1, "icpsr": [7, 8, 7, 8]}
    found = read({**table, "cast_code": [1, 6, 4, 0]})
    assert found.roll_calls.tolist() == [(1, 1), (2, 1)]
    assert found.signs.tolist() == [[1, -1], [-1, 0]]


@pytest.mark.parametrize("column", ["congress", "chamber", "session"])
def test_votes_that_share_only_a_number_are_not_merged(column):
    table = {column: [1, 1, 2, 2], "number": 1, "who": [6, 7, 8, 9], "vote": [1, 0, 0, 1]}
    with pytest.raises(pr.DataError, match=f"more than one {column}"):
        read(table, None, None, "who", "number", "vote")
    assert read(table, None, None, "who", [column, "number"], "vote").signs.shape == (4, 2)


def test_dropping_a_member_can_make_a_vote_unanimous():
    votes = [[1, 1, 0, 1], [1, 0, 1, 0], [1, 0, 0, 1], [0, np.nan, np.nan, np.nan]]
    kept = read(votes).scalable(2)
    assert (kept.members.tolist(), kept.roll_calls.tolist()) == ([0, 1, 2], [1, 2, 3])


@pytest.mark.parametrize(("shared", "message"), [(0, "no vote in common"), (1, "Only 'm12' links")])
def test_unlinked_blocs_are_refused(chamber, shared, message):
    votes = chamber.votes.copy()
    votes.iloc[:12, 25:] = votes.iloc[12 + shared :, 1:25] = np.nan
    with pytest.raises(pr.DataError, match=message):
        pr.fit_ideal_points(votes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda v: v.replace({0: 6}), {}, "codes='voteview'"),
        (lambda v: v.reset_index(), {}, "legislator="),
        (lambda v: v.assign(Party=np.arange(25) % 2), {}, "describe the legislators: 'Party'"),
        (lambda v: v.assign(cd=3, state_code=1), {"codes": "voteview"}, "'cd', 'state_code'"),
        (lambda v: v.fillna(0).astype(int).astype(str), {}, "as text"),
        (lambda v: v.rename_axis("name"), {"legislator": "name"}, "reset_index"),
        (lambda v: v, {"codes": {1: 1, 0: -1}}, "must map"),
        (lambda v: v * 0, {}, "at least 3 legislators"),
        (lambda v: v.iloc[:0], {}, "at least 3 legislators"),
        (lambda v: v, {"min_votes": 99}, "min_votes=99"),
        (lambda v: pd.concat([v, v[:1]]), {}, "repeat: 'm00'"),
        (lambda v: v.iloc[0], {}, "must be a data frame"),
        (lambda v: [[1, 0], [1]], {}, "must be a data frame"),
        (lambda v: np.zeros((3001, 2)), {}, "limit"),
        (lambda v: v, {"vote": "v01"}, "three columns"),
        (lambda v: v, {"parties": ["R", "D"]}, "25 values"),
        (lambda v: v, {"parties": {"m00": "D"}}, "no entry for legislator 'm01'"),
        (lambda v: v, {"parties": "party"}, "Unknown column"),
        (lambda v: v, {"positive": "R"}, "give parties="),
        (lambda v: v, {"positive": "m24"}, "too few votes"),
        (lambda v: v, {"positive": "R", "parties": ["R"] * 25}, "every legislator"),
        (lambda v: v, {"prior_sd": 0}, "prior_sd"),
        (lambda v: v, {"draws": 5}, "draws"),
    ],
)
def test_bad_input_is_refused(chamber, change, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fit_ideal_points(change(chamber.votes), **options)


def test_a_long_table_may_not_contradict_itself(chamber):
    long = long_table(chamber)
    with pytest.raises(pr.DataError, match="more than one row"):
        read(pd.concat([long, long[:1]]))
    long.loc[0, "party"] = "R"
    with pytest.raises(pr.DataError, match=r"'m00' several values.*switcher"):
        read(long, "party")
    assert len(read(long, "party", legislator=["legislator", "party"]).members) == 26


def test_a_bare_list_cannot_follow_labels_that_sorting_moved(chamber):
    long = long_table(chamber)
    assert read(long, "party").in_given_order
    numbered = long.assign(roll_call=long["roll_call"].str[1:].astype(int))
    assert read(numbered[::-1], "party").in_given_order
    named = numbered.assign(roll_call="Vote " + numbered["roll_call"].astype(str))
    scale = pr.fit_ideal_points(named, parties="party", positive="R", draws=200, rng=0)
    passed = pd.Series(np.arange(50) % 2 == 0, named["roll_call"].unique())
    for option in ("passed", "roll_calls"):
        with pytest.raises(pr.DataError, match=f"{option} must be a dict or a series by roll call"):
            scale.agenda_control(majority="R", **{option: passed.to_numpy()})
    own = chamber.votes[chamber.parties == "D"]
    rolled = ((own == 0).sum() > (own == 1).sum()).to_numpy() & passed.to_numpy()
    rates = scale.agenda_control(majority="R", passed=passed).roll_rates
    assert rates.loc["D", "rolls"] == rolled.sum()
