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
