"""Ideal points beside R's pscl."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fdr_agenda import polarised
from harness import Case, r_seconds

import pseudor2 as pr
from pseudor2.mcmc.convergence import diagnose

fit = partial(pr.fit_ideal_points, rng=0, progress=False)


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
        chamber = polarised(np.random.default_rng(0), n_members, n_votes)
        ours = partial(fit, chamber.votes, parties=chamber.parties)
        size = f"{n_members} members, {n_votes:,} votes"
        yield Case("fit_ideal_points", size, ours)
    yield Case("agenda_control", size, partial(ours().agenda_control, majority="R"))
