"""A study's output folder: whose it is, what an earlier run left, and the final files."""

import csv
import json
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.runner import root_seed
from ..errors import DataError, OptionError, Pseudor2Warning, listing, warn
from ..tables import safe_csv, write_file
from . import checkpoint, frames, manifest
from .checkpoint import Progress
from .figures import FIGURES, FORMATS, figures
from .grid import essentials
from .manifest import FORMAT, Manifest
from .plan import Plan
from .power import POWER, power_figure
from .replicate import BENCHMARKS
from .report import report
from .study import Study
from .tally import Finished

_MANIFEST, _CHECKPOINT, _VALUES = "manifest.json", "checkpoint.npz", "replications.csv"
_TABLES = (
    "rejections.csv",
    "levels.csv",
    "results.csv",
    "ranking.csv",
    "regression.csv",
    "claims.csv",
    *(f"against-{name}.csv" for name in BENCHMARKS),
)
_IMAGES = [f"{name}.{kind}" for name in (*FIGURES, POWER) for kind in FORMATS]
_OURS = (_MANIFEST, _CHECKPOINT, _VALUES, "report.md", *_TABLES, *_IMAGES)
_ELSEWHERE = "Nothing was changed. Choose another folder, or delete this one."


class Folder:
    """A folder belongs to the first study that writes its manifest there.

    Attributes
    ----------
    upgraded
        Whether the run that is here was made by other versions than these.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise OptionError(f"out must be the path of a folder, not {path!r}.")
        self.path, self.shown = Path(path).expanduser(), repr(os.fspath(path))
        self.upgraded = False
        self._found = self._read_manifest()
        self._manifest: Manifest = {}
        self._columns: list[str] = []
        self._due = 0.0

    def adapt(self, plan: Plan) -> Plan:
        """The plan under the stored run's seed if it has none, and as "all" the measures and a
        bundled design were then."""
        if plan.seed is None:
            plan = replace(plan, seed=self._found["seed"] if self._found else root_seed(None))
        names, known = self._found.get("measures", []), {m.name: m for m in plan.measures}
        if plan.all_measures and names and all(str(name) in known for name in names):
            plan = replace(plan, measures=[known[name] for name in names])
        if not plan.bundled or self._found.get("name") != plan.name:
            return plan
        bundled = {json.dumps(essentials(cell)): essentials(cell) for cell in plan.grid}
        stored = [bundled.get(json.dumps(cell)) for cell in self._found["design"]]
        if not all(stored) or not 0 < len(stored) < len(plan.grid):
            return plan
        note = "The bundled study has gained cells since this run. Use a new folder to run them."
        return replace(plan, grid=list(filter(None, stored)), notes=[*plan.notes, note])

    def claim(self, plan: Plan, keep_values: bool) -> Progress:
        """Take the folder for this study, and return what an earlier run of it left."""
        self._manifest = manifest.describe(plan)
        if not self._found:
            self._create()
            return Progress.start(plan, keep_values)
        differs = manifest.differences(self._found, self._manifest)
        if differs:
            raise DataError(
                f"{self.shown} holds another study, {self._found.get('name')!r}, which differs in "
                f"{listing(differs)}. {_ELSEWHERE}"
            )
        self.upgraded = bool(self._upgrades) or self._found["format"] < FORMAT
        state = self._restore(plan)
        if keep_values and not state.keeps_values:
            if self._upgrades and self._found["finished"] and state.blocks:
                raise DataError(
                    f"{self.shown} holds a run made with {self._upgrades} that kept no "
                    "replications, and repeating it could change its results. Leave out "
                    "save_replications to open it, or choose another folder."
                )
            return Progress.start(plan, True)
        return state

    def provenance(self) -> list[str]:
        """A note for a finished run that other versions made."""
        note = (
            f"These results were stored by a run with {self._upgrades}. replications() and data() "
            "draw again with today's versions, and may differ."
        )
        return [note] if self._upgrades else []

    def begin(self, state: Progress) -> None:
        """From here on, the run is unfinished and made by today's versions."""
        if self._found and self._found != self._manifest:
            self._checkpoint(state)
            self._write_manifest(finished=False)
        if state.written:  # go on in the columns that the file began with
            with (self.path / _VALUES).open(encoding="utf-8", errors="replace") as file:
                self._columns = next(csv.reader(file))

    def record(self, plan: Plan, state: Progress, block: Finished) -> None:
        """Write a block's values if they are kept, and a checkpoint about once a second."""
        if state.keeps_values:
            self._columns = self._columns or frames.value_columns(plan)
            text = safe_csv(frames.spelled(frames.values(plan, block, self._columns), plan))
            self._append(state, text.partition("\n")[2] if state.written else text)
        last = block.number == len(plan.grid) - 1 and block.replications.stop == plan.replications
        if last or time.monotonic() >= self._due:
            self._checkpoint(state)

    def finish(self, study: Study, formats: Sequence[str]) -> None:
        """Write the tables, the figures and the report; then mark the run as finished."""
        if self._found.get("finished") and not os.access(self.path, os.W_OK):
            return  # an archive, which can still be read
        tables: list[Any] = [study.rejections(), study.levels()] if study.plan.tests else [[], []]
        if study.plan.measures:
            tables += [study.to_frame(), study.ranking(), study.regression(), study.claims()]
            tables += [study.to_frame(benchmark=name) for name in BENCHMARKS]
        for name, table in zip(_TABLES, tables, strict=False):
            if len(table):
                write_file(self.path / name, safe_csv(frames.spelled(table, study.plan)))
        titles = {}
        for name, title, images in (*figures(study, formats), *power_figure(study, formats)):
            titles[f"{name}.png"] = title
            for kind, image in images.items():
                write_file(self.path / f"{name}.{kind}", image)
        write_file(self.path / "report.md", report(study, titles))
        if not self._found["finished"]:
            write_file(self.path / _MANIFEST, manifest.as_json(self._found | {"finished": True}))

    @property
    def _upgrades(self) -> str:
        changed = manifest.upgrades(self._found, self._manifest)
        return " and ".join(f"{name} {version}" for name, version in changed.items())

    def _read_manifest(self) -> Manifest:
        try:
            content = (self.path / _MANIFEST).read_bytes()
            if not content:  # a run was killed as it began
                return {}
            found = json.loads(content)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError):
            found = None
        if not manifest.is_sound(found):
            raise DataError(
                f"The {_MANIFEST} in {self.shown} is damaged, or not a study's. {_ELSEWHERE}"
            )
        if found["format"] > FORMAT:
            raise DataError(
                f"{self.shown} holds a study in format {found['format']}, but this pseudor2 reads "
                f"formats up to {FORMAT}. Nothing was changed. Upgrade pseudor2."
            )
        return found

    def _write_manifest(self, finished: bool) -> None:
        self._found = self._manifest | {"finished": finished}
        write_file(self.path / _MANIFEST, manifest.as_json(self._found))

    def _create(self) -> None:
        path = self.path / _MANIFEST
        try:
            empty = path.is_file() and not path.stat().st_size
            ours = _OURS[1:] if empty else _OURS
            taken = [name for name in ours if os.path.lexists(self.path / name)]
            if taken:
                raise DataError(
                    f"{self.shown} already has {listing(taken)}, but no {_MANIFEST} of this "
                    f"study. {_ELSEWHERE}"
                )
            self.path.mkdir(parents=True, exist_ok=True)
            with path.open("w" if empty else "x", encoding="utf-8", newline="\n") as file:
                file.write(manifest.as_json(self._manifest))
        except OSError as error:
            raise DataError(
                f"Cannot use {self.shown} as a folder: {error.strerror}. Choose another."
            ) from error
        self._found = self._manifest

    def _checkpoint(self, state: Progress) -> None:
        began = time.monotonic()
        content = checkpoint.dump(state, manifest.fingerprint(self._manifest))
        write_file(self.path / _CHECKPOINT, content)
        self._due = time.monotonic() + max(1.0, 50 * (time.monotonic() - began))

    def _restore(self, plan: Plan) -> Progress:
        path, values = self.path / _CHECKPOINT, self.path / _VALUES
        state = checkpoint.load(path, plan, manifest.fingerprint(self._found))
        if state is None:
            if self._found["finished"] and self._upgrades:
                raise DataError(
                    f"The {_CHECKPOINT} in {self.shown} is damaged or missing, and repeating a run "
                    f"made with {self._upgrades} could change its results. {_ELSEWHERE}"
                )
            if path.exists():
                warn(
                    f"The {_CHECKPOINT} in {self.shown} is damaged, so the run starts again.",
                    Pseudor2Warning,
                )
            return Progress.start(plan)
        if state.keeps_values and (not values.exists() or values.stat().st_size < state.written):
            state.keeps_values, state.written = False, 0
        return state

    def _append(self, state: Progress, text: str) -> None:
        """Write at the recorded end, over whatever a killed run left beyond its checkpoint."""
        try:
            (self.path / _VALUES).touch()
            with (self.path / _VALUES).open("r+b") as file:
                file.seek(state.written)
                state.written += file.write(text.encode())
                file.truncate()
        except OSError as error:
            raise DataError(
                f"Cannot write {_VALUES} in {self.shown}: {error.strerror}. "
                "Put that right and run the study again; it resumes."
            ) from error
