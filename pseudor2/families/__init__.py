"""Likelihood families. Each formula is written once, for a batch of fits."""

from ..core.family import CategoricalFamily, Derivatives, Family
from ..core.links import get_link
from ..errors import OptionError, check_choice
from .binary import Binary
from .measured import Linear, NegativeBinomial, Poisson, Weibull
from .multinomial import Multinomial
from .ordinal import Ordinal

CATEGORICAL = ("binary", "ordinal", "multinomial")
_MEASURED = {family.name: family for family in (Linear(), Poisson(), NegativeBinomial(), Weibull())}
FAMILIES = (*CATEGORICAL, *_MEASURED)


def get_family(name: str, link: str | None = None, n_categories: int = 2, base: int = 0) -> Family:
    """Build a family from its name. The link of a categorical family defaults to the logit."""
    check_choice("family", name, FAMILIES)
    if name == "binary":
        return Binary(get_link(link or "logit"))
    if name == "ordinal":
        return Ordinal(get_link(link or "logit"), n_categories)
    family = Multinomial(n_categories, base) if name == "multinomial" else _MEASURED[name]
    if link not in (None, family.link_name):
        raise OptionError(
            f"The {name} family has only the {family.link_name} link, not {link!r}. Leave link out."
        )
    return family


__all__ = [
    "CATEGORICAL",
    "FAMILIES",
    "Binary",
    "CategoricalFamily",
    "Derivatives",
    "Family",
    "Linear",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Weibull",
    "get_family",
]
