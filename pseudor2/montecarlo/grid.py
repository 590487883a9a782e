"""Check a design's factors, and cross them into cells."""

import itertools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core.links import LINKS
from ..core.variance import FEWEST_CLUSTERS
from ..errors import OptionError, check_count, listing, unknown
from ..families import CATEGORICAL, get_family
from .generator import parameters
from .laws import ERRORS, PREDICTORS, error_of_link
from .names import choose, rekey
from .sampling import Sampling

Factors = dict[str, Any]

MOST_CELLS = 10_000
MOST_CATEGORIES = 30
MOST_PARAMETERS = 1_000
MOST_N = 10**7
MOST_NUMBERS = 10**8  # in one replication's data

DEFAULTS: Factors = {
    "family": "binary",
    "link": "logit",
    "error": None,
    "n": 500,
    "predictors": 3,
    "correlation": 0.0,
    "predictor_law": "normal",
    "true_r2": 0.5,
    "shares": None,
    "omitted": 0,
    "irrelevant": 0,
}
EXTRAS: Factors = {
    "slopes": "alternating",
    "omitted_square": 0.0,
    "omitted_interaction": 0.0,
    "unequal_variance": 1.0,
    "nonparallel": 0.0,
    "nested": 0.0,
    "predictor_mean": 0.0,
    "dummies": 0,
    **Sampling._field_defaults,
}
"""Factors that a cell lists only if the study sets them. At these values they change no stream."""

WRONG_MODELS = (
    "omitted_square",
    "omitted_interaction",
    "unequal_variance",
    "nonparallel",
    "nested",
)

_ONLY_FOR = {"slopes": "multinomial", "nested": "multinomial", "nonparallel": "ordinal"}
_SETTINGS = ("replications", "measures", "seed", "ci", "draws", "benchmark", "generator", "tests")
_ALWAYS = ("family", "link", "n")  # the harness reads these even with a user's generator


