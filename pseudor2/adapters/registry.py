"""Choose the adapter for a model, by class name, so that matching imports nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from typing import Any, Self, TypeVar

from ..core.model import Model
from ..core.weights import check_declared
from ..errors import ModelError, OptionError
from ..models.new_data import Given, on_new_data
from .predictions import check_maximum, on_known_rows

OWN_ROWS = Given()
CLASSIFIER = "sklearn.base.BaseEstimator"
"""Its adapter also serves any other object that has `predict_proba`."""

_HIGHER = {"MixedLMResults": "pseudor2.multilevel.mixed_lm"}
"""The modules of adapters that build on higher packages, which load when their class is met."""
_OPTIONS = ("weights", "weight_type", "offset", "new_data", "null")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Adapter:
    """A registered function, the options that it names, and whether it takes X and y."""

    function: Callable[..., Any]
    options: tuple[str, ...]
    takes_rows: bool

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        parameters = signature(function).parameters
        others = [p for name, p in parameters.items() if name not in _OPTIONS]
        takes_rows = len(others) > 1 or any(p.kind == p.VAR_POSITIONAL for p in others)
        return cls(function, tuple(name for name in _OPTIONS if name in parameters), takes_rows)

    def __call__(self, model: Any, given: Given) -> Model:
        options = {name: getattr(given, name) for name in self.options}
        if not self.takes_rows:
            return as_model(self.function(model, **options), given)
        for name in ("weights", "offset", "null"):
            value = getattr(given, name)
            if (
                name not in options
                and value is not None
                and (name != "null" or value == "training")
            ):
                raise OptionError(f"The adapter for {type(model).__name__} does not take {name}=.")
        found = self.function(model, given.X, given.y, **options)
        if isinstance(found, Model) and (found.estimates is None or found.held_out):
            return as_model(found, Given(new_data=given.new_data))
        return as_model(found, given if given.new_data else OWN_ROWS)


_ADAPTERS: dict[type | str, Adapter] = {}


def register_adapter(model_class: type | str) -> Callable[[Function], Function]:
    """Teach pseudor2 a class of models, given as itself or by its dotted name.

    The decorated function is called as ``adapter(model, X, y)``, where X and y are None unless
    the caller gave data. It returns `from_predictions(...)`, or any model that pseudor2 takes.
    For a model that keeps its own rows, write ``adapter(model)``; new rows are then handled for
    you. An adapter also gets those of `fitstat`'s options that it names as parameters:
    `weights`, `weight_type`, `offset`, `new_data` and `null`.
    """
    if not isinstance(model_class, type | str):
        raise OptionError("Use @register_adapter(ModelClass), with the class or its dotted name.")

    def register(function: Function) -> Function:
        _ADAPTERS[model_class] = Adapter.of(function)
        return function

    return register


def as_model(model: Any, given: Given = OWN_ROWS, *, pooled: bool = False) -> Model:
    """Turn any supported model into ours, on its own rows or on those given.

    A model of several imputations is refused, unless `pooled` says that the caller reads `copies`.
    """
    found = _adapted(model, given, pooled)
    if given.weights is None:
        check_declared(given.weight_type, found.weight_type)
    return found


def _adapted(model: Any, given: Given, pooled: bool) -> Model:
    if isinstance(model, Model) and model.copies:
        if given.X is not None:
            model, given = model.on_new_rows(given), OWN_ROWS  # type: ignore[attr-defined]
        if model.copies and not pooled:
            raise ModelError(
                f"This method needs the rows of one data set, and the model pools "
                f"{len(model.copies)} imputed ones. Apply it to each of model.copies, and see "
                "whether they agree."
            )
    if type(model).__name__ in _HIGHER:
        import_module(_HIGHER[type(model).__name__])
    for cls in type(model).__mro__:
        if adapter := _ADAPTERS.get(cls) or _ADAPTERS.get(f"{cls.__module__}.{cls.__qualname__}"):
            return adapter(model, given)
    if isinstance(model, Model):
        return _on_rows(model, given)
    if hasattr(model, "predict_proba"):
        return _ADAPTERS[CLASSIFIER](model, given)
    raise ModelError(
        f"pseudor2 does not know {type(model).__name__} objects. It takes fits from statsmodels, "
        "pyfixest, glum and xlogit, classifiers with predict_proba, and its own models. For "
        "anything else use pr.fitstat_from_predictions, pr.fitstat_from_summary or "
        "pr.register_adapter."
    )


def _on_rows(fitted: Model, given: Given) -> Model:
    if given.X is not None:
        return on_new_data(fitted, given)
    if fitted.weight_type and given.weight_type not in (None, fitted.weight_type):
        raise OptionError("Give weight_type when you fit this model, not afterwards.")
    if any(value is not None for value in (given.y, given.weights, given.offset)):
        raise OptionError(
            "y, weights and offset describe new rows, so they need X. This model holds its own."
        )
    if fitted.estimates is None:
        return check_maximum(on_known_rows(fitted, given.new_data))
    if given.new_data and not fitted.held_out:
        raise OptionError("new_data=True needs the new rows as X. This model holds its own.")
    return fitted
