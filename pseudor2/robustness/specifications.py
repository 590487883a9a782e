"""Each specification's estimates: read from memory or, after a very large run, fitted again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import OptionError, unknown
from .estimates import Estimates, Run
from .fitter import Status

_STATUSES = [*(status.name.lower() for status in Status), "over_vif"]


@dataclass(frozen=True, eq=False)
class Specifications:
    """The estimates behind a result. `log_total` normalises each variable's weights."""

    run: Run
    kept: list[Estimates] | None
    variables: tuple[str, ...]
    terms: tuple[str, ...]
    log_total: Array
    level: float

    def __iter__(self) -> Iterator[Estimates]:
        if self.kept is not None:
            return iter(self.kept)
        return (found for block in self.run.map(list) for found in block)

    @property
    def n_core(self) -> int:
        return self.run.estimator.n_core

    def place(self, variable: str) -> int:
        if not isinstance(variable, str) or variable not in self.variables:
            raise OptionError(unknown("reported variable", variable, self.variables))
        return self.variables.index(variable)

    def weights(self, found: Estimates, entries: np.ndarray) -> Array:
        """The weights of used entries, which sum to 1 over each variable's."""
        log_weight = found.log_weight[found.specification[entries]]
        return np.exp(log_weight - self.log_total[found.variable[entries]])

    def frame(self, found: Estimates, variable: int | None) -> pd.DataFrame:
        entries = np.argsort(found.specification, kind="stable")
        entries = entries if variable is None else entries[found.variable[entries] == variable]
        which, coef, se = found.specification[entries], found.coef[entries], found.se[entries]
        used, status = found.used[entries], found.status[which]
        weight, reach = np.zeros(len(entries)), found.reach(self.level, entries)
        weight[used] = self.weights(found, entries[used])
        status = np.select([used, np.isnan(coef)], [Status.OK, status], len(Status))
        shown, label = np.unique(which, return_inverse=True)
        names = np.array(self.terms, dtype=object)[np.sort(found.terms[:, shown], axis=0).T]
        return pd.DataFrame(
            {
                "specification": found.number[which],
                "terms": np.array([" + ".join(row) for row in names.tolist()], dtype=object)[label],
                "variable": np.array(self.variables, dtype=object)[found.variable[entries]],
                "coef": coef,
                "se": se,
                "lower": coef - reach,
                "upper": coef + reach,
                "vif": found.vif[entries],
                "loglik": found.loglik[which],
                "weight": weight,
                "status": pd.Categorical.from_codes(status, _STATUSES),
            }
        )

    def influence(self, variable: int) -> pd.DataFrame:
        """The variable's mean coefficient with and without each control."""
        n_terms = len(self.terms)
        holding, sums, count, total = np.zeros(n_terms, dtype=int), np.zeros(n_terms), 0, 0.0
        for found in self:
            entries = found.entries(variable)
            coef = found.coef[entries]
            for row in found.terms[:, found.specification[entries]]:
                holding += np.bincount(row, None, n_terms)
                sums += np.bincount(row, coef, n_terms)
            count, total = count + len(coef), total + coef.sum()
        varies = np.flatnonzero((holding > 0) & (holding < count))
        holding, sums = holding[varies], sums[varies]
        present, absent = sums / holding, (total - sums) / (count - holding)
        frame = pd.DataFrame(
            {
                "control": [self.terms[term] for term in varies],
                "n_models": holding,
                "mean_with": present,
                "mean_without": absent,
                "shift": present - absent,
            }
        )
        return frame.sort_values(
            "shift", key=abs, ascending=False, kind="stable", ignore_index=True
        )
