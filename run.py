"""Set up a private environment in .venv, then run one task: python run.py demo | test | lint"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each task: what to install, and the Python command lines to run.
TASKS = {
    "demo": (".", ["examples/quickstart.py"]),
    "test": (".[test]", ["-m pytest -q -n 2"]),
    "lint": (".[test,lint]", ["-m ruff check .", "-m ruff format --check .", "-m mypy"]),
}


def install(target: str) -> None:
    """Install the package, unless this pyproject.toml was installed here already."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + target.encode())
    stamp = ENVIRONMENT / f"installed-{digest.hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing pseudor2{target[1:]} into {ENVIRONMENT.name} ...", flush=True)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        run("-m", "pip", "install", "--quiet", "--editable", target)
        stamp.touch()


def run(*arguments: str) -> None:
    status = subprocess.call([PYTHON, *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("pseudor2 needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    target, lines = TASKS[sys.argv[1]]
    install(target)
    for line in lines:
        run(*line.split(), *sys.argv[2:])
