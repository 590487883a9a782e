"""`Survey`: the columns that say how a sample was drawn, and the variance that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, check_choice, listing, unknown
from .arrays import Array, Indices
from .frames import numeric
from .replicates import Jackknife, Supplied
from .stratified import Stage, Stratified
from .variance import FEWEST_CLUSTERS, Variance

LONELY = ("fail", "adjust", "average", "certainty")
MOST_REPLICATES = 10_000


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A survey's design, by the names of its columns. Pass it to `fit` as ``survey=``.

    Parameters
    ----------
    weights
        The sampling weights. By default they follow from `fpc`, or else are equal.
    strata
        The strata of the first stage.
    clusters
        The sampled clusters, or a list with one column a stage. Labels count within strata.
    fpc
        For each stage, the number of units in the population that a row's unit was drawn from,
        or the share of them that was drawn. Without it, units count as drawn with replacement.
    replicates, scale
        "jackknife" builds replicates from the strata and clusters. A list names columns of
        replicate weights, and then `scale` is what multiplies each squared deviation.
    centre
        Whether replicates vary about the whole sample's "estimate" or about their own "mean".
    lonely
        What a stratum with one cluster adds to the variance: its deviation from the overall mean
        ("adjust"), the "average" of the other strata, or nothing ("certainty").
    df
        The degrees of freedom of t tests, and of F tests that need no correction.
    small_sample
        Whether tests and criteria allow for few clusters. By default they do where the formulas
        of R's survey package would mislead. False always gives R's, and True never does.

    Examples
    --------
    >>> Survey(weights="w", strata="stratum", clusters="psu")
    Survey(weights='w', strata='stratum', clusters=['psu'])
    """

    weights: str | None = None
    strata: str | None = None
    clusters: str | Sequence[str] = ()
    fpc: str | Sequence[str] = ()
    replicates: str | Sequence[str] = ()
    scale: float | Sequence[float] | None = None
    centre: str = "estimate"
    lonely: str = "fail"
    df: float | None = None
    small_sample: bool | None = None

    def __post_init__(self) -> None:
        for what in ("weights", "strata"):
            if not isinstance(getattr(self, what), str | None):
                raise OptionError(f"A survey's {what} must be the name of one column.")
        for what in ("clusters", "fpc"):
            object.__setattr__(self, what, _names(getattr(self, what), what))
        check_choice("centre", self.centre, ("estimate", "mean"))
        check_choice("lonely", self.lonely, LONELY)
        if self.small_sample not in (None, True, False):
            raise OptionError(f"small_sample must be True or False, not {self.small_sample!r}.")
        if self.df is not None and not (isinstance(self.df, int | float) and self.df >= 1):
            raise OptionError(f"df must be a number of at least 1, not {self.df!r}.")
        if len(self.fpc) > max(len(self.clusters), 1):
            raise OptionError("fpc names more stages than clusters does. Give one column a stage.")
        if not isinstance(self.replicates, str):
            object.__setattr__(self, "replicates", _names(self.replicates, "replicates"))
        elif self.replicates != "jackknife":
            raise OptionError(
                f"replicates must be 'jackknife' or a list of columns, not {self.replicates!r}."
            )
        if self._supplied:
            self._check_supplied()
        elif self.scale is not None:
            raise OptionError("scale belongs to columns of replicate weights, and none are named.")

    def __repr__(self) -> str:
        given = {n: v for n, v in vars(self).items() if v != self.__dataclass_fields__[n].default}
        shown = (f"{n}={list(v) if isinstance(v, tuple) else v!r}" for n, v in given.items())
        return f"Survey({', '.join(shown)})"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that place a row in the design. A row that misses one is not in it."""
        return (*filter(None, [self.strata]), *self.clusters, *self.fpc)

    def row_weights(self, frame: pd.DataFrame) -> Any:
        """The weights' name, or a weight for each row if they follow from `fpc`, or None."""
        if self.weights or not self.fpc:
            return self.weights
        inside, weights = self._inside(frame), np.full(len(frame), np.nan)
        weights[inside] = 1 / self._stages(frame, inside)[1]
        return weights

    def variance(self, frame: pd.DataFrame, rows: Indices) -> Variance:
        """The variance for these positions in the frame, all of whose rows make up the design."""
        inside = self._inside(frame)
        if self._supplied:
            ratios = np.empty((len(self._supplied), len(rows)))
            for own, name in zip(ratios, self._supplied, strict=True):
                own[:] = _numbers(frame, name, rows)
            ratios /= _numbers(frame, str(self.weights), rows)
            self._check_ratios(ratios)
            return Supplied(self, ratios)
        places = (np.cumsum(inside) - 1)[rows]
        stages = [replace(s, codes=s.codes[places]) for s in self._stages(frame, inside)[0]]
        if self.replicates:
            stages = stages[:1]
            if len(stages[0].strata) > MOST_REPLICATES:
                raise OptionError(
                    f"A jackknife needs {len(stages[0].strata):,} refits here, past the limit of "
                    f"{MOST_REPLICATES:,}. Leave replicates out: with so many units, "
                    "linearisation gives the same errors."
                )
        if (n_units := len(stages[0].used)) < FEWEST_CLUSTERS:
            raise DataError(
                f"{n_units} clusters are too few for standard errors; at least {FEWEST_CLUSTERS} "
                "are needed. If they are numbered within strata, name the strata too."
            )
        settled = (self._settle(s, frame, rows, depth) for depth, s in enumerate(stages))
        return (Jackknife if self.replicates else Stratified)(self, tuple(settled))

    @property
    def _supplied(self) -> Sequence[str]:
        return () if isinstance(self.replicates, str) else self.replicates

    def _inside(self, frame: pd.DataFrame) -> np.ndarray:
        inside = np.ones(len(frame), dtype=bool)
        for name in [*self.columns, *self._supplied]:
            if name not in frame.columns:
                raise DataError(unknown("design column", name, frame.columns))
        for name in self.columns:
            inside &= frame[name].notna().to_numpy()
        return inside

    def _stages(self, frame: pd.DataFrame, inside: np.ndarray) -> tuple[list[Stage], Array]:
        """The stages that add variance, and each row's chance of being drawn.

        A stratum that cannot give a variance has a scale of NaN.
        """
        n_rows = int(inside.sum())
        outer = _codes(frame, self.strata, inside) if self.strata else np.zeros(n_rows, np.intp)
        stages, chance, reached = [], np.ones(n_rows), np.ones(outer.max() + 1)
        for depth in range(max(len(self.fpc), 1)):
            codes = np.arange(n_rows)
            if self.clusters:
                own = _codes(frame, self.clusters[depth], inside)
                codes = pd.factorize(outer * (own.max() + 1) + own)[0]
            strata = np.empty(codes.max() + 1, np.intp)
            strata[codes] = outer
            n = np.bincount(strata)
            share = _share(frame, self.fpc[depth], inside, outer, n) if self.fpc else 0 * reached
            scale = reached * (1 - share) * n / np.maximum(n - 1, 1)
            stages.append(Stage(codes, strata, np.where((n == 1) & (scale > 0), np.nan, scale)))
            chance, reached, outer = chance * share[outer], (reached * share)[strata], codes
        return stages, chance

    def _settle(self, stage: Stage, frame: pd.DataFrame, rows: Indices, depth: int) -> Stage:
        """Give the strata that hold one unit the scale that the user chose."""
        lonely = np.isnan(stage.scale)
        if not lonely.any():
            return stage
        affected = lonely[stage.strata[stage.codes]]
        n_lonely = len(np.unique(stage.codes[affected]))
        if n_lonely == stage.n_strata and not depth:
            raise DataError(
                "Every stratum has a single cluster, so the design gives no variance. Are strata "
                "and clusters the right way round? If so, merge neighbouring strata."
            )
        if n_lonely and self.lonely == "fail":
            name = self.clusters[depth - 1] if depth else self.strata
            raise DataError(
                f"Only one unit was sampled where {name} is "
                f"{listing(frame[name].iloc[rows[affected]].unique().tolist(), 6)}, which gives "
                "no variance there. For a subpopulation, pass all the rows and where=. Otherwise "
                "merge it with a neighbour, or set the survey's lonely= to 'adjust' (cautious), "
                "'average' or 'certainty'."
            )
        scale = np.where(lonely, 0.0, stage.scale)
        if self.lonely == "average":
            scale *= stage.n_strata / max(stage.n_strata - n_lonely, 1)
        elif self.lonely == "adjust":
            scale[stage.strata[stage.codes[affected]]] = 1.0
        return replace(stage, scale=scale)

    def _check_supplied(self) -> None:
        if self.weights is None:
            raise OptionError("Replicate weights need the whole sample's weights beside them.")
        if self.fpc:
            raise OptionError("Replicate weights hold the whole design, so leave fpc out.")
        if self.scale is None:
            raise OptionError(
                "Replicate weights need their scale, which the survey's documentation gives. With "
                "R replicates it is 1/(R - 1) for a bootstrap, 1/R for balanced half-samples, "
                "4/R for successive differences or Fay's 0.5, and (R - 1)/R for a jackknife."
            )
        scale = numeric(self.scale, "scales")
        if scale.shape not in ((), (len(self._supplied),)) or scale.min() < 0 or not scale.any():
            raise OptionError("scale must be a positive number, or one for each replicate.")
        object.__setattr__(self, "scale", tuple(scale.tolist()) if scale.ndim else float(scale))
        if len(self._supplied) < FEWEST_CLUSTERS:
            raise OptionError(f"At least {FEWEST_CLUSTERS} replicate weights are needed.")

    def _check_ratios(self, ratios: Array) -> None:
        if not 0.5 < (typical := np.median(ratios.mean(axis=0))) < 2:
            raise DataError(
                f"The replicate weights are about {typical:.3g} times {self.weights!r}, but "
                "should be of its size. If they are multipliers, multiply each by the weights."
            )
        if not np.ptp(ratios, axis=0).any():
            raise DataError("The replicate weights are all the same, so they give no variance.")


