import numpy as np
import pytest

import pseudor2 as pr


def test_the_roc_curve_encloses_the_auc(anes):
    model = pr.fit("vote ~ selfLR + educ", anes, weights="w", weight_type="frequency")
    x, y = pr.plot_roc(model).lines[-1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(pr.fitstat(model).auc)


def test_a_saturated_model_lies_on_the_diagonal(anes):
    ax = pr.plot_calibration(pr.fit("party ~ C(w)", anes, family="multinomial"), smooth=False)
    assert len(ax.lines) == 4
    for line in ax.lines[1:]:
        np.testing.assert_allclose(*line.get_data())


def test_the_separation_plot_is_as_dark_as_the_events(anes):
    ax = pr.plot_separation(pr.fit("party ~ selfLR", anes, family="ordinal"), outcome="rep")
    (mesh,) = ax.collections
    darkness = np.diff(mesh.get_coordinates()[0, :, 0]) @ mesh.get_array().ravel()
    assert darkness == pytest.approx((anes.party == "rep").mean())