def check_number(what: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not low <= value <= high:
        span = f" from {low:g} to {high:g}" if math.isfinite(low + high) else ""
        raise OptionError(f"{what} must be a number{span}, not {value!r}.")
    return float(value) + 0.0


def check_whole(what: str, value: Any, low: int, high: int) -> int:
    """Like `check_count`, but 1e6 is a whole number too."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e18
    return check_count(what, int(value) if whole else value, low, high)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


def _shares(value: Any) -> tuple[float, ...]:
    if not is_list(value) or not 2 <= len(value) <= MOST_CATEGORIES:
        raise OptionError(
            f"shares must list 2 to {MOST_CATEGORIES} categories' shares, lowest category first, "
            f"as in shares = [[0.9, 0.1], [0.5, 0.5]]; not {value!r}."
        )
    shares = tuple(check_number("Each of the shares", share, 1e-6, 1) for share in value)
    if len(set(shares)) == 1 and abs(sum(shares) - 1) < 0.0015:  # thirds, typed as 0.333
        return (1 / len(shares),) * len(shares)
    if abs(sum(shares) - 1) > 1e-7:
        raise OptionError(
            f"The shares {list(shares)} sum to {sum(shares):.10g}; they must sum to 1."
        )
    return shares


def _error(value: Any) -> str:
    alias = {"logit": "logistic", "probit": "normal"}.get(str(value).lower(), value)
    return choose("error", alias, ERRORS)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "family": lambda value: choose("family", value, CATEGORICAL),
    "link": lambda value: choose("link", value, LINKS),
    "error": _error,
    "n": lambda value: check_whole("n", value, 3, MOST_N),
    "predictors": lambda value: check_whole("predictors", value, 1, 200),
    "correlation": lambda value: check_number("correlation", value, -0.999, 0.999),
    "predictor_law": lambda value: choose("predictor_law", value, PREDICTORS),
    "true_r2": lambda value: check_number("true_r2", value, 0, 0.999),
    "shares": _shares,
    "categories": lambda value: check_whole("categories", value, 2, MOST_CATEGORIES),
    "omitted": lambda value: check_whole("omitted", value, 0, 200),
    "irrelevant": lambda value: check_whole("irrelevant", value, 0, 200),
    "slopes": lambda value: choose("slopes", value, ["alternating", "equal"]),
    "omitted_square": lambda value: check_number("omitted_square", value, 0, 1),
    "omitted_interaction": lambda value: check_number("omitted_interaction", value, 0, 1),
    "unequal_variance": lambda value: check_number("unequal_variance", value, 0.05, 20),
    "nonparallel": lambda value: check_number("nonparallel", value, -0.5, 0.5),
    "nested": lambda value: check_number("nested", value, 0, 0.99),
    "predictor_mean": lambda value: check_number("predictor_mean", value, -10, 10),
    "dummies": lambda value: check_whole("dummies", value, 0, 200),
    "clusters": lambda value: check_whole("clusters", value, 0, MOST_N),
    "icc": lambda value: check_number("icc", value, 0, 0.99),
    "predictor_icc": lambda value: check_number("predictor_icc", value, 0, 1),
    "informative_weights": lambda value: check_number("informative_weights", value, 1, 1000),
}
FACTORS = tuple(_CHECKS)


def levels(name: str, value: Any, own: bool = False) -> list[Any]:
    """The checked values of one factor. With `own`, it is only passed to a user's generator."""
    single = not is_list(value) or (name == "shares" and not any(map(is_list, value)))
    given = [value] if single else value
    if not 0 < len(given) <= MOST_CELLS:
        raise OptionError(f"{name} lists {len(given):,} values; give 1 to {MOST_CELLS:,}.")
    found = [_plain(name, level) if own else _CHECKS[name](level) for level in given]
    if len(set(found)) < len(found):
        twice = next(level for level in found if found.count(level) > 1)
        raise OptionError(f"{name} lists {twice!r} twice. Remove one.")
    return found


def essentials(cell: Factors) -> Factors:
    """A built-in cell's factors, without the extras that are switched off."""
    return {name: v for name, v in cell.items() if name not in EXTRAS or v != EXTRAS[name]}


def is_own(name: str, generator: Any) -> bool:
    return generator is not None and name not in (*_ALWAYS, "shares", "categories", "true_r2")


def expand(
    designs: Any, generator: Callable[..., Any] | None
) -> tuple[list[Factors], list[str], dict[int, list[str]]]:
    """The cells of one design or several, notes on the combinations that cannot exist, and the
    names under `only` for the cells that have some."""
    designs = [designs] if isinstance(designs, Mapping) else designs
    if not is_list(designs) or not len(designs) or not all(isinstance(d, Mapping) for d in designs):
        raise OptionError(
            'A study needs a design, a table of factors: {"design": {"n": [200, 1000]}} in '
            "Python, or a [design] section in a file."
        )
    designs = [rekey(design, ["only"]) for design in designs]
    takes_only = generator is not None and "only" in parameters(generator)[0]
    narrowed = [None if takes_only else design.pop("only", None) for design in designs]
    grids = [_grid(design, generator) for design in designs]
    size = sum(math.prod(map(len, grid.values())) for grid in grids)
    if size > MOST_CELLS:
        raise OptionError(
            f"The design crosses its factors into {size:,} cells, past the limit of "
            f"{MOST_CELLS:,}. List fewer values, or split the study."
        )
    extras = {name: off for name, off in EXTRAS.items() if any(name in grid for grid in grids)}
    cells: dict[tuple[Any, ...], Factors] = {}
    left_out: dict[str, None] = {}
    only: dict[tuple[Any, ...], Any] = {}
    for grid, names in zip(grids, narrowed, strict=True):
        crossed = [dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())]
        clashes = [_clash(cell, generator) for cell in crossed]
        possible = [cell for cell, clash in zip(crossed, clashes, strict=True) if not clash]
        used = {level for cell in possible for level in cell.items()}
        for cell, clash in zip(crossed, clashes, strict=True):
            if clash and not used.issuperset(cell.items()):
                raise OptionError(f"The design cannot be run: {clash}.")
            if clash:
                left_out[clash] = None
        for cell in possible:
            cell = _completed(cell, extras) if generator is None else _for_generator(cell)
            key = tuple(sorted(cell.items()))
            if names is None or (key in cells and key not in only):
                only.pop(key, None)
            else:
                only[key] = [*only.get(key, ()), *(names if is_list(names) else [names])]
            cells[key] = cell
    note = f"Combinations that no model has are left out: {'; '.join(left_out)}."
    numbered = {number: only[key] for number, key in enumerate(cells) if key in only}
    return list(cells.values()), [note] if left_out else [], numbered


def _grid(design: Mapping[str, Any], generator: Callable[..., Any] | None) -> dict[str, list[Any]]:
    known, takes_any, wanted = list(FACTORS), False, []
    if generator is not None:
        named, takes_any = parameters(generator)
        known = list(dict.fromkeys([*_ALWAYS, "categories", "true_r2", *named]))
        wanted = [name for name, p in named.items() if p.default is p.empty]
    design = rekey(design, known)
    missing = [name for name in wanted if name not in (*design, *_ALWAYS)]
    for name in design:
        if str(name).lower() in _SETTINGS:
            raise OptionError(f"{name} is not a factor. Move it to the top, above the design.")
        if not isinstance(name, str) or (name not in known and not takes_any):
            raise OptionError(unknown("factor", name, known))
    if missing:
        raise OptionError(f"The generator needs {listing(missing)}. Add that to the design.")
    if "shares" in design and "categories" in design:
        raise OptionError("Give shares, or categories for equal shares, but not both.")
    given = {name: DEFAULTS[name] for name in _ALWAYS} | dict(design)
    order = [*(name for name in FACTORS if name in given), *(n for n in given if n not in FACTORS)]
    return {name: levels(name, given[name], is_own(name, generator)) for name in order}


