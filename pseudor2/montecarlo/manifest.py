"""The manifest: which study a folder holds, and what made it."""

import hashlib
import inspect
import json
import platform
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from .. import __version__
from .plan import Plan
from .replicate import replicate

Manifest = dict[str, Any]

FORMAT = 2
"""Of the manifest and the checkpoint. Every earlier format is still read."""

# A key that only some studies have is left out of the others' manifests, so theirs still match.
_IDENTITY = (
    *("seed", "replications", "measures", "ci", "draws", "code", "design"),
    *("fit", "tests", "alpha", "only"),
)
_NUMERICAL = ("pseudor2", "numpy")
_TYPES = {
    "format": int,
    "seed": int,
    "finished": bool,
    "versions": dict,
    "measures": list,
    "design": list,
}


def describe(plan: Plan) -> Manifest:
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
        **_users_code(plan),
        **({} if plan.fit is None else {"fit": plan.fit.digest()}),
        **({"tests": [t.name for t in plan.tests], "alpha": plan.alpha} if plan.tests else {}),
        **({"only": plan.only} if plan.only else {}),
        "versions": {"pseudor2": __version__, "python": platform.python_version(), **libraries},
        "design": plan.grid,
    }
    return json.loads(json.dumps(manifest))


def is_sound(found: Any) -> bool:
    typed = isinstance(found, dict) and all(type(found.get(k)) is t for k, t in _TYPES.items())
    return typed and found["seed"] >= 0 and found["format"] >= 1


def differences(found: Manifest, wanted: Manifest) -> list[str]:
    """The keys in which two manifests describe different studies."""
    upgraded = upgrades(found, wanted)
    by_source = "numpy" in upgraded or (bool(upgraded) and "source" in found)
    if by_source and found.get("code") and wanted["code"]:  # its trial may now give other numbers
        same = found.get("source", wanted["source"]) == wanted["source"]
        found = found | {"code": wanted["code"] if same else None}
    return [key for key in _IDENTITY if found.get(key) != wanted.get(key)]


def upgrades(found: Manifest, wanted: Manifest) -> dict[str, Any]:
    """The stored version of each library that decides the numbers, and has changed since."""
    was, now = found["versions"], wanted["versions"]
    return {name: was.get(name) for name in _NUMERICAL if was.get(name) != now[name]}


def fingerprint(manifest: Manifest) -> str:
    """What ties a checkpoint to its manifest."""
    return _digest(json.dumps([manifest[key] for key in _IDENTITY if key in manifest]))


def as_json(manifest: Manifest) -> str:
    """One key a line, and one cell of the design a line."""
    lines = [f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in manifest.items() if k != "design"]
    cells = ",\n".join(f"    {json.dumps(cell)}" for cell in manifest["design"])
    return "{\n" + ",\n".join([*lines, f'  "design": [\n{cells}\n  ]']) + "\n}\n"


def _users_code(plan: Plan) -> Manifest:
    """Tell a user's functions apart, by their source and by what they give on a trial."""
    functions = [plan.generator, *(measure.function for measure in plan.measures)]
    functions += [test.function for subject in plan.tests for test in subject.registered]
    own = [function for function in functions if function and not _is_ours(function)]
    if not own:
        return {"code": None}
    marks = []
    for function in own:
        try:
            marks.append(inspect.getsource(function))
        except (OSError, TypeError):
            marks.append(getattr(function, "__qualname__", ""))
    source = _digest("\n".join(marks))
    for cell in plan.cells[:: -(-len(plan.cells) // 16)]:
        trial = replicate(replace(cell, ci=None), range(2))
        benchmarks = trial.benchmarks[:, :3]  # those of format 1, whose digests must still match
        marks += [f"{value:z.6f}" for value in (*trial.measures.flat, *benchmarks.flat)]
        marks += [f"{value:z.6f}" for values in trial.tests.values() for value in values]
    return {"code": _digest("\n".join(marks)), "source": source}


def _is_ours(function: Any) -> bool:
    function = getattr(function, "func", function)  # behind a partial
    return str(getattr(function, "__module__", "")).startswith("pseudor2.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
