"""A study's output folder: whose it is, how far the run has come, and the final files."""

import hashlib
import inspect
import io
import json
import os
import platform
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from .. import __version__
from ..errors import DataError, OptionError, listing
from ..tables import safe_csv, write_file
from . import frames
from .figures import FIGURES, figures
from .plan import Plan
from .replicate import BENCHMARKS, replicate
from .report import report
from .study import Study
from .tally import Finished, Tally

FORMAT = 1
"""Of the manifest and the checkpoint. It also stands for the way that streams are laid out."""

_MANIFEST, _CHECKPOINT, _VALUES = "manifest.json", "checkpoint.npz", "replications.csv"
_TABLES = (
    "results.csv",
    "ranking.csv",
    "regression.csv",
    "claims.csv",
    *(f"against-{name}.csv" for name in BENCHMARKS),
)
_OURS = (_MANIFEST, _CHECKPOINT, _VALUES, "report.md", *_TABLES, *FIGURES)
_ELSEWHERE = "Nothing was changed. Choose another folder, or delete this one."


@dataclass
class Progress:
    """The sums of the first `blocks` blocks, whose values fill `written` bytes if they are kept."""

    tallies: list[Tally]
    keeps_values: bool = False
    blocks: int = 0
    written: int = 0

    @classmethod
    def start(cls, plan: Plan, keeps_values: bool = False) -> "Progress":
        return cls([Tally.empty(cell) for cell in plan.cells], keeps_values)


class Folder:
    """A folder belongs to the first study that writes its manifest there."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise OptionError(f"out must be the path of a folder, not {path!r}.")
        self.path, self._shown = Path(path).expanduser(), repr(os.fspath(path))
        self._manifest: dict[str, Any] = {}
        self._columns: list[str] = []
        self._due = 0.0

    def seed(self) -> int | None:
        """The seed of the run that is here, for resuming one that was given none."""
        return self._found().get("seed")

    def claim(self, plan: Plan, keep_values: bool) -> Progress:
        """Take the folder for this study, and return what an earlier run of it left."""
        self._manifest, self._columns = _manifest(plan), frames.value_columns(plan)
        if not self._found():
            self._create()
        found = self._found()
        finished = bool(found.get("finished"))
        differs = [key for key in _IDENTITY if found.get(key) != self._manifest[key]]
        if differs:
            raise DataError(
                f"{self._shown} holds another study, {found.get('name')!r}, which differs in "
                f"{listing(differs)}. {_ELSEWHERE}"
            )
        if any(found["versions"].get(n) != self._manifest["versions"][n] for n in _NUMERICAL):
            was = ", ".join(f"{name} {found['versions'].get(name)}" for name in _NUMERICAL)
            raise DataError(
                f"{self._shown} holds a run {'made' if finished else 'begun'} with other versions "
                f"({was}), whose numbers may differ. {_ELSEWHERE}"
            )
        state = self._restore(plan)
        values = self.path / _VALUES
        if state.keeps_values and (not values.exists() or values.stat().st_size < state.written):
            state.keeps_values = False
        if keep_values and not state.keeps_values:
            return Progress.start(plan, True)
        return state

    def record(self, plan: Plan, state: Progress, block: Finished) -> None:
        """Write a block's values if they are kept, and a checkpoint about once a second."""
        if state.keeps_values:
            text = safe_csv(frames.spelled(frames.values(plan, block, self._columns), plan))
            self._append(state, text.partition("\n")[2] if state.written else text)
        if time.monotonic() >= self._due:
            self._checkpoint(state)

    def finish(self, study: Study, state: Progress) -> None:
        """Write the tables, the figures and the report; then mark the run as finished."""
        self._checkpoint(state)
        tables = study.to_frame(), study.ranking(), study.regression(), study.claims()
        others = (study.to_frame(benchmark=name) for name in BENCHMARKS)
        for name, table in zip(_TABLES, (*tables, *others), strict=True):
            if len(table):
                write_file(self.path / name, safe_csv(frames.spelled(table, study.plan)))
        drawn = figures(study)
        for name, image in drawn.items():
            write_file(self.path / name, image)
        write_file(self.path / "report.md", report(study, list(drawn)))
        write_file(self.path / _MANIFEST, _as_json(self._manifest | {"finished": True}))

    def _found(self) -> dict[str, Any]:
        try:
            found = json.loads((self.path / _MANIFEST).read_bytes() or b"{}")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError):
            found = None
        if found == {}:  # a run was killed as it began
            return {}
        if not isinstance(found, dict) or not {"format", "seed", "versions"} <= found.keys():
            raise DataError(f"The {_MANIFEST} in {self._shown} is not a study's. {_ELSEWHERE}")
        if found["format"] != FORMAT:
            raise DataError(
                f"{self._shown} holds a study in format {found['format']!r}, but this pseudor2 "
                f"writes format {FORMAT}. {_ELSEWHERE}"
            )
        return found

    def _create(self) -> None:
        manifest = self.path / _MANIFEST
        try:
            if manifest.is_file() and not manifest.stat().st_size:
                manifest.unlink()
            taken = [name for name in _OURS if os.path.lexists(self.path / name)]
            if taken:
                raise DataError(
                    f"{self._shown} already has {listing(taken)}, not from this study. {_ELSEWHERE}"
                )
            self.path.mkdir(parents=True, exist_ok=True)
            with manifest.open("x", encoding="utf-8", newline="\n") as file:
                file.write(_as_json(self._manifest))
        except OSError as error:
            raise DataError(
                f"Cannot use {self._shown} as a folder: {error.strerror}. Choose another."
            ) from error

    def _checkpoint(self, state: Progress) -> None:
        began, content = time.monotonic(), io.BytesIO()
        np.savez(
            content,
            format=FORMAT,
            study=self._fingerprint(),
            position=[state.keeps_values, state.blocks, state.written],
            sums=np.concatenate([part.ravel() for tally in state.tallies for part in tally]),
        )
        write_file(self.path / _CHECKPOINT, content.getvalue())
        self._due = time.monotonic() + max(1.0, 50 * (time.monotonic() - began))

    def _restore(self, plan: Plan) -> Progress:
        """Read the checkpoint. Without a sound one of this study, the run just starts again."""
        state = Progress.start(plan)
        try:
            with (self.path / _CHECKPOINT).open("rb") as file, np.load(file) as saved:
                if saved["format"] != FORMAT or saved["study"] != self._fingerprint():
                    return state
                sums, (keeps_values, blocks, written) = saved["sums"], saved["position"].tolist()
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return state
        for part in (part for tally in state.tallies for part in tally):
            part[...], sums = sums[: part.size].reshape(part.shape), sums[part.size :]
        return Progress(state.tallies, bool(keeps_values), blocks, written)

    def _append(self, state: Progress, text: str) -> None:
        """Write at the recorded end, over whatever a killed run left beyond its checkpoint."""
        try:
            (self.path / _VALUES).touch()
            with (self.path / _VALUES).open("r+b") as file:
                file.seek(state.written)
                state.written += file.write(text.encode())
        except OSError as error:
            raise DataError(
                f"Cannot write {_VALUES} in {self._shown}: {error.strerror}. "
                "Put that right and run the study again; it resumes."
            ) from error

    def _fingerprint(self) -> str:
        return _digest(json.dumps([self._manifest[key] for key in _IDENTITY]))


