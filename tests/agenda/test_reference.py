"""The 109th Senate, against R's pscl."""

import pandas as pd
import pytest
import reference

import pseudor2 as pr


@pytest.mark.parametrize("case", reference.cases("agenda.json"))
def test_the_senate(case):
    senate, outcomes = reference.data(case["data"]), reference.data(case["model"]["outcomes"])
    votes = pd.DataFrame(map(list, senate["votes"]), senate["legislator"], outcomes["vote"])
    codes = {"Y": 1, "N": 0, "?": None, "-": None}
    scale = pr.fit_ideal_points(
        votes, parties=senate["party"], codes=codes, positive="R", draws=150, rng=0
    )
    values, tolerance = case["values"], case["tolerance"]

    frame, sd = scale.to_frame().set_index("legislator"), pd.Series(values["ideal_point_sd"])
    gap = frame["mean"] - pd.Series(values["ideal_point_mean"])
    assert (gap.abs() / sd < tolerance["ideal_point_mean_in_sd"]).all()
    assert ((frame["sd"] / sd - 1).abs() < tolerance["ideal_point_sd_rel"]).all()
    for key, column in [
        ("median_of_means", "estimate"),
        ("median_posterior_mean", "mean"),
        ("median_posterior_sd", "sd"),
    ]:
        expected = [values[key][pivot] for pivot in ("floor", "republican", "democrat")]
        assert scale.medians()[column][:3].tolist() == pytest.approx(expected, abs=tolerance[key])

    agenda = scale.agenda_control(majority="R", passed=outcomes["passed"].to_numpy())
    found = {
        "share_inside": agenda.share_inside,
        "count_inside": agenda.count_inside,
        "mean_probability_inside": agenda.mean_probability,
        "fdr_count_inside": len(agenda.inside),
        "fdr_count_outside": len(agenda.outside),
        "probability_inside": agenda.probability.tolist(),
    }
    stats = pr.fitstat(scale)
    found |= {key: stats[key] for key in ("classification_rate", "apre", "gmp")}
    for key, value in found.items():
        assert value == pytest.approx(values[key], abs=tolerance[key]), key

    outcomes = outcomes.set_index("vote")
    final = scale.agenda_control(
        "R", passed=outcomes["passed"], roll_calls=outcomes["final_passage"] == 1
    )
    exact = {
        "n_legislators": scale.n_legislators,
        "n_roll_calls": scale.n_roll_calls,
        "n_scaled": scale.n_scaled,
        "n_choices": scale.n_choices,
        "majority_rolls": agenda.roll_rates["rolls"]["R"],
        "majority_roll_rate": agenda.roll_rates["rate"]["R"],
        "minority_roll_rate": agenda.roll_rates["rate"]["D"],
        "majority_roll_rate_by_tally": agenda.roll_rates["rate_by_tally"]["R"],
        "n_final_passage": final.n_roll_calls,
        "majority_roll_rate_final_passage": final.roll_rates["rate"]["R"],
    }
    expected = {key: values["exact"][key] for key in exact}
    assert exact == pytest.approx(expected, abs=tolerance["exact"])
