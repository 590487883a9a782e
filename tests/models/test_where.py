"""A condition on a labelled variable does not take in its codes for no answer."""

import pandas as pd
import pytest

import pseudor2 as pr

LABELS = {1: "None", 2: "Little", 3: "Some", 4: "Much", 9: "Don't know"}


@pytest.mark.parametrize("as_labels", [False, True])
def test_a_comparison_by_size_refuses_a_code_for_no_answer(anes, as_labels):
    codes = pd.Series([*LABELS] * 200)[: len(anes)]
    anes["trust"] = pd.Categorical(codes.map(LABELS), [*LABELS.values()]) if as_labels else codes
    anes.attrs["value_labels"] = {"trust": LABELS}
    with pytest.raises(pr.DataError, match="and trust != 9"):
        pr.fit("vote ~ age", anes, where="trust > 2")
    for where, kept in (("trust > 2 and trust != 9", [3, 4]), ("trust < 3", [1, 2])):
        assert pr.fit("vote ~ age", anes, where=where).nobs == codes.isin(kept).sum()


@pytest.mark.parametrize(
    "where", ["g != 'White'", "g not in ['other', 'white ']", "educ != '3'", "digit != 3"]
)
def test_a_value_in_another_type_or_case_is_refused(anes, where):
    anes["g"] = anes["vote"].map({0: "white", 1: "other"})
    anes["digit"] = anes["educ"].astype(int).astype(str)
    with pytest.raises(pr.OptionError, match="is never"):
        pr.fit("vote ~ age", anes, where=where)
    assert pr.fit("vote ~ age", anes, where="g != 'absent' and digit != '9'").nobs == len(anes)


@pytest.mark.parametrize("option", ["weights", "offset"])
def test_nor_do_weights_or_an_offset_take_in_such_a_code(anes, option):
    anes["w"] = (anes["educ"] / 7).mask(anes.index % 9 == 0, 99)
    anes.attrs["value_labels"] = {"w": {99: "Refused"}}
    with pytest.raises(pr.DataError, match="Refused"):
        pr.fit("vote ~ age", anes, **{option: "w"})
