"""Groups that a fit has not seen, and those that only seem new."""

import numpy as np
import pytest
import statsmodels.api as sm

import pseudor2 as pr


@pytest.mark.parametrize("groups", ["year", "firm:decade"])
@pytest.mark.parametrize("fitted, given", [(int, str), (str, int)])
def test_a_label_of_another_type_is_no_new_group(groups, fitted, given):
    data = sm.datasets.grunfeld.load_pandas().data.astype({"year": int})
    data = data.assign(decade=data["year"] // 10, y=np.log(data["invest"]))
    column = groups.rpartition(":")[2]
    data = data.astype({column: fitted})
    formula = f"y ~ C(firm) + (1 | {groups})"
    model = pr.fit_multilevel(formula, data, family="linear", method="ml")
    with pytest.raises(pr.DataError, match="the type that it had in the fit"):
        model.predict(data.astype({column: given}), allow_new_groups=True)
    new = data.head().assign(**{column: fitted(1)})
    assert np.allclose(model.predict(new, allow_new_groups=True), model.predict(new, groups=False))
