"""What `simulate` and `marginal_effects` both start from: the fits, and their outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..adapters.registry import Given, as_model
from ..core.escapes import is_separated
from ..core.model import Model
from ..errors import ModelError, OptionError, check_choice, warn
from ..inference.common_basis import on_one_level
from .outcomes import Outcome, outcome_of
from .overall_mean import missed_mean, refitted
from .smearing import shape_of
from .unequal import UnequalErrors, sds_differ

ERROR_SDS = ("auto", "equal", "unequal")


def read_fits(
    model: Any, given: Given, transform: Any, error_sd: str, purpose: str, refit: bool = True
) -> tuple[list[Model], Outcome, list[str]]:
    """One fit, or one for each imputation; their outcome; and the notes that go with them."""
    check_choice("error_sd", error_sd, ERROR_SDS)
    listed = [
        as_model(m, given, pooled=True)
        for m in (model if isinstance(model, list | tuple) else [model])
    ]
    fits = [copy for each in listed for copy in each.copies or [each]]
    _check(fits, purpose)
    fits = on_one_level(fits)
    outcome = outcome_of(fits[0], transform)
    if error_sd == "unequal" and not outcome.family.least_squares:
        raise OptionError(f"error_sd is for linear models, and this is a {fits[0].title.lower()}.")
    in_doubt = error_sd == "auto" and outcome.transform is not None
    if error_sd == "unequal" or (in_doubt and sds_differ(fits[0], refit)):
        fits = refitted(fits, outcome, forced=error_sd == "unequal")
        outcome = outcome.of_family(fits[0].family)
    return fits, outcome, list(dict.fromkeys(note for fit in fits for note in fit.notes))


def _check(fits: Sequence[Model], purpose: str) -> None:
    if not fits:
        raise OptionError("This needs a fitted model, or a list of fits to imputed data.")
    for fit in fits:
        if "mixture" in fit.kinds:
            raise ModelError(
                f"Cannot {purpose} from a mixture: its theories have separate predictors and "
                "parameters. Use its predict(), or fit one theory with pr.fit."
            )
        if fit.estimates is None:
            raise ModelError(f"Cannot {purpose}: {fit.title} has predictions but no coefficients.")
        if is_separated(fit) and fit.sample.absorbed:
            raise ModelError(
                f"Cannot {purpose} with absorbed factors: {fit.lacks['finite']}. Or write the "
                "factors in the formula, with C()."
            )
    if any(_shape(fit) != _shape(fits[0]) for fit in fits[1:]):
        raise ModelError(
            "A list of models is taken as fits to multiply imputed data, so they must have the "
            "same family, outcome, categories and terms. Pass different models one by one."
        )


def _shape(fit: Model) -> tuple[Any, ...]:
    terms = fit.labels, fit.source.variables, fit.source.absorbed
    return fit.family, fit.outcome, fit.categories, *terms


def refusal_of_scenarios(model: Model) -> str:
    """Why a fit's rows cannot be set and averaged one by one; empty if they can."""
    if model.sample.sets is None:
        return ""
    effects = " marginal_effects changes one alternative at a time." if model.sample.side else ""
    return (
        "In a conditional model each probability depends on the other rows of its set, so a value "
        "given to every row changes nothing. Edit the rows of interest and call model.predict, or "
        f"use simulate(model).apply for functions of the coefficients.{effects}"
    )


def with_shapes(fits: Sequence[Model], outcome: Outcome) -> tuple[list[Outcome], list[str]]:
    """Each fit's outcome with the shape of its errors, if it is linear; and notes on the shape."""
    if not (outcome.family.least_squares or isinstance(outcome.family, UnequalErrors)):
        return [outcome] * len(fits), []
    outcomes = [replace(outcome, shape=shape_of(fit, outcome.undo)) for fit in fits]
    shaped = any(own.smeared for own in outcomes)
    if outcome.transform is None:
        return outcomes, []
    how = (
        "by averaging over the residuals"
        if shaped
        else "with normal errors, which fit the residuals"
    )
    note = f"Results are brought back from {fits[0].outcome} {how}."
    if doubt := missed_mean(fits[0], outcomes[0]):
        warn(doubt)
        return outcomes, [doubt, note]
    return outcomes, [note]
