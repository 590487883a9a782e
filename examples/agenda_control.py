"""How well is the share of votes consistent with agenda control recovered?

This follows the simulation in Imai and Tingley's 2010 talk. Chambers are drawn with a known share
of cutpoints outside a narrow, a middle and a wide forbidden interval, and the share is then
estimated. Run with a number, such as 10, for that many chambers at each of six shares.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

import pseudor2 as pr

N_MEMBERS, N_VOTES = 41, 80
IDEAL_POINTS = np.linspace(-1, 1, N_MEMBERS)
PIVOTS = {"Narrow": (0.5, 0.55), "Middle": (0.5, 0.7), "Wide": (0.5, 0.9)}
METHODS = {
    "counting": ("Counting point estimates", "#0072B2", "o-"),
    "averaging": ("Averaging probabilities", "#009E73", "s-"),
    "listed": ("On the list outside", "#D55E00", "^-"),
}


def simulate_votes(pivots, n_consistent, rng):
    """Votes whose first `n_consistent` cutpoints are uniform outside the interval."""
    low, high = np.quantile(IDEAL_POINTS, pivots)
    outside = rng.uniform(-1, 1 - (high - low), n_consistent)
    outside[outside > low] += high - low
    cutpoints = np.append(outside, rng.uniform(low, high, N_VOTES - n_consistent))
    discrimination = rng.uniform(2, 6, N_VOTES) * rng.choice([-1, 1], N_VOTES)
    noise = rng.normal(size=(N_MEMBERS, N_VOTES))
    return discrimination * (IDEAL_POINTS[:, None] - cutpoints) > noise


def false_share(wrong):
    """The share of a list that does not belong on it; 0 for an empty list."""
    return wrong.sum() / max(len(wrong), 1)


def estimate(pivots, share, rng):
    n_consistent = round(share * N_VOTES)
    votes = simulate_votes(pivots, n_consistent, rng)
    scale = pr.fit_ideal_points(
        votes, positive=N_MEMBERS - 1, draws=200, chains=2, rng=rng, progress=False
    )
    agenda = scale.agenda_control(pivots=pivots)
    return {
        "true": np.mean(agenda.probability.index < n_consistent),
        "counting": 1 - agenda.share_inside,
        "averaging": 1 - agenda.mean_probability,
        "listed": len(agenda.outside) / scale.n_scaled,
        "false_inside": false_share(agenda.inside < n_consistent),
        "false_outside": false_share(agenda.outside >= n_consistent),
    }


def draw_figure(means):
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.9), sharey=True, layout="constrained")
    for ax, interval in zip(panels, PIVOTS, strict=True):
        part = means.loc[interval]
        ax.axline((0, 0), slope=1, color="0.7", lw=1)
        for method, (label, color, style) in METHODS.items():
            ax.plot(part["true"], part[method], style, color=color, ms=4, label=label)
        ax.set(title=f"{interval} interval", xlabel="True share consistent", ylim=(-0.03, 1.03))
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Estimated share consistent")
    figure.legend(handles=ax.lines[1:], loc="outside lower center", ncols=3, frameon=False)
    return figure


replications = int(sys.argv[1]) if len(sys.argv) > 1 else 1
shares = [0, 0.2, 0.4, 0.6, 0.8, 1] if replications > 1 else [0.3, 1]
cells = [(interval, share) for interval in PIVOTS for share in shares] * replications
rng = np.random.default_rng(0)
results = pd.DataFrame(
    {"interval": interval, "share": share, **estimate(PIVOTS[interval], share, rng)}
    for interval, share in tqdm(cells, unit="chamber", disable=None, leave=False)
)
means = results.groupby(["interval", "share"], sort=False).mean()
print(means.round(3).to_string())
draw_figure(means).savefig("agenda_control.png", dpi=110)
