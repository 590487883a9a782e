import os
import sys

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pytest  # noqa: E402
import statsmodels.api as sm  # noqa: E402


@pytest.fixture
def anes():
    """The 1996 American National Election Study, with a three-party outcome and weights."""
    data = sm.datasets.anes96.load_pandas().data
    data["party"] = pd.cut(data["PID"], [-1, 1, 4, 6], labels=["dem", "ind", "rep"])
    data["w"] = np.arange(len(data)) % 3 + 1
    return data


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
