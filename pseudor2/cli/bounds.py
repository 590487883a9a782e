"""`pseudor2 bounds`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from .options import (
    check_targets,
    emit,
    file_options,
    output_options,
    read_named,
    save_plot,
    split_list,
)

if TYPE_CHECKING:
    from ..robustness import ExtremeBounds


def _terms(values: tuple[str, ...]) -> list[str]:
    """Split at the commas that stand outside brackets and backticks."""
    terms: list[str] = []
    for value in values:
        pending: list[str] = []
        for piece in value.split(","):
            pending.append(piece)
            term = ",".join(pending)
            if (
                sum(map(term.count, "([")) <= sum(map(term.count, ")]"))
                and term.count("`") % 2 == 0
            ):
                terms.append(term)
                pending = []
        terms.append(",".join(pending))
    return [term.strip() for term in terms if term.strip()]


def _sizes(context: Any, option: Any, values: tuple[str, ...]) -> list[int]:
    spans = [re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", part) for part in split_list(values)]
    if not all(spans):
        raise click.BadParameter("give a number such as 3, a list such as 1,3, or a range: 0-3.")
    return [k for span in spans if span for k in range(int(span[1]), int(span[2] or span[1]) + 1)]


@click.command()
@click.argument("data")
@click.argument("formula")
@click.option("--focus", multiple=True, metavar="TERMS", help="The terms under test: x,z.")
@click.option(
    "--candidates",
    multiple=True,
    metavar="TERMS",
    help="The controls to try; by default all other numeric columns.",
)
@click.option(
    "--size",
    multiple=True,
    default=["3"],
    callback=_sizes,
    metavar="N",
    help="Controls beside a focus term: 3 (the default), 1,3 or 0-3.",
)
@click.option(
    "--family", default="linear", help="linear (the default), logit, probit, binary or ordinal."
)
@click.option("--link", help="For binary and ordinal models; logit by default.")
@click.option("--categories", metavar="LIST", help="The outcome's categories, lowest first.")
@click.option(
    "--weight-by",
    default="equal",
    help="equal (the default), likelihood, or a measure: r_squared, mcfadden...",
)
@click.option(
    "--exclusive",
    multiple=True,
    metavar="TERMS",
    help="Terms of which at most one enters. Repeat for each set.",
)
@click.option("--max-vif", type=float, help="Leave out estimates with a higher VIF.")
@click.option(
    "--cov-type",
    type=click.Choice(["classical", "robust"]),
    default="classical",
    help="The standard errors.",
)
@click.option("--cluster", metavar="COLUMN", help="Cluster the standard errors.")
@click.option("--level", type=float, default=0.95, help="The confidence level; 0.95 by default.")
@click.option("--weights", metavar="COLUMN", help="Weights for the rows.")
@click.option("--weight-type", type=click.Choice(["frequency", "sampling"]), help="What they are.")
@click.option("--own-rows", is_flag=True, help="Fit each specification on its own complete rows.")
@click.option("--sample", type=int, help="Fit a random sample of this many specifications.")
@click.option("--seed", type=int, default=0, help="The seed of that sample; 0 by default.")
@click.option("--max-models", type=int, help="Raise the limit on the size of the model space.")
@click.option("--jobs", type=int, default=1, help="Processes; -1 for all cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster.")
@click.option(
    "--progress/--no-progress", default=None, help="Show a bar; by default in a terminal."
)
@click.option(
    "--specifications",
    metavar="FILE",
    help="Save every specification's estimates as .csv.",
)
@click.option(
    "--plot",
    metavar="FILE",
    help="Save the distributions as .png .pdf or .svg.",
)
@click.option(
    "--curve",
    metavar="FILE",
    help="Save the first focus term's specification curve.",
)
@output_options
@file_options
def bounds(data: str, formula: str, **options: Any) -> None:
    """Test whether a finding survives other choices of controls.

    FORMULA holds the outcome and the terms that stay in every specification:

    \b
    pseudor2 bounds data.csv "y ~ a + b" --focus x --candidates c,d,e,f --size 2
    """
    from ..models.parsing import parse
    from ..robustness import extreme_bounds
    from ..robustness.terms import read_term

    def take(names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names.split()}

    model = take("size family link weight_by max_vif cov_type cluster level weights weight_type")
    model |= take("sample max_models scheduler progress")
    model |= {
        "focus": _terms(options.pop("focus")) or None,
        "candidates": _terms(options.pop("candidates")) or None,
        "exclusive": [_terms((names,)) for names in options.pop("exclusive")],
        "categories": split_list(options.pop("categories")) or None,
        "missing": "each" if options.pop("own_rows") else "common",
        "rng": options.pop("seed"),
        "n_jobs": options.pop("jobs"),
    }
    output, files = take("format out digits"), take("specifications plot curve")
    check_targets(data, out=output["out"], **files)

    def needed(columns: list[str]) -> list[str]:
        core = parse(formula, columns)
        terms = [read_term(name, columns) for name in (model["focus"] or []) + model["candidates"]]
        names = [*core.outcome_variables, *core.variables, model["cluster"], model["weights"]]
        names += [name for term in terms for name in term.variables]
        return list(dict.fromkeys(filter(None, names)))

    named = [
        *(model["focus"] or []),
        *(model["candidates"] or []),
        model["cluster"],
        model["weights"],
    ]
    frame = read_named(data, [formula, *named], needed if model["candidates"] else list, options)
    result = extreme_bounds(formula, frame, **model)
    emit(result, **output)
    _save(result, **files)


def _save(
    result: ExtremeBounds, specifications: str | None, plot: str | None, curve: str | None
) -> None:
    from ..tables import safe_csv, write_file

    if specifications is not None:
        write_file(specifications, safe_csv(result.specifications()))
        click.echo(f"Saved {specifications}", err=True)
    for path, draw in ((plot, result.plot), (curve, result.plot_curve)):
        if path is not None:
            save_plot(draw, path)
