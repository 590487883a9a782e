"""Other parameters that fit the data as well as the estimates do.

Collinear columns and separation both leave directions in which the likelihood is flat. A quantity
that changes along one of them is not determined by the data.
"""

import numpy as np

from ..core.arrays import Array
from ..core.model import Model
from ..errors import ModelError, listing

UNDETERMINED = (
    "Separation leaves some results undetermined, and they are missing: they depend on how fast "
    "the infinite estimates grow."
)

AT_LIMIT = (
    "‡ Separation makes a probability or a mean exactly 0 or 1 here, as it is in the sample. The "
    "draws cannot show its uncertainty, so there is no interval."
)


def ties(model: Model, size: int) -> tuple[Array, tuple[str, ...]]:
    """For each collinear column, a step (columns, size) that changes no fitted row, and its name.

    `size` counts the parameters and the extras. Absorbed effects make up for a step through the
    first extras after the offset's; see `Absorbed`.
    """
    steps, names = own_ties(model)
    k = len(model.labels)
    extras = np.eye(len(steps), size - k, int(model.sample.offset is not None))
    return np.hstack([steps, extras if model.sample.absorbed else 0 * extras]), names


def own_ties(model: Model) -> tuple[Array, tuple[str, ...]]:
    """The parameters' part of `ties`."""
    basis, k = model.basis, len(model.labels)
    if basis is None or not basis.aliased.any():
        return np.empty((0, k)), ()
    aliased, sample = np.flatnonzero(basis.aliased), model.sample
    steps = np.equal.outer(aliased, np.arange(k)).astype(float)
    some = sample.rows(slice(None, None, max(sample.n_rows // 1000, 1)))
    sizes = np.abs(model.family.chain(some).times(steps)).max(axis=(1, 2))
    steps /= np.where(sizes > 0, sizes, 1)[:, None]
    return steps - basis.restore(basis.reduce(steps)), tuple(model.labels[j].term for j in aliased)


def undetermined(values: Array, probed: Array, names: np.ndarray) -> np.ndarray:
    """Which quantities an escape moves, given their estimates and draws. Refuse if a tie does.

    `probed` holds them at each probe, and `names` is a tie's column, or "" for an escape.
    """
    if not len(names):
        return np.zeros(values.shape[1], dtype=bool)
    with np.errstate(all="ignore"):  # a mean that separation sends to infinity has no value either
        gaps, sd = np.nan_to_num(np.abs(probed - values[0]), nan=np.inf), values[1:].std(axis=0)
    sd = np.where(np.isfinite(sd), sd, 0)
    tied = (gaps > 1e-7 * np.abs(values[0]) + 1e-4 * sd + 1e-12).any(axis=1) & (names != "")
    if tied.any():
        raise ModelError(
            f"The fit cannot answer this scenario: in the data, other columns determine "
            f"{listing(dict.fromkeys(names[tied]))}, and the scenario breaks that tie. Set the "
            "tied variables together, or drop one and fit again."
        )
    return (gaps[names == ""] > np.maximum(0.01 * sd, 1e-4)).any(axis=0)


def at_limit(values: Array, chances: bool = False) -> np.ndarray:
    """Which means run to 0, or as `chances` to 1, given them at the estimates and the `escapes`."""
    if len(values) == 1:
        return np.zeros(values.shape[1:], dtype=bool)
    gap = np.abs(values - (chances & (values[0] > 0.5)))
    return (gap.max(axis=0) < 1e-5) & (gap[1:].min(axis=0) <= 1e-3 * gap[0] + 1e-13)
