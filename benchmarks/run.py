"""Time every entry point beside its fastest peer: python benchmarks/run.py [TOPIC ...]"""

import importlib
import sys
from pathlib import Path

from harness import measure

COLUMNS = ["Job", "Size", "pseudor2", "Peer", "Peer's time", "Times faster", "Peak MB"]


def main(topics):
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    for topic in topics or [file.stem.removeprefix("bench_") for file in files]:
        print(f"\n### {topic}\n\n| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
        for case in importlib.import_module(f"bench_{topic}").cases():
            print(f"| {' | '.join(measure(case))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
