"""Remake the bundled studies' reports: python monte_carlo/remake.py [--jobs N] [NAME ...]"""

import argparse
import shutil
import tempfile
from pathlib import Path

from pseudor2.montecarlo import list_studies, run_study

KEPT = ("report.md", "results.csv", "claims.csv", "rejections.csv", "manifest.json", "*.png")


def remake(name, n_jobs):
    """Run a study afresh, and only then replace its report."""
    folder = Path(__file__).parent / name
    with tempfile.TemporaryDirectory() as scratch:
        print(run_study(name, n_jobs=n_jobs, out=scratch), end="\n\n", flush=True)
        folder.mkdir(exist_ok=True)
        for pattern in KEPT:
            for file in folder.glob(pattern):
                file.unlink()
            for file in Path(scratch).glob(pattern):
                shutil.copyfile(file, folder / file.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    for name in given.names or list_studies():
        remake(name, given.jobs)
