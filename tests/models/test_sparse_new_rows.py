"""New rows need not be varied enough to fit the model to."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.mark.parametrize(
    ("options", "few"),
    [
        ({"family": "poisson", "hurdle": "~ x"}, "y <= 1"),
        ({"family": "negative_binomial", "inflation": "~ x"}, "y > 0"),
        ({"family": "tobit", "left": 0}, "y == 0"),
        ({"family": "poisson"}, "y == 0"),
    ],
)
def test_the_training_null_judges_rows_that_are_too_alike(options, few):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = rng.poisson(np.exp(1 + x / 2) * rng.gamma(3, 1 / 3, 400)) * (rng.random(400) < 0.7)
    data = pd.DataFrame({"x": x, "y": y})
    model, rows = pr.fit("y ~ x", data, **options), data.eval(few)
    some, rest = (pr.fitstat(model, data[part], null="training") for part in (rows, ~rows))
    for name in ("loglik", "loglik_null"):
        assert some[name] + rest[name] == pytest.approx(pr.fitstat(model)[name])
    with pytest.raises(pr.DataError, match="null='training'"):
        pr.fitstat(model, data[rows])
