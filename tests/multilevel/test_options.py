"""One method's options are not passed over by the other."""

import pytest

import pseudor2 as pr


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ml", "priors": pr.Priors(coef_sd=1)},
        {"method": "bayes", "quadrature": 1},
    ],
)
def test_options_of_the_other_method_are_refused(options):
    with pytest.raises(pr.OptionError, match="for method="):
        pr.fit_multilevel("y ~ (1 | g)", {"y": [0, 1, 1, 0], "g": [1, 1, 2, 2]}, **options)