def _names(given: Any, what: str) -> tuple[str, ...]:
    names = () if given is None else (given,) if np.ndim(given) == 0 else tuple(given)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError(f"A survey's {what} must be the names of distinct columns.")
    return names


def _codes(frame: pd.DataFrame, name: str, inside: np.ndarray) -> Indices:
    return frame[name].array[inside].factorize()[0]


def _numbers(frame: pd.DataFrame, name: str, rows: np.ndarray) -> Array:
    return numeric(frame[name].array[rows], f"values of {name!r}")


def _share(frame: pd.DataFrame, name: str, inside: np.ndarray, strata: Indices, n: Any) -> Array:
    """The share of each stratum's units that was sampled."""
    values, sizes = _numbers(frame, name, inside), np.empty(len(n))
    sizes[strata] = values
    if not np.allclose(sizes[strata], values):
        raise DataError(
            f"The fpc column {name!r} varies among units that were drawn together. It must hold "
            "the size of their population. Is the survey's strata= missing?"
        )
    if sizes.min() <= 0 or (sizes.max() > 1 and (sizes < n).any()):
        raise DataError(
            f"The fpc column {name!r} gives a population smaller than its sample. It must count "
            "the population's clusters at that stage, or give the share that was sampled."
        )
    return n / sizes if sizes.max() > 1 else sizes
