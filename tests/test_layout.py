"""The package's shape: imports run downward, and nothing heavy loads before it is needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pseudor2 as pr

PACKAGE = Path(__file__).parents[1] / "pseudor2"
ROWS = [
    ["tables", "files"],
    ["core"],
    ["families"],
    ["models"],
    ["adapters"],
    ["measures"],
    ["inference"],
    ["mcmc"],
    ["checks", "effects", "theories", "agenda", "robustness", "multilevel"],
    ["explanation"],
    ["reporting", "montecarlo"],
    ["cli"],
]
HEIGHT = {name: height for height, row in enumerate(ROWS) for name in row}
FOREIGN = {"statsmodels", "sklearn", "patsy", "stargazer", "maketables"}
HOSTS = {"adapters", "reporting"}  # these read foreign models, and feed foreign table makers


def imports(path):
    """The absolute name of everything that a file imports, at any depth."""
    home = ["pseudor2", *path.relative_to(PACKAGE).parent.parts]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = home[: len(home) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


@pytest.mark.parametrize("package", HEIGHT)
def test_imports_run_downward(package):
    for path in (PACKAGE / package).rglob("*.py"):
        for top, *inner in imports(path):
            assert top not in FOREIGN or package in HOSTS, f"{path.name} imports {top}"
            if top == "pseudor2" and package != "cli":
                other = inner[0] if inner else "the top level"
                below = (
                    other in ("__version__", "errors") or HEIGHT.get(other, 99) < HEIGHT[package]
                )
                assert other == package or below, f"{path.name} imports {other}"


def test_every_package_has_its_row():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(HEIGHT)


def test_every_public_name_is_documented():
    assert all(getattr(pr, name).__doc__ for name in pr.__all__)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import pseudor2.cli", {"numpy", "pandas", "scipy"}),
        (
            "import pseudor2 as pr;"
            "str(pr.fitstat(pr.fit('y ~ x', {'y': [0, 1, 0, 1], 'x': [1, 2, 3, 5]})))",
            {"statsmodels", "sklearn", "matplotlib", "joblib", "scipy.stats", "scipy.optimize"},
        ),
    ],
)
def test_heavy_libraries_load_late(code, unwanted):
    line = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    assert unwanted.isdisjoint(loaded)
