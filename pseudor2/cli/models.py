"""The options that describe a model, for every command that fits one to a data file."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click
from click import option

from .designs import design_columns, design_options, design_settings
from .families import family_options, given_of, takers
from .imputations import imputed_copies
from .options import FILE, file_options, list_option, load, option_group, read_list, read_pairs
from .plugins import plugin_option

if TYPE_CHECKING:
    import pandas as pd

    from ..models.fitting import Model

_COLUMNS = ("weights", "offset", "cluster")
_ONLY_FOR = {  # where formulas differ in family, these options go to the models that take them
    "link": ("binary", "ordinal", "continuation_ratio"),
    "categories": ("ordinal", "adjacent_category", "continuation_ratio"),
    "base": ("multinomial",),
    "penalty": ("binary", "ordinal", "adjacent_category", "continuation_ratio", "multinomial"),
}


def _constants(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, Any]:
    return {
        name: click.FLOAT(text, param, ctx) for name, text in read_pairs(ctx, param, values).items()
    }


def _categories(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> Any:
    return list(values) if len(values) > 1 else read_list(ctx, param, values)


model_options = option_group(
    list_option(
        "--family",
        "NAME",
        "binary (default), ordinal, multinomial, adjacent_category, continuation_ratio, "
        "conditional, linear, tobit, poisson, negative_binomial or weibull. One for all formulas, "
        "or one each.",
    ),
    list_option(
        "--link", "NAME", "logit (default), probit, cloglog, loglog, cauchit or log. One or each."
    ),
    option(
        "--categories",
        multiple=True,
        callback=_categories,
        metavar="A,B,...",
        help="The outcome's categories, lowest first. Repeat the option if they hold commas.",
    ),
    option("--base", metavar="CATEGORY", help="The category that the others are set against."),
    option("--weights", metavar="COLUMN", help="The weight of each row."),
    option(
        "--weight-type", type=click.Choice(["frequency", "sampling"]), help="What weights mean."
    ),
    option("--offset", metavar="COLUMN", help="Added to the linear predictor."),
    list_option("--absorb", "COLUMN,...", "Factors to fit without reporting their levels."),
    family_options,
    option("--robust", is_flag=True, help="Robust standard errors."),
    option("--cluster", metavar="COLUMN", help="Cluster errors, tests and intervals."),
    option("--firth", is_flag=True, help="Firth's penalised fit, finite under separation."),
    option(
        "--define",
        "context",
        multiple=True,
        callback=_constants,
        metavar="NAME=NUMBER",
        help="A constant for the formulas.",
    ),
    option(
        "--imputation",
        metavar="COLUMN",
        help="Numbers the imputed data sets that the file stacks; their fits are pooled.",
    ),
    design_options,
    plugin_option,
    file_options,
)
"""What `fit_models` reads; collect them with ``**given``."""


@cache
def _load_library() -> None:
    """Import what every fit needs, and keep the garbage collector off it.

    Modules live until the process ends. Searching them for garbage, as they load and again on
    the way out, would take a third of a small command's time.
    """
    gc.disable()
    try:
        import_module("..models.fitting", __package__)
        gc.freeze()
    finally:
        gc.enable()


def fit_models(
    data: str, formulas: Sequence[str], given: dict[str, Any], also: Sequence[str] = ()
) -> tuple[list[Model], list[str]]:
    """Read the file `data` and fit each formula to it, as the `model_options` in `given` ask.

    `also` names further columns that the command needs. The notes that come back with the models
    say how many rows they share.
    """
    if given["weight_type"] and not given["weights"]:
        raise click.UsageError("--weight-type needs --weights COLUMN.")
    _load_library()
    settings = _settings(formulas, given)
    named = [given[name] for name in (*_COLUMNS, "imputation")]
    named += [*given_of("columns", given).values(), *(given["absorb"] or ())]
    frame = load(
        data,
        [*formulas, *given_of("formulas", given).values()],
        [*named, *also],
        {name: given[name] for name in FILE},
        partial(design_columns, given),
    )
    design = design_settings(given, list(frame.columns))
    settings = [own | design for own in settings]
    optional = [
        name for name in (*also, *design_columns(given, list(frame.columns))) if name not in named
    ]
    if given["imputation"] is None:
        return _fit_together(formulas, frame, settings, optional)
    from ..inference.pooling import pool

    copies = imputed_copies(frame, given["imputation"])
    each = [_fit_together(formulas, copy, settings, optional) for copy in copies]
    return [pool(fits) for fits in zip(*(models for models, _ in each), strict=True)], each[0][1]


def _settings(formulas: Sequence[str], given: dict[str, Any]) -> list[dict[str, Any]]:
    """The arguments of `pr.fit` for each formula."""
    each = {"family": given["family"] or ["binary"], "link": given["link"] or [None]}
    for name, values in each.items():
        if len(values) not in (1, len(formulas)):
            raise click.UsageError(f"Give one --{name} for all formulas, or one for each.")
    shared = {k: given[k] for k in (*_COLUMNS, "categories", "base", "weight_type", "context")}
    shared |= (special := given_of("options", given))
    shared["absorb"] = given["absorb"] or ()
    shared["cov_type"] = "robust" if given["robust"] else "classical"
    shared["penalty"] = "firth" if given["firth"] else None
    settings = [
        {**shared, **{name: values[place % len(values)] for name, values in each.items()}}
        for place in range(len(formulas))
    ]
    for name in {*_ONLY_FOR, *special}:
        families = {*_ONLY_FOR.get(name, ()), *takers(name)}
        if families & set(each["family"]):
            for own in settings:
                own[name] = own[name] if own["family"] in families else None
    return settings


def _fit_together(
    formulas: Sequence[str],
    frame: pd.DataFrame,
    settings: Sequence[dict[str, Any]],
    optional: Sequence[str],
) -> tuple[list[Model], list[str]]:
    """Fit all formulas to the rows that each of them can use, and say how many those are."""
    import numpy as np

    import pseudor2 as pr

    from ..models.formula import complete_rows
    from ..models.subpopulation import noting, subpopulation

    if len(formulas) == 1:
        return [pr.fit(formulas[0], frame, **settings[0])], []
    # The other rows are masked and not dropped, since they still count in a survey's design.
    where = settings[0]["where"]
    within = subpopulation(frame, where)
    n_rows = len(frame) if within is None else int(within.sum())
    common = complete_rows(frame, frame.columns.drop(optional))
    common &= True if within is None else within
    while True:  # again only if a transformation has no value in some rows
        shared: dict[str, Any] = {"where": common}
        each = zip(formulas, settings, strict=True)
        models = [pr.fit(f, frame, **own | shared) for f, own in each]
        rows = [np.bincount(model.source.positions, minlength=len(frame)) > 0 for model in models]
        common = np.all(rows, axis=0)
        if (rows == common).all():
            break
    which = "all of them can use" if settings[0]["absorb"] else "are complete for all"
    note = f"All models use the {common.sum():,} of {n_rows:,} rows that {which}."
    return [noting(model, where, within) for model in models], [
        note
    ] if common.sum() < n_rows else []
