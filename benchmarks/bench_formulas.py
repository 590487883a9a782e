"""From a frame to a design, beside formulaic's quickest output for the same formula."""

from functools import partial

import numpy as np
import pandas as pd
from formulaic import model_matrix
from harness import Case, seconds

from pseudor2.models.columns import Columns
from pseudor2.models.formula import build_design
from pseudor2.models.parsing import parse

KINDS = {
    "integers": np.asarray,
    "text": lambda codes: pd.Series(codes).map("level {}".format),
    "Python strings": lambda codes: pd.Series(codes).map("level {}".format).astype(object),
    "Categoricals": pd.Categorical,
}


def numbers(n_rows, n_columns):
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return pd.DataFrame(values).add_prefix("x")


def design(formula, data):
    parsed = parse(formula, data.columns)
    columns = Columns.read(data, parsed.variables)
    assert columns.complete().all()
    return build_design(parsed, columns.tidy(), {})


def case(job, formula, data, output):
    peer = partial(seconds, partial(model_matrix, formula, data, output=output))
    size = f"{len(data):,} rows"
    return Case(job, size, partial(design, formula, data), f"formulaic, {output}", peer)


def cases():
    data = numbers(1000, 10)
    yield case("design of 10 numbers", "~ " + " + ".join(data), data, "numpy")
    rng = np.random.default_rng(1)
    for n_rows, kinds in [(100_000, KINDS), (1_000_000, ["text"])]:
        data = numbers(n_rows, 5)
        formula = "~ " + " + ".join([*data, "C(f)", "C(g)"])
        for kind in kinds:
            f, g = (KINDS[kind](rng.integers(levels, size=n_rows)) for levels in (500, 20))
            job = f"design of 5 numbers and factors of 500 and 20 levels, as {kind}"
            yield case(job, formula, data.assign(f=f, g=g), "sparse")
