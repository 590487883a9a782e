"""The tests of `anova` and `combine_categories`, under the names of the registry."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..core.fits import Fits
from ..errors import Pseudor2Error
from ..inference.terms import anova, combine_categories
from .layout import Layout
from .registry import NotTestable, Statistic, register_test


def _rows(ask: Callable[[Layout], Any], fits: Fits, layout: Layout) -> Iterator[Statistic]:
    if layout.model is None or layout.model.fits is not fits:
        raise NotTestable("it takes one model at a time; use pr.anova or pr.combine_categories")
    try:
        frame = ask(layout).to_frame()
    except Pseudor2Error as error:
        raise NotTestable(str(error)) from error
    for row in frame.itertuples():
        yield Statistic(row.statistic, row.df, row.p, row.term, row.note)


def _register(name: str, label: str, family: str, ask: Callable[[Layout], Any]) -> None:
    """A term that matters is no fault of the model, so these have no share in the flags."""
    register_test(name, label=label, families=[family], needs=(), share=0)(partial(_rows, ask))


def _anova(layout: Layout, test: str) -> Any:
    return anova(layout.model, test=test, terms=layout.focus)


_register("term_lr", "terms that matter", "any", partial(_anova, test="lr"))
_register("term_wald", "terms that matter", "any", partial(_anova, test="wald"))
_register("combine", "distinct categories", "multinomial", lambda of: combine_categories(of.model))
