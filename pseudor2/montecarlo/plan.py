"""A study's settings, all checked before any work starts."""

import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..adapters.registry import Given, as_model
from ..core.runner import root_seed
from ..core.variance import FEWEST_CLUSTERS
from ..errors import OptionError, check_count, check_level, listing, unknown
from ..inference.intervals import target
from ..inference.lineup import with_data
from ..measures.registry import MEASURES, Measure, select_measures
from .cell import Cell, family_of, has_limit
from .claims import Claim, read_claims
from .files import is_bundled, read_study
from .fitted import Fitted
from .generator import get_generator
from .grid import FACTORS, Factors, check_number, check_size, check_whole, expand, is_list, levels
from .names import choose, rekey, respell
from .replicate import BENCHMARKS
from .subjects import Subject, select_subjects
from .tally import Block

FORMAT = 1
CLASSIC = (
    "mckelvey_zavoina",
    "mcfadden",
    "mcfadden_adj",
    "cox_snell",
    "nagelkerke",
    "aldrich_nelson",
    "veall_zimmermann",
    "efron",
    "tjur",
)
_FOR_A_FIT = (CLASSIC[0], "mckelvey_zavoina_adj", *CLASSIC[1:])
MOST_ROWS = 10**12  # drawn in a whole study: days of one core

_TEXTS = ("name", "title", "description", "choices")
_KEYS = (
    *_TEXTS,
    *("format", "replications", "seed", "measures", "benchmark", "ci", "draws", "design", "claims"),
    *("generator", "tests", "alpha"),
)
_RESULT_COLUMNS = {
    *("cell", "measure", "equation", "benchmark", "mean", "sd", "target", "bias", "rmse", "limit"),
    *("coverage", "width", "note", "status", "replication", "value"),
}
_REJECTION_COLUMNS = {"test", "term", "rate", "rate_se", "null", "level", "verdict"}


@dataclass(frozen=True, eq=False)
class Plan:
    """A checked study. `seed` is None until the user, the file or the run has chosen one.

    `only` names the measures and tests of those cells, by number, that do not run them all.
    """

    name: str
    title: str
    description: str
    choices: str
    grid: list[Factors]
    notes: list[str]
    measures: list[Measure]
    replications: int
    seed: int | None
    benchmark: str | None
    ci: float | None
    draws: int
    generator: Callable[..., Any] | None
    bundled: bool
    claims: tuple[Claim, ...] = ()
    fit: Fitted | None = None
    precision: float = 0.05
    all_measures: bool = False
    tests: list[Subject] = field(default_factory=list)
    alpha: float = 0.05
    only: dict[int, list[str]] = field(default_factory=dict)

    @cached_property
    def cells(self) -> list[Cell]:
        settings = self.replications, self.seed or 0, self.ci, self.draws, self.generator
        cells = []
        for number, factors in enumerate(self.grid):
            kinds, only = family_of(factors, self.fit).kinds, self.only.get(number)
            measures, tests = (_suited(each, kinds, only) for each in (self.measures, self.tests))
            targets = tuple(map(target, measures))
            cells.append(Cell(factors, measures, *settings, self.fit, targets, tests, self.alpha))
        return cells

    @cached_property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(name for cell in self.grid for name in cell))

    @property
    def builtin(self) -> bool:
        """Whether the data come from the built-in latent model."""
        return self.generator is None and self.fit is None

    def levels(self, factor: str) -> list[Any]:
        return list(dict.fromkeys(cell[factor] for cell in self.grid if factor in cell))

    @cached_property
    def varying(self) -> list[str]:
        """The factors that tell the cells apart."""
        names = [name for name in self.factors if len(self.levels(name)) > 1]
        pairs = {(cell["link"], cell.get("error")) for cell in self.grid}
        if "error" in names and len(pairs) == len(self.levels("link")):
            names.remove("error")
        return names

    def blocks(self, keep_values: bool = False) -> Iterator[Block]:
        for number, cell in enumerate(self.cells):
            for replications in cell.blocks():
                yield Block(number, cell, replications, keep_values)


