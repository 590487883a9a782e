"""Choose the maximum to report, and say what may be trusted of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..core.solver import Solution, maximize
from ..errors import ModelError, listing, sentence
from .climbing import COLLAPSED, REGULAR, UNBOUNDED, Peak
from .likelihood import Likelihood
from .search import FINALISTS, HANDICAP, Search, ranked
from .separation import Separated, separated
from .specification import Specification

_CHANCE = 0.001
"""Under a spare theory the gain in likelihood is heavier-tailed than χ², so the bar is high."""
_RIVAL = 2.0  # a maximum this close to the best fits about as well
_FAR = 3.0  # in standard errors: the intervals rule out a maximum that lies so far off


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The best peak, with a `doubt` that voids its inference, `cautions` and mere `remarks`."""

    best: Peak
    doubt: str
    cautions: tuple[str, ...]
    remarks: tuple[str, ...]
    limit: Separated | None = None

    @property
    def estimate(self) -> Peak | Separated:
        """What holds the reported parameters and their covariance."""
        return self.limit or self.best

    @property
    def warnings(self) -> tuple[str, ...]:
        return (sentence(self.doubt), *self.cautions) if self.doubt else self.cautions

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.warnings, *self.remarks)


def diagnose(
    spec: Specification, alone: list[Solution], found: Search, *, sampled: bool = False
) -> Diagnosis:
    """Raise if no start reached a maximum that is worth showing.

    A posterior that is to be `sampled` is finite, and spans the rival maxima.
    """
    likelihood, names, candidates = spec.likelihood, spec.names, ranked(found.peaks)
    spikes = [peak for peak in (*found.peaks, *found.dropped) if peak.status == COLLAPSED]
    heaps = [peak for peak in spikes if _is_heap(likelihood, peak)]
    if heaps and (not candidates or 2 * sum(peak.starts for peak in heaps) > found.n_starts):
        raise ModelError(f"{sentence(_heap(names, heaps[0]))} No mixture is reported.")
    if not candidates:
        if not sampled:
            raise ModelError(f"{_no_maximum(names, found)}, or try more starts.")
        return Diagnosis(found.peaks[0], "", (f"{_no_maximum(names, found)}.",), ())
    place, limit = (0, None) if sampled else _first_limit(spec, candidates)
    best = candidates.pop(place)
    spare = _spare(likelihood, names, alone, found, best)
    doubt = spare or ("" if limit else _unbounded(names, best))

    cautions, remarks = [] if limit is None else [sentence(limit.why)], []
    if heaps:
        cautions.append(f"{sentence(_heap(names, heaps[0]))} Those starts were set aside.")
    elif spikes:
        remarks.append(
            f"{sum(peak.starts for peak in spikes)} of the starts ended in a variance that "
            "collapses onto a few rows, and were set aside."
        )
    if sampled:
        return Diagnosis(best, "", (sentence(spare), *cautions) if spare else (*cautions,), ())
    if found.screened_on:
        remarks.append(
            f"The starts ran on {found.screened_on:,} rows drawn at random, and the best of them "
            "were finished on all rows."
        )
    higher = [p for p in candidates if p.status == UNBOUNDED and p.loglik > best.loglik + 1e-3]
    rivals = [p for p in candidates if p not in higher and best.loglik - p.loglik < _RIVAL]
    rivals = [p for p in rivals if p.status == REGULAR or limit is not None]
    doubt = doubt or _ambiguous(spec, best, limit, rivals)
    if higher and not doubt:
        cautions.append(
            f"Infinite coefficients would raise the log-likelihood by "
            f"{higher[0].loglik - best.loglik:.2f}. This is the best regular maximum."
        )
    if rivals and not doubt:
        remarks.append(sentence(f"{_rival(best, rivals[0])}. Its estimates are close to these"))
    if best.starts == 1 and not doubt:
        cautions.append("Only one start reached this maximum. Fit again with more starts.")
    return Diagnosis(best, doubt, tuple(cautions), tuple(remarks), limit)


def _first_limit(spec: Specification, candidates: list[Peak]) -> tuple[int, Separated | None]:
    """Where the leaders are unbounded, the best one that is only separated, and its place."""
    for place, peak in enumerate(candidates[:FINALISTS]):
        if peak.status == REGULAR or peak.loglik < candidates[0].loglik - HANDICAP:
            break
        if limit := separated(spec, peak):
            return place, limit
    return 0, None


