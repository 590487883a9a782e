"""Run the chains until they have mixed, or refuse."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..errors import ModelError, OptionError, warn
from .design import Design
from .gibbs import Draws, Sampler

MOST_VALUES = 500_000_000
ENOUGH = 400
_SUSPECTS = 2
_LENIENCE = 4  # the worst of thousands of group effects looks poor by chance alone


@dataclass(frozen=True, eq=False)
class Run:
    """Draws that have mixed, with each named parameter's draws (chain, draw) and diagnostics."""

    draws: Draws
    named: dict[str, Array]
    ess: Array
    rhat: Array
    thin: int


def run_chains(
    sampler: Sampler, draws: int, warmup: int, max_thin: int, progress: bool | None
) -> Run:
    """Sample; while some parameter falls short, tune again and sample with more thinning."""
    design, chains = sampler.design, sampler.chains
    values = chains * draws * (len(design.X) + sampler.effects[:, 0].size)
    if values > MOST_VALUES:
        raise OptionError(
            f"The draws would hold {values:,} values, past the limit of {MOST_VALUES:,}. "
            "Ask for fewer draws, or use method='ml'."
        )
    least_ess, most_rhat = min(ENOUGH, chains * draws / 4), np.clip(1 + 8 / draws, 1.01, 1.05)
    thin = 1
    while True:
        kept = _stretch(sampler, draws, warmup * min(2 * thin - 1, 8), thin, progress)
        named = name_draws(design, kept, chains)
        watched = named | _slowest_effects(design, kept, chains)
        ess, rhat = diagnose(np.array(list(watched.values())))
        shortfall = np.maximum(least_ess / ess, (rhat - 1) / (most_rhat - 1))
        shortfall[len(named) :] /= _LENIENCE
        worst = int(np.argmax(np.nan_to_num(shortfall, nan=np.inf)))
        if shortfall[worst] <= 1:
            break
        hopeless = thin > 1 and thin * least_ess / ess.min() > 4 * max_thin
        if thin >= max_thin or hopeless:
            raise ModelError(
                f"The chains have not mixed: after {draws * thin:,} sweeps each, "
                f"{list(watched)[worst]!r} has R-hat {rhat[worst]:.3f} and {ess[worst]:.0f} "
                f"effective draws, where at most {most_rhat:.3f} and at least {least_ess:.0f} are "
                "needed. Raise draws or max_thin, give tighter priors, or simplify the model. "
                "Separation and very rare events are the usual causes."
            )
        growth = np.clip(np.nan_to_num(2 * least_ess / ess.min(), nan=8), 2, 8)
        thin = min(int(np.ceil(thin * growth)), max_thin)
    ess, rhat = ess[: len(named)], rhat[: len(named)]
    if ess.min() < 100:
        warn(f"Only {ess.min():.0f} draws are effective, too few for intervals. Raise draws.")
    return Run(kept, named, ess, rhat, thin)


def name_draws(design: Design, draws: Draws, chains: int) -> dict[str, Array]:
    """The coefficients and the spreads by name, each (chain, draw)."""
    kept, p = design.basis.kept, len(design.X)
    names = [*(design.problem.terms[j] for j in kept), *design.spread_labels]
    values = np.hstack([draws.params[:, kept], draws.spreads, np.exp(draws.params[:, p:])])
    return dict(zip(names, values.T.copy().reshape(len(names), chains, -1), strict=True))


def diagnose(values: Array) -> tuple[Array, Array]:
    """Bulk effective size and rank-normalised split R-hat of values (..., chain, draw)."""
    from arviz_stats.base import array_stats

    halves = values
    if values.shape[-2] == 1:  # R-hat needs two chains
        halves = values[..., : values.shape[-1] // 2 * 2].reshape(*values.shape[:-2], 2, -1)
    with np.errstate(all="ignore"):
        return array_stats.ess(values), array_stats.rhat(halves)


def _stretch(sampler: Sampler, draws: int, warmup: int, thin: int, progress: bool | None) -> Draws:
    from tqdm.auto import tqdm

    hidden, delay = (None, 1) if progress is None else (not progress, 0)
    total = warmup + draws * thin
    with tqdm(total=total, unit="sweep", disable=hidden, delay=delay, leave=False) as bar:
        sampler.warm_up(warmup, bar.update, struggling=thin > 1)
        return sampler.sample(draws, thin, bar.update)


def _slowest_effects(design: Design, draws: Draws, chains: int) -> dict[str, Array]:
    """The group effects whose means over stretches of the chains disagree the most."""
    if design.grouping is None:
        return {}
    terms, labels = design.grouping.terms, design.grouping.labels
    effects = draws.effects.reshape(chains, len(draws.effects) // chains, -1)
    stretches = [part for chain in effects for part in np.array_split(chain, 10)]
    between = np.var([part.mean(axis=0) for part in stretches], axis=0)
    within = np.mean([part.var(axis=0) for part in stretches], axis=0)
    return {
        f"{terms[j // len(labels)]} of group {labels[j % len(labels)]}": effects[:, :, j]
        for j in np.argsort(between / within)[-_SUSPECTS:]
    }