def _suited(subjects: list[Any], kinds: Iterable[str], only: list[str] | None) -> tuple[Any, ...]:
    return tuple(s for s in subjects if s.applies(kinds) and (only is None or s.name in only))


def make_plan(study: Any, *, rng: Any, generator: Any, **overrides: Any) -> Plan:
    """Read and check a study. An override that is not None replaces the study's own setting."""
    other_measures = overrides.get("measures") is not None
    tested = overrides.get("tests") is not None
    changed = other_measures or tested or generator
    bundled = isinstance(study, str) and is_bundled(study) and not changed
    if isinstance(study, str | os.PathLike):
        study = read_study(study)
    own = {name: overrides.pop(name, None) for name in ("n", "icc", "precision")}
    fit = None if isinstance(study, Mapping) else _as_fitted(study, generator, tested)
    if fit is not None:
        study = {"name": "fit", "title": "Monte Carlo study of a fit", "ci": 0.95}
    elif misplaced := [name for name, value in own.items() if value is not None]:
        raise OptionError(
            f"{misplaced[0]} is for the study of a fit. In a design, n and icc are factors."
        )
    given = [*rekey(study, [*_KEYS, *FACTORS]).items(), *overrides.items()]
    spec = {key: value for key, value in given if value is not None}
    _check_keys(spec)
    generator = get_generator(spec.get("generator") if generator is None else generator)
    if fit is None:
        grid, notes, only = expand(spec.get("design"), generator)
    else:
        grid, notes, only = _sizes(fit, own["n"], own["icc"]), [], {}
    kinds = {family_of(cell, fit).kinds for cell in grid}
    tests = select_subjects(spec["tests"], kinds) if "tests" in spec else []
    taken = _RESULT_COLUMNS | _REJECTION_COLUMNS if tests else _RESULT_COLUMNS
    for factor in taken.intersection(name for cell in grid for name in cell):
        raise OptionError(f"The results have a column named {factor!r}. Rename that factor.")
    seed = check_count("seed", spec["seed"], 0) if "seed" in spec else None
    name, benchmark = spec.get("name", "study"), spec.get("benchmark")
    measures = _measures(spec.get("measures"), grid, fit, bool(tests))
    # Replaced lists may lack a name that the design's `only` holds.
    known = [*MEASURES, *(t.name for t in select_subjects("all", kinds))] if only else []
    known = known if other_measures or tested else [each.name for each in (*measures, *tests)]  # type: ignore[attr-defined]
    plan = Plan(
        name=name,
        title=spec.get("title") or ("Monte Carlo study" if name == "study" else name),
        description=spec.get("description", ""),
        choices=spec.get("choices", ""),
        grid=grid,
        notes=notes,
        measures=measures,
        replications=check_whole("replications", spec.get("replications", 1000), 1, 10**9),
        seed=seed if rng is None else root_seed(rng),
        benchmark=None if benchmark is None else choose("benchmark", benchmark, BENCHMARKS),
        ci=check_level("ci", spec["ci"]) if "ci" in spec else None,
        draws=_draws(spec.get("draws"), fit),
        generator=generator,
        bundled=bundled,
        fit=fit,
        all_measures=str(spec.get("measures")).lower() == "all",
        tests=tests,
        alpha=check_level("alpha", spec.get("alpha", 0.05)),
        only={cell: [choose("name in only", n, known) for n in own] for cell, own in only.items()},
    )
    if plan.ci and not measures and fit is None and not other_measures:
        raise OptionError("ci is the level of the measures' intervals. Name some measures.")
    if "alpha" in spec and not tests:
        raise OptionError("alpha is the level of the study's tests. Name some, or leave it out.")
    if own["precision"] is not None:
        plan = replace(plan, precision=check_number("precision", own["precision"], 1e-4, 1))
    rows = plan.replications * sum(cell["n"] for cell in grid)
    if rows > MOST_ROWS:
        raise OptionError(
            f"The study would draw {rows:.2g} rows (replications × n, over {len(grid):,} cells), "
            f"past the limit of {MOST_ROWS:.0g}. Use fewer replications, or split the study."
        )
    claims = read_claims(spec.get("claims", []), plan, MEASURES if other_measures else None)
    kept = tuple(c for c in claims if c.names <= {measure.name for measure in plan.measures})
    if len(kept) < len(claims):
        notes.append(f"Claims not tested, for want of their measures: {len(claims) - len(kept)}.")
    return replace(plan, claims=kept)


