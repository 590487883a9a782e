"""Ideal points beside R's pscl. Run as a script, it simulates the false discovery rates."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, r_seconds
from tqdm.auto import tqdm

import pseudor2 as pr
from pseudor2.mcmc.convergence import diagnose

fit = partial(pr.fit_ideal_points, rng=0, progress=False)


def chamber(n_members, n_votes, rng, from_prior=False):
    """Votes, parties, ideal points and cutpoints: of two polarised parties, or from the prior."""
    if from_prior:
        x, (slopes, difficulty) = rng.normal(size=n_members), rng.normal(0, 5, (2, n_votes))
        parties = np.where(x + 0.7 * rng.normal(size=n_members) > -0.2, "R", "D")
        cutpoints = difficulty / slopes
    else:
        parties = np.where(np.arange(n_members) < 0.56 * n_members, "R", "D")
        x = np.where(parties == "R", 0.8, -0.8) + 0.5 * rng.normal(size=n_members)
        slopes = rng.uniform(1, 3, n_votes) * rng.choice([-1, 1], n_votes)
        cutpoints = rng.normal(0, 0.8, n_votes)
    votes = slopes * (x[:, None] - cutpoints) > rng.normal(size=(n_members, n_votes))
    return votes, parties, x, cutpoints


def senate():
    """The 109th Senate (Lewis and Poole's Voteview data), from pscl; None without it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "votes.csv")
        found = r_seconds("library(pscl)", f"write.csv(s109$votes[-1, ], '{path.as_posix()}')", 1)
        return None if found is None else pd.read_csv(path, index_col=0)


def pscl_seconds(ess, iterations=8000):
    """The time that pscl's ideal would need for `ess` draws of its slowest ideal point."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws.csv")
        setup = "library(pscl); set.seed(1); s <- s109; s$votes <- s$votes[-1, ]; s$n <- 101"
        setup += "; s$legis.data <- s$legis.data[-1, ]"
        job = f"f <- ideal(s, maxiter={iterations}, burnin=0, thin=10, verbose=FALSE)"
        spent = r_seconds(setup, f"{job}; write.csv(f$x[, , 1], '{path.as_posix()}')", 1)
        x = pd.read_csv(path, index_col=0).to_numpy()
    x = x[len(x) // 4 :]
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return 0.75 * spent * ess / diagnose(x.T[:, None])[0].min()  # its warm-up is not charged


def cases():
    votes = senate()
    if votes is not None:
        ours = partial(fit, votes, codes="voteview")
        peer = partial(pscl_seconds, ours().ess.min())
        yield Case("fit_ideal_points", "109th Senate", ours, "pscl, to the same ESS", peer)
    for n_members, n_votes in [(9, 500), (40, 80), (435, 1200)]:
        votes, parties, *_ = chamber(n_members, n_votes, np.random.default_rng(0))
        ours = partial(fit, votes, parties=parties)
        size = f"{n_members} members, {n_votes:,} votes"
        yield Case("fit_ideal_points", size, ours)
    yield Case("agenda_control", size, partial(ours().agenda_control, majority="R"))


def false_discoveries(from_prior, rng):
    """For each list of one chamber of 40 members, its length and the share that is wrong."""
    votes, parties, x, cutpoints = chamber(40, 80, rng, from_prior)
    scale = fit(votes, parties=parties, draws=200, rng=rng)
    for side, party in [("majority", "R"), ("minority", "D")]:
        agenda = scale.agenda_control(**{side: party})
        inside = (cutpoints - np.median(x)) * (cutpoints - np.median(x[parties == party])) < 0
        for name in ("inside", "outside", "strict_inside", "strict_outside"):
            wrong = inside[getattr(agenda, name)] != name.endswith("inside")
            yield from_prior, side, name, len(wrong), wrong.sum() / max(len(wrong), 1)


if __name__ == "__main__":
    rng, replications = np.random.default_rng(0), int(sys.argv[1]) if len(sys.argv) > 1 else 30
    kinds = tqdm([True, False] * replications, unit="chamber", disable=None, leave=False)
    rows = [row for from_prior in kinds for row in false_discoveries(from_prior, rng)]
    found = pd.DataFrame(rows, columns=["from_prior", "interval", "list", "length", "fdr"])
    lists = found.groupby(["from_prior", "interval", "list"])
    print(lists.mean().assign(error=lists["fdr"].sem()).round(3))
