"""Data from a user's own function, checked and stacked into a batch."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..core.arrays import Array, Indices
from ..errors import DataError, OptionError, unknown
from ..families import CategoricalFamily
from .draw import Draw, variance_for
from .names import choose

Function = TypeVar("Function", bound=Callable[..., Any])

_PARTS = ("X", "y", "latent", "probabilities", "population_r2", "weights", "clusters")


GENERATORS: dict[str, Callable[..., Any]] = {}


def register_generator(name: str, *, replace: bool = False) -> Callable[[Function], Function]:
    """Name a generator, so that a study can ask for it with ``generator = "name"``.

    A study file only names it. The code comes from your script, or from a ``--plugin`` file.

    Examples
    --------
    >>> @register_generator("noise")
    ... def noise(rng, n):
    ...     return rng.standard_normal((n, 2)), rng.random(n) < 0.5
    >>> del GENERATORS["noise"]
    """
    if not isinstance(name, str) or not name:
        raise OptionError("A generator needs a name: @register_generator('mine').")
    if name in GENERATORS and not replace:
        raise OptionError(f"A generator named {name!r} exists. Rename yours, or replace=True.")

    def register(function: Function) -> Function:
        parameters(function)
        GENERATORS[name] = function
        return function

    return register


def get_generator(given: Any) -> Callable[..., Any] | None:
    """The registered generator of this name; anything else is passed on."""
    if not isinstance(given, str):
        return given
    if not GENERATORS:
        raise OptionError(
            f"No generator named {given!r} is registered. Decorate its function with "
            f"@pseudor2.montecarlo.register_generator({given!r}), here or in a --plugin file."
        )
    return GENERATORS[choose("generator", given, GENERATORS)]


def parameters(generator: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The generator's named parameters after the first, and whether it takes any other."""
    found = list(inspect.signature(generator).parameters.values()) if callable(generator) else []
    if not found or found[0].kind in (found[0].KEYWORD_ONLY, found[0].VAR_KEYWORD):
        raise OptionError("generator must be a function like generator(rng, n, ...).")
    named = {p.name: p for p in found[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, found[-1].kind is found[-1].VAR_KEYWORD


def generate(
    generator: Callable[..., Any],
    factors: dict[str, Any],
    family: CategoricalFamily,
    rng: np.random.Generator,
    batch: int,
) -> list[Draw]:
    """Call the generator for each replication. Those with the same clusters form one batch."""
    named, takes_any = parameters(generator)
    arguments = {name: value for name, value in factors.items() if takes_any or name in named}
    sets = [_checked(generator(rng, **arguments), factors, family) for _ in range(batch)]
    if len({tuple((name, part.shape) for name, part in one.items()) for one in sets}) > 1:
        raise DataError(
            "Within a cell, the generator must always return the same parts and shapes."
        )
    codes = [one.pop("clusters", None) for one in sets]
    if all(np.array_equal(codes[0], other) for other in codes):
        return [_stacked(sets, codes[0])]
    return [_stacked([one], own) for one, own in zip(sets, codes, strict=True)]


def _stacked(sets: list[dict[str, Any]], clusters: Any) -> Draw:
    parts = {name: np.stack([one[name] for one in sets]) for name in sets[0]}
    return Draw(**parts, variance=variance_for(clusters, parts.get("weights")))


def _checked(data: Any, factors: dict[str, Any], family: CategoricalFamily) -> dict[str, Any]:
    if isinstance(data, tuple) and len(data) <= len(_PARTS):
        data = dict(zip(_PARTS, data, strict=False))
    if not isinstance(data, Mapping) or data.get("X") is None or data.get("y") is None:
        raise DataError(
            "The generator must return (X, y), (X, y, latent), or a dict with X, y and any of "
            "latent, probabilities, population_r2, weights and clusters."
        )
    for name in data.keys() - set(_PARTS):
        raise DataError(unknown("part of the generator's result", name, _PARTS))
    n, J, equations = factors["n"], family.n_categories, family.n_equations
    X, y = _columns("X", data["X"], n), _columns("y", data["y"], n, 1)[0]
    if ((y != np.rint(y)) | (y < 0) | (y >= J)).any():
        raise DataError(
            f"The generator's y must hold the category codes 0 to {J - 1}. Recode it, or set "
            "family and categories in the design."
        )
    if (X[0] == 1).all() and len(X) > 1:  # the user's own constant
        X = X[1:]
    parts = {"y": y.astype(np.int8), "X": np.vstack([np.ones(n), X])}
    if data.get("latent") is not None:
        parts["latent"] = _columns("latent", data["latent"], n, equations)
    if data.get("probabilities") is not None:
        p = _columns("probabilities", data["probabilities"], n, *([1, 2] if J == 2 else [J]))
        parts["probabilities"] = p[-1:] if J == 2 else p
    if data.get("weights") is not None:
        weights = _columns("weights", data["weights"], n, 1)[0]
        if (weights <= 0).any():
            raise DataError("The generator's weights are sampling weights, and must be positive.")
        parts["weights"] = weights / weights.mean()
    if data.get("clusters") is not None:
        parts["clusters"] = _codes(data["clusters"], n)
    r2 = data.get("population_r2", factors.get("true_r2"))
    if r2 is not None:
        r2 = _numbers("population_r2", r2).ravel()
        if len(r2) not in (1, equations) or not ((r2 >= 0) & (r2 <= 1)).all():
            raise DataError(
                "The generator's population_r2 must be a number from 0 to 1, or one an equation."
            )
        parts["population_r2"] = np.broadcast_to(r2, equations)
    return parts


def _codes(labels: Any, n: int) -> Indices:
    import pandas as pd

    codes = pd.factorize(pd.Series(labels))[0] if np.shape(labels) == (n,) else None
    if codes is None or codes.min() < 0:
        raise DataError(f"The generator's clusters must hold one label for each of the {n} rows.")
    return codes


def _columns(name: str, values: Any, n: int, *widths: int) -> Array:
    """Turn (rows,) or (rows, columns) into (columns, rows)."""
    array = _numbers(name, values)
    table = array[:, None] if array.ndim == 1 else array
    shaped = table.ndim == 2 and len(table) == n and table.size
    if not shaped or (widths and table.shape[1] not in widths):
        raise DataError(
            f"The generator's {name} must have shape ({n}, {widths[0] if widths else 'columns'}), "
            f"a row for each of the design's n, not {array.shape}."
        )
    return table.T


def _numbers(name: str, values: Any) -> Array:
    from ..core.frames import numeric

    return numeric(values, f"generator's values of {name}").copy()  # it may reuse its arrays
