"""What a fit can lack, and why, as values."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Need = Literal[
    "likelihood",  # the model's and the null's log-likelihoods are finite and known
    "probabilities",  # each row's predictions are known
    "latent",  # the linear predictors are finite, and the error has one variance
    "parameters",  # the number of parameters is known
    "counted",  # the weights count observations, so the likelihood has a scale
    "maximum",  # the estimates maximise the likelihood of these rows
    "nested",  # the null is a special case of the model
    "design",  # the design is at hand, so that `Fits.refit` can refit the model in batches
    "finite",  # no estimate is infinite
    "covariance",  # the estimates have a sampling covariance
    "rows",  # it is known whether these are the rows that the model was fitted to
    "intervals",  # the measures can be given intervals
]


class Reason(NamedTuple):
    """A `code` for logic to read, and a clause for people."""

    code: str
    text: str

    def __str__(self) -> str:
        return self.text


Lacks = Mapping[str, Reason]
"""Reasons by the `Need` that is not met, or by the name of a single measure."""

OTHER_ROWS = Reason("other_rows", "these are not the rows that the model was fitted to")
UNKNOWN_ROWS = Reason(
    "unknown_rows",
    "nothing tells whether the model was fitted to these rows; pass new_data=False if it was, "
    "or new_data=True if not",
)
UNKNOWN_CLUSTERS = Reason(
    "unknown_clusters",
    "the model's rows were clustered, and the new rows show no clusters or too few to give an "
    "interval or a test; name them in cluster=",
)
NO_INTERCEPT = Reason("no_intercept", "the model has no intercept, so the null is not nested in it")
