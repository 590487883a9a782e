"""Checks of multilevel fits, whose rows share their likelihood, by simulated residuals.

The model without its group terms is fitted to the real outcomes, and to outcomes drawn from the
multilevel fit. Each score test's sums of residuals are then compared with the simulated sums,
whose mean and covariance hold whatever the groups do to them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import CACHE_FLOATS, Array, group_sums
from ..core.fits import Fits
from ..core.runner import progress_bar
from .layout import Layout
from .registry import TESTS, Advice, Battery, NotTestable, Statistic, Test, Totals, register_test
from .scoring import scorer

NO_GROUP_EFFECTS = "it needs a model without group effects or priors"


def has_group_effects(model: Any) -> bool:
    """Whether `fit_multilevel` made the model, with group terms or with priors alone."""
    return hasattr(model, "draw_outcomes")


def without_groups(model: Any) -> Fits:
    return Fits.fit(model.family, replace(model.fits.sample, effects=None))


def simulated_battery(
    model: Any, plain: Fits, layout: Layout, tests: list[Test], rng: np.random.Generator
) -> Battery:
    """Run the score tests among `tests`, and those that only count cases."""
    seen = Battery.run(plain, layout, [test for test in tests if test.needs == ("design",)])
    results, skipped = dict(seen.results), dict(seen.skipped)
    scored = [name for name, rows in results.items() if any(row.totals for row in rows)]
    for test in tests:
        tested = any(np.isfinite(row.p[0]) for row in results.get(test.name, ()))
        if test.needs != ("design",) or (tested and test.name not in scored):
            results.pop(test.name, None)
            skipped[test.name] = NO_GROUP_EFFECTS
    n_rows = plain.sample.n_rows
    draws = int(np.clip(2e6 // n_rows, 60, 200))
    size = int(np.clip(CACHE_FLOATS // 4 // n_rows, 1, draws))
    totals: dict[tuple[str, str], list[Array]] = {}
    with progress_bar(None, draws, "draw") as advance:
        for _ in range(0, draws if scored else 0, size):
            outcomes = model.draw_outcomes(size, rng=rng)
            fits = plain.refit(replace(plain.sample, y=outcomes), start=plain.params, tol=1e-4)
            for name in scored:
                for row in filter(lambda row: row.totals, TESTS[name](fits, layout)):
                    totals.setdefault((name, row.term), []).append(row.totals.sums[fits.usable])  # type: ignore[union-attr]
            advance(size)
    for name in scored:
        results[name] = [
            _against(row, np.concatenate(totals[name, row.term])) if row.totals else row
            for row in results[name]
        ]
    return replace(seen, results=results, skipped=skipped)


def _against(row: Statistic, simulated: Array) -> Statistic:
    """Hotelling's test that the real sums are one more draw like the simulated ones."""
    assert row.totals is not None
    white = row.totals.whitening[0]
    white = white[:, white.any(axis=0)]
    simulated = simulated[np.isfinite(simulated).all(axis=1)] @ white
    draws, df = simulated.shape
    if not 0 < df <= draws / 2:
        reason = "it has too many parameters for the simulated draws" if df else row.reason
        return replace(row, statistic=row.statistic * np.nan, p=row.p * np.nan, reason=reason)
    gap = row.totals.sums[0] @ white - simulated.mean(axis=0)
    covariance = np.atleast_2d(np.cov(simulated.T)) * (1 + 1 / draws)
    statistic = np.array([gap @ np.linalg.lstsq(covariance, gap)[0]])
    p = special.fdtrc(df, draws - df, statistic * (draws - df) / (df * (draws - 1)))
    return replace(row, statistic=statistic, df=np.array([float(df)]), p=p, details={})


@register_test(
    "random_slopes", label="slopes that vary", families=["multilevel"], default=True, share=2
)
def random_slopes(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """How much each group's own score for a slope varies, beside what its rows alone explain."""
    groupings = getattr(getattr(layout.model, "hierarchy", None), "groupings", ())
    if not groupings:
        raise NotTestable("the model has no group terms")
    scores = scorer(fits).scores[:, 0]
    for grouping in groupings:
        codes, n_groups = grouping.codes, grouping.n_groups
        for term, *_ in layout.predictors.values():
            x = layout.centred(term)[0]
            within = x - (group_sums(x, codes, n_groups) / np.bincount(codes))[:, codes]
            known = np.vstack([np.ones(len(codes)), grouping.Z]).T
            left = x.T - known @ np.linalg.lstsq(known, x.T)[0]
            if min(np.square(within).sum(), np.square(left).sum()) < 1e-9 * np.square(x).sum():
                continue  # it is constant within groups, or its slope varies already
            parts = scores[:, None] * within
            ratio = np.square(group_sums(parts, codes, n_groups)).sum(axis=(1, 2))
            ratio /= np.square(parts).sum(axis=(1, 2))
            name = f"{term.name} | {grouping.name}"
            yield Statistic(
                ratio,
                term=name,
                advice=Advice(
                    f"The slope of {term.name} varies with {grouping.name}",
                    words=f"let it vary, as in (1 + {name})",
                ),
                matters=ratio > 1,
                totals=Totals(np.log(ratio)[:, None], np.ones((1, 1, 1))),
                explains=(("unequal_variance", term.name),),
            )
