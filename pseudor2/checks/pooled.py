"""Checks of a model of several imputations: each copy is tested, and the p values are pooled."""

from dataclasses import replace

import numpy as np

from ..inference.rubin import d2
from .registry import Battery, Statistic


def pooled_battery(batteries: list[Battery]) -> Battery:
    """Pool by the D2 rule. The advice, and the size of a finding, are those of the first copy."""
    skipped = {name: why for battery in batteries for name, why in battery.skipped.items()}
    results = {}
    for name, rows in batteries[0].results.items():
        if name not in skipped:
            copies = [{row.term: row for row in battery.results[name]} for battery in batteries]
            shared = [row.term for row in rows if all(row.term in copy for copy in copies)]
            results[name] = [_pool([copy[term] for copy in copies]) for term in shared]
    return replace(batteries[0], results=results, skipped=skipped)


def _pool(rows: list[Statistic]) -> Statistic:
    """The statistic is the copies' mean."""
    first, p_values = rows[0], np.array([row.p[0] for row in rows])
    df = 1 if np.isnan(first.df[0]) else first.df[0]
    return replace(
        first,
        statistic=np.mean([row.statistic for row in rows], axis=0),
        p=np.array([d2(p_values, df).p if np.isfinite(p_values).all() else np.nan]),
        p_textbook=None,
        reason=rows[np.isnan(p_values).argmax()].reason,
    )
