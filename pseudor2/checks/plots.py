"""One page of panels. Rows are binned, so a million of them read as clearly as a hundred."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, group_sums
from ..core.family import CategoricalFamily
from ..core.model import Model
from ..core.source import Term
from ..inference.calibration import quantile_groups
from ..tables.style import color, plain
from .layout import Layout, patterns
from .rows import residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PREDICTORS = 6
_LONGEST = 16  # characters in a row's label
_GRID = 90
_MOST_SERIES = 6


def draw(model: Model, first: Sequence[str], seed: int) -> "Figure":
    """The panels that suit a model. Predictors that `first` names come before the others."""
    from matplotlib import pyplot

    layout, values = Layout.of(model), residuals(model, rng=seed, dfbeta=False).values
    series = _Series(model)
    panels: list[Callable[[Axes], None]] = [series.against_predictions]
    grouped = len(values) < model.sample.n_rows
    if "quantile_residual" in values and (grouped or model.sample.weights is None):
        panels.append(partial(_quantiles, values["quantile_residual"].to_numpy()))
    if "cooks_distance" in values:
        panels.append(partial(_influence, values))
    if "count" in model.kinds:
        panels.append(partial(_frequencies, model))
    named = [name for term in first for name in term.replace(" | ", ":").split(":")]
    terms = [terms[0] for terms in layout.predictors.values()]
    if not getattr(model.family, "ordered", False):  # a factor's mean residuals are 0 by design
        terms = [term for term in terms if not layout.is_categorical(term)]
    terms.sort(key=lambda term: named.index(term.name) if term.name in named else len(named))
    panels += [partial(series.against_term, layout, term) for term in terms]
    panels = panels[: 3 + MOST_PREDICTORS]
    n_rows = -(-len(panels) // 3)
    figure = pyplot.figure(figsize=(10.5, 0.4 + 2.9 * n_rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        ax = figure.add_subplot(n_rows, 3, place)
        ax.spines[["top", "right"]].set_visible(False)
        panel(ax)
    figure.suptitle(plain(f"Checks: {model.title} of {model.outcome}"))
    return figure


class _Series:
    """What was observed and expected: of the event, each cut-point, each category, or the mean."""

    def __init__(self, model: Model) -> None:
        fits, family, names = model.fits, model.family, model.categories
        self.model, self.weights = model, model.sample.row_weights
        observed, expected, labels = fits.y.astype(float), fits.probabilities[0], [model.outcome]
        if isinstance(family, CategoricalFamily):
            observed, labels = family.indicators(fits.y)[0].astype(float), list(names)
            if family.ordered or len(names) == 2:
                observed, expected = (1 - v.cumsum(axis=0)[:-1] for v in (observed, expected))
                labels = [f"above {name}" for name in names[:-1]]
        shown = np.unique(np.linspace(0, len(labels) - 1, _MOST_SERIES).round().astype(int))
        self.expected, self.misses = expected[shown], (observed - expected)[shown]
        self.labels = [plain(labels[j]) for j in shown]
        self.n_bins = int(np.clip(np.sqrt(model.nobs / len(shown)) / 2.5, 5, 20 // len(shown) + 4))

    def against_predictions(self, ax: "Axes") -> None:
        for j, expected in enumerate(self.expected):
            bins = quantile_groups(expected, self.weights, self.n_bins)
            self._errors(ax, j, bins, self._means(expected, bins))
        ax.set(xlabel="Prediction", title="Residuals by prediction, with 95% bars")
        if len(self.labels) > 1:
            ax.legend(frameon=False, fontsize="small")

    def against_term(self, layout: Layout, term: Term, ax: "Axes") -> None:
        x, ticks = layout.values(term)[0, 0], None
        (variable, *more), source = sorted(layout.variables(term)), self.model.source
        own = None
        if not more and source.frame is not None and variable in source.frame:
            own = source.column(variable, "predictor")
        if layout.is_categorical(term):
            bins = patterns(layout.design.keep(term.columns))
            examples = np.unique(bins, return_index=True)[1]
            ticks = x[examples] if own is None else own.iloc[examples].to_numpy()
            order = np.argsort(ticks if ticks.dtype.kind in "biuf" else ticks.astype(str))
            bins, ticks, at = (
                np.argsort(order)[bins],
                ticks[order],
                np.arange(len(order), dtype=float),
            )
        else:
            if len(term.columns) > 1 and own is not None:  # a spline
                x = own.to_numpy(float)
            bins = quantile_groups(x, self.weights, self.n_bins)
            at = self._means(x, bins)
        for j in range(len(self.labels)):
            nudge = (j - (len(self.labels) - 1) / 2) * 0.015 * np.ptp(at)
            self._errors(ax, j, bins, at + nudge, joined=ticks is None)
        if ticks is not None:
            step = -(-len(at) // 8)
            labels = [plain(tick)[:12] for tick in ticks[::step]]
            ax.set_xticks(at[::step], labels, rotation=30 if len("".join(labels)) > 28 else 0)
            ax.set_xlim(-0.5, len(at) - 0.5)
        ax.set(xlabel=plain(term.name))

    def _means(self, values: Array, bins: Indices) -> Array:
        return np.bincount(bins, values * self.weights) / np.bincount(bins, self.weights)

    def _errors(self, ax: "Axes", j: int, bins: Indices, at: Array, joined: bool = True) -> None:
        """Each bin's mean residual, with bars that follow the model's variance."""
        fits, means = self.model.fits, self._means(self.misses[j], bins)
        deviations = self.misses[j] - means[bins]
        totals = [
            fits.variance_of_total((deviations * (bins == b))[None, None]).item()
            for b in range(len(at))
        ]
        if isinstance(fits.family, CategoricalFamily):  # a bin with no events still has a spread
            binomial = self.weights * self.expected[j] * (1 - self.expected[j])
            totals = np.maximum(totals, group_sums(binomial, bins, len(at)))  # type: ignore[assignment]
        reach = 1.96 * np.sqrt(totals) / np.bincount(bins, self.weights)
        style: dict[str, Any] = {"color": color(j), "ms": 3.5, "lw": 1, "label": self.labels[j]}
        ax.vlines(at, means - reach, means + reach, color=color(j), lw=1, alpha=0.5)
        ax.plot(at, means, "o-" if joined else "o", **style)
        ax.axhline(0, color="0.5", lw=0.8, zorder=0)
        ax.set(ylabel="Observed less expected")


def _quantiles(values: Array, ax: "Axes") -> None:
    """Sorted residuals less their normal scores, in a pointwise 95% band."""
    n = len(values)
    reach = -special.ndtri(0.5 / n)
    ranks = np.unique((special.ndtr(np.linspace(-reach, reach, 400)) * n).astype(int))
    normal = special.ndtri((ranks + 0.5) / n)
    low, high = special.ndtri(special.betaincinv(ranks + 1, n - ranks, [[0.025], [0.975]])) - normal
    ax.fill_between(normal, low, high, color="0.9", lw=0)
    ax.plot(normal, np.clip(np.sort(values)[ranks], -8, 8) - normal, ".", ms=3, color=color(0))
    ax.axhline(0, color="0.5", lw=0.8)
    ax.set(xlabel="Normal quantile", ylabel="Departure", title="Quantile residuals")


def _influence(values: Any, ax: "Axes") -> None:
    """One point for each small cell that holds any row, and the labels of those that stand out."""
    points = values[["leverage", "cooks_distance"]].fillna(0).to_numpy()
    cells = (points / (points.max(axis=0) + 1e-300) * _GRID).astype(int) @ [1, _GRID + 1]
    shown = np.unique(cells, return_index=True)[1]
    ax.plot(*points[shown].T, ".", ms=3, alpha=0.5, color=color(0))
    worst = np.argsort(-points[:, 1])[:4]
    low, span, height = points.min(axis=0), np.ptp(points, axis=0) + 1e-300, np.inf
    for row in worst[:3]:
        if row == worst[0] or points[row, 1] > 1.15 * points[worst[-1], 1]:
            x, y = 0.05 + 0.9 * (points[row] - low) / span
            height, name = min(max(y, 0.25), height - 0.1), str(values.index[row])
            ax.annotate(  # each on a line of its own, running towards the middle
                plain(name if len(name) <= _LONGEST else f"{name[:8]}…{name[9 - _LONGEST :]}"),
                tuple(points[row]),
                xytext=(x + np.copysign(0.05, 0.5 - x), height),
                textcoords="axes fraction",
                ha="left" if x <= 0.5 else "right",
                va="center",
                fontsize="small",
                arrowprops={"arrowstyle": "-", "color": "0.6", "lw": 0.5},
            )
    ax.locator_params(nbins=4)
    ax.ticklabel_format(scilimits=(-3, 4))
    ax.set(xlabel="Leverage", ylabel="Cook's distance", title="Influence")


def _frequencies(model: Model, ax: "Axes") -> None:
    """The observed and expected shares of counts, in at most 15 classes."""
    fits, y = model.fits, model.fits.y
    edges = np.unique(np.linspace(0, np.quantile(y, 0.99), 15).round())
    survival = partial(model.family.survival, fits.linear_predictor, fits.ancillary)  # type: ignore[attr-defined]
    above = [[fits.mean(y > edge)[0], fits.mean(survival(edge)[:, 0])[0]] for edge in edges]
    observed, expected = -np.diff(above, axis=0, prepend=1).T
    ax.bar(np.arange(len(edges)), observed, color="0.8", label="Observed")
    ax.plot(expected, "o-", ms=3.5, lw=1, color=color(0), label="Expected")
    ax.set_xticks(np.arange(len(edges))[::2], [f"{edge:g}" for edge in edges[::2]])
    ax.set(xlabel="Count, up to", ylabel="Share", title="Counts")
    ax.legend(frameon=False, fontsize="small")
