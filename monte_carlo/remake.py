"""Remake the bundled studies' reports: python monte_carlo/remake.py [NAME ...]"""

import shutil
import sys
import tempfile
from pathlib import Path

from pseudor2.montecarlo import list_studies, run_study

KEPT = ("report.md", "results.csv", "claims.csv", "manifest.json", "*.png")


def remake(name):
    """Run a study afresh, and only then replace its report."""
    folder = Path(__file__).parent / name
    with tempfile.TemporaryDirectory() as scratch:
        print(run_study(name, n_jobs=-1, out=scratch), end="\n\n", flush=True)
        folder.mkdir(exist_ok=True)
        for pattern in KEPT:
            for file in Path(scratch).glob(pattern):
                shutil.copyfile(file, folder / file.name)


if __name__ == "__main__":
    for name in sys.argv[1:] or list_studies():
        remake(name)
