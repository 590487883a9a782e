"""`extreme_bounds`: check the request, run the blocks and gather their summaries."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS
from ..core.frames import as_frame
from ..core.runner import generator
from ..errors import (
    DataError,
    ModelError,
    OptionError,
    check_choice,
    check_count,
    check_level,
    listing,
    warn,
)
from ..models.dependence import Dependence
from . import wording
from .categorical import Categorical
from .estimates import Estimates, Estimator, Run
from .fitter import Fitter, Method, Status
from .own_rows import OwnRows, fitter_for
from .pool import Pool, build
from .result import ExtremeBounds
from .space import Space
from .specifications import Specifications
from .sweep import Sweep
from .tally import digest
from .terms import read_terms
from .weighting import Weighting

FAMILIES = ("linear", "binary", "ordinal", "ols", "logit", "probit")
MOST_QUICK, MOST_SLOW = 100_000_000, 5_000_000
"""The default `max_models`, for fits from cross-products and for fits that visit the rows."""
MOST_SAMPLED = 10_000_000
MOST_KEPT = 3_000_000
"""Up to this many estimates stay in memory. Past it they are fitted again when asked for."""


def extreme_bounds(
    formula: str,
    data: Any,
    *,
    focus: str | Iterable[str] | None = None,
    candidates: Iterable[str] | None = None,
    size: int | Iterable[int] = 3,
    family: str = "linear",
    link: str | None = None,
    categories: Sequence[Any] | None = None,
    weight_by: str = "equal",
    exclusive: Iterable[Iterable[str]] | None = None,
    max_vif: float | None = None,
    cov_type: str = "classical",
    cluster: Any = None,
    level: float = 0.95,
    weights: Any = None,
    weight_type: str | None = None,
    missing: str = "common",
    sample: int | None = None,
    rng: Any = None,
    max_models: int | None = None,
    n_jobs: int = 1,
    scheduler: Any = None,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
) -> ExtremeBounds:
    """Refit a model with every choice of controls, and summarise the focus terms' estimates.

    Gives Leamer's (1985) extreme bounds and Sala-i-Martin's (1997) weighted distribution.

    Parameters
    ----------
    formula, data
        The outcome and the core terms that every specification holds, such as ``"y ~ a + b"``
        or ``"y ~ 1"``; and a pandas or polars frame.
    focus
        The terms under test; by default every candidate. A term is a column's name or a piece
        of formula, such as ``"C(region)"`` or ``"age + I(age**2)"``, and enters or leaves whole.
    candidates
        The doubtful controls; by default all other numeric columns. Focus terms serve as
        controls for each other, whether or not they are listed here too.
    size
        How many controls stand beside a focus term, or a list of such numbers.
    family, link, categories
        "linear", "binary" or "ordinal", with `link` and `categories` as in `fit`. "logit" and
        "probit" are short for a binary model with that link, and "ols" for "linear".
    weight_by
        "equal", "likelihood", or a registered measure such as "r_squared" or "mcfadden".
    exclusive
        Sets of terms of which at most one may enter a specification.
    max_vif
        Leave out an estimate whose own variance inflation factor is above this.
    cov_type, cluster
        "classical" or "robust" standard errors; or a column to cluster them by. They are
        those of `fit`, which for least squares means HC1.
    level
        Of the confidence limits, and of the verdicts. Limits are normal, or t for clusters.
    weights, weight_type
        Weights for the rows, as in `fit`.
    missing
        "common" fits every specification on the rows that are complete for all terms. "each"
        fits each on its own complete rows.
    sample, rng
        Fit a simple random sample of this many specifications, and its seed.
    max_models
        Refuse a larger run. The default is 100 million for least squares with classical errors
        on a common sample, and otherwise 5 million.
    n_jobs, scheduler, progress
        Processes (-1 for all cores), or a Dask scheduler; and whether to show a bar, by default
        only in a terminal or notebook. The results do not depend on them.
    context
        Functions and constants for the terms, beyond those that the calling code can see.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.anes96.load_pandas().data
    >>> controls = ["age", "educ", "income", "TVnews"]
    >>> bounds = extreme_bounds("vote ~ PID", data, focus="selfLR", candidates=controls,
    ...                         size=2, family="logit", weight_by="mcfadden")
    >>> bounds.n_regressions, bounds["selfLR"].verdict
    (6, 'robustly positive')
    """
    family, link = _family(family, link)
    dependence = Dependence(cov_type, cluster)
    common = check_choice("missing", missing, ("common", "each")) == "common"
    level = check_level("level", level)
    if max_vif is not None and not (isinstance(max_vif, Real) and float(max_vif) >= 1):
        raise OptionError(f"max_vif must be a number of at least 1, such as 10, not {max_vif!r}.")
    frame = as_frame(data)
    terms = read_terms(formula, frame, focus, candidates, reserved=(cluster, weights))
    space = terms.space(size, exclusive)
    pool = build(
        terms,
        frame,
        common=common,
        overlaps=terms.overlaps(space, exclusive),
        dependence=dependence,
        context=context,
        family=family,
        link=link,
        categories=categories,
        weights=weights,
        weight_type=weight_type,
    )
    problem = pool.problem
    method = Method(problem.family, Weighting.of(weight_by, problem, common), problem.variance)
    gapped = not common and bool(np.isnan(problem.sample.design.numbers).any())
    quick = not (method.needs_rows or gapped)
    drawn = _draw(space, sample, rng, max_models, MOST_QUICK if quick else MOST_SLOW)

    most_terms = max(size for size, count in space.counts.items() if count) + 1
    widest = int(np.sort(pool.widths)[-most_terms:].sum())
    fitter = _fitter(method, pool, widest, gapped)
    n_focus_columns = int(pool.widths[: terms.n_focus].sum())
    n_variables = pool.n_core + n_focus_columns
    cap = np.inf if max_vif is None else float(max_vif) * (1 + 1e-12)
    run = Run(
        Estimator(space, fitter, pool.widths, pool.n_core, n_variables, cap),
        drawn,
        _block_length(pool, widest, method, gapped),
        16 if quick and space.total > 10**6 else 1,  # a quick block alone is not worth sending
        {"n_jobs": n_jobs, "scheduler": scheduler, "progress": progress},
    )

    keep = run.total * (pool.n_core + min(n_focus_columns, widest)) <= MOST_KEPT
    summarise = partial(
        digest, n_variables=n_variables, n_terms=len(terms.pool), level=level, keep=keep
    )
    tally, kept = None, list[Estimates]()
    for part, estimates in run.map(summarise):
        tally = part if tally is None else tally + part
        kept += estimates
    assert tally is not None

    names = tuple(term.name for term in terms.pool)
    doubts = wording.doubts(tally, names, method)
    if not tally.held[Status.OK].any() and not tally.by_status[Status.OK]:
        raise ModelError(f"No specification could be estimated. {' '.join(doubts)}")
    doubts = [*wording.lost_rows(pool, common), *wording.certain_rows(pool), *doubts]
    if doubts:
        warn(" ".join(doubts))
    variables = pool.names[:n_variables]
    return ExtremeBounds(
        title=wording.title(problem),
        description=wording.describe(pool, method, run, terms.n_focus, gapped),
        notes=(
            *terms.notes,
            *problem.notes,
            *doubts,
            *wording.caveats(problem, tally, run, max_vif),
        ),
        level=level,
        n_regressions=run.total,
        n_possible=space.total,
        nobs=float(problem.sample.size[0]),
        missing=pool.missing,
        _tally=tally,
        _each=Specifications(run, kept if keep else None, variables, names, tally.log_total, level),
    )


def _family(family: str, link: str | None) -> tuple[str, str | None]:
    if check_choice("family", family, FAMILIES) not in ("logit", "probit"):
        return "linear" if family == "ols" else family, link
    if link not in (None, family):
        raise OptionError(f"family={family!r} conflicts with link={link!r}. Use family='binary'.")
    return "binary", family


def _draw(space: Space, sample: Any, rng: Any, max_models: Any, default: int) -> np.ndarray | None:
    """The ranks of a random sample, or None for the whole space, if that is small enough."""
    source = generator(rng)
    limit = default if max_models is None else check_count("max_models", max_models)
    if sample is not None and check_count("sample", sample, 1, MOST_SAMPLED) < space.total:
        return space.draw(int(sample), source)
    if sample is None and space.total > limit:
        count = f"{space.total:,}" if space.total < 10**24 else f"{Decimal(space.total):.2e}"
        raise OptionError(
            f"The model space has {count} specifications, past the limit of {limit:,}. Fit a "
            "seeded random sample with sample=100_000, rng=0, "
            "lower size, or raise max_models."
        )
    return None


def _fitter(method: Method, pool: Pool, widest: int, gapped: bool) -> Fitter | OwnRows:
    """Set the fits up, refusing a core or a sample on which none of them could be trusted."""
    sample, n_core = pool.problem.sample, pool.n_core
    pool.problem.check_categories()
    if sample.n_rows <= n_core + widest + 1:
        raise DataError(
            f"The largest specification has {n_core + widest + 1:,} coefficients, but there are "
            f"only {sample.n_rows:,} rows. Lower size, or leave out terms with many levels or "
            f"many gaps. {' '.join(wording.lost_rows(pool, not gapped))}".strip()
        )
    if gapped:
        return OwnRows(method, sample, n_core)
    sweep = Sweep.of(sample, n_core)
    if len(sweep.aliased):
        raise DataError(
            f"The core term {pool.names[sweep.aliased[0]]!r} is constant, or collinear with "
            "the terms before it, in the rows used. Take it out of the formula."
        )
    fitter = fitter_for(method, sample, sweep)
    if isinstance(fitter, Categorical) and fitter.core_is_perfect:
        raise ModelError(
            f"The core terms ({listing(pool.names[:n_core])}) separate the outcome completely, so "
            "no specification has finite estimates. Fit the formula with pr.fit to see which."
        )
    return fitter


def _block_length(pool: Pool, widest: int, method: Method, gapped: bool) -> int:
    """Specifications a block: their triangles fit the cache, and take under a second or so."""
    n_columns = pool.n_core + widest + max(method.family.n_ancillary, 1)
    length = 2 * CACHE_FLOATS // (n_columns * widest)
    if method.needs_rows or gapped:
        by_rows = 4 * 10**7 // (pool.problem.sample.n_rows * n_columns)
        length = min(by_rows, 4 * CACHE_FLOATS // n_columns**2)
    return max(length, 16 if method.needs_rows else 256)