def _plain(name: str, value: Any) -> Any:
    if is_list(value):
        return tuple(_plain(name, part) for part in value)
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float) or value != value:
        raise OptionError(f"The values of {name} must be numbers, text or lists, not {value!r}.")
    return value


def _categories(cell: Factors) -> int:
    default = 2 if cell["family"] == "binary" else 3
    return len(cell["shares"]) if cell.get("shares") else cell.get("categories", default)


def _clash(cell: Factors, generator: Any) -> str | None:
    """Why no model has this combination of factors, if none does."""
    family, J = cell["family"], _categories(cell)
    if (family == "binary") != (J == 2):
        wanted = "2" if family == "binary" else "3 or more"
        return f"the {family} family needs the shares of {wanted} categories, not {J}"
    if family == "multinomial" and cell["link"] != "logit":
        return f"the multinomial family has only the logit link, not {cell['link']}"
    if family == "multinomial" and not generator and cell.get("error", "logistic") != "logistic":
        return f"a multinomial equation's error is logistic, not {cell['error']}"
    return None if generator else _extras_clash(DEFAULTS | essentials(cell))


def _extras_clash(cell: Factors) -> str | None:
    for name, family in _ONLY_FOR.items():
        if name in cell and cell["family"] != family:
            return f"{name} = {spell(cell[name])} needs the {family} family"
    for name in ("icc", "predictor_icc"):
        if name in cell and "clusters" not in cell:
            return f"{name} = {spell(cell[name])} needs clusters"
    if "dummies" in cell and (cell["dummies"] > cell["irrelevant"] or cell["omitted"]):
        return "dummies needs as many irrelevant regressors, and no omitted ones"
    if "omitted_square" in cell and cell["predictor_law"] == "binary":
        return "a binary predictor has no square to omit"
    if "omitted_interaction" in cell and cell["predictors"] < 2:
        return "omitted_interaction needs two predictors"
    if cell.get("omitted_square", 0) + cell.get("omitted_interaction", 0) > 1:
        return "omitted_square and omitted_interaction are shares, so their sum cannot pass 1"
    return None


def _for_generator(cell: Factors) -> Factors:
    return cell if "shares" in cell else cell | {"categories": _categories(cell)}


def _completed(given: Factors, extras: Factors) -> Factors:
    """Fill in the defaults, and check what depends on several factors."""
    J = _categories(given)
    cell: Factors = {name: given.get(name, off) for name, off in (DEFAULTS | extras).items()}
    cell["shares"] = cell["shares"] or (1 / J,) * J
    cell["error"] = cell["error"] or error_of_link(cell["family"], cell["link"])
    if cell["error"] is None:
        raise OptionError(
            f"The error of the {cell['link']} link has no variance, so there is no true R². "
            f"Set error to one of {listing(ERRORS)}."
        )
    n, fitted = cell["n"], cell["predictors"] + cell["irrelevant"]
    columns = fitted + cell["omitted"]
    family = get_family(cell["family"], cell["link"], J)
    k = family.n_params(fitted + family.has_intercept)
    check_size(n, columns, J, k)
    if cell.get("clusters") and not FEWEST_CLUSTERS <= cell["clusters"] <= n:
        raise OptionError(
            f"clusters counts the clusters: {FEWEST_CLUSTERS} to n = {n:,}, or 0 for independent "
            f"rows; not {cell['clusters']:,}."
        )
    rho = PREDICTORS[cell["predictor_law"]].normal_correlation(cell["correlation"])
    if 1 + (columns - 1) * rho < 1e-6 or rho <= -1:
        raise OptionError(
            f"{columns} {cell['predictor_law']} regressors cannot all have the correlation "
            f"{cell['correlation']:g}. Use one nearer to 0."
        )
    return cell


def check_size(n: int, columns: int, categories: int, k: int) -> None:
    """Refuse a replication that is too large, or has too few rows for its `k` parameters."""
    if k > MOST_PARAMETERS:
        raise OptionError(
            f"A model has {k:,} parameters, past the limit of {MOST_PARAMETERS:,}. "
            "Use fewer predictors or categories."
        )
    if n <= k:
        raise OptionError(f"n = {n} is too few rows for {k} parameters. Raise n, or fit fewer.")
    if n > MOST_N or n * (columns + categories) > MOST_NUMBERS:
        raise OptionError(
            f"n = {n:,} with {columns} regressors and {categories} categories is past the limit of "
            f"{MOST_N:,} rows or {MOST_NUMBERS:,} numbers in one replication. Use fewer rows."
        )


def spell(value: Any, digits: int = 3) -> str:
    """A factor's value as text; shares read 0.9/0.1."""
    if isinstance(value, tuple):
        return "/".join(spell(part, digits) for part in value)
    return f"{value:.{digits}g}" if isinstance(value, float) and abs(value) < 1 else str(value)
