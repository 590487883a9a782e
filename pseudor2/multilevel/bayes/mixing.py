"""What must have mixed before a multilevel model's draws are used."""

from ...mcmc.chains import Run, Schedule, Traces, run_chains
from ...mcmc.convergence import slowest
from ..draws import Draws
from .gibbs import Sampler

_ADVICE = (
    "Raise draws or max_thin, give tighter priors, or simplify the model. "
    "Separation and very rare events are the usual causes."
)


def run_until_mixed(sampler: Sampler, schedule: Schedule) -> Run[Draws]:
    hierarchy, chains = sampler.hierarchy, sampler.chains
    size = len(hierarchy.X) + sum(level.effects[:, 0].size for level in sampler.levels)
    schedule.check_size(size, "Ask for fewer draws, or use method='ml'.")

    def named(draws: Draws) -> Traces:
        values = hierarchy.values(draws).T.copy().reshape(-1, chains, schedule.draws)
        return dict(zip((label.term for label in hierarchy.labels), values, strict=True))

    def suspects(draws: Draws) -> Traces:
        found = {}
        for grouping, own in zip(hierarchy.groupings, draws.effects, strict=True):
            effects = own.reshape(chains, schedule.draws, -1)
            for j in slowest(effects):
                term, group = divmod(j, grouping.n_groups)
                found[f"{grouping.terms[term]} of {grouping.name} {grouping.labels[group]}"] = (
                    effects[:, :, j]
                )
        return found

    return run_chains(sampler, schedule, named, suspects, _ADVICE)
