"""A number means the same in whatever type it is stored."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.files.precision import as_typed


def test_single_precision_gives_back_the_decimals_typed():
    rng = np.random.default_rng(0)
    digits, powers = rng.integers(-999_999, 999_999, 40_000), rng.integers(-12, 1, 40_000)
    typed = np.array([float(f"{d}e{p}") for d, p in zip(digits, powers, strict=True)])
    assert (as_typed(typed.astype(np.float32)) == typed).all()
    others = np.float32([*rng.normal(size=999) * 1e3, np.nan, -np.inf, 3e38, 1e-45, 2**24 + 2])
    np.testing.assert_array_equal(as_typed(others[::-1]).astype(np.float32), others[::-1])


@pytest.mark.parametrize("stored", ["float32", "Float32", "float32[pyarrow]", "stata"])
def test_a_threshold_on_single_precision(anes, stored, tmp_path):
    anes["x"] = anes["educ"] / 10
    single = anes.astype({"x": stored.replace("stata", "float32")})
    if stored == "stata":
        single.to_stata(tmp_path / "d.dta")
        single = pr.read_data(tmp_path / "d.dta")
    for terms in ("I(x > 0.3) + I(x >= 0.7)", "C(x, Treatment(0.3))", "x.isin([0.3, 0.4])"):
        found, right = (pr.fit(f"vote ~ {terms}", data) for data in (single, anes))
        pd.testing.assert_series_equal(found.params, right.params)
        np.testing.assert_allclose(right.predict(single), right.predict(anes))
    assert pr.fit("vote ~ age", single, where="x > 0.3").nobs == (anes["educ"] > 3).sum()


def test_gaps_in_arrow_and_decimal_columns(anes):
    pa = pytest.importorskip("pyarrow")
    x = anes["age"].astype(float).mask(anes.index % 9 == 0)
    arrow = pd.arrays.ArrowExtensionArray(pa.array(x.to_numpy(), from_pandas=False))
    for column in arrow, [None if np.isnan(value) else Decimal(value) for value in x]:
        data = anes.assign(x=column)
        assert pr.fit("vote ~ I(x > 40)", data).nobs == x.count()
        assert pr.fit("vote ~ educ", data, where="~(x > 40)").nobs == (x <= 40).sum()


def test_long_identifiers_with_a_gap_stay_apart(anes, tmp_path):
    polars = pytest.importorskip("polars")
    short = (anes["age"].astype("Int64") % 30).mask(anes.index == 3)
    right = pr.fit("vote ~ educ", anes.assign(id=short), cluster="id").se
    data = anes.assign(id=short + 2**60)
    data.to_csv(tmp_path / "d.csv", index=False)
    data.to_parquet(tmp_path / "d.parquet")
    with pytest.raises(pr.DataError, match="--text id"):
        pr.read_data(tmp_path / "d.csv")
    files = pr.read_data(tmp_path / "d.csv", text="id"), pr.read_data(tmp_path / "d.parquet")
    for frame in (*files, polars.from_pandas(data)):
        np.testing.assert_allclose(pr.fit("vote ~ educ", frame, cluster="id").se, right)