def _rival(best: Peak, rival: Peak) -> str:
    shares = ", ".join(f"{share:.2f}" for share in rival.sizes / rival.sizes.sum())
    return (
        f"another maximum is within {abs(best.loglik - rival.loglik):.2f} in log-likelihood, and "
        f"gives the theories {shares} of the rows"
    )


def _ambiguous(spec: Specification, best: Peak, limit: Separated | None, rivals: list[Peak]) -> str:
    """Name a maximum that the data support, but that the intervals would rule out."""
    estimate = limit or best
    variances = np.diag(spec.restore(spec.restore(estimate.covariance).T))
    for rival in rivals:
        far = spec.restore((rival.params - estimate.params)[None])[0] ** 2 > _FAR**2 * variances
        if (far if limit is None else far & ~limit.infinite).any():
            return (
                f"{_rival(best, rival)}. Its estimates are far from these, as when theories trade "
                "classes, and the data cannot choose. Give each theory predictors of its own, or "
                "for logit or linear theories use method='bayes', whose intervals span both"
            )
    return ""


def _is_heap(likelihood: Likelihood, spike: Peak) -> bool:
    """Whether a spike rests on more rows than chance can put on one line."""
    own = likelihood.slices[spike.culprit]
    return spike.sizes[spike.culprit] > max(5 * (own.stop - own.start), spike.sizes.sum() / 20)


def _heap(names: tuple[Any, ...], spike: Peak) -> str:
    share = spike.sizes[spike.culprit] / spike.sizes.sum()
    return (
        f"the variance of {names[spike.culprit]!r} collapses to zero: it fits {share:.0%} of the "
        "rows exactly, so the likelihood has no maximum. Model rows that share one value (zeros, "
        "a ceiling) or one exact rule apart, or use the ordinal family for a coarse outcome"
    )


def _no_maximum(names: tuple[Any, ...], found: Search) -> str:
    peak = max(found.peaks, key=lambda peak: peak.starts)
    name, size = names[peak.culprit], np.nan_to_num(peak.sizes[peak.culprit])
    fault = f"the theory {name!r} was emptied, to {size:.0f} rows"
    if peak.status == COLLAPSED:
        fault += ", onto which its variance collapsed"
    return (
        f"None of {found.n_starts} starts reached a proper maximum: {fault}. The data give that "
        "theory no cases of its own. Drop it"
    )


def _unbounded(names: tuple[Any, ...], best: Peak) -> str:
    if best.status == REGULAR:
        return ""
    if best.culprit == len(names):
        return (
            "the mixing coefficients have no finite, unique maximum: a mixing variable separates "
            "the theories' units, or the shares are not identified. Simplify the mixing formula"
        )
    return (
        f"the coefficients of {names[best.culprit]!r} have no finite, unique maximum: the outcome "
        "is separated among its units, or the data cannot tell the theories apart. Give it fewer "
        "terms, or group the rows that follow one theory"
    )


def _spare(
    likelihood: Likelihood, names: tuple[Any, ...], alone: list[Solution], found: Search, best: Peak
) -> str:
    """Name the theories without which the mixture fits as well, up to chance."""
    spare = {}
    for m, own in enumerate(likelihood.slices[:-1]):
        emptied = [p.loglik for p in found.peaks if p.sizes[m] < 0.5]
        loss = best.loglik - max([_without(likelihood, alone, best, m), *emptied])
        df = own.stop - own.start + likelihood.units.n_columns
        if 2 * loss < special.chdtri(df, _CHANCE):
            spare[names[m]] = max(loss, 0)
    if not spare:
        return ""
    cost = f"lowers the log-likelihood by only {max(spare.values()):.2f}, which chance can explain"
    if len(spare) == 1:
        return (
            f"the theory {listing(spare)} is as good as empty: leaving it out {cost}. Its share "
            "and coefficients are not identified, so drop it"
        )
    return (
        f"the theories {listing(spare)} are indistinguishable in these data, or empty: leaving "
        f"any one of them out {cost}. Drop one, or group the rows that follow one theory"
    )


def _without(likelihood: Likelihood, alone: list[Solution], best: Peak, theory: int) -> float:
    """The log-likelihood of the other theories, climbing from where they stand."""
    others = [m for m in range(likelihood.n_theories) if m != theory]
    if len(others) == 1:
        return float(alone[others[0]].value[0])
    smaller, start = likelihood.keep(others, best.params[None])
    end = maximize(
        lambda params, _: smaller.derivatives(params), start, concave=False, tol=0.01, max_iter=15
    )
    return float(np.nanmax([end.value[0], *(alone[m].value[0] for m in others)]))
