"""Choose the adapter for a model, by class name, so that matching imports nothing."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any, TypeVar

from ..core.model import Model
from ..core.reasons import OTHER_ROWS
from ..errors import ModelError, OptionError
from ..models.new_data import Given, on_new_data

OWN_ROWS = Given()
Adapter = TypeVar("Adapter", bound=Callable[..., Any])
_ADAPTERS: dict[type | str, Callable[..., Any]] = {}


def register_adapter(model_class: type | str) -> Callable[[Adapter], Adapter]:
    """Teach pseudor2 a class of models, given as itself or by its dotted name.

    The decorated function is called as ``adapter(model, X, y)``, where X and y are None unless
    the caller gave data. It returns `from_predictions(...)`, or any model that pseudor2 takes.
    """
    if not isinstance(model_class, type | str):
        raise OptionError("Use @register_adapter(ModelClass), with the class or its dotted name.")

    def register(adapter: Adapter) -> Adapter:
        _ADAPTERS[model_class] = adapter
        return adapter

    return register


def as_model(model: Any, given: Given = OWN_ROWS) -> Model:
    """Turn any supported model into ours, on its own rows or on those given."""
    for cls in type(model).__mro__:
        adapter = _ADAPTERS.get(cls) or _ADAPTERS.get(f"{cls.__module__}.{cls.__qualname__}")
        if adapter:
            if given.weights is not None or given.offset is not None:
                raise OptionError("A registered adapter sets its own weights and offset.")
            return as_model(adapter(model, given.X, given.y))
    if isinstance(model, Model):
        fitted = model
        if given.X is None and given.weight_type not in (None, fitted.weight_type):
            raise OptionError("Give weight_type when you fit this model, not afterwards.")
    elif any(cls.__module__.startswith("statsmodels.") for cls in type(model).__mro__):
        fitted = _adapter("statsmodels_results").adapt(model, given.weight_type)
    elif hasattr(model, "predict_proba") or hasattr(model, "get_params"):
        return _adapter("classifiers").adapt(model, given)
    else:
        raise ModelError(
            f"pseudor2 does not know {type(model).__name__} objects. It takes fitted statsmodels "
            "results, classifiers with predict_proba, and its own models. For anything else use "
            "pr.fitstat_from_predictions, or pr.register_adapter."
        )
    if given.X is not None:
        return on_new_data(fitted, given)
    if given.new_data and fitted.estimates is None:  # raw predictions, said to be for new rows
        return replace(fitted, lacks={**fitted.lacks, "maximum": OTHER_ROWS})
    if any(value is not None for value in (given.y, given.weights, given.offset)) or given.new_data:
        raise OptionError(
            "y, weights and offset describe new rows, so they need X. This model holds its own."
        )
    return fitted


def _adapter(name: str) -> Any:
    return import_module(f"{__package__}.{name}")
