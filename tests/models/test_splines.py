"""Splines against R: predict(splines::ns(x, df), new), and Hmisc::rcspline.eval at rms's knots."""

import pickle

import numpy as np
import pytest

import pseudor2 as pr
from pseudor2.models.splines import ns, rcs

AGE_NS = [
    [0.05488282, -0.1328742, 0.07799138],
    [0.08709906, 0.58378512, -0.33834137],
    [-0.33078603, 0.40611354, 0.92467249],
]
HEAPED_NS = [
    [0, 0, 0, 0, 1.06422531, -2.16391028, 1.09968497],
    [0.07211579, 0.70492979, 0.22171568, 0.00123874, 0, 0, 0],
    [0, 0, 0, 0, -0.16766892, 0.33877683, 0.82889209],
]
AGE_RCS = [[16, 0, 0], [44, 2.84798861, 0.07689569], [96, 71.21976415, 23.44508811]]
HEAPED_RCS = [[-3, 0, 0], [22, 0.00273838, 0.00202814], [7305, 533.53779228, 511.15311623]]
FEW_ROWS_RCS = [[16, 0], [41, 2.55102041], [93, 50]]


@pytest.mark.parametrize(
    ("spline", "name", "n_rows", "size", "expected"),
    [
        (ns, "age", 944, 3, AGE_NS),
        (ns, "popul", 944, 7, HEAPED_NS),
        (rcs, "age", 944, 4, AGE_RCS),
        (rcs, "popul", 944, 4, HEAPED_RCS),
        (rcs, "age", 60, 3, FEW_ROWS_RCS),
    ],
)
def test_the_basis_is_rs_inside_and_beyond_the_data(anes, spline, name, n_rows, size, expected):
    x, state = anes[name][:n_rows], {}
    spline(x, size, _state=state)
    basis = spline([x.min() - 3, x.median(), x.max() + 5], size, _state=state)
    np.testing.assert_allclose(np.transpose(list(basis.values())), expected, atol=1e-8)


def test_the_same_knots_give_the_same_curve_which_ends_in_lines(anes):
    terms = ["rcs(age, [25, 40, 60, 80])", "ns(age, knots=[40, 60], boundary_knots=[25, 80])"]
    models = [pr.fit(f"vote ~ {term}", anes) for term in terms]
    ages = {"age": [-10, 0, 10, 50, 100, 110, 120]}
    odds = [np.diff(np.log(pickle.loads(pickle.dumps(m)).predict(ages))).ravel() for m in models]
    np.testing.assert_allclose(*odds, atol=1e-7)
    np.testing.assert_allclose(np.diff(odds[0], 2)[[0, -1]], 0, atol=1e-9)


@pytest.mark.parametrize("term", ["ns(age, df=4)", "rcs(age, 4):C(educ > 4)", "ns(np.log(age), 2)"])
def test_one_new_row_keeps_the_fitted_knots(anes, term):
    model = pr.fit(f"vote ~ {term}", anes)
    np.testing.assert_allclose(model.predict(anes[7:8]), model.predict(anes)[7:8])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ns(age)", "either df or knots"),
        ("ns(age, knots=[5])", "strictly between 19 and 91"),
        ("ns(age, df=2.5)", "whole number"),
        ("rcs(age, 2)", "from 3 to 100"),
        ("rcs(vote, 3)", "three distinct knots"),
    ],
)
def test_impossible_splines_are_refused(anes, term, message):
    with pytest.raises(pr.DataError, match=message):
        pr.fit(f"vote ~ {term}", anes)
