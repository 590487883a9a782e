"""Fit the one-dimensional probit model of roll calls."""

import numbers
from typing import Any

import numpy as np
from scipy import linalg

from ..core.arrays import Array, Mask
from ..core.runner import generator
from ..errors import OptionError, check_count, check_level, listing
from ..mcmc.chains import Schedule, Traces, run_chains
from ..mcmc.convergence import slowest
from .chamber import Chamber
from .pivots import find_members
from .posterior import Posterior
from .reading import read_votes
from .sampler import Draws, Sampler
from .scale import IdealPoints


def fit_ideal_points(
    votes: Any,
    *,
    parties: Any = None,
    positive: Any = None,
    codes: Any = None,
    legislator: Any = None,
    roll_call: Any = None,
    vote: Any = None,
    min_votes: int | None = None,
    prior_sd: float = 5.0,
    level: float = 0.95,
    draws: int = 500,
    chains: int = 4,
    warmup: int = 60,
    max_thin: int = 20,
    rng: Any = None,
    progress: bool | None = None,
) -> IdealPoints:
    """Place legislators and roll calls on one line (Clinton, Jackman and Rivers 2004).

    Legislator i votes yea on roll call j with probability Phi(b_j x_i - a_j). Each draw is
    rescaled so that the ideal points x have mean 0 and standard deviation 1.

    Parameters
    ----------
    votes
        A wide table or array of legislators by roll calls, holding 1 (yea), 0 (nay) and NaN. Or
        a long table with a row for each vote cast, such as Voteview's file of members' votes.
    parties
        A dict or series by legislator, a column's name, or for a wide table a sequence.
    positive
        The party, legislator or list of legislators on the positive side. By default, the first
        legislator.
    codes
        "voteview" (1 to 3 yea, 4 to 6 nay; 0 and 7 to 9 no vote), or a mapping from each value
        to 1, 0 or None.
    legislator, roll_call, vote
        The columns of a long table; the first two may be lists. They can be left out if they
        have these names, or Voteview's. A wide table may name `legislator` alone.
    min_votes
        Legislators with fewer votes on divided roll calls are left out. The default is 20, or
        half the median legislator's number if that is less.
    prior_sd
        Of the normal priors on a and b. That of x is 1.
    level
        Of the posterior intervals.
    draws, chains, warmup, max_thin
        Each chain keeps `draws` after `warmup` sweeps. Chains that have not mixed run again with
        more thinning, up to `max_thin`, and are then refused.
    rng
        A seed or a generator.
    progress
        Show a bar. By default it appears on a terminal after a second.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x, cutpoints = np.linspace(-2, 2, 21), rng.uniform(-1, 1, 40)
    >>> votes = 2 * (x[:, None] - cutpoints) > rng.normal(size=(21, 40))
    >>> scale = fit_ideal_points(votes, positive=20, draws=100, rng=0)
    >>> bool(np.corrcoef(x, scale.to_frame()["mean"])[0, 1] > 0.9)
    True
    """
    schedule, level = (
        Schedule(draws, chains, warmup, max_thin, progress),
        check_level("level", level),
    )
    if not isinstance(prior_sd, numbers.Real) or not 0.1 <= float(prior_sd) <= 25:
        raise OptionError(f"prior_sd must be a number from 0.1 to 25, not {prior_sd!r}.")
    chamber = read_votes(votes, parties, codes, legislator, roll_call, vote)
    if min_votes is None:
        min_votes = chamber.usual_min_votes()
    scaled = chamber.scalable(check_count("min_votes", min_votes))
    schedule.check_size(len(scaled.members) + 2 * len(scaled.roll_calls))
    positive = scaled.members[0] if positive is None else positive
    side, side_name = find_members(positive, chamber, scaled)
    if side.all():
        raise OptionError("positive names every legislator. Name one side, or one legislator.")

    start = _leading_dimension(scaled)
    sampler = Sampler(Posterior(scaled.signs, prior_sd), start, chains, generator(rng))
    names = [f"ideal point of {listing([member])}" for member in scaled.members]
    run = run_chains(
        sampler,
        schedule,
        lambda kept: dict(zip(names, np.moveaxis(kept.x, -1, 0), strict=True)),
        lambda kept: _slowest_votes(kept, scaled),
        "Raise draws or max_thin, or lower prior_sd. Blocs with few votes in common, and votes "
        "that no single dimension orders, are the usual causes.",
    )
    kept = _orient(run.draws, side)
    return IdealPoints(
        chamber, scaled, kept, run.ess, run.rhat, run.thin, min_votes, side_name, level, prior_sd
    )


def _leading_dimension(chamber: Chamber) -> Array:
    """Rough ideal points: the first principal component of the votes."""
    cast = chamber.signs != 0
    centred = (chamber.signs - chamber.signs.sum(axis=0) / cast.sum(axis=0)) * cast
    root = np.sqrt(chamber.n_cast)
    centred /= root[:, None]
    last = len(centred) - 1
    x = linalg.eigh(centred @ centred.T, subset_by_index=[last, last])[1][:, 0] / root
    return (x - x.mean()) / x.std()


def _slowest_votes(kept: Draws, chamber: Chamber) -> Traces:
    blocks = {"discrimination": kept.discrimination, "difficulty": kept.difficulty}
    return {
        f"{name} of roll call {chamber.roll_calls[j]}": values[..., j]
        for name, values in blocks.items()
        for j in slowest(values)
    }


def _orient(kept: Draws, side: Mask) -> Draws:
    """Mirror the whole posterior if need be, so that `side` is positive on average."""
    if kept.x[..., side].mean() < 0:
        for values in (kept.x, kept.discrimination, kept.origin):
            np.negative(values, out=values)
    return kept