def _as_fitted(model: Any, generator: Any, tested: bool) -> Fitted:
    if with_data(model):
        model = as_model(model[0], Given(*model[1:]))
    if model is None or is_list(model) or isinstance(model, numbers.Number):
        raise OptionError(
            "A study is a dict, a TOML file's path, a bundled name or a fitted model, not "
            f"{type(model).__name__}."
        )
    if generator is not None:
        raise OptionError("A fit is itself the source of the data. Leave out generator.")
    return Fitted.of(as_model(model), tested)


def _sizes(fit: Fitted, sizes: Any, icc: Any) -> list[Factors]:
    """The cells of a fit's study: its own size, and then any others."""
    family, rows = fit.family, fit.rows
    shared = {"family": family.name, "link": family.link.name, "categories": family.n_categories}
    if fit.units is not None:
        shared["icc"] = fit.icc() if icc is None else check_number("icc", icc, 0, 0.99)
    elif icc is not None:
        raise OptionError("icc needs a fit with clusters. Refit with cluster=, or leave it out.")
    sizes = dict.fromkeys([fit.n, *([] if sizes is None else levels("n", sizes))])
    for n in sizes:
        check_size(n, rows.X.shape[1], family.n_categories, np.size(rows.start))  # type: ignore[arg-type]
        if fit.units is not None and fit.n_clusters(n) < FEWEST_CLUSTERS:
            raise OptionError(
                f"n = {n} is under {FEWEST_CLUSTERS} of the fit's clusters. Raise it."
            )
    return [shared | {"n": n} for n in sizes]


def _draws(value: Any, fit: Fitted | None) -> int:
    """A fit's study bootstraps on request, or where a penalty leaves no closed form."""
    if value is None:
        return 0 if fit is not None and fit.penalty is None else 200
    return check_whole("draws", value, 100, 100_000)


def _check_keys(spec: dict[str, Any]) -> None:
    if spec.get("format", FORMAT) != FORMAT:
        raise OptionError(
            f"The study has format {spec['format']!r}, but this pseudor2 reads format {FORMAT}. "
            "Upgrade pseudor2."
        )
    for key, value in spec.items():
        if key in FACTORS:
            raise OptionError(f"{key} is a factor. Move it into the design.")
        if key not in _KEYS:
            raise OptionError(unknown("study key", key, _KEYS))
        if key in _TEXTS and not isinstance(value, str):
            raise OptionError(f"{key} must be text, not {value!r}.")


def _measures(names: Any, grid: list[Factors], fit: Fitted | None, tested: bool) -> list[Measure]:
    """A design with tests has only the measures that it names."""
    if tested and ((names is None and fit is None) or (is_list(names) and not len(names))):
        return []
    families = {cell["family"]: family_of(cell, fit).kinds for cell in grid}
    kinds = {kind for own in families.values() for kind in own}
    default: Iterable[str] = CLASSIC
    if fit is not None:
        default = [name for name in _FOR_A_FIT if fit.lacks.isdisjoint(MEASURES[name].needs)]
    if names is not None and not (isinstance(names, str) or is_list(names)):
        raise OptionError(f"measures must list the names of measures, not {names!r}.")
    if isinstance(names, str):
        names = respell(names, ["all", *MEASURES])
    elif names is not None:
        names = [respell(name, MEASURES) for name in names]
    measures = select_measures(default if names is None else names, kinds)
    if isinstance(names, str) and names == "all":  # tests and criteria estimate no R²
        measures = [m for m in measures if has_limit(m)]
    for measure in measures:
        if names is not None and not measure.applies(kinds):
            raise OptionError(
                f"The measure {measure.name!r} is for {listing(measure.families)} models, and the "
                "design has none. Remove it."
            )
    for family in sorted(families):
        if not tested and not any(measure.applies(families[family]) for measure in measures):
            raise OptionError(f"measures lists none that applies to the {family} family. Add one.")
    return [measure for measure in measures if measure.applies(kinds)]
