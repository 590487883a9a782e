import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel


@pytest.fixture
def voters(anes):
    return anes.assign(g=np.array(list("abc"))[np.arange(len(anes)) % 3])


@pytest.fixture
def three(voters):
    """A clustered logit, an ordered logit and a multinomial logit, all from statsmodels."""
    X = voters[["age", "selfLR"]]
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": voters["income"]}}
    return [
        smf.logit("vote ~ age + selfLR", voters).fit(disp=0, **clustered),
        OrderedModel(voters["party"], X, distr="logit").fit(method="bfgs", gtol=1e-8, disp=0),
        sm.MNLogit(voters["party"], sm.add_constant(X)).fit(disp=0),
    ]


@pytest.fixture
def awkward():
    """Labels that some format would take for markup."""
    return {"age": "R&D_50%", "selfLR": "<b>x</b>", "Intercept": "a|b", "dem": "=1+1"}


@pytest.fixture
def compile_latex(tmp_path):
    """Typeset a fragment, and return the text of its pages without blanks."""
    import shutil
    import subprocess

    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")

    def run(body, preamble=""):
        start = r"\documentclass{article}\usepackage[landscape]{geometry}\usepackage{booktabs}"
        page = f"{start}{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
        (tmp_path / "t.tex").write_text(page, encoding="utf-8")
        options = {"cwd": tmp_path, "capture_output": True, "encoding": "utf-8", "errors": "ignore"}
        done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], input="", **options)
        assert done.returncode == 0, done.stdout[-1500:]
        return "".join(subprocess.run(["pdftotext", "t.pdf", "-"], **options).stdout.split())

    return run