_IDENTITY = ("seed", "replications", "measures", "ci", "draws", "code", "design")
_NUMERICAL = ("pseudor2", "numpy")


def _manifest(plan: Plan) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas")}
    manifest = {
        "format": FORMAT,
        "name": plan.name,
        "finished": False,
        "seed": plan.seed,
        "replications": plan.replications,
        "measures": [measure.name for measure in plan.measures],
        "ci": plan.ci,
        "draws": plan.draws if plan.ci else None,
        "code": _users_code(plan),
        "versions": {"pseudor2": __version__, "python": platform.python_version(), **libraries},
        "design": plan.grid,
    }
    return json.loads(json.dumps(manifest))


def _users_code(plan: Plan) -> str | None:
    """Tell a user's functions apart, by their source and by what they give on a trial."""
    functions = [plan.generator, *(measure.function for measure in plan.measures)]
    own = [
        f for f in functions if f and not str(getattr(f, "__module__", "")).startswith("pseudor2.")
    ]
    if not own:
        return None
    marks = []
    for function in own:
        try:
            marks.append(inspect.getsource(function))
        except (OSError, TypeError):
            marks.append(getattr(function, "__qualname__", ""))
    for cell in plan.cells[:: -(-len(plan.cells) // 16)]:
        trial = replicate(replace(cell, ci=None), range(2))
        marks += [f"{value:z.6f}" for value in (*trial.measures.flat, *trial.benchmarks.flat)]
    return _digest("\n".join(marks))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _as_json(manifest: dict[str, Any]) -> str:
    """One key a line, and one cell of the design a line."""
    lines = [f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in manifest.items() if k != "design"]
    cells = ",\n".join(f"    {json.dumps(cell)}" for cell in manifest["design"])
    return "{\n" + ",\n".join([*lines, f'  "design": [\n{cells}\n  ]']) + "\n}\n"
