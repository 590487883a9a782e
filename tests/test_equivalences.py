"""Two ways of writing one model give the same numbers, through every method."""

import re

import numpy as np
import pandas as pd
import pytest
from test_matrix import SURVEY, rows

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")

LOGIT, ORDINAL = ("yes", {}), ("grade", {"family": "ordinal"})
PARTIAL = ("grade", {"family": "ordinal", "nonparallel": "~ x"})
MULTINOMIAL, LINEAR = ("grade", {"family": "multinomial"}), ("amount", {"family": "linear"})
POISSON = ("events", {"family": "poisson", "offset": "exposure"})
HURDLE = ("visits", {"family": "poisson", "hurdle": "~ v"})
CLUSTERED, SAMPLED = {"cluster": "village"}, {"weights": "w"}
COUNTED = {"weights": "times", "weight_type": "frequency"}

METHODS = {
    "fit": lambda model, small: model,
    "fitstat": lambda model, small: pr.fitstat(model, measures="all"),
    "intervals": lambda model, small: pr.fitstat(model, ci=0.9, draws=20, rng=0),
    "compare": lambda model, small: pr.compare(small, model),
    "anova": lambda model, small: pr.anova(model),
    "wald_test": lambda model, small: pr.wald_test(model, ["x", "z"]),
    "check": lambda model, small: pr.check(model, rng=0),
    "residuals": lambda model, small: pr.residuals(model, rng=0),
    "calibration": lambda model, small: pr.calibration(model),
    "effects": lambda model, small: pr.marginal_effects(model, variables=["x", "z"], change="sd"),
    "simulate": lambda model, small: pr.simulate(model, draws=500, rng=0).first_difference(
        {}, {"z": lambda z: z + 1}
    ),
    "importance": lambda model, small: pr.importance(
        model, always=[term for term in model.terms if term not in ("x", "z")]
    ),
    "standardized": lambda model, small: pr.standardized(model),
    "khb": lambda model, small: pr.khb(model, key="x", mediators="z"),
    "cross_validate": lambda model, small: pr.cross_validate(model, folds=3, rng=0),
    "table": lambda model, small: pr.regression_table([small, model]),
}
LABELS = ["measure", "test", "equation", "term", "variable", "effect", "category", "model"]

# What may differ, as patterns of "method:row:column".
NOISE = r"quantile_residual|^simulate:.*:(mean|median|lower|upper)"
DRAWS = r"^cross_validate|^intervals:(?!mcfadden:|mckelvey_zavoina:)"
ORIGIN = r"Intercept|(^|[: ])\d/\d|dfbeta\[\d/"
# With dummies, these checks cover the levels' coefficients too, and p is adjusted for more tests.
REPORTED_ONLY = r"^check:(influence|parallel_score:|interaction.*:(p_adjusted|flagged))"


def numbers(kind, data, terms="", **options):
    """Every number that the methods give, by "method:row:column"."""
    outcome, family = kind
    model, small = (
        pr.fit(f"{outcome} ~ {own} + mode{terms}", data, **family, **options)
        for own in ("x + z", "x")
    )
    found = {}
    for name, method in METHODS.items():
        try:
            frame = method(model, small).to_frame()
        except pr.ModelError:  # test_matrix.py checks the refusals
            found[f"{name}:refused:"] = 1.0
            continue
        if name == "residuals":
            frame = frame.groupby(level=0).first().iloc[::40]
        labels = frame.filter(LABELS).astype(object).fillna("").astype(str).to_numpy()
        labels = [" ".join(own).strip() or at for at, own in zip(frame.index, labels, strict=True)]
        for column, values in frame.drop(columns=LABELS, errors="ignore").items():
            if values.dtype.kind in "fib":
                found |= {f"{name}:{a}:{column}": b for a, b in zip(labels, values, strict=True)}
    return pd.Series(found, dtype=float)


def assert_same(found, expected, *exempt, rtol=2e-4):
    pattern = re.compile("|".join([NOISE, *exempt]))
    keys = [key for key in found.index if not pattern.search(key)]
    assert [key for key in keys if key not in expected and "refused" in key] == []
    both = pd.concat([found[keys], expected], axis=1, join="inner")
    tolerance = np.where(both.index.str.match("simulate:.*:sd"), 0.2, rtol)
    differing = both[~np.isclose(both[0], both[1], tolerance, 1e-7, equal_nan=True)]
    assert differing.empty, differing.to_string()
    assert both[0].notna().sum() > 250


@pytest.mark.parametrize(
    ("kind", "factors", "options"),
    [
        (LOGIT, ["rater"], CLUSTERED),
        (ORDINAL, ["rater"], {}),
        (POISSON, ["rater", "stratum"], {"survey": SURVEY}),
        (LINEAR, ["rater", "times"], CLUSTERED | SAMPLED),
        (HURDLE, ["rater"], COUNTED),
    ],
)
def test_absorbed_factors_are_their_dummies(kind, factors, options):
    data = rows().assign(x=rows().x + rows().rater / 5 + 5000)  # so far from 0, x gets centred
    dummies = numbers(kind, data, "".join(f" + C({name})" for name in factors), **options)
    absorbed = numbers(kind, data, absorb=factors, **options)
    assert_same(absorbed, dummies, REPORTED_ONLY, ORIGIN)


@pytest.mark.parametrize(("kind", "options"), [(ORDINAL, CLUSTERED), (POISSON, {})])
def test_frequency_weights_are_repeated_rows(kind, options):
    repeated = numbers(kind, rows().loc[rows().index.repeat(rows().times)], **options)
    # A counted row's residuals are those of all its observations together.
    assert_same(numbers(kind, rows(), **COUNTED, **options), repeated, DRAWS, "^residuals")


def test_sampling_weights_have_no_scale_and_rows_of_no_weight_no_say():
    unused = rows().head(20).assign(w=0, x=9.0, mode="air", village=99).set_axis(range(20))
    padded = pd.concat([unused, rows().assign(w=rows().w * 1234.5)])
    found, expected = (numbers(LOGIT, d, **SAMPLED, **CLUSTERED) for d in (padded, rows()))
    assert_same(found, expected)


@pytest.mark.parametrize(("kind", "options"), [(MULTINOMIAL, SAMPLED), (PARTIAL, {})])
def test_order_base_origin_and_units_change_nothing_else(kind, options):
    data = rows().sample(frac=1, random_state=0)
    data = data.assign(
        x=data.x * 100 + 2000, mode=pd.Categorical(data["mode"], ["rail", "bus", "car"])
    )
    in_units = r"^(fit|table|khb|standardized):(.* )?x( .*)?:(?!p$|statistic|xy?$)|dfbeta"
    exempt = DRAWS, ORIGIN, in_units, r"mode\[|^check:influence"
    assert_same(numbers(kind, data, **options), numbers(kind, rows(), **options), *exempt)
