"""What must have mixed before a multilevel model's draws are used."""

import numpy as np

from ..core.arrays import Array
from ..mcmc.chains import Run, Schedule, run_chains
from ..mcmc.convergence import slowest
from .design import Design
from .gibbs import Draws, Sampler

_ADVICE = (
    "Raise draws or max_thin, give tighter priors, or simplify the model. "
    "Separation and very rare events are the usual causes."
)


def run(sampler: Sampler, schedule: Schedule) -> Run[Draws]:
    design, chains = sampler.design, sampler.chains
    cure = "Ask for fewer draws, or use method='ml'."
    schedule.check_size(len(design.X) + sampler.effects[:, 0].size, cure)
    return run_chains(
        sampler,
        schedule,
        lambda draws: name_draws(design, draws, chains),
        lambda draws: _slowest_effects(design, draws, chains),
        _ADVICE,
    )


def name_draws(design: Design, draws: Draws, chains: int) -> dict[str, Array]:
    """The coefficients and the spreads by name, each (chain, draw)."""
    kept, p = design.basis.kept, len(design.X)
    names = [*(design.problem.terms[j] for j in kept), *design.spread_labels]
    values = np.hstack([draws.params[:, kept], draws.spreads, np.exp(draws.params[:, p:])])
    return dict(zip(names, values.T.copy().reshape(len(names), chains, -1), strict=True))


def _slowest_effects(design: Design, draws: Draws, chains: int) -> dict[str, Array]:
    if design.grouping is None:
        return {}
    terms, labels = design.grouping.terms, design.grouping.labels
    effects = draws.effects.reshape(chains, len(draws.effects) // chains, -1)
    return {
        f"{terms[j // len(labels)]} of group {labels[j % len(labels)]}": effects[:, :, j]
        for j in slowest(effects)
    }
