"""The realised false discovery rates of `agenda_control`, and the coverage of its share.

Run with the number of chambers of each design, and optionally a seed.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

import pseudor2 as pr
from pseudor2.mcmc.discoveries import discoveries


class Chamber(NamedTuple):
    votes: np.ndarray
    parties: np.ndarray
    x: np.ndarray
    cutpoints: np.ndarray
    pivots: tuple = ("R", "D")  # each is tried against the floor's median


def vote(rng, x, cutpoints, slopes):
    signed = slopes * rng.choice([-1, 1], len(slopes))
    return signed * (x[:, None] - cutpoints) > rng.normal(size=(len(x), len(slopes)))


def between(cutpoints, first, second):
    return (cutpoints - first) * (cutpoints - second) < 0


def from_prior(rng, n=40, m=80):
    x, (slopes, difficulty) = rng.normal(size=n), rng.normal(0, 5, (2, m))
    parties = np.where(x + 0.7 * rng.normal(size=n) > -0.2, "R", "D")
    return Chamber(vote(rng, x, difficulty / slopes, slopes), parties, x, difficulty / slopes)


def polarised(rng, n=40, m=80, slopes=(1, 3), party_line=0.0, admitted=1.0):
    """Two parties. The majority lets the share `admitted` of its forbidden votes be taken."""
    parties = np.where(np.arange(n) < 0.56 * n, "R", "D")
    x = np.where(parties == "R", 0.8, -0.8) + 0.5 * rng.normal(size=n)
    proposed = rng.normal(0, np.where(rng.random(10 * m) < party_line, 0.15, 0.8))
    forbidden = between(proposed, np.median(x), np.median(x[parties == "R"]))
    cutpoints = proposed[~forbidden | (rng.random(10 * m) < admitted)][:m]
    return Chamber(vote(rng, x, cutpoints, rng.uniform(*slopes, m)), parties, x, cutpoints)


def even(rng, pivot, share):
    """41 evenly spaced members, and `share` of 80 cutpoints between the median and `pivot`."""
    x, width, n_inside = np.linspace(-1, 1, 41), 2 * pivot - 1, round(80 * share)
    outside = rng.uniform(-1, 1 - width, 80 - n_inside)
    cutpoints = np.append(rng.uniform(0, width, n_inside), outside + width * (outside > 0))
    votes = vote(rng, x, cutpoints, rng.uniform(2, 6, 80))
    return Chamber(votes, np.where(x > -0.1, "R", "D"), x, cutpoints, (pivot,))


DESIGNS = {
    "from the prior": from_prior,
    "polarised": polarised,
    "noisy voting": partial(polarised, slopes=(0.5, 1.5)),
    "party lines": partial(polarised, slopes=(2, 5), party_line=0.5),
    "leaky cartel": partial(polarised, admitted=0.25),
    "perfect cartel": partial(polarised, admitted=0),
    "100 members": partial(polarised, n=100, m=200),
    "narrow, 20% inside": partial(even, pivot=0.55, share=0.2),
    "narrow, 60% inside": partial(even, pivot=0.55, share=0.6),
    "wide, none inside": partial(even, pivot=0.9, share=0),
    "wide, 80% inside": partial(even, pivot=0.9, share=0.8),
}


def outcomes(design, rng):
    """For each interval of one chamber: the lists' lengths and false shares, and the coverage."""
    votes, parties, x, cutpoints, pivots = DESIGNS[design](rng)
    options = {"positive": int(x.argmax()), "draws": 250, "chains": 2, "progress": False}
    scale = pr.fit_ideal_points(votes, parties=parties, rng=rng, **options)
    for pivot in pivots:
        agenda = scale.agenda_control(pivots=("floor", pivot))
        end = np.median(x[parties == pivot]) if pivot in ("R", "D") else np.quantile(x, pivot)
        inside, p = between(cutpoints, np.median(x), end), agenda.probability
        lists = {
            "inside": ~inside[agenda.inside],
            "outside": inside[agenda.outside],
            "plain_inside": ~inside[p.index[discoveries(p.to_numpy(), 0.05)]],
            "plain_outside": inside[p.index[discoveries(1 - p.to_numpy(), 0.05)]],
        }
        low, high = agenda.share_limits
        yield {
            "design": design,
            "pivot": str(pivot),
            **{name: wrong.sum() / max(len(wrong), 1) for name, wrong in lists.items()},
            "n_inside": len(agenda.inside),
            "n_outside": len(agenda.outside),
            "covered": low <= inside[p.index].mean() <= high,
        }


if __name__ == "__main__":
    replications, seed = (*map(int, sys.argv[1:]), 0)[:2] if sys.argv[1:] else (100, 0)
    rng = np.random.default_rng(seed)
    designs = tqdm([*DESIGNS] * replications, unit="chamber", disable=None, leave=False)
    found = pd.DataFrame(row for design in designs for row in outcomes(design, rng))
    cells = found.groupby(["design", "pivot"], sort=False)
    errors = cells[["inside", "outside"]].sem().add_suffix("_error")
    print(cells.mean().join(errors).round(3).to_string())
