"""Values from Stata, R and quadrature, kept outside the repository with their data."""

import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "reference"
ABSENT = "the reference values and their data are not in ../shared"


def cases(name, keep=lambda case: True):
    """The cases of one reference file as test parameters, or one skipped parameter."""
    if not (FOLDER / name).exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=ABSENT))]
    content = json.loads((FOLDER / name).read_text())
    found = content["cases"] if isinstance(content, dict) else content
    return [pytest.param(c, id=c.get("id", str(i))) for i, c in enumerate(found) if keep(c)]


def data(name):
    """One reference data set, by its file name."""
    if not FOLDER.exists():
        pytest.skip(ABSENT)
    return pd.read_csv(FOLDER / "data" / Path(name).name)
