"""Values from R's ExtremeBounds, and from one QR factorisation a regression."""

import pytest
from reference import cases, data

import pseudor2 as pr


@pytest.mark.parametrize("repeat_focus", [True, False])
@pytest.mark.parametrize("case", cases("robustness.json"))
def test_reference(case, repeat_focus):
    model, tolerance, frame = case["model"], case["tolerance"], data(case["data"])
    for name, rule in model.get("derive", {}).items():
        frame[name] = frame.eval(rule).astype(int)
    result = pr.extreme_bounds(
        model["formula"],
        frame,
        focus=model["focus"],
        candidates=[v for v in model["doubtful"] if repeat_focus or v not in model["focus"]],
        size=model["k"],
        family=model["family"],
        weight_by=model["weights"],
        cov_type={"HC1": "robust"}.get(model["se"], model["se"]),
        max_vif=model["max_vif"],
        exclusive=model["exclusive"],
        level=model["level"],
    )
    found = result.to_frame().set_index("variable")
    counted = result.n_regressions
    if case["id"] == "civil_war_317985_regressions":  # counted once for each focus variable
        counted = found.loc[model["focus"], "n_models"].sum()
    assert counted == case["values"]["n_regressions"]
    for variable, values in case["values"]["variables"].items():
        assert list(found.columns[: len(values)]) == list(values)
        for key, expected in values.items():
            if isinstance(expected, float):
                floor = tolerance["abs_for_probabilities"] * key.startswith(("cdf", "share"))
                expected = pytest.approx(expected, rel=tolerance["rel"], abs=floor)
            assert found.loc[variable, key] == expected, (variable, key)
