"""An interaction beside its own parts is fitted as `fit` would, or refused."""

import pytest

import pseudor2 as pr


@pytest.mark.parametrize("term", ["age:party", "age + age:party"])
def test_an_interaction_is_coded_beside_a_sole_focus(anes, term):
    bounds = pr.extreme_bounds("selfLR ~ 1", anes, focus="age", candidates=[term], size=1)
    model, found = (
        pr.fit("selfLR ~ age + age:party", anes, family="linear"),
        bounds.specifications("age"),
    )
    assert found["coef"].item() == pytest.approx(model.params["age"])
    assert found["se"].item() == pytest.approx(model.se["age"])


@pytest.mark.parametrize(
    "pair", [["age", "age:party"], ["age", "age * party"], ["age:party", "age:C(vote)"]]
)
def test_overlapping_candidates_are_refused_unless_they_never_meet(anes, pair):
    options = {"focus": "educ", "candidates": [*pair, "income"]}
    with pytest.raises(pr.OptionError, match="overlap"):
        pr.extreme_bounds("selfLR ~ 1", anes, size=2, **options)
    for apart in ({"size": 1}, {"size": 2, "exclusive": pair}):
        assert pr.extreme_bounds("selfLR ~ 1", anes, **options, **apart).n_collinear == 0


def test_a_product_of_numbers_does_not_overlap_its_parts(anes):
    terms = ["age", "income", "age:income"]
    assert (
        pr.extreme_bounds("selfLR ~ 1", anes, focus="educ", candidates=terms, size=3).n_collinear
        == 0
    )
