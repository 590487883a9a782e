"""Coordinates in which the posterior of ideal points is nearly a standard normal."""

import numpy as np
from scipy import linalg

from ..core.arrays import Array
from .posterior import Posterior


class Metric:
    """A square root of the information matrix, averaged over `positions`.

    Each roll call's pair of parameters is eliminated by a Schur complement. So a step in the
    ideal points carries the cutpoints along, which alternating between the two cannot do.

    Attributes
    ----------
    stretch_sd
        For each roll call, about the posterior sd of the log length of its pair.
    """

    def __init__(self, posterior: Posterior, positions: Array) -> None:
        self._split = posterior.split
        n, m, ridge = posterior.n_members, posterior.n_votes, posterior.vote_precision
        of_members, of_votes, cross = np.zeros(n), np.zeros((m, 2, 2)), np.zeros((m, 2, n))
        radial = np.zeros(m)
        for x, pairs in zip(*posterior.split(positions), strict=True):
            weights = posterior.weights(x, pairs) / len(positions)
            design = np.stack([x, -np.ones(n)])
            own = (weights @ (design[:, None] * design).reshape(4, n).T).reshape(m, 2, 2)
            of_votes += own
            radial += np.einsum(
                "aj,jab,bj->j", pairs, own + ridge * np.eye(2) / len(positions), pairs
            )
            of_members += pairs[0] ** 2 @ weights
            cross += (pairs[0][:, None] * weights)[:, None] * design
        self.stretch_sd = (radial + 2) ** -0.5
        whiten = np.linalg.inv(np.linalg.cholesky(of_votes + ridge * np.eye(2)))
        coupling = (whiten @ cross).transpose(1, 0, 2).reshape(2 * m, n)
        root = linalg.cholesky(np.diag(of_members + 1) - coupling.T @ coupling, lower=True)
        self._votes = whiten.transpose(1, 2, 0).copy()
        self._members = linalg.solve_triangular(root, np.eye(n), lower=True)
        self._coupling = coupling.astype(np.float32)

    def force(self, gradient: Array) -> Array:
        """A gradient, in the standard coordinates."""
        of_members, of_votes = self._split(gradient)
        votes = np.einsum("abj,cbj->caj", self._votes, of_votes).reshape(len(gradient), -1)
        members = (of_members - votes.astype(np.float32) @ self._coupling) @ self._members.T
        return np.hstack([members, votes])

    def velocity(self, momentum: Array) -> Array:
        """The change in position for a step in the standard coordinates."""
        of_members, of_votes = self._split(momentum)
        members = of_members @ self._members
        carried = (self._coupling @ members.T.astype(np.float32)).T.reshape(of_votes.shape)
        votes = np.einsum("baj,cbj->caj", self._votes, of_votes - carried)
        return np.hstack([members, votes.reshape(len(momentum), -1)])
